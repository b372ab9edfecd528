//! Memory on a device.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Bound, Deref, DerefMut, RangeBounds},
    sync::Arc,
};

use bytemuck::Pod;

use super::{
    Device, Error,
    callers::{Caller, Writer},
};

/// Some elements on a device, always behind a reference, as `[T]` is on the host.
///
/// A kernel's `&[T]` takes a `&DeviceSlice<T>`, and its `&mut [T]` a `&mut DeviceSlice<T>`. A reference
/// to a [`Buffer`], [`View`] or [`ViewMut`] becomes one by itself.
pub struct DeviceSlice<T, Tail: ?Sized = [()]> {
    pub(super) home: Home,
    /// A whole number of elements past a multiple of 16, which kernels rely on for wide accesses.
    pub(super) address: u64,
    len: usize,
    element: PhantomData<T>,
    /// Makes the type unsized, so that no one can swap it out of its owner.
    _tail: Tail,
}

/// The allocation that a slice is part of.
#[derive(Clone)]
pub(super) struct Home {
    pub device: Device,
    writer: Arc<Writer>,
}

impl Home {
    /// Notes that `caller` reads it and perhaps `writes` it, and says whether it is on `device`.
    pub fn use_on(&self, device: &Device, caller: Caller, writes: bool) -> bool {
        self.device.callers().note_use(caller, &self.writer, writes);
        self.device.is(device)
    }
}

/// The form in which an owner holds a slice.
type Held<T> = DeviceSlice<T, [(); 0]>;

impl<T> Held<T> {
    fn new(home: Home, address: u64, len: usize) -> Self {
        Self { home, address, len, element: PhantomData, _tail: [] }
    }
}

impl<T> DeviceSlice<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Where they are on the device, for the benchmark's peers.
    #[doc(hidden)]
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The elements in `range`, to read.
    pub fn view(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>, Error> {
        Ok(View(self.part(range)?, PhantomData))
    }

    /// The elements in `range`, to write.
    pub fn view_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>, Error> {
        Ok(ViewMut(self.part(range)?, PhantomData))
    }

    fn part(&self, range: impl RangeBounds<usize>) -> Result<Held<T>, Error> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&before) => before as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => self.len as u128,
        };
        if start > end || end > self.len as u128 {
            return Err(Error::BadRange { start, end, len: self.len });
        }
        let address = self.address + start as u64 * size_of::<T>() as u64;
        Ok(Held::new(self.home.clone(), address, (end - start) as usize))
    }

    /// Waits for the device, and copies the elements to the host.
    ///
    /// # Errors
    /// Those of [`Device::sync`], which include the fault of a kernel that was launched before. Another
    /// thread's fault counts only if this thread has used a buffer that another's kernel wrote.
    pub fn to_vec(&self) -> Result<Vec<T>, Error>
    where
        T: Pod,
    {
        let device = &self.home.device;
        self.home.use_on(device, Caller::current(), false);
        let mut elements = bytemuck::try_zeroed_vec(self.len).map_err(|()| Error::Io {
            action: format!("allocate {} elements on the host", self.len),
            source: std::io::ErrorKind::OutOfMemory.into(),
        })?;
        if size_of_val(&elements[..]) > 0 {
            let read =
                device.executor().read(self.address, bytemuck::cast_slice_mut(&mut elements));
            read.map_err(|error| device.explained(error))?;
        }
        device.wait().map(|()| elements)
    }
}

/// An array on a device. It can be dropped while kernels use it: they finish first.
pub struct Buffer<T>(Held<T>);

impl<T: Pod> Buffer<T> {
    /// A buffer of `len` elements, which `fill` initialises from its address and size.
    pub(super) fn new(
        device: &Device,
        len: usize,
        fill: impl FnOnce(u64, usize) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        const { assert!(align_of::<T>() <= 256, "a device aligns a buffer to 256 bytes at most") };
        let bytes = len as u128 * size_of::<T>() as u128;
        let bytes = isize::try_from(bytes).map_err(|_| Error::OutOfMemory { bytes })? as usize;
        let home = Home { device: device.clone(), writer: Arc::default() };
        if bytes == 0 {
            return Ok(Self(Held::new(home, 0, len)));
        }
        let buffer = Self(Held::new(home, device.executor().allocate(bytes)?, len));
        fill(buffer.0.address, bytes).map(|()| buffer)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if self.0.address != 0 {
            self.0.home.device.executor().free(self.0.address);
        }
    }
}

/// Part of a buffer, to read.
pub struct View<'a, T>(Held<T>, PhantomData<&'a [T]>);

/// Part of a buffer, to write.
pub struct ViewMut<'a, T>(Held<T>, PhantomData<&'a mut [T]>);

macro_rules! owners {
    ($($owner:ty $(: $mutable:ident)?),*) => {$(
        impl<T> Deref for $owner {
            type Target = DeviceSlice<T>;

            fn deref(&self) -> &DeviceSlice<T> {
                &self.0
            }
        }

        $(impl<T> $mutable for $owner {
            fn deref_mut(&mut self) -> &mut DeviceSlice<T> {
                &mut self.0
            }
        })?

        impl<T> fmt::Debug for $owner {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    )*};
}

owners!(Buffer<T>: DerefMut, View<'_, T>, ViewMut<'_, T>: DerefMut);

impl<T> fmt::Debug for DeviceSlice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}] on {}", std::any::type_name::<T>(), self.len, self.home.device)
    }
}
