//! Queues and markers, which on a GPU are streams and events.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use cudarc::driver::{
    CudaGraph, CudaStream, result,
    sys::{CUevent_flags, CUgraphInstantiate_flags, CUstream, CUstreamCaptureMode},
};

use super::{enter, failed};
use crate::{
    executor::{Fused, Marker, Queue},
    host::Error,
    lock,
};

impl Queue {
    /// Makes a GPU's context current, and gives the stream's handle.
    pub(super) fn enter(&self) -> Result<CUstream, Error> {
        let stream = self.stream.as_ref().expect("a GPU's queue has a stream");
        enter(stream.context()).map(|()| stream.cu_stream())
    }

    /// Whether it is the same stream of the driver's.
    pub fn is(&self, other: &Self) -> bool {
        let handle = |queue: &Self| queue.stream.as_ref().map(|stream| stream.cu_stream());
        handle(self) == handle(other)
    }

    pub fn synchronize(&self) -> Result<(), Error> {
        self.stream
            .iter()
            .try_for_each(|stream| stream.synchronize())
            .map_err(failed("finish its work"))
    }

    /// Its end so far. A marker with a time costs more.
    pub fn mark(&self, with_time: bool) -> Result<Marker, Error> {
        let Some(stream) = &self.stream else { return Ok(Marker::Simulated(Instant::now())) };
        let flags = with_time.then_some(CUevent_flags::CU_EVENT_DEFAULT);
        stream.record_event(flags).map(Marker::Gpu).map_err(failed("record an event"))
    }

    /// Makes its later work wait for `marker`.
    pub fn hold_until(&self, marker: &Marker) -> Result<(), Error> {
        match (&self.stream, marker) {
            (Some(stream), Marker::Gpu(event)) => {
                stream.wait(event).map_err(failed("order two streams"))
            }
            _ => marker.wait(),
        }
    }
}

impl Marker {
    pub fn wait(&self) -> Result<(), Error> {
        let Self::Gpu(event) = self else { return Ok(()) };
        event.synchronize().map_err(failed("finish its work"))
    }

    pub fn is_reached(&self) -> Result<bool, Error> {
        let Self::Gpu(event) = self else { return Ok(true) };
        event.try_is_complete().map_err(failed("look at an event"))
    }

    /// The time since an `earlier` marker of the same device, or zero if that is the later one.
    pub fn since(&self, earlier: &Self) -> Result<Duration, Error> {
        match (earlier, self) {
            (Self::Gpu(start), Self::Gpu(end)) => {
                let milliseconds = start.elapsed_ms(end).map_err(failed("time its work"))?;
                Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
            }
            (Self::Simulated(start), Self::Simulated(end)) => {
                Ok(end.saturating_duration_since(*start))
            }
            _ => unreachable!("a device has one kind of marker"),
        }
    }
}

pub struct Graph(Mutex<CudaGraph>);

// SAFETY: the driver allows any thread to use a graph, and the lock lets one do so at a time.
unsafe impl Send for Graph {}
// SAFETY: as for `Send`.
unsafe impl Sync for Graph {}

impl Graph {
    /// What `enqueue` puts on a new `stream`, which nothing else uses.
    pub fn capture(
        stream: Arc<CudaStream>,
        enqueue: impl FnOnce(&Queue) -> Result<(), Error>,
    ) -> Result<Option<Self>, Error> {
        stream
            .begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)
            .map_err(failed("start a graph"))?;
        let enqueued = enqueue(&Queue { position: 0, stream: Some(stream.clone()) });
        // cudarc takes exactly one flag. This one is about allocations, and these graphs have none.
        let graph = stream
            .end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
        enqueued?;
        Ok(graph.map_err(failed("make a graph"))?.map(|graph| Self(Mutex::new(graph))))
    }
}

impl Fused for Graph {
    fn launch(&self, queue: &Queue) -> Result<(), Error> {
        let (graph, stream) = (lock(&self.0), queue.enter()?);
        // SAFETY: the graph is live, and its owner keeps its kernels and memory so.
        unsafe { result::graph::launch(graph.cu_graph_exec(), stream) }
            .map_err(failed("launch a graph"))
    }
}
