use warpweft::prelude::*;

use warpweft::{matrix::Matrix, tensor::Layout};

#[kernel]
fn k(out: &mut [u32]) {
    Matrix::<f32, 16, 8>::fill(0.0).store_tensor(out, Layout::new([16, 8]));
}

fn main() {}
