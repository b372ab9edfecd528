use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = match out.first() {
        Some(x) => *x,
    };
}

fn main() {}
