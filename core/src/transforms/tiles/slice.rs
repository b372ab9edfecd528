//! The part of a kernel that decides which tiles it loads, so that a copy of it can run ahead.
//!
//! This is program slicing (Weiser, "Program Slicing", 1984): some ops, with all that they depend
//! on through operands and through branches. A slice can run ahead only if it is made of pure ops
//! and of loads from read-only memory, and does not ask which thread runs it.
//!
//! It is taken over the whole control-flow graph, and not one loop's. So nesting, `break` and
//! persistent loops need no cases of their own. A branch that is not in the slice has none of its
//! ops on either side, so the copy takes whichever side leads on soonest.

use std::collections::VecDeque;

use pliron::value::DefiningEntity;

use super::cloning::{ValueMap, copy_scalar_op};
use crate::{
    analysis::{
        cfg,
        fault_free_cfg::{ControlDependence, FaultFreeCfg},
    },
    ir::{base::*, declare::OpExt, *},
};

/// Whether `op` gives the thread's position in its block.
pub fn reads_thread_position(ctx: &Context, op: Ptr<Operation>) -> bool {
    Operation::get_op::<ReadBuiltinOp>(op, ctx).is_some_and(|read| {
        matches!(read.builtin(ctx).0, Builtin::ThreadIdx(_) | Builtin::LaneId | Builtin::WarpId)
    })
}

/// A kernel's whole control-flow graph, in which a fault is an exit like any other.
pub struct Control {
    pub graph: FaultFreeCfg,
    pub dependence: ControlDependence,
    /// The fewest edges from each block to an exit. A block in an endless loop has no entry.
    distances: HMap<Block, usize>,
}

impl Control {
    pub fn new(ctx: &Context, kernel: KernelOp) -> Self {
        let graph = FaultFreeCfg::including(ctx, kernel, &HSet::from_iter(kernel.blocks(ctx)));
        let exits = graph.blocks().filter(|&block| cfg::successors(ctx, block).is_empty());
        let mut pending = VecDeque::from_iter(exits.map(|block| (block, 0)));
        let mut distances = HMap::new();
        while let Some((block, distance)) = pending.pop_front() {
            if *distances.entry(block).or_insert(usize::MAX) == usize::MAX {
                distances.insert(block, distance);
                pending.extend(graph.predecessors(block).iter().map(|&from| (from, distance + 1)));
            }
        }
        Self { dependence: graph.control_dependence(ctx), graph, distances }
    }
}

/// A slice of some blocks.
#[derive(Clone)]
pub struct Slice {
    /// In reverse post-order. The first is the kernel's entry, or a loop's header.
    region: ISet<Block>,
    /// The values from outside the region that it must not use, since threads disagree on them.
    varying: HSet<Value>,
    ops: ISet<Ptr<Operation>>,
    arguments: HSet<Value>,
    /// The blocks whose controlling branches are in it.
    reached: HSet<Block>,
    /// The successor that each branch outside the slice is replaced by.
    shortcuts: HMap<Block, Block>,
}

/// Where a copy of a slice has left its region. Each block still needs its terminator.
pub enum End {
    /// At the back edge to the first block, with values for its [`arguments`](Slice::arguments_of).
    Repeats(Block, Vec<Value>),
    /// At an exit, or at a failed check.
    Leaves(Block),
}

impl Slice {
    /// The empty slice of `region`, or `None` if that has an endless loop.
    pub fn new(
        ctx: &Context,
        control: &Control,
        region: ISet<Block>,
        varying: HSet<Value>,
    ) -> Option<Self> {
        if !region.iter().all(|block| control.distances.contains_key(block)) {
            return None;
        }
        let distance = |block: &Block| control.distances.get(block).copied().unwrap_or(usize::MAX);
        let nearest =
            |&block| Some((block, cfg::successors(ctx, block).into_iter().min_by_key(distance)?));
        Some(Self {
            shortcuts: region.iter().filter_map(nearest).collect(),
            region,
            varying,
            ops: ISet::default(),
            arguments: HSet::new(),
            reached: HSet::new(),
        })
    }

    /// Adds a load of a tile or a check, with what it depends on. If some of that cannot run ahead,
    /// it adds nothing, and says so.
    pub fn try_add(&mut self, ctx: &Context, control: &Control, root: Ptr<Operation>) -> bool {
        let mut values = operands(ctx, root);
        if Operation::is_op::<CheckOp>(root, ctx) {
            // The copy only leaves. What the message shows is for the original to record.
            values.truncate(1);
        }
        let mut blocks = vec![block_of(ctx, root)];
        let mut ops = ISet::from_iter([root]);
        let mut arguments = ISet::default();
        let mut reached = ISet::default();
        loop {
            if let Some(block) = blocks.pop() {
                if self.reached.contains(&block) || !reached.insert(block) {
                    continue;
                }
                let controllers = control.dependence[&block].iter();
                for &controller in controllers.filter(|&block| self.region.contains(block)) {
                    let branch = terminator(ctx, controller);
                    ops.insert(branch);
                    values.extend(operands(ctx, branch));
                    blocks.push(controller);
                }
                continue;
            }
            let Some(value) = values.pop() else { break };
            let Some(block) =
                value.get_parent_block(ctx).filter(|block| self.region.contains(block))
            else {
                if self.varying.contains(&value) {
                    return false;
                }
                continue;
            };
            match value.defining_entity() {
                DefiningEntity::Op(op) if self.ops.contains(&op) || !ops.insert(op) => {}
                DefiningEntity::Op(op) if can_run_ahead(ctx, op) => {
                    values.extend(operands(ctx, op));
                    blocks.push(block);
                }
                DefiningEntity::Op(_) => return false,
                DefiningEntity::Block(_) if self.arguments.contains(&value) => {}
                DefiningEntity::Block(_) if arguments.insert(value) => {
                    blocks.push(block);
                    for source in block.preds(ctx) {
                        values.push(cfg::passed_by(ctx, source, value.find_index(ctx)));
                        blocks.extend(self.region.get(&source));
                    }
                }
                DefiningEntity::Block(_) => {}
            }
        }
        self.ops.extend(ops);
        self.arguments.extend(arguments);
        self.reached.extend(reached);
        true
    }

    /// Whether it reads a scalar from memory.
    pub fn has_scalar_load(&self, ctx: &Context) -> bool {
        self.ops.iter().any(|&op| is_read_only_load(ctx, op))
    }

    /// Those arguments of `block` that are in the slice.
    pub fn arguments_of(&self, ctx: &Context, block: Block) -> Vec<Value> {
        let mut arguments = arguments(ctx, block);
        arguments.retain(|argument| self.arguments.contains(argument));
        arguments
    }

    /// Emits a copy of the slice. `values` has the counterparts of the first block's arguments, and
    /// of what comes from outside the region. `on_load` stands in for each load of a tile.
    pub fn replay(
        &self,
        emit: &mut Emitter,
        values: &mut ValueMap,
        mut on_load: impl FnMut(&mut Emitter, &ValueMap, TileLoadOp),
    ) -> Vec<End> {
        let mut copy = Replay { slice: self, blocks: HMap::new(), ends: Vec::new() };
        copy.blocks.insert(self.region[0], emit.block());
        for &block in &self.region {
            let Some(&start) = copy.blocks.get(&block) else { continue };
            emit.at_end(start);
            let mut ops = ops_of(emit.ctx, block);
            let last = ops.pop().expect("a block has a terminator");
            for op in ops.into_iter().filter(|op| self.ops.contains(op)) {
                emit.location = op.deref(emit.ctx).loc().clone();
                if let Some(load) = Operation::get_op::<TileLoadOp>(op, emit.ctx) {
                    on_load(emit, values, load);
                } else if let Some(check) = Operation::get_op::<CheckOp>(op, emit.ctx) {
                    let passed = emit.new_block(vec![]);
                    let failed = emit.new_block(vec![]);
                    emit.branch(values[&check.condition(emit.ctx)], passed, failed);
                    copy.ends.push(End::Leaves(failed));
                    emit.at_end(passed);
                } else {
                    copy_scalar_op(emit, op, values);
                }
            }
            copy.end_block(emit, values, block, last);
        }
        copy.ends
    }
}

fn can_run_ahead(ctx: &Context, op: Ptr<Operation>) -> bool {
    let is_repeatable =
        is_pure(ctx, &*Operation::get_op_dyn(op, ctx)) || is_read_only_load(ctx, op);
    is_repeatable && !reads_thread_position(ctx, op)
}

/// A copy of a slice that is being emitted.
struct Replay<'s> {
    slice: &'s Slice,
    blocks: HMap<Block, Block>,
    ends: Vec<End>,
}

impl Replay<'_> {
    /// Emits the counterpart of `last`, which ends `block`.
    fn end_block(
        &mut self,
        emit: &mut Emitter,
        values: &mut ValueMap,
        block: Block,
        last: Ptr<Operation>,
    ) {
        let branch = Operation::get_op::<BranchOp>(last, emit.ctx);
        if let Some(branch) = branch.filter(|_| self.slice.ops.contains(&last)) {
            let sides = [true, false]
                .map(|outcome| (branch.target(emit.ctx, outcome), emit.new_block(vec![])));
            emit.branch(values[&branch.operand(emit.ctx, 0)], sides[0].1, sides[1].1);
            for (target, side) in sides {
                emit.at_end(side);
                self.follow(emit, values, block, target);
            }
        } else if let Some(&target) = self.slice.shortcuts.get(&block) {
            self.follow(emit, values, block, target);
        } else {
            self.ends.push(End::Leaves(emit.block()));
        }
    }

    /// Emits the edge from `source` to `target`.
    fn follow(&mut self, emit: &mut Emitter, values: &mut ValueMap, source: Block, target: Block) {
        if !self.slice.region.contains(&target) {
            self.ends.push(End::Leaves(emit.block()));
            return;
        }
        let ctx = &*emit.ctx;
        let kept = self.slice.arguments_of(ctx, target);
        let passed =
            kept.iter().map(|kept| values[&cfg::passed_by(ctx, source, kept.find_index(ctx))]);
        let passed = Vec::from_iter(passed);
        if target == self.slice.region[0] {
            self.ends.push(End::Repeats(emit.block(), passed));
            return;
        }
        let copy = *self.blocks.entry(target).or_insert_with(|| {
            let copy = emit.new_block(kept.iter().map(|kept| kept.get_type(emit.ctx)).collect());
            values.extend(kept.into_iter().zip(arguments(emit.ctx, copy)));
            copy
        });
        emit.jump(copy, passed);
    }
}
