//! A GPU, through the CUDA driver.
//!
//! Modules and launches go through cudarc's raw bindings, since its safe ones lose the compiler's
//! log. Memory is allocated and freed in stream order, so a buffer can be dropped while it is in use.

mod function;
mod maps;
mod module;

use std::{
    ffi::CStr,
    ptr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use cudarc::driver::{
    CudaContext, CudaStream, DriverError, result,
    sys::{self, CUdevice_attribute, CUresult},
};

use self::function::Function;
use crate::{
    Target,
    compile::Compiled,
    executor::{Executor, Launcher, Properties},
    host::Error,
    mailbox::{MAILBOXES, RECORD_TAG, RECORD_WORDS},
};

/// The oldest driver that we support: CUDA 12.0.
const LEAST_DRIVER: i32 = 12_000;

type Records = [[AtomicU64; RECORD_WORDS]; MAILBOXES];

pub struct Gpu {
    stream: Arc<CudaStream>,
    properties: Properties,
    /// Page-locked host memory, which kernels see at the same address.
    records: ptr::NonNull<Records>,
}

// SAFETY: the records are only reached through their atomics, and live until the `Gpu` is dropped.
unsafe impl Send for Gpu {}
// SAFETY: as for `Send`.
unsafe impl Sync for Gpu {}

/// Says what the driver was asked to do when it failed.
fn failed(action: &'static str) -> impl Fn(DriverError) -> Error {
    move |error| {
        let text = |text: Result<&CStr, _>| {
            text.map(|text| text.to_string_lossy().into_owned()).unwrap_or_default()
        };
        Error::Driver {
            action,
            message: format!("{} ({})", text(error.error_string()), text(error.error_name())),
        }
    }
}

impl Gpu {
    /// Kernels are compiled for `older` if that is given, and otherwise for the card itself.
    pub fn open(ordinal: usize, older: Option<Target>) -> Result<Self, Error> {
        // SAFETY: this loads the system's driver library, which has no preconditions.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::NoDriver);
        }
        let count = match CudaContext::device_count() {
            Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => 0,
            // The toolkit's stand-in for the driver, which is there to be linked against.
            Err(DriverError(CUresult::CUDA_ERROR_STUB_LIBRARY)) => return Err(Error::NoDriver),
            count => count.map_err(failed("start"))? as usize,
        };
        if ordinal >= count {
            return Err(Error::NoSuchGpu { ordinal, count });
        }
        let mut version = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&raw mut version) }
            .result()
            .map_err(failed("tell its version"))?;
        if version < LEAST_DRIVER {
            let reason = format!(
                "its driver is for CUDA {}, and 12 is needed; update the driver",
                version / 1000
            );
            return Err(Error::UnsupportedGpu { ordinal, reason });
        }

        let context = CudaContext::new(ordinal).map_err(failed("open the GPU"))?;
        let describe = || {
            let (major, minor) = context.compute_capability()?;
            let shared = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
            Ok(Properties {
                name: context.name()?,
                target: Target::with_driver((10 * major + minor) as u32, version as u32),
                shared_bytes_per_block: context.attribute(shared)? as u64,
                multiprocessors: context
                    .attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
                    as usize,
                is_simulator: false,
            })
        };
        let mut properties = describe().map_err(failed("describe the GPU"))?;
        let least = older.unwrap_or(Target::BASELINE);
        if properties.target.capability < least.capability {
            let reason = format!("it is {}, and {least} or later is needed", properties.target);
            return Err(Error::UnsupportedGpu { ordinal, reason });
        }
        properties.target.capability = older.unwrap_or(properties.target).capability;
        // SAFETY: we make no `CudaSlice` in this context, so there is nothing for it to track.
        unsafe { context.disable_event_tracking() };
        let stream = context.new_stream().map_err(failed("create a stream"))?;
        keep_freed_memory(&context).map_err(failed("set up the memory pool"))?;
        // SAFETY: the context is current, and the memory is initialised before anything reads it.
        let records = unsafe {
            let records = result::malloc_host(size_of::<Records>(), sys::CU_MEMHOSTALLOC_DEVICEMAP);
            let records = records.map_err(failed("allocate host memory"))?.cast::<Records>();
            records.write_bytes(0, 1);
            ptr::NonNull::new_unchecked(records)
        };
        Ok(Self { stream, properties, records })
    }

    fn records(&self) -> &Records {
        // SAFETY: it was initialised in `open`, and is freed only in `drop`.
        unsafe { self.records.as_ref() }
    }
}

/// The most freed memory that the driver's pool keeps past a wait. Without any, each scratch buffer
/// would take half a millisecond to map again.
const KEPT_BYTES: u64 = 256 << 20;

fn keep_freed_memory(context: &CudaContext) -> Result<(), DriverError> {
    let (mut pool, mut bytes) = (ptr::null_mut(), 0u64);
    let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    // SAFETY: the device is open, and the attribute is a 64-bit integer.
    unsafe {
        sys::cuDeviceGetMemPool(&raw mut pool, context.cu_device()).result()?;
        sys::cuMemPoolGetAttribute(pool, threshold, (&raw mut bytes).cast()).result()?;
        bytes = bytes.max(KEPT_BYTES);
        sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut bytes).cast()).result()
    }
}

/// Makes the stream's context current, and gives the stream's handle.
fn enter(stream: &CudaStream) -> Result<sys::CUstream, Error> {
    stream.context().bind_to_thread().map_err(failed("select the GPU"))?;
    Ok(stream.cu_stream())
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if self.stream.synchronize().is_ok() {
            // SAFETY: it came from `malloc_host`, and no kernel is left to write to it.
            _ = unsafe { result::free_host(self.records.as_ptr().cast()) };
        }
    }
}

impl Executor for Gpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, bytes: usize) -> Result<u64, Error> {
        // SAFETY: the stream is live, and every caller initialises the memory.
        unsafe { result::malloc_async(enter(&self.stream)?, bytes) }.map_err(|error| {
            match error.0 {
                CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory { bytes: bytes as u128 },
                _ => failed("allocate memory")(error),
            }
        })
    }

    fn free(&self, address: u64) {
        // If this fails the context is lost, which the next call that can report an error will.
        if let Ok(stream) = enter(&self.stream) {
            // SAFETY: the address is from `allocate`, and all work that uses it is earlier on the stream.
            _ = unsafe { result::free_async(address, stream) };
        }
    }

    fn zero(&self, address: u64, bytes: usize) -> Result<(), Error> {
        // SAFETY: the range is inside a live allocation.
        unsafe { result::memset_d8_async(address, 0, bytes, enter(&self.stream)?) }
            .map_err(failed("clear memory"))
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        // SAFETY: the range is inside a live allocation, and `bytes` outlives the wait below.
        unsafe { result::memcpy_htod_async(address, bytes, enter(&self.stream)?) }
            .map_err(failed("copy to the GPU"))?;
        self.synchronize()
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        // SAFETY: as for `write`.
        unsafe { result::memcpy_dtoh_async(bytes, address, enter(&self.stream)?) }
            .map_err(failed("copy from the GPU"))?;
        self.synchronize()
    }

    fn load(&self, kernel: &Arc<Compiled>) -> Result<Box<dyn Launcher>, Error> {
        Ok(Box::new(Function::load(&self.stream, kernel)?))
    }

    fn synchronize(&self) -> Result<(), Error> {
        self.stream.synchronize().map_err(failed("finish its work"))
    }

    fn record_address(&self, mailbox: usize) -> u64 {
        self.records()[mailbox].as_ptr() as u64
    }

    fn has_record(&self, mailbox: usize) -> bool {
        self.records()[mailbox][RECORD_TAG].load(Ordering::Acquire) != 0
    }

    fn take_record(&self, mailbox: usize) -> [u64; RECORD_WORDS] {
        self.records()[mailbox].each_ref().map(|word| word.swap(0, Ordering::AcqRel))
    }

    fn simulated_instructions(&self) -> u64 {
        0
    }

    fn cuda_stream(&self) -> Option<Arc<CudaStream>> {
        Some(self.stream.clone())
    }
}
