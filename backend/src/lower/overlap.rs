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

#[derive(Clone, Copy)]
pub(super) enum Wait {
    Always,
    /// In a loop that it stays in, for the first round alone.
    Once,
}

/// On each way through the kernel, the first op that needs the wait, or one that leads to it.
pub(super) fn first_accesses(
    ctx: &Context,
    kernel: KernelOp,
    order: &Order,
) -> HMap<Ptr<Operation>, Wait> {
    let dominators = Dominators::new(ctx, kernel);
    let tree = dominators.loops(ctx, kernel);
    let (mut accesses, mut headers, mut senders) = (HMap::new(), HSet::new(), HSet::new());
    for &block in &order.blocks {
        let is_access = |&op: &_| needs_wait(ctx, &*Operation::get_op_dyn(op, ctx));
        let Some(op) = block.iter(ctx).find(is_access) else { continue };
        accesses.insert(block, op);
        // Most loops wait before they start. There, `ptxas` moves the wait up past the work on a
        // first tile's place, which would delay its loads by hundreds of cycles.
        match Operation::is_op::<BulkLoadOp>(op, ctx) {
            true => senders.extend(dominators.tree.idom(&block)),
            false => headers.extend(tree.block_loop_parent(&block).map(|id| tree.loop_header(id))),
        }
    }
    let (mut firsts, mut unwaited) = (HMap::new(), HSet::new());
    for &block in &order.blocks {
        // A back edge has waited if the loop's entry has.
        if block != order.blocks[0]
            && !block.preds(ctx).iter().any(|source| unwaited.contains(source))
        {
            continue;
        } else if let Some(&op) = accesses.get(&block) {
            firsts.insert(op, Wait::Always);
        } else if senders.contains(&block) {
            firsts.insert(terminator(ctx, block), Wait::Once);
        } else if graph::successors(ctx, block).iter().any(|next| headers.contains(next)) {
            firsts.insert(terminator(ctx, block), Wait::Always);
        } else {
            unwaited.insert(block);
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

    /// Waits if `op` is one of the [`first_accesses`].
    pub(super) fn await_if_first(&mut self, op: Ptr<Operation>) {
        match self.late_waits.as_ref().and_then(|waits| waits.get(&op)) {
            Some(Wait::Always) => self.await_earlier_launch(),
            Some(Wait::Once) => _ = self.hopper(Hopper::AwaitLaunchOnce, &[]),
            None => {}
        }
    }

    pub(super) fn await_earlier_launch(&mut self) {
        if self.target.covers(Hopper::AllowNextLaunch.needs()) {
            self.run(Instruction::AwaitEarlierLaunch, &[]);
        }
    }
}
