//! Scalars, pointers and arrays, and the attributes that several dialects use.

pub use pliron::builtin::attributes::BoolAttr;
use pliron::{
    builtin::types::{BF16Type, FP16Type, FP32Type, FP64Type, IntegerType, Signedness},
    derive::{format, pliron_attr, pliron_type},
};
use serde::{Deserialize, Serialize};

use super::base::*;

/// One of pliron's built-in number types. Integers have no sign: ops choose how to read them.
#[format]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Scalar {
    I1,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

impl Scalar {
    /// The scalar that `ty` is, if it is one.
    pub fn of(ctx: &Context, ty: impl Typed) -> Option<Self> {
        let ty = ty.get_type(ctx).deref(ctx);
        if let Some(integer) = ty.downcast_ref::<IntegerType>() {
            return Self::integer(integer.width()).filter(|_| integer.is_signless());
        }
        (ty.is::<FP32Type>().then_some(Self::F32))
            .or_else(|| ty.is::<FP64Type>().then_some(Self::F64))
            .or_else(|| ty.is::<BF16Type>().then_some(Self::BF16))
            .or_else(|| ty.is::<FP16Type>().then_some(Self::F16))
    }

    /// The type of a value that a verifier requires to be a scalar.
    pub fn expect(ctx: &Context, value: Value) -> Self {
        Self::of(ctx, value).expect("a verified op's value is a scalar")
    }

    /// The integer of this many bits.
    pub fn integer(bits: u32) -> Option<Self> {
        [Self::I1, Self::I8, Self::I16, Self::I32, Self::I64].into_iter().find(|s| s.bits() == bits)
    }

    /// The IR type.
    pub fn get(self, ctx: &Context) -> TypeHandle {
        match self {
            Self::F16 => FP16Type::get(ctx).into(),
            Self::BF16 => BF16Type::get(ctx).into(),
            Self::F32 => FP32Type::get(ctx).into(),
            Self::F64 => FP64Type::get(ctx).into(),
            Self::I1 | Self::I8 | Self::I16 | Self::I32 | Self::I64 => {
                IntegerType::get(ctx, self.bits(), Signedness::Signless).into()
            }
        }
    }

    /// The number of bits in a value.
    pub const fn bits(self) -> u32 {
        match self {
            Self::I1 => 1,
            Self::I8 => 8,
            Self::I16 | Self::F16 | Self::BF16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
        }
    }

    /// The size in memory, which is also the alignment.
    pub const fn bytes(self) -> u64 {
        self.bits().div_ceil(8) as u64
    }

    /// Whether this is an integer, `I1` included.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I1 | Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is a float that has arithmetic. The 16-bit ones are only stored and cast.
    pub const fn is_wide_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// All of a value's bits, set.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// `bits`, read as a signed integer of this width.
    pub const fn signed(self, bits: u64) -> i64 {
        ((bits << (64 - self.bits())) as i64) >> (64 - self.bits())
    }

    /// The integer as wide as this.
    pub fn as_integer(self) -> Self {
        Self::integer(self.bits()).expect("every scalar is as wide as some integer")
    }
}

/// Where a pointer points.
#[format]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AddressSpace {
    /// Any of the others, decided at run time.
    Generic,
    /// Device memory, seen by the whole grid.
    Global,
    /// A block's shared memory.
    Shared,
    /// A thread's own memory.
    Local,
}

/// An address. Only the ops that take a whole matrix or array by pointer need a pointee.
#[pliron_type(
    name = "gpu.ptr",
    format = "`<` $space opt($pointee, delimiters(`(`, `)`)) `>`",
    verifier = "succ",
    generate_get = true
)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PointerType {
    /// Where it points.
    pub space: AddressSpace,
    /// What it points to.
    pub pointee: Option<TypeHandle>,
}

impl AddressSpace {
    /// The type of a pointer into this space, with no pointee.
    pub fn pointer(self, ctx: &Context) -> TypeHandle {
        PointerType::get(ctx, self, None).into()
    }

    /// The space of `ty`, if it is a pointer.
    pub fn of(ctx: &Context, ty: impl Typed) -> Option<Self> {
        type_as::<PointerType>(ctx, ty).map(|pointer| pointer.space)
    }
}

/// What `pointer` points to, if that is declared and is a `T`.
pub fn pointee<T: pliron::r#type::Type + Clone>(ctx: &Context, pointer: Value) -> Option<T> {
    type_as(ctx, type_as::<PointerType>(ctx, pointer)?.pointee?)
}

/// Consecutive scalars in memory. It is only ever a pointee.
#[pliron_type(
    name = "gpu.array",
    format = "`<` $element `, ` $len `>`",
    verifier = "succ",
    generate_get = true
)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ArrayType {
    /// The type of each element.
    pub element: Scalar,
    /// The number of elements.
    pub len: usize,
}

/// The bytes that a loaded or stored value takes, or `None` if `ty` cannot be in memory.
pub fn size_in_memory(ctx: &Context, ty: impl Typed) -> Option<u64> {
    // The size of a pointer, and of each part of a layout, view or buffer.
    const WORD_BYTES: u64 = 8;
    let ty = ty.get_type(ctx);
    (Scalar::of(ctx, ty).map(Scalar::bytes))
        .or_else(|| AddressSpace::of(ctx, ty).map(|_| WORD_BYTES))
        // A tile is only ever in a variable on its way to being a value, so any size will do.
        .or_else(|| type_as::<super::TileType>(ctx, ty).map(|_| WORD_BYTES))
        .or_else(|| super::component_count(ctx, ty).map(|count| WORD_BYTES * count as u64))
}

/// A count, size or position that is known when the kernel is compiled.
#[pliron_attr(name = "gpu.index", format = "$0", verifier = "succ")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IndexAttr(pub usize);

impl From<usize> for IndexAttr {
    fn from(index: usize) -> Self {
        Self(index)
    }
}

impl From<IndexAttr> for usize {
    fn from(index: IndexAttr) -> Self {
        index.0
    }
}
