use warpweft::prelude::*;

#[device]
struct S(u32);

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = S::missing(1).0;
}

fn main() {}
