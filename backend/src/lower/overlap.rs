//! Lets a launch start before the last one has ended.
//!
//! Each thread waits for that one before it touches global memory, or ends. So launches still act
//! in order.

use warpweft_core::{
    ir::{base::*, *},
    passes::graph::{self, Dominators, Order},
};

use super::selection::Selector;
use crate::ptx::{Hopper, Instruction};

/// On each way through the kernel, the first op that needs the wait, or that enters a loop which
/// would otherwise repeat it.
pub(super) fn first_accesses(
    ctx: &Context,
    kernel: KernelOp,
    order: &Order,
) -> HSet<Ptr<Operation>> {
    let tree = Dominators::new(ctx, kernel).loops(ctx, kernel);
    let access = |&block: &Block| {
        Some((
            block,
            block.iter(ctx).find(|&op| needs_wait(ctx, &*Operation::get_op_dyn(op, ctx)))?,
        ))
    };
    let accesses = IMap::from_iter(order.blocks.iter().filter_map(access));
    let loops = accesses.keys().filter_map(|block| tree.block_loop_parent(block));
    let headers = HSet::from_iter(loops.map(|id| tree.loop_header(id)));
    let (mut firsts, mut unwaited) = (HSet::new(), HSet::new());
    for &block in &order.blocks {
        // A back edge has waited if the loop's entry has.
        if block == order.blocks[0]
            || block.preds(ctx).iter().any(|source| unwaited.contains(source))
        {
            let enters = graph::successors(ctx, block).iter().any(|next| headers.contains(next));
            match accesses.get(&block).copied().or(enters.then(|| terminator(ctx, block))) {
                Some(op) => firsts.insert(op),
                None => unwaited.insert(block),
            };
        }
    }
    firsts
}

fn needs_wait(ctx: &Context, op: &dyn Op) -> bool {
    let is_global = |effect| {
        matches!(effect, MemoryEffect::Read(ptr) | MemoryEffect::Write(ptr)
            if !matches!(AddressSpace::of(ctx, ptr), Some(AddressSpace::Shared | AddressSpace::Local)))
    };
    let effects = op_cast::<dyn MemoryEffectsOp>(op).map(|op| op.memory_effects(ctx));
    op.is::<ReturnOp>()
        || op.is::<PrintOp>()
        || op.is::<InlineOp>()
        || effects.is_none_or(|effects| effects.into_iter().any(is_global))
}

impl Selector<'_> {
    /// Most kernels wait at once. A pipeline sets itself up first, and lets the next launch start
    /// as early: that costs each block a little, which only pays in such few and long ones.
    pub(super) fn begin(&mut self) {
        match self.late_waits {
            Some(_) => _ = self.hopper(Hopper::AllowNextLaunch, &[]),
            None => self.await_earlier_launch(),
        }
    }

    pub(super) fn await_earlier_launch(&mut self) {
        if self.target.covers(Hopper::AllowNextLaunch.needs()) {
            self.run(Instruction::AwaitEarlierLaunch, &[]);
        }
    }
}
