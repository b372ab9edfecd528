//! `u128` and `i128`, as pairs of 64-bit halves.
//!
//! The IR has no wider integer, so these are structs to the rest of the builder, and each operation
//! on them is expanded here. It is written for the general case, and the emitter folds what known
//! halves make idle. So `a as u128 * b as u128` leaves one `Mul` and one `UMulHigh`.
//!
//! Only division needs branches. It is device code, in `library::std::long_arithmetic`.

use super::{KernelBuilder, Operand, Operator, Outcome, Ty};
use crate::ir::{Binary::*, base::*, *};

/// 2⁶⁴, the worth of the high half's lowest bit.
const HIGH_UNIT: f64 = (1u128 << 64) as f64;

/// The bits of a 128-bit integer.
#[derive(Clone, Copy)]
struct Wide {
    low: Value,
    high: Value,
}

impl Wide {
    fn constant(emit: &mut Emitter, bits: u128) -> Self {
        Self { low: emit.index(bits as u64), high: emit.index((bits >> 64) as u64) }
    }

    /// The `i64` `low`, extended with its sign or with zeros.
    fn extended(emit: &mut Emitter, low: Value, signed: bool) -> Self {
        Self { low, high: if signed { emit.binary_with(SShr, low, 63) } else { emit.index(0) } }
    }

    fn is_sign_extended(self, ctx: &Context) -> bool {
        match self.known(ctx) {
            Some(bits) => i64::try_from(bits as i128).is_ok(),
            None => BinaryOp::with_constant(ctx, self.high, SShr) == Some((self.low, 63)),
        }
    }

    fn known(self, ctx: &Context) -> Option<u128> {
        let low = constant_bits(ctx, self.low)?;
        let high = constant_bits(ctx, self.high)?;
        Some(u128::from(high) << 64 | u128::from(low))
    }

    fn operand(self, ty: &Ty) -> Operand {
        Operand::of_leaves(ty, [self.low, self.high])
    }

    fn select(emit: &mut Emitter, condition: Value, if_true: Self, if_false: Self) -> Self {
        Self {
            low: emit.select(condition, if_true.low, if_false.low),
            high: emit.select(condition, if_true.high, if_false.high),
        }
    }

    fn bitwise(self, emit: &mut Emitter, kind: Binary, other: Self) -> Self {
        Self {
            low: emit.binary(kind, self.low, other.low),
            high: emit.binary(kind, self.high, other.high),
        }
    }

    fn add(self, emit: &mut Emitter, other: Self) -> Self {
        let no = emit.bool(false);
        let carry = emit.carry(self.low, other.low, no);
        Self {
            low: emit.binary(Add, self.low, other.low),
            high: emit.carrying_add(self.high, other.high, carry),
        }
    }

    fn subtract(self, emit: &mut Emitter, other: Self) -> Self {
        let yes = emit.bool(true);
        let [not_low, not_high] = [other.low, other.high].map(|half| emit.not(half));
        let carry = emit.carry(self.low, not_low, yes);
        Self {
            low: emit.binary(Sub, self.low, other.low),
            high: emit.carrying_add(self.high, not_high, carry),
        }
    }

    fn negate_if(self, emit: &mut Emitter, condition: Value) -> Self {
        let negated = Self::constant(emit, 0).subtract(emit, self);
        Self::select(emit, condition, negated, self)
    }

    fn multiply(self, emit: &mut Emitter, other: Self) -> Self {
        // The high half comes first, since the low one is then not regrouped.
        let is_signed = self.is_sign_extended(emit.ctx) && other.is_sign_extended(emit.ctx);
        let mut high =
            emit.binary(if is_signed { SMulHigh } else { UMulHigh }, self.low, other.low);
        if !is_signed {
            for (a, b) in [(self.low, other.high), (other.low, self.high)] {
                let cross = emit.binary(Mul, a, b);
                high = emit.binary(Add, high, cross);
            }
        }
        Self { low: emit.binary(Mul, self.low, other.low), high }
    }

    /// A shift of this `kind`, by the `i64` `amount` modulo 128.
    fn shift(self, emit: &mut Emitter, kind: Binary, amount: Value) -> Self {
        // Bits move out of the `source` half, and into the `target`.
        let (source, target, onwards, back) = match kind {
            Shl => (self.low, self.high, Shl, UShr),
            _ => (self.high, self.low, UShr, Shl),
        };
        let within = emit.binary_with(And, amount, 63);
        let crossing = match constant_bits(emit.ctx, within) {
            Some(0) => emit.index(0),
            Some(within) => emit.binary_with(back, source, 64 - within),
            // It takes two shifts, since one by 64 would be one by 0.
            None => {
                let first = emit.binary_with(back, source, 1);
                let rest = emit.binary_with(Xor, within, 63);
                emit.binary(back, first, rest)
            }
        };
        let shifted_source = emit.binary(kind, source, within);
        let shifted_target = emit.binary(onwards, target, within);
        let shifted_target = emit.binary(Or, shifted_target, crossing);
        let fill = Self::extended(emit, source, kind == SShr).high;

        let whole_half = emit.binary_with(And, amount, 64);
        let is_long = emit.compare_with(Comparison::Ne, whole_half, 0);
        let source = emit.select(is_long, fill, shifted_source);
        let target = emit.select(is_long, shifted_source, shifted_target);
        match kind {
            Shl => Self { low: source, high: target },
            _ => Self { low: target, high: source },
        }
    }

    fn equals(self, emit: &mut Emitter, other: Self) -> Value {
        let low = emit.compare(Comparison::Eq, self.low, other.low);
        let high = emit.compare(Comparison::Eq, self.high, other.high);
        emit.binary(And, low, high)
    }

    fn is_below(self, emit: &mut Emitter, other: Self, signed: bool) -> Value {
        let less = if signed { Comparison::SLt } else { Comparison::ULt };
        let by_high = emit.compare(less, self.high, other.high);
        let by_low = emit.compare(Comparison::ULt, self.low, other.low);
        let is_tied = emit.compare(Comparison::Eq, self.high, other.high);
        emit.select(is_tied, by_low, by_high)
    }

    fn compare(self, emit: &mut Emitter, operator: Operator, other: Self, signed: bool) -> Value {
        let outcome = match operator {
            Operator::Eq | Operator::Ne => self.equals(emit, other),
            Operator::Lt | Operator::Ge => self.is_below(emit, other, signed),
            _ => other.is_below(emit, self, signed),
        };
        let is_opposite = matches!(operator, Operator::Ne | Operator::Ge | Operator::Le);
        if is_opposite { emit.not(outcome) } else { outcome }
    }

    /// The nearest `f32` or `f64`.
    fn to_float(self, emit: &mut Emitter, signed: bool, to: Scalar) -> Value {
        if signed {
            let is_negative = emit.compare_with(Comparison::SLt, self.high, 0);
            let magnitude = self.negate_if(emit, is_negative).to_float(emit, false, to);
            let negated = emit.unary(Unary::Neg, magnitude);
            return emit.select(is_negative, negated, magnitude);
        }
        // The leading 64 bits round as the whole does, if the last says whether any were dropped.
        let zeros = emit.unary(Unary::LeadingZeros, self.high);
        let width = emit.index(64);
        let dropped = emit.binary(Sub, width, zeros);
        let leading = self.shift(emit, UShr, dropped);
        let is_exact = leading.shift(emit, Shl, dropped).equals(emit, self);
        let sticky = emit.binary_with(Or, leading.low, 1);
        let leading = emit.select(is_exact, leading.low, sticky);
        let rounded = emit.cast(Cast::UnsignedToFloat, leading, to);

        let (bias, fraction_bits) = if to == Scalar::F32 { (127, 23) } else { (1023, 52) };
        let exponent = emit.binary_with(Add, dropped, bias);
        let scale = emit.binary_with(Shl, exponent, fraction_bits);
        let scale = emit.cast(Cast::Unsigned, scale, to.as_integer());
        let scale = emit.cast(Cast::Bits, scale, to);
        emit.binary(FMul, rounded, scale)
    }

    /// The `f64` `value` towards zero, saturating, and zero for a NaN.
    fn from_float(emit: &mut Emitter, value: Value, signed: bool) -> Self {
        let magnitude = if signed { emit.unary(Unary::Abs, value) } else { value };
        // Each step is exact, since it only scales a float or clears some of its bits.
        let scaled = emit.binary_with(FMul, magnitude, HIGH_UNIT.recip().to_bits());
        let high = emit.cast(Cast::FloatToUnsigned, scaled, Scalar::I64);
        let taken = emit.cast(Cast::UnsignedToFloat, high, Scalar::F64);
        let taken = emit.binary_with(FMul, taken, HIGH_UNIT.to_bits());
        let rest = emit.binary(FSub, magnitude, taken);
        let low = emit.cast(Cast::FloatToUnsigned, rest, Scalar::I64);

        let greatest = u128::MAX >> u32::from(signed);
        // As a float, that rounds up to the first number that is out of range.
        let limit = emit.constant(Scalar::F64, (greatest as f64).to_bits());
        let overflows = emit.compare(Comparison::FLe, limit, magnitude);
        let mut result = Self { low, high };
        let mut bound = Self::constant(emit, greatest);
        if signed {
            let is_negative = emit.compare_with(Comparison::FLt, value, 0);
            let least = Self::constant(emit, !greatest);
            result = result.negate_if(emit, is_negative);
            bound = Self::select(emit, is_negative, least, bound);
        }
        Self::select(emit, overflows, bound, result)
    }
}

impl KernelBuilder<'_> {
    fn wide(&mut self, operand: &Operand) -> Outcome<Wide> {
        let halves = self.scalars(operand)?;
        Ok(Wide { low: halves[0], high: halves[1] })
    }

    /// `value as ty`, where at least one of the two is a 128-bit integer.
    pub(super) fn cast_wide(&mut self, value: Operand, ty: &Ty) -> Outcome<Operand> {
        if !value.ty.is_wide_integer() {
            return Ok(self.widen_to_128_bits(value, ty.is_signed())?.operand(ty));
        }
        let wide = self.wide(&value)?;
        let Some(to) = ty.as_primitive().filter(|to| !to.scalar.is_integer()) else {
            let low = Operand::leaf(&Ty::primitive(Scalar::I64, false), wide.low);
            return if ty.is_wide_integer() { Ok(wide.operand(ty)) } else { self.cast(low, ty) };
        };
        let scalar = if to.scalar == Scalar::F64 { Scalar::F64 } else { Scalar::F32 };
        let float = wide.to_float(&mut self.emit, value.ty.is_signed(), scalar);
        self.cast(Operand::leaf(&Ty::primitive(scalar, false), float), ty)
    }

    /// Any narrower number, `bool` or `char` as an `i128` if `signed`, and otherwise as a `u128`.
    fn widen_to_128_bits(&mut self, value: Operand, signed: bool) -> Outcome<Wide> {
        let from =
            value.ty.as_primitive().ok_or("device code cannot cast this type to a number")?;
        let scalar = if from.scalar.is_integer() { Scalar::I64 } else { Scalar::F64 };
        let value = self.cast(value, &Ty::primitive(scalar, from.signed))?;
        let value = self.scalar(&value)?;
        Ok(match scalar {
            Scalar::F64 => Wide::from_float(&mut self.emit, value, signed),
            _ => Wide::extended(&mut self.emit, value, from.signed),
        })
    }

    /// `lhs operator rhs` on a 128-bit `lhs`, but for the divisions that [`needs_long_division`]
    /// is true of.
    ///
    /// [`needs_long_division`]: Self::needs_long_division
    pub(super) fn operate_wide(
        &mut self,
        operator: Operator,
        lhs: &Operand,
        rhs: &Operand,
    ) -> Outcome<Operand> {
        let signed = lhs.ty.is_signed();
        let a = self.wide(lhs)?;
        // A shift's amount may have any width.
        let b = self.cast(rhs.clone(), &lhs.ty)?;
        let b = self.wide(&b)?;
        let emit = &mut self.emit;
        let result = match operator {
            Operator::Add => a.add(emit, b),
            Operator::Sub => a.subtract(emit, b),
            Operator::Mul => a.multiply(emit, b),
            Operator::BitAnd => a.bitwise(emit, And, b),
            Operator::BitOr => a.bitwise(emit, Or, b),
            Operator::BitXor => a.bitwise(emit, Xor, b),
            Operator::Shl => a.shift(emit, Shl, b.low),
            Operator::Shr => a.shift(emit, if signed { SShr } else { UShr }, b.low),
            Operator::Div | Operator::Rem => {
                let power = b.known(emit.ctx).ok_or("expected a constant power of two here")?;
                let mask = Wide::constant(emit, power - 1);
                let exponent = emit.index(power.ilog2().into());
                match operator {
                    Operator::Div => a.shift(emit, UShr, exponent),
                    _ => a.bitwise(emit, And, mask),
                }
            }
            _ => return Ok(Operand::bool(a.compare(emit, operator, b, signed))),
        };
        Ok(result.operand(&lhs.ty))
    }

    /// Whether dividing by `divisor` is a 128-bit division, and not just a shift.
    pub(super) fn needs_long_division(&mut self, divisor: &Operand) -> Outcome<bool> {
        if !divisor.ty.is_wide_integer() {
            return Ok(false);
        }
        let is_shift = self.wide(divisor)?.known(self.emit.ctx).is_some_and(u128::is_power_of_two);
        Ok(divisor.ty.is_signed() || !is_shift)
    }
}
