use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = unsafe { *(&raw const out[1]) };
}

fn main() {}
