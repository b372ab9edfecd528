//! A GPU, through the CUDA driver.
//!
//! Modules and launches go through cudarc's raw bindings, since its safe ones lose the compiler's
//! log. Memory is allocated and freed in stream order, so a buffer can be dropped while it is in use.

use std::{
    ffi::{CStr, CString, c_void},
    ptr,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use cudarc::driver::{
    CudaContext, CudaStream, DriverError, result,
    sys::{self, CUdevice_attribute, CUjit_option, CUresult},
};

use crate::{
    Target,
    compile::Compiled,
    executor::{Executor, Launcher, Properties},
    host::Error,
    mailbox::{MAILBOXES, RECORD_TAG, RECORD_WORDS},
    ptx,
};

/// The oldest driver that we support: CUDA 12.0.
const LEAST_DRIVER: i32 = 12_000;

const LOG_BYTES: usize = 16 << 10;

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
        let listing = &kernel.listing;
        let module = Module::load(&self.stream, &listing.name, &kernel.ptx)?;
        let name =
            CString::new(ptx::entry_name(&listing.name)).expect("an entry's name is an identifier");
        // SAFETY: the module is loaded.
        let function = unsafe { result::module::get_function(module.handle, name) }
            .map_err(failed("find the kernel"))?;
        let (block_shape, reserved_bytes) = (listing.block_shape, Mutex::new(0));
        let starts_early = listing.awaits_earlier_launch();
        Ok(Box::new(Function { module, function, block_shape, starts_early, reserved_bytes }))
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

struct Module {
    stream: Arc<CudaStream>,
    handle: sys::CUmodule,
}

impl Module {
    fn load(stream: &Arc<CudaStream>, kernel: &str, ptx: &str) -> Result<Self, Error> {
        enter(stream)?;
        let mut ptx = ptx.to_owned(); // TEMPORARY
        for rule in std::env::var("PTX_SUB").unwrap_or_default().split(',').filter_map(|rule| rule.split_once('=')) { ptx = ptx.replace(rule.0, rule.1); }
        let (text, mut log) =
            (CString::new(ptx).expect("our PTX has no NUL"), vec![0u8; LOG_BYTES]);
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values =
            [log.as_mut_ptr().cast::<c_void>(), ptr::without_provenance_mut(LOG_BYTES - 1)];
        let mut handle = ptr::null_mut();
        // SAFETY: the text ends in a NUL, there are two options, and the log is as long as we say.
        let status = unsafe {
            sys::cuModuleLoadDataEx(
                &raw mut handle,
                text.as_ptr().cast(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        };
        status.result().map(|()| Self { stream: stream.clone(), handle }).map_err(|error| {
            Error::ModuleRefused {
                kernel: kernel.to_owned(),
                cause: failed("compile it")(error).to_string(),
                log: CStr::from_bytes_until_nul(&log)
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned(),
            }
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if self.stream.synchronize().is_ok() {
            // SAFETY: the module is loaded, and none of its launches is left.
            _ = unsafe { result::module::unload(self.handle) };
        }
    }
}

struct Function {
    module: Module,
    function: sys::CUfunction,
    block_shape: [u32; 3],
    starts_early: bool,
    /// The most shared memory that a launch has asked for. Reserving all of the card's would leave none
    /// for `compute-sanitizer`.
    reserved_bytes: Mutex<u32>,
}

impl Function {
    fn reserve(&self, shared_bytes: u32) -> Result<(), Error> {
        // Every kernel may have this much.
        if shared_bytes <= 48 << 10 {
            return Ok(());
        }
        let mut reserved = self.reserved_bytes.lock().unwrap_or_else(PoisonError::into_inner);
        if shared_bytes > *reserved {
            let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function's module is loaded.
            unsafe {
                result::function::set_function_attribute(self.function, limit, shared_bytes as i32)
            }
            .map_err(failed("reserve shared memory"))?;
            *reserved = shared_bytes;
        }
        Ok(())
    }
}

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for Function {}
// SAFETY: as for `Send`.
unsafe impl Sync for Function {}

impl Launcher for Function {
    fn launch(
        &self,
        [x, y, z]: [u32; 3],
        shared_bytes: u32,
        parameters: &mut [u8],
    ) -> Result<(), Error> {
        let (stream, [width, height, depth]) = (enter(&self.module.stream)?, self.block_shape);
        self.reserve(shared_bytes)?;
        let (mut size, key) =
            (parameters.len(), |key: u32| ptr::without_provenance_mut::<c_void>(key as usize));
        let mut extra = [
            key(sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT),
            parameters.as_mut_ptr().cast(),
            key(sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT),
            (&raw mut size).cast(),
            key(sys::CU_LAUNCH_PARAM_END_AS_INT),
        ];
        let extra = if parameters.is_empty() { ptr::null_mut() } else { extra.as_mut_ptr() };
        let mut early = sys::CUlaunchAttribute {
            id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
        };
        let config = sys::CUlaunchConfig {
            gridDimX: x,
            gridDimY: y,
            gridDimZ: z,
            blockDimX: width,
            blockDimY: height,
            blockDimZ: depth,
            sharedMemBytes: shared_bytes,
            hStream: stream,
            attrs: &raw mut early,
            numAttrs: self.starts_early.into(),
        };
        // SAFETY: the parameters have the kernel's layout, and the driver copies them before it returns.
        // The kernel checks its accesses against the lengths among them.
        unsafe { sys::cuLaunchKernelEx(&raw const config, self.function, ptr::null_mut(), extra) }
        .result()
        .map_err(failed("launch the kernel"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Without `WARPWEFT_DEVICE=cuda` there may be no driver, and then that must be what it says.
    #[test]
    fn a_refused_module_carries_the_drivers_log() {
        let needs_gpu =
            std::env::var("WARPWEFT_DEVICE").is_ok_and(|device| device.starts_with("cuda"));
        let gpu = match Gpu::open(0, None) {
            Err(error) if !needs_gpu => {
                return assert!(
                    matches!(error, Error::NoDriver | Error::NoSuchGpu { .. }),
                    "{error}"
                );
            }
            gpu => gpu.unwrap(),
        };
        let ptx =
            ".version 7.0\n.target sm_80\n.address_size 64\n.entry broken() { no_such_thing.b32; }";
        let error = Module::load(&gpu.stream, "broken", ptx).err().unwrap().to_string();
        assert!(error.contains("`broken`") && error.contains("no_such_thing"), "{error}");
    }
}
