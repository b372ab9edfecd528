//! The target-independent passes. [`optimize`] explains the order that they run in.
//!
//! Each pass has a file under its usual name, takes a verified kernel, and leaves one. Most say
//! whether they changed it. [`registry`] gives them the names that `warpweft-opt` knows.
//!
//! Two conventions keep the passes short:
//!
//! - A pass need not clean up. It may leave dead ops, foldable ops and empty blocks to later ones.
//! - A pass that would break SSA form sends the values concerned through local variables, and
//!   leaves it to `mem2reg` to place the block arguments.

mod address_space_inference;
mod check_grouping;
mod collectives;
mod constant_division;
mod cse;
mod dce;
mod edit;
mod fold;
mod if_conversion;
mod integer_narrowing;
mod jump_threading;
mod load_store_vectorizer;
mod loops;
mod mem2reg;
mod pipeline;
mod proxy_fences;
mod range_propagation;
mod read_only_loads;
mod recovery_points;
pub mod registry;
mod simplify_cfg;
mod sroa;
mod store_forwarding;
pub mod tiles;
mod uniformity_checks;

pub use address_space_inference::infer_address_spaces;
pub use check_grouping::group_checks;
pub use collectives::mark_collectives;
pub use constant_division::expand_constant_division;
pub use cse::eliminate_common_subexpressions;
pub use dce::remove_dead_code;
pub use edit::remove_unreachable;
pub use fold::fold;
pub use if_conversion::convert_ifs;
pub use integer_narrowing::narrow_integers;
pub use jump_threading::thread_jumps;
pub use load_store_vectorizer::vectorize_loads_and_stores;
pub use loops::{
    hoist_loop_invariants, reduce_strength, unroll_fully, unroll_partially, version_loops,
};
pub use mem2reg::mem2reg;
pub use pipeline::{build_ssa, legalize, optimize};
pub use range_propagation::propagate_ranges;
pub use read_only_loads::mark_read_only_loads;
pub use simplify_cfg::simplify_cfg;
pub use store_forwarding::forward_stores;

/// The most ops that a kernel may grow to by inlining and unrolling. The driver needs seconds for a
/// tenth as many.
pub const MAX_OPS: usize = 500_000;
