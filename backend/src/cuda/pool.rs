//! A pool of the driver's, which allocates and frees in stream order.

use std::{ptr, sync::Mutex};

use cudarc::driver::{
    DriverError,
    sys::{self, CUmemPool_attribute::*},
};

use crate::{executor::MemoryUse, lock};

/// The share of the card's memory that is kept past a wait. Without any, each scratch buffer would
/// take half a millisecond to map again.
const KEPT_SHARE: usize = 16;

/// The emptied pools of devices that were dropped, each with its card. None is ever destroyed,
/// since that can crash the driver (580, at least) while other threads use it.
static SPARE: Mutex<Vec<(usize, Handle)>> = Mutex::new(Vec::new());

struct Handle(sys::CUmemoryPool);

// SAFETY: a pool belongs to its card, and not to a thread or a context.
unsafe impl Send for Handle {}

/// It is a device's own, so that its settings and figures are apart from other libraries'. Its
/// methods need the context to be current, and its owner waits for all frees before dropping it.
pub struct Pool {
    handle: sys::CUmemoryPool,
    ordinal: usize,
}

impl Pool {
    pub fn new(ordinal: usize, memory_bytes: usize) -> Result<Self, DriverError> {
        let spare = lock(&SPARE).extract_if(.., |(card, _)| *card == ordinal).next();
        let pool = match spare {
            Some((_, Handle(handle))) => Self { handle, ordinal },
            None => Self::create(ordinal)?,
        };
        let kept = (memory_bytes / KEPT_SHARE) as u64;
        for (attribute, mut bytes) in
            [(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, kept), (CU_MEMPOOL_ATTR_USED_MEM_HIGH, 0)]
        {
            // SAFETY: the pool is live, and each of these attributes is a 64-bit integer.
            unsafe { sys::cuMemPoolSetAttribute(pool.handle, attribute, (&raw mut bytes).cast()) }
                .result()?;
        }
        Ok(pool)
    }

    fn create(ordinal: usize) -> Result<Self, DriverError> {
        let mut handle = ptr::null_mut();
        let mut properties = std::mem::MaybeUninit::<sys::CUmemPoolProps>::zeroed();
        // SAFETY: the driver wants zeros in the fields that are not set, which differ between its
        // versions. The location is its kind and then a number in all of them.
        unsafe {
            let properties = properties.as_mut_ptr();
            (&raw mut (*properties).allocType)
                .write(sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED);
            let location =
                [sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as u32, ordinal as u32];
            (&raw mut (*properties).location).cast::<[u32; 2]>().write(location);
            sys::cuMemPoolCreate(&raw mut handle, properties).result()?;
        }
        Ok(Self { handle, ordinal })
    }

    pub fn allocate(&self, stream: sys::CUstream, bytes: usize) -> Result<u64, DriverError> {
        let mut address = 0;
        // SAFETY: the pool and the stream are live.
        unsafe { sys::cuMemAllocFromPoolAsync(&raw mut address, bytes, self.handle, stream) }
            .result()
            .map(|()| address)
    }

    pub fn memory_use(&self) -> Result<MemoryUse, DriverError> {
        let read = |attribute| {
            let mut bytes = 0u64;
            // SAFETY: each of these attributes is a 64-bit integer.
            unsafe { sys::cuMemPoolGetAttribute(self.handle, attribute, (&raw mut bytes).cast()) }
                .result()
                .map(|()| bytes as usize)
        };
        Ok(MemoryUse {
            used: read(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?,
            peak: read(CU_MEMPOOL_ATTR_USED_MEM_HIGH)?,
            reserved: read(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?,
        })
    }

    pub fn trim(&self) -> Result<(), DriverError> {
        // SAFETY: the pool is live.
        unsafe { sys::cuMemPoolTrimTo(self.handle, 0) }.result()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // If this fails the context is lost, and the pool may never be empty.
        if self.trim().is_ok() {
            lock(&SPARE).push((self.ordinal, Handle(self.handle)));
        }
    }
}
