use warpweft::prelude::*;

#[device]
fn f<T: Copy>(x: T) -> T {
    x * x
}

fn main() {}
