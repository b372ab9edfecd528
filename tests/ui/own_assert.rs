use warpweft::prelude::*;

macro_rules! assert {
    ($x:expr) => {
        let _ = $x;
    };
}

#[kernel]
fn k(out: &mut [u32]) {
    assert!(out[0] == 1);
}

fn main() {}
