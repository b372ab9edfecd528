//! A GEMM that is pipelined by hand for Hopper: persistent and warp-specialised, with TMA loads and
//! `wgmma`. It needs sm_90, or the simulator.
//!
//! This is what the compiler makes of the README's loop over tiles.
//!
//! A block stays on its multiprocessor, and computes one tile of the result after another. One
//! *producer* warp loads k-tiles of A and B into a ring of stages in shared memory. Each *consumer*
//! warpgroup multiplies 64 rows of every stage into an accumulator in its registers:
//!
//! ```text
//!            TMA      ┌─────────┐   wgmma    consumer 0: rows  0..64  ─┐
//! producer ─────────▶ │ stage 0 │ ─────────▶ consumer 1: rows 64..128 ─┴─ TMA store ─▶ c
//!     ▲               │ ...     │                │
//!     │               └─────────┘                │
//!     └────────────── the stage is free ─────────┘
//! ```
//!
//! Both roles walk the same [`Schedule`] and count the same k-tiles, so the ring needs no other
//! messages. The producer runs ahead into the next tile during the consumers' epilogue. In a
//! cluster, neighbouring blocks each load a part of the operand that they share, and multicast it.
//!
//! This is the design of CUTLASS's cooperative kernel, `sm90_gemm_tma_warpspecialized_cooperative`.
//! As in its ping-pong kernel, the consumers are staggered, so that one's epilogue overlaps with
//! another's MMAs.

use warpweft::{
    Error, bf16,
    matrix::Matrix,
    pipeline::{Multicast, Schedule, cluster_pipeline, specialize},
    prelude::*,
    target::Feature,
    tensor::{Constant, SharedTile, SwizzledColumns, Tensor, TensorMut},
};

/// A block computes `M` by `N` of the result, from k-tiles that are `K` deep.
const M: usize = 128;
const N: usize = 256;
const K: usize = 64;
/// The rows of a `wgmma`, and so of one consumer.
const CONSUMER_ROWS: usize = 64;
const CONSUMER_WARPS: usize = 8;
/// The producer's warpgroup, and two consumers.
const THREADS: usize = 384;
/// The stages and the result's panels fill shared memory.
const STAGES: usize = 4;
const PANELS: usize = 2;
/// What each of the producer's threads keeps. The consumers get the rest for their accumulators.
const PRODUCER_REGISTERS: usize = 40;
/// The blocks along x that share each tile of B.
const CLUSTER: usize = 2;

/// Both operands are K-major.
type Stage = (SharedTile<bf16, M, K>, SharedTile<bf16, K, N, SwizzledColumns>);

#[kernel]
fn gemm_hopper(a: Tensor<bf16, 2>, b: Tensor<bf16, 2>, c: TensorMut<f32, 2>) {
    let [m, n] = c.shape();
    let tiles = Schedule::new([1, m.div_ceil(M), n.div_ceil(N)]);
    let k_tiles = a.shape()[1].div_ceil(K);
    // What overhangs is zero, and adds nothing.
    let a = a.clamp(Constant(bf16::ZERO));
    let b = b.clamp(Constant(bf16::ZERO));
    let c = c.clamp(Constant(0.0));
    let (mut sender, mut receiver) = cluster_pipeline::<Stage, STAGES>(CONSUMER_WARPS);

    specialize::<PRODUCER_REGISTERS>(
        || {
            for [_, row, column] in tiles {
                for k_tile in 0..k_tiles {
                    sender.send((
                        a.slice([row * M, k_tile * K], [M, K]),
                        Multicast::along_x(b.slice([k_tile * K, column * N], [K, N])),
                    ));
                }
            }
        },
        |consumer| {
            let mut writer = consumer.writer::<PANELS>();
            let own_top = CONSUMER_ROWS * consumer.rank();
            receiver.stagger(consumer);
            for [_, row, column] in tiles {
                let accumulator: Matrix<f32, CONSUMER_ROWS, N, _, _> = receiver
                    .sum_products(k_tiles, |(a, b)| {
                        (a.view().rows::<CONSUMER_ROWS>(own_top), b.view())
                    });
                let window = c.slice([row * M + own_top, column * N], [CONSUMER_ROWS, N]);
                writer.store(&accumulator, window);
            }
        },
    )
}

fn main() -> Result<(), Error> {
    let found = Device::auto()?;
    let gpu = if found.has(Feature::Wgmma) { found } else { Device::simulator() };
    let [m, n, k] = [300, 264, 328];
    // Small whole numbers make every sum exact.
    let element = |i: usize| (i * i % 7) as f32 - 3.0;
    let upload = |len| gpu.upload(&Vec::from_iter((0..len).map(|i| bf16::from_f32(element(i)))));
    let a = upload(m * k)?;
    let b = upload(n * k)?;
    let mut c = gpu.zeros(m * n)?;

    let blocks = (gpu.properties().multiprocessors / CLUSTER).max(1) * CLUSTER;
    let b = b.tensor([n, k])?.permute([1, 0])?;
    let call = gemm_hopper(a.tensor([m, k])?, b, c.tensor_mut([m, n])?);
    gpu.launch(Grid::new(blocks, THREADS).in_clusters(CLUSTER), call)?;

    for (i, actual) in c.to_vec()?.into_iter().enumerate() {
        let products = (0..k).map(|l| element(i / n * k + l) * element(i % n * k + l));
        assert_eq!(actual, products.sum::<f32>(), "element {i}");
    }
    println!("a product of {m}×{n}×{k} is right on {gpu}");
    Ok(())
}
