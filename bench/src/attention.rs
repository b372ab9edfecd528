//! The `attention_*` cases.

use std::array::from_fn;

use anyhow::Result;
use warpweft::{
    Error, bf16,
    memory::{Cache, load_wide},
    prelude::*,
    tensor::{DeviceTensor, DeviceTensorMut},
};
use warpweft_kernels::{Attention, attention};

use crate::{
    case::{Case, Spec, Work},
    report::Measurement,
};

const BATCH: usize = 4;
const HEADS: usize = 16;
const TOLERANCE: f64 = 6e-3;
/// The elements of a row that one thread of the reference has.
const RUN: usize = 16;

/// Attention in f64, with no tensor core in it. These scores are too small to overflow.
#[kernel]
fn reference(
    [len, size]: [usize; 2],
    is_causal: bool,
    q: &[bf16],
    k: &[bf16],
    v: &[bf16],
    out: &mut [f64],
) {
    // A spare thread repeats the last run, since every lane must join the shuffles.
    let start = (global_idx().x * RUN).min(out.len() - RUN);
    let first = start / (len * size) * len * size + start % size;
    let query = start / size % len;
    let run =
        |all: &[bf16], start| load_wide::<_, RUN>(all, start, Cache::Normal).map(bf16::to_f64);
    let q = run(q, start);
    let mut sums = [0.0; RUN];
    let mut total = 0.0;
    for key in 0..len {
        let k = run(k, first + key * size);
        let v = run(v, first + key * size);
        let mut score = (0..RUN).fold(0.0, |sum, i| q[i].mul_add(k[i], sum));
        // The neighbouring lanes that share a row add up their parts of the score.
        for level in 0..(size / RUN).ilog2() {
            score += warp::shuffle_xor(score, 1 << level);
        }
        let weight =
            if is_causal && key > query { 0.0 } else { (score / (size as f64).sqrt()).exp() };
        sums = from_fn(|i| weight.mul_add(v[i], sums[i]));
        total += weight;
    }
    if start == global_idx().x * RUN {
        out[start..][..RUN].copy_from_slice(&sums.map(|sum| sum / total));
    }
}

impl Case<'_> {
    pub fn attention(&self, size: usize, is_causal: bool, len: usize) -> Result<Measurement> {
        self.attention_by(size, is_causal, len, |gpu, [q, k, v], out| {
            attention(gpu, Attention::default().causal(is_causal), q, k, v, out)
        })
    }

    /// Measures the attention that `launch` computes.
    pub fn attention_by(
        &self,
        size: usize,
        is_causal: bool,
        len: usize,
        launch: impl Fn(
            &Device,
            [DeviceTensor<bf16, 4>; 3],
            DeviceTensorMut<bf16, 4>,
        ) -> Result<(), Error>,
    ) -> Result<Measurement> {
        let gpu = self.gpu;
        let shape = [BATCH, HEADS, len, size];
        let count = BATCH * HEADS * len * size;
        // Two products, each of a multiplication and an addition. A causal mask halves them.
        let work = Work::Operations(if is_causal { 2.0 } else { 4.0 } * count as f64 * len as f64);
        self.measure(
            Spec {
                bytes: 4 * count * size_of::<bf16>(),
                work,
                outputs: count,
                tolerance: TOLERANCE,
            },
            || Ok([self.normal(count)?, self.normal(count)?, self.normal(count)?]),
            |[q, k, v]| {
                let mut out = gpu.zeros(count)?;
                gpu.launch(
                    Grid::cover(count / RUN),
                    reference([len, size], is_causal, q, k, v, &mut out),
                )?;
                let out = out.to_vec()?;
                Ok(Box::new(move |i| out[i]))
            },
            |gpu, [q, k, v], out| {
                let inputs = [q.tensor(shape)?, k.tensor(shape)?, v.tensor(shape)?];
                launch(gpu, inputs, out.tensor_mut(shape)?)
            },
        )
    }
}
