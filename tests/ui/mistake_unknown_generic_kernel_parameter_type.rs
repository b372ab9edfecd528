use warpweft::prelude::*;

#[kernel]
fn k<T: Float, const N: usize>(at: usise, out: &mut [T]) {
    out[N] = T::from_f32(at as f32);
}

fn main() {}
