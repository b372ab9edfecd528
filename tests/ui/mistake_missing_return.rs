use warpweft::prelude::*;

#[device]
fn f(x: u32) -> u32 {
    x + 1;
}

fn main() {}
