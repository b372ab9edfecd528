use warpweft::prelude::*;

enum Mode {
    Fast,
}

#[kernel]
fn k(out: &mut [u32]) {
    let _mode = Mode::Fast;
    out[0] = 1;
}

fn main() {}
