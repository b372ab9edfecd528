use warpweft::prelude::*;

use warpweft::{matrix::Matrix, tensor::Tensor};

#[kernel]
fn k(out: Tensor<f32, 2>) {
    Matrix::<f32, 16, 8>::fill(0.0).store_tensor(out);
}

fn main() {}
