use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    #[cfg(unix)]
    {
        out[0] = 2;
    }
}

fn main() {}
