use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = missing::function(1);
}

fn main() {}
