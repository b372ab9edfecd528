use warpweft::prelude::*;

#[device]
unsafe fn first(values: &[u32]) -> u32 {
    unsafe { *values.get_unchekced(0) }
}

fn main() {}
