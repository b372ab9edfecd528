use warpweft::prelude::*;

#[device]
trait Weight {
    fn weight(&self, by: u32) -> u32;
}

#[device]
struct S<T: Float, const N: usize>([T; N]);

#[device]
impl<T: Float, const N: usize> Weight for S<T, N> {
    fn weight(&self, by: u32) -> u32 {
        by
    }
}

impl<T: Float, const N: usize> S<T, N> {
    fn weight(&self, by: u32) -> u32 {
        2 * by
    }
}

fn main() {}
