//! Runs a [`Listing`](crate::ptx::Listing) on the CPU, so that tests need no GPU.
//!
//! Each instruction is interpreted for a warp at a time. A cluster's warps take turns at its barriers,
//! and whenever one polls an atomic. Runs are deterministic.

mod access;
mod arithmetic;
mod bulk;
mod checks;
mod cluster;
mod execute;
mod fragments;
mod grid;
mod memory;
mod ordering;
mod phases;
mod products;
mod races;
mod settings;
mod warp;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use warpweft_core::error::CompileError;

use self::memory::GlobalMemory;
pub use self::settings::Simulation;
use crate::{
    compile::Compiled,
    executor::{Executor, Launcher, Properties},
    host::Error,
    mailbox::{MAILBOXES, RECORD_TAG, RECORD_WORDS},
    ptx::Step,
    target::{CARDS, Target},
};

pub const PARTIAL_WARP: &str = "only some lanes of the warp reach this, which needs all 32";

struct State {
    memory: GlobalMemory,
    instructions: u64,
    settings: Simulation,
}

pub struct Simulator {
    properties: Properties,
    state: Arc<Mutex<State>>,
    records: u64,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Simulator {
    /// A simulator for a card of this target, if it is among the [`CARDS`].
    pub fn new(target: Target, settings: Simulation) -> Option<Self> {
        let (_, shared_kib) = CARDS.into_iter().find(|(card, _)| *card == target.capability)?;
        let name = "simulator".to_owned();
        let properties = Properties {
            name,
            target,
            shared_bytes_per_block: shared_kib << 10,
            // So few that a persistent kernel goes round its loop in a small test.
            multiprocessors: 4,
            is_simulator: true,
        };
        let mut memory = GlobalMemory::default();
        let records = memory.allocate(8 * RECORD_WORDS * MAILBOXES)?;
        Some(Self {
            properties,
            state: Arc::new(Mutex::new(State { memory, instructions: 0, settings })),
            records,
        })
    }

    fn with_bytes<T>(&self, address: u64, len: usize, access: impl FnOnce(&mut [u8]) -> T) -> T {
        access(
            lock(&self.state)
                .memory
                .bytes(address, len)
                .expect("the host stays inside its allocations"),
        )
    }
}

impl Executor for Simulator {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, bytes: usize) -> Result<u64, Error> {
        lock(&self.state).memory.allocate(bytes).ok_or(Error::OutOfMemory { bytes: bytes as u128 })
    }

    fn free(&self, address: u64) {
        lock(&self.state).memory.free(address);
    }

    fn zero(&self, address: u64, bytes: usize) -> Result<(), Error> {
        // Pages that are only read stay unmapped, so a huge buffer costs what a kernel touches.
        let clear = |page: &mut [u8]| page.iter().any(|&byte| byte != 0).then(|| page.fill(0));
        self.with_bytes(address, bytes, |bytes| {
            bytes.chunks_mut(4096).for_each(|page| _ = clear(page))
        });
        Ok(())
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        self.with_bytes(address, bytes.len(), |target| target.copy_from_slice(bytes));
        Ok(())
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        self.with_bytes(address, bytes.len(), |source| bytes.copy_from_slice(source));
        Ok(())
    }

    fn load(&self, kernel: &Arc<Compiled>) -> Result<Box<dyn Launcher>, Error> {
        let listing = &kernel.listing;
        if let Some(step) =
            listing.steps.iter().position(|step| matches!(step, Step::Inline { .. }))
        {
            let message = "the simulator cannot run inline PTX; launch this kernel on a GPU";
            return Err(CompileError::at(listing.traces[&step].clone(), message).into());
        }
        Ok(Box::new(Loaded { kernel: kernel.clone(), state: self.state.clone() }))
    }

    fn synchronize(&self) -> Result<(), Error> {
        Ok(())
    }

    fn record_address(&self, mailbox: usize) -> u64 {
        self.records + (8 * RECORD_WORDS * mailbox) as u64
    }

    fn has_record(&self, mailbox: usize) -> bool {
        self.with_bytes(self.record_address(mailbox) + 8 * RECORD_TAG as u64, 8, |tag| {
            *tag != [0; 8]
        })
    }

    fn take_record(&self, mailbox: usize) -> [u64; RECORD_WORDS] {
        self.with_bytes(self.record_address(mailbox), 8 * RECORD_WORDS, |bytes| {
            let record = bytemuck::pod_read_unaligned(bytes);
            bytes.fill(0);
            record
        })
    }

    fn simulated_instructions(&self) -> u64 {
        lock(&self.state).instructions
    }

    fn cuda_stream(&self) -> Option<Arc<cudarc::driver::CudaStream>> {
        None
    }
}

struct Loaded {
    kernel: Arc<Compiled>,
    state: Arc<Mutex<State>>,
}

impl Launcher for Loaded {
    fn launch(
        &self,
        blocks: [u32; 3],
        shared_bytes: u32,
        parameters: &mut [u8],
    ) -> Result<(), Error> {
        let state = &mut *lock(&self.state);
        grid::run_grid(&self.kernel.listing, (blocks, shared_bytes), parameters, state)
    }
}
