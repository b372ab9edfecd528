//! Running totals, in one pass over memory.
//!
//! Each block posts its own total as soon as it has it, and looks back over the posts of earlier blocks
//! until it finds one that has posted the total of everything up to itself. This is Merrill and Garland's
//! decoupled look-back.

use warpweft::{
    Argument, DeviceSlice, Error, WARP_SIZE,
    atomic::{Atomic, Ordering::Relaxed},
    bytemuck::Pod,
    memory::{from_words, word},
    prelude::*,
    warp_count,
};

use crate::{
    Operator, expect_len,
    runs::{ROW, load_run, store_run},
};

/// Enqueues `out[i] = ` the elements of `x` up to and including `i`, combined in order.
///
/// How they are grouped depends on timing, so floats may round differently each time.
pub fn scan<T: Pod + Argument>(
    gpu: &Device,
    operator: impl Operator<T>,
    x: &DeviceSlice<T>,
    out: &mut DeviceSlice<T>,
) -> Result<(), Error> {
    match size_of::<T>() {
        ..=4 if crate::knob("SCAN_ROWS", 8) == 16 => launch::<T, 16, true>(gpu, operator, x, out),
        ..=4 => launch::<T, 8, true>(gpu, operator, x, out),
        _ => launch::<T, 2, true>(gpu, operator, x, out),
    }
}

/// The same as [`scan`] without element `i` itself, so `out[0]` is the identity.
pub fn exclusive_scan<T: Pod + Argument>(
    gpu: &Device,
    operator: impl Operator<T>,
    x: &DeviceSlice<T>,
    out: &mut DeviceSlice<T>,
) -> Result<(), Error> {
    match size_of::<T>() {
        ..=4 => launch::<T, 8, false>(gpu, operator, x, out),
        _ => launch::<T, 2, false>(gpu, operator, x, out),
    }
}

fn launch<T: Pod + Argument, const ROWS: usize, const INCLUSIVE: bool>(
    gpu: &Device,
    operator: impl Operator<T>,
    x: &DeviceSlice<T>,
    out: &mut DeviceSlice<T>,
) -> Result<(), Error> {
    const { assert!(size_of::<T>() > 0, "a scan needs elements with a size") };
    expect_len("out", out.len(), &[x.len()])?;
    let threads = crate::knob("SCAN_THREADS", 256);
    let blocks = x.len().div_ceil(threads / WARP_SIZE * ROWS * ROW);
    let mut posts = gpu.zeros(blocks * size_of::<T>().div_ceil(4))?;
    gpu.launch(
        Grid::new(blocks, threads),
        scan_blocks::<T, ROWS, INCLUSIVE>(operator, x, out, &mut posts),
    )
}

#[kernel]
fn scan_blocks<T: Pod, const ROWS: usize, const INCLUSIVE: bool>(
    operator: impl Operator<T>,
    x: &[T],
    out: &mut [T],
    posts: &[Atomic<u64>],
) {
    let (identity, combine) =
        (operator.identity(), |earlier, later| operator.combine(earlier, later));
    let start = (block_idx().x * warp_count() + warp_id()) * ROWS * ROW;
    let mut rows = load_run::<T, ROWS>(x, start, identity);

    let mut in_warp = identity;
    #[unroll]
    for chunk in &mut rows {
        let [a, b, c, d] = *chunk;
        let own = combine(combine(a, b), combine(c, d));
        let mut total = combine(in_warp, warp::exclusive_scan(own, identity, combine));
        #[unroll]
        for element in chunk {
            let before = total;
            total = combine(total, *element);
            *element = if INCLUSIVE { total } else { before };
        }
        in_warp = warp::broadcast(total, WARP_SIZE - 1);
    }

    let mut totals = shared::<[T; 32]>();
    if lane_id() == 0 {
        totals[warp_id()] = in_warp;
    }
    sync_block();
    let up_to = |warps: usize| {
        (0..warp_count())
            .fold(identity, |sum, warp| if warp < warps { combine(sum, totals[warp]) } else { sum })
    };
    let before = combine(look_back(operator, posts, up_to(warp_count())), up_to(warp_id()));
    store_run(out, start, rows.map(|chunk| chunk.map(|element| combine(before, element))));
}

/// The total of all earlier blocks, given this one's `own`. Each thread reads one post at a time.
#[device]
fn look_back<T: Pod>(operator: impl Operator<T>, posts: &[Atomic<u64>], own: T) -> T {
    post(posts, false, own);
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

/// Each word of a post has a tag above it, so that it needs no fence: 1, or 2 if the total is complete.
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
