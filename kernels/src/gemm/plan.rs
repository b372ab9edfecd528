//! Chooses how to cut a product up on sm_90, by an estimate of the cycles that each way takes.
//!
//! The constants are fitted to an H100, as `docs/architecture.md` describes.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    sync::Mutex,
};

use warpweft::{Error, prelude::*, tensor::DeviceTensor};

/// The most columns in a narrow tile.
pub const MAX_NARROW: usize = 32;

/// How many plans a thread remembers, since finding one takes longer than a launch.
const REMEMBERED: usize = 1024;

const SPLITS: [usize; 8] = [2, 3, 4, 5, 6, 8, 16, 32];
const SMALL_CLUSTERS: [[usize; 2]; 3] = [[1, 1], [2, 1], [1, 2]];
/// These leave multiprocessors idle, and pay only for one wave of low tiles, which L2 limits.
const LARGE_CLUSTERS: [[usize; 2]; 2] = [[4, 2], [2, 4]];

/// The bytes that pass in a cycle: through one multiprocessor's shared memory, from L2 and from
/// device memory to all of them, and of a split product's parts on their way to the result.
const SHARED_BANDWIDTH: f64 = 157.0;
const L2_BANDWIDTH: f64 = 12600.0;
const MEMORY_BANDWIDTH: f64 = 1570.0;
const PARTS_BANDWIDTH: f64 = 2040.0;
/// In a cycle, one multiprocessor's products for each byte of an element, and the sums it stores.
const PRODUCT_RATE: f64 = 4055.0;
const STORE_RATE: f64 = 7.66;
/// The bytes of zeros that all of them make up in a cycle, for rows beyond a tensor's edge.
const PADDING_RATE: f64 = 1420.0;
/// What a second launch adds, and what it adds to a tile that its writer's panels are narrow.
const LAUNCH_CYCLES: f64 = 3210.0;
const NARROW_PANEL_CYCLES: f64 = 440.0;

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

/// The rows, columns and depth of each tile that there is a kernel for.
pub type Menu = &'static [[usize; 3]];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Problem {
    /// The batch size, `m`, `n` and `k`.
    sizes: [usize; 4],
    element_bytes: usize,
    /// Whether the factors' lines do not start cache lines, so that each takes two.
    straddles: bool,
    /// Whether B's lines run across a tile, which gets them in short pieces unless it is a multiple
    /// of 64 wide.
    b_by_rows: bool,
    multiprocessors: usize,
    /// Cards differ in the clusters that they have room for.
    card: Option<usize>,
}

impl Problem {
    pub fn new<T>(gpu: &Device, [a, b]: [DeviceTensor<T, 3>; 2], b_by_rows: bool) -> Self {
        let ([planes, m, k], n, element_bytes) = (a.shape(), b.shape()[2], size_of::<T>());
        let straddles = [a, b].iter().any(|factor| {
            !(factor.strides()[1].max(factor.strides()[2]) * element_bytes).is_multiple_of(128)
        });
        Self {
            sizes: [planes, m, n, k],
            element_bytes,
            straddles,
            b_by_rows,
            multiprocessors: gpu.properties().multiprocessors,
            card: gpu.properties().ordinal,
        }
    }

    /// The fastest with one of `tiles`, or with one of `split_tiles` if the result is too small to
    /// fill the device.
    pub fn best_plan(self, gpu: &Device, tiles: Menu, split_tiles: Menu) -> Result<Plan, Error> {
        thread_local!(static PLANS: RefCell<HashMap<(Problem, Menu, Menu), Plan>> = RefCell::default());
        let question = (self, tiles, split_tiles);
        PLANS.with_borrow_mut(|plans| {
            if let Some(&plan) = plans.get(&question) {
                return Ok(plan);
            } else if plans.len() == REMEMBERED {
                plans.clear();
            }
            Ok(*plans.entry(question).or_insert(self.search(gpu, tiles, split_tiles)?))
        })
    }

    fn search(self, gpu: &Device, tiles: Menu, split_tiles: Menu) -> Result<Plan, Error> {
        let tiles = tiles.iter().filter(|tile| suits(tile[1], self.b_by_rows));
        let whole =
            tiles.clone().flat_map(|&tile| SMALL_CLUSTERS.map(|shape| self.plan(tile, shape, 1)));
        let split = split_tiles.iter().flat_map(|&tile| {
            SPLITS
                .into_iter()
                .map(move |splits| self.plan(tile, [1, 1], splits))
                .take_while(|plan| plan.waves == 1)
        });
        let usual = self.fastest(whole.chain(split));
        let large = (tiles.filter(|tile| tile[0] == 64 && tile[1] > MAX_NARROW))
            .flat_map(|&tile| LARGE_CLUSTERS.map(|shape| self.plan(tile, shape, 1)))
            .filter(|plan| plan.waves == 1 && self.multiprocessors >= 8);
        let within = |most| {
            let large = large.clone().filter(|plan| plan.resident <= most);
            self.fastest([usual].into_iter().chain(large))
        };
        // Asking the device takes a kernel, which most products never need.
        Ok(if within(usize::MAX) == usual { usual } else { within(large_clusters(gpu)?) })
    }

    fn fastest(self, plans: impl Iterator<Item = Plan>) -> Plan {
        let timed = plans.map(|plan| (self.cycles(plan), plan));
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a menu has a tile").1
    }

    pub fn plan(self, tile: [usize; 3], cluster: [usize; 2], splits: usize) -> Plan {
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
        // A stage is written once, and each 64 rows read all its columns.
        let in_shared = (2.0 * rows + (1.0 + rows / 64.0) * columns) / SHARED_BANDWIDTH;
        let is_cut_short = self.b_by_rows && tile[1] > MAX_NARROW && !tile[1].is_multiple_of(64);
        let pieces = if is_cut_short { 5.0 * columns } else { columns };
        let lines = if self.straddles {
            2.2 * (rows / across + pieces / down)
        } else if m > rows {
            // Two neighbours that ask for a line at once get it together, with no multicast.
            rows / across + pieces / down.max(2.0)
        } else {
            rows / across.max(2.0) + pieces / down
        };
        let blocks = resident as f64 * down * across;
        let per_byte =
            slower(in_shared.max(rows * columns / PRODUCT_RATE), lines * blocks / L2_BANDWIDTH)
                .max((rows - m) * blocks / PADDING_RATE);
        let stores = rows * columns / STORE_RATE
            + if tile[1].is_multiple_of(32) { 0.0 } else { NARROW_PANEL_CYCLES };
        let each = steps as f64 * depth * bytes * per_byte + stores;

        // A line costs more to fetch if several clusters ask for it at once.
        let repeated = |other: f64, span: f64| 1.0 - 1.0 / (other / span).ceil();
        let fetched = m * (1.0 + 2.46 * repeated(n, columns * across))
            + n * (1.0 + 0.2 * repeated(m, rows * down));
        let from_memory = planes * fetched * k * bytes / MEMORY_BANDWIDTH;
        // In a long run, the card slows down by the power that moving the stages takes.
        let traffic = (rows / across + columns / down) / (rows * columns);
        let slowdown = if waves > 2 && n > MAX_NARROW as f64 { 1.0 + 6.3 * traffic } else { 1.0 };
        let besides = match (splits, cluster) {
            (2.., _) => LAUNCH_CYCLES + 4.0 * splits as f64 * planes * m * n / PARTS_BANDWIDTH,
            (_, [1, 1]) => 0.0,
            (_, [2, 1]) => 508.0,
            (_, [1, 2]) => 1070.0,
            _ => 295.0,
        };
        slower(waves as f64 * each, from_memory) * slowdown + besides
    }
}

/// Whether a tile of so many `columns` is worth having.
pub const fn suits(columns: usize, b_by_rows: bool) -> bool {
    !b_by_rows || columns <= MAX_NARROW || columns.is_multiple_of(32)
}

/// The time of two things that overlap, and hinder each other if neither is much the shorter.
fn slower(a: f64, b: f64) -> f64 {
    (a.powi(4) + b.powi(4)).sqrt().sqrt()
}

#[kernel]
fn idle() {}

/// How many of the `LARGE_CLUSTERS` the device runs at once, with a multiprocessor for each block.
fn large_clusters(gpu: &Device) -> Result<usize, Error> {
    static KNOWN: Mutex<BTreeMap<Option<usize>, usize>> = Mutex::new(BTreeMap::new());
    let (mut known, card) = (KNOWN.lock().expect("nothing panics here"), gpu.properties());
    if let Some(&count) = known.get(&card.ordinal) {
        return Ok(count);
    }
    let cluster = Grid::new(LARGE_CLUSTERS[0], 128).in_clusters(LARGE_CLUSTERS[0]);
    let info = gpu.inspect(cluster.with_shared::<u8>(card.shared_bytes_per_block * 3 / 4), idle)?;
    Ok(*known.entry(card.ordinal).or_insert(info.resident_clusters.unwrap_or(0)))
}
