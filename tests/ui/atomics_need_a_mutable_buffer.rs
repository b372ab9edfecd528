use warpweft::prelude::*;

use warpweft::atomic::{Atomic, Ordering};

#[kernel]
fn count(total: &[Atomic<u32>]) {
    total[0].fetch_add(1, Ordering::Relaxed);
}

fn main() -> Result<(), warpweft::Error> {
    let gpu = Device::simulator();
    let total = gpu.zeros::<u32>(1)?;
    gpu.launch(Grid::new(1, 1), count(&total))
}
