//! The adapters that run through an iterator of iterators.

use std::iter::{FlatMap, Flatten, Map};

use warpweft_macros::library;

use super::{
    adapters::{adapters, fields},
    iterator::{DeviceIntoIterator, DeviceIterator},
};

/// The inner iterator that one end has reached.
type Inner<I> = Option<<<I as Iterator>::Item as IntoIterator>::IntoIter>;

adapters! {
    [I: DeviceIterator<Item: DeviceIntoIterator>] Flatten<I> => (I, Inner<I>, Inner<I>);
    [I: DeviceIterator, U: DeviceIntoIterator, F: FnMut(I::Item) -> U]
        FlatMap<I, U, F> => (Flatten<Map<I, F>>,);
}

#[library(twins)]
impl<I: Iterator> Iterator for Flatten<I>
where
    I::Item: IntoIterator,
{
    fn next(&mut self) -> Option<Self::Item> {
        let (outer, front, back) = fields(self);
        loop {
            if let Some(inner) = front
                && let Some(item) = inner.next()
            {
                return Some(item);
            }
            let Some(items) = outer.next() else { return back.as_mut()?.next() };
            *front = Some(items.into_iter());
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        intrinsic!(|_, _, _| Err("device code has no `size_hint` for a flattened iterator".into()))
    }
}

#[library(twins)]
impl<I: DoubleEndedIterator> DoubleEndedIterator for Flatten<I>
where
    I::Item: IntoIterator,
    <I::Item as IntoIterator>::IntoIter: DoubleEndedIterator,
{
    fn next_back(&mut self) -> Option<Self::Item> {
        let (outer, front, back) = fields(self);
        loop {
            if let Some(inner) = back
                && let Some(item) = inner.next_back()
            {
                return Some(item);
            }
            let Some(items) = outer.next_back() else { return front.as_mut()?.next_back() };
            *back = Some(items.into_iter());
        }
    }
}

#[library(twins)]
impl<I: Iterator, U: IntoIterator, F: FnMut(I::Item) -> U> Iterator for FlatMap<I, U, F> {
    fn next(&mut self) -> Option<Self::Item> {
        fields(self).0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        fields(self).0.size_hint()
    }
}

#[library(twins)]
impl<I: DoubleEndedIterator, U: IntoIterator, F: FnMut(I::Item) -> U> DoubleEndedIterator
    for FlatMap<I, U, F>
where
    U::IntoIter: DoubleEndedIterator,
{
    fn next_back(&mut self) -> Option<Self::Item> {
        fields(self).0.next_back()
    }
}
