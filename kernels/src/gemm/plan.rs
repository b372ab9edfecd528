//! Chooses how to cut a product up on sm_90, by an estimate of the cycles that each way takes.
//!
//! The constants are fitted to an H100.

use warpweft::{Device, tensor::DeviceTensor};

/// The most columns in a narrow tile.
pub const MAX_NARROW: usize = 32;

const SPLITS: [usize; 8] = [2, 3, 4, 5, 6, 8, 16, 32];
const CLUSTERS: [[usize; 2]; 3] = [[1, 1], [2, 1], [1, 2]];

/// The bytes that pass in a cycle: through one multiprocessor's shared memory, and from L2 and from
/// device memory to all of them.
const SHARED_BANDWIDTH: f64 = 120.0;
const L2_BANDWIDTH: f64 = 7500.0;
const MEMORY_BANDWIDTH: f64 = 1650.0;
/// What a second launch and a barrier for the cluster add.
const LAUNCH_CYCLES: f64 = 3500.0;
const CLUSTER_CYCLES: f64 = 600.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    /// A stage's rows, columns and depth.
    pub tile: [usize; 3],
    /// The blocks down and across a cluster.
    pub cluster: [usize; 2],
    /// The parts of the inner dimension, and the stages in each.
    pub splits: usize,
    pub steps: usize,
    /// How many clusters run, and how many tiles the busiest takes.
    pub resident: usize,
    waves: usize,
}

#[derive(Clone, Copy)]
pub struct Problem {
    /// The batch size, `m`, `n` and `k`.
    sizes: [usize; 4],
    element_bytes: usize,
    /// Whether the factors' lines do not start cache lines, so that each takes two.
    straddles: bool,
    multiprocessors: usize,
}

impl Problem {
    pub fn new<T>(gpu: &Device, [a, b]: [DeviceTensor<T, 3>; 2]) -> Self {
        let ([planes, m, k], n, element_bytes) = (a.shape(), b.shape()[2], size_of::<T>());
        let straddles = [a, b].iter().any(|factor| {
            !(factor.strides()[1].max(factor.strides()[2]) * element_bytes).is_multiple_of(128)
        });
        Self {
            sizes: [planes, m, n, k],
            element_bytes,
            straddles,
            multiprocessors: gpu.properties().multiprocessors,
        }
    }

    /// The fastest with one of `tiles`, or with one of `split_tiles` if the result is too small to
    /// fill the device.
    pub fn best_plan(self, tiles: &[[usize; 3]], split_tiles: &[[usize; 3]]) -> Plan {
        let whole =
            tiles.iter().flat_map(|&tile| CLUSTERS.map(|cluster| self.plan(tile, cluster, 1)));
        let split = split_tiles.iter().flat_map(|&tile| {
            SPLITS
                .into_iter()
                .map(move |splits| self.plan(tile, [1, 1], splits))
                .take_while(|plan| plan.waves == 1)
        });
        let timed = whole.chain(split).map(|plan| (self.cycles(plan), plan));
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a menu has a tile").1
    }

    fn plan(self, tile: [usize; 3], cluster: [usize; 2], splits: usize) -> Plan {
        let [planes, m, n, k] = self.sizes;
        let counts = [splits, m.div_ceil(tile[0] * cluster[0]), n.div_ceil(tile[1] * cluster[1])];
        let all = counts.into_iter().fold(planes, usize::saturating_mul);
        let resident = all.min(self.multiprocessors / (cluster[0] * cluster[1])).max(1);
        Plan {
            tile,
            cluster,
            splits,
            steps: k.div_ceil(tile[2] * splits),
            resident,
            waves: all.div_ceil(resident),
        }
    }

    fn cycles(self, Plan { tile, cluster, splits, steps, resident, waves }: Plan) -> f64 {
        let ([planes, m, n, k], bytes) =
            (self.sizes.map(|size| size as f64), self.element_bytes as f64);
        let ([rows, columns, depth], [down, across]) =
            (tile.map(|size| size as f64), cluster.map(|size| size as f64));
        // A stage is written once, and each 64 rows read all its columns. The tensor cores are
        // never slower than that.
        let in_shared = (2.0 * rows + (1.0 + rows / 64.0) * columns) / SHARED_BANDWIDTH;
        let lines = (rows / across + columns / down) * resident as f64 * down * across;
        let from_l2 = lines * if self.straddles { 2.15 } else { 1.0 } / L2_BANDWIDTH;
        let each =
            steps as f64 * depth * bytes * in_shared.max(from_l2) + 300.0 + rows * columns / 16.0;
        // A line costs more to fetch if several clusters ask for it at once.
        let asked = |lines: f64, other: f64, span: f64| lines * (1.3 - 0.3 / (other / span).ceil());
        let from_memory =
            planes * (asked(m, n, columns * across) + asked(n, m, rows * down)) * k * bytes
                / MEMORY_BANDWIDTH;
        let all = ((waves as f64 * each).powi(4) + from_memory.powi(4)).sqrt().sqrt();
        let adding_up = if splits > 1 {
            LAUNCH_CYCLES + 8.0 * splits as f64 * planes * m * n / L2_BANDWIDTH
        } else {
            0.0
        };
        // Sharing loads saves power, which is what limits a long product.
        adding_up + if down * across > 1.0 { 0.99 * all + CLUSTER_CYCLES } else { all }
    }
}
