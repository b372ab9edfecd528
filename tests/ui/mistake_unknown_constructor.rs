use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = Missing(1).0;
}

fn main() {}
