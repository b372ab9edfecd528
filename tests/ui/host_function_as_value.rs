use warpweft::prelude::*;

fn twice(x: u32) -> u32 {
    2 * x
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = out.iter().copied().map(twice).sum();
}

fn main() {}
