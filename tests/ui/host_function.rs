use warpweft::prelude::*;

fn helper(x: u32) -> u32 {
    x
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = helper(1);
}

fn main() {}
