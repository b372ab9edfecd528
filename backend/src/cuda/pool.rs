//! A pool of the driver's, which allocates and frees in stream order.

use std::ptr;

use cudarc::driver::{
    DriverError,
    sys::{self, CUmemPool_attribute::*},
};

use crate::executor::MemoryUse;

/// The share of the card's memory that is kept past a wait. Without any, each scratch buffer would
/// take half a millisecond to map again.
const KEPT_SHARE: usize = 16;

/// It is a device's own, so that its settings and figures are apart from other libraries'. Its
/// methods need the context to be current.
pub struct Pool(sys::CUmemoryPool);

impl Pool {
    pub fn new(ordinal: usize, memory_bytes: usize) -> Result<Self, DriverError> {
        let (mut pool, mut kept) = (ptr::null_mut(), (memory_bytes / KEPT_SHARE) as u64);
        let mut properties = std::mem::MaybeUninit::<sys::CUmemPoolProps>::zeroed();
        // SAFETY: the driver wants zeros in the fields that are not set, which differ between its
        // versions. The location is its kind and then a number in all of them, and the attribute is
        // a 64-bit integer.
        unsafe {
            let properties = properties.as_mut_ptr();
            (&raw mut (*properties).allocType)
                .write(sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED);
            let location =
                [sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as u32, ordinal as u32];
            (&raw mut (*properties).location).cast::<[u32; 2]>().write(location);
            sys::cuMemPoolCreate(&raw mut pool, properties).result()?;
            let pool = Self(pool);
            sys::cuMemPoolSetAttribute(
                pool.0,
                CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                (&raw mut kept).cast(),
            )
            .result()?;
            Ok(pool)
        }
    }

    pub fn allocate(&self, stream: sys::CUstream, bytes: usize) -> Result<u64, DriverError> {
        let mut address = 0;
        // SAFETY: the pool and the stream are live.
        unsafe { sys::cuMemAllocFromPoolAsync(&raw mut address, bytes, self.0, stream) }
            .result()
            .map(|()| address)
    }

    pub fn memory_use(&self) -> Result<MemoryUse, DriverError> {
        let read = |attribute| {
            let mut bytes = 0u64;
            // SAFETY: each of these attributes is a 64-bit integer.
            unsafe { sys::cuMemPoolGetAttribute(self.0, attribute, (&raw mut bytes).cast()) }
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
        unsafe { sys::cuMemPoolTrimTo(self.0, 0) }.result()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: the pool is live, and the driver keeps it until its last allocation has been
        // freed.
        _ = unsafe { sys::cuMemPoolDestroy(self.0) };
    }
}
