//! The mirrors of the traits that lend a reference: `Index`, `Deref`, `AsRef` and `Borrow`, each
//! with its mutable form.
//!
//! The builder indexes arrays and follows references itself. Their twins here are for generic code.

#![allow(missing_docs, reason = "each mirror is documented by its trait")]

use std::{
    borrow::{Borrow, BorrowMut},
    ops::{Deref, DerefMut, Index, IndexMut},
    slice::SliceIndex,
};

use warpweft_macros::library;

use super::mirror::mirror;
use crate::{front::DeviceType, library::shared_memory::Shared};

mirror! {
    "device code cannot index `{Self}` by `{I}`"
    pub trait DeviceIndex<I>: Index<I, Output: DeviceType> {
        fn index(&self, index: I) -> &Self::Output;
    }
}

mirror! {
    "device code cannot index `{Self}` by `{I}` to change it"
    pub trait DeviceIndexMut<I>: IndexMut<I> + DeviceIndex<I> {
        fn index_mut(&mut self, index: I) -> &mut Self::Output;
    }
}

mirror! {
    "device code cannot dereference `{Self}`"
    pub trait DeviceDeref: Deref<Target: DeviceType> {
        fn deref(&self) -> &Self::Target;
    }
}

mirror! {
    "device code cannot dereference `{Self}` to change it"
    pub trait DeviceDerefMut: DerefMut + DeviceDeref {
        fn deref_mut(&mut self) -> &mut Self::Target;
    }
}

mirror! {
    "device code cannot borrow `{Self}` as `{T}`"
    pub trait DeviceAsRef<T: ?Sized>: AsRef<T> {
        fn as_ref(&self) -> &T;
    }
}

mirror! {
    "device code cannot borrow `{Self}` as `{T}`"
    pub trait DeviceAsMut<T: ?Sized>: AsMut<T> {
        fn as_mut(&mut self) -> &mut T;
    }
}

mirror! {
    "device code cannot borrow `{Self}` as `{T}`"
    pub trait DeviceBorrow<T: ?Sized>: Borrow<T> {
        fn borrow(&self) -> &T;
    }
}

mirror! {
    "device code cannot borrow `{Self}` as `{T}`"
    pub trait DeviceBorrowMut<T: ?Sized>: BorrowMut<T> + DeviceBorrow<T> {
        fn borrow_mut(&mut self) -> &mut T;
    }
}

#[library(twins)]
#[diagnostic::do_not_recommend]
impl<T, I: SliceIndex<[T], Output: DeviceType>> Index<I> for [T] {
    fn index(&self, index: I) -> &I::Output {
        &self[index]
    }
}

#[library(twins)]
#[diagnostic::do_not_recommend]
impl<T, I: SliceIndex<[T], Output: DeviceType>> IndexMut<I> for [T] {
    fn index_mut(&mut self, index: I) -> &mut I::Output {
        &mut self[index]
    }
}

#[library(twins)]
#[diagnostic::do_not_recommend]
impl<T, I, const N: usize> Index<I> for [T; N]
where
    [T]: Index<I>,
{
    fn index(&self, index: I) -> &Self::Output {
        <[T] as Index<I>>::index(self, index)
    }
}

#[library(twins)]
#[diagnostic::do_not_recommend]
impl<T, I, const N: usize> IndexMut<I> for [T; N]
where
    [T]: IndexMut<I>,
{
    fn index_mut(&mut self, index: I) -> &mut Self::Output {
        <[T] as IndexMut<I>>::index_mut(self, index)
    }
}

/// Implements each trait for a type, by its one method.
macro_rules! lend {
    ($([$($generics:tt)*] $trait:path, $ty:ty {
        fn $method:ident($($receiver:tt)*) -> $output:ty $body:block
    })*) => {$(
        #[library(twins)]
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $trait for $ty {
            fn $method($($receiver)*) -> $output $body
        }
    )*};
}

lend! {
    [T: ?Sized] Deref, &T { fn deref(&self) -> &T { *self } }
    [T: ?Sized] Deref, &mut T { fn deref(&self) -> &T { *self } }
    [T: ?Sized] DerefMut, &mut T { fn deref_mut(&mut self) -> &mut T { *self } }
    [T] Deref, Shared<T> { fn deref(&self) -> &T { &**self } }
    [T] DerefMut, Shared<T> { fn deref_mut(&mut self) -> &mut T { &mut **self } }

    [T] AsRef<[T]>, [T] { fn as_ref(&self) -> &[T] { self } }
    [T] AsMut<[T]>, [T] { fn as_mut(&mut self) -> &mut [T] { self } }
    [T, const N: usize] AsRef<[T]>, [T; N] { fn as_ref(&self) -> &[T] { self } }
    [T, const N: usize] AsMut<[T]>, [T; N] { fn as_mut(&mut self) -> &mut [T] { self } }
    [T: AsRef<U> + ?Sized, U: ?Sized] AsRef<U>, &T {
        fn as_ref(&self) -> &U { <T as AsRef<U>>::as_ref(*self) }
    }
    [T: AsRef<U> + ?Sized, U: ?Sized] AsRef<U>, &mut T {
        fn as_ref(&self) -> &U { <T as AsRef<U>>::as_ref(*self) }
    }
    [T: AsMut<U> + ?Sized, U: ?Sized] AsMut<U>, &mut T {
        fn as_mut(&mut self) -> &mut U { <T as AsMut<U>>::as_mut(*self) }
    }

    [T: ?Sized] Borrow<T>, T { fn borrow(&self) -> &T { self } }
    [T: ?Sized] BorrowMut<T>, T { fn borrow_mut(&mut self) -> &mut T { self } }
    [T: ?Sized] Borrow<T>, &T { fn borrow(&self) -> &T { *self } }
    [T: ?Sized] Borrow<T>, &mut T { fn borrow(&self) -> &T { *self } }
    [T: ?Sized] BorrowMut<T>, &mut T { fn borrow_mut(&mut self) -> &mut T { *self } }
    [T, const N: usize] Borrow<[T]>, [T; N] { fn borrow(&self) -> &[T] { self } }
    [T, const N: usize] BorrowMut<[T]>, [T; N] { fn borrow_mut(&mut self) -> &mut [T] { self } }
}
