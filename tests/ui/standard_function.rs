use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = std::hint::black_box(1);
}

fn main() {}
