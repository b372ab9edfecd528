//! cudarc's streams and slices, and through them cuBLAS, cuDNN and NCCL.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use bytemuck::Pod;
use cudarc::driver::{self, CudaStream, DevicePtr, DevicePtrMut, SyncOnDrop};
use warpweft_core::library::tensor::{ReadOnly, Writable};

use super::foreign_slice;
use crate::{
    cuda::{Gpu, cards, failed},
    executor::Queue,
    host::{Device, DeviceSlice, Error, buffer::Held},
};

/// Makes `later`'s next work wait for `earlier`'s so far.
fn order(earlier: &CudaStream, later: &CudaStream) -> Result<(), driver::DriverError> {
    if earlier.cu_stream() == later.cu_stream() { Ok(()) } else { later.join(earlier) }
}

impl Device {
    /// A device in `stream`'s context, whose work goes to that stream.
    pub fn from_cudarc(stream: Arc<CudaStream>) -> Result<Self, Error> {
        let context = stream.context().clone();
        let properties = cards::usable(context.ordinal(), None)?;
        // Its handle stands for another stream in each thread.
        if stream.cu_stream() == context.per_thread_stream().cu_stream() {
            return Err(Error::bad_input(
                "the per-thread stream cannot be shared; make one with `new_stream`",
            ));
        }
        Self::with_queue(
            Gpu::new(context, properties)?,
            Queue { position: 0, stream: Some(stream) },
        )
    }

    /// The stream that this handle's work goes to. The simulator has none.
    pub fn cudarc_stream(&self) -> Result<&Arc<CudaStream>, Error> {
        self.queue()
            .stream
            .as_ref()
            .ok_or_else(|| Error::bad_input("the simulator has no CUDA stream"))
    }

    /// A `CudaSlice` or a view of one in the same context, for kernels to read.
    pub fn borrow_cudarc<'a, T: Pod>(
        &'a self,
        slice: &'a impl DevicePtr<T>,
    ) -> Result<Borrowed<'a, T>, Error> {
        let owner = self.await_owner(slice)?;
        let (address, guard) = slice.device_ptr(self.cudarc_stream()?);
        Borrowed::new(self, owner, address, slice.len(), guard)
    }

    /// The same, for kernels to write.
    pub fn borrow_cudarc_mut<'a, T: Pod>(
        &'a self,
        slice: &'a mut impl DevicePtrMut<T>,
    ) -> Result<Borrowed<'a, T, Writable>, Error> {
        let (owner, len) = (self.await_owner(slice)?, slice.len());
        let (address, guard) = slice.device_ptr_mut(self.cudarc_stream()?);
        Borrowed::new(self, owner, address, len, guard)
    }

    fn await_owner<T>(
        &self,
        slice: &impl driver::DeviceSlice<T>,
    ) -> Result<Arc<CudaStream>, Error> {
        self.expect_immediate("borrow another library's memory")?;
        let (own, owner) = (self.cudarc_stream()?, slice.stream());
        if own.context().cu_ctx() != owner.context().cu_ctx() {
            return Err(Error::bad_input("the slice is in another CUDA context than this device"));
        }
        order(owner, own).map_err(failed("order two streams")).map(|()| owner.clone())
    }

    /// `slice` as what cudarc's functions read. They should run on
    /// [`cudarc_stream`](Self::cudarc_stream): on another stream, each call waits until it has
    /// ended.
    pub fn lend<'a, T>(&'a self, slice: &'a DeviceSlice<T>) -> Result<Lent<'a, T>, Error> {
        Lent::new(self, slice, false)
    }

    /// The same, as what they write.
    pub fn lend_mut<'a, T>(
        &'a self,
        slice: &'a mut DeviceSlice<T>,
    ) -> Result<Lent<'a, T, Writable>, Error> {
        Lent::new(self, slice, true)
    }
}

/// A slice of cudarc's as a [`DeviceSlice`]. Its owner's later work comes after ours.
pub struct Borrowed<'a, T, A = ReadOnly> {
    slice: Held<T>,
    device: &'a Device,
    _guard: SyncOnDrop<'a>,
    access: PhantomData<A>,
}

impl<'a, T: 'static, A> Borrowed<'a, T, A> {
    fn new(
        device: &'a Device,
        owner: Arc<CudaStream>,
        address: u64,
        len: usize,
        guard: SyncOnDrop<'a>,
    ) -> Result<Self, Error> {
        let slice = foreign_slice(device, address, len)?;
        slice.home.owner.get_or_init(|| Queue { position: 0, stream: Some(owner) });
        Ok(Self { slice, device, _guard: guard, access: PhantomData })
    }
}

impl<T, A> Deref for Borrowed<'_, T, A> {
    type Target = DeviceSlice<T>;

    fn deref(&self) -> &DeviceSlice<T> {
        &self.slice
    }
}

impl<T> DerefMut for Borrowed<'_, T, Writable> {
    fn deref_mut(&mut self) -> &mut DeviceSlice<T> {
        &mut self.slice
    }
}

impl<T, A> Drop for Borrowed<'_, T, A> {
    fn drop(&mut self) {
        // The guard then marks the end of all our work for cudarc. If this fails the context is
        // lost, which the next call that can report an error will.
        _ = self.slice.home.settle_on(self.device.queue());
    }
}

/// A [`DeviceSlice`] as a slice of cudarc's. Dropping it puts our later work after the borrower's,
/// so do not forget it.
pub struct Lent<'a, T, A = ReadOnly> {
    slice: &'a DeviceSlice<T>,
    device: &'a Device,
    stream: &'a Arc<CudaStream>,
    writes: bool,
    access: PhantomData<A>,
}

impl<'a, T, A> Lent<'a, T, A> {
    fn new(device: &'a Device, slice: &'a DeviceSlice<T>, writes: bool) -> Result<Self, Error> {
        device.expect_immediate("hold another library's work")?;
        let stream = device.cudarc_stream()?;
        device.submission()?.slice(slice, writes)?;
        Ok(Self { slice, device, stream, writes, access: PhantomData })
    }
}

impl<T, A> Drop for Lent<'_, T, A> {
    fn drop(&mut self) {
        // Another stream may have waited for this one since, but before the borrower's work was in
        // it.
        _ = self
            .device
            .submission()
            .and_then(|mut submission| submission.slice(self.slice, self.writes));
    }
}

impl<T, A> driver::DeviceSlice<T> for Lent<'_, T, A> {
    fn len(&self) -> usize {
        self.slice.len()
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.stream
    }
}

impl<T, A> DevicePtr<T> for Lent<'_, T, A> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (u64, SyncOnDrop<'a>) {
        stream.context().record_err(order(self.stream, stream));
        (
            self.slice.address,
            SyncOnDrop::Sync(
                Some(stream).filter(|other| other.cu_stream() != self.stream.cu_stream()),
            ),
        )
    }
}

impl<T> DevicePtrMut<T> for Lent<'_, T, Writable> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (u64, SyncOnDrop<'a>) {
        Self::device_ptr(self, stream)
    }
}

impl<T, A> fmt::Debug for Borrowed<'_, T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T, A> fmt::Debug for Lent<'_, T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.slice.fmt(f)
    }
}
