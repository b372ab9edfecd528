use warpweft::prelude::*;

#[allow(non_upper_case_globals)]
const limit: u32 = 9;

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = match out[1] {
        limit => 1,
        _ => 2,
    };
}

fn main() {}
