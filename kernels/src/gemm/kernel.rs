//! The GEMM kernel: one plain loop over tiles, which the compiler pipelines.

use warpweft::{
    Element,
    prelude::*,
    tensor::{Tensor, TensorMut},
    tile::{Dot, Tile},
};

use super::epilogue::{Epilogue, nearest_inside};

/// How the inner dimension is covered. For split-K, `c` has a matrix for each batch index and
/// split.
#[device]
#[derive(Clone, Copy)]
pub struct Depth {
    /// 1 without split-K.
    pub splits: u32,
    /// The k-tiles in each split.
    pub k_tiles: u32,
}

/// Computes `c = epilogue(a · b)` in tiles of `M` by `N`, from k-tiles that are `K` deep. `FAST`
/// asks for fast accumulation.
#[kernel]
pub fn gemm_tiles<T, U, D, const M: usize, const N: usize, const K: usize, const FAST: bool>(
    a: Tensor<T, 3>,
    b: Tensor<T, 3>,
    c: TensorMut<U, 3>,
    depth: Depth,
    epilogue: impl Epilogue<D>,
    data: &[D],
) where
    T: Dot<Sum = f32>,
    U: Float,
    D: Element,
{
    let Depth { splits, k_tiles } = depth;
    for (number, part) in c.parts::<M, N>().overlapping().enumerate() {
        let corner @ [matrix, top, left] = part.corner();
        let batch = (matrix as u32 / splits.max(1)) as usize;
        let first = matrix as u32 % splits.max(1) * k_tiles;
        let mut sum = Tile::<f32, M, N>::fill(0.0);
        for i in 0..k_tiles.max(1) {
            // Every other part goes backwards, to start with what the last one left in L2.
            let k = (first + if number % 2 == 0 { i } else { k_tiles - 1 - i }) as usize * K;
            let a = a.padded().tile::<M, K>([batch, top, k]);
            let b = b.padded().tile([batch, k, left]);
            if FAST { sum.mma_fast(a, b) } else { sum.mma(a, b) }
        }
        let at = |i, j| nearest_inside(c.shape(), corner, [i, j]);
        part.store(sum.map_at(|i, j, sum| U::from_f32(epilogue.apply(sum, at(i, j), data))));
    }
}
