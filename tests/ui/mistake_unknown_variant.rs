use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    let _order = std::cmp::Ordering::Missing;
    out[0] = 1;
}

fn main() {}
