use warpweft::prelude::*;

#[kernel]
fn k(x: &[u32]) {
    for _ in x {
        x.iter().for_each(|_| continue);
    }
}

fn main() {}
