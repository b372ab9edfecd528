//! A *run* is the consecutive elements that a warp holds at once, as rows of a chunk for each lane.

use std::array::from_fn;

use warpweft::{
    WARP_SIZE,
    bytemuck::Pod,
    memory::{wide_chunks},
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

/// Tile `number` of `x`, which has `each` elements for each thread, in shared memory.
#[device]
pub fn stage_tile<T: Pod>(x: &[T], number: usize, each: usize) -> &'static mut [T] {
    let rest = &x[(number * block_dim().x * each).min(x.len())..];
    let tile = Team::block().stage(&rest[..rest.len().min(block_dim().x * each)], warpweft::shared_slice());
    sync_block();
    tile
}

/// This thread's part of a tile.
#[device]
pub fn run_of<T>(tile: &mut [T], each: usize) -> &mut [T] {
    let [start, end] = [0, 1].map(|next| ((thread_idx().x + next) * each).min(tile.len()));
    &mut tile[start..end]
}
