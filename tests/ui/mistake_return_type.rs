use warpweft::prelude::*;

#[device]
fn f(x: u32) -> u64 {
    x
}

fn main() {}
