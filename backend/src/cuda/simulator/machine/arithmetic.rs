//! PTX's arithmetic, on all lanes at once. It shares nothing with constant folding, so that the two
//! check each other.

use half::{bf16, f16};
use warpweft_core::{
    ir::Packed,
    library::pair::{Half, Pair},
};

use super::warp::{Lanes, per_lane};
use crate::cuda::ptx::{Approximation, Arithmetic, Rounding, Test, Type};

/// The canonical NaNs of `f32`, and of both 16-bit types.
const F32_NAN: u64 = 0x7fff_ffff;
const HALF_NAN: u64 = 0x7fff;

/// A register's contents as a Rust number.
trait Bits: Copy {
    fn read(bits: u64) -> Self;
    fn write(self) -> u64;
}

macro_rules! integer_bits {
    ($($ty:ty as $unsigned:ty),*) => {$(
        impl Bits for $ty {
            fn read(bits: u64) -> Self {
                bits as Self
            }

            fn write(self) -> u64 {
                (self as $unsigned).into()
            }
        }
    )*};
}

integer_bits!(u32 as u32, i32 as u32, u64 as u64, i64 as u64);

impl Bits for f32 {
    fn read(bits: u64) -> Self {
        Self::from_bits(bits as u32)
    }

    /// The hardware gives its canonical NaN, whatever went in.
    fn write(self) -> u64 {
        if self.is_nan() { F32_NAN } else { self.to_bits().into() }
    }
}

impl Bits for f64 {
    fn read(bits: u64) -> Self {
        Self::from_bits(bits)
    }

    fn write(self) -> u64 {
        self.to_bits()
    }
}

/// Applies `compute` in each lane.
#[inline(always)]
fn each<T: Bits>([a, b, c]: [&Lanes; 3], compute: impl Fn(T, T, T) -> T) -> Lanes {
    per_lane(|lane| compute(T::read(a[lane]), T::read(b[lane]), T::read(c[lane])).write())
}

macro_rules! integers {
    ($ty:ty, $wide:ty, $kind:expr, $inputs:expr) => {{
        use Arithmetic::*;
        let inputs = $inputs;
        match $kind {
            Add => each(inputs, |a: $ty, b, _| a.wrapping_add(b)),
            Sub => each(inputs, |a: $ty, b, _| a.wrapping_sub(b)),
            Mul => each(inputs, |a: $ty, b, _| a.wrapping_mul(b)),
            MulHi => each(inputs, |a: $ty, b, _| {
                ((<$wide>::from(a) * <$wide>::from(b)) >> <$ty>::BITS) as $ty
            }),
            // The ISA leaves division by zero open. Lanes that are not running compute it too.
            Div => each(inputs, |a: $ty, b, _| if b == 0 { !0 } else { a.wrapping_div(b) }),
            Rem => each(inputs, |a: $ty, b, _| if b == 0 { !0 } else { a.wrapping_rem(b) }),
            Min => each(inputs, |a: $ty, b, _| a.min(b)),
            Max => each(inputs, |a: $ty, b, _| a.max(b)),
            And => each(inputs, |a: $ty, b, _| a & b),
            Or => each(inputs, |a: $ty, b, _| a | b),
            Xor => each(inputs, |a: $ty, b, _| a ^ b),
            Not => each(inputs, |a: $ty, _, _| !a),
            Shl => each(inputs, |a: $ty, b, _| a.unbounded_shl(b as u32)),
            Shr => each(inputs, |a: $ty, b, _| a.unbounded_shr(b as u32)),
            Popc => each(inputs, |a: $ty, _, _| a.count_ones() as $ty),
            Clz => each(inputs, |a: $ty, _, _| a.leading_zeros() as $ty),
            Brev => each(inputs, |a: $ty, _, _| a.reverse_bits()),
            Sqrt | Fma => unreachable!("`ptxas` would refuse this on integers"),
        }
    }};
}

macro_rules! floats {
    ($ty:ty, $kind:expr, $inputs:expr) => {{
        use Arithmetic::*;
        let inputs = $inputs;
        // Unlike Rust, PTX says that -0 is less than +0.
        let extreme = |a: $ty, b: $ty, wanted| {
            if b.is_nan() || (!a.is_nan() && a.total_cmp(&b) == wanted) { a } else { b }
        };
        match $kind {
            Add => each(inputs, |a: $ty, b, _| a + b),
            Sub => each(inputs, |a: $ty, b, _| a - b),
            Mul => each(inputs, |a: $ty, b, _| a * b),
            Div => each(inputs, |a: $ty, b, _| a / b),
            Min => each(inputs, |a, b, _| extreme(a, b, std::cmp::Ordering::Less)),
            Max => each(inputs, |a, b, _| extreme(a, b, std::cmp::Ordering::Greater)),
            Sqrt => each(inputs, |a: $ty, _, _| a.sqrt()),
            Fma => each(inputs, |a: $ty, b, c| a.mul_add(b, c)),
            MulHi | Rem | And | Or | Xor | Not | Shl | Shr | Popc | Clz | Brev => {
                unreachable!("`ptxas` would refuse this on floats")
            }
        }
    }};
}

/// `add`, `mul` and the like. An instruction with fewer than three operands ignores the rest.
pub fn compute(kind: Arithmetic, ty: Type, inputs: [&Lanes; 3]) -> Lanes {
    match ty {
        Type::F32 => floats!(f32, kind, inputs),
        Type::F64 => floats!(f64, kind, inputs),
        Type::S32 => integers!(i32, i64, kind, inputs),
        Type::S64 => integers!(i64, i128, kind, inputs),
        Type::U64 | Type::B64 => integers!(u64, u128, kind, inputs),
        _ => integers!(u32, u64, kind, inputs),
    }
}

/// `addc.cc`: the sum of two numbers and a carry, and the carry out of it.
pub fn add_with_carry(ty: Type, [a, b, carry]: [&Lanes; 3]) -> [Lanes; 2] {
    let add = |lane: usize| match ty {
        Type::U64 => a[lane].carrying_add(b[lane], carry[lane] != 0),
        _ => {
            let (sum, carry) =
                u32::read(a[lane]).carrying_add(u32::read(b[lane]), carry[lane] != 0);
            (sum.write(), carry)
        }
    };
    [per_lane(|lane| add(lane).0), per_lane(|lane| add(lane).1.into())]
}

/// Arithmetic on `f16x2` and `bf16x2`. The host's own `Pair` is the model here, so only a GPU
/// checks these.
pub fn halves(kind: Packed, ty: Type, inputs: [&Lanes; 3]) -> Lanes {
    fn typed<T: Half>(kind: Packed, inputs: [&Lanes; 3]) -> Lanes {
        each(inputs, |a: u32, b, c| {
            let [a, b, c] = [a, b, c].map(Pair::<T>::from_bits);
            let result = match kind {
                Packed::Fma => a.mul_add(b, c),
                Packed::Min => a.min(b),
                Packed::Max => a.max(b),
                Packed::Round => unreachable!("its operands are not pairs"),
            };
            result.to_bits()
        })
    }
    if kind == Packed::Round {
        let low = convert(Rounding::Rn, ty, Type::F32, inputs[0]);
        let high = convert(Rounding::Rn, ty, Type::F32, inputs[1]);
        return per_lane(|lane| low[lane] | high[lane] << 16);
    }
    if ty == Type::F16 { typed::<f16>(kind, inputs) } else { typed::<bf16>(kind, inputs) }
}

/// The `.approx` functions. The hardware's tables are not published, so this is the nearest `f32`,
/// which is within its errors.
pub fn approximate(function: Approximation, input: &Lanes) -> Lanes {
    // All but `tanh` are emitted with `.ftz`. Multiplying keeps the sign of the zero.
    let flush =
        |x: f32| if x.is_subnormal() && function != Approximation::Tanh { x * 0.0 } else { x };
    let exact: fn(f64) -> f64 = match function {
        Approximation::Ex2 => f64::exp2,
        Approximation::Lg2 => f64::log2,
        Approximation::Sin => f64::sin,
        Approximation::Cos => f64::cos,
        Approximation::Tanh => f64::tanh,
        Approximation::Rcp => f64::recip,
        Approximation::Rsqrt => |x| x.sqrt().recip(),
    };
    input.map(|bits| flush(exact(flush(f32::read(bits)).into()) as f32).write())
}

/// `setp`.
pub fn test(test: Test, ty: Type, a: &Lanes, b: &Lanes) -> Lanes {
    #[inline(always)]
    fn each<T: Bits>(a: &Lanes, b: &Lanes, holds: impl Fn(T, T) -> bool) -> Lanes {
        per_lane(|lane| holds(T::read(a[lane]), T::read(b[lane])).into())
    }
    fn typed<T: Bits + PartialOrd>(test: Test, a: &Lanes, b: &Lanes) -> Lanes {
        match test {
            Test::Eq => each::<T>(a, b, |a, b| a == b),
            Test::Ne => {
                each::<T>(a, b, |a, b| a.partial_cmp(&b).is_some_and(|order| order.is_ne()))
            }
            Test::Neu => each::<T>(a, b, |a, b| a != b),
            Test::Lt => each::<T>(a, b, |a, b| a < b),
            Test::Le => each::<T>(a, b, |a, b| a <= b),
        }
    }
    match ty {
        Type::F32 => typed::<f32>(test, a, b),
        Type::F64 => typed::<f64>(test, a, b),
        Type::S32 => typed::<i32>(test, a, b),
        Type::S64 => typed::<i64>(test, a, b),
        _ => typed::<u64>(test, a, b),
    }
}

/// `cvt`.
pub fn convert(rounding: Rounding, to: Type, from: Type, input: &Lanes) -> Lanes {
    let register_mask = u64::MAX >> (64 - to.register_bits());
    if !from.is_float() {
        let spare = 64 - from.bits();
        let signed = |lane: usize| (input[lane] << spare) as i64 >> spare;
        let unsigned = |lane: usize| input[lane] << spare >> spare;
        return match (to, from.is_signed()) {
            (Type::F32, true) => per_lane(|lane| (signed(lane) as f32).write()),
            (Type::F32, false) => per_lane(|lane| (unsigned(lane) as f32).write()),
            (Type::F64, true) => per_lane(|lane| (signed(lane) as f64).write()),
            (Type::F64, false) => per_lane(|lane| (unsigned(lane) as f64).write()),
            (_, true) => per_lane(|lane| signed(lane) as u64 & register_mask),
            (_, false) => per_lane(|lane| unsigned(lane) & register_mask),
        };
    }
    input.map(|bits| {
        let value = match from {
            Type::F16 => f16::from_bits(bits as u16).to_f64(),
            Type::F32 => f32::read(bits).into(),
            _ => f64::read(bits),
        };
        let value = match rounding {
            Rounding::Exact | Rounding::Rn => value,
            Rounding::Rni => value.round_ties_even(),
            Rounding::Rzi => value.trunc(),
            Rounding::Rmi => value.floor(),
            Rounding::Rpi => value.ceil(),
        };
        match to {
            Type::F16 | Type::Bf16 if value.is_nan() => HALF_NAN,
            Type::F16 => f16::from_f32(value as f32).to_bits().into(),
            Type::Bf16 => bf16::from_f32(value as f32).to_bits().into(),
            Type::F32 => (value as f32).write(),
            Type::F64 => value.write(),
            // A NaN becomes 0 as in Rust, unless either type has 64 bits.
            _ if value.is_nan() && from.bits().max(to.bits()) == 64 => 1 << (to.bits() - 1),
            Type::S32 => (value as i32).write(),
            Type::S64 => (value as i64).write(),
            Type::U64 => value as u64,
            _ => (value as u32).write(),
        }
    })
}
