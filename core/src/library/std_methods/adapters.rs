//! The iterator adapters.
//!
//! A shadow must see `core`'s own adapter types, whose fields are private. On a device each is a
//! tuple of fields of our choosing, which [`assemble`] and [`fields`] convert to and from.

use std::iter::{
    Chain, Cloned, Copied, Enumerate, Filter, FilterMap, Inspect, Map, MapWhile, Rev, Scan, Skip,
    SkipWhile, StepBy, Take, TakeWhile, Zip,
};

use warpweft_macros::library;

use crate::{
    device_only_items,
    front::{
        Data, DeviceType, Kind, Operand, Ty,
        probe::{Call, DeviceFn},
    },
    library::{mirror::DeviceClone, primitives::duplicate},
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

impl<F: Copy> DeviceClone for Held<F> {
    fn clone_with_device_attribute(&self) -> Call<Self, impl DeviceFn> {
        duplicate::twin(self)
    }
}

/// The tuple `fields` with one more, which keeps a message from trying to show the iterator.
pub fn adapter_type(fields: &Ty) -> Ty {
    Ty::tuple(fields.fields().iter().map(|field| field.ty.clone()).chain([Ty::unknown()]))
}

/// The iterator with these fields.
#[library]
pub fn assemble<A: Adapter>(fields: A::Fields) -> A {
    intrinsic!(|l, arguments, _| {
        let parts =
            l.parts(&arguments[0]).into_iter().map(|part| part.data).chain([Data::Undefined]);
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

/// Gives each iterator its fields.
macro_rules! adapters {
    ($([$($generics:tt)*] $ty:ty => $fields:ty;)*) => {$(
        impl<$($generics)*> $crate::library::std_methods::adapters::Adapter for $ty {
            type Fields = $fields;
        }

        // SAFETY: It exists only on a device, so there is no layout of the host's to agree with.
        unsafe impl<$($generics)*> $crate::front::DeviceType for $ty {
            $crate::device_only_items!($crate::library::std_methods::adapters::adapter_type(
                &<$fields as $crate::front::DeviceType>::device_type()
            ));
        }

        impl<$($generics)*> $crate::library::mirror::DeviceClone for $ty
        where
            Self: Clone + $crate::library::std_methods::adapters::Adapter<Fields: $crate::library::mirror::DeviceClone>,
        {
            fn clone_with_device_attribute(&self) -> $crate::plumbing::Call<Self, impl $crate::plumbing::DeviceFn> {
                $crate::library::std_methods::adapters::clone::twin(self)
            }
        }
    )*};
}

pub(super) use adapters;

adapters! {
    [I: DeviceType] Enumerate<I> => (I, usize);
    [A: DeviceType, B: DeviceType] Zip<A, B> => (A, B);
    [A: DeviceType, B: DeviceType] Chain<A, B> => (A, B, bool, bool);
    [I: DeviceType] Rev<I> => (I,);
    [I: DeviceType] StepBy<I> => (I, usize, bool);
    [I: DeviceType] Skip<I> => (I, usize);
    [I: DeviceType] Take<I> => (I, usize);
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

/// Implements the three iterator traits for an adapter that maps items one to one.
macro_rules! one_to_one {
    ($([$($generics:tt)*] $ty:ty, |$fields:pat_param, $item:ident| $map:expr;)*) => {$(
        #[library(twins)]
        impl<$($generics)*> Iterator for $ty {
            fn next(&mut self) -> Option<Self::Item> {
                let ($item, $fields) = (fields(self).0.next()?, fields(self));
                Some($map)
            }

            fn size_hint(&self) -> (usize, Option<usize>) {
                fields(self).0.size_hint()
            }
        }

        #[library(twins)]
        impl<$($generics)*> DoubleEndedIterator for $ty where I: DoubleEndedIterator {
            fn next_back(&mut self) -> Option<Self::Item> {
                let ($item, $fields) = (fields(self).0.next_back()?, fields(self));
                Some($map)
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
    ['a, T: Copy + 'a, I: Iterator<Item = &'a T>] Copied<I>, |_, item| *item;
    ['a, T: Clone + 'a, I: Iterator<Item = &'a T>] Cloned<I>, |_, item| Clone::clone(item);
    [B, I: Iterator, F: FnMut(I::Item) -> B] Map<I, F>, |(_, Held(map)), item| map(item);
    [I: Iterator, F: FnMut(&I::Item)] Inspect<I, F>, |(_, Held(look)), item| (look(&item), item).1;
}

#[library(twins)]
impl<I: Iterator> Iterator for Enumerate<I> {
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
}

#[library(twins)]
impl<I: DoubleEndedIterator + ExactSizeIterator> DoubleEndedIterator for Enumerate<I> {
    fn next_back(&mut self) -> Option<Self::Item> {
        let (inner, count) = fields(self);
        let item = inner.next_back()?;
        Some((*count + inner.len(), item))
    }
}

#[library(twins)]
impl<A: Iterator, B: Iterator> Iterator for Zip<A, B> {
    fn next(&mut self) -> Option<Self::Item> {
        let (a, b) = fields(self);
        Some((a.next()?, b.next()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (a, b) = fields(self);
        let ((a, most_a), (b, most_b)) = (a.size_hint(), b.size_hint());
        (a.min(b), most_a.map_or(most_b, |a| Some(a.min(most_b.unwrap_or(a)))))
    }
}

#[library(twins)]
impl<A, B> DoubleEndedIterator for Zip<A, B>
where
    A: DoubleEndedIterator + ExactSizeIterator,
    B: DoubleEndedIterator + ExactSizeIterator,
{
    fn next_back(&mut self) -> Option<Self::Item> {
        let (len, (a, b)) = (self.len(), fields(self));
        Some((a.nth_back(a.len() - len)?, b.nth_back(b.len() - len)?))
    }
}

#[library(twins)]
impl<A: Iterator, B: Iterator<Item = A::Item>> Iterator for Chain<A, B> {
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
}

#[library(twins)]
impl<I: DoubleEndedIterator> Iterator for Rev<I> {
    fn next(&mut self) -> Option<Self::Item> {
        fields(self).0.next_back()
    }

    fn nth(&mut self, n: usize) -> Option<Self::Item> {
        fields(self).0.nth_back(n)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        fields(self).0.size_hint()
    }
}

#[library(twins)]
impl<I: DoubleEndedIterator> DoubleEndedIterator for Rev<I> {
    fn next_back(&mut self) -> Option<Self::Item> {
        fields(self).0.next()
    }
}

#[library(twins)]
impl<I: Iterator> Iterator for StepBy<I> {
    fn next(&mut self) -> Option<Self::Item> {
        let (inner, gap, is_first) = fields(self);
        inner.next_of_step(*gap, core::mem::replace(is_first, false))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (inner, gap, is_first) = fields(self);
        let (lead, (least, most)) = (inner.lead_of_step(*gap, *is_first), inner.size_hint());
        let steps = |len: usize| len.saturating_sub(lead).div_ceil(*gap + 1);
        (steps(least), most.map(steps))
    }
}

#[library(twins)]
impl<I: DoubleEndedIterator + ExactSizeIterator> DoubleEndedIterator for StepBy<I> {
    fn next_back(&mut self) -> Option<Self::Item> {
        let (inner, gap, is_first) = fields(self);
        let span = inner.len().checked_sub(inner.lead_of_step(*gap, *is_first) + 1)?;
        inner.nth_back(span % (*gap + 1))
    }
}

#[library(twins)]
impl<I: Iterator> Iterator for Skip<I> {
    fn next(&mut self) -> Option<Self::Item> {
        let (inner, n) = fields(self);
        inner.nth(core::mem::replace(n, 0))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (inner, n) = fields(self);
        let (least, most) = inner.size_hint();
        (least.saturating_sub(*n), most.map(|most| most.saturating_sub(*n)))
    }
}

#[library(twins)]
impl<I: DoubleEndedIterator + ExactSizeIterator> DoubleEndedIterator for Skip<I> {
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.len() > 0 { fields(self).0.next_back() } else { None }
    }
}

#[library(twins)]
impl<I: Iterator> Iterator for Take<I> {
    fn next(&mut self) -> Option<Self::Item> {
        let (inner, n) = fields(self);
        *n = n.checked_sub(1)?;
        inner.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (inner, n) = fields(self);
        let (least, most) = inner.size_hint();
        (least.min(*n), Some(most.unwrap_or(*n).min(*n)))
    }
}

#[library(twins)]
impl<I: DoubleEndedIterator + ExactSizeIterator> DoubleEndedIterator for Take<I> {
    fn next_back(&mut self) -> Option<Self::Item> {
        let (inner, n) = fields(self);
        *n = n.checked_sub(1)?;
        inner.nth_back(inner.len().saturating_sub(*n + 1))
    }
}

macro_rules! lengths {
    ($([$($generics:tt)*] $ty:ty, |$fields:pat_param| $len:expr;)*) => {$(
        #[library(twins)]
        impl<I: ExactSizeIterator, $($generics)*> ExactSizeIterator for $ty {
            fn len(&self) -> usize {
                let $fields = fields(self);
                $len
            }
        }
    )*};
}

lengths! {
    [] Enumerate<I>, |(inner, _)| inner.len();
    [B: ExactSizeIterator] Zip<I, B>, |(a, b)| a.len().min(b.len());
    [] Skip<I>, |(inner, n)| inner.len().saturating_sub(*n);
    [] Take<I>, |(inner, n)| inner.len().min(*n);
    [] StepBy<I>, |(inner, gap, is_first)| {
        inner.len().saturating_sub(inner.lead_of_step(*gap, *is_first)).div_ceil(*gap + 1)
    };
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
}

#[library(twins)]
impl<I: DoubleEndedIterator, F: FnMut(&I::Item) -> bool> DoubleEndedIterator for Filter<I, F> {
    fn next_back(&mut self) -> Option<Self::Item> {
        let (inner, Held(test)) = fields(self);
        inner.rfind(test)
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
}

#[library(twins)]
impl<B, I: DoubleEndedIterator, F: FnMut(I::Item) -> Option<B>> DoubleEndedIterator
    for FilterMap<I, F>
{
    fn next_back(&mut self) -> Option<B> {
        let (inner, Held(map)) = fields(self);
        inner.by_ref().rev().find_map(map)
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
