//! The convergence check: a barrier or a collective must be reached by all of its threads, or none.
//!
//! On a GPU, one that only some reach hangs or gives garbage. Here it is a compile error, which
//! names the condition and the reason why that may vary. The [`uniformity`](super::uniformity)
//! analysis has the proof: a collective is accepted if its block is not divergent for its group.
//!
//! Calls whose threads share out one job must also get the same arguments in each, which a
//! [`RequireUniformOp`] demands. Where that cannot be proved, the threads of one thread block can
//! compare them at run time. Different thread blocks cannot, so for them it is an error too.
//!
//! The check is the more exact, the more has been folded, unrolled and promoted before it.

use super::{
    cfg::ReversePostOrder,
    fault_free_cfg::FaultFreeCfg,
    uniformity::{Group, Query, UniformityAnalysis, compared_blocks},
};
use crate::{
    error::CompileError,
    ir::{base::*, *},
};

/// Who must reach `op` together, and what errors call it. `None` if each thread is on its own.
pub fn describe_collective(ctx: &Context, op: Ptr<Operation>) -> Option<(SyncScope, String)> {
    let object = Operation::get_op_dyn(op, ctx);
    let scope = op_cast::<dyn Synchronizes>(&*object)?.minimum_scope(ctx);
    if scope == SyncScope::Thread {
        return None;
    }
    let what = if let Some(demand) = object.downcast_ref::<RequireUniformOp>() {
        demand.what(ctx).as_str().to_owned()
    } else if let Some(marker) = object.downcast_ref::<ConvergeOp>() {
        marker.what(ctx).as_str().to_owned()
    } else {
        kind_of_collective(&*object).to_owned()
    };
    Some((scope, what))
}

/// What errors call a collective that carries no description of its own.
fn kind_of_collective(op: &dyn Op) -> &'static str {
    if op.is::<AssumeUniformOp>() {
        "assumption"
    } else if is_barrier(op) {
        "barrier"
    } else if op.is::<SetRegistersOp>() {
        "change of registers"
    } else if op.get_opid().dialect.to_string() == "tile" {
        "tile operation"
    } else if op.is::<ShuffleOp>() || op.is::<VoteOp>() || op.is::<ElectOp>() {
        "warp collective"
    } else {
        "matrix operation"
    }
}

/// Whether `op` is a barrier of any scope.
pub fn is_barrier(op: &dyn Op) -> bool {
    op.is::<BarrierOp>()
        || op.is::<WarpBarrierOp>()
        || op.is::<NamedBarrierOp>()
        || op.is::<ClusterBarrierOp>()
}

/// An op that a group of threads must reach together.
pub struct Collective {
    pub op: Ptr<Operation>,
    pub group: Group,
    /// What errors call it.
    pub what: String,
    /// The values that the threads must agree on as well.
    pub arguments: Vec<Value>,
}

impl Collective {
    fn of(ctx: &Context, op: Ptr<Operation>) -> Option<Self> {
        let (scope, what) = describe_collective(ctx, op)?;
        let Some(demand) = Operation::get_op::<RequireUniformOp>(op, ctx) else {
            return Some(Self { op, group: Group::Threads(scope), what, arguments: Vec::new() });
        };
        let group = if scope > SyncScope::Block {
            Group::Blocks(demand.among(ctx))
        } else {
            Group::Threads(scope)
        };
        Some(Self { op, group, what, arguments: operands(ctx, op) })
    }

    /// The smallest group that has the same threads in this kernel, unless that is one thread.
    fn actual_group(&self, ctx: &Context, kernel: KernelOp) -> Option<Group> {
        let threads = kernel.threads(ctx);
        let has_clusters = kernel.cluster_shape(ctx) != [1; 3];
        match self.group {
            Group::Blocks(Among::Grid) => Some(self.group),
            Group::Blocks(among) if compared_blocks(ctx, kernel, among) == [1; 3] => None,
            Group::Blocks(_) => Some(self.group),
            Group::Threads(SyncScope::Cluster) if has_clusters => Some(self.group),
            Group::Threads(_) if threads == 1 => None,
            Group::Threads(_) if threads <= WARP_SIZE => Some(Group::Threads(SyncScope::Warp)),
            Group::Threads(scope) => Some(Group::Threads(scope.min(SyncScope::Block))),
        }
    }

    /// What errors call the members of its group.
    pub fn who(&self) -> &'static str {
        match self.group {
            Group::Threads(SyncScope::Warp) => "lanes of a warp",
            Group::Threads(SyncScope::Warpgroup) => "threads of a warpgroup",
            Group::Threads(SyncScope::Block) => "threads of a block",
            Group::Threads(_) => "threads of a cluster",
            Group::Blocks(Among::ClusterX) => "blocks of a cluster along x",
            Group::Blocks(Among::ClusterY) => "blocks of a cluster along y",
            Group::Blocks(Among::Grid) => "blocks of the grid",
            Group::Blocks(_) => "blocks of a cluster",
        }
    }

    /// The error for being under `branch`, whose condition varies because of `origin`.
    fn divergence_error(
        &self,
        ctx: &Context,
        branch: BranchOp,
        origin: Ptr<Operation>,
    ) -> CompileError {
        let who = self.who();
        let what = &self.what;
        let module = match self.group {
            Group::Threads(SyncScope::Warp) => Some("warp"),
            Group::Threads(SyncScope::Warpgroup) => Some("warpgroup"),
            Group::Threads(SyncScope::Block) => Some("block"),
            _ => None,
        };
        let promise = module.map(|module| {
            format!("; if they do all agree, say so with `{module}::assume_uniform`")
        });
        let idle = if matches!(self.group, Group::Blocks(_)) { "blocks" } else { "threads" };
        let because = if Operation::is_op::<BranchOp>(origin, ctx) {
            "since it depends on what happened under this one"
        } else {
            "since it depends on this"
        };
        let message = format!("only some {who} may reach this {what}, which needs them all");
        CompileError::new(ctx, self.op.deref(ctx).loc(), message)
            .with_note(ctx, &branch.loc(ctx), "this condition may differ between them")
            .with_note(ctx, origin.deref(ctx).loc(), because)
            .with_help(format!(
                "move the {what} out from under the condition, or before the early exit, and let \
                 idle {idle} take part{}",
                promise.unwrap_or_default()
            ))
    }

    /// The error for an argument that varies between blocks because of `origin`.
    fn argument_error(&self, ctx: &Context, origin: Ptr<Operation>) -> CompileError {
        let who = self.who();
        let what = &self.what;
        let because = if Operation::is_op::<BranchOp>(origin, ctx) {
            "since they depend on what happened under this condition"
        } else {
            "since they depend on this"
        };
        let help = match self.group {
            Group::Blocks(Among::Grid) => {
                "pass all of the work in every block, or share out each block's own part with \
                 `Team::block()` or a loop"
            }
            Group::Blocks(Among::ClusterX | Among::ClusterY) => {
                "take the window from what those blocks have in common, such as `cluster_idx()`, \
                 or send it without `Multicast`"
            }
            _ => "take them from what the blocks have in common, such as the kernel's parameters",
        };
        let message =
            format!("the {who} may pass different arguments to this {what}, which needs the same");
        CompileError::new(ctx, self.op.deref(ctx).loc(), message)
            .with_note(ctx, origin.deref(ctx).loc(), because)
            .with_help(help.to_owned())
    }
}

/// Fails at the first collective that is in a divergent block, or whose arguments may differ
/// between thread blocks.
///
/// Gives the collectives that need a check at run time, each with only the arguments that may vary.
pub fn check_convergence(ctx: &Context, kernel: KernelOp) -> Result<Vec<Collective>, CompileError> {
    let blocks = ReversePostOrder::new(ctx, kernel).blocks;
    let ops = blocks.into_iter().flat_map(|block| block.iter(ctx));
    let collectives = Vec::from_iter(ops.filter_map(|op| Collective::of(ctx, op)));
    if collectives.is_empty() {
        return Ok(Vec::new());
    }
    let graph = FaultFreeCfg::new(ctx, kernel);
    let (ordinary, mut before_faults): (Vec<_>, Vec<_>) =
        collectives.into_iter().partition(|found| graph.contains(block_of(ctx, found.op)));
    // A collective on the way to a panic, as in its message, still waits for the threads that go
    // on. But a warp that meets on such a path holds up no other warp, so each group is checked
    // alone, in a graph with only its own paths added.
    while let Some(&Collective { group, .. }) = before_faults.first() {
        let of_group = Vec::from_iter(before_faults.extract_if(.., |other| other.group == group));
        let kept = of_group.iter().map(|found| block_of(ctx, found.op)).collect();
        // The launch faults in any case, so the arguments need no check at run time.
        check_in_graph(ctx, kernel, &FaultFreeCfg::including(ctx, kernel, &kept), of_group)?;
    }
    if ordinary.is_empty() {
        return Ok(Vec::new());
    }
    check_in_graph(ctx, kernel, &graph, ordinary)
}

/// Does the work of [`check_convergence`] for `collectives`, which are all in `graph`.
fn check_in_graph(
    ctx: &Context,
    kernel: KernelOp,
    graph: &FaultFreeCfg,
    collectives: Vec<Collective>,
) -> Result<Vec<Collective>, CompileError> {
    let dependence = graph.control_dependence(ctx);
    let mut queries: IMap<Group, Query> = IMap::default();
    for collective in &collectives {
        if let Some(group) = collective.actual_group(ctx, kernel) {
            let query = queries.entry(group).or_default();
            query.blocks.push(block_of(ctx, collective.op));
            query.values.extend(&collective.arguments);
        }
    }
    let mut analyses = HMap::new();
    for (group, query) in queries {
        let analysis = UniformityAnalysis::new(ctx, kernel, graph, &dependence, group, query);
        analyses.insert(group, analysis);
    }

    let mut unproven = Vec::new();
    for mut collective in collectives {
        let Some(group) = collective.actual_group(ctx, kernel) else { continue };
        let analysis = &analyses[&group];
        if let Some(branch) = analysis.divergent_branch(block_of(ctx, collective.op)) {
            let origin = analysis.origin(branch.condition(ctx)).expect("its condition varies");
            return Err(collective.divergence_error(ctx, branch, origin));
        }
        let first_origin = collective.arguments.iter().find_map(|&value| analysis.origin(value));
        let Some(origin) = first_origin else { continue };
        if let Group::Blocks(_) = group {
            return Err(collective.argument_error(ctx, origin));
        }
        collective.arguments.retain(|&argument| analysis.origin(argument).is_some());
        unproven.push(collective);
    }
    Ok(unproven)
}
