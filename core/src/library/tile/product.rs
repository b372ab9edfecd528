//! Products of tiles.

use warpweft_macros::library;

use super::{Tile, intrinsics};
use crate::{
    ir::Product,
    library::{
        element::{Element, Tf32},
        fp8::{F8E4M3, F8E5M2},
        matrix::product,
        number::Number,
        pair::Half,
    },
};

mod sealed {
    pub trait Multiplied {
        /// The types as the tensor cores know them, unless the product does without those.
        const PRODUCT: Option<super::Product>;
    }
}

/// An element that tiles can be multiplied in.
///
/// | Operands | Sum | How |
/// |---|---|---|
/// | `f16`, `bf16`, `Tf32` | `f32` | On the tensor cores |
/// | `F8E4M3`, `F8E5M2` | `f32` | On the tensor cores, from sm_89 on |
/// | `i8`, `u8` | `i32` | On the tensor cores |
/// | `f64` | `f64` | On the tensor cores |
/// | `f32` | `f32` | Exactly, by fused multiply-adds. Cast to `Tf32` for the tensor cores. |
#[diagnostic::on_unimplemented(
    message = "tiles of `{Self}` cannot be multiplied",
    note = "cast both to `f16`, `bf16`, `f32`, `Tf32`, `f64`, `i8`, `u8` or an 8-bit float"
)]
pub trait Dot: Element + sealed::Multiplied {
    /// What the products are added up in.
    type Sum: Number;
}

#[diagnostic::do_not_recommend]
impl<T: Half> Dot for T {
    type Sum = f32;
}

impl<T: Half> sealed::Multiplied for T {
    const PRODUCT: Option<Product> = Some(product::<T, T, f32>());
}

macro_rules! operands {
    ($($ty:ty => $sum:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Dot for $ty {
            type Sum = $sum;
        }

        impl sealed::Multiplied for $ty {
            const PRODUCT: Option<Product> = Some(product::<$ty, $ty, $sum>());
        }
    )*};
}

operands!(Tf32 => f32, F8E4M3 => f32, F8E5M2 => f32, i8 => i32, u8 => i32, f64 => f64);

#[diagnostic::do_not_recommend]
impl Dot for f32 {
    type Sum = f32;
}

impl sealed::Multiplied for f32 {
    const PRODUCT: Option<Product> = None;
}

#[library]
impl<T: Number, const ROWS: usize, const COLUMNS: usize> Tile<T, ROWS, COLUMNS> {
    /// Adds the product `a · b` to this tile. The order of the additions is unspecified.
    ///
    /// A sum of 8-bit floats' products is as accurate as any other in `f32`.
    #[doc(alias("matmul", "tl.dot"))]
    pub fn mma<X: Dot<Sum = T>, const K: usize>(
        &mut self,
        a: Tile<X, ROWS, K>,
        b: Tile<X, K, COLUMNS>,
    ) {
        *self = self.plus_product::<X, K, false>(a, b);
    }

    /// An [`mma`](Self::mma) with *fast accumulation*. On sm_90 that truncates a sum of 8-bit
    /// floats' products to 14 bits as it goes, so a long sum of positive numbers stops growing. For
    /// other operands the two are the same.
    #[doc(alias = "use_fast_accum")]
    pub fn mma_fast<X: Dot<Sum = T>, const K: usize>(
        &mut self,
        a: Tile<X, ROWS, K>,
        b: Tile<X, K, COLUMNS>,
    ) {
        *self = self.plus_product::<X, K, true>(a, b);
    }

    fn plus_product<X: Dot<Sum = T>, const K: usize, const FAST: bool>(
        self,
        a: Tile<X, ROWS, K>,
        b: Tile<X, K, COLUMNS>,
    ) -> Self {
        intrinsic!(|k, arguments, ty| intrinsics::dot(k, arguments, ty, X::PRODUCT, FAST))
    }
}

#[library]
impl<T: Dot, const ROWS: usize, const COLUMNS: usize> Tile<T, ROWS, COLUMNS> {
    /// The product of this tile and `other`, as [`mma`](Self::mma) adds it to zeros.
    #[doc(alias = "matmul")]
    pub fn dot<const N: usize>(self, other: Tile<T, COLUMNS, N>) -> Tile<T::Sum, ROWS, N> {
        Tile::<T::Sum, ROWS, N>::fill(<T::Sum as Number>::ZERO)
            .plus_product::<T, COLUMNS, false>(self, other)
    }
}
