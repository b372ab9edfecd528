use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = MISSING + u32::MAX;
}

fn main() {}
