use warpweft::prelude::*;

static mut COUNT: u32 = 0;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = unsafe { COUNT.min(1) };
}

fn main() {}
