//! Finds the loops that may be waiting for another thread, and so never end if it faults.

use warpweft_core::{
    ir::{base::*, *},
    passes::graph::{self, Dominators},
};

/// The headers of the loops that hear from other threads, and have an exit that is not a mere count.
pub(super) fn waiting_loops(ctx: &Context, kernel: KernelOp) -> HSet<Block> {
    let tree = Dominators::new(ctx, kernel).loops(ctx, kernel);
    let is_waiting = |&id: &_| {
        let blocks: ISet<Block> = tree.blocks(id).collect();
        let mut ops = blocks.iter().flat_map(|block| block.iter(ctx));
        ops.any(|op| synchronizes(ctx, op)) && !is_counted(ctx, tree.loop_header(id), &blocks)
    };
    tree.loops().filter(is_waiting).map(|id| tree.loop_header(id)).collect()
}

fn synchronizes(ctx: &Context, op: Ptr<Operation>) -> bool {
    op_cast::<dyn Synchronizes>(&*Operation::get_op_dyn(op, ctx)).is_some()
}

/// Whether the loop's exits follow from what the thread knew when it entered.
fn is_counted(ctx: &Context, header: Block, blocks: &ISet<Block>) -> bool {
    let exits = blocks.iter().filter(|&&block| {
        graph::successors(ctx, block).iter().any(|successor| !blocks.contains(successor))
    });
    let mut pending: Vec<_> =
        exits.flat_map(|&block| operands(ctx, terminator(ctx, block))).collect();
    let mut seen = HSet::new();
    while let Some(value) = pending.pop() {
        match (value.defining_op(), value.defining_block()) {
            _ if !seen.insert(value) => {}
            (Some(op), _) if blocks.contains(&block_of(ctx, op)) => {
                if !is_pure(ctx, &*Operation::get_op_dyn(op, ctx)) {
                    return false;
                }
                pending.extend(operands(ctx, op));
            }
            (None, Some(block)) if block == header => {
                let latches = header.preds(ctx).into_iter().filter(|from| blocks.contains(from));
                let index = value.find_index(ctx);
                pending.extend(latches.map(|latch| operands(ctx, terminator(ctx, latch))[index]));
            }
            // Any branch inside may have chosen this one.
            (None, Some(block)) if blocks.contains(&block) => return false,
            _ => {}
        }
    }
    true
}
