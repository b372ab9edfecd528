//! Traits for kernels that are generic over a kind of number.

use std::{
    fmt::{Debug, Display},
    ops::*,
};

use bytemuck::Pod;
use half::{bf16, f16};

use super::{element::Element, math::exponential, std::mirror::*};
use crate::front::Argument;

/// A built-in integer or float, an `f16` or a `bf16`, for kernels that are generic over their
/// numbers.
pub trait Number:
    Pod
    + Default
    + PartialOrd
    + Debug
    + Display
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + RemAssign
    + std::iter::Sum
    + std::iter::Product
    + Argument
    + Element
    + Primitive
    + DeviceClone
    + DeviceDefault
    + DevicePartialOrd
    + DeviceSum
    + DeviceProduct
{
    /// What a long sum of them is kept in: `f32` for `f16` and `bf16`, and otherwise this type.
    type Widened: Number;

    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;
    /// The least finite value.
    const MIN: Self;
    /// The greatest finite value.
    const MAX: Self;
}

/// Writes a list of methods in one of three ways: `declare` for the trait, `forward` to the type's
/// own method of that name, or `widen` to that of `f32`.
macro_rules! methods {
    (declare $($(#[$doc:meta])* fn $name:ident($($arg:ident: $ty:ty),*) -> $output:ty;)*) => {$(
        #[doc = concat!("As the standard `", stringify!($name), "`.")]
        fn $name(self $(, $arg: $ty)*) -> $output;
    )*};
    (forward $(fn $name:ident($($arg:ident: $ty:ty),*) -> $output:ty;)*) => {$(
        fn $name(self $(, $arg: $ty)*) -> $output {
            self.$name($($arg),*)
        }
    )*};
    (widen $(fn $name:ident($($arg:ident: $ty:ty),*) -> $output:ty;)*) => {$(
        fn $name(self $(, $arg: $ty)*) -> $output {
            Self::from_f32(self.to_f32().$name($($arg.into()),*))
        }
    )*};
}

macro_rules! integer_methods {
    ($how:ident) => {
        methods! { $how
            fn wrapping_add(other: Self) -> Self;
            fn wrapping_sub(other: Self) -> Self;
            fn wrapping_mul(other: Self) -> Self;
            fn wrapping_neg() -> Self;
            fn checked_add(other: Self) -> Option<Self>;
            fn checked_sub(other: Self) -> Option<Self>;
            fn checked_mul(other: Self) -> Option<Self>;
            fn checked_div(other: Self) -> Option<Self>;
            fn saturating_add(other: Self) -> Self;
            fn saturating_sub(other: Self) -> Self;
            fn saturating_mul(other: Self) -> Self;
            fn overflowing_add(other: Self) -> (Self, bool);
            fn overflowing_sub(other: Self) -> (Self, bool);
            fn overflowing_mul(other: Self) -> (Self, bool);
            fn pow(exponent: u32) -> Self;
            fn div_euclid(other: Self) -> Self;
            fn rem_euclid(other: Self) -> Self;
            fn count_ones() -> u32;
            fn leading_zeros() -> u32;
            fn trailing_zeros() -> u32;
            fn rotate_left(amount: u32) -> Self;
            fn rotate_right(amount: u32) -> Self;
            fn swap_bytes() -> Self;
            fn reverse_bits() -> Self;
        }
    };
}

/// An integer of up to 64 bits.
pub trait Integer:
    Number
    + Ord
    + Not<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
    + BitAndAssign
    + BitOrAssign
    + BitXorAssign
    + ShlAssign<u32>
    + ShrAssign<u32>
    + DeviceOrd
{
    /// The number of bits.
    const BITS: u32;
    /// Whether it can be negative.
    const SIGNED: bool;
    /// The unsigned integer of this width.
    type Unsigned: Integer;
    /// The signed integer of this width.
    type Signed: Integer;
    #[doc(hidden)]
    type Bytes: Argument;

    /// `value as Self`.
    fn from_i64(value: i64) -> Self;
    /// `self as i64`.
    fn to_i64(self) -> i64;

    integer_methods!(declare);
}

macro_rules! integers {
    ($($unsigned:ty, $signed:ty;)*) => {$(
        integers!(@one $unsigned, $unsigned, $signed);
        integers!(@one $signed, $unsigned, $signed);
    )*};
    (@one $ty:ty, $unsigned:ty, $signed:ty) => {
        number!($ty, $ty, 0, 1);

        impl Integer for $ty {
            const BITS: u32 = <$ty>::BITS;
            const SIGNED: bool = <$ty>::MIN != 0;
            type Unsigned = $unsigned;
            type Signed = $signed;
            type Bytes = [u8; size_of::<$ty>()];

            fn from_i64(value: i64) -> Self {
                value as _
            }

            fn to_i64(self) -> i64 {
                self as _
            }

            integer_methods!(forward);
        }
    };
}

macro_rules! number {
    ($ty:ty, $widened:ty, $zero:expr, $one:expr) => {
        impl Number for $ty {
            type Widened = $widened;
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const MIN: Self = <$ty>::MIN;
            const MAX: Self = <$ty>::MAX;
        }
    };
}

integers!(u8, i8; u16, i16; u32, i32; u64, i64; usize, isize;);

/// The methods that every float has of its own.
macro_rules! own_float_methods {
    ($how:ident) => {
        methods! { $how
            fn is_nan() -> bool;
            fn is_infinite() -> bool;
            fn is_finite() -> bool;
            fn is_sign_negative() -> bool;
            fn is_sign_positive() -> bool;
            fn copysign(sign: Self) -> Self;
            fn min(other: Self) -> Self;
            fn max(other: Self) -> Self;
            fn clamp(low: Self, high: Self) -> Self;
        }
    };
}

/// The methods that a 16-bit float borrows from `f32`.
macro_rules! computed_float_methods {
    ($how:ident) => {
        methods! { $how
            fn abs() -> Self;
            fn recip() -> Self;
            fn sqrt() -> Self;
            fn mul_add(factor: Self, addend: Self) -> Self;
            fn floor() -> Self;
            fn ceil() -> Self;
            fn round() -> Self;
            fn trunc() -> Self;
            fn powi(exponent: i32) -> Self;
            fn exp() -> Self;
            fn exp2() -> Self;
            fn ln() -> Self;
            fn log2() -> Self;
            fn tanh() -> Self;
            fn sin() -> Self;
            fn cos() -> Self;
            fn tan() -> Self;
            fn exp_m1() -> Self;
            fn ln_1p() -> Self;
            fn log10() -> Self;
            fn cbrt() -> Self;
            fn sinh() -> Self;
            fn cosh() -> Self;
            fn asinh() -> Self;
            fn acosh() -> Self;
            fn atanh() -> Self;
            fn asin() -> Self;
            fn acos() -> Self;
            fn atan() -> Self;
            fn powf(other: Self) -> Self;
            fn hypot(other: Self) -> Self;
            fn atan2(other: Self) -> Self;
        }
    };
}

/// `f32`, `f64`, `f16` or `bf16`, for kernels that are generic over their floats.
///
/// The 16-bit floats compute in `f32`, and round once at the end.
///
#[doc = include_str!("../../doc/float.md")]
pub trait Float: Number + Neg<Output = Self> {
    /// Infinity.
    const INFINITY: Self;
    /// Minus infinity.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;
    /// The distance from 1 to the next greater value.
    const EPSILON: Self;
    /// The least positive normal value.
    const MIN_POSITIVE: Self;
    #[doc(hidden)]
    type Bits: Integer;

    /// The nearest value to `value`.
    fn from_f32(value: f32) -> Self;
    /// The nearest `f32`.
    fn to_f32(self) -> f32;
    /// This value as an `f64`, exactly.
    fn to_f64(self) -> f64;
    /// The error function.
    fn erf(self) -> Self;
    /// `1 - erf(self)`, without the cancellation.
    fn erfc(self) -> Self;

    own_float_methods!(declare);
    computed_float_methods!(declare);
}

macro_rules! floats {
    ($($ty:ty {
        bits: $bits:ty, widened: $widened:ty, zero: $zero:expr, one: $one:expr,
        from_f32: $from_f32:expr, to_f32: $to_f32:expr, from_f64: $from_f64:expr,
        methods: $how:ident,
    })*) => {$(
        number!($ty, $widened, $zero, $one);

        #[allow(clippy::useless_conversion, reason = "only some arguments need widening")]
        impl Float for $ty {
            const INFINITY: Self = <$ty>::INFINITY;
            const NEG_INFINITY: Self = <$ty>::NEG_INFINITY;
            const NAN: Self = <$ty>::NAN;
            const EPSILON: Self = <$ty>::EPSILON;
            const MIN_POSITIVE: Self = <$ty>::MIN_POSITIVE;
            type Bits = $bits;

            fn from_f32(value: f32) -> Self {
                $from_f32(value)
            }

            fn to_f32(self) -> f32 {
                $to_f32(self)
            }

            fn to_f64(self) -> f64 {
                self.into()
            }

            fn erf(self) -> Self {
                $from_f64(exponential::erf(self.into()))
            }

            fn erfc(self) -> Self {
                $from_f64(exponential::erfc(self.into()))
            }

            own_float_methods!(forward);
            computed_float_methods!($how);
        }
    )*};
}

floats! {
    f16 {
        bits: u16, widened: f32, zero: f16::ZERO, one: f16::ONE,
        from_f32: f16::from_f32, to_f32: f32::from, from_f64: f16::from_f64,
        methods: widen,
    }
    bf16 {
        bits: u16, widened: f32, zero: bf16::ZERO, one: bf16::ONE,
        from_f32: bf16::from_f32, to_f32: f32::from, from_f64: bf16::from_f64,
        methods: widen,
    }
    f32 {
        bits: u32, widened: f32, zero: 0.0, one: 1.0,
        from_f32: f32::from, to_f32: f32::from, from_f64: (|value| value as f32),
        methods: forward,
    }
    f64 {
        bits: u64, widened: f64, zero: 0.0, one: 1.0,
        from_f32: f64::from, to_f32: (|value| value as f32), from_f64: f64::from,
        methods: forward,
    }
}
