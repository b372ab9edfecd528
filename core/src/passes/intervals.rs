//! Range analysis, which removes the checks and branches whose outcome it can prove.
//!
//! Each integer has an interval where it is defined. Passing a branch or a check adds facts that
//! hold from there on: tighter intervals, and comparisons between unknown values.

use super::graph::{self, Dominators, Order};
use crate::ir::{base::*, declare::OpExt, *};

/// How many facts about one value are consulted, which keeps the pass linear.
const RECENT_FACTS: usize = 32;

struct Analysis {
    dominators: Dominators,
    order: Order,
    intervals: HMap<Value, Interval>,
    /// What is known in the blocks that a block dominates, and in the rest of that block.
    bounds: HMap<Value, Vec<(Block, Interval)>>,
    relations: HMap<(Comparison, Value, Value), Vec<Block>>,
    here: Block,
}

enum Rewrite {
    /// The op's result is this constant.
    Result(u64),
    /// The op's first operand, a condition, is this constant.
    Condition(bool),
    /// The op leaves its first operand as it is.
    Identity,
    /// The op can be this unsigned one, at this width.
    Unsigned(Binary, Scalar),
}

/// Folds whatever the intervals decide, and makes divisions as narrow and unsigned as they allow.
pub fn use_intervals(ctx: &mut Context, kernel: KernelOp) -> bool {
    let mut analysis = Analysis {
        dominators: Dominators::new(ctx, kernel),
        order: Order::new(ctx, kernel),
        intervals: HMap::new(),
        bounds: HMap::new(),
        relations: HMap::new(),
        here: kernel.entry(ctx),
    };
    let rewrites = loop {
        if let Some(rewrites) = analysis.sweep(ctx) {
            break rewrites;
        }
    };
    let emit = &mut Emitter::new(ctx, kernel);
    for (op, rewrite) in &rewrites {
        emit.before(*op);
        let (operands, results) = (operands(emit.ctx, *op), results(emit.ctx, *op));
        let simpler = match *rewrite {
            Rewrite::Condition(outcome) => {
                let outcome = emit.bool(outcome);
                Operation::replace_operand(*op, emit.ctx, 0, outcome);
                continue;
            }
            Rewrite::Result(bits) => emit.constant(Scalar::expect(emit.ctx, results[0]), bits),
            Rewrite::Identity => operands[0],
            Rewrite::Unsigned(kind, width) => {
                let [lhs, rhs] = [0, 1].map(|i| emit.cast(Cast::Unsigned, operands[i], width));
                let narrow = emit.binary(kind, lhs, rhs);
                emit.cast(Cast::Unsigned, narrow, Scalar::expect(emit.ctx, results[0]))
            }
        };
        emit.replace(*op, &[simpler]);
    }
    !rewrites.is_empty()
}

fn integer_type(ctx: &Context, value: Value) -> Option<Scalar> {
    Scalar::of(ctx, value).filter(|ty| ty.is_integer())
}

impl Analysis {
    /// Visits every op once. Gives the rewrites, unless a loop's intervals are still growing.
    fn sweep(&mut self, ctx: &Context) -> Option<Vec<(Ptr<Operation>, Rewrite)>> {
        self.bounds.clear();
        self.relations.clear();
        let (mut rewrites, mut settled) = (Vec::new(), true);
        for index in 0..self.order.blocks.len() {
            self.here = self.order.blocks[index];
            if let [source] = self.here.preds(ctx)[..]
                && let Some(branch) = graph::ends_with::<BranchOp>(ctx, source)
            {
                self.assume(ctx, branch.condition(ctx), branch.target(ctx, true) == self.here);
            }
            for op in self.here.iter(ctx) {
                match Operation::get_op::<JumpOp>(op, ctx) {
                    Some(jump) => settled &= self.pass_arguments(ctx, jump),
                    None => rewrites.extend(self.visit(ctx, op).map(|rewrite| (op, rewrite))),
                }
            }
        }
        settled.then_some(rewrites)
    }

    fn visit(&mut self, ctx: &Context, op: Ptr<Operation>) -> Option<Rewrite> {
        let object = Operation::get_op_dyn(op, ctx);
        if object.is::<CheckOp>() || object.is::<BranchOp>() || object.is::<SelectOp>() {
            let condition = object.operand(ctx, 0);
            let is_open = constant_bits(ctx, condition).is_none();
            if let Some(outcome) = self.decide(ctx, condition).filter(|_| is_open) {
                // A select's interval from an earlier sweep may be too tight by now.
                for result in results(ctx, op) {
                    self.intervals.remove(&result);
                }
                return Some(Rewrite::Condition(outcome));
            }
            if object.is::<CheckOp>() {
                self.assume(ctx, condition, true);
            }
        }
        let inference = op_cast::<dyn InferInterval>(&*object)?;
        let result = object.result(ctx);
        let ty = integer_type(ctx, result)?;
        let operands: Vec<_> =
            object.operands(ctx).iter().map(|&v| self.interval(ctx, v)).collect();
        let interval = inference.interval(ctx, &operands).unwrap_or(Interval::up_to(ty.mask()));
        self.intervals.insert(result, interval);
        if let Some(bits) = interval.single() {
            return (!object.is::<ConstantOp>()).then_some(Rewrite::Result(bits));
        }
        Self::cheapen(object.downcast_ref::<BinaryOp>()?.kind(ctx), ty, operands[0], operands[1])
    }

    fn cheapen(kind: Binary, ty: Scalar, a: Interval, b: Interval) -> Option<Rewrite> {
        use Binary::*;
        let high = a.high.max(b.high);
        let is_mask = b.single().is_some_and(|mask| mask & mask.wrapping_add(1) == 0);
        match kind {
            URem if a.high < b.low => Some(Rewrite::Identity),
            UMin if a.high <= b.low => Some(Rewrite::Identity),
            And if is_mask && a.high <= b.low => Some(Rewrite::Identity),
            SDiv if high <= ty.mask() >> 1 => Some(Rewrite::Unsigned(UDiv, ty)),
            SRem if high <= ty.mask() >> 1 => Some(Rewrite::Unsigned(URem, ty)),
            UDiv | URem if ty == Scalar::I64 && high <= u32::MAX.into() => {
                Some(Rewrite::Unsigned(kind, Scalar::I32))
            }
            _ => None,
        }
    }

    /// Widens the target's arguments. Gives `false` if that outdates blocks already visited.
    fn pass_arguments(&mut self, ctx: &Context, jump: JumpOp) -> bool {
        let target = jump.target(ctx);
        let loops_back = self.order.is_back_edge(self.here, target);
        let mut settled = true;
        for (argument, value) in arguments(ctx, target).into_iter().zip(jump.operands(ctx)) {
            let Some(ty) = integer_type(ctx, argument) else { continue };
            let passed = self.interval(ctx, value);
            let old = *self.intervals.entry(argument).or_insert(passed);
            let mut new = old.union(passed);
            if loops_back && new != old {
                // Going straight to the next limit settles a loop in a few sweeps.
                let limit = if new.high <= ty.mask() >> 1 { ty.mask() >> 1 } else { ty.mask() };
                new.high = if new.high > old.high { limit } else { new.high };
                new.low = if new.low < old.low { 0 } else { new.low };
                settled = false;
            }
            self.intervals.insert(argument, new);
        }
        settled
    }

    /// Bounds on `value` at the op being visited.
    fn interval(&self, ctx: &Context, value: Value) -> Interval {
        let anything = || Interval::up_to(Scalar::of(ctx, value).map_or(u64::MAX, Scalar::mask));
        let defined = self.intervals.get(&value).copied().unwrap_or_else(anything);
        (self.bounds.get(&value).into_iter().flatten().rev().take(RECENT_FACTS))
            .filter(|(block, _)| self.dominators.dominates(*block, self.here))
            // Facts that contradict each other only meet in code that never runs.
            .fold(defined, |known, (_, fact)| known.intersection(*fact).unwrap_or(known))
    }

    fn holds(&self, kind: Comparison, lhs: Value, rhs: Value) -> bool {
        let recorded = |kind| {
            let blocks = self.relations.get(&(kind, lhs, rhs)).into_iter().flatten();
            blocks.rev().take(RECENT_FACTS).any(|&b| self.dominators.dominates(b, self.here))
        };
        recorded(kind)
            || (kind == Comparison::ULe && recorded(Comparison::ULt))
            || (kind == Comparison::SLe && recorded(Comparison::SLt))
    }

    /// The value of `condition` at the op being visited, where more may be known than at its own.
    fn decide(&self, ctx: &Context, condition: Value) -> Option<bool> {
        if let Some(bits) = self.interval(ctx, condition).single() {
            return Some(bits == 1);
        }
        let compare = defined_by::<CompareOp>(ctx, condition)?;
        let (kind, lhs, rhs) = (compare.kind(ctx), compare.lhs(ctx), compare.rhs(ctx));
        if self.holds(kind, lhs, rhs) {
            return Some(true);
        }
        if self.holds(kind.opposite()?, rhs, lhs) {
            return Some(false);
        }
        let operands = [self.interval(ctx, lhs), self.interval(ctx, rhs)];
        Some(compare.interval(ctx, &operands)?.single()? == 1)
    }

    /// Records that `condition` is `outcome` from the op being visited on.
    fn assume(&mut self, ctx: &Context, condition: Value, outcome: bool) {
        self.bound(ctx, condition, Interval::exactly(outcome.into()));
        if let Some((negated, 1)) = BinaryOp::with_constant(ctx, condition, Binary::Xor) {
            self.assume(ctx, negated, !outcome);
        } else if let Some(binary) = defined_by::<BinaryOp>(ctx, condition) {
            if binary.kind(ctx) == if outcome { Binary::And } else { Binary::Or } {
                for side in binary.operands(ctx) {
                    // Stopping at what is known keeps shared subexpressions from multiplying.
                    if self.interval(ctx, side).single().is_none() {
                        self.assume(ctx, side, outcome);
                    }
                }
            }
        } else if let Some(compare) = defined_by::<CompareOp>(ctx, condition) {
            let (kind, lhs, rhs) = (compare.kind(ctx), compare.lhs(ctx), compare.rhs(ctx));
            if outcome {
                self.relate(ctx, kind, lhs, rhs);
            } else if let Some(opposite) = kind.opposite() {
                self.relate(ctx, opposite, rhs, lhs);
            }
        }
    }

    fn relate(&mut self, ctx: &Context, kind: Comparison, lhs: Value, rhs: Value) {
        use Comparison::*;
        self.relations.entry((kind, lhs, rhs)).or_default().push(self.here);
        let (a, b) = (self.interval(ctx, lhs), self.interval(ctx, rhs));
        let gap = u64::from(matches!(kind, ULt | SLt));
        let signed_max = Scalar::expect(ctx, lhs).mask() >> 1;
        let ceiling = match kind {
            Eq => {
                self.bound(ctx, lhs, b);
                return self.bound(ctx, rhs, a);
            }
            Ne => {
                for (value, own, other) in [(lhs, a, b), (rhs, b, a)] {
                    if other.single() == Some(own.low) && own.low < own.high {
                        self.bound(ctx, value, Interval::new(own.low + 1, own.high));
                    }
                }
                return;
            }
            ULt | ULe => b.high,
            // Whatever is greater than a non-negative number is non-negative too.
            SLt | SLe if a.high <= signed_max => b.high.min(signed_max),
            SLt | SLe | FEq | FNe | FLt | FLe => return,
        };
        self.bound(ctx, lhs, Interval::up_to(ceiling.saturating_sub(gap)));
        self.bound(ctx, rhs, Interval::new(a.low.saturating_add(gap), ceiling));
    }

    fn bound(&mut self, ctx: &Context, value: Value, fact: Interval) {
        let known = self.interval(ctx, value);
        if known.intersection(fact).is_some_and(|tighter| tighter != known) {
            self.bounds.entry(value).or_default().push((self.here, fact));
        }
    }
}
