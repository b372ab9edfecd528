//! The memory that slices are parts of.

use std::{
    any::TypeId,
    sync::{Arc, Mutex, OnceLock, atomic::AtomicUsize},
};

use half::{bf16, f16};
use warpweft_core::ir::Scalar;

use super::{Device, Error, callers::Writer, timeline::Uses};
use crate::{executor::Queue, lock};

pub(super) type Home = Arc<Allocation>;

pub(super) struct Allocation {
    /// A handle for its first queue.
    pub device: Device,
    pub address: u64,
    pub bytes: usize,
    /// Whether it lives as long as this does. If not, it is another library's or the host's.
    pub is_pooled: bool,
    /// The kind of its elements, if they are floats.
    pub float: Option<Scalar>,
    pub writer: Writer,
    pub uses: Mutex<Uses>,
    /// How many captures that have not ended write to it.
    pub open_captures: AtomicUsize,
    /// The other library's queue that will free it.
    pub owner: OnceLock<Queue>,
}

pub(super) fn float_kind<T: 'static>() -> Option<Scalar> {
    let kinds = [
        (TypeId::of::<f16>(), Scalar::F16),
        (TypeId::of::<bf16>(), Scalar::BF16),
        (TypeId::of::<f32>(), Scalar::F32),
        (TypeId::of::<f64>(), Scalar::F64),
    ];
    kinds.into_iter().find(|(ty, _)| *ty == TypeId::of::<T>()).map(|(_, kind)| kind)
}

impl Allocation {
    fn new(
        device: &Device,
        address: u64,
        bytes: usize,
        is_pooled: bool,
        float: Option<Scalar>,
    ) -> Result<Home, Error> {
        let (writer, uses, open_captures, owner) = Default::default();
        let home = Arc::new(Self {
            device: device.on_first_queue(),
            address,
            bytes,
            is_pooled,
            float,
            writer,
            uses,
            open_captures,
            owner,
        });
        home.settle_on(device.queue()).map(|()| home)
    }

    pub fn pooled(device: &Device, bytes: usize, float: Option<Scalar>) -> Result<Home, Error> {
        let address =
            if bytes == 0 { 0 } else { device.executor().allocate(device.queue(), bytes)? };
        Self::new(device, address, bytes, true, float)
    }

    /// Memory of someone else's, which is ready for work on `device`'s queue.
    pub fn borrowed<T: 'static>(device: &Device, address: u64, len: usize) -> Result<Home, Error> {
        Self::new(device, address, len * size_of::<T>(), false, float_kind::<T>())
    }

    /// Puts all work on it so far before `queue`'s next, and that before all later work on it.
    pub fn settle_on(&self, queue: &Queue) -> Result<(), Error> {
        if self.bytes == 0 {
            return Ok(());
        }
        self.device.timeline().order(
            queue.position,
            &mut lock(&self.uses),
            self.address..self.address + self.bytes as u64,
            true,
        )
    }

    /// The same for the queue that wrote last, which it gives.
    pub fn settle(&self) -> Result<Arc<Queue>, Error> {
        let queue = self.last_writer();
        self.settle_on(&queue).map(|()| queue)
    }

    pub fn last_writer(&self) -> Arc<Queue> {
        self.device.timeline().queue(lock(&self.uses).last_writer())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // If the queues cannot be ordered the context is lost, which the next call that can report
        // an error will.
        if self.is_pooled
            && self.bytes > 0
            && let Ok(queue) = self.settle()
        {
            self.device.executor().free(&queue, self.address);
        }
    }
}
