use warpweft::prelude::*;

static mut COUNT: u32 = 0;

#[kernel]
fn k(out: &mut [u32]) {
    unsafe { COUNT = COUNT.wrapping_add(out[0]) };
}

fn main() {}
