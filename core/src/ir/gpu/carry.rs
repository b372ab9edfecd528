//! Addition with a carry, from which longer numbers are built.
//!
//! The sum and the carry are separate ops with the same operands, so that each can be folded or
//! dropped by itself. There is no subtraction: `a - b - borrow` is `a + !b + !borrow`, and borrows
//! unless that carries.

use super::{Binary, constant_bits};
use crate::ir::{Emitter, Interval, Scalar, declare::prelude::*};

/// The type of the two numbers that `op` adds, if it has those and an `i1`.
fn addend_type(ctx: &Context, op: &dyn Op) -> Option<Scalar> {
    let [a, b, carry] = [0, 1, 2].map(|position| Scalar::of(ctx, op.operand(ctx, position)));
    a.filter(|ty| matches!(ty, Scalar::I32 | Scalar::I64) && a == b && carry == Some(Scalar::I1))
}

/// The sum of `terms` that are each a `ty`, and whether it has wrapped.
fn add(ty: Scalar, terms: impl IntoIterator<Item = u64>) -> (u64, bool) {
    let sum: u128 = terms.into_iter().map(u128::from).sum();
    (sum as u64 & ty.mask(), sum >> ty.bits() != 0)
}

/// `a + b + carry`, wrapping, on two `i32`s or `i64`s and an `i1`.
#[pliron_op(
    name = "gpu.carrying_add",
    format = "$0 `, ` $1 `, ` $2 ` : ` type($0)",
    interfaces = [NOpdsInterface<3>, OneResultInterface],
)]
pub struct CarryingAddOp;

impl CarryingAddOp {
    /// The low bits of `a + b + carry`.
    pub fn new(ctx: &mut Context, a: Value, b: Value, carry: Value) -> Self {
        create(ctx, vec![a.get_type(ctx)], vec![a, b, carry])
    }

    operands!(0 => lhs, 1 => rhs, 2 => carry);
}

impl Verify for CarryingAddOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let typed = addend_type(ctx, self).is_some_and(|ty| all_are(ctx, &[self.result(ctx)], ty));
        require(ctx, self, typed, "needs two i32s or i64s of its result's type, and an i1")
    }
}

#[op_interface_impl]
impl Evaluate for CarryingAddOp {
    fn evaluate(&self, ctx: &Context, operands: &[u64]) -> Option<u64> {
        Some(add(Scalar::expect(ctx, self.lhs(ctx)), operands.iter().copied()).0)
    }
}

#[op_interface_impl]
impl Simplify for CarryingAddOp {
    fn simplify(&self, emit: &mut Emitter) -> Option<Value> {
        let carry = constant_bits(emit.ctx, self.carry(emit.ctx))?;
        let sum = emit.binary(Binary::Add, self.lhs(emit.ctx), self.rhs(emit.ctx));
        Some(emit.binary_with(Binary::Add, sum, carry))
    }
}

#[op_interface_impl]
impl InferInterval for CarryingAddOp {
    fn interval(&self, ctx: &Context, operands: &[Interval]) -> Option<Interval> {
        let ty = Scalar::expect(ctx, self.lhs(ctx));
        let (low, low_wraps) = add(ty, operands.iter().map(|operand| operand.low));
        let (high, high_wraps) = add(ty, operands.iter().map(|operand| operand.high));
        (low_wraps == high_wraps).then(|| Interval::new(low, high))
    }
}

/// Whether `a + b + carry` wraps, on two `i32`s or `i64`s and an `i1`.
#[pliron_op(
    name = "gpu.carry",
    format = "$0 `, ` $1 `, ` $2 ` : ` type($0)",
    interfaces = [NOpdsInterface<3>, OneResultInterface],
)]
pub struct CarryOp;

impl CarryOp {
    /// The carry out of `a + b + carry`.
    pub fn new(ctx: &mut Context, a: Value, b: Value, carry: Value) -> Self {
        create(ctx, vec![Scalar::I1.get(ctx)], vec![a, b, carry])
    }

    operands!(0 => lhs, 1 => rhs, 2 => carry);
}

impl Verify for CarryOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let typed =
            addend_type(ctx, self).is_some() && all_are(ctx, &[self.result(ctx)], Scalar::I1);
        require(ctx, self, typed, "needs two i32s or two i64s and an i1, and gives an i1")
    }
}

#[op_interface_impl]
impl Evaluate for CarryOp {
    fn evaluate(&self, ctx: &Context, operands: &[u64]) -> Option<u64> {
        Some(add(Scalar::expect(ctx, self.lhs(ctx)), operands.iter().copied()).1.into())
    }
}

#[op_interface_impl]
impl Simplify for CarryOp {
    /// Adding nothing never carries, and subtracting nothing never borrows.
    fn simplify(&self, emit: &mut Emitter) -> Option<Value> {
        let ctx = &*emit.ctx;
        let carry = self.carry(ctx);
        let neutral = constant_bits(ctx, carry)? * Scalar::expect(ctx, self.lhs(ctx)).mask();
        let addends = [self.lhs(ctx), self.rhs(ctx)].map(|addend| constant_bits(ctx, addend));
        addends.contains(&Some(neutral)).then_some(carry)
    }
}

#[op_interface_impl]
impl InferInterval for CarryOp {
    fn interval(&self, ctx: &Context, operands: &[Interval]) -> Option<Interval> {
        let ty = Scalar::expect(ctx, self.lhs(ctx));
        let (_, always) = add(ty, operands.iter().map(|operand| operand.low));
        let (_, sometimes) = add(ty, operands.iter().map(|operand| operand.high));
        Some(Interval::new(always.into(), sometimes.into()))
    }
}

pure!(CarryingAddOp, CarryOp);
