//! Equality and order for `core`'s types.

use std::{cmp::Ordering, fmt::Debug, marker::PhantomData};

use half::{bf16, f16};
use warpweft_macros::library;

use super::mirror::DeviceOrd;
use crate::{
    ir::Binary,
    library::{number::Integer, primitives},
};

macro_rules! partially_ordered {
    ($($ty:ty)*) => {$(
        #[library(twins)]
        impl PartialEq for $ty {
            fn eq(&self, other: &Self) -> bool {
                *self == *other
            }
        }

        #[library(twins)]
        impl PartialOrd for $ty {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                compare(*self, *other)
            }
        }
    )*};
}

partially_ordered!(bool char u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f16 bf16 f32 f64);

/// The `partial_cmp` of primitives.
#[library]
fn compare<T: PartialOrd>(a: T, b: T) -> Option<Ordering> {
    if a < b {
        Some(Ordering::Less)
    } else if a > b {
        Some(Ordering::Greater)
    } else if a == b {
        Some(Ordering::Equal)
    } else {
        None
    }
}

/// The `cmp` of primitives.
#[library]
fn order<T: PartialOrd>(a: T, b: T) -> Ordering {
    if a < b {
        Ordering::Less
    } else if a > b {
        Ordering::Greater
    } else {
        Ordering::Equal
    }
}

/// The `clamp` of integers and `char`s, whose message shows the bounds.
#[library]
fn clamp<T: Ord + Debug>(value: T, min: T, max: T) -> T {
    assert!(min <= max, "min > max. min = {min:?}, max = {max:?}");
    value.max(min).min(max)
}

macro_rules! ordered {
    ($($integer:ty)*) => {
        $(#[library(twins)]
        impl Ord for $integer {
            fn cmp(&self, other: &Self) -> Ordering {
                order(*self, *other)
            }

            fn cmp_is_greater(&self, other: &Self) -> bool {
                *self > *other
            }

            fn clamp(self, min: Self, max: Self) -> Self {
                clamp(self, min, max)
            }

            fn max(self, other: Self) -> Self {
                intrinsic!(|k, arguments, ty| {
                    let kind = if Self::SIGNED { Binary::SMax } else { Binary::UMax };
                    primitives::binary(k, kind, arguments, ty)
                })
            }

            fn min(self, other: Self) -> Self {
                intrinsic!(|k, arguments, ty| {
                    let kind = if Self::SIGNED { Binary::SMin } else { Binary::UMin };
                    primitives::binary(k, kind, arguments, ty)
                })
            }
        })*
    };
}

#[library(twins)]
impl Ord for bool {
    fn cmp(&self, other: &Self) -> Ordering {
        order(*self, *other)
    }
}

/// The IR has no `min` or `max` of these.
macro_rules! ordered_by_comparing {
    ($($ty:ty)*) => {$(
        #[library(twins)]
        impl Ord for $ty {
            fn cmp(&self, other: &Self) -> Ordering {
                order(*self, *other)
            }

            fn clamp(self, min: Self, max: Self) -> Self {
                clamp(self, min, max)
            }
        }
    )*};
}

ordered!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);
ordered_by_comparing!(char u128 i128);

macro_rules! equal_references {
    ($($lhs:ty, $rhs:ty;)*) => {$(
        #[library(twins)]
        impl<A: PartialEq<B> + ?Sized, B: ?Sized> PartialEq<$rhs> for $lhs {
            fn eq(&self, other: &$rhs) -> bool {
                **self == **other
            }

            fn ne(&self, other: &$rhs) -> bool {
                **self != **other
            }
        }
    )*};
}

equal_references!(&A, &B; &A, &mut B; &mut A, &B; &mut A, &mut B;);

macro_rules! ordered_references {
    ($($lhs:ty, $rhs:ty;)*) => {$(
        #[library(twins)]
        impl<A: PartialOrd<B> + ?Sized, B: ?Sized> PartialOrd<$rhs> for $lhs {
            fn partial_cmp(&self, other: &$rhs) -> Option<Ordering> {
                PartialOrd::partial_cmp(&**self, &**other)
            }

            fn lt(&self, other: &$rhs) -> bool {
                **self < **other
            }

            fn le(&self, other: &$rhs) -> bool {
                **self <= **other
            }

            fn gt(&self, other: &$rhs) -> bool {
                **self > **other
            }

            fn ge(&self, other: &$rhs) -> bool {
                **self >= **other
            }
        }

        #[library(twins)]
        impl<A: Ord + ?Sized> Ord for $lhs {
            fn cmp(&self, other: &Self) -> Ordering {
                Ord::cmp(&**self, &**other)
            }

            fn cmp_is_greater(&self, other: &Self) -> bool {
                DeviceOrd::cmp_is_greater(&**self, &**other)
            }
        }
    )*};
}

ordered_references!(&A, &B; &mut A, &mut B;);

macro_rules! equal_sequences {
    ($([$($size:ident)?] $lhs:ty, $rhs:ty;)*) => {$(
        #[library(twins)]
        impl<A: PartialEq<B>, B, $(const $size: usize)?> PartialEq<$rhs> for $lhs {
            fn eq(&self, other: &$rhs) -> bool {
                self.len() == other.len() && (0..self.len()).all(|i| self[i] == other[i])
            }
        }
    )*};
}

equal_sequences! {
    [] [A], [B];
    [N] [A; N], [B; N];
    [N] [A; N], [B];
    [N] [A], [B; N];
    [N] [A; N], &[B];
    [N] &[A], [B; N];
    [N] [A; N], &mut [B];
    [N] &mut [A], [B; N];
}

macro_rules! ordered_sequences {
    ($([$($size:ident)?] $ty:ty;)*) => {$(
        #[library(twins)]
        impl<T: PartialOrd, $(const $size: usize)?> PartialOrd for $ty {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                for (a, b) in self.iter().zip(other) {
                    let order = PartialOrd::partial_cmp(a, b);
                    if order != Some(Ordering::Equal) {
                        return order;
                    }
                }
                Some(self.len().cmp(&other.len()))
            }
        }

        #[library(twins)]
        impl<T: Ord, $(const $size: usize)?> Ord for $ty {
            fn cmp(&self, other: &Self) -> Ordering {
                let orders = self.iter().zip(other).map(|(a, b)| Ord::cmp(a, b));
                orders.find(|order| order.is_ne()).unwrap_or(self.len().cmp(&other.len()))
            }
        }
    )*};
}

ordered_sequences!([] [T]; [N] [T; N];);

warpweft_macros::derive_foreign_twins! {
    #[derive(Clone, PartialEq, PartialOrd, Ord)]
    enum Option<T> { None, Some(T) }
    #[derive(Clone, PartialEq, PartialOrd, Ord)]
    enum Result<T, E> { Ok(T), Err(E) }
    #[derive(Clone, PartialEq, PartialOrd, Ord)]
    enum Ordering { Less, Equal, Greater }
}

macro_rules! tuples {
    ($(($($field:tt $ty:ident)*))*) => {$(
        #[library(twins)]
        impl<$($ty: PartialEq),*> PartialEq for ($($ty,)*) {
            fn eq(&self, other: &Self) -> bool {
                $(self.$field == other.$field &&)* true
            }
        }

        #[library(twins)]
        impl<$($ty: PartialOrd),*> PartialOrd for ($($ty,)*) {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                $(match PartialOrd::partial_cmp(&self.$field, &other.$field) {
                    Some(Ordering::Equal) => {}
                    order => return order,
                })*
                Some(Ordering::Equal)
            }
        }

        #[library(twins)]
        impl<$($ty: Ord),*> Ord for ($($ty,)*) {
            fn cmp(&self, other: &Self) -> Ordering {
                Ordering::Equal$(.then_with(|| Ord::cmp(&self.$field, &other.$field)))*
            }
        }
    )*};
}

tuples! {
    () (0 A) (0 A 1 B) (0 A 1 B 2 C) (0 A 1 B 2 C 3 D) (0 A 1 B 2 C 3 D 4 E)
    (0 A 1 B 2 C 3 D 4 E 5 F)
}

#[library(twins)]
impl<T: ?Sized> PartialEq for PhantomData<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[library(methods)]
impl OrderingMethods for Ordering {
    fn is_eq(self) -> bool {
        self as i8 == 0
    }

    fn is_ne(self) -> bool {
        self as i8 != 0
    }

    fn is_lt(self) -> bool {
        (self as i8) < 0
    }

    fn is_le(self) -> bool {
        self as i8 <= 0
    }

    fn is_gt(self) -> bool {
        self as i8 > 0
    }

    fn is_ge(self) -> bool {
        self as i8 >= 0
    }

    fn reverse(self) -> Ordering {
        0.cmp(&(self as i8))
    }

    fn then(self, other: Ordering) -> Ordering {
        if self.is_eq() { other } else { self }
    }

    fn then_with<F: FnOnce() -> Ordering>(self, other: F) -> Ordering {
        if self.is_eq() { other() } else { self }
    }
}
