use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = f32::from_bits(out[1]).next_up().to_bits();
}

fn main() {}
