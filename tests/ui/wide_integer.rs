use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = (out[1] as u128 * 3) as u32;
}

fn main() {}
