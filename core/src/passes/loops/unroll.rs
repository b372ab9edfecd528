//! Full unrolling of loops whose trip count is known.
//!
//! The count comes from running the loop on constants alone, so its shape does not matter: any
//! step, any iterator, and any number of exits that depend on run-time values.

use super::{block_like, copy_blocks, demote_escaping_values};
use crate::{
    error::CompileError,
    ir::{base::*, declare::OpExt, *},
    passes::{
        MAX_OPS,
        graph::{self, Dominators, Order},
    },
};

/// The most ops that a loop grows to unasked.
const BUDGET: usize = 128;
/// The same for a loop that indexes a local array, which unrolling may move into registers.
const ARRAY_BUDGET: usize = 2048;

/// The same if it has loops inside, which may each grow in turn.
const NEST_BUDGET: usize = 384;

struct Loop {
    /// The header first, and the rest in reverse post-order.
    blocks: ISet<Block>,
    /// The headers of the loops inside.
    inner_headers: HSet<Block>,
}

/// Unrolls one level of the loops that are marked for it or small enough.
pub fn unroll_loops(ctx: &mut Context, kernel: KernelOp) -> bool {
    let order = Order::new(ctx, kernel);
    let tree = Dominators::new(ctx, kernel).loops(ctx, kernel);
    let mut room = MAX_OPS.saturating_sub(kernel.ops(ctx).len());
    let (mut pending, mut chosen) = (Vec::from_iter(tree.top_level_loops()), Vec::new());
    while let Some(id) = pending.pop() {
        let mut blocks: ISet<Block> = tree.blocks(id).collect();
        blocks.sort_by_key(|&block| order.position(block));
        let inner_headers = blocks.iter().copied().skip(1).filter(|&b| order.is_header(ctx, b));
        let candidate = Loop { inner_headers: inner_headers.collect(), blocks };
        let size = candidate.ops(ctx).count();
        let is_demanded = tree.latches(id).any(|latch| demanding_jump(ctx, latch).is_some());
        let budget = match (candidate.inner_headers.is_empty(), candidate.indexes_local_array(ctx))
        {
            _ if is_demanded => MAX_OPS,
            (true, true) => ARRAY_BUDGET,
            (true, false) => BUDGET,
            // An inner loop's count may depend on the outer counter.
            (false, true) => NEST_BUDGET,
            (false, false) => 0,
        };
        match candidate.trip_count(ctx, budget.min(room) / size) {
            Some(trips) => {
                room -= trips * size;
                chosen.push((candidate, trips));
            }
            // The marked loops do not all fit. Filling the room that is left would take many rounds
            // on a kernel of the greatest size, only to end in the same error.
            None if is_demanded && candidate.trip_count(ctx, MAX_OPS / size).is_some() => {
                return false;
            }
            None => pending.extend(tree.subloops(id)),
        }
    }
    let emit = &mut Emitter::new(ctx, kernel);
    // All values escape through memory before any loop that uses one is copied.
    chosen.iter().for_each(|(chosen, _)| demote_escaping_values(emit, &chosen.blocks));
    chosen.iter().for_each(|(chosen, trips)| chosen.replicate(emit, *trips));
    !chosen.is_empty()
}

/// Fails if a loop is still marked for unrolling.
pub fn refuse_rolled_loops(ctx: &Context, kernel: KernelOp) -> Result<(), CompileError> {
    let Some(jump) = kernel.blocks(ctx).into_iter().find_map(|block| demanding_jump(ctx, block))
    else {
        return Ok(());
    };
    let message = format!(
        "cannot unroll this loop: its number of iterations is not known when the kernel is \
         compiled, or the kernel would pass the limit of {MAX_OPS} operations"
    );
    Err(CompileError::new(ctx, &jump.loc(ctx), message))
}

fn demanding_jump(ctx: &Context, block: Block) -> Option<JumpOp> {
    graph::ends_with::<JumpOp>(ctx, block).filter(|jump| jump.demands_unrolling(ctx))
}

fn lookup(ctx: &Context, value: Value, known: &HMap<Value, u64>) -> Option<u64> {
    known.get(&value).copied().or_else(|| constant_bits(ctx, value))
}

/// The result of `op`, if its operands are constants or in `known`.
pub fn evaluate(ctx: &Context, op: Ptr<Operation>, known: &HMap<Value, u64>) -> Option<u64> {
    let operands: Option<Vec<_>> =
        op.deref(ctx).operands().map(|v| lookup(ctx, v, known)).collect();
    op_cast::<dyn Evaluate>(&*Operation::get_op_dyn(op, ctx))?.evaluate(ctx, &operands?)
}

/// What is known of a block's arguments, over the edges taken to it so far.
type Arrivals = HMap<Block, Vec<Option<u64>>>;

fn arrive(arrivals: &mut Arrivals, target: Block, values: Vec<Option<u64>>) {
    let agreed = arrivals.entry(target).or_insert_with(|| values.clone());
    for (agreed, value) in agreed.iter_mut().zip(values) {
        *agreed = agreed.filter(|_| *agreed == value);
    }
}

impl Loop {
    fn ops<'a>(&'a self, ctx: &'a Context) -> impl Iterator<Item = Ptr<Operation>> + 'a {
        self.blocks.iter().flat_map(|block| block.iter(ctx))
    }

    fn indexes_local_array(&self, ctx: &Context) -> bool {
        self.ops(ctx).filter_map(|op| Operation::get_op::<OffsetOp>(op, ctx)).any(|offset| {
            AddressSpace::of(ctx, offset.ptr(ctx)) == Some(AddressSpace::Local)
                && (offset.bytes(ctx).get_parent_block(ctx))
                    .is_some_and(|b| self.blocks.contains(&b))
        })
    }

    /// The most times that the header can run, if that is known and at most `limit`.
    fn trip_count(&self, ctx: &Context, limit: usize) -> Option<usize> {
        let header = self.blocks[0];
        let mut arrivals = Arrivals::new();
        for source in header.preds(ctx).into_iter().filter(|source| !self.blocks.contains(source)) {
            Self::follow(ctx, source, &HMap::new(), &mut arrivals);
        }
        for trips in 1..=limit {
            let (start, mut known) = (arrivals.get(&header).cloned(), HMap::new());
            for &block in &self.blocks {
                let Some(values) = arrivals.remove(&block) else { continue };
                if !self.inner_headers.contains(&block) {
                    let passed = arguments(ctx, block).into_iter().zip(values);
                    known.extend(passed.filter_map(|(argument, bits)| Some((argument, bits?))));
                }
                for op in block.iter(ctx) {
                    if let Some(bits) = evaluate(ctx, op, &known) {
                        known.insert(op.deref(ctx).get_result(0), bits);
                    }
                }
                Self::follow(ctx, block, &known, &mut arrivals);
            }
            let Some(next) = arrivals.remove(&header) else { return Some(trips) };
            if Some(&next) == start.as_ref() {
                return None;
            }
            arrivals = Arrivals::from_iter([(header, next)]);
        }
        None
    }

    /// Records the edges out of `block` that can be taken.
    fn follow(ctx: &Context, block: Block, known: &HMap<Value, u64>, arrivals: &mut Arrivals) {
        if let Some(jump) = graph::ends_with::<JumpOp>(ctx, block) {
            let values = jump.operands(ctx).into_iter().map(|v| lookup(ctx, v, known)).collect();
            arrive(arrivals, jump.target(ctx), values);
        } else if let Some(branch) = graph::ends_with::<BranchOp>(ctx, block) {
            let decided = lookup(ctx, branch.condition(ctx), known);
            for outcome in [true, false] {
                if decided.is_none_or(|bits| bits == u64::from(outcome)) {
                    arrive(arrivals, branch.target(ctx, outcome), vec![]);
                }
            }
        }
    }

    /// Replaces the loop with `trips` copies of it in a row. Folding then prunes each copy.
    fn replicate(&self, emit: &mut Emitter, trips: usize) {
        let header = self.blocks[0];
        let mut start = block_like(emit, header);
        header.retarget_some_preds_to(emit.ctx, |_, source| !self.blocks.contains(&source), start);
        for _ in 0..trips {
            let next = block_like(emit, header);
            copy_blocks(emit, &self.blocks, start, next);
            for latch in next.preds(emit.ctx) {
                if let Some(jump) = demanding_jump(emit.ctx, latch) {
                    graph::redirect(emit, latch, next, jump.operands(emit.ctx));
                }
            }
            start = next;
        }
        emit.before(terminator(emit.ctx, header));
        emit.at_end(start);
        emit.insert(UnreachableOp::new);
    }
}
