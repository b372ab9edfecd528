use warpweft::prelude::*;

#[device]
struct Pair<'a>(&'a [u32]);

#[kernel]
fn k(pair: Pair, out: &mut [u32]) {
    out[0] = pair.0[0];
}

fn main() {}
