//! An operation on each element by itself.

use warpweft::{Argument, DeviceSlice, Error, bytemuck::Pod, prelude::*};

use crate::expect_len;

/// What [`map`] does to an element. Implement it under `#[device]`, for a struct with its
/// parameters.
#[device]
pub trait Map<T, U>: Argument {
    /// The result for `x`.
    fn apply(&self, x: T) -> U;
}

/// What [`zip`] does to a pair of elements, likewise.
#[device]
pub trait Zip<A, B, U>: Argument {
    /// The result for `x` and `y`.
    fn apply(&self, x: A, y: B) -> U;
}

/// [`Device::fill`] as a kernel, which the next launch can start beside.
pub fn fill<T: Pod + Argument>(
    gpu: &Device,
    value: T,
    out: &mut DeviceSlice<T>,
) -> Result<(), Error> {
    gpu.launch(Grid::cover_chunks::<T>(out.len()), fill_elements(value, out))
}

/// Enqueues `out[i] = operation.apply(x[i])`.
pub fn map<T: Pod + Argument, U: Pod + Argument>(
    gpu: &Device,
    operation: impl Map<T, U>,
    x: &DeviceSlice<T>,
    out: &mut DeviceSlice<U>,
) -> Result<(), Error> {
    expect_len("out", out.len(), &[x.len()])?;
    gpu.launch(Grid::cover_chunks::<U>(out.len()), map_elements(operation, x, out))
}

/// Enqueues `out[i] = operation.apply(x[i], y[i])`.
pub fn zip<A: Pod + Argument, B: Pod + Argument, U: Pod + Argument>(
    gpu: &Device,
    operation: impl Zip<A, B, U>,
    x: &DeviceSlice<A>,
    y: &DeviceSlice<B>,
    out: &mut DeviceSlice<U>,
) -> Result<(), Error> {
    expect_len("y", y.len(), &[x.len()])?;
    expect_len("out", out.len(), &[x.len()])?;
    gpu.launch(Grid::cover_chunks::<U>(out.len()), zip_elements(operation, x, y, out))
}

#[kernel]
fn fill_elements<T: Pod + Argument>(value: T, out: &mut [T]) {
    Team::grid().update(out, (), |out, ()| *out = value);
}

#[kernel]
fn map_elements<T: Pod + Argument, U: Pod + Argument>(
    operation: impl Map<T, U>,
    x: &[T],
    out: &mut [U],
) {
    Team::grid().update(out, x, |out, x| *out = operation.apply(x));
}

#[kernel]
fn zip_elements<A: Pod + Argument, B: Pod + Argument, U: Pod + Argument>(
    operation: impl Zip<A, B, U>,
    x: &[A],
    y: &[B],
    out: &mut [U],
) {
    Team::grid().update(out, (x, y), |out, (x, y)| *out = operation.apply(x, y));
}
