use warpweft::prelude::*;

macro_rules! twice {
    ($x:expr) => {
        2 * $x
    };
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = twice!(1);
}

fn main() {}
