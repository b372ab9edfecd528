use warpweft::prelude::*;

#[device]
fn call(f: &dyn Fn() -> u32) -> u32 {
    f()
}

fn main() {}
