//! Running totals, in one pass over memory.
//!
//! Each block posts its own total as soon as it has it, and looks back over the posts of earlier
//! blocks until it finds one that has posted the total of everything up to itself. This is Merrill
//! and Garland's decoupled look-back.

use warpweft::{
    Argument, DeviceSlice, Error,
    atomic::{Atomic, Ordering::Relaxed},
    bytemuck::Pod,
    memory::{from_words, prefetch, word},
    prelude::*,
    shared_slice,
};

use crate::{Operator, expect_len};

const THREADS: usize = 128;
/// What each thread takes, and how far ahead of it L2 is filled, a cache line at a time.
const RUN_BYTES: usize = 212;
const AHEAD_BYTES: usize = 2 << 20;
const LINE_BYTES: usize = 128;

/// Enqueues `out[i] = ` the elements of `x` up to and including `i`, combined in order.
///
/// How they are grouped depends on timing, so floats may round differently each time.
pub fn scan<T: Pod + Argument>(
    gpu: &Device,
    operator: impl Operator<T>,
    x: &DeviceSlice<T>,
    out: &mut DeviceSlice<T>,
) -> Result<(), Error> {
    launch::<T, true>(gpu, operator, x, out)
}

/// The same as [`scan`] without element `i` itself, so `out[0]` is the identity.
pub fn exclusive_scan<T: Pod + Argument>(
    gpu: &Device,
    operator: impl Operator<T>,
    x: &DeviceSlice<T>,
    out: &mut DeviceSlice<T>,
) -> Result<(), Error> {
    launch::<T, false>(gpu, operator, x, out)
}

fn launch<T: Pod + Argument, const INCLUSIVE: bool>(
    gpu: &Device,
    operator: impl Operator<T>,
    x: &DeviceSlice<T>,
    out: &mut DeviceSlice<T>,
) -> Result<(), Error> {
    expect_len("out", out.len(), &[x.len()])?;
    // An odd number keeps the threads' runs in different banks.
    let each = (RUN_BYTES / size_of::<T>().max(1)) | 1;
    let blocks = x.len().div_ceil(THREADS * each);
    let mut posts = gpu.zeros(blocks * size_of::<T>().div_ceil(4))?;
    let grid = Grid::new(blocks, THREADS).with_shared::<T>(THREADS * each + 16);
    gpu.launch(grid, scan_blocks::<T, INCLUSIVE>(operator, each, x, out, &mut posts))
}

/// A block copies its tile to shared memory, where each thread has a run of `each` elements.
#[kernel]
fn scan_blocks<T: Pod + Argument, const INCLUSIVE: bool>(
    operator: impl Operator<T>,
    each: usize,
    x: &[T],
    out: &mut [T],
    posts: &[Atomic<u64>],
) {
    let (identity, combine) =
        (operator.identity(), |earlier, later| operator.combine(earlier, later));
    let start = block_idx().x * block_dim().x * each;
    let end = x.len().min(start + block_dim().x * each);
    // Memory would rest while blocks wait for each other, so each fetches a later one's tile.
    let [ahead, line] =
        [AHEAD_BYTES, LINE_BYTES].map(|bytes| bytes.div_ceil(size_of::<T>().max(1)));
    for later in
        (start + ahead + thread_idx().x * line..x.len().min(end + ahead)).step_by(THREADS * line)
    {
        prefetch(&x[later]);
    }
    let tile = Team::block().stage(&x[start..end], shared_slice());
    sync_block();

    let [first, last] = [0, 1].map(|next| ((thread_idx().x + next) * each).min(tile.len()));
    let own = tile[first..last].iter().copied().fold(identity, combine);
    let mut total = block::exclusive_scan(own, identity, combine);
    let whole = block::broadcast(combine(total, own), block_dim().x - 1);
    post(posts, false, whole);
    for element in &mut tile[first..last] {
        let before = total;
        total = combine(total, *element);
        *element = if INCLUSIVE { total } else { before };
    }
    let before = look_back(operator, posts, whole);
    Team::block().update(&mut out[start..end], &*tile, |out, total| *out = combine(before, total));
}

/// The total of all earlier blocks, given this one's `own`. Each thread reads one post at a time.
#[device]
fn look_back<T: Pod>(operator: impl Operator<T>, posts: &[Atomic<u64>], own: T) -> T {
    let (mut end, mut before) = (block_idx().x, operator.identity());
    loop {
        let seen = match (end + thread_idx().x).checked_sub(block_dim().x) {
            Some(block) => await_post(posts, block),
            None => (true, operator.identity()),
        };
        let (is_complete, total) = block::reduce(seen, |earlier, later| match later {
            (true, _) => later,
            (false, total) => (earlier.0, operator.combine(earlier.1, total)),
        });
        before = operator.combine(total, before);
        if is_complete {
            post(posts, true, operator.combine(before, own));
            return before;
        }
        end -= block_dim().x;
    }
}

/// Each word of a post has a tag above it, so that it needs no fence: 1, or 2 if the total is
/// complete.
#[device]
fn post<T: Pod>(posts: &[Atomic<u64>], is_complete: bool, total: T) {
    let (words, tag) = (size_of::<T>().div_ceil(4), 1 + u64::from(is_complete));
    for position in (thread_idx().x..words).step_by(block_dim().x) {
        posts[block_idx().x * words + position]
            .store(tag << 32 | u64::from(word(total, position)), Relaxed);
    }
}

#[device]
fn await_post<T: Pod>(posts: &[Atomic<u64>], block: usize) -> (bool, T) {
    loop {
        let mut common_tag = 3;
        let total = from_words(|position| {
            let tagged = posts[block * size_of::<T>().div_ceil(4) + position].load(Relaxed);
            common_tag &= tagged >> 32;
            tagged as u32
        });
        if common_tag != 0 {
            return (common_tag == 2, total);
        }
    }
}
