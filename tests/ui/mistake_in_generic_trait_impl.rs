use warpweft::prelude::*;

#[device]
trait Weight<U> {
    fn weight(&self, unit: U) -> u32;
}

#[device]
impl<T: Copy> Weight<u32> for [T; 2] {
    fn weight(&self, unit: u32) -> u32 {
        unit * self.size()
    }
}

fn main() {}
