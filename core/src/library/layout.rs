//! Layouts, which map the coordinates of a tile to places in a buffer.

use std::marker::PhantomData;

use warpweft_macros::library;

use super::{
    number::{Integer, Number},
    primitives::convert,
};
use crate::{
    device_only_items,
    front::{DeviceType, Lowering, Operand, Outcome, Ty},
    ir::{base::Value, *},
};

mod sealed {
    /// The mode of a [`Clamp`](super::Clamp), whatever its element type.
    pub trait Mode: Copy {
        const MODE: crate::ir::ClampMode;
    }
}

pub(super) use sealed::Mode;

/// What happens outside a tensor of `T`s. With any mode but [`Unclamped`], a store there is dropped.
#[library]
pub trait Clamp<T: Number>: Mode {
    #[doc(hidden)]
    fn constant(self) -> T {
        T::ZERO
    }
}

macro_rules! modes {
    ($($(#[$doc:meta])* $name:ident = $mode:ident;)*) => {$(
        $(#[$doc])*
        #[library]
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl Mode for $name {
            const MODE: ClampMode = ClampMode::$mode;
        }

        #[library]
        impl<T: Number> Clamp<T> for $name {}
    )*};
}

modes! {
    /// A load or store outside the tensor is a fault.
    Unclamped = None;
    /// A load outside the tensor gives the nearest element.
    Edge = Edge;
    /// A load outside the tensor takes its coordinates modulo the shape.
    Repeat = Repeat;
    /// A load outside the tensor is reflected, without repeating the edge: -1 is 1.
    Mirror = Mirror;
}

/// A load outside the tensor gives this value.
#[library]
#[derive(Clone, Copy, Debug)]
pub struct Constant<T>(pub T);

impl<T: Number> Mode for Constant<T> {
    const MODE: ClampMode = ClampMode::Constant;
}

#[library]
impl<T: Number> Clamp<T> for Constant<T> {
    fn constant(self) -> T {
        self.0
    }
}

/// A value of the IR's [`LayoutType`].
#[derive(Clone, Copy)]
pub(super) struct RawLayout<const RANK: usize, C>(PhantomData<C>);

// SAFETY: It exists only on a device, so there is no layout of the host's to agree with.
unsafe impl<const RANK: usize, C: Mode> DeviceType for RawLayout<RANK, C> {
    device_only_items!({
        const { assert!(RANK >= 1 && RANK <= MAX_RANK, "a layout has from 1 to 5 axes") };
        let components = LayoutType { rank: RANK, clamp: C::MODE }.components();
        Ty::opaque(|ctx| LayoutType::get(ctx, RANK, C::MODE).into(), components)
    });
}

/// A tensor's shape and strides, what happens outside it, and a window onto it.
///
/// Sizes, strides and offsets count elements. Using a layout with a buffer that is too short for
/// its whole tensor is a fault.
#[library]
#[derive(Clone, Copy)]
pub struct Layout<const RANK: usize, C: Mode = Unclamped> {
    pub(super) raw: RawLayout<RANK, C>,
    pub(super) clamp: C,
}

#[library]
impl<const RANK: usize> Layout<RANK> {
    /// A contiguous, row-major tensor. The window is all of it.
    pub fn new(shape: [usize; RANK]) -> Self {
        Self { raw: create(shape, shape, false), clamp: Unclamped }
    }

    /// A tensor whose neighbours along each axis are `strides` apart.
    pub fn strided(shape: [usize; RANK], strides: [usize; RANK]) -> Self {
        Self { raw: create(shape, strides, true), clamp: Unclamped }
    }
}

#[library]
impl<const RANK: usize, C: Mode> Layout<RANK, C> {
    /// The same layout, with another rule for what is outside the tensor.
    pub fn clamp<D: Mode>(self, clamp: D) -> Layout<RANK, D> {
        Layout { raw: self.raw.with_mode(), clamp }
    }

    /// The window of `shape` at `offsets` in this one, which may be negative.
    ///
    /// It may reach outside this window. The bounds are always those of the whole tensor.
    pub fn slice<I: Integer>(self, offsets: [I; RANK], shape: [usize; RANK]) -> Self {
        Self { raw: self.raw.slice(signed(offsets), shape), clamp: self.clamp }
    }

    /// The element of `buffer` at `coordinates` in the window, which may be negative.
    pub fn load<T: Number, I: Integer>(self, buffer: &[T], coordinates: [I; RANK]) -> T
    where
        C: Clamp<T>,
    {
        self.raw.load(buffer, self.clamp.constant(), signed(coordinates))
    }

    /// The tensor's shape.
    pub fn shape(self) -> [usize; RANK] {
        self.raw.shape()
    }

    /// The distance between neighbours along each axis.
    pub fn strides(self) -> [usize; RANK] {
        self.raw.strides()
    }

    /// Where the window starts in the tensor.
    pub fn offsets(self) -> [isize; RANK] {
        self.raw.offsets()
    }

    /// The window's shape.
    pub fn window(self) -> [usize; RANK] {
        self.raw.window()
    }
}

#[library]
fn signed<I: Integer, const RANK: usize>(numbers: [I; RANK]) -> [isize; RANK] {
    let mut converted = [0; RANK];
    #[unroll]
    for (target, &number) in converted.iter_mut().zip(&numbers) {
        *target = convert(number);
    }
    converted
}

#[library]
fn create<const RANK: usize>(
    shape: [usize; RANK],
    strides: [usize; RANK],
    is_strided: bool,
) -> RawLayout<RANK, Unclamped> {
    intrinsic!(|l, arguments, ty| {
        let (shape, strides) = (l.scalars(&arguments[0])?, l.scalars(&arguments[1])?);
        let strides = (l.known(&arguments[2])? == 1).then_some(strides);
        let layout = l.emit.value(|ctx| CreateLayoutOp::new(ctx, shape, strides, ClampMode::None));
        Ok(Operand::leaf(ty, layout))
    })
}

/// A reference to a slice of numbers, as the IR's [`BufferType`].
pub(super) fn buffer(l: &mut Lowering, slice: &Operand) -> Outcome<Value> {
    let place = l.dereference(slice)?;
    let element = place.ty.element().and_then(Ty::as_primitive).ok_or("expected numbers")?.scalar;
    let len = l.length(&place)?;
    Ok(l.emit.value(|ctx| CreateBufferOp::new(ctx, element, place.ptr, len)))
}

fn query(l: &mut Lowering, part: LayoutPart, arguments: &[Operand], ty: &Ty) -> Outcome<Operand> {
    let layout = l.scalar(&arguments[0])?;
    let op = l.emit.insert(|ctx| QueryLayoutOp::new(ctx, layout, part));
    Ok(Operand::of_leaves(ty, base::results(l.emit.ctx, base::Op::get_operation(&op))))
}

#[library]
impl<const RANK: usize, C: Mode> RawLayout<RANK, C> {
    fn with_mode<D: Mode>(self) -> RawLayout<RANK, D> {
        intrinsic!(|l, arguments, ty| {
            let layout = l.scalar(&arguments[0])?;
            Ok(Operand::leaf(ty, l.emit.value(|ctx| SetClampOp::new(ctx, layout, D::MODE))))
        })
    }

    fn slice(self, offsets: [isize; RANK], shape: [usize; RANK]) -> Self {
        intrinsic!(|l, arguments, ty| {
            let layout = l.scalar(&arguments[0])?;
            let (offsets, shape) = (l.scalars(&arguments[1])?, l.scalars(&arguments[2])?);
            Ok(Operand::leaf(ty, l.emit.value(|ctx| SliceOp::new(ctx, layout, offsets, shape))))
        })
    }

    fn load<T>(self, source: &[T], constant: T, coordinates: [isize; RANK]) -> T {
        intrinsic!(|l, arguments, ty| {
            let (layout, source) = (l.scalar(&arguments[0])?, buffer(l, &arguments[1])?);
            let (constant, at) = (l.scalar(&arguments[2])?, l.scalars(&arguments[3])?);
            let element = l.emit.value(|ctx| LoadElementOp::new(ctx, source, layout, constant, at));
            Ok(Operand::leaf(ty, element))
        })
    }

    /// Faults unless the whole tensor is in `source`.
    pub(super) fn check_fits<T>(self, source: &[T]) {
        intrinsic!(|l, arguments, _| {
            let (layout, source) = (l.scalar(&arguments[0])?, buffer(l, &arguments[1])?);
            l.emit.insert(|ctx| CheckFitsOp::new(ctx, source, layout));
            Ok(Operand::unit())
        })
    }

    fn shape(self) -> [usize; RANK] {
        intrinsic!(|l, arguments, ty| query(l, LayoutPart::Shape, arguments, ty))
    }

    fn strides(self) -> [usize; RANK] {
        intrinsic!(|l, arguments, ty| query(l, LayoutPart::Stride, arguments, ty))
    }

    fn offsets(self) -> [isize; RANK] {
        intrinsic!(|l, arguments, ty| query(l, LayoutPart::Offset, arguments, ty))
    }

    fn window(self) -> [usize; RANK] {
        intrinsic!(|l, arguments, ty| query(l, LayoutPart::Window, arguments, ty))
    }
}
