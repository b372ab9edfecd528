use warpweft::prelude::*;

#[device]
struct S(u32);

impl Default for S {
    fn default() -> S {
        S(1)
    }
}

#[kernel]
fn k(out: &mut [u32]) {
    let S(value) = Default::default();
    out[0] = value;
}

fn main() {}
