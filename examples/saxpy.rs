//! `y += a * x`, the smallest useful kernel.

use warpweft::prelude::*;

#[device]
fn scale<T: Float>(a: T, x: T) -> T {
    a * x
}

#[kernel]
fn saxpy<T: Float>(a: T, x: &[T], y: &mut [T]) {
    let i = global_idx().x;
    if i < y.len() {
        y[i] += scale(a, x[i]);
    }
}

fn main() -> Result<(), warpweft::Error> {
    let gpu = Device::auto()?;
    let x = gpu.upload(&[1.0f32; 1000])?;
    let mut y = gpu.zeros::<f32>(1000)?;
    gpu.launch(Grid::cover(y.len()), saxpy(2.0, &x, &mut y))?;
    assert_eq!(y.to_vec()?, [2.0; 1000]);
    println!("saxpy is right on {gpu}");
    Ok(())
}
