//! A block's shared memory, and its barrier.

use std::{
    convert::Infallible,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use bytemuck::Pod;
use warpweft_macros::library;

use crate::{
    device_only_items,
    front::{DeviceType, Operand, Ty},
    ir::{AddressSpace, BarrierOp, Binary, Extent, LaunchSharedOp, WIDEST_ACCESS},
};

/// A `T` in shared memory. It dereferences to the `T`, and every thread of the block has the same
/// one.
pub struct Shared<T> {
    /// The host never has one.
    absent: Infallible,
    contents: PhantomData<T>,
}

// SAFETY: It exists only on a device, so there is no layout of the host's to agree with.
unsafe impl<T: DeviceType> DeviceType for Shared<T> {
    device_only_items!(Ty::shared(T::device_type()));
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self.absent {}
    }
}

impl<T> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        match self.absent {}
    }
}

/// Declares a `T` in shared memory, which all threads of the block see. Its contents are
/// unspecified until they are written.
///
/// Each call in the kernel's code is an allocation of its own. A call in a loop gives the same one
/// in every iteration.
///
#[doc = include_str!("../../doc/shared.md")]
#[doc(alias("__shared__", "smem"))]
#[library]
pub fn shared<T: Pod>() -> Shared<T> {
    allocate()
}

/// The shared memory that the launch asked for with `Grid::with_shared`, as all the `T`s that fit.
///
/// Every call gives the same memory, which is apart from that of [`shared`]. Its contents are
/// unspecified until they are written.
#[doc(alias("extern __shared__", "dynamic shared memory"))]
#[library]
pub fn shared_slice<T: Pod>() -> &'static mut [T] {
    intrinsic!(|k, _, ty| {
        const {
            assert!(size_of::<T>() > 0, "a slice of shared memory needs elements with a size");
            assert!(align_of::<T>() <= LaunchSharedOp::ALIGN as usize, "it is aligned to 128 bytes")
        };
        let [start, bytes] = k.emit.values(LaunchSharedOp::new)[..] else {
            unreachable!("the op gives a pointer and a size")
        };
        let len = k.emit.binary_with(Binary::UDiv, bytes, size_of::<T>() as u64);
        Ok(Operand::of_leaves(ty, [start, len]))
    })
}

/// A [`shared`] for a `T` that need not be `Pod`. The caller must write it before reading it.
#[library]
pub(crate) fn allocate<T>() -> Shared<T> {
    intrinsic!(|k, _, ty| {
        let Extent { size, align } = T::device_type().extent();
        // With this alignment, neighbouring accesses can be vectorised.
        let extent = Extent { size, align: align.max(WIDEST_ACCESS) };
        Ok(Operand::leaf(ty, k.emit.allocate(AddressSpace::Shared, extent)))
    })
}

/// The number of shared allocations so far, if a `T` can lead to one. It is a constant.
#[library]
pub(super) fn pieces<T>() -> usize {
    intrinsic!(|k, _, ty| {
        let count = k.shared_pieces(&T::device_type());
        Ok(Operand::leaf(ty, k.emit.index(count)))
    })
}

/// Refuses an array of `T`s whose loop has added to the [`pieces`] since `before`. Every iteration
/// got the same allocation, so its elements would alias.
#[library]
pub(super) fn expect_pieces<T>(before: usize) {
    intrinsic!(|k, arguments, _| {
        if k.known(&arguments[0])? != k.shared_pieces(&T::device_type()) {
            let message = "every element of this array would be the same piece of shared memory; \
                           write each call out, or use a `TileRing` or one `shared` array of \
                           arrays";
            return Err(message.into());
        }
        Ok(Operand::unit())
    })
}

/// The block's barrier: waits until every thread of the block is here, and makes their earlier
/// writes visible.
///
/// A kernel is refused unless the compiler can prove that all threads reach it together. [`shared`]
/// has an example.
#[doc(alias("__syncthreads", "barrier", "bar.sync", "debug_barrier"))]
#[library]
pub fn sync_block() {
    intrinsic!(|k, _, _| {
        k.emit.insert(BarrierOp::new);
        Ok(Operand::unit())
    })
}
