use warpweft::prelude::*;

use warpweft::{matrix::Matrix, tensor::TensorMut};

#[kernel]
fn k(out: &mut [u32]) {
    Matrix::<f32, 16, 8>::fill(0.0).store_tensor(TensorMut::new(out, [16, 8]));
}

fn main() {}
