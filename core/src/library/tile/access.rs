//! A tensor's methods that load and store tiles.

use warpweft_macros::library;

use super::{AnyTile, Column, Row, Tile, intrinsics};
use crate::{
    ir::{ClampMode, StoreMode},
    library::{
        atomic::AtomicValue,
        element::Element,
        number::Integer,
        primitives::convert,
        tensor::{Access, Clamp, Constant, TensorOf, Writable},
    },
};

#[library]
impl<'a, A: Access, T: Element, const RANK: usize, C: Clamp<T>> TensorOf<'a, A, T, RANK, C> {
    /// This tensor with zeros all round it, so that a tile may overhang its edges. A store there is
    /// dropped.
    #[doc(alias("boundary_check", "mask"))]
    pub fn padded(self) -> TensorOf<'a, A, T, RANK, Constant<T>> {
        self.clamp(Constant(T::default()))
    }

    /// The tile in the last two axes whose first element is at `corner`, from the window's start.
    ///
    /// What is outside the tensor follows the clamp mode. Without one, that is a fault.
    #[doc(alias("tl.load", "load"))]
    pub fn tile<const ROWS: usize, const COLUMNS: usize>(
        self,
        corner: [impl Integer; RANK],
    ) -> Tile<T, ROWS, COLUMNS> {
        intrinsic!(|k, arguments, ty| {
            const { assert!(RANK >= 2 || ROWS == 1, "a tensor with one axis has only one row") };
            intrinsics::load(k, arguments, ty, C::MODE, false)
        })
    }

    /// The elements along the last axis from `corner` on, as a row.
    pub fn row<const COLUMNS: usize>(self, corner: [impl Integer; RANK]) -> Row<T, COLUMNS> {
        intrinsic!(|k, arguments, ty| intrinsics::load(k, arguments, ty, C::MODE, false))
    }

    /// The elements along the last axis from `corner` on, as a column.
    pub fn column<const ROWS: usize>(self, corner: [impl Integer; RANK]) -> Column<T, ROWS> {
        intrinsic!(|k, arguments, ty| intrinsics::load(k, arguments, ty, C::MODE, true))
    }

    /// The tile whose row `i` is `table[i]` rows below `corner`.
    ///
    /// The rows beyond the end of `table` are the constant of a [`Constant`] clamp mode, and
    /// otherwise zeros.
    #[doc(alias("index_select", "paged", "embedding"))]
    pub fn gather<const ROWS: usize, const COLUMNS: usize>(
        self,
        corner: [impl Integer; RANK],
        table: &[impl Integer],
    ) -> Tile<T, ROWS, COLUMNS> {
        if const { matches!(C::MODE, ClampMode::None) } {
            // Only the check of this load is left, since its value is not used.
            let first = self.slice(corner, self.shape());
            Column::<T, ROWS>::from_fn(|row| {
                let mut at = [0i64; RANK];
                if row >= table.len() {
                    return T::default();
                }
                at[const { RANK.saturating_sub(2) }] = convert(table[row]);
                first.get(at)
            });
        }
        self.gather_unchecked(corner, table)
    }

    fn gather_unchecked<const ROWS: usize, const COLUMNS: usize, I: Integer, J: Integer>(
        self,
        corner: [I; RANK],
        table: &[J],
    ) -> Tile<T, ROWS, COLUMNS> {
        intrinsic!(|k, arguments, ty| {
            const { assert!(RANK >= 2, "a gather needs a tensor with rows") };
            intrinsics::gather(k, arguments, ty, C::MODE)
        })
    }
}

#[library]
impl<T: Element, const RANK: usize, C: Clamp<T>> TensorOf<'_, Writable, T, RANK, C> {
    /// Stores a tile in the last two axes from `corner` on, or a row or a column along the last.
    ///
    /// Two blocks that store to one element race. [`parts`](Self::parts) rules that out.
    #[doc(alias = "tl.store")]
    pub fn store_tile<V: AnyTile<T>>(self, corner: [impl Integer; RANK], tile: V) {
        intrinsic!(|k, arguments, _| {
            const { assert!(RANK >= 2 || V::ROWS == 1, "a tensor with one axis has only one row") };
            intrinsics::store(k, arguments, C::MODE, StoreMode::Replace, V::IS_COLUMN)
        })
    }

    /// Adds to the elements that [`store_tile`](Self::store_tile) would replace, each atomically.
    /// Any number of blocks may add to one element, in an unspecified order.
    ///
    /// The hardware takes a subnormal `f32` for zero here, as in `Atomic::fetch_add`.
    #[doc(alias("atomic_add", "tl.atomic_add"))]
    pub fn add_tile<V: AnyTile<T>>(self, corner: [impl Integer; RANK], tile: V)
    where
        T: AtomicValue,
    {
        intrinsic!(|k, arguments, _| {
            const { assert!(RANK >= 2 || V::ROWS == 1, "a tensor with one axis has only one row") };
            intrinsics::store(k, arguments, C::MODE, StoreMode::Add, V::IS_COLUMN)
        })
    }
}
