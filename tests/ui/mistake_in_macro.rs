use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    macro_rules! flag {
        ($x:expr) => {
            if $x { 1 } else { 0 }
        };
    }
    out[0] = flag!(out[1]);
}

fn main() {}
