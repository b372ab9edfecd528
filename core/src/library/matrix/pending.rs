//! A warpgroup's products, which run on sm_90's tensor cores while its threads go on.

use std::marker::PhantomData;

use warpweft_macros::library;

use super::{A, Accumulates, Accumulator, Factor, Matrix, Warpgroup, product};
use crate::{
    front::{DeviceType, Operand},
    ir::{FinishOp, PinOp, ProductShape, StartProductOp, WaitProductsOp},
    library::{element::Element, tile::TileView},
};

mod sealed {
    pub trait Sealed {}
}

/// The left factor of a warpgroup's product: a [`TileView`], or a matrix in the role [`A`].
pub trait LeftFactor<'a, X, const M: usize, const K: usize>: sealed::Sealed + DeviceType {}

impl<X: Factor, const M: usize, const K: usize> sealed::Sealed for TileView<'_, X, M, K> {}
impl<'a, 'tile: 'a, X: Factor, const M: usize, const K: usize> LeftFactor<'a, X, M, K>
    for TileView<'tile, X, M, K>
{
}

impl<X: Factor, const M: usize, const K: usize> sealed::Sealed for Matrix<X, M, K, A, Warpgroup> {}
impl<X: Factor, const M: usize, const K: usize> LeftFactor<'_, X, M, K>
    for Matrix<X, M, K, A, Warpgroup>
{
}

/// A sum that the tensor cores are still adding to. It borrows their factors, and only
/// [`wait`](Self::wait) gives its elements.
///
/// It has a multiple of 64 rows, and a multiple of 8 columns up to 256, or beyond 32 of 16 for
/// integers. The inner dimension is a multiple of 32 bytes. Unless the factors have 16 bits, their
/// tiles' contiguous lines must run along that dimension.
#[library]
#[must_use = "a product has no effect until it is waited for"]
pub struct Pending<'a, T: Element, const M: usize, const N: usize> {
    handle: u32,
    factors: PhantomData<&'a T>,
}

/// Starts `a * b`. All 128 threads of a warpgroup make the call together, with the same tiles.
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
    let sum = Pending::pinned(());
    sum.start(a, b.transposed(), false);
    sum
}

#[library]
impl<T: Element, const M: usize, const N: usize> Matrix<T, M, N, Accumulator, Warpgroup> {
    /// Starts `self + a * b`, as [`start_product`] does.
    pub fn start_mma<'a, X: Factor, Y: Factor, const K: usize>(
        self,
        a: impl LeftFactor<'a, X, M, K>,
        b: TileView<'a, Y, K, N>,
    ) -> Pending<'a, T, M, N>
    where
        T: Accumulates<X, Y>,
    {
        let mut sum = Pending::pinned(self);
        sum.mma(a, b);
        sum
    }
}

#[library]
impl<'a, T: Element, const M: usize, const N: usize> Pending<'a, T, M, N> {
    /// Starts to add `a * b` as well.
    pub fn mma<X: Factor, Y: Factor, const K: usize>(
        &mut self,
        a: impl LeftFactor<'a, X, M, K>,
        b: TileView<'a, Y, K, N>,
    ) where
        T: Accumulates<X, Y>,
    {
        self.start(a, b.transposed(), true);
    }

    /// Waits for this sum, and for those that were started before it. Later ones go on.
    pub fn wait(self) -> Matrix<T, M, N, Accumulator, Warpgroup> {
        intrinsic!(|l, arguments, ty| {
            let (handle, sum) =
                (l.leaf(&arguments[0]), Matrix::<T, M, N, Accumulator, Warpgroup>::TYPE);
            let registers = l
                .emit
                .values(|ctx| FinishOp::new(ctx, handle, sum.register_type(), sum.registers()));
            Ok(l.assemble(ty, registers))
        })
    }

    /// `contents` is a matrix, or `()`.
    fn pinned(contents: impl Sized) -> Self {
        intrinsic!(|l, arguments, ty| {
            let (contents, sum) =
                (l.leaves(&arguments[0]), Matrix::<T, M, N, Accumulator, Warpgroup>::TYPE);
            let handle = l.emit.values(|ctx| PinOp::new(ctx, sum.registers(), contents));
            Ok(l.assemble(ty, handle))
        })
    }

    /// `b` is transposed, so that either factor's lines run along the inner dimension if they are
    /// rows.
    fn start<X: Factor, Y: Factor, const K: usize>(
        &self,
        a: impl LeftFactor<'a, X, M, K>,
        b: TileView<'a, Y, N, K>,
        adds: bool,
    ) where
        T: Accumulates<X, Y>,
    {
        intrinsic!(|l, arguments, _| {
            let shape = const {
                let shape = ProductShape { rows: M, columns: N, depth: K };
                if let Some(flaw) = shape.flaw(X::ENCODING) {
                    panic!("{}", flaw);
                }
                shape
            };
            let sum = l.dereference(&arguments[0]).and_then(|place| l.load(&place))?;
            let (sum, [a, b]) = (
                (l.leaf(&sum), l.known(&arguments[3])? == 1),
                [1, 2].map(|i| l.leaves(&arguments[i])),
            );
            l.emit
                .insert(|ctx| StartProductOp::new(ctx, (product::<X, Y, T>(), shape), sum, &a, &b));
            Ok(Operand::unit())
        })
    }
}

/// See [`WaitProductsOp`].
#[library]
pub fn wait_products<const PENDING: usize>() {
    intrinsic!(|l, _, _| {
        l.emit.insert(|ctx| WaitProductsOp::new(ctx, PENDING));
        Ok(Operand::unit())
    })
}
