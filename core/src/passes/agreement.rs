//! Finds what the threads of a scope agree on: which bits of each value, and which blocks they run.
//!
//! A block is *split* if a branch that they may disagree on decides whether it runs. What changes
//! in split blocks, and what they pass to the block where they rejoin, may differ between threads.

use pliron::graph::{
    ControlFlowGraph, control_dependence::compute_control_dependence,
    dominance::compute_post_dominator_tree,
};

use super::graph::{self, Needed, Order};
use crate::ir::{base::*, bits::upwards, *};

/// The blocks of a kernel that a thread can run without being sure to fault. No one waits for a
/// thread that has faulted, so a branch to a fault splits nothing.
pub struct Survivors {
    /// In reverse post-order, each with its successors.
    successors: IMap<Block, Vec<Block>>,
    predecessors: HMap<Block, Vec<Block>>,
}

impl Survivors {
    pub fn new(ctx: &Context, kernel: KernelOp) -> Self {
        Self::including(ctx, kernel, &HSet::new())
    }

    /// With the blocks `kept` too, and those that lead to them.
    pub fn including(ctx: &Context, kernel: KernelOp, kept: &HSet<Block>) -> Self {
        let blocks = Order::new(ctx, kernel).blocks;
        let leading_to = |is_goal: &dyn Fn(Block) -> bool| {
            let mut pending =
                Vec::from_iter(blocks.iter().copied().filter(|&block| is_goal(block)));
            let mut found = HSet::new();
            while let Some(block) = pending.pop() {
                if found.insert(block) {
                    pending.extend(block.preds(ctx));
                }
            }
            found
        };
        let ending = leading_to(&|block| graph::successors(ctx, block).is_empty());
        let alive = leading_to(&|block| {
            graph::ends_with::<ReturnOp>(ctx, block).is_some()
                || !ending.contains(&block)
                || kept.contains(&block)
        });
        let mut successors = IMap::default();
        for &block in blocks.iter().filter(|&block| alive.contains(block)) {
            let mut next = graph::successors(ctx, block);
            next.retain(|next| alive.contains(next));
            successors.insert(block, next);
        }
        let mut predecessors: HMap<_, Vec<_>> =
            successors.keys().map(|&block| (block, Vec::new())).collect();
        for (&block, next) in &successors {
            next.iter().for_each(|next| predecessors.entry(*next).or_default().push(block));
        }
        Self { successors, predecessors }
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        self.successors.keys().copied()
    }

    pub fn contains(&self, block: Block) -> bool {
        self.successors.contains_key(&block)
    }

    /// For each block, those whose branches decide whether it runs.
    pub fn controllers(&self, ctx: &Context) -> HMap<Block, ISet<Block>> {
        let dependence =
            compute_control_dependence(ctx, self, &compute_post_dominator_tree(ctx, self));
        self.blocks().map(|block| (block, dependence.direct_controllers(&block))).collect()
    }
}

impl ControlFlowGraph<Context> for Survivors {
    type Node = Block;

    fn num_successors(&self, _: &Context, block: &Block) -> usize {
        self.successors[block].len()
    }

    fn get_successor(&self, _: &Context, block: &Block, position: usize) -> Block {
        self.successors[block][position]
    }

    fn num_predecessors(&self, _: &Context, block: &Block) -> usize {
        self.predecessors[block].len()
    }

    fn get_predecessor(&self, _: &Context, block: &Block, position: usize) -> Block {
        self.predecessors[block][position]
    }

    fn entry_node(&self, _: &Context) -> Option<Block> {
        self.blocks().next()
    }

    fn nodes<'a>(&'a self, _: &'a Context) -> Box<dyn Iterator<Item = Block> + 'a> {
        Box::new(self.blocks())
    }
}

pub struct Agreement {
    scope: SyncScope,
    pub bits: HMap<Value, Bits>,
    /// For each value that varies, the op or the branch that started that.
    pub origins: HMap<Value, Ptr<Operation>>,
    /// For each split block, the branch that splits it.
    pub splits: HMap<Block, BranchOp>,
    /// The ops whose operands or block have changed since they were visited.
    outdated: HSet<Ptr<Operation>>,
    is_settled: bool,
}

impl Agreement {
    /// It covers only the `wanted` values, which must include the conditions of the `controllers`.
    /// A single thread agrees with itself, so for that scope there need be none.
    pub fn new(
        ctx: &Context,
        survivors: &Survivors,
        controllers: &HMap<Block, ISet<Block>>,
        scope: SyncScope,
        wanted: &Needed,
    ) -> Self {
        let (bits, origins, splits, outdated) = Default::default();
        let mut this = Self { scope, bits, origins, splits, outdated, is_settled: false };
        let steps = Vec::from_iter(survivors.blocks().map(|block| {
            let mut merged = Vec::from_iter(block.deref(ctx).arguments().enumerate());
            merged.retain(|(_, argument)| wanted.arguments.contains(argument));
            (block, merged, Vec::from_iter(block.iter(ctx).filter(|op| wanted.ops.contains(op))))
        }));
        let mut is_first_sweep = true;
        while !std::mem::replace(&mut this.is_settled, true) {
            for &(block, ref merged, ref ops) in &steps {
                controllers
                    .get(&block)
                    .into_iter()
                    .flatten()
                    .for_each(|&by| this.control(ctx, block, by));
                for &(position, argument) in merged {
                    this.merge(ctx, (block, &survivors.predecessors[&block]), position, argument);
                }
                for &op in ops {
                    if this.outdated.remove(&op) | is_first_sweep {
                        this.visit(ctx, block, op);
                    }
                }
            }
            is_first_sweep = false;
        }
        this
    }

    fn control(&mut self, ctx: &Context, block: Block, controller: Block) {
        let own = graph::ends_with::<BranchOp>(ctx, controller)
            .filter(|branch| self.origins.contains_key(&branch.condition(ctx)));
        if let Some(branch) = self.splits.get(&controller).copied().or(own)
            && !self.splits.contains_key(&block)
        {
            self.splits.insert(block, branch);
            self.outdated.extend(block.iter(ctx));
            self.is_settled = false;
        }
    }

    fn merge(
        &mut self,
        ctx: &Context,
        (block, sources): (Block, &[Block]),
        position: usize,
        argument: Value,
    ) {
        let passed = sources
            .iter()
            .map(|&source| (source, terminator(ctx, source).deref(ctx).get_operand(position)));
        let passed = Vec::from_iter(
            passed.filter(|&(_, value)| defined_by::<UndefinedOp>(ctx, value).is_none()),
        );
        let known = passed.iter().filter_map(|(_, value)| self.bits.get(value).copied());
        let bits = known.reduce(Bits::union).unwrap_or(Bits::uniform(u64::MAX));
        let mut from_splits =
            passed.iter().filter_map(|(source, value)| Some((self.splits.get(source)?, value)));
        let rejoined =
            from_splits.next().filter(|(_, first)| from_splits.any(|(_, value)| value != *first));
        let branch = self.splits.get(&block).or(rejoined.map(|(branch, _)| branch));
        let (bits, origin) = match branch {
            Some(branch) => (Bits::within(bits.ones, true), Some(branch.get_operation())),
            None => (bits, passed.iter().find_map(|(_, value)| self.origins.get(value).copied())),
        };
        // Going straight to all the higher bits settles a loop in a few sweeps.
        let old = self.bits.get(&argument).copied().unwrap_or(bits);
        let grown = Bits { ones: bits.ones & !old.ones, varying: bits.varying & !old.varying };
        self.record(ctx, argument, old.union(grown.map(upwards)), origin);
    }

    fn visit(&mut self, ctx: &Context, block: Block, op: Ptr<Operation>) {
        let results = results(ctx, op);
        let (object, values) = (Operation::get_op_dyn(op, ctx), operands(ctx, op));
        let operands = Vec::from_iter(values.iter().map(|value| self.bits[value]));
        let levels = operands
            .iter()
            .map(|bits| if bits.varies() { Uniformity::Thread } else { Uniformity::Grid });
        let rule = op_cast::<dyn UniformOpInterface>(&*object);
        let level =
            rule.map_or(Uniformity::Thread, |rule| rule.uniformity(ctx, &Vec::from_iter(levels)));
        // Threads that leave a loop at different times have read different things.
        let split =
            self.splits.get(&block).filter(|_| !is_pure(ctx, &*object)).map(Op::get_operation);
        let origin = values
            .iter()
            .find_map(|value| self.origins.get(value).copied())
            .or(split)
            .unwrap_or(op);
        let varies = level < self.scope || split.is_some();
        for (position, result) in results.into_iter().enumerate() {
            let bits = match op_cast::<dyn InferBits>(&*object).filter(|_| position == 0) {
                Some(inference) => inference.bits(ctx, self.scope, &operands),
                None => Bits::within(u64::MAX, true),
            };
            let width = Scalar::of(ctx, result).map_or(u64::MAX, Scalar::mask);
            let bits = Bits { varying: if varies { bits.varying } else { 0 }, ..bits };
            self.record(ctx, result, bits.map(|mask| mask & width), Some(origin));
        }
    }

    fn record(&mut self, ctx: &Context, value: Value, bits: Bits, origin: Option<Ptr<Operation>>) {
        let old = self.bits.get(&value).copied();
        let new = bits.union(old.unwrap_or(bits));
        self.is_settled &= old == Some(new);
        self.bits.insert(value, new);
        if old.is_some_and(|old| old != new) {
            self.outdated.extend(value.uses(ctx).iter().map(|used| used.user_op()));
        }
        if let Some(origin) = origin.filter(|_| new.varies()) {
            self.origins.entry(value).or_insert(origin);
        }
    }
}
