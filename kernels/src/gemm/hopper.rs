//! The GEMM for sm_90: one warp loads tiles ahead, and a warpgroup multiplies each 64 rows of them.

use warpweft::{
    Element,
    matrix::{Accumulates, Factor, Matrix},
    pipeline::{Multicast, Schedule, cluster_pipeline, specialize},
    prelude::*,
    tensor::{Arrangement, Constant, SharedTile, Tensor, TensorMut},
};

use super::{Epilogue, finished};

/// A block computes `M` by `N` of the result at a time, from stages that hold `K` of the inner
/// dimension.
///
/// With several `splits`, each takes so many `steps` of that dimension, and has a plane of `c` to
/// itself.
#[kernel]
pub fn gemm_hopper<
    T: Factor,
    U: Float,
    D: Element,
    LA: Arrangement,
    LB: Arrangement,
    const M: usize,
    const N: usize,
    const K: usize,
    const STAGES: usize,
    const PANELS: usize,
>(
    a: Tensor<T, 3>,
    b: Tensor<T, 3>,
    c: TensorMut<U, 3>,
    [splits, steps]: [u32; 2],
    epilogue: impl Epilogue<D>,
    data: &[D],
) where
    f32: Accumulates<T, T>,
{
    let shape @ [planes, m, n] = c.shape();
    let tiles = Schedule::new([planes, m.div_ceil(M), n.div_ceil(N)]);
    let (splits, steps) = (splits.max(1), steps.max(1));

    // Zeros beyond the edges add nothing, so ragged sizes need no code of their own.
    let (a, b) = (a.clamp(Constant(T::default())), b.clamp(Constant(T::default())));
    let c = c.clamp(Constant(U::ZERO));
    let (mut sender, mut receiver) =
        cluster_pipeline::<(SharedTile<T, M, K, LA>, SharedTile<T, K, N, LB>), STAGES>(M / 16);

    specialize::<40>(
        || {
            for (number, [plane, row, column]) in tiles.enumerate() {
                // As `i32`s, the coordinates are known to suit the hardware.
                let (batch, split) = ((plane as u32 / splits) as i32, plane as u32 % splits);
                let (top, left) = ((row * M) as i32, (column * N) as i32);
                for step in 0..steps {
                    // Every other tile goes backwards, to start with what the last one left in L2.
                    let step = if number % 2 == 0 { step } else { steps - 1 - step };
                    let depth = (split * steps + step) as i32 * K as i32;
                    sender.send((
                        Multicast::along_y(a.slice([batch, top, depth], [1, M, K])),
                        Multicast::along_x(b.slice([batch, depth, left], [1, K, N])),
                    ));
                }
            }
        },
        |consumer| {
            let (mut writer, own) = (consumer.writer::<PANELS>(), 64 * consumer.rank());
            for [plane, row, column] in tiles {
                let sum: Matrix<f32, 64, N, _, _> = receiver
                    .sum_products(steps as usize, |(a, b)| (a.view().rows::<64>(own), b.view()));
                let corner = [plane, row * M + own, column * N];
                let result = finished(&sum, corner, shape, epilogue, data);
                writer.store(&result, c.slice(corner, [1, 64, N]));
            }
        },
    )
}
