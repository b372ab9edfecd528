//! Warp-specialised TMA pipelines on sm_90: one warp loads tiles ahead, while warpgroups multiply
//! those that have arrived.
//!
//! A tile takes far longer to come from global memory than to multiply. To keep the tensor cores
//! busy, several loads must always be in flight, and the threads that issue MMAs should do little
//! else. So [`specialize`] splits a block into a *producer* and *consumers*, and [`block_pipeline`]
//! joins them by a ring of *stages* in shared memory:
//!
//! ```text
//!                         ┌──────────┬──────────┬──────────┬──────────┐
//!  producer warp          │ stage 0  │ stage 1  │ stage 2  │ stage 3  │     consumer warpgroups
//!  Sender::send ── TMA ─▶ │ loading  │ empty    │ in use   │ full     │ ──▶ Receiver::receive
//!       ▲                 └──────────┴──────────┴──────────┴──────────┘     wgmma
//!       │                   k-tile 4              k-tile 2   k-tile 3           │
//!       └──────────────────────────── Stage::release ◀──────────────────────────┘
//! ```
//!
//! The producer's loads are made by the Tensor Memory Accelerator (TMA), which copies a whole tile
//! for one instruction. Each stage has two `mbarrier`s, which say when it is full and when it is
//! empty again. The pipeline owns those, their phases, the proxy fences and the tensor maps.
//!
//! | To | Use |
//! |---|---|
//! | Split the block into roles, and move registers to the consumers | [`specialize`] |
//! | Make a ring of stages | [`block_pipeline`] |
//! | Load a tile once for several blocks | [`cluster_pipeline`], [`Multicast`] |
//! | Run a GEMM's main loop | [`Receiver::sum_products`] |
//! | Store the result by TMA | [`TileWriter`] |
//! | Have consumers take turns at the tensor cores (ping-pong) | [`Turns`], [`Receiver::stagger`] |
//! | Have each block compute many tiles (a persistent kernel) | [`Schedule`] |
//!
//! The design is that of CUTLASS's sm_90 kernels, which section 3.1 of Shah et al.,
//! "FlashAttention-3", describes too.
//!
#![doc = include_str!("../../../../doc/pipeline.md")]
#![doc(alias("TMA", "cp.async.bulk.tensor", "mbarrier", "producer-consumer"))]

mod mainloop;
mod multicast;
mod ordering;
mod panel;
mod ring;
mod roles;
mod tiles;
mod windows;
mod writer;

pub use multicast::Multicast;
pub use ordering::Turns;
pub use ring::{Receiver, Sender, Stage, block_pipeline, cluster_pipeline};
pub use roles::{Consumer, specialize};
pub use tiles::Tiles;
pub use windows::Windows;
pub use writer::TileWriter;

pub use crate::library::schedule::Schedule;
