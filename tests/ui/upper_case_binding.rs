use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = match out.first() {
        Some(First) => *First,
        None => 2,
    };
}

fn main() {}
