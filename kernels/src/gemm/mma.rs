//! The GEMM kernel for any GPU: a multistage pipeline of `cp.async` copies, and `mma.sync`.
//!
//! There are two levels of software pipelining, as in CUTLASS's kernels for Ampere. The whole block
//! copies k-tiles to a ring in shared memory, `STAGES - 1` ahead of the one in use. And each warp
//! loads the fragments for its next MMA from that ring while the current one runs.
//!
//! One barrier for each k-tile is enough. It comes before the first read of a stage, when every
//! warp has also done its last read of the stage before, which the next copy overwrites.

use warpweft::{
    Element,
    matrix::{A, Accumulates, B, Factor, Matrix},
    pipeline::Schedule,
    prelude::*,
    tensor::{Arrangement, Constant, Tensor, TensorMut, TileRing, commit_copies, wait_copies},
};

use super::epilogue::{Epilogue, nearest_inside};

/// A block computes `TILE` by `TILE` of the result, and each of its four warps a quarter of that.
pub const TILE: usize = 128;
pub const THREADS: usize = 128;
const WARP_TILE: usize = 64;
/// Three stages take 96 KiB, so most GPUs run one block on each multiprocessor. Stages of half the
/// depth would let two run, but on an H100 those two are no faster than this one alone.
const STAGES: usize = 3;

/// Computes `c = epilogue(a · b)`, with a block for each tile.
///
/// `LA` and `LB` are the operands' layouts in shared memory. A k-tile is `K` deep, and one MMA
/// `MMA_K`.
#[kernel]
pub fn gemm_mma<
    T: Factor,
    U: Float,
    D: Element,
    LA: Arrangement,
    LB: Arrangement,
    const K: usize,
    const MMA_K: usize,
>(
    a: Tensor<T, 3>,
    b: Tensor<T, 3>,
    c: TensorMut<U, 3>,
    epilogue: impl Epilogue<D>,
    data: &[D],
) where
    f32: Accumulates<T, T>,
{
    let shape @ [batches, m, n] = c.shape();
    let k_tiles = a.shape()[2].div_ceil(K);
    let Some([batch, row, column]) =
        Schedule::new([batches, m.div_ceil(TILE), n.div_ceil(TILE)]).next()
    else {
        return;
    };
    let warp_row = warp_id() / 2 * WARP_TILE;
    let warp_column = warp_id() % 2 * WARP_TILE;

    // Zeros beyond the edges add nothing, so ragged sizes need no code of their own.
    let a = a.clamp(Constant(T::default()));
    let b = b.clamp(Constant(T::default()));
    let a_tiles = TileRing::<T, TILE, K, STAGES, LA>::new();
    let b_tiles = TileRing::<T, K, TILE, STAGES, LB>::new();
    let a_feed = a_tiles.feed_across(a.slice([batch, row * TILE, 0], [1, TILE, K]));
    let b_feed = b_tiles.feed_down(b.slice([batch, 0, column * TILE], [1, K, TILE]));
    let load_fragments = |k_tile: u32, depth| {
        if depth == 0 {
            // This k-tile has arrived, and every warp is done with the one before.
            wait_copies::<{ STAGES - 2 }>();
            sync_block();
        }
        let a = a_tiles.stage(k_tile as usize);
        let b = b_tiles.stage(k_tile as usize);
        (
            a.load::<A, WARP_TILE, MMA_K>(warp_row, depth),
            b.load::<B, MMA_K, WARP_TILE>(depth, warp_column),
        )
    };

    let mut accumulator = Matrix::<f32, WARP_TILE, WARP_TILE>::fill(0.0);
    for k_tile in 0..STAGES - 1 {
        a_feed.copy_async(k_tile);
        b_feed.copy_async(k_tile);
        commit_copies();
    }
    // Each MMA's operands are loaded during the one before, even across k-tiles.
    let mut next = load_fragments(0, 0);
    for k_tile in 0..k_tiles as u32 {
        #[unroll]
        for depth in (MMA_K..K + 1).step_by(MMA_K) {
            // `depth` is that of the next MMA, so `K` stands for the start of the next k-tile.
            let (a, b) = std::mem::replace(
                &mut next,
                load_fragments(k_tile + (depth / K) as u32, depth % K),
            );
            accumulator.mma(&a, &b);
            // The copies are issued between MMAs, so that the tensor cores stay busy meanwhile.
            let ahead = (k_tile + STAGES as u32 - 1) as usize;
            if depth == MMA_K {
                a_feed.copy_async(ahead);
            } else if depth == 2 * MMA_K {
                b_feed.copy_async(ahead);
                commit_copies();
            }
        }
    }
    // The last copies were of padding, but none may be in flight when the block ends.
    wait_copies::<0>();

    let corner = [batch, row * TILE + warp_row, column * TILE + warp_column];
    let window = c.clamp(Constant(U::ZERO)).slice(corner, [1, WARP_TILE, WARP_TILE]);
    let at = |i, j| nearest_inside(shape, corner, [i, j]);
    accumulator
        .map(|i, j, sum| U::from_f32(epilogue.apply(sum, at(i, j), data)))
        .store_tensor(window);
}
