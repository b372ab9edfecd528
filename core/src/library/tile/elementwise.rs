//! What tiles, rows and columns all have: closures over their elements, with broadcasting.

use warpweft_macros::library;

use super::{
    Column, Row, Tile,
    intrinsics::{self, enter_map, enter_visit, leave},
};
use crate::{
    front::DeviceType,
    library::{
        element::{Element, cast},
        number::Number,
    },
};

mod sealed {
    pub trait Sealed<T> {}
}

/// What gives a `T` for each position of a `ROWS` by `COLUMNS` tile: such a tile, a [`Row`] for all
/// its rows, a [`Column`] for all its columns, or one number.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not broadcast to a tile of {ROWS}×{COLUMNS}",
    note = "it must be a tile of that shape, a row or a column that fits it, or a number",
    note = "`cast()` changes the element's type, and `broadcast()` makes a row or a column a tile"
)]
pub trait Broadcast<T, const ROWS: usize, const COLUMNS: usize>:
    sealed::Sealed<T> + DeviceType
{
}

impl<T: Element, const R: usize, const C: usize> sealed::Sealed<T> for Tile<T, R, C> {}
#[diagnostic::do_not_recommend]
impl<T: Element, const R: usize, const C: usize> Broadcast<T, R, C> for Tile<T, R, C> {}

impl<T: Element, const C: usize> sealed::Sealed<T> for Row<T, C> {}
#[diagnostic::do_not_recommend]
impl<T: Element, const R: usize, const C: usize> Broadcast<T, R, C> for Row<T, C> {}

impl<T: Element, const R: usize> sealed::Sealed<T> for Column<T, R> {}
#[diagnostic::do_not_recommend]
impl<T: Element, const R: usize, const C: usize> Broadcast<T, R, C> for Column<T, R> {}

impl<T: Number> sealed::Sealed<T> for T {}
#[diagnostic::do_not_recommend]
impl<T: Number, const R: usize, const C: usize> Broadcast<T, R, C> for T {}

macro_rules! elementwise {
    ($($name:ident<$($size:ident),*> is $rows:tt by $columns:tt;)*) => {$(
        #[library]
        impl<T: Element, $(const $size: usize),*> $name<T, $($size),*> {
            /// Every element is `value`.
            #[doc(alias("splat", "full", "zeros"))]
            pub fn fill(value: T) -> Self {
                intrinsic!(|k, arguments, ty| intrinsics::fill(k, arguments, ty))
            }

            /// What `map` makes of each element.
            pub fn map<U: Element>(self, map: impl Fn(T) -> U) -> $name<U, $($size),*> {
                let (formula, _, _, x) = enter_map::<Self, T>(self);
                leave(formula, map(x))
            }

            /// What `combine` makes of each element and `other`'s at the same place.
            pub fn zip<U: Element, V: Element, B: Broadcast<U, $rows, $columns>>(
                self,
                other: B,
                combine: impl Fn(T, U) -> V,
            ) -> $name<V, $($size),*> {
                let (formula, _, _, (x, y)) = enter_map::<(Self, B), (T, U)>((self, other));
                leave(formula, combine(x, y))
            }

            /// What `combine` makes of each element and those of two others at the same place.
            #[doc(alias = "where")]
            pub fn zip3<
                U: Element,
                V: Element,
                W: Element,
                B: Broadcast<U, $rows, $columns>,
                C: Broadcast<V, $rows, $columns>,
            >(
                self,
                second: B,
                third: C,
                combine: impl Fn(T, U, V) -> W,
            ) -> $name<W, $($size),*> {
                let (formula, _, _, (x, y, z)) =
                    enter_map::<(Self, B, C), (T, U, V)>((self, second, third));
                leave(formula, combine(x, y, z))
            }

            /// Each element converted as by `as`. An 8-bit float or a `Tf32` goes by way of `f32`.
            #[doc(alias = "to")]
            pub fn cast<U: Element>(self) -> $name<U, $($size),*> {
                let (formula, _, _, x) = enter_map::<Self, T>(self);
                leave(formula, cast::<T, U>(x))
            }
        }
    )*};
}

elementwise! {
    Tile<ROWS, COLUMNS> is ROWS by COLUMNS;
    Row<COLUMNS> is 1 by COLUMNS;
    Column<ROWS> is ROWS by 1;
}

#[library]
impl<T: Element, const ROWS: usize, const COLUMNS: usize> Tile<T, ROWS, COLUMNS> {
    /// The tile whose elements are what `make` gives for their row and column.
    ///
    /// It may read memory, so this is also the way from thread-level code: write to shared memory,
    /// call `sync_block()`, and read that here.
    #[doc(alias("arange", "iota", "from_shared"))]
    pub fn from_fn(make: impl Fn(usize, usize) -> T) -> Self {
        let (formula, row, column, ()) = enter_map::<(), ()>(());
        leave(formula, make(row, column))
    }

    /// What `map` makes of each row, column and element. This is how to mask by position.
    #[doc(alias = "mask")]
    pub fn map_at<U: Element>(self, map: impl Fn(usize, usize, T) -> U) -> Tile<U, ROWS, COLUMNS> {
        let (formula, row, column, x) = enter_map::<Self, T>(self);
        leave(formula, map(row, column, x))
    }

    /// Calls `visit` with each row, column and element, once, in some thread.
    ///
    /// Unlike other closures, it may write to memory. So this is the way to thread-level code,
    /// which sees the writes after `sync_block()`.
    #[doc(alias("to_shared", "scatter"))]
    pub fn for_each(self, mut visit: impl FnMut(usize, usize, T)) {
        let (formula, row, column, x) = enter_visit(self);
        visit(row, column, x);
        leave::<T, Self>(formula, x);
    }
}
