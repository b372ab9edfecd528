//! Arithmetic on tiles, rows and columns, element by element. The right side broadcasts.

use std::ops::*;

use warpweft_macros::library;

use super::{Broadcast, Column, Row, Tile};
use crate::library::number::{Float, Number};

macro_rules! operators {
    ($($name:ident<$($size:ident),*> is $rows:tt by $columns:tt;)*) => {$(
        operators!(@one $name<$($size),*> $rows $columns, + Add add AddAssign add_assign);
        operators!(@one $name<$($size),*> $rows $columns, - Sub sub SubAssign sub_assign);
        operators!(@one $name<$($size),*> $rows $columns, * Mul mul MulAssign mul_assign);
        operators!(@one $name<$($size),*> $rows $columns, / Div div DivAssign div_assign);

        #[library]
        impl<T: Float, $(const $size: usize),*> Neg for $name<T, $($size),*> {
            type Output = Self;

            fn neg(self) -> Self {
                self.map(|x| -x)
            }
        }
    )*};
    (
        @one $name:ident<$($size:ident),*> $rows:tt $columns:tt,
        $op:tt $trait:ident $method:ident $assign_trait:ident $assign_method:ident
    ) => {
        #[library]
        impl<T: Number, $(const $size: usize,)* B: Broadcast<T, $rows, $columns>> $trait<B>
            for $name<T, $($size),*>
        {
            type Output = Self;

            fn $method(self, other: B) -> Self {
                self.zip::<T, T, B>(other, |a, b| a $op b)
            }
        }

        #[library]
        impl<T: Number, $(const $size: usize,)* B: Broadcast<T, $rows, $columns>> $assign_trait<B>
            for $name<T, $($size),*>
        {
            fn $assign_method(&mut self, other: B) {
                *self = self.zip::<T, T, B>(other, |a, b| a $op b);
            }
        }
    };
}

operators! {
    Tile<ROWS, COLUMNS> is ROWS by COLUMNS;
    Row<COLUMNS> is 1 by COLUMNS;
    Column<ROWS> is ROWS by 1;
}
