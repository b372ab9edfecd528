//! All elements combined into one.

use warpweft::{Argument, DeviceSlice, Error, WARP_SIZE, bytemuck::Pod, prelude::*, warp_count};

use crate::{
    Operator, expect_len,
    runs::{ROW, load_run},
};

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
    if crate::knob("SUM_STAGE", 0) > 0 {
        let (threads, each) = (if x.len() < 40000 { 1024 } else { crate::knob("SUM_THREADS", 256) }, crate::knob("SUM_STAGE", 0));
        let blocks = x.len().div_ceil(threads * each).max(1);
        let grid = Grid::new(blocks, threads).with_shared::<T>(threads * each + 16);
        if blocks == 1 { return gpu.launch(grid, reduce_tiles(operator, each, x, out)); }
        let mut totals = gpu.scratch(blocks)?;
        gpu.launch(grid, reduce_tiles(operator, each, x, &mut totals))?;
        return reduce(gpu, operator, &totals, out);
    }
    match size_of::<T>() {
        ..=4 if crate::knob("SUM_ROWS", 8) == 4 => reduce_by::<T, 4>(gpu, operator, x, out),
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
    let threads = crate::knob("SUM_THREADS", 512);
    let most = crate::knob("SUM_BLOCKS", 16384);
    let runs = x.len().div_ceil(threads / WARP_SIZE * ROWS * ROW);
    let steps = runs.div_ceil(most).max(1);
    if runs <= 1 {
        return gpu.launch(Grid::new(1, threads), reduce_blocks::<T, ROWS>(operator, 1, x, out));
    }
    let mut totals = gpu.scratch(runs.div_ceil(steps))?;
    gpu.launch(
        Grid::new(totals.len(), threads),
        reduce_blocks::<T, ROWS>(operator, steps, x, &mut totals),
    )?;
    let steps = totals.len().div_ceil(threads / WARP_SIZE * ROWS * ROW);
    gpu.launch(Grid::new(1, threads), reduce_blocks::<T, ROWS>(operator, steps, &totals, out))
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
        for [a, b, c, d] in rows {
            in_run = combine(in_run, warp::reduce(combine(combine(a, b), combine(c, d)), combine));
        }
        total = combine(total, in_run);
    }
    let total = block::reduce(if lane_id() == 0 { total } else { operator.identity() }, combine);
    if thread_idx().x == 0 {
        totals[block_idx().x] = total;
    }
}

#[kernel]
fn reduce_tiles<T: Pod>(operator: impl Operator<T>, each: usize, x: &[T], totals: &mut [T]) {
    let combine = |earlier, later| operator.combine(earlier, later);
    let tile = crate::runs::stage_tile(x, block_idx().x, each);
    let total = block::reduce(crate::runs::run_of(tile, each).iter().copied().fold(operator.identity(), combine), combine);
    if thread_idx().x == 0 {
        totals[block_idx().x] = total;
    }
}
