use warpweft::prelude::*;

#[device]
struct S(u32);

#[device]
impl S {
    fn get(&self) -> u32 {
        self.0.missing()
    }
}

fn main() {}
