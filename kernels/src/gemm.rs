//! Matrix multiplication on the tensor cores.

use warpweft::{
    DeviceSlice, Error, Half,
    matrix::{A, B, Matrix},
    prelude::*,
    tensor::{Constant, Tensor, TensorMut, TileRing, commit_copies, wait_copies},
};

/// A block computes `TILE` by `TILE` of the result, and each of its four warps a quarter of that.
const TILE: usize = 128;
const WARP_TILE: usize = 64;
const THREADS: usize = 128;
/// How much of the inner dimension a stage holds. Three stages fit twice on an H100's multiprocessor.
const DEPTH: usize = 64;
const STAGES: usize = 3;
/// Blocks that run together cover this many rows of tiles, so that they share their inputs in L2.
const BAND: usize = 16;

/// The sizes of `c = a · bᵀ`: `a` is `m` by `k`, `b` is `n` by `k`, and `c` is `m` by `n`.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GemmShape {
    /// The rows of `a` and of `c`.
    pub m: usize,
    /// The rows of `b`, and the columns of `c`.
    pub n: usize,
    /// The columns of `a` and of `b`.
    pub k: usize,
}

/// Enqueues `c = a · bᵀ` for row-major matrices of any size, accumulating in `f32`.
///
/// It is fastest when `k` and `n` are multiples of 8.
///
/// # Errors
/// Those of [`Device::launch`]. A buffer that is too short for its matrix is a fault.
pub fn gemm<T: Half, U: Float>(
    gpu: &Device,
    shape: GemmShape,
    a: &DeviceSlice<T>,
    b: &DeviceSlice<T>,
    c: &mut DeviceSlice<U>,
) -> Result<(), Error> {
    let tiles = shape.m.div_ceil(TILE).saturating_mul(shape.n.div_ceil(TILE));
    gpu.launch(Grid::new(tiles, THREADS), gemm_mma(shape, a, b, c))
}

/// The first row and column of this block's tile.
#[device]
fn tile_origin(m: usize, n: usize) -> (usize, usize) {
    let (block, tiles_per_band) = (block_idx().x, BAND * n.div_ceil(TILE));
    let (first_row, place) = (block / tiles_per_band * BAND, block % tiles_per_band);
    let rows = BAND.min(m.div_ceil(TILE) - first_row);
    ((first_row + place % rows) * TILE, place / rows * TILE)
}

#[kernel]
fn gemm_mma<T: Half, U: Float>(shape: GemmShape, a: &[T], b: &[T], c: &mut [U]) {
    let GemmShape { m, n, k } = shape;
    let (row, column) = tile_origin(m, n);
    let (warp_row, warp_column) = (warp_id() / 2 * WARP_TILE, warp_id() % 2 * WARP_TILE);

    // Zeros beyond the edges add nothing, so ragged sizes need no code of their own.
    let a = Tensor::new(a, [m, k]).clamp(Constant(T::ZERO));
    let b = Tensor::new(b, [n, k]).clamp(Constant(T::ZERO));
    let a_tiles = TileRing::<T, TILE, DEPTH, STAGES>::new();
    let b_tiles = TileRing::<T, TILE, DEPTH, STAGES>::new();
    let steps = k.div_ceil(DEPTH);
    let fetch = |step: usize| {
        if step < steps {
            a_tiles.stage(step).copy_async(a.slice([row, step * DEPTH], [TILE, DEPTH]));
            b_tiles.stage(step).copy_async(b.slice([column, step * DEPTH], [TILE, DEPTH]));
        }
        commit_copies();
    };

    let mut sum = Matrix::<f32, WARP_TILE, WARP_TILE>::fill(0.0);
    (0..STAGES - 1).for_each(fetch);
    for step in 0..steps {
        wait_copies::<{ STAGES - 2 }>();
        // This step's tiles have arrived, and every warp is done with the last step's.
        sync_block();
        #[unroll]
        for depth in (0..DEPTH).step_by(16) {
            let a = a_tiles.stage(step).load::<A, WARP_TILE, 16>(warp_row, depth);
            let b = b_tiles.stage(step).load_transposed::<B, 16, WARP_TILE>(warp_column, depth);
            sum.mma(&a, &b);
        }
        fetch(step + STAGES - 1);
    }

    let c = TensorMut::new(c, [m, n]).clamp(Constant(U::ZERO));
    let window = c.slice([row + warp_row, column + warp_column], [WARP_TILE, WARP_TILE]);
    sum.cast().store_tensor(window);
}
