//! Full unrolling: replaces a loop whose trip count is known with a copy of each iteration.
//!
//! On a GPU this is about registers more than about branches. An array or a matrix fragment can
//! only live in registers if every index into it is a constant, so a loop that indexes one gets a
//! much larger budget. A loop that the program marks for unrolling must be unrolled at any size.
//!
//! This module chooses the loops, outermost first, since an inner loop's count may depend on the
//! outer counter. [`trip_count`](crate::analysis::trip_count) finds their counts, and
//! [`replicate`](mod@super::replicate) writes the copies. Inner loops are copied as loops, and are
//! left to the next call.

use super::{cloning::demote_escaping_values, replicate::replicate};
use crate::{
    analysis::{
        Loop, Loops,
        cfg::{self, ReversePostOrder},
        trip_count::LoopNest,
    },
    error::CompileError,
    ir::{base::*, *},
    transforms::{MAX_OPS, remove_unreachable},
};

/// The most ops that an unmarked innermost loop grows to.
const BUDGET: usize = 128;

/// The most ops that an unmarked innermost loop grows to if it indexes a local array.
const ARRAY_BUDGET: usize = 2048;

/// The most ops that an unmarked outer loop grows to if it indexes a local array. The loops in it
/// may each grow in turn.
const NEST_BUDGET: usize = 384;

#[derive(Clone, Copy, PartialEq)]
enum Candidates {
    Marked,
    MarkedOrSmall,
    /// An unmarked loop with tiles is kept, to be pipelined.
    MarkedOrSmallWithoutTiles,
}

/// Unrolls one level of the loops that are marked for it or small enough. It leaves local
/// variables.
pub fn unroll_fully(ctx: &mut Context, kernel: KernelOp) -> bool {
    unroll(ctx, kernel, Candidates::MarkedOrSmall)
}

/// An [`unroll_fully`] that keeps each unmarked loop which has tiles.
pub fn unroll_around_tiles(ctx: &mut Context, kernel: KernelOp) -> bool {
    unroll(ctx, kernel, Candidates::MarkedOrSmallWithoutTiles)
}

/// Unrolls one level of the marked loops alone. Their sizes do not matter, so the kernel need not
/// have been tidied.
pub fn unroll_marked_loops(ctx: &mut Context, kernel: KernelOp) -> bool {
    first_marked_latch(ctx, kernel).is_some() && unroll(ctx, kernel, Candidates::Marked)
}

/// Fails if a loop is still marked for unrolling.
pub fn refuse_rolled_loops(ctx: &Context, kernel: KernelOp) -> Result<(), CompileError> {
    let Some(jump) = first_marked_latch(ctx, kernel) else { return Ok(()) };
    let message = format!(
        "cannot unroll this loop: its number of iterations is not known when the kernel is \
         compiled, or the kernel would pass the limit of {MAX_OPS} operations"
    );
    Err(CompileError::new(ctx, &jump.loc(ctx), message))
}

fn unroll(ctx: &mut Context, kernel: KernelOp, candidates: Candidates) -> bool {
    let chosen = choose_loops(ctx, kernel, candidates);
    let emit = &mut Emitter::new(ctx, kernel);
    // All values escape through memory before any loop that uses one is copied.
    for (nest, _) in &chosen {
        demote_escaping_values(emit, &nest.blocks);
    }
    for (nest, trips) in &chosen {
        replicate(emit, nest, *trips);
    }
    if !chosen.is_empty() {
        remove_unreachable(ctx, kernel);
    }
    !chosen.is_empty()
}

/// The loops to unroll, with their trip counts. None is inside another.
fn choose_loops(ctx: &Context, kernel: KernelOp, candidates: Candidates) -> Vec<(LoopNest, usize)> {
    let order = ReversePostOrder::new(ctx, kernel);
    let loops = Loops::new(&order).all;
    let mut room = MAX_OPS.saturating_sub(kernel.ops(ctx).len());
    let mut pending = Vec::from_iter(loops.iter().filter(|found| found.parent.is_none()));
    let mut chosen = Vec::new();
    while let Some(found) = pending.pop() {
        let children = found.children.iter().map(|&child| &loops[child]);
        let is_marked = is_marked(ctx, found);
        if !is_marked && !may_unroll_unmarked(ctx, found, candidates) {
            pending.extend(children);
            continue;
        }
        let budget = if is_marked { MAX_OPS } else { unmarked_budget(ctx, found) };
        if budget == 0 {
            pending.extend(children);
            continue;
        }
        let inner_headers = found.blocks.iter().copied().skip(1).filter(|b| order.is_header(*b));
        let nest =
            LoopNest { blocks: found.blocks.clone(), inner_headers: inner_headers.collect() };
        let size = nest.ops(ctx).count();
        if let Some(trips) = nest.trip_count(ctx, budget.min(room) / size) {
            room -= trips * size;
            chosen.push((nest, trips));
        } else if is_marked && nest.trip_count(ctx, MAX_OPS / size).is_some() {
            // The marked loops do not all fit. Filling the room that is left would take many calls
            // on a kernel of the greatest size, only to end in the same error.
            return Vec::new();
        } else {
            pending.extend(children);
        }
    }
    chosen
}

fn may_unroll_unmarked(ctx: &Context, found: &Loop, candidates: Candidates) -> bool {
    let mut ops = found.blocks.iter().flat_map(|block| block.iter(ctx));
    match candidates {
        Candidates::Marked => false,
        Candidates::MarkedOrSmall => true,
        Candidates::MarkedOrSmallWithoutTiles => {
            !ops.any(|op| matches!(AnyOp::of(ctx, op), Some(AnyOp::Tile(_))))
        }
    }
}

/// The most ops that a loop may grow to without being marked.
fn unmarked_budget(ctx: &Context, found: &Loop) -> usize {
    let is_innermost = found.children.is_empty();
    if indexes_local_array(ctx, found) {
        if is_innermost { ARRAY_BUDGET } else { NEST_BUDGET }
    } else if is_innermost {
        BUDGET
    } else {
        0
    }
}

/// Whether the loop computes an index into local memory, or picks one of a short array's values.
fn indexes_local_array(ctx: &Context, found: &Loop) -> bool {
    let index_of = |op| {
        if let Some(offset) = Operation::get_op::<OffsetOp>(op, ctx) {
            let is_local = AddressSpace::of(ctx, offset.ptr(ctx)) == Some(AddressSpace::Local);
            return is_local.then(|| offset.bytes(ctx));
        }
        // A short array is indexed by a chain of selects on `counter == constant`.
        let condition = Operation::get_op::<SelectOp>(op, ctx)?.condition(ctx);
        let test = defined_by::<CompareOp>(ctx, condition)?;
        let picks = test.kind(ctx) == Comparison::Eq
            && test.lhs(ctx).defining_block() == Some(found.header())
            && constant_bits(ctx, test.rhs(ctx)).is_some();
        picks.then_some(condition)
    };
    let mut defining_blocks = found.ops(ctx).filter_map(|op| index_of(op)?.get_parent_block(ctx));
    defining_blocks.any(|block| found.blocks.contains(&block))
}

fn is_marked(ctx: &Context, found: &Loop) -> bool {
    let sources = found.header().preds(ctx).into_iter();
    let mut latches = sources.filter(|source| found.blocks.contains(source));
    latches.any(|latch| marked_jump(ctx, latch).is_some())
}

fn first_marked_latch(ctx: &Context, kernel: KernelOp) -> Option<JumpOp> {
    kernel.blocks(ctx).into_iter().find_map(|block| marked_jump(ctx, block))
}

/// The jump that ends `block`, if it is the back edge of a loop that is marked for unrolling.
fn marked_jump(ctx: &Context, block: Block) -> Option<JumpOp> {
    cfg::ends_with::<JumpOp>(ctx, block).filter(|jump| jump.demands_unrolling(ctx))
}
