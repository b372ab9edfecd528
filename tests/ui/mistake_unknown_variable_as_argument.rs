use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = out[1].min(missing);
}

fn main() {}
