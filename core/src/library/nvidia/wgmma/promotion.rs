//! Accurate sums of 8-bit floats' products, by promotion.

use warpweft_macros::library;

use super::{LeftFactor, TileView, pending::shape};
use crate::library::{
    element::Element,
    matrix::{Accumulates, Accumulator, Factor, Matrix, Warpgroup, product},
};

#[library]
impl<T: Element, const M: usize, const N: usize> Matrix<T, M, N, Accumulator, Warpgroup> {
    /// `self + a * bᵀ` with promotion, for 8-bit floats and an `f32` accumulator. The MMAs have
    /// ended when it returns.
    pub(in crate::library) fn promoted_sum<'a, X: Factor, Y: Factor, const K: usize>(
        self,
        a: impl LeftFactor<'a, X, M, K>,
        b: TileView<'a, Y, N, K>,
    ) -> Self
    where
        T: Accumulates<X, Y>,
    {
        intrinsic!(|k, arguments, ty| {
            let mut total = k.leaves(&arguments[0]);
            let a = k.leaves(&arguments[1]);
            let b = k.leaves(&arguments[2]);
            k.emit.promoted_product(
                product::<X, Y, T>(),
                shape::<X, M, N, K>(),
                &mut total,
                &a,
                &b,
            );
            Ok(k.assemble(ty, total))
        })
    }
}
