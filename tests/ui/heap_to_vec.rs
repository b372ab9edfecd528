use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    let mut copy = out.to_vec();
    copy.push(1);
}

fn main() {}
