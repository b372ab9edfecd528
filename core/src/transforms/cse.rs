//! Common-subexpression elimination (CSE), across blocks.
//!
//! This is dominator-based value numbering. In reverse post-order an op's operands have been
//! replaced before it is visited, so two ops are equal if their kinds, operands, attributes and
//! result types are. It does not find equal block arguments, as global value numbering (GVN) would.

use std::{array, iter::successors};

use pliron::builtin::attributes::ATTR_KEY_GIVEN_NAMES;

use super::edit::OpCursor;
use crate::{
    analysis::{Dominators, dominators::Subtree},
    ir::{base::*, *},
};

/// How many of an op's operands are in its hash key.
const HASHED_OPERANDS: usize = 3;

/// How many earlier ops with the same key an op is compared with, which keeps the pass linear.
const MAX_CANDIDATES: usize = 64;

/// An op that stays, as a link in the chain of those with its key.
struct Kept {
    op: Ptr<Operation>,
    /// The blocks that can use it.
    scope: Subtree,
    previous: Option<usize>,
}

/// Replaces each pure op or read-only load with an equal one that dominates it.
pub fn eliminate_common_subexpressions(ctx: &mut Context, kernel: KernelOp) {
    const TYPICAL_OPS_PER_BLOCK: usize = 8;

    let dominators = Dominators::new(ctx, kernel);
    let capacity = TYPICAL_OPS_PER_BLOCK * dominators.order.blocks.len();
    let mut kept = Vec::<Kept>::with_capacity(capacity);
    // The position in `kept` of the last op with each key.
    let mut latest: HMap<_, Option<usize>> = HMap::with_capacity(capacity);
    let mut factors = HSet::new();
    for &block in &dominators.order.blocks {
        let scope = dominators.subtree(block);
        let mut cursor = OpCursor::new(ctx, block);
        while let Some(op) = cursor.next(ctx) {
            if !is_candidate(ctx, op) {
                continue;
            }
            let object = Operation::get_op_dyn(op, ctx);
            if let Some(binary) = object.downcast_ref::<BinaryOp>() {
                order_factors(ctx, *binary, &mut factors);
            }
            let key = (object.as_any().type_id(), leading_operands(&op.deref(ctx)));
            let last = latest.entry(key).or_default();
            let chain = successors(last.map(|at| &kept[at]), |link| Some(&kept[link.previous?]));
            let equal = chain.take(MAX_CANDIDATES).find(|other| {
                other.scope.dominates(scope) && are_equal(&op.deref(ctx), &other.op.deref(ctx))
            });
            // Purity is slow to ask for, and few ops get this far.
            let is_repeatable = || object.is::<LoadOp>() || is_pure(ctx, &*object);
            if let Some(equal) = equal
                && is_repeatable()
            {
                for (old, new) in results(ctx, op).iter().zip(results(ctx, equal.op)) {
                    old.replace_all_uses_with(ctx, &new);
                }
                Operation::erase(op, ctx);
            } else {
                let previous = last.replace(kept.len());
                kept.push(Kept { op, scope, previous });
            }
        }
    }
}

/// Swaps the operands of an integer product if an earlier one had them in the other order. The
/// square of a long number has each product of two limbs in both.
fn order_factors(ctx: &Context, op: BinaryOp, earlier: &mut HSet<[Value; 2]>) {
    if !matches!(op.kind(ctx), Binary::Mul | Binary::UMulHigh | Binary::SMulHigh) {
        return;
    }
    let lhs = op.lhs(ctx);
    let rhs = op.rhs(ctx);
    // A constant stays on the right.
    if constant_bits(ctx, rhs).is_some() {
        return;
    }
    if earlier.contains(&[rhs, lhs]) {
        Operation::replace_operand(op.get_operation(), ctx, 0, rhs);
        Operation::replace_operand(op.get_operation(), ctx, 1, lhs);
    } else {
        earlier.insert([lhs, rhs]);
    }
}

/// Whether `op` is a read-only load, or some other op that could be replaced if it is pure.
fn is_candidate(ctx: &Context, op: Ptr<Operation>) -> bool {
    if Operation::is_op::<LoadOp>(op, ctx) {
        return is_read_only_load(ctx, op);
    }
    // The emitter shares constants already.
    op.deref(ctx).get_num_results() > 0 && !Operation::is_op::<ConstantOp>(op, ctx)
}

fn leading_operands(op: &Operation) -> [Option<Value>; HASHED_OPERANDS] {
    let mut operands = op.operands();
    array::from_fn(|_| operands.next())
}

/// Whether two ops of one kind compute the same.
fn are_equal(a: &Operation, b: &Operation) -> bool {
    a.operands().eq(b.operands())
        && has_attributes_of(a, b)
        && has_attributes_of(b, a)
        && a.result_types().eq(b.result_types())
}

/// Whether `op` has every attribute of `model`, apart from the names that pliron keeps there.
fn has_attributes_of(op: &Operation, model: &Operation) -> bool {
    let mut meaningful = model.attributes.0.iter().filter(|(key, _)| **key != ATTR_KEY_GIVEN_NAMES);
    meaningful.all(|(key, value)| op.attributes.0.get(key) == Some(value))
}
