//! Costs on the host, by the wall clock: the time to enqueue, and the time to a first result.

use std::{process::Command, time::Instant};

use anyhow::{Result, ensure};
use warpweft::prelude::*;
use warpweft_kernels::GemmShape;

use crate::{
    gemm::Operands,
    report::{Measurement, Timing},
};

const LAUNCHES: u32 = 500;
const ROUNDS: usize = 21;
const PROCESSES: usize = 3;

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &[f32], out: &mut [f32]) {
    let i = global_idx().x;
    if i < out.len() {
        out[i] = a * x[i] + y[i];
    }
}

/// What enqueues a saxpy over `len` elements.
fn saxpy_over(gpu: &Device, len: usize) -> Result<impl FnMut() -> Result<()>> {
    let (x, y, mut out) = (gpu.zeros(len)?, gpu.zeros(len)?, gpu.zeros(len)?);
    Ok(move || Ok(gpu.launch(Grid::cover(len), saxpy(2.0, &x, &y, &mut out))?))
}

fn microseconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64() * 1e6)
}

pub fn launch(gpu: &Device) -> Result<Measurement> {
    let mut enqueue = saxpy_over(gpu, 128)?;
    let round = |_| {
        gpu.sync()?;
        Ok(microseconds(|| (0..LAUNCHES).try_for_each(|_| enqueue()))? / f64::from(LAUNCHES))
    };
    // The first round compiles the kernel.
    let mut times = (0..=ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
    Ok(Measurement::timed("launch", Timing::of(times.split_off(1))))
}

/// The time from a kernel's first launch to its completion, with CUDA already up.
pub fn first_result(gpu: &Device, case: &str) -> Result<f64> {
    let timed = |launch: &mut dyn FnMut() -> Result<()>| {
        gpu.sync()?;
        microseconds(|| launch().and_then(|()| Ok(gpu.sync()?)))
    };
    if case == "compile_saxpy" {
        return timed(&mut saxpy_over(gpu, 1 << 20)?);
    }
    let shape = GemmShape { m: 4096, n: 4096, k: 4096 };
    let mut operands = Operands::random(gpu, shape)?;
    timed(&mut || operands.multiply(gpu, shape))
}

/// The same as the first kernel of a process, with the driver's cache off.
pub fn first_result_in_new_processes(case: &str) -> Result<Measurement> {
    let sample = |_| {
        let mut command = Command::new(std::env::current_exe()?);
        let output =
            command.args(["--first-result", case]).env("CUDA_CACHE_DISABLE", "1").output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    };
    Ok(Measurement::timed(case, Timing::of((0..PROCESSES).map(sample).collect::<Result<_>>()?)))
}
