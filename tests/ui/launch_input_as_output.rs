use warpweft::prelude::*;

#[kernel]
fn copy(x: &[f32], y: &mut [f32]) {
    y[0] = x[0];
}

fn main() -> Result<(), warpweft::Error> {
    let gpu = Device::simulator();
    let mut x = gpu.zeros::<f32>(1)?;
    gpu.launch(Grid::cover(1), copy(&x, &mut x))
}
