//! The instances of the kernels that each type of factor has, and how a plan picks one.

use std::marker::PhantomData;

use warpweft::{
    DeviceSlice, Element, Error, F8E4M3, F8E5M2, bf16, f16,
    matrix::{Accumulates, Factor},
    prelude::*,
    tensor::{Arrangement, DeviceTensor, DeviceTensorMut, Swizzled, SwizzledColumns},
};

use super::{
    Epilogue, Unchanged,
    hopper::gemm_hopper,
    mma::{self, gemm_mma},
    plan::{Menu, Plan, Problem, suits},
    split::add_up,
};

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

/// What [`gemm`](super::gemm) multiplies: `f16`, `bf16`, `F8E4M3` or `F8E5M2`.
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
    [false, false] => Kernels<Self, Swizzled, Swizzled, true, 64, 128, 16>,
    [false, true] => Kernels<Self, Swizzled, SwizzledColumns, false, 64, 128, 16>,
    [true, false] => Kernels<Self, SwizzledColumns, Swizzled, true, 64, 128, 16>,
    [true, true] => Kernels<Self, SwizzledColumns, SwizzledColumns, false, 64, 128, 16>,
});
factors!(F8E4M3, F8E5M2 => {
    _ => Kernels<Self, Swizzled, SwizzledColumns, false, 128, 256, 32>,
});

/// The kernels for tiles with these arrangements, of which `LB` may be `B_BY_ROWS`. `K` elements are
/// 128 bytes, and `DEEP_K` and `DEPTH` are 256 and 32.
struct Kernels<
    T,
    LA,
    LB,
    const B_BY_ROWS: bool,
    const K: usize,
    const DEEP_K: usize,
    const DEPTH: usize,
>(PhantomData<(T, LA, LB)>);

/// Defines each list of tiles, and a function that launches the kernel for a plan with one of them.
macro_rules! menus {
    ($($menu:ident, $launch:ident: $([$m:literal, $n:literal, $k:ident] in $stages:literal + $panels:literal),*;)*) => {$(
        const $menu: Menu = &[$([$m, $n, $k]),*];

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
                $([$m, $n, _] if const { suits($n, B_BY_ROWS) } => gpu.launch(grid, gemm_hopper::<T, U, D, LA, LB, $m, $n, $k, $stages, $panels>(a, b, c, shares, epilogue, data)),)*
                tile => unreachable!("a plan takes its tile from the menu, and that has no {tile:?}"),
            }
        }
    )*};
}

impl<
    T: Factor,
    LA: Arrangement,
    LB: Arrangement,
    const B_BY_ROWS: bool,
    const K: usize,
    const DEEP_K: usize,
    const DEPTH: usize,
> Kernels<T, LA, LB, B_BY_ROWS, K, DEEP_K, DEPTH>
where
    f32: Accumulates<T, T>,
{
    // Each tile has as many stages, and then panels for its writer, as shared memory holds.
    menus! {
        WIDE, launch_wide:
            [192, 192, K] in 4 + 1, [192, 160, K] in 4 + 2, [192, 128, K] in 5 + 1,
            [128, 256, K] in 4 + 2, [128, 240, K] in 4 + 2, [128, 224, K] in 4 + 3,
            [128, 208, K] in 5 + 1, [128, 192, K] in 4 + 3, [128, 176, K] in 5 + 2,
            [128, 160, K] in 5 + 2, [128, 144, K] in 5 + 3, [128, 128, K] in 6 + 2,
            [128, 112, K] in 6 + 2, [128, 96, K] in 7 + 1,
            [64, 192, K] in 6 + 3, [64, 160, K] in 7 + 3, [64, 144, K] in 8 + 2, [64, 128, K] in 8 + 2,
            [64, 112, K] in 9 + 3, [64, 96, DEEP_K] in 5 + 3, [64, 80, DEEP_K] in 6 + 1,
            [64, 64, DEEP_K] in 6 + 2, [64, 48, DEEP_K] in 7 + 3, [64, 32, DEEP_K] in 9 + 1;
        NARROW, launch_narrow: [64, 32, DEEP_K] in 8 + 1, [64, 16, DEEP_K] in 10 + 1;
        SPLIT, launch_split:
            [128, 128, K] in 6 + 2, [64, 64, DEEP_K] in 6 + 2, [64, 32, DEEP_K] in 8 + 1;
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
        let plan = Problem::new(gpu, factors, B_BY_ROWS).best_plan(
            gpu,
            if IS_NARROW { Self::NARROW } else { Self::WIDE },
            Self::SPLIT,
        )?;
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

#[cfg(test)]
mod tests {
    use super::*;

    type Usual = Kernels<bf16, Swizzled, SwizzledColumns, false, 64, 128, 16>;

    #[test]
    fn a_remembered_plan_is_for_its_own_menu() -> Result<(), Error> {
        let gpu = Device::simulator();
        let lines = gpu.zeros::<bf16>(1 << 20)?;
        let problem = Problem::new(&gpu, [lines.tensor([1, 1024, 1024])?; 2], false);
        for menu in [Usual::WIDE, Usual::NARROW].repeat(2) {
            let plan = problem.best_plan(&gpu, menu, &[])?;
            assert!(menu.contains(&plan.tile), "{plan:?}");
        }
        Ok(())
    }

    /// The planner would pick most of these only for products that are too large to simulate.
    #[test]
    fn every_wide_tile_gives_the_same_product() -> Result<(), Error> {
        let (gpu, [m, n, k]) = (Device::auto()?, [136, 264, 72]);
        let value = |line: usize, at: usize| ((line * 7 + at * at) % 5) as f32 - 2.0;
        let lines = Vec::from_iter((0..n * k).map(|i| bf16::from_f32(value(i / k, i % k))));
        let dot = |i, j| (0..k).map(|at| value(i, at) * value(j, at)).sum();
        let expected = Vec::from_iter((0..m * n).map(|i| bf16::from_f32(dot(i / n, i % n))));

        let lines = gpu.upload(&lines)?;
        let b = lines.tensor([1, n, k])?.permute([0, 2, 1])?;
        let factors = [lines.strided_tensor([1, m, k], [0, k, 1])?, b];
        for (&tile, cluster) in Usual::WIDE.iter().zip([[2, 1], [1, 2], [1, 1]].into_iter().cycle())
        {
            let plan = Problem::new(&gpu, factors, false).plan(tile, cluster, 1);
            let mut c = gpu.zeros::<bf16>(m * n)?;
            let result = c.tensor_mut([1, m, n])?;
            Usual::launch_wide((&gpu, factors), plan, result, Unchanged, &*gpu.scratch(0)?)?;
            assert!(c.to_vec()? == expected, "{plan:?}");
        }
        Ok(())
    }
}
