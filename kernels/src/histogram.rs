//! How often each value occurs.

use warpweft::{
    DeviceSlice, Error, Integer,
    atomic::{Atomic, AtomicValue, Block, Ordering::Relaxed},
    prelude::*,
};

use crate::elementwise::fill;

const THREADS: usize = 1024;
/// The counters that a block has in shared memory.
const COUNTERS: usize = 8192;

/// Enqueues `counts[v] = ` the number of `values` that equal `v`. A value with no count is ignored.
///
/// A count wraps as its type does, so use `u64` for more than 2³² values.
pub fn histogram<T: Integer, C: AtomicValue + Integer>(
    gpu: &Device,
    values: &DeviceSlice<T>,
    counts: &mut DeviceSlice<C>,
) -> Result<(), Error> {
    fill(gpu, C::ZERO, counts)?;
    // No block may count to 2³².
    let most = (2 * gpu.properties().multiprocessors).max(values.len() >> 30);
    let grid = Grid::new(values.len().div_ceil(16 * THREADS).min(most), THREADS);
    match counts.len() {
        ..=256 => gpu.launch(grid, count_values::<T, C, 32>(values, counts)),
        257..=1024 => gpu.launch(grid, count_values::<T, C, 8>(values, counts)),
        _ => gpu.launch(grid, count_values::<T, C, 1>(values, counts)),
    }
}

/// A block has `COPIES` of each of the first counters. With one for each lane, no two lanes ever
/// meet in a bank, however skewed the values are.
#[kernel]
fn count_values<T: Integer, C: AtomicValue + Integer, const COPIES: usize>(
    values: &[T],
    counts: &[Atomic<C>],
) {
    let mut counters = shared::<[u32; COUNTERS]>();
    Team::block().update(&mut counters[..], (), |counter, ()| *counter = 0);
    sync_block();
    let own = Atomic::from_mut_slice(&mut counters[..]);
    Team::grid().for_each(values, |value| {
        let bin = value.to_i64() as usize;
        if bin < COUNTERS / COPIES {
            own[bin * COPIES + lane_id() % COPIES].scoped::<Block>().fetch_add(1, Relaxed);
        } else if let Some(count) = counts.get(bin) {
            count.fetch_add(C::ONE, Relaxed);
        }
    });
    sync_block();
    for bin in (thread_idx().x..counts.len().min(COUNTERS / COPIES)).step_by(block_dim().x) {
        let total: u32 =
            (0..COPIES).map(|copy| counters[bin * COPIES + (bin + copy) % COPIES]).sum();
        if total > 0 {
            counts[bin].fetch_add(C::from_i64(total.into()), Relaxed);
        }
    }
}
