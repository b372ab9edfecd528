use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [f23]) {
    out[0] = 1.0;
}

fn main() {}
