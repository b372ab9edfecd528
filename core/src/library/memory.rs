//! Wide accesses, and hints for the caches.
//!
//! An array or struct that is a whole element of a buffer is already moved with wide instructions.

use bytemuck::Pod;
use warpweft_macros::library;

use super::{
    primitives::element,
    unchecked::{address, aligned},
};
use crate::{
    front::{Lowering, Operand, Outcome},
    ir::{CacheHint, PrefetchOp, WIDEST_ACCESS},
};

/// How long the caches should hold what an access to a buffer touches. It changes no result.
#[library]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cache {
    /// As they see fit.
    #[default]
    Normal,
    /// In L2, but not in L1.
    SkipL1,
    /// As briefly as they can, since it is used once.
    Streaming,
    /// In L1, for as long as they can.
    Keep,
}

/// `*source`, with a hint.
#[library]
pub fn load<T: Pod>(source: &T, cache: Cache) -> T {
    match cache {
        Cache::Normal => *source,
        Cache::SkipL1 => load_as(source, Cache::SkipL1),
        Cache::Streaming => load_as(source, Cache::Streaming),
        Cache::Keep => load_as(source, Cache::Keep),
    }
}

/// `*target = value`, with a hint.
#[library]
pub fn store<T: Pod>(target: &mut T, value: T, cache: Cache) {
    match cache {
        Cache::Normal => *target = value,
        Cache::SkipL1 => store_as(target, value, Cache::SkipL1),
        Cache::Streaming => store_as(target, value, Cache::Streaming),
        Cache::Keep => store_as(target, value, Cache::Keep),
    }
}

/// `slice[start..start + N]` as an array, read up to 16 bytes at a time if it is aligned for that.
#[library]
pub fn load_wide<T: Pod, const N: usize>(slice: &[T], start: usize, cache: Cache) -> [T; N] {
    let (first, width) = (element(&slice[start..][..N], 0), const { width(size_of::<[T; N]>()) });
    match address(first).is_multiple_of(width) {
        true => load(aligned(first, width), cache),
        false => load(aligned(first, 1), cache),
    }
}

/// The inverse of [`load_wide`].
#[library]
pub fn store_wide<T: Pod, const N: usize>(
    slice: &mut [T],
    start: usize,
    values: [T; N],
    cache: Cache,
) {
    let (first, width) = (element(&slice[start..][..N], 0), const { width(size_of::<[T; N]>()) });
    match address(first).is_multiple_of(width) {
        true => store(aligned(first, width), values, cache),
        false => store(aligned(first, 1), values, cache),
    }
}

/// Starts to bring `source` into L2, if it is in a buffer.
#[library]
pub fn prefetch<T>(source: &T) {
    intrinsic!(|l, arguments, _| {
        let ptr = l.scalar(&arguments[0])?;
        l.emit.insert(|ctx| PrefetchOp::new(ctx, ptr));
        Ok(Operand::unit())
    })
}

/// The widest access that `bytes` are a multiple of.
pub(crate) const fn width(bytes: usize) -> usize {
    1 << (bytes | WIDEST_ACCESS as usize).trailing_zeros()
}

/// Runs `access` with the hint that `cache`, a constant, stands for.
fn hinted<T>(
    l: &mut Lowering,
    cache: &Operand,
    access: impl FnOnce(&mut Lowering) -> Outcome<T>,
) -> Outcome<T> {
    use CacheHint::*;
    l.emit.cache = [Normal, SkipL1, Streaming, Keep][l.known_variant(cache)?];
    let outcome = access(l);
    l.emit.cache = Normal;
    outcome
}

#[library]
fn load_as<T>(source: &T, cache: Cache) -> T {
    intrinsic!(|l, arguments, _| {
        hinted(l, &arguments[1], |l| l.dereference(&arguments[0]).and_then(|place| l.load(&place)))
    })
}

#[library]
fn store_as<T>(target: &mut T, value: T, cache: Cache) {
    intrinsic!(|l, arguments, _| {
        hinted(l, &arguments[2], |l| {
            l.scalar(&arguments[0]).map(|ptr| l.store(ptr, &arguments[1]))
        })?;
        Ok(Operand::unit())
    })
}
