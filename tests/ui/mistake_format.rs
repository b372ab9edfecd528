use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    assert!(out[0] > 1, "{} {}", out[0]);
}

fn main() {}
