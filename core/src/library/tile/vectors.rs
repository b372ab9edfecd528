//! Rows and columns. They are types of their own so that it is plain which way each broadcasts.

use warpweft_macros::library;

use super::{
    Tile,
    intrinsics::{enter_map, leave},
};
use crate::{
    front::DeviceType,
    library::{element::Element, number::Number},
};

/// One row of `COLUMNS` elements. Beside a [`Tile`], it stands for each of that tile's rows.
#[library]
#[derive(Clone, Copy)]
pub struct Row<T: Element, const COLUMNS: usize>(Tile<T, 1, COLUMNS>);

/// One column of `ROWS` elements. Beside a [`Tile`], it stands for each of that tile's columns.
#[library]
#[derive(Clone, Copy)]
pub struct Column<T: Element, const ROWS: usize>(Tile<T, ROWS, 1>);

pub(super) mod sealed {
    pub trait Sealed {
        /// Whether its elements go along a tensor's last axis, though they are its rows.
        const IS_COLUMN: bool = false;
        const ROWS: usize = 1;
    }
}

/// A [`Tile`], a [`Row`] or a [`Column`] of `T`s.
pub trait AnyTile<T>: sealed::Sealed + DeviceType {}

impl<T: Element, const R: usize, const C: usize> AnyTile<T> for Tile<T, R, C> {}
impl<T: Element, const R: usize, const C: usize> sealed::Sealed for Tile<T, R, C> {
    const ROWS: usize = R;
}

impl<T: Element, const C: usize> AnyTile<T> for Row<T, C> {}
impl<T: Element, const C: usize> sealed::Sealed for Row<T, C> {}

impl<T: Element, const R: usize> AnyTile<T> for Column<T, R> {}
impl<T: Element, const R: usize> sealed::Sealed for Column<T, R> {
    const IS_COLUMN: bool = true;
}

macro_rules! vectors {
    ($($name:ident<$size:ident>: $rows:tt by $columns:tt, $other:ident, $tile:ty;)*) => {$(
        #[library]
        impl<T: Element, const $size: usize> $name<T, $size> {
            pub(super) fn of(tile: Tile<T, $rows, $columns>) -> Self {
                Self(tile)
            }

            /// Its elements are what `make` gives for their positions.
            #[doc(alias = "arange")]
            pub fn from_fn(make: impl Fn(usize) -> T) -> Self {
                // One of the two is always 0.
                Self(Tile::from_fn(|row, column| make(row + column)))
            }

            /// What `map` makes of each position and element.
            pub fn map_at<U: Element>(self, map: impl Fn(usize, T) -> U) -> $name<U, $size> {
                $name(self.0.map_at(|row, column, x| map(row + column, x)))
            }

            /// Calls `visit` with each position and element, as [`Tile::for_each`] does.
            pub fn for_each(self, mut visit: impl FnMut(usize, T)) {
                self.0.for_each(|row, column, x| visit(row + column, x));
            }

            /// What `combine` makes of all the elements, which every thread gets. It must be
            /// associative and commutative.
            pub fn reduce(self, combine: impl Fn(T, T) -> T) -> T {
                self.0.reduce(combine)
            }

            /// The transpose. It moves no data.
            pub fn transpose(self) -> $other<T, $size> {
                $other(self.0.transpose())
            }

            /// The tile that has `COPIES` of this side by side.
            #[doc(alias = "repeat")]
            pub fn broadcast<const COPIES: usize>(self) -> $tile {
                let (formula, _, _, x) = enter_map::<Self, T>(self);
                leave(formula, x)
            }
        }

        #[library]
        impl<T: Number, const $size: usize> $name<T, $size> {
            /// The sum of all the elements, in an unspecified order.
            pub fn sum(self) -> T {
                self.0.sum()
            }
        }
    )*};
}

vectors! {
    Row<COLUMNS>: 1 by COLUMNS, Column, Tile<T, COPIES, COLUMNS>;
    Column<ROWS>: ROWS by 1, Row, Tile<T, ROWS, COPIES>;
}
