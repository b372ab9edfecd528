//! Ranges, as iterators and as sets.

use std::{
    iter::{ExactSizeIterator as HostExactSize, Iterator as HostIterator},
    ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive},
};

use DoubleEndedIterator as HostDoubleEnded;
use warpweft_macros::library;

use super::{
    adapters::{Adapter, fields},
    specialization::Specialization,
    widths::AnyInteger,
};
use crate::{
    front::DeviceType,
    library::primitives::{convert, select},
};

/// The number of steps from `start` up to `end`, which is not below it, if a `usize` can hold that.
#[library]
fn exact_distance<T: AnyInteger>(start: T, end: T) -> Option<usize> {
    let steps: T::Unsigned = convert(end - start);
    if T::BITS > 64 && steps > convert(usize::MAX) { None } else { Some(convert(steps)) }
}

/// The number of steps from `start` up to `end`, which is not below it, saturating.
#[library]
fn distance<T: AnyInteger>(start: T, end: T) -> usize {
    if T::BITS > 64 {
        return exact_distance(start, end).unwrap_or(usize::MAX);
    }
    convert(convert::<T, T::Unsigned>(end - start))
}

#[library(twins)]
impl<T: AnyInteger> Iterator for Range<T>
where
    Self: HostIterator<Item = T>,
{
    // A 128-bit range can have more items than a `usize` can count.
    const SPECIALIZATION: Specialization = match T::BITS {
        128 => Specialization::COUNTED,
        _ => Specialization { steps_ahead: true, ..Specialization::INDEXED },
    };

    fn next(&mut self) -> Option<T> {
        let item = self.start;
        if item >= self.end {
            return None;
        }
        self.start = item + T::ONE;
        Some(item)
    }

    fn nth(&mut self, n: usize) -> Option<T> {
        if self.start < self.end {
            self.start += convert(n.min(distance(self.start, self.end)));
        } else {
            self.start = self.end;
        }
        self.next()
    }

    fn next_of_step(&mut self, gap: usize, is_first: bool) -> Option<T> {
        if T::BITS > 64 {
            return self.nth(if is_first { 0 } else { gap });
        }
        let item = self.start;
        if item >= self.end {
            return None;
        }
        // It saturates in the form that the passes know as a counter's, and can find uniform.
        let step: T = convert((gap + 1).min(convert(T::Unsigned::MAX)));
        self.start = select(item < T::MIN - step, item + step, T::MAX);
        Some(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = if self.start < self.end { distance(self.start, self.end) } else { 0 };
        let may_overflow = T::BITS > 64 && self.start < self.end;
        (len, if may_overflow { exact_distance(self.start, self.end) } else { Some(len) })
    }

    fn count(self) -> usize {
        self.size_hint().1.expect("count overflowed usize")
    }

    fn last(self) -> Option<T> {
        if self.start < self.end { Some(self.end - T::ONE) } else { None }
    }

    fn min(mut self) -> Option<T> {
        self.next()
    }

    fn max(self) -> Option<T> {
        self.last()
    }

    fn is_sorted(self) -> bool {
        true
    }
}

#[library(twins)]
impl<T: AnyInteger> DoubleEndedIterator for Range<T>
where
    Self: HostDoubleEnded<Item = T>,
{
    fn next_back(&mut self) -> Option<T> {
        if self.start >= self.end {
            return None;
        }
        self.end -= T::ONE;
        Some(self.end)
    }

    fn nth_back(&mut self, n: usize) -> Option<T> {
        if self.start < self.end {
            self.end -= convert(n.min(distance(self.start, self.end)));
        } else {
            self.end = self.start;
        }
        self.next_back()
    }
}

#[library(twins)]
impl<T: AnyInteger> ExactSizeIterator for Range<T>
where
    Self: HostExactSize<Item = T>,
{
    fn len(&self) -> usize {
        if self.start < self.end { distance(self.start, self.end) } else { 0 }
    }
}

#[library(twins)]
impl<T: AnyInteger> Iterator for RangeFrom<T>
where
    Self: HostIterator<Item = T>,
{
    const SPECIALIZATION: Specialization = Specialization::COUNTED;

    fn next(&mut self) -> Option<T> {
        self.start += T::ONE;
        Some(self.start - T::ONE)
    }

    fn nth(&mut self, n: usize) -> Option<T> {
        self.start += convert(n);
        self.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (usize::MAX, None)
    }
}

impl<T: DeviceType> Adapter for RangeInclusive<T> {
    type Fields = (T, T, bool);
}

#[library(twins)]
impl<T: AnyInteger> Iterator for RangeInclusive<T>
where
    Self: HostIterator<Item = T>,
{
    const SPECIALIZATION: Specialization = Specialization::COUNTED;

    fn next(&mut self) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        let (start, last, is_exhausted) = fields(self);
        *is_exhausted = *start == *last;
        Some(core::mem::replace(start, *start + convert(!*is_exhausted)))
    }

    fn nth(&mut self, n: usize) -> Option<T> {
        if !self.is_empty() {
            let (start, last, is_exhausted) = fields(self);
            *is_exhausted = n > distance(*start, *last);
            *start += convert(n.min(distance(*start, *last)));
        }
        self.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        if self.is_empty() {
            return (0, Some(0));
        }
        let steps = distance(*self.start(), *self.end());
        (steps.saturating_add(1), steps.checked_add(1))
    }

    fn count(self) -> usize {
        self.size_hint().1.expect("count overflowed usize")
    }

    fn last(self) -> Option<T> {
        if self.is_empty() { None } else { Some(*self.end()) }
    }

    fn min(mut self) -> Option<T> {
        self.next()
    }

    fn max(self) -> Option<T> {
        self.last()
    }

    fn is_sorted(self) -> bool {
        true
    }
}

#[library(twins)]
impl<T: AnyInteger> DoubleEndedIterator for RangeInclusive<T>
where
    Self: HostDoubleEnded<Item = T>,
{
    fn next_back(&mut self) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        let (start, last, is_exhausted) = fields(self);
        *is_exhausted = *start == *last;
        Some(core::mem::replace(last, *last - convert(!*is_exhausted)))
    }

    fn nth_back(&mut self, n: usize) -> Option<T> {
        if !self.is_empty() {
            let (start, last, is_exhausted) = fields(self);
            *is_exhausted = n > distance(*start, *last);
            *last -= convert(n.min(distance(*start, *last)));
        }
        self.next_back()
    }
}

#[library(twins)]
impl<T: AnyInteger> ExactSizeIterator for RangeInclusive<T>
where
    Self: HostExactSize<Item = T>,
{
    fn len(&self) -> usize {
        if self.is_empty() { 0 } else { distance(*self.start(), *self.end()) + 1 }
    }
}

warpweft_macros::derive_foreign_twins! {
    #[derive(Default, PartialEq)]
    struct Range<T> { start: T, end: T }
    #[derive(PartialEq)]
    struct RangeFrom<T> { start: T }
    #[derive(PartialEq)]
    struct RangeTo<T> { end: T }
    #[derive(PartialEq)]
    struct RangeToInclusive<T> { end: T }
    #[derive(PartialEq)]
    struct RangeFull;
}

#[library(twins)]
impl<T: PartialEq> PartialEq for RangeInclusive<T> {
    fn eq(&self, other: &Self) -> bool {
        let (start, last, is_exhausted) = fields(self);
        let (other_start, other_last, is_other_exhausted) = fields(other);
        *start == *other_start && *last == *other_last && *is_exhausted == *is_other_exhausted
    }
}

#[library(methods)]
impl<T: PartialOrd> RangeMethods for Range<T> {
    fn is_empty(&self) -> bool {
        !(self.start < self.end)
    }

    fn contains(&self, item: &T) -> bool {
        self.start <= *item && *item < self.end
    }
}

#[library(methods)]
impl<T: PartialOrd> InclusiveRangeMethods for RangeInclusive<T> {
    fn start(&self) -> &T {
        let (start, _, _) = fields(self);
        start
    }

    fn end(&self) -> &T {
        let (_, last, _) = fields(self);
        last
    }

    fn is_empty(&self) -> bool {
        let (start, last, is_exhausted) = fields(self);
        *is_exhausted | !(*start <= *last)
    }

    fn contains(&self, item: &T) -> bool {
        let (start, last, is_exhausted) = fields(self);
        *start <= *item && if *is_exhausted { *item < *last } else { *item <= *last }
    }
}

#[library(methods)]
impl<T: PartialOrd> RangeFromMethods for RangeFrom<T> {
    fn contains(&self, item: &T) -> bool {
        self.start <= *item
    }
}

#[library(methods)]
impl<T: PartialOrd> RangeToMethods for RangeTo<T> {
    fn contains(&self, item: &T) -> bool {
        *item < self.end
    }
}
