//! The `nvgpu` dialect: what only NVIDIA's GPUs have, nearly all of it since Hopper.
//!
//! As in MLIR's dialect of this name, each op is close to one PTX instruction, but takes pointers
//! and scalars of the `gpu` dialect, so that the ordinary passes work around it. Another target
//! need not lower any of it. An op that only some architectures have says so through
//! [`NeedsFeature`](super::NeedsFeature).
//!
//! `mma`, `ldmatrix` and `stmatrix` are not here, though they are NVIDIA's instructions too. The
//! fragment layout of a [`MatrixType`](super::MatrixType) defines them on any target, and shuffles
//! can imitate them, so they are in the `matrix` dialect.

mod barrier;
mod cluster;
mod promotion;
mod proxy;
mod registers;
mod tma;
mod wgmma;

pub use barrier::*;
pub use cluster::*;
pub(crate) use promotion::PROMOTION_INTERVAL;
pub use proxy::*;
pub use registers::*;
pub use tma::*;
pub use wgmma::*;

use super::dialect::dialect;

dialect! {
    /// Each op of the `nvgpu` dialect, under its name in the text.
    enum NvgpuOp in AnyOp::Nvgpu {
        ClusterBarrier(ClusterBarrierOp),
        FenceProxy(FenceProxyOp),
        FenceProxyFor(FenceProxyForOp),
        MapSharedRank(PeerOp),
        Mbarrier(MbarrierOp),
        NamedBarrier(NamedBarrierOp),
        Setmaxnreg(SetRegistersOp),
        TensorMap(MapTensorOp),
        TmaLoad(BulkLoadOp),
        TmaStore(BulkStoreOp),
        TmaStoreWait(WaitStoresOp),
        Wgmma(StartProductOp),
        WgmmaAccumulator(PinOp),
        WgmmaResult(FinishOp),
        WgmmaSetAccumulator(RepinOp),
        WgmmaWait(WaitProductsOp),
    }
}
