//! Chooses how to cut a product up on sm_90, by an estimate of the cycles that each way takes.

/// The rows and columns of the tiles that there are kernels for.
pub const TILES: [[usize; 2]; 7] =
    [[128, 256], [128, 192], [128, 128], [128, 64], [64, 128], [64, 64], [64, 32]];
/// Those of them that also take a share of the inner dimension.
const SPLIT_TILES: [[usize; 2]; 3] = [[128, 256], [128, 128], [64, 64]];
const SPLITS: [usize; 8] = [1, 2, 3, 4, 6, 8, 16, 32];
const CLUSTERS: [[usize; 2]; 3] = [[2, 1], [1, 2], [1, 1]];

/// What a stage holds of each row of A, and of each column of B.
pub const STAGE_BYTES: usize = 128;

/// The bytes that reach one multiprocessor in a cycle, and all of them together, from L2.
const OWN_BANDWIDTH: f64 = 47.0;
const TOTAL_BANDWIDTH: f64 = 3600.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub tile: [usize; 2],
    /// The blocks down and across a cluster.
    pub cluster: [usize; 2],
    pub splits: usize,
    pub variant: usize,
}

#[derive(Clone, Copy)]
pub struct Problem {
    /// The planes, rows and columns of the result.
    pub shape: [usize; 3],
    /// The number of stages that cover the inner dimension.
    pub steps: usize,
    pub multiprocessors: usize,
}

impl Problem {
    pub fn best_plan(self) -> Plan {
        if let Ok(plan) = std::env::var("PLAN") {
            let v: Vec<usize> = plan.split('x').map(|x| x.parse().unwrap()).collect();
            return Plan { tile: [v[0], v[1]], cluster: [v[2], v[3]], splits: v[4], variant: *v.get(5).unwrap_or(&0) };
        }
        let plans = SPLITS
            .into_iter()
            .filter(|&splits| splits == 1 || 4 * splits <= self.steps)
            .flat_map(|splits| {
                let tiles = if splits == 1 { &TILES[..] } else { &SPLIT_TILES[..] };
                tiles
                    .iter()
                    .flat_map(move |&tile| CLUSTERS.map(|cluster| Plan { tile, cluster, splits, variant: if tile[1] == 32 { 2 } else { 0 } }))
            });
        let timed = plans.map(|plan| (self.cycles(plan), plan));
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a plan with no splits").1
    }

    /// How many times a cluster takes tiles, and how many clusters run at once.
    pub fn clusters(self, Plan { tile, cluster, splits, .. }: Plan) -> (usize, usize) {
        let [planes, m, n] = self.shape;
        let counts = [splits, m.div_ceil(tile[0] * cluster[0]), n.div_ceil(tile[1] * cluster[1])];
        let all = counts.into_iter().fold(planes, usize::saturating_mul);
        (all, all.min(self.multiprocessors / (cluster[0] * cluster[1])).max(1))
    }

    fn cycles(self, plan @ Plan { tile, cluster, splits, .. }: Plan) -> f64 {
        let ((all, resident), [planes, m, n]) =
            (self.clusters(plan), self.shape.map(|size| size as f64));
        let ([rows, columns], [down, across]) =
            (tile.map(|size| size as f64), cluster.map(|size| size as f64));
        // A step is four products for each 64 rows. They wait for the tensor cores, or for shared memory.
        let products = rows / 16.0 * (columns / 2.0).max(16.0 + columns / 4.0);
        let loads = (rows + columns) * STAGE_BYTES as f64 / OWN_BANDWIDTH;
        let step = products.max(loads).max(300.0) * if down * across > 1.0 && all > resident { 0.995 } else { 1.0 };
        let each = self.steps.div_ceil(splits) as f64 * step + 300.0 + rows * columns / 16.0;
        let start = if down * across > 1.0 { 300.0 } else { 0.0 };
        let adding_up = if splits > 1 {
            4000.0 + 8.0 * splits as f64 * planes * m * n / TOTAL_BANDWIDTH
        } else {
            0.0
        };
        start + all.div_ceil(resident) as f64 * each + adding_up
    }
}
