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
    plan::{Plan, Problem},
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
        return Err(Error::bad_input(format!(
            "a product's sizes are at most {MAX_SIZE}, but these are {shapes:?}"
        )));
    }

    // A tile's rows that overhang cost more than real ones, and tiles can be narrower than they can be low.
    if m <= plan::MAX_NARROW && m < n && gpu.capability() == 90 {
        let ([a, b], c) = ([b.permute(FLIP)?, a.permute(FLIP)?], c.permute(FLIP)?);
        return multiply::<T, U, D, true>(gpu, [a, b], c, Transposed(epilogue), data);
    }
    multiply::<T, U, D, false>(gpu, [a, b], c, epilogue, data)
}

const FLIP: [usize; 3] = [0, 2, 1];

/// An epilogue for the transpose of the result.
#[device]
#[derive(Clone, Copy)]
struct Transposed<E>(E);

#[device]
impl<D, E: Epilogue<D>> Epilogue<D> for Transposed<E> {
    fn apply(self, sum: f32, [plane, row, column]: [usize; 3], data: &[D]) -> f32 {
        self.0.apply(sum, [plane, column, row], data)
    }
}

/// Copies the factors if it must. If the result `IS_NARROW`, only the kernels for that are compiled.
fn multiply<T: GemmFactor, U: Float, D: Element, const IS_NARROW: bool>(
    gpu: &Device,
    [a, b]: [DeviceTensor<T, 3>; 2],
    c: DeviceTensorMut<U, 3>,
    epilogue: impl Epilogue<D>,
    data: &DeviceSlice<D>,
) -> Result<(), Error> {
    // The tensor cores transpose only 16-bit factors. A copy keeps the arrangement, if they can take that.
    let runs_across = |factor: DeviceTensor<T, 3>, outer: usize| {
        size_of::<T>() == 2 && factor.strides()[outer] == 1 && factor.strides()[3 - outer] != 1
    };
    let flips = [runs_across(a, 1), !runs_across(b, 2)];
    let aligned = |factor: _, flips, room| {
        let axes = if flips { FLIP } else { [0, 1, 2] };
        with_aligned_rows(gpu, DeviceTensor::permute(factor, axes)?, room)?.permute(axes)
    };
    let [room_a, room_b] = &mut [None, None];
    let factors = [aligned(a, flips[0], room_a)?, aligned(b, flips[1], room_b)?];
    T::multiply::<U, D, IS_NARROW>(gpu, factors, flips, c, epilogue, data)
}

mod sealed {
    use super::*;

    pub trait Sealed: Factor {
        /// Multiplies factors with aligned lines, which are their columns if it `flips` them.
        fn multiply<U: Float, D: Element, const IS_NARROW: bool>(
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
            fn multiply<U: Float, D: Element, const IS_NARROW: bool>(
                gpu: &Device,
                factors: [DeviceTensor<Self, 3>; 2],
                flips: [bool; 2],
                c: DeviceTensorMut<U, 3>,
                epilogue: impl Epilogue<D>,
                data: &DeviceSlice<D>,
            ) -> Result<(), Error> {
                match flips {
                    $($flips => <$product>::run::<U, D, IS_NARROW>(gpu, factors, c, epilogue, data),)*
                }
            }
        }
    };
}

factors!(f16, bf16 => {
    [false, false] => Kernels<Self, Swizzled, Swizzled, 64, 128, 16>,
    [false, true] => Kernels<Self, Swizzled, SwizzledColumns, 64, 128, 16>,
    [true, false] => Kernels<Self, SwizzledColumns, Swizzled, 64, 128, 16>,
    [true, true] => Kernels<Self, SwizzledColumns, SwizzledColumns, 64, 128, 16>,
});
factors!(F8E4M3, F8E5M2 => {
    _ => Kernels<Self, Swizzled, SwizzledColumns, 128, 256, 32>,
});

/// The kernels for tiles with these arrangements. `K` elements are 128 bytes, and `DEEP_K` and `DEPTH` are 256 and 32.
struct Kernels<T, LA, LB, const K: usize, const DEEP_K: usize, const DEPTH: usize>(
    PhantomData<(T, LA, LB)>,
);

/// Defines each list of tiles, and a function that launches the kernel for a plan with one of them.
macro_rules! menus {
    ($($menu:ident, $launch:ident: $([$m:literal, $n:literal, $k:ident] in $stages:literal + $panels:literal),*;)*) => {$(
        const $menu: &[[usize; 3]] = &[$([$m, $n, $k]),*];

        fn $launch<U: Float, D: Element>(
            (gpu, [a, b]): (&Device, [DeviceTensor<T, 3>; 2]),
            plan: Plan,
            c: DeviceTensorMut<U, 3>,
            epilogue: impl Epilogue<D>,
            data: &DeviceSlice<D>,
        ) -> Result<(), Error> {
            let shares = [plan.splits, plan.steps].map(|count| count as u32);
            let grid = Grid::new([plan.resident * plan.cluster[0], plan.cluster[1]], 128 + 2 * plan.tile[0]).in_clusters(plan.cluster);
            match plan.tile {
                $([$m, $n, _] => gpu.launch(grid, gemm_hopper::<T, U, D, LA, LB, $m, $n, $k, $stages, $panels>(a, b, c, shares, epilogue, data)),)*
                tile => unreachable!("a plan takes its tile from the menu, and that has no {tile:?}"),
            }
        }
    )*};
}

impl<
    T: Factor,
    LA: Arrangement,
    LB: Arrangement,
    const K: usize,
    const DEEP_K: usize,
    const DEPTH: usize,
> Kernels<T, LA, LB, K, DEEP_K, DEPTH>
where
    f32: Accumulates<T, T>,
{
    // Each tile has as many stages, and then panels for its writer, as shared memory holds.
    menus! {
        WIDE, launch_wide:
            [128, 256, K] in 4 + 2, [128, 192, K] in 4 + 3, [128, 128, K] in 6 + 2,
            [64, 128, K] in 8 + 2, [64, 64, DEEP_K] in 6 + 2, [64, 32, DEEP_K] in 8 + 1;
        NARROW, launch_narrow: [64, 32, DEEP_K] in 8 + 1, [64, 16, DEEP_K] in 10 + 1;
        SPLIT, launch_split: [128, 192, K] in 4 + 3, [128, 128, K] in 6 + 2, [64, 32, DEEP_K] in 8 + 1;
    }

    fn run<U: Float, D: Element, const IS_NARROW: bool>(
        gpu: &Device,
        factors @ [a, b]: [DeviceTensor<T, 3>; 2],
        c: DeviceTensorMut<U, 3>,
        epilogue: impl Epilogue<D>,
        data: &DeviceSlice<D>,
    ) -> Result<(), Error> {
        let [planes, m, n] = c.shape();
        if const { !IS_NARROW } && gpu.capability() != 90 {
            let tiles =
                planes.saturating_mul(m.div_ceil(mma::TILE)).saturating_mul(n.div_ceil(mma::TILE));
            return gpu.launch(
                Grid::new(tiles, mma::THREADS),
                gemm_mma::<T, U, D, LA, LB, K, DEPTH>(a, b, c, epilogue, data),
            );
        }
        let plan = Problem::new(gpu, factors)
            .best_plan(if IS_NARROW { Self::NARROW } else { Self::WIDE }, Self::SPLIT);
        if plan.splits > 1 {
            let (shape, pitch) = ([plan.splits * planes, m, n], n.next_multiple_of(4));
            let mut room = gpu.scratch::<f32>(shape[0] * m * pitch)?;
            let parts = room.strided_tensor_mut(shape, [m * pitch, pitch, 1])?;
            Self::launch_split((gpu, factors), plan, parts, Unchanged, &*gpu.scratch(0)?)?;
            gpu.launch(
                Grid::cover(planes * m * pitch / 4),
                add_up(&room, plan.splits, c, epilogue, data),
            )
        } else if const { IS_NARROW } {
            Self::launch_narrow((gpu, factors), plan, c, epilogue, data)
        } else {
            Self::launch_wide((gpu, factors), plan, c, epilogue, data)
        }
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
    // Only a small result is split.
    let (own, runs, rows) = (global_idx().x as u32, n.div_ceil(4).max(1) as u32, m.max(1) as u32);
    let [plane, row, left] =
        [own / runs / rows, own / runs % rows, own % runs * 4].map(|at| at as usize);
    let (Some(parts), true) = (warpweft::memory::wide_chunks::<f32, 4>(parts), plane < planes)
    else {
        return;
    };
    let mut sums = [0.0; 4];
    for split in 0..splits {
        let part = parts[((plane * splits + split) * m + row) * runs as usize + left / 4];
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
