//! Comparing scalars, and choosing by the outcome.

use super::{Binary, BinaryOp, Cast, CastOp, constant_bits, widen};
use crate::ir::{Emitter, Interval, Scalar, bits::upwards, declare::prelude::*, size_in_memory};

/// What a [`CompareOp`] asks. `U` reads integers as unsigned and `S` as signed. `F` is for floats,
/// and only `FNe` holds of a NaN.
#[pliron_attr(name = "gpu.comparison", format, verifier = "succ")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Comparison {
    Eq,
    Ne,
    ULt,
    ULe,
    SLt,
    SLe,
    FEq,
    FNe,
    FLt,
    FLe,
}

impl Comparison {
    pub(crate) fn holds(self, ty: Scalar, a: u64, b: u64) -> bool {
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::ULt => a < b,
            Self::ULe => a <= b,
            Self::SLt => ty.signed(a) < ty.signed(b),
            Self::SLe => ty.signed(a) <= ty.signed(b),
            Self::FEq => widen(ty, a) == widen(ty, b),
            Self::FNe => widen(ty, a) != widen(ty, b),
            Self::FLt => widen(ty, a) < widen(ty, b),
            Self::FLe => widen(ty, a) <= widen(ty, b),
        }
    }

    fn is_float(self) -> bool {
        matches!(self, Self::FEq | Self::FNe | Self::FLt | Self::FLe)
    }

    /// The comparison of the swapped operands that holds exactly when this one does not.
    pub fn opposite(self) -> Option<Self> {
        use Comparison::*;
        match self {
            Eq => Some(Ne),
            Ne => Some(Eq),
            ULt => Some(ULe),
            ULe => Some(ULt),
            SLt => Some(SLe),
            SLe => Some(SLt),
            FEq => Some(FNe),
            FNe => Some(FEq),
            FLt | FLe => None,
        }
    }
}

/// Compares two scalars of one type, giving an `i1`.
#[pliron_op(
    name = "gpu.compare",
    format = "attr($gpu_compare_kind, $Comparison) ` ` $0 `, ` $1 ` : ` type($0)",
    interfaces = [NOpdsInterface<2>, OneResultInterface],
    attributes = (gpu_compare_kind: Comparison),
)]
pub struct CompareOp;

impl CompareOp {
    /// Whether `kind` holds of `lhs` and `rhs`.
    pub fn new(ctx: &mut Context, kind: Comparison, lhs: Value, rhs: Value) -> Self {
        let op: Self = create(ctx, vec![Scalar::I1.get(ctx)], vec![lhs, rhs]);
        op.set_attr_gpu_compare_kind(ctx, kind);
        op
    }

    operands!(0 => lhs, 1 => rhs);
    attribute!(kind: Comparison = get_attr_gpu_compare_kind);
}

impl Verify for CompareOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let ty = self.lhs(ctx).get_type(ctx);
        require(ctx, self, self.rhs(ctx).get_type(ctx) == ty, "needs operands of one type")?;
        require(ctx, self, Scalar::of(ctx, self.result(ctx)) == Some(Scalar::I1), "gives an i1")?;
        let both = self.get_attr_gpu_compare_kind(ctx).zip(Scalar::of(ctx, ty));
        let defined = both.is_some_and(|(kind, ty)| {
            if kind.is_float() { ty.is_wide_float() } else { ty.is_integer() && ty != Scalar::I1 }
        });
        require(ctx, self, defined, "needs a kind that is defined for its operands")
    }
}

#[op_interface_impl]
impl Evaluate for CompareOp {
    fn evaluate(&self, ctx: &Context, operands: &[u64]) -> Option<u64> {
        let ty = Scalar::expect(ctx, self.lhs(ctx));
        Some(self.kind(ctx).holds(ty, operands[0], operands[1]).into())
    }
}

#[op_interface_impl]
impl Simplify for CompareOp {
    fn simplify(&self, emit: &mut Emitter) -> Option<Value> {
        use Comparison::*;
        let kind = self.kind(emit.ctx);
        let lhs = self.lhs(emit.ctx);
        let rhs = self.rhs(emit.ctx);
        if matches!(kind, Eq | Ne)
            && constant_bits(emit.ctx, rhs) == Some(0)
            && is_clamped_above_zero(emit.ctx, lhs)
        {
            return Some(emit.bool(kind == Ne));
        }
        (lhs == rhs && !kind.is_float()).then(|| emit.bool(matches!(kind, Eq | ULe | SLe)))
    }
}

/// Whether `value` is like `count.max(1)`. Range analysis would find that too, but only after the
/// code for a count of zero had been built.
fn is_clamped_above_zero(ctx: &Context, value: Value) -> bool {
    let widened = defined_by::<CastOp>(ctx, value).filter(|cast| {
        let (from, to) = cast.types(ctx);
        cast.kind(ctx) == Cast::Unsigned
            && from.is_integer()
            && to.is_integer()
            && from.bits() < to.bits()
    });
    let value = widened.map_or(value, |cast| cast.operand(ctx, 0));
    BinaryOp::with_constant(ctx, value, Binary::UMax).is_some_and(|(_, least)| least > 0)
}

#[op_interface_impl]
impl InferInterval for CompareOp {
    fn interval(&self, ctx: &Context, operands: &[Interval]) -> Option<Interval> {
        use Comparison::*;
        let a = operands[0];
        let b = operands[1];
        let non_negative = a.high.max(b.high) <= Scalar::expect(ctx, self.lhs(ctx)).mask() >> 1;
        let same = a == b && a.single().is_some();
        let apart = a.intersection(b).is_none();
        let (always, never) = match self.kind(ctx) {
            SLt | SLe if !non_negative => return None,
            Eq => (same, apart),
            Ne => (apart, same),
            ULt | SLt => (a.high < b.low, a.low >= b.high),
            ULe | SLe => (a.high <= b.low, a.low > b.high),
            FEq | FNe | FLt | FLe => return None,
        };
        Some(Interval::new(always.into(), (!never).into()))
    }
}

/// One of two values, by an `i1`.
#[pliron_op(
    name = "gpu.select",
    format = "$0 `, ` $1 `, ` $2 ` : ` type($0)",
    interfaces = [NOpdsInterface<3>, OneResultInterface],
)]
pub struct SelectOp;

impl SelectOp {
    /// `if condition { if_true } else { if_false }`.
    pub fn new(ctx: &mut Context, condition: Value, if_true: Value, if_false: Value) -> Self {
        create(ctx, vec![if_true.get_type(ctx)], vec![condition, if_true, if_false])
    }

    operands!(0 => condition, 1 => if_true, 2 => if_false);
}

impl Verify for SelectOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let is_bool = Scalar::of(ctx, self.condition(ctx)) == Some(Scalar::I1);
        require(ctx, self, is_bool, "needs an i1 condition")?;
        let ty = self.result_type(ctx);
        let same = self.operands(ctx)[1..].iter().all(|choice| choice.get_type(ctx) == ty);
        let same = same && size_in_memory(ctx, ty).is_some();
        require(ctx, self, same, "needs choices of its result's type")
    }
}

#[op_interface_impl]
impl Evaluate for SelectOp {
    fn evaluate(&self, _: &Context, operands: &[u64]) -> Option<u64> {
        Some(if operands[0] == 1 { operands[1] } else { operands[2] })
    }
}

#[op_interface_impl]
impl Simplify for SelectOp {
    fn simplify(&self, emit: &mut Emitter) -> Option<Value> {
        let if_true = self.if_true(emit.ctx);
        let if_false = self.if_false(emit.ctx);
        match constant_bits(emit.ctx, self.condition(emit.ctx)) {
            Some(condition) => Some(if condition == 1 { if_true } else { if_false }),
            None if if_true == if_false => Some(if_true),
            None if Scalar::of(emit.ctx, if_true) == Some(Scalar::I1) => {
                let condition = self.condition(emit.ctx);
                match (constant_bits(emit.ctx, if_true), constant_bits(emit.ctx, if_false)) {
                    (_, Some(0)) => Some(emit.binary(Binary::And, condition, if_true)),
                    (Some(1), _) => Some(emit.binary(Binary::Or, condition, if_false)),
                    _ => None,
                }
            }
            None => None,
        }
    }
}

#[op_interface_impl]
impl InferInterval for SelectOp {
    fn interval(&self, _: &Context, operands: &[Interval]) -> Option<Interval> {
        Some(operands[1].union(operands[2]))
    }
}

pure!(CompareOp, SelectOp);

known_bits!(SelectOp => |_, _, operands| {
    let either = operands[1].union(operands[2]);
    if operands[0].varies() { Bits::within(either.ones, true) } else { either }
});

known_bits!(CompareOp => |op, ctx, operands| op.known_bits(ctx, operands[0], operands[1]));

impl CompareOp {
    /// Threads that disagree on the operands may still agree on the outcome. Values that differ
    /// only below some bit are all on one side of a multiple of that bit, so a warp agrees on
    /// `thread_idx < 64`.
    fn known_bits(&self, ctx: &Context, lhs: Bits, rhs: Bits) -> Bits {
        use Comparison::*;
        let is_on_one_side =
            |value: Bits, limit: Bits| !limit.varies() && value.varying & upwards(limit.ones) == 0;
        // `c < x` has its boundary at `c + 1`, and so has `x <= c`.
        let is_on_one_side_of_next = |value: Bits, limit: Value| {
            constant_bits(ctx, limit)
                .is_some_and(|limit| is_on_one_side(value, Bits::uniform(limit.wrapping_add(1))))
        };
        let is_uniform = match self.kind(ctx) {
            ULt | SLt => is_on_one_side(lhs, rhs) || is_on_one_side_of_next(rhs, self.lhs(ctx)),
            ULe | SLe => is_on_one_side(rhs, lhs) || is_on_one_side_of_next(lhs, self.rhs(ctx)),
            Eq | Ne | FEq | FNe | FLt | FLe => false,
        };
        // A varying sign puts values on both sides of zero, which is a multiple of everything.
        let below_sign = Scalar::expect(ctx, self.lhs(ctx)).mask() >> 1;
        let keeps_its_sign = lhs.union(rhs).varying <= below_sign;
        Bits::within(1, !(is_uniform && keeps_its_sign))
    }
}
