//! All elements combined into one.

use std::array::from_fn;

use warpweft::{
    Argument, DeviceSlice, Error, WARP_SIZE, bytemuck::Pod, memory::wide_chunks, prelude::*,
    warp_count,
};

use crate::{Operator, expect_len};

const THREADS: usize = 512;
/// One block combines their totals.
const MAX_BLOCKS: usize = 16384;
/// A *run* is the consecutive elements that a warp holds at once, as rows of a chunk for each lane.
const CHUNK: usize = 4;
const ROW: usize = WARP_SIZE * CHUNK;

/// Enqueues `out[0] = ` all of `x` combined in order, or the identity if there is nothing.
///
/// The same input gives the same bits each time.
pub fn reduce<T: Pod + Argument>(
    gpu: &Device,
    operator: impl Operator<T>,
    x: &DeviceSlice<T>,
    out: &mut DeviceSlice<T>,
) -> Result<(), Error> {
    expect_len("out", out.len(), &[1])?;
    match size_of::<T>() {
        ..=4 => reduce_by::<T, 8>(gpu, operator, x, out),
        _ => reduce_by::<T, 2>(gpu, operator, x, out),
    }
}

fn reduce_by<T: Pod + Argument, const ROWS: usize>(
    gpu: &Device,
    operator: impl Operator<T>,
    x: &DeviceSlice<T>,
    out: &mut DeviceSlice<T>,
) -> Result<(), Error> {
    let steps_of_one_block = |len: usize| len.div_ceil(THREADS / WARP_SIZE * ROWS * ROW);
    let launch = |steps, x: &DeviceSlice<T>, totals: &mut DeviceSlice<T>| {
        let grid = Grid::new(totals.len(), THREADS);
        gpu.launch(grid, reduce_blocks::<T, ROWS>(operator, steps, x, totals))
    };
    let all = steps_of_one_block(x.len());
    if all <= 1 {
        return launch(1, x, out);
    }
    let steps = all.div_ceil(MAX_BLOCKS);
    let mut totals = gpu.scratch(all.div_ceil(steps))?;
    launch(steps, x, &mut totals)?;
    launch(steps_of_one_block(totals.len()), &totals, out)
}

/// Each warp takes `steps` consecutive runs, and each block gives one total.
#[kernel]
fn reduce_blocks<T: Pod, const ROWS: usize>(
    operator: impl Operator<T>,
    steps: usize,
    x: &[T],
    totals: &mut [T],
) {
    let combine = |earlier, later| operator.combine(earlier, later);
    let first = (block_idx().x * warp_count() + warp_id()) * steps;
    let mut total = operator.identity();
    for run in first..first + steps {
        let rows = load_run::<T, ROWS>(x, run * ROWS * ROW, operator.identity());
        let mut in_run = operator.identity();
        #[unroll]
        for &[a, b, c, d] in &rows {
            in_run = combine(in_run, warp::reduce(combine(combine(a, b), combine(c, d)), combine));
        }
        total = combine(total, in_run);
    }
    let total = block::reduce(if lane_id() == 0 { total } else { operator.identity() }, combine);
    if thread_idx().x == 0 {
        totals[block_idx().x] = total;
    }
}

/// This lane's part of the run at `start`, with `padding` beyond the end of `x`.
#[device]
fn load_run<T: Pod, const ROWS: usize>(x: &[T], start: usize, padding: T) -> [[T; CHUNK]; ROWS] {
    let rest = x.get(start..).unwrap_or(&x[..0]);
    match rest.get(..ROWS * ROW).and_then(wide_chunks) {
        Some(chunks) => from_fn(|row| chunks[row * WARP_SIZE + lane_id()]),
        None => from_fn(|row| {
            from_fn(|i| rest.get(row * ROW + lane_id() * CHUNK + i).copied().unwrap_or(padding))
        }),
    }
}
