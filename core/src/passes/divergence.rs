//! Refuses a barrier or a collective that only some of its threads may reach.

use super::{
    agreement::{Agreement, Survivors},
    graph::{self, Needed, Order},
};
use crate::{
    error::CompileError,
    ir::{base::*, *},
};

/// Who must reach `op` together, unless each thread is on its own, and what to call it.
fn collective(ctx: &Context, op: Ptr<Operation>) -> Option<(SyncScope, String)> {
    let object = Operation::get_op_dyn(op, ctx);
    let scope = op_cast::<dyn Synchronizes>(&*object)?.minimum_scope(ctx);
    let what = match object.downcast_ref::<ConvergeOp>() {
        Some(marker) => marker.what(ctx).as_str().to_owned(),
        None if object.is::<AssumeUniformOp>() => "assumption".into(),
        None if is_barrier(&*object) => "barrier".into(),
        None if object.is::<SetRegistersOp>() => "change of registers".into(),
        None if object.get_opid().to_string().starts_with("gpu.") => "warp collective".into(),
        None => "matrix operation".into(),
    };
    (scope > SyncScope::Thread).then_some((scope, what))
}

fn is_barrier(op: &dyn Op) -> bool {
    op.is::<BarrierOp>()
        || op.is::<WarpBarrierOp>()
        || op.is::<NamedBarrierOp>()
        || op.is::<ClusterBarrierOp>()
}

/// Puts a [`ConvergeOp`] before each collective that passes could expand or remove.
pub fn mark_collectives(ctx: &mut Context, kernel: KernelOp) {
    let emit = &mut Emitter::new(ctx, kernel);
    for op in kernel.ops(emit.ctx) {
        let object = Operation::get_op_dyn(op, emit.ctx);
        let stays = object.is::<ConvergeOp>() || is_barrier(&*object);
        if let Some((scope, what)) = collective(emit.ctx, op).filter(|_| !stays) {
            emit.before(op);
            emit.insert(|ctx| ConvergeOp::new(ctx, scope, &what));
        }
    }
}

/// Fails at the first collective that is in a split block. It is the more exact, the more has been
/// folded, unrolled and promoted before.
pub(super) fn check_convergence(ctx: &Context, kernel: KernelOp) -> Result<(), CompileError> {
    let ops = Order::new(ctx, kernel).blocks.into_iter().flat_map(|block| block.iter(ctx));
    let collectives = Vec::from_iter(ops.filter_map(|op| Some((op, collective(ctx, op)?))));
    if collectives.is_empty() || (kernel.threads(ctx) == 1 && kernel.cluster_shape(ctx) == [1; 3]) {
        return Ok(());
    }
    let survivors = Survivors::new(ctx, kernel);
    let (usual, mut doomed): (Vec<_>, Vec<_>) =
        collectives.into_iter().partition(|&(op, _)| survivors.contains(block_of(ctx, op)));
    // One on the way to a panic, as in its message, still waits for the threads that go on. A warp
    // that meets on such a way holds up no other, so each scope is checked alone.
    while let Some(&(_, (scope, _))) = doomed.first() {
        let alike = Vec::from_iter(doomed.extract_if(.., |(_, (other, _))| *other == scope));
        let kept = alike.iter().map(|&(op, _)| block_of(ctx, op)).collect();
        refuse_split(ctx, kernel, &Survivors::including(ctx, kernel, &kept), alike)?;
    }
    if usual.is_empty() { Ok(()) } else { refuse_split(ctx, kernel, &survivors, usual) }
}

fn refuse_split(
    ctx: &Context,
    kernel: KernelOp,
    survivors: &Survivors,
    collectives: Vec<(Ptr<Operation>, (SyncScope, String))>,
) -> Result<(), CompileError> {
    let (controllers, mut agreements) = (survivors.controllers(ctx), HMap::new());
    let branches = survivors.blocks().filter_map(|block| graph::ends_with::<BranchOp>(ctx, block));
    let wanted = Needed::default().and(ctx, branches.map(|branch| branch.condition(ctx)).collect());
    for (op, (scope, what)) in collectives {
        let mut among = scope;
        if among == SyncScope::Cluster && kernel.cluster_shape(ctx) == [1; 3] {
            among = SyncScope::Block;
        }
        if among == SyncScope::Block && kernel.threads(ctx) <= WARP_SIZE {
            among = SyncScope::Warp;
        }
        let agreement = agreements
            .entry(among)
            .or_insert_with(|| Agreement::new(ctx, survivors, &controllers, among, &wanted));
        let Some(&branch) = agreement.splits.get(&block_of(ctx, op)) else { continue };
        let (who, module) = match scope {
            SyncScope::Warp => ("lanes of a warp", Some("warp")),
            SyncScope::Warpgroup => ("threads of a warpgroup", Some("warpgroup")),
            SyncScope::Block => ("threads of a block", Some("block")),
            _ => ("threads of a cluster", None),
        };
        let promise = module.map(|module| {
            format!("; if they do all agree, say so with `{module}::assume_uniform`")
        });
        let origin = agreement.origins[&branch.condition(ctx)];
        let because = match Operation::is_op::<BranchOp>(origin, ctx) {
            true => "since it depends on what happened under this one",
            false => "since it depends on this",
        };
        let error = CompileError::new(
            ctx,
            op.deref(ctx).loc(),
            format!("only some {who} may reach this {what}, which needs them all"),
        )
        .with_note(ctx, &branch.loc(ctx), "this condition may differ between them")
        .with_note(ctx, origin.deref(ctx).loc(), because);
        return Err(error.with_help(format!(
            "move the {what} out from under the condition, or before the early exit, and let idle threads \
             take part{}",
            promise.unwrap_or_default()
        )));
    }
    Ok(())
}
