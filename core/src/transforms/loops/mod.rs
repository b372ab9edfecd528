//! The passes on loops.
//!
//! Full unrolling takes any loop. The others take only an
//! [`InnermostLoop`](crate::analysis::innermost::InnermostLoop), where a kernel spends its time.
//! `cloning`, `replicate` and `scalar_evolution` are not passes, but what the passes build on.

pub(super) mod cloning;
mod full_unroll;
mod licm;
mod loop_versioning;
mod partial_unroll;
mod replicate;
mod scalar_evolution;
mod strength_reduction;

pub use full_unroll::unroll_fully;
pub(super) use full_unroll::{refuse_rolled_loops, unroll_around_tiles, unroll_marked_loops};
pub use licm::hoist_loop_invariants;
pub use loop_versioning::version_loops;
pub use partial_unroll::unroll_partially;
pub use strength_reduction::reduce_strength;
