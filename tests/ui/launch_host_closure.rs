use warpweft::prelude::*;

#[kernel]
fn apply(f: impl Fn(u32) -> u32, out: &mut [u32]) {
    out[0] = f(1);
}

#[kernel]
fn apply_named<F: Fn(u32) -> u32>(f: F, out: &mut [u32]) {
    out[0] = f(1);
}

fn main() -> Result<(), warpweft::Error> {
    let gpu = Device::simulator();
    let mut out = gpu.zeros(1)?;
    gpu.launch(Grid::cover(1), apply(|x| x + 1, &mut out))
}
