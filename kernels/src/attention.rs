//! Attention's forward pass on sm_90, in the manner of Shah et al.'s FlashAttention-3.
//!
//! A warpgroup keeps 64 rows of the result while it goes through the keys. It computes one step's softmax while
//! the tensor cores add the last step's values, and start on the other warpgroups' scores.

use std::f32::consts::LOG2_E;

use warpweft::{
    Error, Half, block_idx_in_cluster, cluster_count, cluster_dim, cluster_rank,
    math::approx::{exp2, recip},
    matrix::{A, Accumulator, Matrix, Warpgroup},
    pipeline::{Multicast, cluster_pipeline, pipeline, specialize},
    prelude::*,
    tensor::{Constant, DeviceTensor, DeviceTensorMut, SharedTile, Tensor, TensorMut},
    warpgroup::start_product,
};

use crate::repack::with_aligned_rows;

/// The keys in a step.
const KEYS: usize = 128;

/// The settings of [`attention`]. By default each query sees every key.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Attention {
    is_causal: bool,
    scale: Option<f32>,
}

impl Attention {
    /// Whether a query sees only the keys up to its own place. The last query's place is the last key's, and one
    /// that sees no key gives zeros.
    pub fn causal(self, is_causal: bool) -> Self {
        Self { is_causal, ..self }
    }

    /// What the scores are multiplied by, which must be positive. The default is one over the root of the head size.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }
}

/// Enqueues `out = softmax(scale · q · kᵀ) · v` for each head. It needs sm_90.
///
/// The axes are the batch, the head, the place in the sequence, and the head size, which is 64 or 128. `q` and `out`
/// have one shape, and `k` and `v` another. Those may have fewer heads, each of which then serves as many consecutive
/// heads of `q`. Any strides will do, but an input is first copied unless its last axis is contiguous and aligned.
///
/// # Errors
/// [`Error::BadInput`] if the shapes do not agree, and those of [`Device::launch`].
pub fn attention<T: Half>(
    gpu: &Device,
    settings: Attention,
    q: DeviceTensor<T, 4>,
    k: DeviceTensor<T, 4>,
    v: DeviceTensor<T, 4>,
    out: DeviceTensorMut<T, 4>,
) -> Result<(), Error> {
    let ([batch, heads, queries, size], [_, key_heads, keys, _]) = (q.shape(), k.shape());
    let shapes = [q.shape(), k.shape(), v.shape(), out.shape()];
    let (of_keys, scale) =
        ([batch, key_heads, keys, size], settings.scale.unwrap_or((size as f32).sqrt().recip()));
    if shapes != [q.shape(), of_keys, of_keys, q.shape()] || !heads.is_multiple_of(key_heads) {
        return Err(Error::bad_input(format!(
            "the shapes of `q`, `k`, `v` and `out` do not agree: {shapes:?}"
        )));
    } else if size != 64 && size != 128 {
        return Err(Error::bad_input(format!("the head size must be 64 or 128, but it is {size}")));
    } else if !(scale > 0.0 && (scale * LOG2_E).is_finite()) {
        return Err(Error::bad_input(format!(
            "the scale must be positive and finite, but it is {scale}"
        )));
    } else if gpu.capability() != 90 {
        return Err(Error::bad_input(format!(
            "attention needs sm_90, but this is sm_{}",
            gpu.capability()
        )));
    } else if q.shape().contains(&0) {
        return Ok(());
    }
    let [room_q, room_k, room_v] = &mut [None, None, None];
    let (q, k, v) = (
        with_aligned_rows(gpu, q, room_q)?,
        with_aligned_rows(gpu, k, room_k)?,
        with_aligned_rows(gpu, v, room_v)?,
    );

    // With a small head, the softmax takes so long that a third warpgroup is needed to fill the time.
    let rows = if size == 64 { crate::knob("ROWS", if settings.is_causal { 128 } else { 192 }) } else { 128 };
    let (tiles, planes, is_causal) =
        (queries.div_ceil(rows), batch.saturating_mul(heads), settings.is_causal);
    let cluster = if !is_causal && tiles.is_multiple_of(2) { crate::knob("CLUSTER", 2) } else { 1 };
    let (tiles, resident) = (tiles / cluster, (gpu.properties().multiprocessors / cluster).max(1));
    let is_paired = is_causal && planes.saturating_mul(tiles) > resident;
    let jobs_per_head = if is_paired { tiles.div_ceil(2) } else { tiles };
    let jobs = planes.saturating_mul(jobs_per_head);
    if jobs.max(queries).max(keys) >= 1 << 29 {
        return Err(Error::bad_input(format!(
            "attention over {shapes:?} has 2²⁹ places or tiles, or more"
        )));
    }
    let [heads, group, queries, keys, tiles, jobs_per_head, jobs] =
        [heads, heads / key_heads, queries, keys, tiles, jobs_per_head, jobs]
            .map(|count| count as u32);
    let ahead = if is_causal { keys as i32 - queries as i32 } else { keys as i32 };
    // The tile that is not full is the first, which sees the fewest keys.
    let slack = (tiles * (rows * cluster) as u32 - queries) as i32 / 64 * 64;
    let work = Work { heads, group, keys, ahead, slack, tiles, jobs_per_head, jobs, is_paired };
    let grid =
        Grid::new(resident.min(jobs as usize) * cluster, 128 + 2 * rows).in_clusters(cluster);
    match size {
        64 if rows == 128 => {
            gpu.launch(grid, attend::<T, 64, 128, 4, 24, true>(work, scale * LOG2_E, q, k, v, out))
        }
        64 => {
            gpu.launch(grid, attend::<T, 64, 192, 4, 32, false>(work, scale * LOG2_E, q, k, v, out))
        }
        _ => {
            gpu.launch(grid, attend::<T, 128, 128, 2, 40, true>(work, scale * LOG2_E, q, k, v, out))
        }
    }
}

/// How tiles of queries are shared out among clusters.
#[device]
#[derive(Clone, Copy)]
struct Work {
    heads: u32,
    /// The heads of queries for each head of keys.
    group: u32,
    keys: u32,
    /// How far beyond its own number a query sees.
    ahead: i32,
    /// How far before the first query the first tile starts.
    slack: i32,
    tiles: u32,
    jobs_per_head: u32,
    jobs: u32,
    /// Whether a job is a late tile and an early one, so that causal jobs are all as long.
    is_paired: bool,
}

#[device]
impl Work {
    /// Calls `visit` with the batch, the head and the first query of each of this block's tiles, and the number of steps.
    fn for_each_tile<const ROWS: usize>(self, mut visit: impl FnMut([i32; 3], i32)) {
        let (rows, own) =
            ((ROWS * cluster_dim().x) as i32, (ROWS * block_idx_in_cluster().x) as i32);
        for job in (cluster_rank() as u32..self.jobs).step_by(cluster_count().x) {
            let (plane, early) = (job / self.jobs_per_head, job % self.jobs_per_head);
            let mut tile = self.tiles - 1 - early;
            loop {
                let top = tile as i32 * rows - self.slack;
                let steps = self.seen_by(top + rows - 1).div_ceil(KEYS as u32).max(1);
                visit(
                    [(plane / self.heads) as i32, (plane % self.heads) as i32, top + own],
                    steps as i32,
                );
                if !self.is_paired || tile == early {
                    break;
                }
                tile = early;
            }
        }
    }

    /// The number of keys that a query sees.
    fn seen_by(self, query: i32) -> u32 {
        ((query + 1 + self.ahead).max(0) as u32).min(self.keys)
    }

    /// The `scores` of the queries from `top` on at this `step`, without those that they do not see.
    fn hide(self, scores: &Rows<f32, KEYS>, top: i32, step: i32) -> Rows<f32, KEYS> {
        scores.map(|i, j, score| {
            let seen = self.seen_by(top + i as i32) as i32 - step * KEYS as i32;
            if (j as i32) < seen { score } else { f32::NEG_INFINITY }
        })
    }
}

type Rows<T, const N: usize, R = Accumulator> = Matrix<T, 64, N, R, Warpgroup>;

/// A softmax over the scores so far: each row's greatest exponent, and its total relative to that.
#[device]
struct Softmax {
    scale: f32,
    greatest: Rows<f32, 1>,
    total: Rows<f32, 1>,
}

#[device]
impl Softmax {
    /// Turns `scores` into weights, and gives the factor that brings earlier weights into line with them.
    fn step(&mut self, scores: &mut Rows<f32, KEYS>) -> Rows<f32, 1> {
        let scale = self.scale;
        let greatest =
            scores.reduce_rows(f32::max).zip_with(&self.greatest, |new, old| old.max(new * scale));
        let factor = self.greatest.zip_with(&greatest, |old, new| exp2(old - new));
        *scores = scores
            .zip_with(&(-greatest).broadcast(), |score, offset| exp2(score.mul_add(scale, offset)));
        self.total = self.total.zip_with(&factor, |total, factor| total * factor)
            + scores.reduce_rows(|a, b| a + b);
        self.greatest = greatest;
        factor
    }
}

/// `scale` is for powers of two. The keys go from last to first, so that only the first steps have any to hide.
#[kernel]
fn attend<
    T: Half,
    const SIZE: usize,
    const ROWS: usize,
    const STAGES: usize,
    const PRODUCER_REGISTERS: usize,
    const OVERLAPS: bool,
>(
    work: Work,
    scale: f32,
    q: Tensor<T, 4>,
    k: Tensor<T, 4>,
    v: Tensor<T, 4>,
    out: TensorMut<T, 4>,
) {
    let zero = Constant(T::ZERO);
    let (mut send_q, mut queries) = pipeline::<SharedTile<T, ROWS, SIZE>, 2>(ROWS / 16);
    let (mut send_k, mut keys) = cluster_pipeline::<SharedTile<T, KEYS, SIZE>, STAGES>(ROWS / 16);
    let (mut send_v, mut values) = cluster_pipeline::<SharedTile<T, KEYS, SIZE>, STAGES>(ROWS / 16);

    specialize::<PRODUCER_REGISTERS>(
        || {
            work.for_each_tile::<ROWS>(|[batch, head, top], steps| {
                let window = |all, step: i32| {
                    let corner = [batch, (head as u32 / work.group) as i32, step * KEYS as i32, 0];
                    Multicast::along_x(
                        Tensor::<T, 4>::clamp(all, zero).slice(corner, [1, 1, KEYS, SIZE]),
                    )
                };
                send_q.send(q.clamp(zero).slice([batch, head, top, 0], [1, 1, ROWS, SIZE]));
                // The values are a step behind the keys.
                for step in (-1..steps).rev() {
                    if step >= 0 {
                        send_k.send(window(k, step));
                    }
                    if step + 1 < steps {
                        send_v.send(window(v, step + 1));
                    }
                }
            })
        },
        |consumer| {
            let (mut writer, turns, own) =
                (consumer.writer::<2>(), consumer.take_turns(), 64 * consumer.rank());
            work.for_each_tile::<ROWS>(|[batch, head, top], steps| {
                let top = top + own as i32;
                let mut softmax =
                    Softmax { scale, greatest: Matrix::fill(f32::MIN), total: Matrix::fill(0.0) };
                let mut sum = Rows::<f32, SIZE>::fill(0.0);

                let (q_stage, k) = (queries.receive(), keys.receive());
                let q = q_stage.tiles().view().rows::<64>(own);
                let mut scores =
                    turns.take(|| start_product(q, k.tiles().view().transposed())).wait();
                k.release();
                scores = work.hide(&scores, top, steps - 1);
                softmax.step(&mut scores);
                let mut weights: Rows<T, KEYS, A> = scores.cast::<T>().with_role();

                let clear = ((work.seen_by(top) / KEYS as u32) as i32).min(steps - 1);
                let split = if OVERLAPS { clear } else { 0 };
                #[unroll]
                for (hides, first, end) in [(true, split, steps - 1), (false, 0, split)] {
                    for step in (first..end).rev() {
                        let (k, v) = (keys.receive(), values.receive());
                        let (new_scores, new_sum) = turns.take(|| {
                            (
                                start_product(q, k.tiles().view().transposed()),
                                sum.start_mma(weights, v.tiles().view()),
                            )
                        });
                        let mut scores = new_scores.wait();
                        k.release();
                        let mut weigh = || {
                            if hides && (OVERLAPS || step >= clear) {
                                scores = work.hide(&scores, top, step);
                            }
                            softmax.step(&mut scores)
                        };
                        let factor;
                        // Three consumers have too few registers for old and new weights, and hide each other's waits.
                        if OVERLAPS {
                            factor = weigh();
                            sum = new_sum.wait();
                            v.release();
                        } else {
                            sum = new_sum.wait();
                            v.release();
                            factor = weigh();
                        }
                        weights = scores.cast::<T>().with_role();
                        sum *= factor.broadcast::<64, SIZE>();
                    }
                }
                q_stage.release();

                let v = values.receive();
                sum = sum.start_mma(weights, v.tiles().view()).wait();
                v.release();
                sum *= softmax
                    .total
                    .map(|_, _, total| if total == 0.0 { 0.0 } else { recip(total) })
                    .broadcast::<64, SIZE>();
                writer.store(
                    &sum.cast(),
                    out.clamp(zero).slice([batch, head, top, 0], [1, 1, 64, SIZE]),
                );
            })
        },
    )
}
