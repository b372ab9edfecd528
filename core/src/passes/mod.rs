//! The target-independent passes, and the order that they run in.
//!
//! Each pass takes a verified kernel and leaves one. Most say whether they changed it.

mod address_spaces;
mod agreement;
mod branches;
mod common;
mod dead_code;
mod divergence;
mod divide;
mod fold;
pub mod graph;
mod intervals;
mod merge;
mod promote;
mod thread_jumps;
mod unroll;

pub use address_spaces::infer_address_spaces;
pub use branches::simplify_branches;
pub use common::share_common_values;
pub use dead_code::remove_dead_code;
pub use divergence::mark_collectives;
pub use divide::expand_constant_division;
pub use fold::fold;
pub use intervals::use_intervals;
pub use merge::merge_accesses;
pub use promote::promote_locals;
pub use thread_jumps::thread_jumps;
pub use unroll::unroll_loops;

use crate::{
    error::CompileError,
    ir::{KernelOp, base::Context},
};

/// The most ops that a kernel may grow to by inlining and unrolling. The driver needs seconds for a
/// tenth as many.
pub const MAX_OPS: usize = 500_000;

/// Turns local variables into SSA values, and tidies up what that uncovers.
pub fn build_ssa(ctx: &mut Context, kernel: KernelOp) {
    loop {
        fold(ctx, kernel);
        simplify_branches(ctx, kernel);
        // A variable that held a reference hides its target until it has been promoted itself.
        let threaded = thread_jumps(ctx, kernel);
        if !(promote_locals(ctx, kernel) | threaded) {
            remove_dead_code(ctx, kernel);
            if !infer_address_spaces(ctx, kernel) {
                return;
            }
        }
    }
}

/// Runs every pass until there is nothing left to gain, and refuses divergent collectives.
pub fn optimize(ctx: &mut Context, kernel: KernelOp) -> Result<(), CompileError> {
    loop {
        build_ssa(ctx, kernel);
        if unroll_loops(ctx, kernel) {
            continue;
        }
        share_common_values(ctx, kernel);
        if !use_intervals(ctx, kernel) {
            break;
        }
    }
    unroll::refuse_rolled_loops(ctx, kernel)?;
    divergence::check_convergence(ctx, kernel)?;
    // Last, since a division says more about its result's range than its expansion does.
    if expand_constant_division(ctx, kernel) {
        share_common_values(ctx, kernel);
    }
    remove_dead_code(ctx, kernel);
    if merge_accesses(ctx, kernel) {
        remove_dead_code(ctx, kernel);
    }
    Ok(())
}
