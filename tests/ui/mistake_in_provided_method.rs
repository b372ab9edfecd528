use warpweft::prelude::*;

#[device]
trait Shape {
    fn side(&self) -> u32;

    fn area(&self) -> u32 {
        self.side() * self.missing()
    }
}

fn main() {}
