//! Compiles the kernels, so that a mistake in one fails the build and a launch compiles nothing.

use warpweft::{Error, Grid, build::Kernels};

// A build script cannot use its own crate, so it has the kernels' module too.
#[path = "src/kernels.rs"]
mod kernels;

fn main() -> Result<(), Error> {
    let grid = Grid::new(1, kernels::THREADS);
    Kernels::for_cards(["sm_80", "sm_90"])
        .with(grid, kernels::smooth::<f32>)
        .with(grid, kernels::smooth::<f64>)
        .embed()
}
