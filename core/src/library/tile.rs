//! Tiles in shared memory: a block copies them in from a tensor, and its warps load matrices from them.

use std::marker::PhantomData;

use warpweft_macros::library;

use super::{
    layout::{Clamp, Layout},
    matrix::{Factor, Matrix, Role},
    position::{lane_id, rank_in_block},
    primitives::{element, reinterpret, uninitialized},
};
use crate::{
    device_only_items,
    front::{DeviceType, Operand, Ty},
    ir::*,
};

/// The elements in a chunk, which is the 16 bytes that one copy fills and one row of `ldmatrix` reads.
const CHUNK: usize = 8;
/// The loads that a thread has in flight when rows are not aligned, and it copies single elements.
const BATCH: usize = 16;
const CHUNK_BYTES: usize = CopyAsyncOp::BYTES as usize;

/// `ROWS` by `COLUMNS` elements in shared memory. The columns are a multiple of 8.
///
/// The chunks of each row are swizzled, so that no access to it has a bank conflict.
#[library]
#[derive(Clone, Copy)]
pub struct SharedTile<T: Factor, const ROWS: usize, const COLUMNS: usize> {
    start: Address,
    element: PhantomData<T>,
}

/// `STAGES` tiles that take turns, so that copies into some overlap with work on another.
#[library]
#[derive(Clone, Copy)]
pub struct TileRing<T: Factor, const ROWS: usize, const COLUMNS: usize, const STAGES: usize> {
    first: SharedTile<T, ROWS, COLUMNS>,
}

#[library]
#[expect(clippy::new_without_default, reason = "each call in a kernel's code claims shared memory")]
impl<T: Factor, const ROWS: usize, const COLUMNS: usize, const STAGES: usize>
    TileRing<T, ROWS, COLUMNS, STAGES>
{
    /// New tiles, whose contents are unspecified.
    pub fn new() -> Self {
        const { assert!(STAGES > 0, "a ring has at least one stage") };
        Self { first: SharedTile::allocate(STAGES) }
    }

    /// The tile for `step`, which is also that for `step + STAGES`.
    pub fn stage(self, step: usize) -> SharedTile<T, ROWS, COLUMNS> {
        let offset = step % STAGES * SharedTile::<T, ROWS, COLUMNS>::BYTES;
        SharedTile { start: self.first.start.plus(offset), element: PhantomData }
    }
}

#[library]
#[expect(clippy::new_without_default, reason = "each call in a kernel's code claims shared memory")]
impl<T: Factor, const ROWS: usize, const COLUMNS: usize> SharedTile<T, ROWS, COLUMNS> {
    const CHUNKS_PER_ROW: usize = {
        assert!(ROWS > 0 && COLUMNS > 0, "a tile has at least one row and column");
        assert!(COLUMNS.is_multiple_of(CHUNK), "a tile's columns must be a multiple of 8");
        COLUMNS / CHUNK
    };
    const ROW_BYTES: usize = Self::CHUNKS_PER_ROW * CHUNK_BYTES;
    const BYTES: usize = ROWS * Self::ROW_BYTES;
    /// How many rows fit side by side in the banks, and so can share a swizzle.
    const ROWS_PER_SWIZZLE: usize = 8 >> (Self::CHUNKS_PER_ROW | 8).trailing_zeros();

    /// A new tile, whose contents are unspecified.
    pub fn new() -> Self {
        Self::allocate(1)
    }

    fn allocate(count: usize) -> Self {
        Self { start: Address::allocate(count * Self::BYTES), element: PhantomData }
    }

    /// Where a chunk is. Eight rows further on, the same chunk is just eight rows' bytes further.
    fn chunk(self, row: usize, chunk: usize) -> Address {
        let swizzled = chunk ^ (row % 8 / Self::ROWS_PER_SWIZZLE);
        self.start.plus(swizzled * CHUNK_BYTES).plus(row * Self::ROW_BYTES)
    }

    fn element(self, row: usize, column: usize) -> Address {
        self.chunk(row, column / CHUNK).plus(column % CHUNK * size_of::<T>())
    }

    /// Starts to fill the tile from `layout`'s window of `source`, which is in global memory.
    ///
    /// Every thread of the block makes the same call, and copies its share. The tile can be read after
    /// [`commit_copies`], a [`wait_copies`] that covers that group, and `sync_block`.
    ///
    /// It is fastest when rows are contiguous and start on 16-byte boundaries, and when whatever is
    /// outside the tensor is zero.
    pub fn copy_async<C: Clamp<T>>(self, source: &[T], layout: Layout<2, C>) {
        let [height, width] = layout.window();
        assert!(
            height == ROWS && width == COLUMNS,
            "a tile of {ROWS}×{COLUMNS} cannot be filled from a window of {height}×{width}"
        );
        layout.raw.check_fits(source);
        let ([rows, columns], [pitch, step]) = (layout.shape(), layout.strides());
        // As unsigned numbers, negative coordinates are beyond the far edge.
        let [top, left] = layout.offsets();
        let (top, left) = (top as usize, left as usize);
        let is_aligned = (step == 1)
            & ((pitch | left) % CHUNK == 0)
            & address(source).is_multiple_of(CHUNK_BYTES);
        let is_inside =
            (top < rows.saturating_sub(ROWS - 1)) & (left < columns.saturating_sub(COLUMNS - 1));
        let pads_with_zeros = const { matches!(C::MODE, ClampMode::Constant) }
            && reinterpret::<T, u16>(layout.clamp.constant()) == 0;

        let ((thread, threads), per_row) = (rank_in_block(), Self::CHUNKS_PER_ROW);
        if threads % per_row == 0 && is_aligned & is_inside {
            let (row, chunk, rows_per_pass) =
                (thread / per_row, thread % per_row, threads / per_row);
            let mut first: &T = element(source, (top + row) * pitch + left + chunk * CHUNK);
            #[unroll]
            for pass in 0..ROWS.div_ceil(rows_per_pass) {
                let row = row + pass * rows_per_pass;
                if row < ROWS {
                    self.chunk(row, chunk).copy(first, CHUNK);
                }
                first = advance(first, rows_per_pass * pitch);
            }
        } else if is_aligned & (is_inside | pads_with_zeros) {
            for i in (thread..ROWS * per_row).step_by(threads) {
                let (row, column) =
                    (top.wrapping_add(i / per_row), left.wrapping_add(i % per_row * CHUNK));
                let (first, count) = match (row < rows) & (column < columns) {
                    true => (row * pitch + column, (columns - column).min(CHUNK)),
                    false => (0, 0),
                };
                self.chunk(i / per_row, i % per_row).copy(element(source, first), count);
            }
        } else if threads % COLUMNS == 0
            && (ROWS * COLUMNS).is_multiple_of(BATCH * threads)
            && is_inside
        {
            let (row, column, rows_per_pass) =
                (thread / COLUMNS, thread % COLUMNS, threads / COLUMNS);
            let mut next: &T = element(source, (top + row) * pitch + (left + column) * step);
            for batch in 0..ROWS / (BATCH * rows_per_pass) {
                let values: [T; BATCH] = core::array::from_fn(|_| {
                    let value = *next;
                    next = advance(next, rows_per_pass * pitch);
                    value
                });
                #[unroll]
                for (pass, &value) in values.iter().enumerate() {
                    let row = row + batch * (BATCH * rows_per_pass) + pass * rows_per_pass;
                    self.element(row, column).store(value);
                }
            }
        } else {
            for i in (thread..ROWS * COLUMNS).step_by(threads) {
                let (row, column) = (i / COLUMNS, i % COLUMNS);
                self.element(row, column).store(layout.load(source, [row, column]));
            }
        }
    }

    /// The `M` by `N` elements from `row` and `column`, which is a multiple of 8.
    pub fn load<R: Role, const M: usize, const N: usize>(
        self,
        row: usize,
        column: usize,
    ) -> Matrix<T, M, N, R> {
        self.load_blocks(row, column, false)
    }

    /// The transpose of the `N` by `M` elements from `row` and `column`, which is a multiple of 8.
    pub fn load_transposed<R: Role, const M: usize, const N: usize>(
        self,
        row: usize,
        column: usize,
    ) -> Matrix<T, M, N, R> {
        self.load_blocks(row, column, true)
    }

    fn load_blocks<R: Role, const M: usize, const N: usize>(
        self,
        row: usize,
        column: usize,
        transposed: bool,
    ) -> Matrix<T, M, N, R> {
        let (height, width) = if transposed { (N, M) } else { (M, N) };
        assert!(
            (row < (ROWS + 1).saturating_sub(height))
                & (column < (COLUMNS + 1).saturating_sub(width)),
            "{height}×{width} elements at row {row}, column {column} are outside a tile of {ROWS}×{COLUMNS}"
        );
        assert!(
            column.is_multiple_of(CHUNK),
            "a matrix starts at a multiple of 8, not at column {column}"
        );
        // A lane holds part of a row of each block, but part of a column in the role B.
        let flips =
            transposed != const { matches!(Matrix::<T, M, N, R>::TYPE.role, MatrixRole::B) };
        let lane = lane_id();
        let mut matrix = uninitialized();
        // Each `ldmatrix` takes two blocks down and two across, and each eight lanes point at one.
        #[unroll]
        for across in (0..N / 8).step_by(2) {
            let is_last = across + 1 == N / 8;
            #[unroll]
            for down in (0..M / 8).step_by(2) {
                let blocks = [(down, lane / 8 % 2), (across, if is_last { 0 } else { lane / 16 })];
                let (vertical, horizontal) =
                    if transposed { (blocks[1], blocks[0]) } else { (blocks[0], blocks[1]) };
                let own_row = row + vertical.1 * 8 + lane % 8;
                let source = self
                    .chunk(own_row + vertical.0 * 8, column / CHUNK + horizontal.0 + horizontal.1);
                let register = down * (N / 8) + across * 2;
                if is_last {
                    source.load_blocks(&mut matrix, register, 2, flips);
                } else {
                    source.load_blocks(&mut matrix, register, 4, flips);
                }
            }
        }
        matrix
    }
}

/// Closes a group of this thread's asynchronous copies. The group may be empty.
#[library]
pub fn commit_copies() {
    intrinsic!(|l, _, _| {
        l.emit.insert(CommitCopiesOp::new);
        Ok(Operand::unit())
    })
}

/// Waits for all of this thread's groups of copies but the last `PENDING`.
#[library]
pub fn wait_copies<const PENDING: usize>() {
    intrinsic!(|l, _, _| {
        l.emit.insert(|ctx| WaitCopiesOp::new(ctx, PENDING));
        Ok(Operand::unit())
    })
}

/// The address of a slice, for its alignment.
#[library]
fn address<T>(slice: &[T]) -> usize {
    intrinsic!(|l, arguments, ty| {
        let ptr = l.dereference(&arguments[0])?.ptr;
        Ok(Operand::leaf(ty, l.emit.value(|ctx| AddressOp::new(ctx, ptr))))
    })
}

/// The element `count` further on, which is only read if it is in the same slice.
#[library]
fn advance<T>(element: &T, count: usize) -> &T {
    intrinsic!(|l, arguments, ty| {
        let (ptr, count) = (l.scalar(&arguments[0])?, l.scalar(&arguments[1])?);
        Ok(Operand::leaf(ty, l.emit.element(ptr, count, size_of::<T>() as u64)))
    })
}

/// An unchecked address in shared memory.
#[derive(Clone, Copy)]
struct Address;

// SAFETY: It exists only on a device, so there is no layout of the host's to agree with.
unsafe impl DeviceType for Address {
    device_only_items!(Ty::opaque(|ctx| AddressSpace::Shared.pointer(ctx), 1));
}

#[library(twins)]
impl Clone for Address {
    fn clone(&self) -> Self {
        *self
    }
}

#[library]
impl Address {
    /// New storage, aligned so that a swizzle covers the banks.
    fn allocate(bytes: usize) -> Self {
        intrinsic!(|l, arguments, ty| {
            let extent = Extent { size: l.known(&arguments[0])?, align: 128 };
            Ok(Operand::leaf(ty, l.emit.allocate(AddressSpace::Shared, extent)))
        })
    }

    fn plus(self, bytes: usize) -> Self {
        intrinsic!(|l, arguments, ty| {
            let (ptr, bytes) = (l.scalar(&arguments[0])?, l.scalar(&arguments[1])?);
            Ok(Operand::leaf(ty, l.emit.offset(ptr, bytes)))
        })
    }

    fn store<T>(self, value: T) {
        intrinsic!(|l, arguments, _| {
            let (ptr, value) = (l.scalar(&arguments[0])?, l.scalar(&arguments[1])?);
            l.emit.store(ptr, value);
            Ok(Operand::unit())
        })
    }

    /// Starts to fill a chunk with `count` elements from `source`, and zeros.
    fn copy<T>(self, source: &T, count: usize) {
        intrinsic!(|l, arguments, _| {
            let (target, source) = (l.scalar(&arguments[0])?, l.scalar(&arguments[1])?);
            let count = l.scalar(&arguments[2])?;
            let bytes = l.emit.binary_with(Binary::Mul, count, size_of::<T>() as u64);
            let bytes = l.emit.cast(Cast::Unsigned, bytes, Scalar::I32);
            l.emit.insert(|ctx| CopyAsyncOp::new(ctx, target, source, bytes));
            Ok(Operand::unit())
        })
    }

    /// Loads `count` blocks into `matrix`, from its register `first` on.
    fn load_blocks<M>(self, matrix: &mut M, first: usize, count: usize, transpose: bool) {
        intrinsic!(|l, arguments, _| {
            let (row, matrix) = (l.scalar(&arguments[0])?, l.scalar(&arguments[1])?);
            let (first, count) = (l.scalar(&arguments[2])?, l.known(&arguments[3])? as usize);
            let transpose = l.known(&arguments[4])? == 1;
            let registers = l.emit.element(matrix, first, 4);
            let array = ArrayType::get(l.emit.ctx, Scalar::I32, count);
            let registers = l.emit.pointer_to(registers, array.into());
            l.emit.insert(|ctx| LdMatrixOp::new(ctx, row, registers, count, transpose));
            Ok(Operand::unit())
        })
    }
}
