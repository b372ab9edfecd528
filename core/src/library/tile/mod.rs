//! Tiles in shared memory: a block copies them from and to tensors, and its warps move matrices in and
//! out of them.

mod address;
mod copies;
mod matrices;

use std::marker::PhantomData;

pub use copies::{commit_copies, wait_copies};
use warpweft_macros::library;

use self::address::Address;
use super::{element::Element, mirror::DeviceClone};
use crate::{front::DeviceType, ir::WIDEST_ACCESS};

/// A *chunk* is what one copy fills, and what one row of `ldmatrix` reads.
const CHUNK_BYTES: usize = WIDEST_ACCESS as usize;

mod sealed {
    pub trait Sealed {
        const SWIZZLES: bool;
        const PADDING: usize;
    }
}

/// How a tile's rows are laid out: [`Swizzled`] or [`Padded`].
pub trait Arrangement: sealed::Sealed + Copy + DeviceClone + DeviceType {}

/// Each row's 16-byte chunks are in an order of its own, so that neither copies nor matrices meet a bank
/// conflict. A row is a multiple of 16 bytes.
#[library]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Swizzled;

/// Row-major, with `N` unused elements after each row. One lets a warp read a column of 32-bit
/// elements with no bank conflict.
#[library]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Padded<const N: usize>;

impl Arrangement for Swizzled {}

impl sealed::Sealed for Swizzled {
    const SWIZZLES: bool = true;
    const PADDING: usize = 0;
}

impl<const N: usize> Arrangement for Padded<N> {}

impl<const N: usize> sealed::Sealed for Padded<N> {
    const SWIZZLES: bool = false;
    const PADDING: usize = N;
}

/// `ROWS` by `COLUMNS` elements in shared memory. Every thread of the block has the same ones.
#[library]
#[derive(Clone, Copy)]
pub struct SharedTile<
    T: Element,
    const ROWS: usize,
    const COLUMNS: usize,
    L: Arrangement = Swizzled,
> {
    start: Address,
    parameters: PhantomData<(T, L)>,
}

/// `STAGES` tiles that take turns, so that copies into some overlap with work on another.
#[library]
#[derive(Clone, Copy)]
pub struct TileRing<
    T: Element,
    const ROWS: usize,
    const COLUMNS: usize,
    const STAGES: usize,
    L: Arrangement = Swizzled,
> {
    first: SharedTile<T, ROWS, COLUMNS, L>,
}

#[library]
#[expect(clippy::new_without_default, reason = "each call in a kernel's code claims shared memory")]
impl<T: Element, const ROWS: usize, const COLUMNS: usize, const STAGES: usize, L: Arrangement>
    TileRing<T, ROWS, COLUMNS, STAGES, L>
{
    /// New tiles, whose contents are unspecified.
    pub fn new() -> Self {
        const { assert!(STAGES > 0, "a ring has at least one stage") };
        Self { first: SharedTile::allocate(STAGES) }
    }

    /// The tile for `step`, which is also that for `step + STAGES`.
    pub fn stage(self, step: usize) -> SharedTile<T, ROWS, COLUMNS, L> {
        let offset = step % STAGES * SharedTile::<T, ROWS, COLUMNS, L>::BYTES;
        SharedTile { start: self.first.start.plus(offset), parameters: PhantomData }
    }
}

#[library]
#[expect(clippy::new_without_default, reason = "each call in a kernel's code claims shared memory")]
impl<T: Element, const ROWS: usize, const COLUMNS: usize, L: Arrangement>
    SharedTile<T, ROWS, COLUMNS, L>
{
    /// The elements in a chunk.
    const CHUNK: usize = CHUNK_BYTES / size_of::<T>();
    /// Whether rows are whole, aligned chunks.
    const IS_CHUNKED: bool =
        COLUMNS.is_multiple_of(Self::CHUNK) && L::PADDING.is_multiple_of(Self::CHUNK);
    const CHUNKS_PER_ROW: usize = COLUMNS.div_ceil(Self::CHUNK);
    const ROW_BYTES: usize = {
        assert!(ROWS > 0 && COLUMNS > 0, "a tile has at least one row and column");
        assert!(
            Self::IS_CHUNKED || !L::SWIZZLES,
            "a swizzled tile's rows must be a multiple of 16 bytes"
        );
        (COLUMNS + L::PADDING) * size_of::<T>()
    };
    const BYTES: usize = ROWS * Self::ROW_BYTES;
    /// How many rows fit side by side in the banks, and so can share a swizzle.
    const ROWS_PER_SWIZZLE: usize = 8 >> (Self::CHUNKS_PER_ROW | 8).trailing_zeros();

    /// A new tile, whose contents are unspecified.
    pub fn new() -> Self {
        Self::allocate(1)
    }

    /// The element at `row` and `column`.
    pub fn get(self, row: usize, column: usize) -> T {
        Self::expect_inside(row, column, 1, 1);
        self.element(row, column).load()
    }

    /// Sets the element at `row` and `column`.
    pub fn set(self, row: usize, column: usize, value: T) {
        Self::expect_inside(row, column, 1, 1);
        self.element(row, column).store(value);
    }

    fn expect_inside(row: usize, column: usize, height: usize, width: usize) {
        assert!(
            (row < (ROWS + 1).saturating_sub(height))
                & (column < (COLUMNS + 1).saturating_sub(width)),
            "{height}×{width} elements at row {row}, column {column} are outside a tile of {ROWS}×{COLUMNS}"
        );
    }

    fn allocate(count: usize) -> Self {
        Self {
            start: Address::allocate(count.saturating_mul(Self::BYTES)),
            parameters: PhantomData,
        }
    }

    /// Where a chunk is. Eight rows further on, the same chunk is just eight rows' bytes further.
    fn chunk(self, row: usize, chunk: usize) -> Address {
        let place = if L::SWIZZLES { chunk ^ (row % 8 / Self::ROWS_PER_SWIZZLE) } else { chunk };
        self.start.plus(place * CHUNK_BYTES).plus(row * Self::ROW_BYTES)
    }

    fn element(self, row: usize, column: usize) -> Address {
        match L::SWIZZLES {
            true => {
                self.chunk(row, column / Self::CHUNK).plus(column % Self::CHUNK * size_of::<T>())
            }
            false => self.chunk(row, 0).plus(column * size_of::<T>()),
        }
    }
}
