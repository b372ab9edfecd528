//! Instruction selection for arithmetic, comparisons and casts.
//!
//! The result must be Rust's, and PTX differs in three ways. It has no 8-bit arithmetic, so a
//! narrow integer is computed in 32 bits and then trimmed. Its shifts clamp their amount. And some
//! of its conversions and sign operations treat a NaN differently.

use warpweft_core::ir::{base::*, *};

use super::Selector;
use crate::cuda::ptx::{Approximation, Arithmetic, Instruction, Rounding, Test, Type};

/// The suffix for arithmetic on `scalar`, which for a narrow integer is done in 32 bits.
fn arithmetic_type(scalar: Scalar, signed: bool) -> Type {
    match scalar {
        Scalar::I1 => Type::Pred,
        Scalar::I8 | Scalar::I16 => Type::of(Scalar::I32, signed),
        _ => Type::of(scalar, signed),
    }
}

fn is_narrow(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::I8 | Scalar::I16)
}

impl Selector<'_> {
    pub(super) fn fma(&mut self, ty: Scalar, inputs: &[Value]) -> Value {
        self.compute(Arithmetic::Fma, Type::of(ty, true), inputs)
    }

    /// The sum of two numbers and a predicate, and its carry as 0 or 1.
    ///
    /// PTX's carry flag is not a register, so each addition takes its carry from a number and gives
    /// one. `ptxas` sees through that, and merges the additions for a sum and for its carry. A
    /// chain of them becomes one `IADD3.X` for each 32 bits.
    pub(super) fn add_with_carry(&mut self, ty: Scalar, inputs: &[Value]) -> Vec<Value> {
        let carry = match constant_bits(self.emit.ctx, inputs[2]) {
            Some(carry) => self.immediate(32, carry),
            None => self.number_from_predicate(inputs[2], 32),
        };
        self.run(Instruction::AddWithCarry(Type::of(ty, false)), &[inputs[0], inputs[1], carry])
    }

    pub(super) fn carry(&mut self, ty: Scalar, inputs: &[Value]) -> Value {
        let carry = self.add_with_carry(ty, inputs)[1];
        let zero = self.immediate(32, 0);
        self.one(Instruction::Setp(Test::Ne, Type::U32), &[carry, zero])
    }

    pub(super) fn packed(&mut self, kind: Packed, element: Scalar, inputs: &[Value]) -> Value {
        self.one(Instruction::PackedMath(kind, Type::of(element, true)), inputs)
    }

    /// `kind` of `value` and a constant of the same width, or of 32 bits for a shift.
    fn with_constant(&mut self, kind: Arithmetic, ty: Type, value: Value, bits: u64) -> Value {
        let is_shift = matches!(kind, Arithmetic::Shl | Arithmetic::Shr);
        let constant = self.immediate(if is_shift { 32 } else { ty.bits() }, bits);
        self.compute(kind, ty, &[value, constant])
    }

    /// A narrow integer with its sign repeated through the register, if it is `signed`.
    fn extend(&mut self, value: Value, ty: Scalar, signed: bool) -> Value {
        if signed && is_narrow(ty) {
            self.resize(value, Type::of(ty, true), Type::S32)
        } else {
            value
        }
    }

    /// Clears the bits above a narrow integer.
    fn trim(&mut self, value: Value, ty: Scalar) -> Value {
        if is_narrow(ty) {
            self.with_constant(Arithmetic::And, Type::B32, value, ty.mask())
        } else {
            value
        }
    }

    pub(super) fn choose(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        let ty = Type::untyped(Scalar::expect(self.emit.ctx, if_true).bits());
        if ty != Type::Pred {
            return self.one(Instruction::Selp(ty), &[if_true, if_false, condition]);
        }
        // There is no `selp` on predicates.
        let differ = self.compute(Arithmetic::Xor, ty, &[if_true, if_false]);
        let flip = self.compute(Arithmetic::And, ty, &[differ, condition]);
        self.compute(Arithmetic::Xor, ty, &[if_false, flip])
    }

    pub(super) fn number_from_predicate(&mut self, predicate: Value, width: u32) -> Value {
        let one = self.immediate(width, 1);
        let zero = self.immediate(width, 0);
        self.choose(predicate, one, zero)
    }

    pub(super) fn binary(&mut self, kind: Binary, scalar: Scalar, a: Value, b: Value) -> Value {
        use Binary::*;
        // `ptxas` does not turn a 64-bit multiplication by a power of two into a shift.
        if let Some(factor) =
            constant_bits(self.emit.ctx, b).filter(|c| kind == Mul && c.is_power_of_two())
        {
            let amount = self.immediate(32, factor.ilog2().into());
            return self.binary(Shl, scalar, a, amount);
        }
        // `ptxas` folds a `not` into an addition that follows, but does not do so with an `xor`.
        let flips_all = kind == Xor && constant_bits(self.emit.ctx, b) == Some(scalar.mask());
        if flips_all && scalar.bits() >= 32 {
            return self.compute(Arithmetic::Not, Type::untyped(scalar.bits()), &[a]);
        }
        let signed = matches!(kind, SMulHigh | SDiv | SRem | SMin | SMax | SShr);
        let ty = arithmetic_type(scalar, signed);
        let a = self.extend(a, scalar, signed);
        let untyped = Type::untyped(ty.bits());
        let (instruction, ty) = match kind {
            Add | FAdd => (Arithmetic::Add, ty),
            Sub | FSub => (Arithmetic::Sub, ty),
            Mul | FMul => (Arithmetic::Mul, ty),
            UMulHigh | SMulHigh if is_narrow(scalar) => (Arithmetic::Mul, ty),
            UMulHigh | SMulHigh => (Arithmetic::MulHi, ty),
            UDiv | SDiv | FDiv => (Arithmetic::Div, ty),
            URem | SRem => (Arithmetic::Rem, ty),
            UMin | SMin | FMin => (Arithmetic::Min, ty),
            UMax | SMax | FMax => (Arithmetic::Max, ty),
            And => (Arithmetic::And, untyped),
            Or => (Arithmetic::Or, untyped),
            Xor => (Arithmetic::Xor, untyped),
            Shl => (Arithmetic::Shl, untyped),
            UShr | SShr => (Arithmetic::Shr, ty),
        };
        let b = match kind {
            Shl | UShr | SShr => self.shift_amount(b, scalar),
            _ => self.extend(b, scalar, signed),
        };
        let mut result = self.compute(instruction, ty, &[a, b]);
        if matches!(kind, UMulHigh | SMulHigh) && is_narrow(scalar) {
            result = self.with_constant(Arithmetic::Shr, ty, result, scalar.bits().into());
        }
        // Only these can leave bits set above a narrow integer.
        if signed || matches!(kind, Add | Sub | Mul | Shl) {
            self.trim(result, scalar)
        } else {
            result
        }
    }

    /// PTX clamps an amount that is too large, where Rust takes it modulo the width.
    fn shift_amount(&mut self, amount: Value, scalar: Scalar) -> Value {
        let mask = u64::from(scalar.bits() - 1);
        if let Some(amount) = constant_bits(self.emit.ctx, amount) {
            return self.immediate(32, amount & mask);
        }
        let amount = self.resize(amount, arithmetic_type(scalar, false), Type::U32);
        self.with_constant(Arithmetic::And, Type::B32, amount, mask)
    }

    pub(super) fn unary(&mut self, kind: Unary, scalar: Scalar, value: Value) -> Value {
        let ty = arithmetic_type(scalar, false);
        let untyped = Type::untyped(ty.bits());
        let spare_bits = u64::from(ty.bits() - scalar.bits());
        let mut round = |rounding| self.one(Instruction::Cvt(rounding, ty, ty), &[value]);
        match kind {
            Unary::Floor => round(Rounding::Rmi),
            Unary::Ceil => round(Rounding::Rpi),
            Unary::Trunc => round(Rounding::Rzi),
            Unary::RoundTiesEven => round(Rounding::Rni),
            Unary::ApproxExp2 => self.one(Instruction::Approximate(Approximation::Ex2), &[value]),
            Unary::ApproxLog2 => self.one(Instruction::Approximate(Approximation::Lg2), &[value]),
            Unary::ApproxSin => self.one(Instruction::Approximate(Approximation::Sin), &[value]),
            Unary::ApproxCos => self.one(Instruction::Approximate(Approximation::Cos), &[value]),
            Unary::ApproxTanh => self.one(Instruction::Approximate(Approximation::Tanh), &[value]),
            Unary::ApproxRecip => self.one(Instruction::Approximate(Approximation::Rcp), &[value]),
            Unary::ApproxRsqrt => {
                self.one(Instruction::Approximate(Approximation::Rsqrt), &[value])
            }
            Unary::Sqrt => self.compute(Arithmetic::Sqrt, ty, &[value]),
            // PTX's `neg` and `abs` may give any NaN, and Rust's only touch the sign.
            Unary::Neg => self.with_constant(Arithmetic::Xor, untyped, value, 1 << (ty.bits() - 1)),
            Unary::Abs => self.with_constant(Arithmetic::And, untyped, value, scalar.mask() >> 1),
            Unary::CountOnes => {
                let count = self.compute(Arithmetic::Popc, untyped, &[value]);
                self.resize(count, Type::U32, ty)
            }
            Unary::LeadingZeros => {
                let count = self.compute(Arithmetic::Clz, untyped, &[value]);
                let count = self.with_constant(Arithmetic::Sub, Type::U32, count, spare_bits);
                self.resize(count, Type::U32, ty)
            }
            Unary::ReverseBits => {
                let reversed = self.compute(Arithmetic::Brev, untyped, &[value]);
                self.with_constant(Arithmetic::Shr, ty, reversed, spare_bits)
            }
        }
    }

    pub(super) fn compare(
        &mut self,
        kind: Comparison,
        scalar: Scalar,
        a: Value,
        b: Value,
    ) -> Value {
        use Comparison::*;
        let test = match kind {
            Eq | FEq => Test::Eq,
            Ne => Test::Ne,
            FNe => Test::Neu,
            ULt | SLt | FLt => Test::Lt,
            ULe | SLe | FLe => Test::Le,
        };
        let signed = matches!(kind, SLt | SLe);
        let operands = [a, b].map(|value| self.extend(value, scalar, signed));
        self.one(Instruction::Setp(test, arithmetic_type(scalar, signed)), &operands)
    }

    pub(super) fn convert_integer(
        &mut self,
        value: Value,
        from: Scalar,
        to: Scalar,
        signed: bool,
    ) -> Value {
        let target = arithmetic_type(to, signed);
        if from == Scalar::I1 {
            return self.number_from_predicate(value, target.bits());
        }
        let source = if signed { Type::of(from, true) } else { arithmetic_type(from, false) };
        let resized = self.resize(value, source, target);
        if signed || to.bits() < from.bits() { self.trim(resized, to) } else { resized }
    }

    pub(super) fn cast(&mut self, kind: Cast, value: Value, from: Scalar, to: Scalar) -> Value {
        let signed = matches!(kind, Cast::Signed | Cast::SignedToFloat | Cast::FloatToSigned);
        let source = Type::of(from, signed);
        let target = Type::of(to, signed);
        match kind {
            Cast::Unsigned | Cast::Signed => self.convert_integer(value, from, to, signed),
            Cast::Bits if from == to => value,
            // An `i16` has a 32-bit register, and a 16-bit float has a 16-bit one.
            Cast::Bits if from == Scalar::I16 => self.resize(value, Type::U32, Type::B16),
            Cast::Bits if to == Scalar::I16 => self.resize(value, Type::B16, Type::U32),
            Cast::Bits => value,
            Cast::Float if from == to => value,
            // Before sm_90 there is no `cvt` from bf16.
            Cast::Float if from == Scalar::BF16 => {
                let bits = self.resize(value, Type::B16, Type::U32);
                self.with_constant(Arithmetic::Shl, Type::B32, bits, 16)
            }
            Cast::Float if from.bits() < to.bits() => {
                self.one(Instruction::Cvt(Rounding::Exact, target, source), &[value])
            }
            Cast::Float | Cast::UnsignedToFloat | Cast::SignedToFloat => {
                self.one(Instruction::Cvt(Rounding::Rn, target, source), &[value])
            }
            Cast::FloatToUnsigned | Cast::FloatToSigned => {
                self.float_to_integer(value, from, to, signed)
            }
        }
    }

    fn float_to_integer(&mut self, value: Value, from: Scalar, to: Scalar, signed: bool) -> Value {
        let source = Type::of(from, true);
        let target = arithmetic_type(to, signed);
        let mut result = self.one(Instruction::Cvt(Rounding::Rzi, target, source), &[value]);
        // `cvt` saturates, but turns a NaN into zero only when neither side has 64 bits.
        if from.bits().max(to.bits()) == 64 {
            let is_number = self.one(Instruction::Setp(Test::Eq, source), &[value, value]);
            let zero = self.immediate(target.bits(), 0);
            result = self.choose(is_number, result, zero);
        }
        if is_narrow(to) {
            let max = to.mask() >> u32::from(signed);
            result = self.with_constant(Arithmetic::Min, target, result, max);
            if signed {
                result = self.with_constant(Arithmetic::Max, target, result, !max);
                result = self.trim(result, to);
            }
        }
        result
    }
}
