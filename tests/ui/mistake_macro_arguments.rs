use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    macro_rules! twice {
        ($x:expr) => {
            2 * $x
        };
    }
    out[0] = twice!(1, 2);
}

fn main() {}
