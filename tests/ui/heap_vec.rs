use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = vec![1, 2][1];
}

fn main() {}
