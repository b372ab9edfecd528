use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[out[0]] = 1;
}

fn main() {}
