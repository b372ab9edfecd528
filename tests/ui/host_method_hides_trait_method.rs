use warpweft::prelude::*;

#[device]
trait Weight {
    fn weight(&self) -> u32;
}

#[device]
struct S;

#[device]
impl Weight for S {
    fn weight(&self) -> u32 {
        1
    }
}

impl S {
    fn weight(&self) -> u32 {
        2
    }
}

fn main() {}
