//! The iterator adapters.
//!
//! A shadow must see `core`'s own adapter types, whose fields are private. On a device each is a
//! tuple of fields of our choosing, which [`assemble`] and [`fields`] convert to and from.

use std::iter::{
    Chain, Cloned, Copied, Enumerate, Filter, FilterMap, Inspect, Map, MapWhile, Rev, Scan,
    SkipWhile, TakeWhile,
};

use warpweft_macros::library;

use super::{mirror::DeviceClone, specialization::Specialization};
use crate::{
    device_only_items,
    front::{
        Data, DeviceType, Kind, Operand, Ty,
        probe::{Call, DeviceFn},
    },
    library::primitives::duplicate,
};

/// One of `core`'s iterators.
pub trait Adapter {
    /// The tuple that it is on a device.
    type Fields: DeviceType;
}

/// A closure, in a type that can be named where a device type is needed.
#[derive(Clone, Copy)]
pub struct Held<F>(pub F);

// SAFETY: It exists only on a device, so there is no layout of the host's to agree with.
unsafe impl<F> DeviceType for Held<F> {
    device_only_items!(Ty::record(Kind::Struct, [("0", Ty::unknown())]));
}

#[warpweft_macros::as_twins]
impl<F: Copy> DeviceClone for Held<F> {
    fn clone(&self) -> Call<Self, impl DeviceFn, crate::plumbing::Same, &Self> {
        duplicate::twin(self).as_method()
    }
}

/// The tuple `fields` with one more, which keeps a message from trying to show the iterator.
pub fn adapter_type(fields: &Ty) -> Ty {
    Ty::tuple(fields.fields().iter().map(|field| field.ty.clone()).chain([Ty::unknown()]))
}

/// The iterator with these fields.
#[library]
pub fn assemble<A: Adapter>(fields: A::Fields) -> A {
    intrinsic!(|k, arguments, _| {
        let parts =
            k.parts(&arguments[0]).into_iter().map(|part| part.data).chain([Data::Undefined]);
        Ok(Operand { ty: adapter_type(&arguments[0].ty), data: Data::Parts(parts.collect()) })
    })
}

/// The fields of an iterator.
#[library]
pub fn fields<'a, A: Adapter>(adapter: &A) -> &'a mut A::Fields {
    intrinsic!(|_, arguments, _| Ok(arguments[0].clone()))
}

/// A copy of an iterator.
#[library(twins)]
pub fn clone<A: Adapter>(adapter: &A) -> A
where
    A::Fields: Clone,
{
    assemble(Clone::clone(&*fields(adapter)))
}

/// Makes each of `core`'s iterators a device type, which is the given tuple of fields.
macro_rules! adapters {
    ($([$($generics:tt)*] $ty:ty => $fields:ty;)*) => {$(
        impl<$($generics)*> $crate::library::std::adapters::Adapter for $ty {
            type Fields = $fields;
        }

        // SAFETY: It exists only on a device, so there is no layout of the host's to agree with.
        unsafe impl<$($generics)*> $crate::front::DeviceType for $ty {
            $crate::device_only_items!($crate::library::std::adapters::adapter_type(
                &<$fields as $crate::front::DeviceType>::device_type()
            ));
        }

        #[warpweft_macros::as_twins]
        impl<$($generics)*> $crate::library::std::mirror::DeviceClone for $ty
        where
            Self: Clone
                + $crate::library::std::adapters::Adapter<
                    Fields: $crate::library::std::mirror::DeviceClone,
                >,
        {
            fn clone(&self) -> $crate::plumbing::Call<
                Self,
                impl $crate::plumbing::DeviceFn,
                $crate::plumbing::Same,
                &Self,
            > {
                $crate::library::std::adapters::clone::twin(self).as_method()
            }
        }
    )*};
}

pub(super) use adapters;

adapters! {
    // Each starts with its source. A `bool` says that a source or a phase has ended.
    [I: DeviceType] Enumerate<I> => (I, usize);
    [A: DeviceType, B: DeviceType] Chain<A, B> => (A, B, bool, bool);
    [I: DeviceType] Rev<I> => (I,);
    [I: DeviceType] Copied<I> => (I,);
    [I: DeviceType] Cloned<I> => (I,);
    [I: DeviceType, F] Map<I, F> => (I, Held<F>);
    [I: DeviceType, F] Inspect<I, F> => (I, Held<F>);
    [I: DeviceType, F] Filter<I, F> => (I, Held<F>);
    [I: DeviceType, F] FilterMap<I, F> => (I, Held<F>);
    [I: DeviceType, F] MapWhile<I, F> => (I, Held<F>);
    [I: DeviceType, F] TakeWhile<I, F> => (I, Held<F>, bool);
    [I: DeviceType, F] SkipWhile<I, F> => (I, Held<F>, bool);
    [I: DeviceType, S: DeviceType, F] Scan<I, S, F> => (I, S, Held<F>);
}

/// Implements the three iterator traits for an adapter that maps items one to one. The braces hold
/// its further items of `Iterator`.
macro_rules! one_to_one {
    ($(
        [$($generics:tt)*] $ty:ty, |$fields:pat_param, $item:ident| $map:expr, { $($more:tt)* }
    )*) => {$(
        #[library(twins)]
        impl<$($generics)*> Iterator for $ty {
            $($more)*

            fn next(&mut self) -> Option<Self::Item> {
                let $item = fields(self).0.next()?;
                let $fields = fields(self);
                Some($map)
            }

            fn fold<U, G: FnMut(U, Self::Item) -> U>(mut self, total: U, mut step: G) -> U {
                let own = fields(&mut self);
                duplicate(&own.0).fold(total, |total, $item| {
                    let $fields = &mut *own;
                    step(total, $map)
                })
            }

            fn size_hint(&self) -> (usize, Option<usize>) {
                fields(self).0.size_hint()
            }
        }

        #[library(twins)]
        impl<$($generics)*> DoubleEndedIterator for $ty where I: DoubleEndedIterator {
            fn next_back(&mut self) -> Option<Self::Item> {
                let $item = fields(self).0.next_back()?;
                let $fields = fields(self);
                Some($map)
            }

            fn rfold<U, G: FnMut(U, Self::Item) -> U>(mut self, total: U, mut step: G) -> U {
                let own = fields(&mut self);
                duplicate(&own.0).rfold(total, |total, $item| {
                    let $fields = &mut *own;
                    step(total, $map)
                })
            }
        }

        #[library(twins)]
        impl<$($generics)*> ExactSizeIterator for $ty where I: ExactSizeIterator {
            fn len(&self) -> usize {
                fields(self).0.len()
            }
        }
    )*};
}

one_to_one! {
    ['a, T: Copy + 'a, I: Iterator<Item = &'a T>] Copied<I>, |_, item| *item, {
        const SPECIALIZATION: Specialization = I::SPECIALIZATION.wrapped();

        fn nth(&mut self, n: usize) -> Option<T> {
            fields(self).0.nth(n).copied()
        }

        fn count(self) -> usize {
            duplicate(&fields(&self).0).count()
        }

        fn last(self) -> Option<T> {
            duplicate(&fields(&self).0).last().copied()
        }
    }
    ['a, T: Clone + 'a, I: Iterator<Item = &'a T>] Cloned<I>, |_, item| Clone::clone(item), {
        const SPECIALIZATION: Specialization = I::SPECIALIZATION.with_effects();
    }
    [B, I: Iterator, F: FnMut(I::Item) -> B] Map<I, F>, |(_, Held(map)), item| map(item), {
        const SPECIALIZATION: Specialization = I::SPECIALIZATION.with_effects();
    }
    [I: Iterator, F: FnMut(&I::Item)] Inspect<I, F>,
        |(_, Held(look)), item| { look(&item); item }, {}
}

#[library(twins)]
impl<I: Iterator> Iterator for Enumerate<I> {
    const SPECIALIZATION: Specialization = I::SPECIALIZATION.wrapped();

    fn next(&mut self) -> Option<Self::Item> {
        let (inner, count) = fields(self);
        let item = inner.next()?;
        Some((core::mem::replace(count, *count + 1), item))
    }

    fn nth(&mut self, n: usize) -> Option<Self::Item> {
        let (inner, count) = fields(self);
        let item = inner.nth(n)?;
        *count += n + 1;
        Some((*count - 1, item))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        fields(self).0.size_hint()
    }

    fn fold<T, G: FnMut(T, Self::Item) -> T>(mut self, total: T, mut step: G) -> T {
        let (inner, count) = fields(&mut self);
        duplicate(inner)
            .fold(total, |total, item| step(total, (core::mem::replace(count, *count + 1), item)))
    }

    fn count(self) -> usize {
        duplicate(&fields(&self).0).count()
    }
}

#[library(twins)]
impl<I: DoubleEndedIterator + ExactSizeIterator> DoubleEndedIterator for Enumerate<I> {
    fn next_back(&mut self) -> Option<Self::Item> {
        let (inner, count) = fields(self);
        let item = inner.next_back()?;
        Some((*count + inner.len(), item))
    }

    fn nth_back(&mut self, n: usize) -> Option<Self::Item> {
        let (inner, count) = fields(self);
        let item = inner.nth_back(n)?;
        Some((*count + inner.len(), item))
    }

    fn rfold<T, G: FnMut(T, Self::Item) -> T>(mut self, total: T, mut step: G) -> T {
        let (inner, count) = fields(&mut self);
        let mut end = *count + inner.len();
        duplicate(inner).rfold(total, |total, item| {
            end -= 1;
            step(total, (end, item))
        })
    }
}

#[library(twins)]
impl<I: ExactSizeIterator> ExactSizeIterator for Enumerate<I> {
    fn len(&self) -> usize {
        fields(self).0.len()
    }
}

#[library(twins)]
impl<A: Iterator, B: Iterator<Item = A::Item>> Iterator for Chain<A, B> {
    const SPECIALIZATION: Specialization = A::SPECIALIZATION.and(B::SPECIALIZATION).sequential();

    fn next(&mut self) -> Option<Self::Item> {
        let (a, b, a_is_done, b_is_done) = fields(self);
        if !*a_is_done && let Some(item) = a.next() {
            return Some(item);
        }
        *a_is_done = true;
        if *b_is_done { None } else { b.next() }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (a, b, a_is_done, b_is_done) = fields(self);
        let (a, most_a) = if *a_is_done { (0, Some(0)) } else { a.size_hint() };
        let (b, most_b) = if *b_is_done { (0, Some(0)) } else { b.size_hint() };
        (a.saturating_add(b), most_a.zip(most_b).and_then(|(a, b)| a.checked_add(b)))
    }

    fn nth(&mut self, mut n: usize) -> Option<Self::Item> {
        let (a, b, a_is_done, b_is_done) = fields(self);
        if !*a_is_done {
            if const { A::SPECIALIZATION.trusted_len && !A::SPECIALIZATION.has_effects } {
                // If `a` ends, its length tells how far there is still to go. So it can jump.
                let len = a.size_hint().0;
                if let Some(item) = a.nth(n) {
                    return Some(item);
                }
                n -= len;
            } else {
                while let Some(item) = a.next() {
                    if n == 0 {
                        return Some(item);
                    }
                    n -= 1;
                }
            }
            *a_is_done = true;
        }
        if *b_is_done { None } else { b.nth(n) }
    }

    fn fold<T, G: FnMut(T, Self::Item) -> T>(mut self, mut total: T, mut step: G) -> T {
        let (a, b, a_is_done, b_is_done) = fields(&mut self);
        if !*a_is_done {
            total = duplicate(a).fold(total, |total, item| step(total, item));
        }
        if *b_is_done { total } else { duplicate(b).fold(total, step) }
    }

    fn count(self) -> usize {
        let (a, b, a_is_done, b_is_done) = fields(&self);
        let count_a = if *a_is_done { 0 } else { duplicate(a).count() };
        let count_b = if *b_is_done { 0 } else { duplicate(b).count() };
        count_a + count_b
    }

    fn last(self) -> Option<Self::Item> {
        let (a, b, a_is_done, b_is_done) = fields(&self);
        let last_a = if *a_is_done { None } else { duplicate(a).last() };
        let last_b = if *b_is_done { None } else { duplicate(b).last() };
        last_b.or(last_a)
    }
}

#[library(twins)]
impl<A: DoubleEndedIterator, B: DoubleEndedIterator<Item = A::Item>> DoubleEndedIterator
    for Chain<A, B>
{
    fn next_back(&mut self) -> Option<Self::Item> {
        let (a, b, a_is_done, b_is_done) = fields(self);
        if !*b_is_done && let Some(item) = b.next_back() {
            return Some(item);
        }
        *b_is_done = true;
        if *a_is_done { None } else { a.next_back() }
    }

    fn nth_back(&mut self, mut n: usize) -> Option<Self::Item> {
        let (a, b, a_is_done, b_is_done) = fields(self);
        while !*b_is_done && let Some(item) = b.next_back() {
            if n == 0 {
                return Some(item);
            }
            n -= 1;
        }
        *b_is_done = true;
        if *a_is_done { None } else { a.nth_back(n) }
    }

    fn rfold<T, G: FnMut(T, Self::Item) -> T>(mut self, mut total: T, mut step: G) -> T {
        let (a, b, a_is_done, b_is_done) = fields(&mut self);
        if !*b_is_done {
            total = duplicate(b).rfold(total, |total, item| step(total, item));
        }
        if *a_is_done { total } else { duplicate(a).rfold(total, step) }
    }
}

#[library(twins)]
impl<I: DoubleEndedIterator> Iterator for Rev<I> {
    const SPECIALIZATION: Specialization = I::SPECIALIZATION.sequential();

    fn next(&mut self) -> Option<Self::Item> {
        fields(self).0.next_back()
    }

    fn nth(&mut self, n: usize) -> Option<Self::Item> {
        fields(self).0.nth_back(n)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        fields(self).0.size_hint()
    }

    fn fold<T, G: FnMut(T, Self::Item) -> T>(self, total: T, step: G) -> T {
        duplicate(&fields(&self).0).rfold(total, step)
    }
}

#[library(twins)]
impl<I: DoubleEndedIterator> DoubleEndedIterator for Rev<I> {
    fn next_back(&mut self) -> Option<Self::Item> {
        fields(self).0.next()
    }

    fn nth_back(&mut self, n: usize) -> Option<Self::Item> {
        fields(self).0.nth(n)
    }

    fn rfold<T, G: FnMut(T, Self::Item) -> T>(self, total: T, step: G) -> T {
        duplicate(&fields(&self).0).fold(total, step)
    }
}

#[library(twins)]
impl<I: ExactSizeIterator + DoubleEndedIterator> ExactSizeIterator for Rev<I> {
    fn len(&self) -> usize {
        fields(self).0.len()
    }
}

#[library(twins)]
impl<I: Iterator, F: FnMut(&I::Item) -> bool> Iterator for Filter<I, F> {
    fn next(&mut self) -> Option<Self::Item> {
        let (inner, Held(test)) = fields(self);
        inner.find(test)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, fields(self).0.size_hint().1)
    }

    fn fold<T, G: FnMut(T, Self::Item) -> T>(mut self, total: T, mut step: G) -> T {
        let (inner, Held(test)) = fields(&mut self);
        duplicate(inner)
            .fold(total, |total, item| if test(&item) { step(total, item) } else { total })
    }
}

#[library(twins)]
impl<I: DoubleEndedIterator, F: FnMut(&I::Item) -> bool> DoubleEndedIterator for Filter<I, F> {
    fn next_back(&mut self) -> Option<Self::Item> {
        let (inner, Held(test)) = fields(self);
        inner.rfind(test)
    }

    fn rfold<T, G: FnMut(T, Self::Item) -> T>(mut self, total: T, mut step: G) -> T {
        let (inner, Held(test)) = fields(&mut self);
        duplicate(inner)
            .rfold(total, |total, item| if test(&item) { step(total, item) } else { total })
    }
}

#[library(twins)]
impl<B, I: Iterator, F: FnMut(I::Item) -> Option<B>> Iterator for FilterMap<I, F> {
    fn next(&mut self) -> Option<B> {
        let (inner, Held(map)) = fields(self);
        inner.find_map(map)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, fields(self).0.size_hint().1)
    }

    fn fold<T, G: FnMut(T, Self::Item) -> T>(mut self, total: T, mut step: G) -> T {
        let (inner, Held(map)) = fields(&mut self);
        duplicate(inner).fold(total, |total, item| match map(item) {
            Some(mapped) => step(total, mapped),
            None => total,
        })
    }
}

#[library(twins)]
impl<B, I: DoubleEndedIterator, F: FnMut(I::Item) -> Option<B>> DoubleEndedIterator
    for FilterMap<I, F>
{
    fn next_back(&mut self) -> Option<B> {
        let (inner, Held(map)) = fields(self);
        inner.by_ref().rev().find_map(map)
    }

    fn rfold<T, G: FnMut(T, Self::Item) -> T>(mut self, total: T, mut step: G) -> T {
        let (inner, Held(map)) = fields(&mut self);
        duplicate(inner).rfold(total, |total, item| match map(item) {
            Some(mapped) => step(total, mapped),
            None => total,
        })
    }
}

#[library(twins)]
impl<B, I: Iterator, F: FnMut(I::Item) -> Option<B>> Iterator for MapWhile<I, F> {
    fn next(&mut self) -> Option<B> {
        let (inner, Held(map)) = fields(self);
        map(inner.next()?)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, fields(self).0.size_hint().1)
    }
}

#[library(twins)]
impl<I: Iterator, F: FnMut(&I::Item) -> bool> Iterator for TakeWhile<I, F> {
    fn next(&mut self) -> Option<Self::Item> {
        let (inner, Held(test), is_done) = fields(self);
        if !*is_done {
            let item = inner.next()?;
            if test(&item) {
                return Some(item);
            }
        }
        *is_done = true;
        None
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (inner, _, is_done) = fields(self);
        (0, if *is_done { Some(0) } else { inner.size_hint().1 })
    }
}

#[library(twins)]
impl<I: Iterator, F: FnMut(&I::Item) -> bool> Iterator for SkipWhile<I, F> {
    fn next(&mut self) -> Option<Self::Item> {
        let (inner, Held(test), has_started) = fields(self);
        inner.find(|item| {
            *has_started = *has_started || !test(item);
            *has_started
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, fields(self).0.size_hint().1)
    }

    fn fold<T, G: FnMut(T, Self::Item) -> T>(mut self, mut total: T, mut step: G) -> T {
        let (inner, _, has_started) = fields(&mut self);
        if !*has_started {
            let Some(first) = self.next() else { return total };
            total = step(total, first);
        }
        duplicate(inner).fold(total, step)
    }
}

#[library(twins)]
impl<B, I: Iterator, S, F: FnMut(&mut S, I::Item) -> Option<B>> Iterator for Scan<I, S, F> {
    fn next(&mut self) -> Option<B> {
        let (inner, state, Held(step)) = fields(self);
        step(state, inner.next()?)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, fields(self).0.size_hint().1)
    }
}
