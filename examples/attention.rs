//! Causal attention with grouped heads, checked against f64.
//!
//! The kernel is in `kernels/src/attention/kernel.rs`.

use warpweft::{Error, bf16, prelude::*};
use warpweft_kernels::{Attention, attention};

const HEADS: usize = 4;
const KEY_HEADS: usize = 2;
const LEN: usize = 300;
/// The head dimension.
const SIZE: usize = 128;

fn main() -> Result<(), Error> {
    let gpu = Device::auto()?;
    let draw = |heads| {
        Vec::from_iter((0..heads * LEN * SIZE).map(|_| bf16::from_f32(4.0 * fastrand::f32() - 2.0)))
    };
    let q = draw(HEADS);
    let k = draw(KEY_HEADS);
    let v = draw(KEY_HEADS);
    let gpu_q = gpu.upload(&q)?;
    let gpu_k = gpu.upload(&k)?;
    let gpu_v = gpu.upload(&v)?;
    let mut out = gpu.zeros(q.len())?;
    let query_shape = [1, HEADS, LEN, SIZE];
    let key_shape = [1, KEY_HEADS, LEN, SIZE];
    let settings = Attention::default().causal(true);
    attention(
        &gpu,
        settings,
        gpu_q.tensor(query_shape)?,
        gpu_k.tensor(key_shape)?,
        gpu_v.tensor(key_shape)?,
        out.tensor_mut(query_shape)?,
    )?;

    let at = |all: &[bf16], row: usize, i: usize| all[row * SIZE + i].to_f64();
    for (row, actual) in out.to_vec()?.chunks(SIZE).enumerate().step_by(13) {
        // The first key of this row's head. Several heads of queries share one of keys.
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
    println!("attention over {LEN} tokens is right on {gpu}");
    Ok(())
}
