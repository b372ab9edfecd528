use warpweft::prelude::*;

use warpweft::{bf16, matrix::{A, B, Matrix}};

#[kernel]
fn k(x: bf16) {
    let mut sum = Matrix::<f32, 16, 8>::fill(0.0);
    sum.mma(&Matrix::<bf16, 16, 32, A>::fill(x), &Matrix::<bf16, 16, 8, B>::fill(x));
}

fn main() {}
