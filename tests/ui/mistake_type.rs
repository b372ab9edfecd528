use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = 1.5f32;
}

fn main() {}
