//! Common-subexpression elimination for pure ops.

use std::any::TypeId;

use pliron::builtin::attributes::ATTR_KEY_GIVEN_NAMES;

use super::graph::{Dominators, Order};
use crate::ir::{base::*, *};

/// How many earlier look-alikes an op is compared with, which keeps the pass linear.
const CANDIDATES: usize = 64;

/// Replaces each pure op or read-only load with an equal one that dominates it.
pub fn share_common_values(ctx: &mut Context, kernel: KernelOp) {
    let dominators = Dominators::new(ctx, kernel);
    let mut seen: HMap<(TypeId, Vec<Value>), Vec<Ptr<Operation>>> =
        HMap::with_capacity(kernel.ops(ctx).len());
    for block in Order::new(ctx, kernel).blocks {
        for op in ops_of(ctx, block) {
            let object = Operation::get_op_dyn(op, ctx);
            // The emitter shares constants already.
            let never_changes = object
                .downcast_ref::<LoadOp>()
                .is_some_and(|load| load.cache(ctx) == CacheHint::ReadOnly);
            if object.is::<ConstantOp>() || !(is_pure(ctx, &*object) || never_changes) {
                continue;
            }
            let earlier = seen.entry((object.as_any().type_id(), operands(ctx, op))).or_default();
            let equal = earlier.iter().rev().take(CANDIDATES).find(|&&other| {
                let (this, that) = (op.deref(ctx), other.deref(ctx));
                same_attributes(&this, &that)
                    && this.result_types().eq(that.result_types())
                    && dominators.dominates(block_of(ctx, other), block)
            });
            if let Some(&equal) = equal {
                for (old, new) in results(ctx, op).iter().zip(results(ctx, equal)) {
                    old.replace_all_uses_with(ctx, &new);
                }
                Operation::erase(op, ctx);
            } else {
                earlier.push(op);
            }
        }
    }
}

/// pliron keeps the names of an op's results among its attributes, and they mean nothing.
fn same_attributes(this: &Operation, that: &Operation) -> bool {
    [(this, that), (that, this)].iter().all(|(one, other)| {
        let mut meaningful =
            one.attributes.0.iter().filter(|(key, _)| **key != ATTR_KEY_GIVEN_NAMES);
        meaningful.all(|(key, value)| other.attributes.0.get(key) == Some(value))
    })
}
