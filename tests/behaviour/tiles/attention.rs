//! A loop in which one product feeds another.

use warpweft::{
    Error, f16,
    prelude::*,
    tensor::{Tensor, TensorMut},
    tile::{Column, Tile},
};

use crate::{
    gpu,
    samples::{table, values},
};

pub const SIZE: usize = 32;

#[kernel]
pub fn attend<const M: usize, const N: usize>(
    q: Tensor<f16, 3>,
    k: Tensor<f16, 3>,
    v: Tensor<f16, 3>,
    out: TensorMut<f32, 3>,
) {
    for part in out.parts::<M, SIZE>().paired() {
        let [head, top, _] = part.corner();
        let q = q.padded().tile::<M, SIZE>([head, top, 0]);
        let mut peak = Column::fill(f32::MIN);
        let mut total = Column::fill(0.0);
        let mut sum = Tile::fill(0.0);
        for key in (0..top + M).step_by(N) {
            let mut scores = q.dot(k.padded().tile::<N, SIZE>([head, key, 0]).transpose());
            if key + N > top {
                scores = scores.map_at(|i, j, x| if key + j > top + i { f32::MIN } else { x });
            }
            let higher = scores.reduce_rows(f32::max).zip(peak, f32::max);
            let weights = (scores - higher).map(f32::exp);
            let decay = (peak - higher).map(f32::exp);
            total = total * decay + weights.sum_rows();
            sum *= decay;
            sum.mma(weights.cast::<f16>(), v.padded().tile([head, key, 0]));
            peak = higher;
        }
        part.store(sum / total);
    }
}

fn check<const M: usize, const N: usize>(grid: Grid, len: usize) -> Result<(), Error> {
    let gpu = gpu();
    let shape = [2, len, SIZE];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut random = || Vec::from_iter((0..2 * len * SIZE).map(|_| f16::from_f32(rng.f32() - 0.5)));
    let inputs = [random(), random(), random()];
    let [q, k, v] = inputs.each_ref().map(|input| gpu.upload(input).unwrap());
    let mut out = gpu.zeros(2 * len * SIZE)?;
    let call = attend::<M, N>(
        q.tensor(shape)?,
        k.tensor(shape)?,
        v.tensor(shape)?,
        out.tensor_mut(shape)?,
    );
    gpu.launch(grid, call)?;

    let [q, k, v] = inputs.map(|input| values(&input));
    let weights = table(2 * len, 2 * len, |query, key| {
        let score: f64 = (0..SIZE).map(|i| q[query * SIZE + i] * k[key * SIZE + i]).sum();
        if key <= query && key / len == query / len { score.exp() } else { 0.0 }
    });
    for (at, result) in out.to_vec()?.into_iter().enumerate() {
        let weights = &weights[at / SIZE * 2 * len..][..2 * len];
        let sum: f64 = (0..2 * len).map(|key| weights[key] * v[key * SIZE + at % SIZE]).sum();
        let expected = sum / weights.iter().sum::<f64>();
        assert!((f64::from(result) - expected).abs() < 1e-3, "{at}: {result}, not {expected}");
    }
    Ok(())
}

#[test]
fn a_causal_loop_agrees_with_f64() -> Result<(), Error> {
    check::<128, 32>(Grid::tiles(), 150)?;
    check::<64, 48>(Grid::tiles().with_blocks(1), 150)?;
    check::<16, 16>(Grid::tiles(), 21)
}
