use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    #[cfg(unix)]
    let x = 1;
    out[0] = 2;
}

fn main() {}
