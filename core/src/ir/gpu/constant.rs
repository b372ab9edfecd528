//! Values that are known, or that do not matter.

use crate::ir::{Interval, Scalar, declare::prelude::*, size_in_memory};

/// A scalar's bits, zero-extended.
#[pliron_attr(name = "gpu.bits", format = "$0", verifier = "succ")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BitsAttr(pub u64);

impl From<BitsAttr> for u64 {
    fn from(bits: BitsAttr) -> Self {
        bits.0
    }
}

/// A scalar, given by its bits so that every NaN and subnormal survives.
#[pliron_op(
    name = "gpu.constant",
    format = "attr($gpu_constant_bits, $BitsAttr) ` : ` type($0)",
    interfaces = [NOpdsInterface<0>, OneResultInterface],
    attributes = (gpu_constant_bits: BitsAttr),
)]
pub struct ConstantOp;

impl ConstantOp {
    /// The scalar of type `ty` with these bits.
    pub fn new(ctx: &mut Context, ty: Scalar, bits: u64) -> Self {
        let op: Self = create(ctx, vec![ty.get(ctx)], vec![]);
        op.set_attr_gpu_constant_bits(ctx, BitsAttr(bits));
        op
    }

    attribute!(bits: u64 = get_attr_gpu_constant_bits);
}

impl Verify for ConstantOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let both = Scalar::of(ctx, self.result(ctx)).zip(self.get_attr_gpu_constant_bits(ctx));
        let fits = both.is_some_and(|(ty, bits)| bits.0 <= ty.mask());
        require(ctx, self, fits, "needs a scalar type, and bits that fit it")
    }
}

#[op_interface_impl]
impl InferInterval for ConstantOp {
    fn interval(&self, ctx: &Context, _: &[Interval]) -> Option<Interval> {
        Some(Interval::exactly(self.bits(ctx)))
    }
}

/// The bits of `value`, if it is a constant.
pub fn constant_bits(ctx: &Context, value: Value) -> Option<u64> {
    defined_by::<ConstantOp>(ctx, value).map(|op| op.bits(ctx))
}

/// A value that the program never looks at, such as a field of an enum's other variant.
#[pliron_op(
    name = "gpu.undefined",
    format = "`: ` type($0)",
    interfaces = [NOpdsInterface<0>, OneResultInterface],
)]
pub struct UndefinedOp;

impl UndefinedOp {
    /// Some value of type `ty`.
    pub fn new(ctx: &mut Context, ty: TypeHandle) -> Self {
        create(ctx, vec![ty], vec![])
    }
}

impl Verify for UndefinedOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let is_value = size_in_memory(ctx, self.result(ctx)).is_some();
        require(ctx, self, is_value, "needs a type that a value can have")
    }
}

pure!(ConstantOp, UndefinedOp);

known_bits!(ConstantOp => |op, ctx, _| Bits::uniform(ConstantOp::bits(op, ctx)));
