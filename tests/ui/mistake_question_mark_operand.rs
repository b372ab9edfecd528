use warpweft::prelude::*;

#[device]
fn f(x: u32) -> Option<u32> {
    Some(x? + 1)
}

fn main() {}
