use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    let text = String::new();
    out[0] = text.len() as u32;
}

fn main() {}
