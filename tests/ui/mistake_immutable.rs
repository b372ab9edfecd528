use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    let total = 0;
    for x in out.iter() {
        total += x;
    }
    out[0] = total;
}

fn main() {}
