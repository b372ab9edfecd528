//! Pointer arithmetic and casts, and what a kernel promises or requires of a pointer.

use super::{Binary, BinaryOp, constant_bits};
use crate::ir::{AddressSpace, Emitter, IndexAttr, PointerType, Scalar, declare::prelude::*};

/// Moves a pointer by an `i64` number of bytes.
#[pliron_op(
    name = "gpu.offset",
    format = "$0 `, ` $1 ` : ` type($0)",
    interfaces = [NOpdsInterface<2>, OneResultInterface],
)]
pub struct OffsetOp;

impl OffsetOp {
    /// The address `bytes` past `ptr`.
    pub fn new(ctx: &mut Context, ptr: Value, bytes: Value) -> Self {
        let space = AddressSpace::of(ctx, ptr).unwrap_or(AddressSpace::Generic);
        create(ctx, vec![space.pointer(ctx)], vec![ptr, bytes])
    }

    operands!(0 => ptr, 1 => bytes);

    /// Splits `ptr` into a base and a constant number of bytes.
    pub fn split(ctx: &Context, ptr: Value) -> (Value, u64) {
        defined_by::<Self>(ctx, ptr)
            .and_then(|op| Some((op.ptr(ctx), constant_bits(ctx, op.bytes(ctx))?)))
            .unwrap_or((ptr, 0))
    }
}

impl Verify for OffsetOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let space = AddressSpace::of(ctx, self.ptr(ctx));
        let kept = space.is_some() && space == AddressSpace::of(ctx, self.result(ctx));
        require(ctx, self, kept, "needs a pointer, and gives one in the same address space")?;
        let is_i64 = Scalar::of(ctx, self.bytes(ctx)) == Some(Scalar::I64);
        require(ctx, self, is_i64, "needs an i64 number of bytes")
    }
}

#[op_interface_impl]
impl Simplify for OffsetOp {
    /// Gathers the constant parts in the outermost offset, where they cost nothing.
    fn simplify(&self, emit: &mut Emitter) -> Option<Value> {
        let ptr = self.ptr(emit.ctx);
        let bytes = self.bytes(emit.ctx);
        let (base, inner) = Self::split(emit.ctx, ptr);
        let (varying, outer) = match constant_bits(emit.ctx, bytes) {
            Some(0) if ptr.get_type(emit.ctx) == self.result_type(emit.ctx) => return Some(ptr),
            Some(outer) if base != ptr => {
                return Some(emit.offset_by(base, inner.wrapping_add(outer)));
            }
            Some(_) => return None,
            None => BinaryOp::with_constant(emit.ctx, bytes, Binary::Add).unwrap_or((bytes, 0)),
        };
        (base != ptr || varying != bytes).then(|| {
            let moved = emit.offset(base, varying);
            emit.offset_by(moved, inner.wrapping_add(outer))
        })
    }
}

/// Changes a pointer's pointee, or makes it generic. It points to the same place.
#[pliron_op(
    name = "gpu.pointer_cast",
    format = "$0 ` : ` type($0)",
    interfaces = [NOpdsInterface<1>, OneResultInterface],
)]
pub struct PointerCastOp;

impl PointerCastOp {
    /// `ptr` as a pointer of type `to`.
    pub fn new(ctx: &mut Context, ptr: Value, to: TypeHandle) -> Self {
        create(ctx, vec![to], vec![ptr])
    }

    operands!(0 => ptr);
}

impl Verify for PointerCastOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let spaces =
            AddressSpace::of(ctx, self.ptr(ctx)).zip(AddressSpace::of(ctx, self.result(ctx)));
        let allowed = spaces.is_some_and(|(from, to)| from == to || to == AddressSpace::Generic);
        require(ctx, self, allowed, "keeps a pointer's address space, or makes it generic")
    }
}

#[op_interface_impl]
impl Simplify for PointerCastOp {
    fn simplify(&self, emit: &mut Emitter) -> Option<Value> {
        let ptr = self.ptr(emit.ctx);
        let to = self.result_type(emit.ctx);
        if ptr.get_type(emit.ctx) == to {
            return Some(ptr);
        }
        let source = defined_by::<Self>(emit.ctx, ptr)?.ptr(emit.ctx);
        let PointerType { space, pointee } = type_as(emit.ctx, to)?;
        Some(emit.pointer_cast(source, space, pointee))
    }
}

/// A pointer as an `i64`. Only its low bits, which give its alignment, have a meaning.
#[pliron_op(
    name = "gpu.address",
    format = "$0 ` : ` type($0)",
    interfaces = [NOpdsInterface<1>, OneResultInterface],
)]
pub struct AddressOp;

impl AddressOp {
    /// The address of `ptr`.
    pub fn new(ctx: &mut Context, ptr: Value) -> Self {
        create(ctx, vec![Scalar::I64.get(ctx)], vec![ptr])
    }

    operands!(0 => ptr);
}

impl Verify for AddressOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let typed = AddressSpace::of(ctx, self.ptr(ctx)).is_some()
            && Scalar::of(ctx, self.result(ctx)) == Some(Scalar::I64);
        require(ctx, self, typed, "turns a pointer into an i64")
    }
}

/// The generic address of a pointer, as an `i64`. It tells any two places apart.
#[pliron_op(
    name = "gpu.pointer_to_integer",
    format = "$0 ` : ` type($0)",
    interfaces = [NOpdsInterface<1>, OneResultInterface],
)]
pub struct PointerToIntegerOp;

impl PointerToIntegerOp {
    /// The generic address of `ptr`.
    pub fn new(ctx: &mut Context, ptr: Value) -> Self {
        create(ctx, vec![Scalar::I64.get(ctx)], vec![ptr])
    }

    operands!(0 => ptr);
}

impl Verify for PointerToIntegerOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let typed = AddressSpace::of(ctx, self.ptr(ctx)).is_some()
            && all_are(ctx, &[self.result(ctx)], Scalar::I64);
        require(ctx, self, typed, "turns a pointer into an i64")
    }
}

#[op_interface_impl]
impl Simplify for PointerToIntegerOp {
    /// Makes offsets into additions, so that the distance between two pointers can fold.
    fn simplify(&self, emit: &mut Emitter) -> Option<Value> {
        let ptr = self.ptr(emit.ctx);
        if let Some(made) = defined_by::<IntegerToPointerOp>(emit.ctx, ptr) {
            return Some(made.address(emit.ctx));
        }
        if let Some(cast) = defined_by::<PointerCastOp>(emit.ctx, ptr) {
            return Some(emit.pointer_to_integer(cast.ptr(emit.ctx)));
        }
        let moved = defined_by::<OffsetOp>(emit.ctx, ptr)?;
        let base = emit.pointer_to_integer(moved.ptr(emit.ctx));
        Some(emit.binary(Binary::Add, base, moved.bytes(emit.ctx)))
    }
}

/// The generic pointer with an `i64` for its address. It may point into any memory.
#[pliron_op(
    name = "gpu.integer_to_pointer",
    format = "$0 ` : ` type($0)",
    interfaces = [NOpdsInterface<1>, OneResultInterface],
)]
pub struct IntegerToPointerOp;

impl IntegerToPointerOp {
    /// The pointer to `address`.
    pub fn new(ctx: &mut Context, address: Value) -> Self {
        create(ctx, vec![AddressSpace::Generic.pointer(ctx)], vec![address])
    }

    operands!(0 => address);
}

impl Verify for IntegerToPointerOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let typed = all_are(ctx, &[self.address(ctx)], Scalar::I64)
            && AddressSpace::of(ctx, self.result(ctx)) == Some(AddressSpace::Generic);
        require(ctx, self, typed, "turns an i64 into a generic pointer")
    }
}

/// Gives its pointer back, with the promise that the address is a multiple of some power of two.
#[pliron_op(
    name = "gpu.assume_aligned",
    format = "$0 `, ` attr($gpu_assume_aligned_bytes, $IndexAttr) ` : ` type($0)",
    interfaces = [NOpdsInterface<1>, OneResultInterface, UniformOpInterface],
    attributes = (gpu_assume_aligned_bytes: IndexAttr),
)]
pub struct AssumeAlignedOp;

impl AssumeAlignedOp {
    /// `ptr`, which is a multiple of `bytes`.
    pub fn new(ctx: &mut Context, ptr: Value, bytes: usize) -> Self {
        let space = AddressSpace::of(ctx, ptr).unwrap_or(AddressSpace::Generic);
        let op: Self = create(ctx, vec![space.pointer(ctx)], vec![ptr]);
        op.set_attr_gpu_assume_aligned_bytes(ctx, bytes.into());
        op
    }

    operands!(0 => ptr);
    attribute!(bytes: usize = get_attr_gpu_assume_aligned_bytes);
}

impl Verify for AssumeAlignedOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let space = AddressSpace::of(ctx, self.ptr(ctx));
        let kept = space.is_some() && space == AddressSpace::of(ctx, self.result(ctx));
        require(ctx, self, kept, "needs a pointer, and gives one in the same address space")?;
        let bytes = self.get_attr_gpu_assume_aligned_bytes(ctx);
        let is_alignment = bytes.is_some_and(|bytes| bytes.0.is_power_of_two());
        require(ctx, self, is_alignment, "needs a power of two")
    }
}

// It is not speculatable: the promise may rest on a branch before it.
effects!(AssumeAlignedOp, side_effects: false, memory: |_, _| vec![]);
known_bits!(AssumeAlignedOp => |op, ctx, operands| {
    operands[0].map(|mask| mask & Bits::aligned(op.bytes(ctx) as u64).ones)
});

/// Narrows a pointer to the address space of its result. The kernel does not compile unless the
/// passes find that it points there.
#[pliron_op(
    name = "gpu.require_space",
    format = "$0 ` : ` type($0)",
    interfaces = [NOpdsInterface<1>, OneResultInterface],
)]
pub struct RequireSpaceOp;

impl RequireSpaceOp {
    /// `ptr`, which must be known to point into `space`.
    pub fn new(ctx: &mut Context, ptr: Value, space: AddressSpace) -> Self {
        create(ctx, vec![space.pointer(ctx)], vec![ptr])
    }

    operands!(0 => ptr);
}

impl Verify for RequireSpaceOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let typed = AddressSpace::of(ctx, self.ptr(ctx)).is_some()
            && AddressSpace::of(ctx, self.result(ctx))
                .is_some_and(|to| to != AddressSpace::Generic);
        require(ctx, self, typed, "needs a pointer, and gives one that is not generic")
    }
}

#[op_interface_impl]
impl Simplify for RequireSpaceOp {
    fn simplify(&self, emit: &mut Emitter) -> Option<Value> {
        let ptr = self.ptr(emit.ctx);
        (ptr.get_type(emit.ctx) == self.result_type(emit.ctx)).then_some(ptr)
    }
}

/// Whether a pointer is to the thread's own, local memory.
#[pliron_op(
    name = "gpu.is_local",
    format = "$0 ` : ` type($0)",
    interfaces = [NOpdsInterface<1>, OneResultInterface],
)]
pub struct IsLocalOp;

impl IsLocalOp {
    /// The test of `ptr`.
    pub fn new(ctx: &mut Context, ptr: Value) -> Self {
        create(ctx, vec![Scalar::I1.get(ctx)], vec![ptr])
    }

    operands!(0 => ptr);
}

impl Verify for IsLocalOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let typed = AddressSpace::of(ctx, self.ptr(ctx)).is_some()
            && all_are(ctx, &[self.result(ctx)], Scalar::I1);
        require(ctx, self, typed, "needs a pointer, and gives an i1")
    }
}

#[op_interface_impl]
impl Simplify for IsLocalOp {
    fn simplify(&self, emit: &mut Emitter) -> Option<Value> {
        let ctx = &*emit.ctx;
        let ptr = self.ptr(emit.ctx);
        let source = defined_by::<PointerCastOp>(ctx, ptr).map_or(ptr, |cast| cast.ptr(ctx));
        let space =
            AddressSpace::of(ctx, source).filter(|&space| space != AddressSpace::Generic)?;
        Some(emit.bool(space == AddressSpace::Local))
    }
}

pure!(OffsetOp, PointerCastOp, AddressOp, RequireSpaceOp, IsLocalOp);
pure!(PointerToIntegerOp, IntegerToPointerOp);

known_bits!(OffsetOp => |_, _, operands| operands[0].plus(operands[1]));
known_bits!(PointerCastOp, AddressOp => |_, _, operands| operands[0]);
