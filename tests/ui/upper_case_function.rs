use warpweft::prelude::*;

#[allow(non_snake_case)]
fn Make(x: u32) -> u32 {
    x
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = Make(1);
}

fn main() {}
