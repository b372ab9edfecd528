use warpweft::prelude::*;

#[device]
struct Pair(u32, u32);

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = Pair(1, 2, 3).0;
}

fn main() {}
