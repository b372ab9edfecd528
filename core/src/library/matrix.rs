//! Matrices that a warp holds in its registers, and multiplies on the tensor cores.

use std::marker::PhantomData;

use half::{bf16, f16};
use warpweft_macros::library;

use super::{
    layout::{self, Clamp, Layout},
    number::Float,
};
use crate::{
    device_only_items,
    front::{DeviceType, Kind, Lowering, Operand, Outcome, Ty},
    ir::{base::Value, *},
};

mod sealed {
    pub trait Sealed<T> {
        const VALUE: T;
    }
}

use sealed::Sealed;

/// A matrix's element type: `f16`, `bf16` or, in an [`Accumulator`], `f32`.
pub trait Element: Float + Sealed<Scalar> {}

/// An element type of the factors of a product: `f16` or `bf16`.
#[diagnostic::on_unimplemented(message = "the tensor cores multiply `f16` or `bf16`, not `{Self}`")]
pub trait Factor: Element {}

/// A matrix's part in a product: [`A`], [`B`] or [`Accumulator`].
pub trait Role: Sealed<MatrixRole> {}

/// The threads that hold a matrix together.
pub trait Scope: Sealed<SyncScope> {}

macro_rules! members {
    ($trait:ident: $value_type:ident; $($ty:ty = $value:ident),*) => {$(
        impl $trait for $ty {}

        impl Sealed<$value_type> for $ty {
            const VALUE: $value_type = $value_type::$value;
        }
    )*};
}

members!(Element: Scalar; f16 = F16, bf16 = BF16, f32 = F32);
members!(Role: MatrixRole; A = A, B = B, Accumulator = Accumulator);
members!(Scope: SyncScope; Warp = Warp);

impl Factor for f16 {}
impl Factor for bf16 {}

/// The role of the left factor.
#[library]
pub enum A {}

/// The role of the right factor.
#[library]
pub enum B {}

/// The role of the sum.
#[library]
pub enum Accumulator {}

/// The scope of a matrix that one warp holds.
#[library]
pub enum Warp {}

/// A matrix of `ROWS` by `COLUMNS` elements, spread over a warp's registers.
///
/// The rows are a multiple of 16. The columns are a multiple of 8, or of 16 in the role [`A`]. One
/// that is larger than the hardware's is several of those. All 32 lanes must make each call but
/// [`fill`](Self::fill) and [`cast`](Self::cast) together.
pub struct Matrix<T, const ROWS: usize, const COLUMNS: usize, R = Accumulator, S = Warp> {
    parameters: PhantomData<(T, R, S)>,
}

impl<T: Element, const ROWS: usize, const COLUMNS: usize, R: Role, S: Scope>
    Matrix<T, ROWS, COLUMNS, R, S>
{
    pub(super) const TYPE: MatrixType = {
        let (element, role, scope) = (T::VALUE, R::VALUE, S::VALUE);
        let ty = MatrixType { element, rows: ROWS, columns: COLUMNS, role, scope };
        if let Some(flaw) = ty.flaw() {
            panic!("{}", flaw);
        }
        ty
    };

    /// `ptr`, as the pointer to this type that the matrix ops take.
    fn typed(l: &mut Lowering, ptr: Value) -> Value {
        let ty = pliron::r#type::Type::instantiate(Self::TYPE, l.emit.ctx);
        l.emit.pointer_to(ptr, ty.into())
    }

    /// The same, from a reference.
    fn pointer(l: &mut Lowering, reference: &Operand) -> Outcome<Value> {
        l.scalar(reference).map(|ptr| Self::typed(l, ptr))
    }

    /// The matrix that `write` puts at the pointer that it is given.
    fn written(
        l: &mut Lowering,
        ty: &Ty,
        write: impl FnOnce(&mut Emitter, Value),
    ) -> Outcome<Operand> {
        let place = l.variable(ty);
        let ptr = Self::typed(l, place.ptr);
        write(&mut l.emit, ptr);
        l.load(&place)
    }
}

// SAFETY: It exists only on a device, so there is no layout of the host's to agree with.
unsafe impl<T: Element, const ROWS: usize, const COLUMNS: usize, R: Role, S: Scope> DeviceType
    for Matrix<T, ROWS, COLUMNS, R, S>
{
    device_only_items!({
        let register = Ty::primitive(Self::TYPE.register_type(), false);
        Ty::record(Kind::Struct, [("", Ty::array(register, Self::TYPE.registers() as u64))])
    });
}

impl<T: Element, const ROWS: usize, const COLUMNS: usize, R: Role, S: Scope> Copy
    for Matrix<T, ROWS, COLUMNS, R, S>
{
}

#[library]
impl<T: Element, const ROWS: usize, const COLUMNS: usize, R: Role, S: Scope> Clone
    for Matrix<T, ROWS, COLUMNS, R, S>
{
    fn clone(&self) -> Self {
        *self
    }
}

#[library]
impl<T: Element, const ROWS: usize, const COLUMNS: usize, R: Role, S: Scope>
    Matrix<T, ROWS, COLUMNS, R, S>
{
    /// The matrix whose every element is `value`.
    pub fn fill(value: T) -> Self {
        intrinsic!(|l, arguments, ty| {
            let value = l.scalar(&arguments[0])?;
            Self::written(l, ty, |emit, matrix| {
                _ = emit.insert(|ctx| FillOp::new(ctx, matrix, value))
            })
        })
    }

    /// The same matrix with each element rounded to the nearest `U`.
    pub fn cast<U: Element>(&self) -> Matrix<U, ROWS, COLUMNS, R, S> {
        intrinsic!(|l, arguments, ty| {
            let source = Self::pointer(l, &arguments[0])?;
            Matrix::<U, ROWS, COLUMNS, R, S>::written(l, ty, |emit, target| {
                emit.insert(|ctx| MatrixCastOp::new(ctx, target, source));
            })
        })
    }

    /// Stores the matrix in `layout`'s window of `buffer`, in the row-major order of both.
    ///
    /// The layout's clamp mode decides whether elements outside the tensor are dropped or a fault.
    pub fn store_tensor<const RANK: usize, C: Clamp<T>>(
        &self,
        buffer: &mut [T],
        layout: Layout<RANK, C>,
    ) {
        intrinsic!(|l, arguments, _| {
            let (matrix, buffer) =
                (Self::pointer(l, &arguments[0])?, layout::buffer(l, &arguments[1])?);
            let raw = l.parts(&arguments[2]).remove(0);
            let layout = l.scalar(&raw)?;
            l.emit.insert(|ctx| StoreTensorOp::new(ctx, buffer, matrix, layout, None));
            Ok(Operand::unit())
        })
    }
}

#[library]
impl<const M: usize, const N: usize, S: Scope> Matrix<f32, M, N, Accumulator, S> {
    /// Adds `a * b`. The products are exact, and the order of the additions is unspecified.
    pub fn mma<T: Factor, const K: usize>(
        &mut self,
        a: &Matrix<T, M, K, A, S>,
        b: &Matrix<T, K, N, B, S>,
    ) {
        intrinsic!(|l, arguments, _| {
            let sum = Self::pointer(l, &arguments[0])?;
            let a = Matrix::<T, M, K, A, S>::pointer(l, &arguments[1])?;
            let b = Matrix::<T, K, N, B, S>::pointer(l, &arguments[2])?;
            l.emit.insert(|ctx| MultiplyAccumulateOp::new(ctx, sum, a, b));
            Ok(Operand::unit())
        })
    }
}
