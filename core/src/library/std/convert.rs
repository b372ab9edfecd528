//! `Clone`, `Default`, `From` and `Into` for `core`'s types, and the conversions of `bool` and
//! `char`.

use std::{
    clone::Clone as HostClone,
    marker::PhantomData,
    ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive},
};

use half::{bf16, f16};
use warpweft_macros::{as_twins, call_twin, library};

use super::mirror;
use crate::{
    front::{
        Function,
        probe::{Call, DeviceFn, Same, any},
    },
    function_of,
    library::primitives::{convert, duplicate},
};

/// Holds the twin of `value.clone()`, for every type that the host can clone. If it were only for
/// those that a device can, `reference.clone()` would pass over the others and copy the reference.
#[as_twins]
pub trait CloneMethods: HostClone {
    /// The twin of `clone`, if it turns out to have one.
    fn clone(&self) -> Call<Self, Cloning<Self>, Same, &Self> {
        any()
    }
}

impl<T: HostClone> CloneMethods for T {}

/// Stands in for the closure in the twin of `T`'s `clone`.
pub struct Cloning<T>(PhantomData<T>);

#[diagnostic::do_not_recommend]
impl<T: mirror::DeviceClone> DeviceFn for Cloning<T> {
    fn function() -> Function {
        function_of!(call_twin!(<T as mirror::DeviceClone>::clone(any())))()
    }
}

macro_rules! primitives {
    ($($ty:ty)*) => {$(
        #[library(twins)]
        impl Clone for $ty {
            fn clone(&self) -> Self {
                *self
            }
        }

        #[library(twins)]
        impl Default for $ty {
            fn default() -> Self {
                intrinsic!(|k, _, ty| k.number(ty, 0))
            }
        }
    )*};
}

primitives!(bool char u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f16 bf16 f32 f64);

macro_rules! cloned_by_copying {
    ($([$($generics:tt)*] $ty:ty;)*) => {$(
        #[library(twins)]
        impl<$($generics)*> Clone for $ty {
            fn clone(&self) -> Self {
                duplicate(self)
            }
        }
    )*};
}

cloned_by_copying! {
    [] &str;
    [T: ?Sized] &T;
    [R] fn() -> R;
    [A, R] fn(A) -> R;
    [A, B, R] fn(A, B) -> R;
    [A, B, C, R] fn(A, B, C) -> R;
    [T: ?Sized] PhantomData<T>;
    [T: Copy] Range<T>;
    [T: Copy] RangeFrom<T>;
    [T: Copy] RangeInclusive<T>;
    [T: Copy] RangeTo<T>;
    [T: Copy] RangeToInclusive<T>;
    [] RangeFull;
}

#[library(twins)]
impl<T: Clone, const N: usize> Clone for [T; N] {
    fn clone(&self) -> Self {
        core::array::from_fn(|i| Clone::clone(&self[i]))
    }
}

#[library(twins)]
impl<T: Default, const N: usize> Default for [T; N]
where
    Self: HostDefault,
{
    fn default() -> Self {
        core::array::from_fn(|_| T::default())
    }
}

// A bound by this name gets no mirror.
use Default as HostDefault;

#[library(twins)]
impl<T> Default for Option<T> {
    fn default() -> Self {
        None
    }
}

#[library(twins)]
impl<T> Default for &[T] {
    fn default() -> Self {
        &[]
    }
}

#[library(twins)]
impl<T> Default for &mut [T] {
    fn default() -> Self {
        &mut []
    }
}

#[library(twins)]
impl<T: ?Sized> Default for PhantomData<T> {
    fn default() -> Self {
        PhantomData
    }
}

macro_rules! tuples {
    ($(($($field:tt $ty:ident)*))*) => {$(
        #[library(twins)]
        impl<$($ty: Clone),*> Clone for ($($ty,)*) {
            fn clone(&self) -> Self {
                ($(Clone::clone(&self.$field),)*)
            }
        }

        #[library(twins)]
        impl<$($ty: Default),*> Default for ($($ty,)*) {
            fn default() -> Self {
                ($($ty::default(),)*)
            }
        }
    )*};
}

tuples! {
    () (0 A) (0 A 1 B) (0 A 1 B 2 C) (0 A 1 B 2 C 3 D) (0 A 1 B 2 C 3 D 4 E)
    (0 A 1 B 2 C 3 D 4 E 5 F)
}

#[library(twins)]
impl<T> From<T> for T {
    fn from(value: T) -> T {
        value
    }
}

#[library(twins)]
impl<T> From<T> for Option<T> {
    fn from(value: T) -> Self {
        Some(value)
    }
}

#[library(twins)]
impl<T, U: From<T>> Into<U> for T {
    fn into(self) -> U {
        <U as From<T>>::from(self)
    }
}

macro_rules! lossless {
    ($($from:ty => $($to:ty)*;)*) => {$($(
        #[library(twins)]
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                convert(value)
            }
        }
    )*)*};
}

lossless! {
    bool => u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64;
    char => u32 u64 u128;
    u8 => char u16 u32 u64 u128 usize i16 i32 i64 i128 isize f16 bf16 f32 f64;
    u16 => u32 u64 u128 usize i32 i64 i128 f32 f64;
    u32 => u64 u128 i64 i128 f64;
    u64 => u128 i128;
    i8 => i16 i32 i64 i128 isize f16 bf16 f32 f64;
    i16 => i32 i64 i128 isize f32 f64;
    i32 => i64 i128 f64;
    i64 => i128;
    f16 => f32 f64;
    bf16 => f32 f64;
    f32 => f64;
}

#[library(methods)]
impl BoolMethods for bool {
    fn then<T, F: FnOnce() -> T>(self, make: F) -> Option<T> {
        if self { Some(make()) } else { None }
    }

    fn then_some<T>(self, value: T) -> Option<T> {
        if self { Some(value) } else { None }
    }
}

#[library(methods)]
impl CharConversions for char {
    fn from_u32(code: u32) -> Option<char> {
        if matches!(code, ..0xd800 | 0xe000..=0x10_ffff) { Some(convert(code)) } else { None }
    }

    fn from_u32_unchecked(code: u32) -> char {
        convert(code)
    }

    fn from_digit(digit: u32, radix: u32) -> Option<char> {
        assert!(radix <= 36, "from_digit: radix is too high (maximum 36)");
        let first = if digit < 10 { '0' as u32 } else { 'a' as u32 - 10 };
        if digit < radix { Some(convert(first + digit)) } else { None }
    }

    fn to_digit(self, radix: u32) -> Option<u32> {
        assert!(
            matches!(radix, 2..=36),
            "to_digit: invalid radix -- radix must be in the range 2 to 36 inclusive"
        );
        let digit = match self {
            '0'..='9' => self as u32 - '0' as u32,
            'a'..='z' => self as u32 - 'a' as u32 + 10,
            'A'..='Z' => self as u32 - 'A' as u32 + 10,
            _ => radix,
        };
        if digit < radix { Some(digit) } else { None }
    }

    fn is_digit(self, radix: u32) -> bool {
        self.to_digit(radix).is_some()
    }

    fn len_utf8(self) -> usize {
        1 + (self > '\x7f') as usize + (self > '\u{7ff}') as usize + (self > '\u{ffff}') as usize
    }
}
