//! The PTX instructions that we emit.

use std::fmt;

use pliron::derive::{format, pliron_attr};
use warpweft_core::ir::{AddressSpace, Axis, Scalar, ShuffleMode};

/// An instruction's type suffix.
#[format]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Pred,
    B16,
    B32,
    B64,
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Self::Pred => 1,
            Self::U8 | Self::S8 => 8,
            Self::B16 | Self::U16 | Self::S16 | Self::F16 | Self::Bf16 => 16,
            Self::B32 | Self::U32 | Self::S32 | Self::F32 => 32,
            Self::B64 | Self::U64 | Self::S64 | Self::F64 => 64,
        }
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// The width of the register that holds one. Narrow integers are in 32 bits, as PTX allows for
    /// `ld`, `st` and `cvt`.
    pub fn register_bits(self) -> u32 {
        match self {
            Self::U8 | Self::S8 | Self::U16 | Self::S16 => 32,
            _ => self.bits(),
        }
    }

    /// The untyped suffix for a register of this width.
    pub fn untyped(bits: u32) -> Self {
        match bits {
            1 => Self::Pred,
            16 => Self::B16,
            32 => Self::B32,
            _ => Self::B64,
        }
    }

    /// The suffix for values of `scalar` as they are in memory.
    pub fn of(scalar: Scalar, signed: bool) -> Self {
        match (scalar, signed) {
            (Scalar::I1 | Scalar::I8, false) => Self::U8,
            (Scalar::I1 | Scalar::I8, true) => Self::S8,
            (Scalar::I16, false) => Self::U16,
            (Scalar::I16, true) => Self::S16,
            (Scalar::I32, false) => Self::U32,
            (Scalar::I32, true) => Self::S32,
            (Scalar::I64, false) => Self::U64,
            (Scalar::I64, true) => Self::S64,
            (Scalar::F16, _) => Self::F16,
            (Scalar::BF16, _) => Self::Bf16,
            (Scalar::F32, _) => Self::F32,
            (Scalar::F64, _) => Self::F64,
        }
    }
}

/// An instruction that computes a register from others, in each lane by itself.
#[format]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    MulHi,
    Div,
    Rem,
    Min,
    Max,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Sqrt,
    Fma,
    Popc,
    Clz,
    Brev,
}

/// A function that the hardware approximates on `f32`.
#[format]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Approximation {
    Ex2,
    Lg2,
    Sin,
    Cos,
    Tanh,
    Rcp,
    Rsqrt,
}

#[format]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Eq,
    Ne,
    /// Unequal, or either is a NaN.
    Neu,
    Lt,
    Le,
}

#[format]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// The conversion needs none.
    Exact,
    /// To the nearest float.
    Rn,
    /// To the nearest integer, towards zero, down, and up.
    Rni,
    Rzi,
    Rmi,
    Rpi,
}

/// A value that `mov` can read without an operand.
#[format]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    Tid(Axis),
    Ctaid(Axis),
    Nctaid(Axis),
    Laneid,
    /// The address of the kernel's shared memory, local memory or constant tables.
    Base(AddressSpace),
}

/// An address operand is a register plus the displacement that the instruction holds.
#[pliron_attr(name = "ptx.opcode", format, verifier = "succ")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Instruction {
    Mov(Type),
    Read(Special),
    /// Loads the parameter at this position.
    #[format("`(` $0 `, ` $1 `)`")]
    Parameter(Type, u32),
    #[format("`(` $0 `, ` $1 `)`")]
    Compute(Arithmetic, Type),
    Approximate(Approximation),
    #[format("`(` $0 `, ` $1 `)`")]
    Setp(Test, Type),
    /// Its operands are the two choices, then the predicate.
    Selp(Type),
    /// To the first type, from the second.
    #[format("`(` $0 `, ` $1 `, ` $2 `)`")]
    Cvt(Rounding, Type, Type),
    /// Makes an address in this space generic.
    Cvta(AddressSpace),
    #[format("`(` $0 `, ` $1 `, ` $2 `)`")]
    Load(AddressSpace, Type, i32),
    #[format("`(` $0 `, ` $1 `, ` $2 `)`")]
    Store(AddressSpace, Type, i32),
    /// The next three are on 64 bits of global memory.
    LoadVolatile(i32),
    AtomicCompareSwap(i32),
    AtomicAdd(i32),
    FenceSystem,
    Barrier,
    Shuffle(ShuffleMode),
    /// The mask of the warp's lanes that have not exited and whose predicate holds.
    Ballot,
    /// With the displacements of the target and the source.
    #[format("`(` $0 `, ` $1 `)`")]
    CopyAsync(i32, i32),
    CommitGroup,
    WaitGroup(u32),
    /// With the number of matrices, whether they are transposed, and the displacement.
    #[format("`(` $0 `, ` $1 `, ` $2 `)`")]
    LdMatrix(u32, bool, i32),
    /// `m16n8k16`, on factors of this type.
    Mma(Type),
}

/// The width of an address in `space`.
pub fn address_bits(space: AddressSpace) -> u32 {
    if space == AddressSpace::Shared { 32 } else { 64 }
}

impl Instruction {
    /// The width of the register for each operand, and for each result.
    pub fn signature(self) -> (Vec<u32>, Vec<u32>) {
        use Arithmetic::*;
        let width = Type::register_bits;
        match self {
            Self::Read(Special::Base(space)) => (vec![], vec![address_bits(space)]),
            Self::Read(_) => (vec![], vec![32]),
            Self::Parameter(ty, _) => (vec![], vec![width(ty)]),
            Self::Mov(ty) | Self::Compute(Sqrt | Brev, ty) => (vec![width(ty)], vec![width(ty)]),
            Self::Compute(Popc | Clz, ty) => (vec![width(ty)], vec![32]),
            Self::Compute(Shl | Shr, ty) => (vec![width(ty), 32], vec![width(ty)]),
            Self::Compute(Fma, ty) => (vec![width(ty); 3], vec![width(ty)]),
            Self::Compute(_, ty) => (vec![width(ty); 2], vec![width(ty)]),
            Self::Approximate(_) => (vec![32], vec![32]),
            Self::Setp(_, ty) => (vec![width(ty); 2], vec![1]),
            Self::Selp(ty) => (vec![width(ty), width(ty), 1], vec![width(ty)]),
            Self::Cvt(_, to, from) => (vec![width(from)], vec![width(to)]),
            Self::Cvta(_) => (vec![64], vec![64]),
            Self::Load(space, ty, _) => (vec![address_bits(space)], vec![width(ty)]),
            Self::Store(space, ty, _) => (vec![address_bits(space), width(ty)], vec![]),
            Self::LoadVolatile(_) => (vec![64], vec![64]),
            Self::AtomicCompareSwap(_) => (vec![64; 3], vec![64]),
            Self::AtomicAdd(_) => (vec![64; 2], vec![64]),
            Self::FenceSystem | Self::Barrier | Self::CommitGroup | Self::WaitGroup(_) => {
                (vec![], vec![])
            }
            Self::Shuffle(_) => (vec![32; 2], vec![32]),
            Self::Ballot => (vec![1], vec![32]),
            Self::CopyAsync(..) => (vec![32, 64, 32], vec![]),
            Self::LdMatrix(count, ..) => (vec![32], vec![32; count.min(4) as usize]),
            Self::Mma(_) => (vec![32; 10], vec![32; 4]),
        }
    }

    /// Whether every lane of the warp that has not exited executes it at once.
    pub fn is_warp_wide(self) -> bool {
        matches!(self, Self::Shuffle(_) | Self::Ballot | Self::LdMatrix(..) | Self::Mma(_))
    }
}

/// Prints each of these as the lower-case name of its variant.
macro_rules! display_in_lower_case {
    ($($ty:ty),*) => {$(
        impl fmt::Display for $ty {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&format!("{self:?}").to_lowercase())
            }
        }
    )*};
}

display_in_lower_case!(Type, Test, Rounding, Arithmetic, Approximation);
