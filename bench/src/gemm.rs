//! The `gemm_bf16_*` cases.

use std::{f32::consts::TAU, thread, time::Duration};

use anyhow::{Result, ensure};
use warpweft::{
    bf16,
    prelude::*,
    tensor::{Constant, Tensor},
};
use warpweft_kernels::{GemmShape, gemm};

use crate::{
    report::Measurement,
    timing::{Batch, buffer_sets},
};

const TOLERANCE: f64 = 4e-3;
const SIDE: usize = 16;

/// The product in f64, with no tensor core in it.
#[kernel]
fn reference(shape: GemmShape, a: &[bf16], b: &[bf16], c: &mut [f64]) {
    let GemmShape { m, n, k } = shape;
    let (x, y, zero) = (thread_idx().x, thread_idx().y, Constant(bf16::ZERO));
    let mut tiles = shared::<[[[f64; SIDE + 1]; SIDE]; 2]>();
    let mut sum = 0.0;
    for depth in (0..k).step_by(SIDE) {
        tiles[0][y][x] =
            Tensor::new(a, [m, k]).clamp(zero).get([global_idx().y, depth + x]).to_f64();
        tiles[1][y][x] =
            Tensor::new(b, [n, k]).clamp(zero).get([block_idx().x * SIDE + y, depth + x]).to_f64();
        sync_block();
        sum += (0..SIDE).map(|i| tiles[0][y][i] * tiles[1][x][i]).sum::<f64>();
        sync_block();
    }
    if global_idx().y < m && global_idx().x < n {
        c[global_idx().y * n + global_idx().x] = sum;
    }
}

#[kernel]
fn poison(values: &mut [bf16]) {
    if let Some(value) = values.get_mut(global_idx().x) {
        *value = bf16::NAN;
    }
}

pub struct Operands {
    a: Buffer<bf16>,
    b: Buffer<bf16>,
    c: Buffer<bf16>,
}

impl Operands {
    pub fn random(gpu: &Device, GemmShape { m, n, k }: GemmShape) -> Result<Self> {
        let normal =
            || (-2.0 * (1.0 - fastrand::f32()).ln()).sqrt() * (TAU * fastrand::f32()).cos();
        let random = |len| gpu.upload(&Vec::from_iter((0..len).map(|_| bf16::from_f32(normal()))));
        Ok(Self { c: gpu.zeros(m * n)?, a: random(m * k)?, b: random(n * k)? })
    }

    pub fn multiply(&mut self, gpu: &Device, shape: GemmShape) -> Result<()> {
        Ok(gemm(gpu, shape, &self.a, &self.b, &mut self.c)?)
    }

    fn poison(&mut self, gpu: &Device) -> Result<()> {
        Ok(gpu.launch(Grid::cover(self.c.len()), poison(&mut self.c))?)
    }

    fn verify(&self, expected: &[f64]) -> Result<f64> {
        let differences = self
            .c
            .to_vec()?
            .into_iter()
            .zip(expected)
            .map(|(c, expected)| (c.to_f64() - expected).powi(2));
        let error = (differences.sum::<f64>()
            / expected.iter().map(|value| value * value).sum::<f64>())
        .sqrt();
        ensure!(error <= TOLERANCE, "relative error {error:.3e} exceeds {TOLERANCE}");
        Ok(error)
    }
}

pub fn measure(gpu: &Device, case: &str, shape: GemmShape, sustain: f64) -> Result<Measurement> {
    let GemmShape { m, n, k } = shape;
    let count = buffer_sets(gpu, size_of::<bf16>() * (m * k + n * k + m * n))?;
    let mut sets = (0..count).map(|_| Operands::random(gpu, shape)).collect::<Result<Vec<_>>>()?;
    let (mut expected, grid) =
        (gpu.zeros(m * n)?, Grid::new([n.div_ceil(SIDE), m.div_ceil(SIDE)], [SIDE, SIDE]));
    gpu.launch(grid, reference(shape, &sets[0].a, &sets[0].b, &mut expected))?;
    let expected = expected.to_vec()?;

    sets[0].poison(gpu)?;
    sets[0].multiply(gpu, shape)?;
    sets[0].verify(&expected)?;
    let batch = Batch::new(gpu, count, |set| sets[set].multiply(gpu, shape))?;
    sets[0].poison(gpu)?;
    let burst = batch.burst()?;
    let sustained = batch.sustained(sustain, burst)?;
    let error = sets[0].verify(&expected)?;
    // The power limiter lets go before whatever is measured next.
    thread::sleep(Duration::from_secs_f64(sustain / 4.0));

    let work = 2.0 * m as f64 * n as f64 * k as f64 / 1e6;
    Ok(Measurement {
        unit: "TFLOP/s".into(),
        error: Some(error),
        rate: Some(work / burst.median),
        sustained_time: Some(sustained),
        sustained_rate: Some(work / sustained.mean),
        ..Measurement::timed(case, burst)
    })
}
