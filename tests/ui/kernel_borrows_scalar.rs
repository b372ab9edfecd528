use warpweft::prelude::*;

#[kernel]
fn k(x: &mut u32) {
    *x = 1;
}

fn main() {}
