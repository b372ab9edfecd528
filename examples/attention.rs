//! Causal attention with grouped heads, checked against f64. It needs sm_90, or the simulator.
//!
//! The kernel is in `kernels/src/attention/kernel.rs`.

use warpweft::{Error, bf16, prelude::*};
use warpweft_kernels::{Attention, attention};

const HEADS: usize = 4;
const KEY_HEADS: usize = 2;
const LEN: usize = 300;
const SIZE: usize = 128;

fn main() -> Result<(), Error> {
    let gpu = Device::auto()?;
    let draw = |heads| {
        Vec::from_iter((0..heads * LEN * SIZE).map(|_| bf16::from_f32(4.0 * fastrand::f32() - 2.0)))
    };
    let (q, k, v) = (draw(HEADS), draw(KEY_HEADS), draw(KEY_HEADS));
    let (on_q, on_k, on_v, mut out) =
        (gpu.upload(&q)?, gpu.upload(&k)?, gpu.upload(&v)?, gpu.zeros(q.len())?);
    let (of_queries, of_keys) = ([1, HEADS, LEN, SIZE], [1, KEY_HEADS, LEN, SIZE]);
    let settings = Attention::default().causal(true);
    attention(
        &gpu,
        settings,
        on_q.tensor(of_queries)?,
        on_k.tensor(of_keys)?,
        on_v.tensor(of_keys)?,
        out.tensor_mut(of_queries)?,
    )?;

    let at = |all: &[bf16], row: usize, i: usize| all[row * SIZE + i].to_f64();
    for (row, actual) in out.to_vec()?.chunks(SIZE).enumerate().step_by(13) {
        let first = row / LEN / (HEADS / KEY_HEADS) * LEN;
        let score = |key| {
            (0..SIZE).map(|i| at(&q, row, i) * at(&k, key, i)).sum::<f64>() / (SIZE as f64).sqrt()
        };
        let weights = Vec::from_iter((first..=first + row % LEN).map(|key| score(key).exp()));
        for (i, actual) in actual.iter().enumerate() {
            let sum: f64 =
                (first..).zip(&weights).map(|(key, weight)| weight * at(&v, key, i)).sum();
            assert!((actual.to_f64() - sum / weights.iter().sum::<f64>()).abs() < 0.02);
        }
    }
    println!("attention over {LEN} places is right on {gpu}");
    Ok(())
}
