use warpweft::prelude::*;

struct S {
    x: u32,
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = S { x: 1 }.x;
}

fn main() {}
