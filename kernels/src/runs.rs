//! A *run* is the consecutive elements that a warp holds at once, as rows of a chunk for each lane.

use std::array::from_fn;

use warpweft::{
    WARP_SIZE,
    bytemuck::Pod,
    memory::{wide_chunks, wide_chunks_mut},
    prelude::*,
};

pub const CHUNK: usize = 4;
pub const ROW: usize = WARP_SIZE * CHUNK;

/// This lane's part of the run at `start`, with `padding` beyond the end of `x`.
#[device]
pub fn load_run<T: Pod, const ROWS: usize>(
    x: &[T],
    start: usize,
    padding: T,
) -> [[T; CHUNK]; ROWS] {
    let rest = x.get(start..).unwrap_or(&x[..0]);
    match rest.get(..ROWS * ROW).and_then(wide_chunks) {
        Some(chunks) => from_fn(|row| chunks[row * WARP_SIZE + lane_id()]),
        None => from_fn(|row| {
            from_fn(|i| rest.get(row * ROW + lane_id() * CHUNK + i).copied().unwrap_or(padding))
        }),
    }
}

/// The inverse of [`load_run`].
#[device]
pub fn store_run<T: Pod, const ROWS: usize>(out: &mut [T], start: usize, run: [[T; CHUNK]; ROWS]) {
    let Some(rest) = out.get_mut(start..) else { return };
    if let Some(chunks) = rest.get_mut(..ROWS * ROW).and_then(wide_chunks_mut) {
        #[unroll]
        for row in 0..ROWS {
            chunks[row * WARP_SIZE + lane_id()] = run[row];
        }
        return;
    }
    #[unroll]
    for i in 0..ROWS * CHUNK {
        if let Some(target) = rest.get_mut(i / CHUNK * ROW + lane_id() * CHUNK + i % CHUNK) {
            *target = run[i / CHUNK][i % CHUNK];
        }
    }
}
