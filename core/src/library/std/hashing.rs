//! The mirrors of `Hasher` and `Hash`. Each value makes the calls that it does on the host, which a
//! hasher can tell apart.

#![allow(missing_docs, reason = "each mirror is documented by its trait")]

use std::{
    cmp::{Ordering, Reverse},
    hash::{Hash, Hasher},
    marker::PhantomData,
    num::Wrapping,
    ops::Range,
};

use warpweft_macros::library;

use super::mirror::mirror;
use crate::library::primitives::regroup;

macro_rules! integers {
    ($($unsigned:ident $write:ident, $signed:ident $write_signed:ident;)*) => {
        mirror! {
            "device code cannot use `{Self}` as a hasher"
            pub trait DeviceHasher: Hasher {
                fn finish(&self) -> u64;

                fn write(&mut self, bytes: &[u8]);

                $(
                    fn $write(&mut self, value: $unsigned) {
                        Hasher::write(self, &value.to_ne_bytes());
                    }

                    fn $write_signed(&mut self, value: $signed) {
                        Hasher::$write(self, value as $unsigned);
                    }
                )*
            }
        }

        integers!(@all $($unsigned $write $signed $write_signed)*);
    };
    (@all $($ty:ident $write:ident)*) => {
        #[library(twins)]
        #[diagnostic::do_not_recommend]
        impl<H: Hasher + ?Sized> Hasher for &mut H {
            fn finish(&self) -> u64 {
                <H as Hasher>::finish(self)
            }

            fn write(&mut self, bytes: &[u8]) {
                <H as Hasher>::write(self, bytes);
            }

            $(fn $write(&mut self, value: $ty) {
                <H as Hasher>::$write(self, value);
            })*
        }

        $(
            #[library(twins)]
            impl Hash for $ty {
                fn hash<H: Hasher>(&self, state: &mut H) {
                    Hasher::$write(state, *self);
                }

                fn hash_slice<H: Hasher>(data: &[$ty], state: &mut H) {
                    let len = data.len() * const { size_of::<$ty>() };
                    Hasher::write(state, regroup::<$ty, u8>(data, len));
                }
            }
        )*
    };
}

integers! {
    u8 write_u8, i8 write_i8;
    u16 write_u16, i16 write_i16;
    u32 write_u32, i32 write_i32;
    u64 write_u64, i64 write_i64;
    u128 write_u128, i128 write_i128;
    usize write_usize, isize write_isize;
}

mirror! {
    "device code cannot hash `{Self}`"
    pub trait DeviceHash: Hash {
        fn hash<H: Hasher>(&self, state: &mut H);

        fn hash_slice<H: Hasher>(data: &[Self], state: &mut H) where Self: Sized {
            for element in data {
                <Self as Hash>::hash(element, state);
            }
        }
    }
}

/// Implements `Hash` for each type, as a statement about a reference to it and the hasher.
macro_rules! hashes {
    ($([$($generics:tt)*] $ty:ty: |$this:ident, $state:ident| $body:expr;)*) => {$(
        #[library(twins)]
        impl<$($generics)*> Hash for $ty {
            fn hash<State: Hasher>(&self, $state: &mut State) {
                let $this = self;
                $body;
            }
        }
    )*};
}

hashes! {
    [] bool: |this, state| Hasher::write_u8(state, *this as u8);
    [] char: |this, state| Hasher::write_u32(state, *this as u32);
    [T: ?Sized] PhantomData<T>: |this, state| ();
    [T: Hash + ?Sized] &T: |this, state| <T as Hash>::hash(*this, state);
    [T: Hash + ?Sized] &mut T: |this, state| <T as Hash>::hash(*this, state);
    [T: Hash, const N: usize] [T; N]: |this, state| <[T] as Hash>::hash(this, state);
    [T: Hash] [T]: |this, state| {
        Hasher::write_usize(state, this.len());
        <T as Hash>::hash_slice(this, state);
    };
    [] Ordering: |this, state| Hasher::write_i8(state, *this as i8);
}

macro_rules! tuples {
    ($(($($field:tt $ty:ident)*))*) => {
        hashes! {$(
            [$($ty: Hash),*] ($($ty,)*): |this, state| { $(Hash::hash(&this.$field, state);)* };
        )*}
    };
}

tuples! {
    () (0 A) (0 A 1 B) (0 A 1 B 2 C) (0 A 1 B 2 C 3 D) (0 A 1 B 2 C 3 D 4 E)
    (0 A 1 B 2 C 3 D 4 E 5 F)
}

warpweft_macros::derive_foreign_twins! {
    #[derive(Hash)]
    enum Option<T> { None, Some(T) }
    #[derive(Hash)]
    enum Result<T, E> { Ok(T), Err(E) }
    #[derive(Hash)]
    struct Range<T> { start: T, end: T }
    #[derive(Hash)]
    struct Wrapping<T>(T);
    #[derive(Hash)]
    struct Reverse<T>(T);
}
