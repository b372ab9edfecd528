//! A GPU, through the CUDA driver.
//!
//! Modules and launches go through cudarc's raw bindings, since its safe ones lose the compiler's
//! log. Memory is allocated and freed in stream order, so a buffer can be dropped while it is in
//! use.

pub mod cards;
mod function;
mod maps;
mod module;
mod pool;
mod queue;

use std::{
    ffi::CStr,
    ptr::NonNull,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use cudarc::driver::{
    CudaContext, DriverError, result,
    sys::{self, CUresult},
};

use self::{function::Function, pool::Pool, queue::Graph};
use crate::{
    Target,
    compile::Compiled,
    executor::{Command, Executor, Fused, Launcher, MemoryUse, Properties, Queue},
    host::Error,
    lock,
    mailbox::{MAILBOXES, RECORD_TAG, RECORD_WORDS},
};

/// Held while capturing, and while waiting for a whole context, since the driver fails both if they
/// meet.
pub static CAPTURE: Mutex<()> = Mutex::new(());

type Records = [[AtomicU64; RECORD_WORDS]; MAILBOXES];

/// Its owner waits for all its work before dropping it.
pub struct Gpu {
    pool: Pool,
    context: Arc<CudaContext>,
    properties: Properties,
    /// Page-locked host memory, which kernels see at the same address.
    records: NonNull<Records>,
}

// SAFETY: the records are only reached through their atomics, and the driver's handles work from
// any thread.
unsafe impl Send for Gpu {}
// SAFETY: as for `Send`.
unsafe impl Sync for Gpu {}

/// Says what the driver was asked to do when it failed.
pub fn failed(action: &'static str) -> impl Fn(DriverError) -> Error {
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

/// The same for an allocation of so many `bytes`.
fn failed_to_allocate(bytes: usize) -> impl Fn(DriverError) -> Error {
    move |error| match error.0 {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory { bytes: bytes as u128 },
        _ => failed("allocate memory")(error),
    }
}

fn enter(context: &CudaContext) -> Result<(), Error> {
    context.bind_to_thread().map_err(failed("select the GPU"))
}

/// Zeros that kernels see at the same address.
fn allocate_pinned(context: &CudaContext, bytes: usize) -> Result<NonNull<[u8]>, Error> {
    enter(context)?;
    // SAFETY: the context is current, and a pointer that the driver gives is to so many bytes.
    unsafe {
        let start = result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP)
            .map_err(failed_to_allocate(bytes))?
            .cast::<u8>();
        start.write_bytes(0, bytes);
        Ok(NonNull::slice_from_raw_parts(NonNull::new_unchecked(start), bytes))
    }
}

impl Gpu {
    /// Kernels are compiled for `older` if that is given, and otherwise for the card itself.
    pub fn open(ordinal: usize, older: Option<Target>) -> Result<Self, Error> {
        let properties = cards::usable(ordinal, older)?;
        Self::new(CudaContext::new(ordinal).map_err(failed("open the GPU"))?, properties)
    }

    pub fn new(context: Arc<CudaContext>, properties: Properties) -> Result<Self, Error> {
        enter(&context)?;
        let pool = Pool::new(context.ordinal(), properties.memory_bytes)
            .map_err(failed("set up a memory pool"))?;
        let records = allocate_pinned(&context, size_of::<Records>())?.cast();
        Ok(Self { pool, context, properties, records })
    }

    fn records(&self) -> &Records {
        // SAFETY: it was initialised in `new`, and is freed only in `drop`.
        unsafe { self.records.as_ref() }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: no kernel is left to write to it.
        unsafe {
            self.free_pinned(NonNull::slice_from_raw_parts(
                self.records.cast(),
                size_of::<Records>(),
            ))
        }
    }
}

impl Executor for Gpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn new_queue(&self, position: usize) -> Result<Queue, Error> {
        // cudarc waits for the context when it makes the first.
        let _apart = lock(&CAPTURE);
        Ok(Queue {
            position,
            stream: Some(self.context.new_stream().map_err(failed("create a stream"))?),
        })
    }

    fn allocate(&self, queue: &Queue, bytes: usize) -> Result<u64, Error> {
        self.pool.allocate(queue.enter()?, bytes).map_err(failed_to_allocate(bytes))
    }

    fn free(&self, queue: &Queue, address: u64) {
        // If this fails the context is lost, which the next call that can report an error will.
        if let Ok(stream) = queue.enter() {
            // SAFETY: the address is from `allocate`, and all work that uses it is earlier on the
            // stream.
            _ = unsafe { result::free_async(address, stream) };
        }
    }

    fn memory_use(&self) -> Result<MemoryUse, Error> {
        enter(&self.context)?;
        self.pool.memory_use().map_err(failed("describe its memory pool"))
    }

    fn trim(&self) -> Result<(), Error> {
        enter(&self.context)?;
        self.pool.trim().map_err(failed("trim its memory pool"))
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<NonNull<[u8]>, Error> {
        allocate_pinned(&self.context, bytes)
    }

    unsafe fn free_pinned(&self, memory: NonNull<[u8]>) {
        if enter(&self.context).is_ok() {
            // SAFETY: the caller's promise.
            _ = unsafe { result::free_host(memory.as_ptr().cast()) };
        }
    }

    fn enqueue(&self, queue: &Queue, command: &Command) -> Result<(), Error> {
        match *command {
            Command::Launch { ref kernel, blocks, shared_bytes, ref parameters } => {
                kernel.launch(queue, blocks, shared_bytes, parameters)
            }
            Command::Set { address, bits, unit, count } => {
                let stream = queue.enter()?;
                // SAFETY: the range is inside a live allocation, and aligned to the unit.
                let status = unsafe {
                    match unit {
                        1 => sys::cuMemsetD8Async(address, bits as u8, count, stream),
                        2 => sys::cuMemsetD16Async(address, bits as u16, count, stream),
                        _ => sys::cuMemsetD32Async(address, bits, count, stream),
                    }
                };
                status.result().map_err(failed("fill memory"))
            }
            Command::Copy { to, from, bytes } => {
                // SAFETY: both ranges are inside live allocations, and apart.
                unsafe { result::memcpy_dtod_async(to, from, bytes, queue.enter()?) }
                    .map_err(failed("copy on the GPU"))
            }
        }
    }

    unsafe fn start_write(&self, queue: &Queue, address: u64, bytes: &[u8]) -> Result<(), Error> {
        // SAFETY: the range is inside a live allocation, and the caller keeps `bytes`.
        unsafe { result::memcpy_htod_async(address, bytes, queue.enter()?) }
            .map_err(failed("copy to the GPU"))
    }

    unsafe fn start_read(
        &self,
        queue: &Queue,
        address: u64,
        bytes: &mut [u8],
    ) -> Result<(), Error> {
        // SAFETY: as for `start_write`.
        unsafe { result::memcpy_dtoh_async(bytes, address, queue.enter()?) }
            .map_err(failed("copy from the GPU"))
    }

    fn load(&self, kernel: &Arc<Compiled>) -> Result<Arc<dyn Launcher>, Error> {
        Ok(Arc::new(Function::load(&self.context, kernel)?))
    }

    fn fuse(&self, commands: &[Command]) -> Result<Option<Box<dyn Fused>>, Error> {
        let _apart = lock(&CAPTURE);
        let stream = self.context.new_stream().map_err(failed("create a stream"))?;
        let graph = Graph::capture(stream, |queue| {
            commands.iter().try_for_each(|command| self.enqueue(queue, command))
        })?;
        Ok(graph.map(|graph| Box::new(graph) as _))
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
}
