//! Range analysis: an interval for each integer, and the comparisons that are known to hold.
//!
//! Its main use is to prove that bounds checks pass. It combines two methods:
//!
//! - **Intervals,** by abstract interpretation (Cousot and Cousot, "Abstract Interpretation: A
//!   Unified Lattice Model for Static Analysis of Programs", 1977). Each integer has an unsigned
//!   [`Interval`] where it is defined, from its op's [`InferInterval`]. A block argument has the
//!   union of what it is passed. Along a back edge that is *widened*: the low end goes to 0, and
//!   the high end to the signed and then the unsigned maximum, so a loop settles in a few sweeps.
//! - **Relations** between unknown values, such as `i < n` and `n <= len`, which are chained on
//!   demand to prove `i < len`. That is a short-sighted form of Bodík, Gupta and Sarkar, "ABCD:
//!   Eliminating Array Bounds Checks on Demand" (2000).
//!
//! Passing a branch or a check gives *facts* of both kinds. ABCD splits values to hold those. Here
//! a fact is stored with the block that established it, and counts in the blocks that it dominates.
//! A sweep goes in reverse post-order and starts with no facts, so within that block, too, only the
//! ops after a check can see its fact.
//!
//! The intervals of a sweep may be too tight, since a back edge can still widen what they came
//! from. Only a sweep in which none does is a fixed point, and only its findings are given out.

use std::{iter::successors, ops::Range};

use super::{Dominators, cfg, dominators::Subtree};
use crate::ir::{base::*, *};

/// How many facts about one value are consulted, which keeps the analysis linear.
const RECENT_FACTS: usize = 32;

/// How many values may stand between the two sides of a comparison in the chain that proves it.
const MAX_INTERMEDIATES: u32 = 1;

/// The ranges of a kernel's integers.
pub struct RangeAnalysis {
    dominators: Dominators,
    /// The interval of each integer where it is defined.
    intervals: HMap<Value, Interval>,
    /// Tighter intervals than those.
    bounds: Facts<Interval>,
    /// Comparisons that hold, by their left side.
    relations: Facts<(Comparison, Value)>,
    /// What an earlier sweep found of each op, in the order of the visits.
    inferred: Vec<Option<Inferred>>,
    /// The intervals of the operands that `inferred` rests on.
    operand_intervals: Vec<Interval>,
    /// The block being visited.
    here: Subtree,
    /// The ops that the ranges make simpler, in reverse post-order.
    pub simplifications: Vec<(Ptr<Operation>, Simplification)>,
}

/// A finding about an op, which holds while its operands' intervals stay the same.
#[derive(Clone)]
struct Inferred {
    /// Where those are in [`RangeAnalysis::operand_intervals`].
    operands: Range<usize>,
    simplification: Option<Simplification>,
}

/// Facts about values. Each value's are a chain through one list, which saves allocations.
struct Facts<T> {
    all: Vec<Fact<T>>,
    latest: HMap<Value, usize>,
}

struct Fact<T> {
    content: T,
    /// The blocks in which it holds.
    scope: Subtree,
    previous: Option<usize>,
}

impl<T: Copy> Facts<T> {
    fn with_capacity(capacity: usize) -> Self {
        Self { all: Vec::with_capacity(capacity), latest: HMap::with_capacity(capacity) }
    }

    fn clear(&mut self) {
        self.all.clear();
        self.latest.clear();
    }

    fn add(&mut self, value: Value, scope: Subtree, content: T) {
        let previous = self.latest.insert(value, self.all.len());
        self.all.push(Fact { content, scope, previous });
    }

    /// Those of the recent facts about `value` that hold in the block `here`, the latest first.
    fn about(&self, value: Value, here: Subtree) -> impl Iterator<Item = T> {
        let latest = self.latest.get(&value).map(|&index| &self.all[index]);
        let chain = successors(latest, |fact| fact.previous.map(|index| &self.all[index]));
        let valid = chain.take(RECENT_FACTS).filter(move |fact| fact.scope.dominates(here));
        valid.map(|fact| fact.content)
    }
}

/// What the ranges prove about an op.
#[derive(Clone, Copy)]
pub enum Simplification {
    /// The op's result is this constant.
    Result(u64),
    /// The op's first operand, a condition, is this constant.
    Condition(bool),
    /// The op's result is its operand at this position.
    Operand(usize),
    /// The op can be this unsigned one, at this width.
    Unsigned(Binary, Scalar),
}

fn integer_type(ctx: &Context, ty: impl Typed) -> Option<Scalar> {
    Scalar::of(ctx, ty).filter(|ty| ty.is_integer())
}

/// The greatest value of `ty` that is not negative when read as signed.
fn signed_max(ty: Scalar) -> u64 {
    ty.mask() >> 1
}

impl RangeAnalysis {
    /// Analyses `kernel` as it is now.
    pub fn new(ctx: &Context, kernel: KernelOp) -> Self {
        let count = kernel.ops(ctx).len();
        let dominators = Dominators::new(ctx, kernel);
        let blocks = dominators.order.blocks.len();
        let mut analysis = Self {
            intervals: HMap::with_capacity(count),
            bounds: Facts::with_capacity(2 * blocks),
            relations: Facts::with_capacity(blocks),
            inferred: vec![None; count],
            operand_intervals: Vec::with_capacity(2 * count),
            here: dominators.subtree(kernel.entry(ctx)),
            simplifications: Vec::new(),
            dominators,
        };
        while analysis.sweep(ctx) {}
        analysis
    }

    /// The most that `value` can be where it is defined, read as unsigned.
    pub fn upper_bound(&self, value: Value) -> u64 {
        self.range_at_definition(value).high
    }

    /// The interval of `value` where it is defined.
    pub fn range_at_definition(&self, value: Value) -> Interval {
        self.intervals.get(&value).copied().unwrap_or(Interval::up_to(u64::MAX))
    }

    /// Visits every op once. Gives whether a back edge widened an interval, so that another sweep
    /// is needed.
    fn sweep(&mut self, ctx: &Context) -> bool {
        self.bounds.clear();
        self.relations.clear();
        self.simplifications.clear();
        let mut widened = false;
        let mut visits = 0;
        for position in 0..self.dominators.order.blocks.len() {
            let block = self.dominators.order.blocks[position];
            self.here = self.dominators.subtree(block);
            if block.num_preds(ctx) == 1
                && let Some(branch) = cfg::ends_with::<BranchOp>(ctx, block.get_pred(ctx, 0))
            {
                self.assume(ctx, branch.condition(ctx), branch.target(ctx, true) == block);
            }
            for op in block.iter(ctx) {
                if let Some(jump) = Operation::get_op::<JumpOp>(op, ctx) {
                    widened |= self.visit_jump(ctx, block, jump);
                } else if let Some(simplification) = self.visit(ctx, op, visits) {
                    self.simplifications.push((op, simplification));
                }
                visits += 1;
            }
        }
        widened
    }

    /// Records the interval of the result of `op`, and the facts that hold after it. `number` is
    /// its place in the sweep.
    fn visit(
        &mut self,
        ctx: &Context,
        op: Ptr<Operation>,
        number: usize,
    ) -> Option<Simplification> {
        let operation = op.deref(ctx);
        if let Some(last) = &self.inferred[number] {
            let now = operation.operands().map(|operand| self.interval(ctx, operand));
            if now.eq(self.operand_intervals[last.operands.clone()].iter().copied()) {
                return last.simplification;
            }
        }
        let is_check = Operation::is_op::<CheckOp>(op, ctx);
        let is_select = Operation::is_op::<SelectOp>(op, ctx);
        if is_check || is_select || Operation::is_op::<BranchOp>(op, ctx) {
            let condition = operation.get_operand(0);
            let is_constant = constant_bits(ctx, condition).is_some();
            if !is_constant && let Some(outcome) = self.decide(ctx, condition) {
                // A select's interval from an earlier sweep may be too tight by now.
                for result in operation.results() {
                    self.intervals.remove(&result);
                }
                return Some(Simplification::Condition(outcome));
            }
            if is_check {
                self.assume(ctx, condition, true);
            }
        }
        if let Some(promise) = Operation::get_op::<AssumeBelowOp>(op, ctx) {
            self.relate(ctx, Comparison::ULt, promise.index(ctx), promise.bound(ctx));
        }
        let object = Operation::get_op_dyn(op, ctx);
        let inference = op_cast::<dyn InferInterval>(&*object)?;
        let result = operation.get_result(0);
        let ty = integer_type(ctx, operation.get_type(0))?;
        let kind = Operation::get_op::<BinaryOp>(op, ctx).map(|op| op.kind(ctx));
        if kind == Some(Binary::UMin) {
            for side in operation.operands() {
                self.relations.add(result, self.here, (Comparison::ULe, side));
            }
        }
        let start = self.operand_intervals.len();
        for operand in operation.operands() {
            self.operand_intervals.push(self.interval(ctx, operand));
        }
        let operands = &self.operand_intervals[start..];
        let interval = inference.interval(ctx, operands).unwrap_or(Interval::up_to(ty.mask()));
        self.intervals.insert(result, interval);
        let simplification = match interval.single() {
            Some(_) if Operation::is_op::<ConstantOp>(op, ctx) => None,
            Some(bits) => Some(Simplification::Result(bits)),
            None => kind.and_then(|kind| simplify_binary(kind, ty, operands[0], operands[1])),
        };
        // A minimum gives relations and a select uses them, and each sweep finds those afresh.
        if kind == Some(Binary::UMin) || is_select {
            self.operand_intervals.truncate(start);
        } else {
            let operands = start..self.operand_intervals.len();
            self.inferred[number] = Some(Inferred { operands, simplification });
        }
        simplification
    }

    /// Joins what `jump` passes into its target's arguments. Gives whether it had to widen one,
    /// which outdates the blocks that have been visited.
    fn visit_jump(&mut self, ctx: &Context, source: Block, jump: JumpOp) -> bool {
        let target = jump.target(ctx);
        let is_back_edge = self.dominators.order.is_back_edge(source, target);
        let mut widened = false;
        let jump = jump.get_operation().deref(ctx);
        for (argument, value) in target.deref(ctx).arguments().zip(jump.operands()) {
            let Some(ty) = integer_type(ctx, argument) else { continue };
            let passed = self.interval(ctx, value);
            let old = *self.intervals.entry(argument).or_insert(passed);
            let mut new = old.union(passed);
            if is_back_edge && new != old {
                if new.high > old.high {
                    // Stopping at the signed maximum keeps a signed counter non-negative.
                    new.high = if new.high <= signed_max(ty) { signed_max(ty) } else { ty.mask() };
                }
                if new.low < old.low {
                    new.low = 0;
                }
                widened = true;
            }
            self.intervals.insert(argument, new);
        }
        widened
    }

    /// Bounds on `value` at the op being visited.
    fn interval(&self, ctx: &Context, value: Value) -> Interval {
        let anything = || Interval::up_to(Scalar::of(ctx, value).map_or(u64::MAX, Scalar::mask));
        let defined = self.intervals.get(&value).copied().unwrap_or_else(anything);
        // Facts that contradict each other only meet in code that never runs.
        let tighten = |known: Interval, fact| known.intersection(fact).unwrap_or(known);
        self.bounds.about(value, self.here).fold(defined, tighten)
    }

    /// Whether the comparison follows from a chain of facts with at most `intermediates` other
    /// values in it.
    fn holds(
        &self,
        ctx: &Context,
        kind: Comparison,
        [lhs, rhs]: [Value; 2],
        intermediates: u32,
    ) -> bool {
        use Comparison::*;
        let follows = |(fact, middle)| {
            // What must hold between `middle` and `rhs`, given `fact` between `lhs` and `middle`.
            let rest = match (kind, fact) {
                (ULt | ULe, ULt) => ULe,
                (SLt | SLe, SLt) => SLe,
                (ULt | ULe, ULe | Eq) | (SLt | SLe, SLe | Eq) => kind,
                _ => return (kind, rhs) == (fact, middle),
            };
            (middle == rhs && matches!(rest, ULe | SLe))
                || (intermediates > 0 && self.holds(ctx, rest, [middle, rhs], intermediates - 1))
        };
        // `x - c` is less than `x` if it cannot wrap. The IR has it as `x + (-c)`.
        let minuend =
            BinaryOp::with_constant(ctx, lhs, Binary::Add).filter(|&(minuend, addend)| {
                let subtrahend = addend.wrapping_neg() & Scalar::expect(ctx, lhs).mask();
                (1..=self.interval(ctx, minuend).low).contains(&subtrahend)
            });
        let facts = self.relations.about(lhs, self.here);
        facts.chain(minuend.map(|(minuend, _)| (ULt, minuend))).any(follows)
    }

    /// The value of `condition` at the op being visited, where more may be known than at its own.
    fn decide(&self, ctx: &Context, condition: Value) -> Option<bool> {
        if let Some(bits) = self.interval(ctx, condition).single() {
            return Some(bits == 1);
        }
        let compare = defined_by::<CompareOp>(ctx, condition)?;
        let kind = compare.kind(ctx);
        let lhs = compare.lhs(ctx);
        let rhs = compare.rhs(ctx);
        if self.holds(ctx, kind, [lhs, rhs], MAX_INTERMEDIATES) {
            return Some(true);
        }
        if self.holds(ctx, kind.opposite()?, [rhs, lhs], MAX_INTERMEDIATES) {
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
                for side in [binary.lhs(ctx), binary.rhs(ctx)] {
                    // Stopping at what is known keeps shared subexpressions from multiplying.
                    if self.interval(ctx, side).single().is_none() {
                        self.assume(ctx, side, outcome);
                    }
                }
            }
        } else if let Some(compare) = defined_by::<CompareOp>(ctx, condition) {
            let kind = compare.kind(ctx);
            let lhs = compare.lhs(ctx);
            let rhs = compare.rhs(ctx);
            if outcome {
                self.relate(ctx, kind, lhs, rhs);
            } else if let Some(opposite) = kind.opposite() {
                self.relate(ctx, opposite, rhs, lhs);
            }
        }
    }

    /// Records that the comparison holds from the op being visited on, and the bounds that follow.
    fn relate(&mut self, ctx: &Context, kind: Comparison, lhs: Value, rhs: Value) {
        use Comparison::*;
        self.relations.add(lhs, self.here, (kind, rhs));
        if kind == Eq {
            self.relations.add(rhs, self.here, (kind, lhs));
        }
        let a = self.interval(ctx, lhs);
        let b = self.interval(ctx, rhs);
        let gap = u64::from(matches!(kind, ULt | SLt));
        let signed_max = signed_max(Scalar::expect(ctx, lhs));
        let ceiling = match kind {
            Eq => {
                self.bound(ctx, lhs, b);
                self.bound(ctx, rhs, a);
                return;
            }
            Ne => {
                // An interval has no holes, so this only helps at an end, as in `n != 0`.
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

    /// Records that `value` is within `fact` from the op being visited on, if that is news.
    fn bound(&mut self, ctx: &Context, value: Value, fact: Interval) {
        let known = self.interval(ctx, value);
        if known.intersection(fact).is_some_and(|tighter| tighter != known) {
            self.bounds.add(value, self.here, fact);
        }
    }
}

/// A cheaper form of a binary op on `ty` whose operands are within `a` and `b`.
fn simplify_binary(kind: Binary, ty: Scalar, a: Interval, b: Interval) -> Option<Simplification> {
    use Binary::*;
    let high = a.high.max(b.high);
    let is_low_mask = b.single().is_some_and(|mask| mask & mask.wrapping_add(1) == 0);
    match kind {
        URem if a.high < b.low => Some(Simplification::Operand(0)),
        UMin if a.high <= b.low => Some(Simplification::Operand(0)),
        UMin if b.high <= a.low => Some(Simplification::Operand(1)),
        And if is_low_mask && a.high <= b.low => Some(Simplification::Operand(0)),
        SDiv if high <= signed_max(ty) => Some(Simplification::Unsigned(UDiv, ty)),
        SRem if high <= signed_max(ty) => Some(Simplification::Unsigned(URem, ty)),
        UDiv | URem if ty == Scalar::I64 && high <= u32::MAX.into() => {
            Some(Simplification::Unsigned(kind, Scalar::I32))
        }
        _ => None,
    }
}
