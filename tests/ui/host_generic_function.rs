use warpweft::prelude::*;

fn zeros<T: Default + Copy, const N: usize>() -> [T; N] {
    [T::default(); N]
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = zeros::<u32, 4>()[1];
}

fn main() {}
