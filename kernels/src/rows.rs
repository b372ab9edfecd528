//! Softmax and normalisation, along each row of a matrix. They compute in `f32`.
//!
//! A row is read several times, so it is first copied to shared memory if it fits.

use std::f32::consts::LOG2_E;

use warpweft::{DeviceSlice, Error, WARP_SIZE, math::approx, prelude::*, shared_slice};

use crate::expect_len;

/// Enqueues `out = exp(x) / sum(exp(x))` for each row of `x`, which is row-major with this `shape`.
///
/// `T` is `f32`, `f16` or `bf16`. The exponential is the hardware's, [`approx::exp2`].
pub fn softmax<T: Float>(
    gpu: &Device,
    shape: [usize; 2],
    x: &DeviceSlice<T>,
    out: &mut DeviceSlice<T>,
) -> Result<(), Error> {
    match plan(gpu, shape, x, out)? {
        (grid, true) => gpu.launch(grid, softmax_rows::<T, true>(shape, x, out)),
        (grid, false) => gpu.launch(grid, softmax_rows::<T, false>(shape, x, out)),
    }
}

/// Enqueues `out = x / sqrt(mean(x²) + epsilon) * weight` for each row, as [`softmax`] does.
pub fn rms_norm<T: Float>(
    gpu: &Device,
    shape: [usize; 2],
    x: &DeviceSlice<T>,
    weight: &DeviceSlice<T>,
    epsilon: f32,
    out: &mut DeviceSlice<T>,
) -> Result<(), Error> {
    expect_len("weight", weight.len(), &shape[1..])?;
    match plan(gpu, shape, x, out)? {
        (grid, true) => gpu.launch(grid, rms_norm_rows::<T, true>(shape, x, weight, epsilon, out)),
        (grid, false) => {
            gpu.launch(grid, rms_norm_rows::<T, false>(shape, x, weight, epsilon, out))
        }
    }
}

/// Enqueues `out = (x - mean) / sqrt(variance + epsilon) * weight + bias` for each row, likewise.
pub fn layer_norm<T: Float>(
    gpu: &Device,
    shape: [usize; 2],
    x: &DeviceSlice<T>,
    weight: &DeviceSlice<T>,
    bias: &DeviceSlice<T>,
    epsilon: f32,
    out: &mut DeviceSlice<T>,
) -> Result<(), Error> {
    expect_len("weight", weight.len(), &shape[1..])?;
    expect_len("bias", bias.len(), &shape[1..])?;
    match plan(gpu, shape, x, out)? {
        (grid, true) => {
            gpu.launch(grid, layer_norm_rows::<T, true>(shape, x, weight, bias, epsilon, out))
        }
        (grid, false) => {
            gpu.launch(grid, layer_norm_rows::<T, false>(shape, x, weight, bias, epsilon, out))
        }
    }
}

#[kernel]
fn softmax_rows<T: Float, const STAGED: bool>(shape: [usize; 2], x: &[T], out: &mut [T]) {
    let Some((x, out)) = own_row::<T, STAGED>(shape, x, out) else { return };
    let peak = over_row(x, f32::NEG_INFINITY, f32::max, f32::max);
    let weight = |x: f32| approx::exp2((x - peak) * LOG2_E);
    let scale = 1.0 / over_row(x, 0.0, |sum, x| sum + weight(x), |a, b| a + b);
    team().update(out, x, |out, x| *out = T::from_f32(weight(x.to_f32()) * scale));
}

#[kernel]
fn rms_norm_rows<T: Float, const STAGED: bool>(
    shape: [usize; 2],
    x: &[T],
    weight: &[T],
    epsilon: f32,
    out: &mut [T],
) {
    let Some((x, out)) = own_row::<T, STAGED>(shape, x, out) else { return };
    let scale = approx::rsqrt(mean(x, |sum, x| x.mul_add(x, sum)) + epsilon);
    team().update(out, (x, weight), |out, (x, weight)| {
        *out = T::from_f32(x.to_f32() * scale * weight.to_f32());
    });
}

#[kernel]
fn layer_norm_rows<T: Float, const STAGED: bool>(
    shape: [usize; 2],
    x: &[T],
    weight: &[T],
    bias: &[T],
    epsilon: f32,
    out: &mut [T],
) {
    let Some((x, out)) = own_row::<T, STAGED>(shape, x, out) else { return };
    let center = mean(x, |sum, x| sum + x);
    let scale = approx::rsqrt(mean(x, |sum, x| (x - center).mul_add(x - center, sum)) + epsilon);
    team().update(out, (x, weight, bias), |out, (x, weight, bias)| {
        *out = T::from_f32(((x.to_f32() - center) * scale).mul_add(weight.to_f32(), bias.to_f32()));
    });
}

/// The grid, and whether rows are staged. A short row is a warp's, and a longer one a block's.
fn plan<T>(
    gpu: &Device,
    shape @ [rows, columns]: [usize; 2],
    x: &DeviceSlice<T>,
    out: &DeviceSlice<T>,
) -> Result<(Grid, bool), Error> {
    const { assert!(size_of::<T>() <= 4, "this computes in `f32`, so it does not take `f64`") };
    expect_len("x", x.len(), &shape)?;
    expect_len("out", out.len(), &shape)?;
    let bytes = columns.saturating_mul(size_of::<T>());
    let threads = (bytes / 64).clamp(WARP_SIZE, 256).next_power_of_two();
    let together = if threads == WARP_SIZE { 8 } else { 1 };
    let grid = Grid::new(rows.min(x.len()).div_ceil(together), [threads, together]);
    // The reductions need a little shared memory too.
    Ok(match bytes < gpu.properties().shared_bytes_per_block - 1024 {
        true => (grid.with_shared::<T>(together * room::<T>(columns)), true),
        false => (grid, false),
    })
}

/// The elements of shared memory that a row takes.
#[device]
fn room<T>(columns: usize) -> usize {
    columns + 16 / size_of::<T>()
}

#[device]
fn team() -> Team {
    if block_dim().x == WARP_SIZE { Team::warp() } else { Team::block() }
}

/// This team's row of `x`, and of `out`.
#[device]
fn own_row<'a, T: Float, const STAGED: bool>(
    [rows, columns]: [usize; 2],
    x: &'a [T],
    out: &'a mut [T],
) -> Option<(&'a [T], &'a mut [T])> {
    let (team, row) = (team(), block_idx().x * block_dim().y + thread_idx().y);
    if row >= rows {
        return None;
    }
    let (mut x, out) = (&x[row * columns..][..columns], &mut out[row * columns..][..columns]);
    if STAGED {
        x = team.stage(x, &mut shared_slice()[thread_idx().y * room::<T>(columns)..]);
        if block_dim().x == WARP_SIZE { warp::sync() } else { sync_block() }
    }
    Some((x, out))
}

/// Each thread folds its part of `row` with `take`, and `combine` joins their results.
#[device]
fn over_row<T: Float>(
    row: &[T],
    start: f32,
    take: impl Fn(f32, f32) -> f32,
    combine: impl Fn(f32, f32) -> f32,
) -> f32 {
    let mut own = start;
    team().for_each(row, |x| own = take(own, x.to_f32()));
    if block_dim().x == WARP_SIZE {
        warp::reduce(own, combine)
    } else {
        block::reduce(own, combine)
    }
}

/// The mean of the terms that `add` adds to a sum.
#[device]
fn mean<T: Float>(row: &[T], add: impl Fn(f32, f32) -> f32) -> f32 {
    over_row(row, 0.0, add, |a, b| a + b) * approx::recip(row.len() as f32)
}
