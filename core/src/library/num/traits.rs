//! The traits of `num-traits` that integers and floats both have.

// A bound by this path gets no mirror.
use num_traits as host;
use warpweft_macros::library;

use crate::library::{primitives::convert, std::mirror::*};

/// A built-in integer or float. `half` may give its floats these traits too, but with other code.
pub trait Builtin:
    Primitive + host::Num + host::NumAssign + Copy + DeviceClone + DevicePartialOrd + 'static
{
    const IS_FLOAT: bool;
    const ZERO: Self;
    const ONE: Self;
    const MIN: Self;
    const MAX: Self;
}

macro_rules! builtins {
    ($($ty:ty)*; $is_float:literal) => {$(
        impl Builtin for $ty {
            const IS_FLOAT: bool = $is_float;
            const ZERO: Self = 0 as $ty;
            const ONE: Self = 1 as $ty;
            const MIN: Self = <$ty>::MIN;
            const MAX: Self = <$ty>::MAX;
        }
    )*};
}

builtins!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize; false);
builtins!(f32 f64; true);

mirror! {
    "device code has no `Zero` for `{Self}`"
    pub trait DeviceZero: host::Zero + DeviceAdd {
        fn zero() -> Self;

        fn is_zero(&self) -> bool;

        fn set_zero(&mut self) {
            *self = Self::zero();
        }
    }
}

mirror! {
    "device code has no `One` for `{Self}`"
    pub trait DeviceOne: host::One + DeviceMul {
        fn one() -> Self;

        fn is_one(&self) -> bool where Self: PartialEq {
            *self == Self::one()
        }

        fn set_one(&mut self) {
            *self = Self::one();
        }
    }
}

mirror! {
    "device code has no `Num` for `{Self}`"
    pub trait DeviceNum: host::Num + DevicePartialEq + DeviceZero + DeviceOne + DeviceNumOps {}
}

mirror! {
    "device code has no `Signed` for `{Self}`"
    pub trait DeviceSigned: host::Signed + DeviceNum + DeviceNeg {
        fn abs(&self) -> Self;
        fn abs_sub(&self, other: &Self) -> Self;
        fn signum(&self) -> Self;
        fn is_positive(&self) -> bool;
        fn is_negative(&self) -> bool;
    }
}

mirror! {
    "device code has no `Bounded` for `{Self}`"
    pub trait DeviceBounded: host::Bounded + Sized {
        fn min_value() -> Self;
        fn max_value() -> Self;
    }
}

mirror! {
    "device code has no `Inv` for `{Self}`"
    pub trait DeviceInv: host::Inv<Output: crate::front::DeviceType> + Sized {
        fn inv(self) -> Self::Output;
    }
}

mirror! {
    "device code has no `MulAdd` for `{Self}`"
    pub trait DeviceMulAdd<A = Self, B = Self>:
        host::MulAdd<A, B, Output: crate::front::DeviceType> + Sized
    {
        fn mul_add(self, factor: A, addend: B) -> Self::Output;
    }
}

/// Declares mirrors that only gather others, and that every type with those has.
macro_rules! gatherings {
    ($($name:ident$(<$($parameter:ident),*>)?: [$($bounds:tt)*];)*) => {$(
        pub trait $name$(<$($parameter = Self),*>)?: $($bounds)* {}

        impl<T: $($bounds)* $($(, $parameter)*)?> $name$(<$($parameter),*>)? for T {}
    )*};
}

gatherings! {
    DeviceNumOps<Rhs, Out>: [
        DeviceAdd<Rhs, Output = Out> + DeviceSub<Rhs, Output = Out> + DeviceMul<Rhs, Output = Out>
            + DeviceDiv<Rhs, Output = Out> + DeviceRem<Rhs, Output = Out>
    ];
    DeviceNumAssignOps<Rhs>: [
        DeviceAddAssign<Rhs> + DeviceSubAssign<Rhs> + DeviceMulAssign<Rhs> + DeviceDivAssign<Rhs>
            + DeviceRemAssign<Rhs>
    ];
    DeviceNumAssign: [host::NumAssign + DeviceNum + DeviceNumAssignOps];
}

/// Declares mirrors with no method, which a type gets from an `impl` of its own.
macro_rules! markers {
    ($($name:ident: $host:ident + $base:ident;)*) => {$(
        pub trait $name: host::$host + $base {}

        impl<T: Builtin + host::$host + $base> $name for T {}
    )*};
}

markers! {
    DeviceUnsigned: Unsigned + DeviceNum;
    DeviceConstZero: ConstZero + DeviceZero;
    DeviceConstOne: ConstOne + DeviceOne;
}

#[library(twins)]
impl<T: Builtin + host::Zero> DeviceZero for T {
    fn zero() -> T {
        T::ZERO
    }

    fn is_zero(&self) -> bool {
        *self == T::ZERO
    }
}

#[library(twins)]
impl<T: Builtin + host::One> DeviceOne for T {
    fn one() -> T {
        T::ONE
    }
}

impl<T: Builtin + host::Num> DeviceNum for T {}

#[library(twins)]
impl<T: Builtin + host::Bounded> DeviceBounded for T {
    fn min_value() -> T {
        T::MIN
    }

    fn max_value() -> T {
        T::MAX
    }
}

#[library(twins)]
impl<T: Builtin + host::Signed> DeviceSigned for T {
    fn abs(&self) -> T {
        if <T as DeviceSigned>::is_negative(self) { -*self } else { *self }
    }

    fn abs_sub(&self, other: &T) -> T {
        if *self <= *other { T::ZERO } else { *self - *other }
    }

    fn signum(&self) -> T {
        if *self != *self {
            *self
        } else if <T as DeviceSigned>::is_negative(self) {
            -T::ONE
        } else if <T as DeviceSigned>::is_positive(self) {
            T::ONE
        } else {
            T::ZERO
        }
    }

    fn is_positive(&self) -> bool {
        if T::IS_FLOAT { !<T as DeviceSigned>::is_negative(self) } else { *self > T::ZERO }
    }

    /// A float goes by its sign bit, even if it is a zero or a NaN.
    fn is_negative(&self) -> bool {
        if !T::IS_FLOAT {
            *self < T::ZERO
        } else if const { size_of::<T>() == size_of::<f32>() } {
            convert::<T, f32>(*self).is_sign_negative()
        } else {
            convert::<T, f64>(*self).is_sign_negative()
        }
    }
}

#[library(twins)]
impl<T: Builtin + host::Inv<Output = T>> DeviceInv for T {
    fn inv(self) -> T {
        T::ONE / self
    }
}

#[library(twins)]
impl<T: Builtin + host::MulAdd<Output = T>> DeviceMulAdd for T {
    fn mul_add(self, factor: T, addend: T) -> T {
        if !T::IS_FLOAT {
            self * factor + addend
        } else if const { size_of::<T>() == size_of::<f32>() } {
            convert(f32::mul_add(convert(self), convert(factor), convert(addend)))
        } else {
            convert(f64::mul_add(convert(self), convert(factor), convert(addend)))
        }
    }
}
