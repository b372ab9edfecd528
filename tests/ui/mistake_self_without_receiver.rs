use warpweft::prelude::*;

#[device]
struct S(u32);

#[device]
impl S {
    fn get() -> u32 {
        self.0
    }
}

fn main() {}
