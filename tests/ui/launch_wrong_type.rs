use warpweft::prelude::*;

#[kernel]
fn copy(x: &[f32], y: &mut [f32]) {
    y[0] = x[0];
}

fn main() -> Result<(), warpweft::Error> {
    let gpu = Device::simulator();
    let (x, mut y) = (gpu.zeros::<u32>(1)?, gpu.zeros::<f32>(1)?);
    gpu.launch(Grid::cover(1), copy(&x, &mut y))
}
