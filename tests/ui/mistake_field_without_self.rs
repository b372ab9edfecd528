use warpweft::prelude::*;

#[device]
struct S {
    x: u32,
}

#[device]
impl S {
    fn get(&self) -> u32 {
        x
    }
}

fn main() {}
