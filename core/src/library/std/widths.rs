//! The bounds that the twins of integers' methods are written over.
//!
//! The public [`Integer`] stops at 64 bits, since each of those is also an element of tensors and
//! matrices. These take in `u128` and `i128` too. The blanket `impl` gives the twins to users' code
//! that is generic over an `Integer`, without bringing a second `BITS` into its scope.

use std::{fmt::Debug, ops::*};

use super::mirror::{DeviceOrd, Primitive};
use crate::{
    front::Argument,
    library::number::{Integer, Number},
};

/// A built-in integer of any width.
#[allow(missing_docs, reason = "each item is as in `Number` or `Integer`")]
pub trait AnyInteger:
    Copy
    + Debug
    + Argument
    + Primitive
    + DeviceOrd
    + Not<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
    + AddAssign
    + SubAssign
    + DivAssign
    + 'static
{
    const BITS: u32;
    const SIGNED: bool;
    const ZERO: Self;
    const ONE: Self;
    const MIN: Self;
    const MAX: Self;
    type Unsigned: AnyInteger;
    type Signed: AnyInteger;
    type Bytes: Argument;
}

impl<T: Integer> AnyInteger for T {
    const BITS: u32 = <T as Integer>::BITS;
    const SIGNED: bool = <T as Integer>::SIGNED;
    const ZERO: T = <T as Number>::ZERO;
    const ONE: T = <T as Number>::ONE;
    const MIN: T = <T as Number>::MIN;
    const MAX: T = <T as Number>::MAX;
    type Unsigned = <T as Integer>::Unsigned;
    type Signed = <T as Integer>::Signed;
    type Bytes = <T as Integer>::Bytes;
}

macro_rules! wide_integers {
    ($($ty:ty)*) => {$(
        impl AnyInteger for $ty {
            const BITS: u32 = 128;
            const SIGNED: bool = <$ty>::MIN != 0;
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const MIN: Self = <$ty>::MIN;
            const MAX: Self = <$ty>::MAX;
            type Unsigned = u128;
            type Signed = i128;
            type Bytes = [u8; 16];
        }
    )*};
}

wide_integers!(u128 i128);

/// The integers that have `abs`.
pub trait SignedInteger: AnyInteger + Neg<Output = Self> {}

/// The integers that have `is_power_of_two`.
pub trait UnsignedInteger: AnyInteger {}

macro_rules! signs {
    ($($unsigned:ty, $signed:ty;)*) => {$(
        impl UnsignedInteger for $unsigned {}
        impl SignedInteger for $signed {}
    )*};
}

signs!(u8, i8; u16, i16; u32, i32; u64, i64; usize, isize; u128, i128;);
