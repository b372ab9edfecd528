//! Matrix multiplication on the tensor cores: which kernel runs, and on what.

mod hopper;
mod mma;
mod plan;

use std::marker::PhantomData;

use warpweft::{
    Argument, DeviceSlice, Element, Error, F8E4M3, F8E5M2, bf16, f16,
    matrix::{Accumulates, Accumulator, Factor, Matrix, Scope},
    prelude::*,
    tensor::{Arrangement, DeviceTensor, DeviceTensorMut, Swizzled, SwizzledColumns, TensorMut},
};

use self::{
    hopper::gemm_hopper,
    mma::gemm_mma,
    plan::{Plan, Problem, STAGE_BYTES},
};
use crate::repack::with_aligned_rows;

/// The hardware's coordinates are `i32`s, and tiles overhang the edges.
const MAX_SIZE: usize = 2_000_000_000;

/// What [`gemm_with`] does to each sum before it is rounded and stored. Implement it under `#[device]`, for a
/// struct with its parameters.
#[device]
pub trait Epilogue<D>: Argument + Copy {
    /// The result for the `sum` at a plane, row and column. It may be called more than once for each.
    fn apply(self, sum: f32, at: [usize; 3], data: &[D]) -> f32;
}

#[device]
#[derive(Clone, Copy)]
struct Unchanged;

#[device]
impl Epilogue<f32> for Unchanged {
    fn apply(self, sum: f32, _: [usize; 3], _: &[f32]) -> f32 {
        sum
    }
}

/// Enqueues `c = a · b`, for `f16`, `bf16` or an 8-bit float, with sums in `f32`.
///
/// The shapes are `[m, k]`, `[k, n]` and `[m, n]`, each with the same batch size before it if `RANK` is 3. Any
/// strides will do, so `permute` transposes a factor, and a stride of 0 shares one among a batch.
///
/// A factor is first copied unless its rows or columns are contiguous and start on 16-byte boundaries. For 8-bit
/// floats those must run along `k`, and the tensor cores keep only about 14 bits of a sum. `c` is written fastest if
/// its rows are like that.
///
/// # Errors
/// [`Error::BadInput`] if the shapes do not agree or a size is over two billion, and those of [`Device::launch`].
pub fn gemm<T: GemmFactor, U: Float, const RANK: usize>(
    gpu: &Device,
    a: DeviceTensor<T, RANK>,
    b: DeviceTensor<T, RANK>,
    c: DeviceTensorMut<U, RANK>,
) -> Result<(), Error> {
    gemm_with(gpu, a, b, c, Unchanged, &*gpu.scratch(0)?)
}

/// A [`gemm`] whose sums go through `epilogue`, which can read `data`.
///
/// ```
/// # use warpweft::{bf16, prelude::*};
/// # use warpweft_kernels::{Epilogue, gemm_with};
/// #[device]
/// #[derive(Clone, Copy)]
/// struct BiasRelu;
///
/// #[device]
/// impl Epilogue<f32> for BiasRelu {
///     fn apply(self, sum: f32, [_, _, column]: [usize; 3], bias: &[f32]) -> f32 {
///         (sum + bias[column]).max(0.0)
///     }
/// }
///
/// let gpu = Device::auto()?;
/// let (ones, bias) = (gpu.upload(&[bf16::ONE; 16])?, gpu.upload(&[1.0, -9.0])?);
/// let mut c = gpu.zeros::<f32>(2)?;
/// gemm_with(&gpu, ones.tensor([1, 8])?, ones.tensor([8, 2])?, c.tensor_mut([1, 2])?, BiasRelu, &bias)?;
/// assert_eq!(c.to_vec()?, [9.0, 0.0]);
/// # Ok::<(), warpweft::Error>(())
/// ```
pub fn gemm_with<T: GemmFactor, U: Float, D: Element, const RANK: usize>(
    gpu: &Device,
    a: DeviceTensor<T, RANK>,
    b: DeviceTensor<T, RANK>,
    c: DeviceTensorMut<U, RANK>,
    epilogue: impl Epilogue<D>,
    data: &DeviceSlice<D>,
) -> Result<(), Error> {
    const { assert!(RANK == 2 || RANK == 3, "a matrix has two axes, and a batch of them three") };
    let shapes = [a.shape(), b.shape(), c.shape()];
    let (a, b, c) = (a.with_rank::<3>()?, b.with_rank::<3>()?, c.with_rank::<3>()?);
    let ([planes, m, n], k) = (c.shape(), a.shape()[2]);
    if a.shape() != [planes, m, k] || b.shape() != [planes, k, n] {
        let [a, b, c] = shapes;
        return Err(Error::bad_input(format!(
            "the product of {a:?} and {b:?} is not of shape {c:?}"
        )));
    } else if c.shape().contains(&0) {
        return Ok(());
    } else if [planes, m, n, k].iter().any(|&size| size > MAX_SIZE) {
        return Err(Error::bad_input(format!("a product's sizes are at most {MAX_SIZE}, but these are {shapes:?}")));
    }

    // The tensor cores transpose only 16-bit factors. A copy keeps the arrangement, if they can take that.
    let runs_across = |factor: DeviceTensor<T, 3>, outer: usize| {
        size_of::<T>() == 2 && factor.strides()[outer] == 1 && factor.strides()[3 - outer] != 1
    };
    let (flips_a, flips_b) = (runs_across(a, 1), !runs_across(b, 2));
    let (mut room_a, mut room_b) = (None, None);
    let aligned = |factor: _, flips, room| {
        let axes = if flips { [0, 2, 1] } else { [0, 1, 2] };
        with_aligned_rows(gpu, DeviceTensor::permute(factor, axes)?, room)?.permute(axes)
    };
    let factors = [aligned(a, flips_a, &mut room_a)?, aligned(b, flips_b, &mut room_b)?];
    T::multiply(gpu, factors, [flips_a, flips_b], c, epilogue, data)
}

mod sealed {
    use super::*;

    pub trait Sealed: Factor {
        /// Multiplies factors with aligned lines, which are their columns if it `flips` them.
        fn multiply<U: Float, D: Element>(
            gpu: &Device,
            factors: [DeviceTensor<Self, 3>; 2],
            flips: [bool; 2],
            c: DeviceTensorMut<U, 3>,
            epilogue: impl Epilogue<D>,
            data: &DeviceSlice<D>,
        ) -> Result<(), Error>;
    }
}

/// What [`gemm`] multiplies: `f16`, `bf16`, `F8E4M3` or `F8E5M2`.
pub trait GemmFactor: sealed::Sealed {}

/// Each type has kernels for the arrangements that are listed with it.
macro_rules! factors {
    ($($ty:ty),* => $products:tt) => { $(factors!(@one $ty, $products);)* };
    (@one $ty:ty, { $($flips:pat => $product:ty,)* }) => {
        impl GemmFactor for $ty {}

        impl sealed::Sealed for $ty {
            fn multiply<U: Float, D: Element>(
                gpu: &Device,
                factors: [DeviceTensor<Self, 3>; 2],
                flips: [bool; 2],
                c: DeviceTensorMut<U, 3>,
                epilogue: impl Epilogue<D>,
                data: &DeviceSlice<D>,
            ) -> Result<(), Error> {
                match flips {
                    $($flips => <$product>::new(gpu, factors).run(c, epilogue, data),)*
                }
            }
        }
    };
}

factors!(f16, bf16 => {
    [false, false] => Product<Self, Swizzled, Swizzled, 64, 128, 16>,
    [false, true] => Product<Self, Swizzled, SwizzledColumns, 64, 128, 16>,
    [true, false] => Product<Self, SwizzledColumns, Swizzled, 64, 128, 16>,
    [true, true] => Product<Self, SwizzledColumns, SwizzledColumns, 64, 128, 16>,
});
factors!(F8E4M3, F8E5M2 => {
    _ => Product<Self, Swizzled, SwizzledColumns, 128, 256, 32>,
});

/// Factors whose tiles have these arrangements. A stage holds `K` of the inner dimension, and an `mma` takes `DEPTH`.
struct Product<'a, T, LA, LB, const K: usize, const K2: usize, const DEPTH: usize> {
    gpu: &'a Device,
    factors: [DeviceTensor<'a, T, 3>; 2],
    arrangements: PhantomData<(LA, LB)>,
}

/// Launches the kernel for a plan, if that has one of these tiles.
macro_rules! launch_hopper {
    ($gpu:expr, $grid:expr, $plan:expr, [$($v:literal: $m:literal x $n:literal x $k:ident in $stages:literal $panels:literal),*], $arguments:tt) => {
        match ($plan.tile, $plan.variant) {
            $(([$m, $n], $v) => $gpu.launch($grid, gemm_hopper::<T, _, _, LA, LB, $m, $n, $k, $stages, $panels> $arguments),)*
            tile => unreachable!("no such plan has tiles of {tile:?}"),
        }
    };
}

impl<'a, T: Factor, LA: Arrangement, LB: Arrangement, const K: usize, const K2: usize, const DEPTH: usize>
    Product<'a, T, LA, LB, K, K2, DEPTH>
where
    f32: Accumulates<T, T>,
{
    fn new(gpu: &'a Device, factors: [DeviceTensor<'a, T, 3>; 2]) -> Self {
        Self { gpu, factors, arrangements: PhantomData }
    }

    fn run<U: Float, D: Element>(
        self,
        c: DeviceTensorMut<U, 3>,
        epilogue: impl Epilogue<D>,
        data: &DeviceSlice<D>,
    ) -> Result<(), Error> {
        let (Self { gpu, factors: [a, b], .. }, shape @ [planes, m, n]) = (self, c.shape());
        if gpu.capability() != 90 {
            let tiles =
                planes.saturating_mul(m.div_ceil(mma::TILE)).saturating_mul(n.div_ceil(mma::TILE));
            return gpu.launch(
                Grid::new(tiles, mma::THREADS),
                gemm_mma::<T, U, D, LA, LB, K, DEPTH>(a, b, c, epilogue, data),
            );
        }
        let steps = a.shape()[2].div_ceil(STAGE_BYTES / size_of::<T>());
        let problem = Problem { shape, steps, multiprocessors: gpu.multiprocessors() };
        let plan @ Plan { tile, cluster, splits, variant } = problem.best_plan();
        let grid =
            Grid::new([problem.clusters(plan).1 * cluster[0], cluster[1]], 128 + 2 * tile[0])
                .in_clusters(cluster);
        let shares = [splits, steps.div_ceil(splits * if variant == 2 { 2 } else { 1 })].map(|count| count as u32);
        if splits == 1 {
            return launch_hopper!(
                gpu, grid, plan,
                [0: 128 x 256 x K in 4 2, 1: 128 x 256 x K in 3 4, 0: 128 x 192 x K in 4 3, 0: 128 x 128 x K in 6 2, 2: 128 x 128 x K2 in 3 2, 0: 128 x 64 x K in 8 1, 0: 64 x 128 x K in 8 2, 2: 64 x 128 x K2 in 4 2, 0: 64 x 64 x K in 12 1, 2: 64 x 64 x K2 in 6 1, 2: 64 x 32 x K2 in 8 1],
                (a, b, c, shares, epilogue, data)
            );
        }
        let (pitch, nothing) = (n.next_multiple_of(4), gpu.scratch::<f32>(0)?);
        let (mut room, shape, strides) = (
            gpu.scratch::<f32>(splits * planes * m * pitch)?,
            [splits * planes, m, n],
            [m * pitch, pitch, 1],
        );
        let parts = room.strided_tensor_mut(shape, strides)?;
        launch_hopper!(gpu, grid, plan, [0: 128 x 256 x K in 4 2, 0: 128 x 128 x K in 6 2, 0: 64 x 64 x K in 12 2], (a, b, parts, shares, Unchanged, &nothing))?;
        gpu.launch(Grid::cover(planes * m * pitch / 4), add_up(&room, splits, c, epilogue, data))
    }
}

/// What `epilogue` makes of the sums from `corner` on, in a result of this `shape`.
#[device]
fn finished<U: Float, D, S: Scope, const M: usize, const N: usize>(
    sums: &Matrix<f32, M, N, Accumulator, S>,
    [plane, top, left]: [usize; 3],
    [_, m, n]: [usize; 3],
    epilogue: impl Epilogue<D>,
    data: &[D],
) -> Matrix<U, M, N, Accumulator, S> {
    // What overhangs the result is dropped, but the epilogue must not see it.
    sums.map(|i, j, sum| {
        U::from_f32(epilogue.apply(sum, [plane, (top + i).min(m - 1), (left + j).min(n - 1)], data))
    })
}

/// Finishes a product that was split along its inner dimension. A thread takes four columns.
#[kernel]
fn add_up<U: Float, D: Element>(
    parts: &[f32],
    splits: usize,
    c: TensorMut<U, 3>,
    epilogue: impl Epilogue<D>,
    data: &[D],
) {
    let [planes, m, n] = c.shape();
    let (own, runs) = (global_idx().x, n.div_ceil(4));
    let (plane, row, left) = (own / runs / m, own / runs % m, own % runs * 4);
    let (Some(parts), true) = (warpweft::memory::wide_chunks::<f32, 4>(parts), plane < planes)
    else {
        return;
    };
    let mut sums = [0.0; 4];
    for split in 0..splits {
        let part = parts[((plane * splits + split) * m + row) * runs + left / 4];
        sums = std::array::from_fn(|i| sums[i] + part[i]);
    }
    #[unroll]
    for (i, sum) in sums.into_iter().enumerate() {
        if left + i < n {
            c.set(
                [plane, row, left + i],
                U::from_f32(epilogue.apply(sum, [plane, row, left + i], data)),
            );
        }
    }
}
