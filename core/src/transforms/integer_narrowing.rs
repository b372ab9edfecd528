//! Integer narrowing: does 64-bit arithmetic in 32 bits where its range allows.
//!
//! Rust indexes with `usize`, but a GPU's registers and integer units have 32 bits, so this halves
//! the instructions and registers of most index arithmetic.
//!
//! Each op is narrowed on its own, between truncations and a zero extension. The emitter folds the
//! truncation of an extension, so a chain of narrowed ops ends up with casts only at its ends.

use crate::{
    analysis::{cfg, ranges::RangeAnalysis},
    ir::{Binary::*, base::*, declare::OpExt, *},
};

/// Narrows the `i64` ops, comparisons and block arguments whose values fit in an `i32`.
pub fn narrow_integers(ctx: &mut Context, kernel: KernelOp) -> bool {
    let ranges = RangeAnalysis::new(ctx, kernel);
    let blocks = cfg::ReversePostOrder::new(ctx, kernel).blocks;
    let ops = blocks.iter().flat_map(|block| block.iter(ctx));
    let ops = Vec::from_iter(ops.filter(|&op| can_narrow(ctx, &ranges, op)));
    // The entry block's arguments are the kernel's parameters, whose types are fixed.
    let arguments = blocks.iter().skip(1).flat_map(|&block| arguments(ctx, block));
    let arguments = Vec::from_iter(arguments.filter(|&argument| fits(ctx, &ranges, argument)));

    let emit = &mut Emitter::new(ctx, kernel);
    for &argument in &arguments {
        narrow_argument(emit, argument);
    }
    for &op in &ops {
        narrow_op(emit, op);
    }
    !ops.is_empty() || !arguments.is_empty()
}

/// Whether `value` is an `i64` whose upper half is zero.
fn fits(ctx: &Context, ranges: &RangeAnalysis, value: Value) -> bool {
    ranges.upper_bound(value) <= u32::MAX.into() && Scalar::of(ctx, value) == Some(Scalar::I64)
}

fn can_narrow(ctx: &Context, ranges: &RangeAnalysis, op: Ptr<Operation>) -> bool {
    let result_fits = || fits(ctx, ranges, op.deref(ctx).get_result(0));
    let operands_fit = || op.deref(ctx).operands().all(|operand| fits(ctx, ranges, operand));
    if let Some(binary) = Operation::get_op::<BinaryOp>(op, ctx) {
        let is_short_shift = || {
            let amount = binary.rhs(ctx);
            fits(ctx, ranges, amount) && ranges.upper_bound(amount) < u32::BITS.into()
        };
        match binary.kind(ctx) {
            // The low bits of these depend on no higher ones, so their operands need not fit.
            Add | Sub | Mul | And | Or | Xor => result_fits(),
            Shl => result_fits() && is_short_shift(),
            UShr => operands_fit() && is_short_shift(),
            UMin | UMax => operands_fit(),
            _ => false,
        }
    } else if let Some(compare) = Operation::get_op::<CompareOp>(op, ctx) {
        // Bit 31 would become a sign.
        !matches!(compare.kind(ctx), Comparison::SLt | Comparison::SLe) && operands_fit()
    } else {
        let is_sum = Operation::is_op::<CarryingAddOp>(op, ctx);
        (is_sum || Operation::is_op::<SelectOp>(op, ctx)) && result_fits()
    }
}

fn narrow_op(emit: &mut Emitter, op: Ptr<Operation>) {
    emit.before(op);
    let object = Operation::get_op_dyn(op, emit.ctx);
    // A select's first operand is its condition.
    let first = usize::from(object.is::<SelectOp>());
    let a = emit.cast(Cast::Unsigned, object.operand(emit.ctx, first), Scalar::I32);
    let b = emit.cast(Cast::Unsigned, object.operand(emit.ctx, first + 1), Scalar::I32);
    let result = if let Some(compare) = object.downcast_ref::<CompareOp>() {
        emit.compare(compare.kind(emit.ctx), a, b)
    } else {
        let narrow = match object.downcast_ref::<BinaryOp>() {
            Some(binary) => emit.binary(binary.kind(emit.ctx), a, b),
            None if object.is::<CarryingAddOp>() => {
                emit.carrying_add(a, b, object.operand(emit.ctx, 2))
            }
            None => emit.select(object.operand(emit.ctx, 0), a, b),
        };
        emit.cast(Cast::Unsigned, narrow, Scalar::I64)
    };
    emit.replace(op, &[result]);
}

/// Retypes a block argument. Its users get an extension of it, and each jump passes a truncation.
fn narrow_argument(emit: &mut Emitter, argument: Value) {
    let block = argument.defining_block().expect("it is an argument");
    let uses = argument.uses(emit.ctx);
    argument.set_type(emit.ctx, Scalar::I32.get(emit.ctx));
    let first = block.deref(emit.ctx).get_head().expect("a block has a terminator");
    emit.before(first);
    let wide = emit.cast(Cast::Unsigned, argument, Scalar::I64);
    for used in uses {
        argument.replace_use_with(emit.ctx, used, &wide);
    }
    let index = argument.find_index(emit.ctx);
    for source in block.preds(emit.ctx) {
        let jump = terminator(emit.ctx, source);
        let passed = cfg::passed_by(emit.ctx, source, index);
        emit.before(jump);
        let narrow = emit.cast(Cast::Unsigned, passed, Scalar::I32);
        Operation::replace_operand(jump, emit.ctx, index, narrow);
    }
}
