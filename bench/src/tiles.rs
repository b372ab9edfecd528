//! The `tile_*` cases: the plainest loops over tiles, with `tune` and no planner.

use std::f32::consts::LOG2_E;

use anyhow::Result;
use warpweft::{
    Error, bf16,
    math::approx::exp2,
    prelude::*,
    tensor::{DeviceTensor, DeviceTensorMut, Tensor, TensorMut},
    tile::{Column, Tile},
};

use crate::{case::Case, gemm, report::Measurement};

/// The side of the matrices, and the length of the sequences, unless a case's name has others.
pub const SIZE: usize = 4096;

/// The size of attention's heads.
const HEAD: usize = 128;

/// How a product's operands are given.
#[derive(Clone, Copy, PartialEq)]
pub enum Operands {
    RowMajor,
    /// B is the transpose of a row-major matrix, as a linear layer's weight is.
    Permuted,
    /// The number of A's rows is in device memory.
    DeviceRows,
    /// Both have an odd number of elements from one row to the next.
    OddStride,
}

#[device]
fn multiply<const M: usize, const N: usize, const K: usize>(
    a: Tensor<bf16, 2>,
    b: Tensor<bf16, 2>,
    c: TensorMut<bf16, 2>,
) {
    for part in c.parts::<M, N>() {
        let [top, left] = part.corner();
        let mut sum = Tile::fill(0.0);
        for k in (0..a.shape()[1]).step_by(K) {
            sum.mma(a.padded().tile::<M, K>([top, k]), b.padded().tile([k, left]));
        }
        part.store(sum.cast());
    }
}

#[kernel]
pub fn matmul<const M: usize, const N: usize, const K: usize>(
    a: Tensor<bf16, 2>,
    b: Tensor<bf16, 2>,
    c: TensorMut<bf16, 2>,
) {
    multiply::<M, N, K>(a, b, c);
}

#[kernel]
fn matmul_of_rows<const M: usize, const N: usize, const K: usize>(
    rows: &[u32],
    a: Tensor<bf16, 2>,
    b: Tensor<bf16, 2>,
    c: TensorMut<bf16, 2>,
) {
    let rows = rows[0] as usize;
    let a = a.slice([0, 0], [rows, a.shape()[1]]).cropped();
    multiply::<M, N, K>(a, b, c.slice([0, 0], [rows, c.shape()[1]]));
}

/// A tile's rows, columns and depth, and the blocks in a cluster.
const VARIANTS: [([usize; 3], usize); 6] = [
    ([128, 256, 64], 1),
    ([128, 256, 64], 2),
    ([128, 256, 32], 1),
    ([128, 128, 64], 1),
    ([128, 128, 64], 2),
    ([128, 128, 32], 1),
];

fn tuned_matmul(
    gpu: &Device,
    rows: Option<&Buffer<u32>>,
    [a, b]: [DeviceTensor<bf16, 2>; 2],
    mut c: DeviceTensorMut<bf16, 2>,
) -> Result<(), Error> {
    let [m, n] = c.shape();
    gpu.tune(&[m, n, a.shape()[1]], &VARIANTS, |gpu, &(tile, cluster)| {
        let grid = Grid::tiles().in_clusters(cluster);
        let c = c.reborrow();
        macro_rules! launch {
            ($([$m:literal, $n:literal, $k:literal]),*) => {
                match (tile, rows) {
                    $(
                        ([$m, $n, $k], None) => gpu.launch(grid, matmul::<$m, $n, $k>(a, b, c)),
                        ([$m, $n, $k], Some(rows)) => {
                            gpu.launch(grid, matmul_of_rows::<$m, $n, $k>(rows, a, b, c))
                        }
                    )*
                    _ => unreachable!("each variant has its instance"),
                }
            };
        }
        launch!([128, 256, 64], [128, 256, 32], [128, 128, 64], [128, 128, 32])
    })?;
    Ok(())
}

#[kernel]
fn attend<const M: usize, const N: usize>(
    q: Tensor<bf16, 4>,
    k: Tensor<bf16, 4>,
    v: Tensor<bf16, 4>,
    out: TensorMut<bf16, 4>,
) {
    let scale = LOG2_E / (HEAD as f32).sqrt();
    for part in out.parts::<M, HEAD>().paired() {
        let [batch, head, top, _] = part.corner();
        let q = q.padded().tile::<M, HEAD>([batch, head, top, 0]);
        let mut peak = Column::fill(f32::MIN);
        let mut total = Column::fill(0.0);
        let mut sum = Tile::fill(0.0);
        for key in (0..top + M).step_by(N) {
            let mut scores = q.dot(k.padded().tile::<N, HEAD>([batch, head, key, 0]).transpose());
            if key + N > top {
                scores = scores.map_at(|i, j, x| if key + j > top + i { f32::MIN } else { x });
            }
            let higher = (scores.reduce_rows(f32::max) * scale).zip(peak, f32::max);
            let weights = scores.zip(higher, |x, peak: f32| exp2(x.mul_add(scale, -peak)));
            let decay = (peak - higher).map(exp2);
            total = total * decay + weights.sum_rows();
            sum *= decay;
            sum.mma(weights.cast::<bf16>(), v.padded().tile([batch, head, key, 0]));
            peak = higher;
        }
        part.store((sum * total.map(f32::recip)).cast());
    }
}

/// Packs a matrix's rows.
#[kernel]
fn pack(matrix: Tensor<bf16, 2>, out: &mut [bf16]) {
    let columns = matrix.shape()[1];
    let i = global_idx().x;
    if let Some(element) = out.get_mut(i) {
        *element = matrix.get([i / columns, i % columns]);
    }
}

impl Case<'_> {
    pub fn tile_matmul(
        &self,
        sizes @ [m, n, k]: [usize; 3],
        form: Operands,
    ) -> Result<Measurement> {
        let gpu = self.gpu;
        let stride = |length: usize| if form == Operands::OddStride { length | 1 } else { length };
        let a_strides = [stride(k), 1];
        let b_strides = if form == Operands::Permuted { [1, k] } else { [stride(n), 1] };
        let packed = |matrix: DeviceTensor<bf16, 2>| -> Result<Buffer<bf16>> {
            let mut out = gpu.scratch(matrix.shape().iter().product())?;
            gpu.launch(Grid::cover(out.len()), pack(matrix, &mut out))?;
            Ok(out)
        };
        let rows = gpu.upload(&[m as u32])?;
        self.measure(
            gemm::spec(sizes, 2, gemm::TOLERANCE),
            || Ok([self.normal(m * stride(k))?, self.normal(k * stride(n))?]),
            |[a, b]| {
                let a = packed(a.strided_tensor([m, k], a_strides)?)?;
                let b = packed(b.strided_tensor([k, n], b_strides)?.permute([1, 0])?)?;
                gemm::reference(gpu, sizes, &a, &b)
            },
            |gpu, [a, b], c| {
                let operands =
                    [a.strided_tensor([m, k], a_strides)?, b.strided_tensor([k, n], b_strides)?];
                let rows = (form == Operands::DeviceRows).then_some(&rows);
                tuned_matmul(gpu, rows, operands, c.tensor_mut([m, n])?)
            },
        )
    }

    pub fn tile_attention(&self, len: usize) -> Result<Measurement> {
        self.attention_by(HEAD, true, len, |gpu, [q, k, v], mut out| {
            gpu.tune(&[len], &[128, 64], |gpu, &keys| {
                let out = out.reborrow();
                match keys {
                    128 => gpu.launch(Grid::tiles(), attend::<128, 128>(q, k, v, out)),
                    _ => gpu.launch(Grid::tiles(), attend::<128, 64>(q, k, v, out)),
                }
            })?;
            Ok(())
        })
    }
}
