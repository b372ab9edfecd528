use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    let doubled: Vec<u32> = out.iter().map(|x| 2 * x).collect();
    out[0] = doubled.capacity() as u32;
}

fn main() {}
