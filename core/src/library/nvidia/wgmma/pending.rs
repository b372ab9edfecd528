//! Starting `wgmma`s, and waiting for their accumulators.

use std::marker::PhantomData;

use warpweft_macros::library;

use super::{LeftFactor, TileView};
use crate::{
    front::Operand,
    ir::{
        FinishOp, PROMOTION_INTERVAL, PinOp, ProductShape, RepinOp, StartProductOp, WaitProductsOp,
    },
    library::{
        element::Element,
        matrix::{Accumulates, Accumulator, Factor, Matrix, Warpgroup, product},
    },
};

/// An `M` by `N` accumulator that a warpgroup's `wgmma`s are still adding to.
///
/// It borrows the tiles of their operands, and only [`wait`](Self::wait) gives its elements. It
/// needs sm_90.
///
/// # Shapes
/// `M` is a multiple of 64. `N` is a multiple of 8 up to 256, and for integers a multiple of 16
/// beyond 32. The inner dimension `K` is a multiple of 32 bytes. Only 16-bit operands may be
/// MN-major: the tiles of any others must be contiguous along `K`.
///
/// # 8-bit floats
/// The tensor cores keep only 14 bits of a sum of their products. So for an `f32` accumulator they
/// take at most 128 of `K` at a time, and ordinary additions add those parts up. A call that needs
/// this *promotion* waits for its products. [`mma_fast`](Self::mma_fast) and
/// [`Matrix::start_mma_fast`] leave the whole sum to the tensor cores.
///
#[doc = include_str!("../../../../doc/pending.md")]
#[doc(alias("wgmma", "GMMA"))]
#[library]
#[must_use = "a product has no effect until it is waited for"]
pub struct Pending<'a, T: Element, const M: usize, const N: usize> {
    /// Stands for the pinned registers.
    handle: u32,
    operands: PhantomData<&'a T>,
}

/// Starts `a * b` on the tensor cores, into a new accumulator.
///
/// All 128 threads of a warpgroup make the call together, with the same tiles. [`Pending`] has an
/// example.
#[doc(alias("wgmma", "wgmma.mma_async", "warpgroup_mma"))]
#[library]
pub fn start_product<
    'a,
    T: Accumulates<X, Y>,
    X: Factor,
    Y: Factor,
    const M: usize,
    const N: usize,
    const K: usize,
>(
    a: impl LeftFactor<'a, X, M, K>,
    b: TileView<'a, Y, K, N>,
) -> Pending<'a, T, M, N> {
    // A new accumulator starts from zero, so a single interval needs no promotion.
    if const { product::<X, Y, T>().needs_promotion() && K > PROMOTION_INTERVAL } {
        return Matrix::<T, M, N, Accumulator, Warpgroup>::fill(T::default()).start_mma(a, b);
    }
    start_product_fast(a, b)
}

/// A [`start_product`] with no promotion, however long `K` is.
#[library]
pub fn start_product_fast<
    'a,
    T: Accumulates<X, Y>,
    X: Factor,
    Y: Factor,
    const M: usize,
    const N: usize,
    const K: usize,
>(
    a: impl LeftFactor<'a, X, M, K>,
    b: TileView<'a, Y, K, N>,
) -> Pending<'a, T, M, N> {
    let pending = Pending::pinned(());
    pending.start(a, b.transposed(), false);
    pending
}

/// The shape of an MMA on `X`s. It does not compile unless the hardware has that shape.
pub(super) fn shape<X: Factor, const M: usize, const N: usize, const K: usize>() -> ProductShape {
    const {
        let shape = ProductShape { rows: M, columns: N, depth: K };
        if let Some(flaw) = shape.flaw(X::ENCODING) {
            panic!("{}", flaw);
        }
        shape
    }
}

#[library]
impl<T: Element, const M: usize, const N: usize> Matrix<T, M, N, Accumulator, Warpgroup> {
    /// Starts `self + a * b` on the tensor cores.
    ///
    /// All 128 threads of the warpgroup make the call together, with the same tiles.
    #[doc(alias = "wgmma")]
    pub fn start_mma<'a, X: Factor, Y: Factor, const K: usize>(
        self,
        a: impl LeftFactor<'a, X, M, K>,
        b: TileView<'a, Y, K, N>,
    ) -> Pending<'a, T, M, N>
    where
        T: Accumulates<X, Y>,
    {
        if const { product::<X, Y, T>().needs_promotion() } {
            return Pending::pinned(self.promoted_sum(a, b.transposed()));
        }
        self.start_mma_fast(a, b)
    }

    /// A [`start_mma`](Self::start_mma) with *fast accumulation*, which truncates a sum of 8-bit
    /// floats' products to 14 bits as it goes. For other operands the two are the same.
    #[doc(alias = "use_fast_accum")]
    pub fn start_mma_fast<'a, X: Factor, Y: Factor, const K: usize>(
        self,
        a: impl LeftFactor<'a, X, M, K>,
        b: TileView<'a, Y, K, N>,
    ) -> Pending<'a, T, M, N>
    where
        T: Accumulates<X, Y>,
    {
        let pending = Pending::pinned(self);
        pending.start(a, b.transposed(), true);
        pending
    }
}

#[library]
impl<'a, T: Element, const M: usize, const N: usize> Pending<'a, T, M, N> {
    /// Starts to add `a * b` to the accumulator, behind the MMAs that are already in flight.
    pub fn mma<X: Factor, Y: Factor, const K: usize>(
        &mut self,
        a: impl LeftFactor<'a, X, M, K>,
        b: TileView<'a, Y, K, N>,
    ) where
        T: Accumulates<X, Y>,
    {
        if const { product::<X, Y, T>().needs_promotion() } {
            let so_far = Self { handle: self.handle, operands: PhantomData }.wait();
            Self::repin(self.handle, so_far.promoted_sum(a, b.transposed()));
        } else {
            self.start(a, b.transposed(), true);
        }
    }

    /// An [`mma`](Self::mma) with *fast accumulation*, which truncates a sum of 8-bit floats'
    /// products to 14 bits as it goes. For other operands the two are the same.
    #[doc(alias = "use_fast_accum")]
    pub fn mma_fast<X: Factor, Y: Factor, const K: usize>(
        &mut self,
        a: impl LeftFactor<'a, X, M, K>,
        b: TileView<'a, Y, K, N>,
    ) where
        T: Accumulates<X, Y>,
    {
        self.start(a, b.transposed(), true);
    }

    /// Waits for this accumulator, and for the MMAs that were started before its own. Later ones go
    /// on.
    #[doc(alias("wgmma.wait_group", "warpgroup_wait"))]
    pub fn wait(self) -> Matrix<T, M, N, Accumulator, Warpgroup> {
        intrinsic!(|k, arguments, ty| {
            let handle = k.leaf(&arguments[0]);
            let matrix = Matrix::<T, M, N, Accumulator, Warpgroup>::TYPE;
            let registers = k.emit.values(|ctx| {
                FinishOp::new(ctx, handle, matrix.register_type(), matrix.registers())
            });
            Ok(k.assemble(ty, registers))
        })
    }

    /// Sets registers aside for an accumulator. `contents` is the matrix that they start with, or
    /// `()` if the first MMA overwrites them.
    fn pinned(contents: impl Sized) -> Self {
        intrinsic!(|k, arguments, ty| {
            let contents = k.leaves(&arguments[0]);
            let matrix = Matrix::<T, M, N, Accumulator, Warpgroup>::TYPE;
            let handle = k.emit.values(|ctx| PinOp::new(ctx, matrix.registers(), contents));
            Ok(k.assemble(ty, handle))
        })
    }

    /// Replaces the accumulator of a `handle` whose MMAs have ended.
    fn repin(handle: u32, contents: Matrix<T, M, N, Accumulator, Warpgroup>) {
        intrinsic!(|k, arguments, _| {
            let handle = k.leaf(&arguments[0]);
            let contents = k.leaves(&arguments[1]);
            k.emit.insert(|ctx| RepinOp::new(ctx, handle, &contents));
            Ok(Operand::unit())
        })
    }

    /// Starts `a * bᵀ`, and adds it to the accumulator if `accumulates`.
    ///
    /// Taking `b` transposed gives both operands `K` columns, so that either is K-major exactly if
    /// its lines are rows.
    fn start<X: Factor, Y: Factor, const K: usize>(
        &self,
        a: impl LeftFactor<'a, X, M, K>,
        b: TileView<'a, Y, N, K>,
        accumulates: bool,
    ) where
        T: Accumulates<X, Y>,
    {
        intrinsic!(|k, arguments, _| {
            let shape = shape::<X, M, N, K>();
            let product = product::<X, Y, T>();
            let place = k.dereference(&arguments[0])?;
            let pending = k.load(&place)?;
            let handle = k.leaf(&pending);
            let accumulates = k.known(&arguments[3])? == 1;
            let a = k.leaves(&arguments[1]);
            let b = k.leaves(&arguments[2]);
            k.emit.insert(|ctx| {
                StartProductOp::new(ctx, (product, shape), (handle, accumulates), &a, &b)
            });
            Ok(Operand::unit())
        })
    }
}

/// Waits until at most the last `PENDING` of the warpgroup's MMAs still read their operands.
#[library]
pub fn wait_products<const PENDING: usize>() {
    intrinsic!(|k, _, _| {
        k.emit.insert(|ctx| WaitProductsOp::new(ctx, PENDING));
        Ok(Operand::unit())
    })
}
