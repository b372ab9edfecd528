//! The traits of `num-traits` that only integers have.

// A bound by this path gets no mirror.
use num_traits as host;
use warpweft_macros::library;

use super::{
    casts::DeviceNumCast,
    traits::{Builtin, DeviceBounded, DeviceNum},
};
use crate::library::{
    primitives::convert,
    std::{mirror::*, widths::AnyInteger},
};

/// Declares each trait whose one method is an integer's own, with its operands borrowed.
macro_rules! borrowing {
    ($($mirror:ident $host:ident $operator:ident $method:ident -> $output:ty;)*) => {$(
        mirror! {
            "device code has no such method of `num-traits` for `{Self}`"
            pub trait $mirror: host::$host + $operator {
                fn $method(&self, other: &Self) -> $output;
            }
        }

        #[library(twins)]
        impl<T: Builtin + AnyInteger + host::$host> $mirror for T {
            fn $method(&self, other: &T) -> $output {
                <T as IntegerMethods<T>>::$method(*self, *other)
            }
        }
    )*};
}

borrowing! {
    DeviceWrappingAdd WrappingAdd DeviceAdd wrapping_add -> Self;
    DeviceWrappingSub WrappingSub DeviceSub wrapping_sub -> Self;
    DeviceWrappingMul WrappingMul DeviceMul wrapping_mul -> Self;
    DeviceCheckedAdd CheckedAdd DeviceAdd checked_add -> Option<Self>;
    DeviceCheckedSub CheckedSub DeviceSub checked_sub -> Option<Self>;
    DeviceCheckedMul CheckedMul DeviceMul checked_mul -> Option<Self>;
    DeviceCheckedDiv CheckedDiv DeviceDiv checked_div -> Option<Self>;
}

/// Declares `PrimInt`, with the methods that a built-in integer has of its own.
macro_rules! primitive_integer {
    ($($method:ident($($argument:ident),*) -> $output:ty;)*) => {
        mirror! {
            "device code has no `PrimInt` for `{Self}`"
            pub trait DevicePrimInt:
                host::PrimInt + DeviceNum + DeviceNumCast + DeviceBounded + DeviceClone + DeviceOrd
                + DeviceNot + DeviceBitAnd + DeviceBitOr + DeviceBitXor + DeviceShl<usize>
                + DeviceShr<usize> + DeviceCheckedAdd + DeviceCheckedSub + DeviceCheckedMul
                + DeviceCheckedDiv
            {
                $(fn $method(self $(, $argument: u32)*) -> $output;)*
                fn signed_shl(self, amount: u32) -> Self;
                fn signed_shr(self, amount: u32) -> Self;
                fn unsigned_shl(self, amount: u32) -> Self;
                fn unsigned_shr(self, amount: u32) -> Self;
                fn from_be(value: Self) -> Self;
                fn from_le(value: Self) -> Self;

                fn leading_ones(self) -> u32 {
                    Self::leading_zeros(!self)
                }

                fn trailing_ones(self) -> u32 {
                    Self::trailing_zeros(!self)
                }
            }
        }

        #[library(twins)]
        impl<T: Builtin + AnyInteger + host::PrimInt + DeviceNumCast> DevicePrimInt for T {
            $(fn $method(self $(, $argument: u32)*) -> $output {
                <T as IntegerMethods<T>>::$method(self $(, $argument)*)
            })*

            fn signed_shl(self, amount: u32) -> T {
                self << amount
            }

            fn signed_shr(self, amount: u32) -> T {
                convert(convert::<T, T::Signed>(self) >> amount)
            }

            fn unsigned_shl(self, amount: u32) -> T {
                self << amount
            }

            fn unsigned_shr(self, amount: u32) -> T {
                convert(convert::<T, T::Unsigned>(self) >> amount)
            }

            fn from_be(value: T) -> T {
                <T as IntegerMethods<T>>::swap_bytes(value)
            }

            fn from_le(value: T) -> T {
                value
            }
        }
    };
}

primitive_integer! {
    count_ones() -> u32; count_zeros() -> u32; leading_zeros() -> u32; trailing_zeros() -> u32;
    rotate_left(amount) -> Self; rotate_right(amount) -> Self; pow(exponent) -> Self;
    swap_bytes() -> Self; reverse_bits() -> Self; to_be() -> Self; to_le() -> Self;
}
