//! Times launches on the device's own clock, in batches that are one graph each.

use std::{sync::Arc, thread, time::Duration};

use anyhow::{Context, Result};
use cudarc::driver::{
    CudaEvent, CudaGraph, CudaStream,
    sys::{CUdevice_attribute, CUevent_flags, CUgraphInstantiate_flags, CUstreamCaptureMode},
};
use warpweft::prelude::*;

use crate::report::Timing;

const BATCH_MICROSECONDS: f64 = 2000.0;
const IDLE: Duration = Duration::from_millis(20);
const BURST_SAMPLES: usize = 15;
const L2_MULTIPLE: usize = 4;
/// About half a millisecond of [`dawdle`].
const HEAD_START_STEPS: u32 = 100_000;

/// Keeps the device busy while the host queues work behind it.
#[kernel]
fn dawdle(steps: u32, state: &mut [u32]) {
    let mut value = state[0];
    for _ in 0..steps {
        value = value * value + 1;
    }
    state[0] = value;
}

pub fn stream(gpu: &Device) -> Result<Arc<CudaStream>> {
    gpu.cuda_stream().context("the simulator cannot be timed")
}

/// How many sets of buffers, of `bytes` each, keep a batch from running out of the L2 cache.
pub fn buffer_sets(gpu: &Device, bytes: usize) -> Result<usize> {
    let cache =
        stream(gpu)?.context().attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?;
    Ok((L2_MULTIPLE * cache as usize).div_ceil(bytes).clamp(2, 256))
}

/// Back-to-back launches over rotating buffers.
pub struct Batch {
    gpu: Device,
    stream: Arc<CudaStream>,
    graph: CudaGraph,
    launches: usize,
}

impl Batch {
    /// A batch of about 2 ms. `launch` enqueues the work on one of `sets` sets of buffers, and has
    /// already been called once, so that it compiles nothing.
    pub fn new(
        gpu: &Device,
        sets: usize,
        mut launch: impl FnMut(usize) -> Result<()>,
    ) -> Result<Self> {
        let mut capture = |launches: usize| -> Result<Self> {
            let stream = stream(gpu)?;
            stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
            let launched = (0..launches).try_for_each(|i| launch(i % sets));
            let graph = stream.end_capture(
                CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH,
            )?;
            let graph = launched.and(graph.context("nothing was launched"))?;
            graph.launch()?;
            Ok(Self { gpu: gpu.clone(), stream, graph, launches })
        };
        let once = capture(sets)?.samples(2)?.into_iter().fold(f64::INFINITY, f64::min);
        capture(sets * (BATCH_MICROSECONDS / (once * sets as f64)).ceil() as usize)
    }

    fn event(&self) -> Result<CudaEvent> {
        Ok(self.stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT))?)
    }

    fn per_launch(&self, start: &CudaEvent, end: &CudaEvent) -> Result<f64> {
        Ok(f64::from(start.elapsed_ms(end)?) * 1e3 / self.launches as f64)
    }

    pub fn samples(&self, count: usize) -> Result<Vec<f64>> {
        let mut state = self.gpu.zeros(1)?;
        let sample = |_| {
            self.gpu.sync()?;
            thread::sleep(IDLE);
            self.gpu.launch(Grid::new(1, 1), dawdle(HEAD_START_STEPS, &mut state))?;
            let start = self.event()?;
            self.graph.launch()?;
            self.per_launch(&start, &self.event()?)
        };
        (0..count).map(sample).collect()
    }

    /// Batches that each follow a rest.
    pub fn burst(&self) -> Result<Timing> {
        self.samples(BURST_SAMPLES).map(Timing::of)
    }

    /// The second half of `seconds` of batches with no rest.
    pub fn sustained(&self, seconds: f64, burst: Timing) -> Result<Timing> {
        let count =
            ((seconds * 1e6 / (burst.median * self.launches as f64)).round() as usize).max(8);
        let mut events = vec![self.event()?];
        for _ in 0..count {
            self.graph.launch()?;
            events.push(self.event()?);
        }
        let times = events[count / 2..].windows(2).map(|pair| self.per_launch(&pair[0], &pair[1]));
        times.collect::<Result<_>>().map(Timing::of)
    }
}
