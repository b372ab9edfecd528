use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = warp::missing(1);
}

fn main() {}
