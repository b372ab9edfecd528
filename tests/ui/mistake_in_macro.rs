use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    macro_rules! half {
        ($x:expr) => {
            $x / 2.0
        };
    }
    out[0] = half!(out[1]);
}

fn main() {}
