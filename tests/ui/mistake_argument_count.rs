use warpweft::prelude::*;

#[device]
fn twice(x: u32) -> u32 {
    2 * x
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = twice(1, 2);
}

fn main() {}
