use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    let _doubled = out.iter().map(|x| 2 * x).collect::<Vec<_>>();
}

fn main() {}
