use warpweft::prelude::*;

trait Area {
    fn area(&self) -> u32;
}

#[device]
struct Square(u32);

#[device]
impl Area for Square {
    fn area(&self) -> u32 {
        self.0 * self.0
    }
}

fn main() {}
