//! What the host API needs from a GPU or the simulator.

use std::sync::Arc;

use crate::{Target, compile::Compiled, host::Error, mailbox::RECORD_WORDS};

/// What a device is, and what it can take.
pub struct Properties {
    pub name: String,
    pub target: Target,
    pub shared_bytes_per_block: u64,
    pub multiprocessors: usize,
    pub is_simulator: bool,
}

/// A device with one queue, on which all work happens in the order that it was asked for.
pub trait Executor: Send + Sync {
    fn properties(&self) -> &Properties;

    /// The address of `bytes` of new memory, which is not zero bytes, aligned to 256.
    fn allocate(&self, bytes: usize) -> Result<u64, Error>;

    /// Frees an allocation once the work before has finished.
    fn free(&self, address: u64);

    fn zero(&self, address: u64, bytes: usize) -> Result<(), Error>;

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Error>;

    /// Waits for the work before, and copies.
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error>;

    fn load(&self, kernel: &Arc<Compiled>) -> Result<Box<dyn Launcher>, Error>;

    fn synchronize(&self) -> Result<(), Error>;

    /// The address at which kernels see a mailbox's fault record.
    fn record_address(&self, mailbox: usize) -> u64;

    /// Whether a kernel has filled it in.
    fn has_record(&self, mailbox: usize) -> bool;

    /// Copies and clears it, while no kernel runs.
    fn take_record(&self, mailbox: usize) -> [u64; RECORD_WORDS];

    /// How many instructions the simulator has run, counting each thread's.
    fn simulated_instructions(&self) -> u64;

    /// The driver's handle of the queue.
    fn cuda_stream(&self) -> Option<Arc<cudarc::driver::CudaStream>>;
}

/// A kernel that is loaded on a device.
pub trait Launcher: Send + Sync {
    /// Enqueues a grid of `blocks`, which is within the limits and not empty. Each gets
    /// `shared_bytes` of shared memory in all. What the simulator finds wrong is an [`Error::Fault`].
    fn launch(
        &self,
        blocks: [u32; 3],
        shared_bytes: u32,
        parameters: &mut [u8],
    ) -> Result<(), Error>;
}
