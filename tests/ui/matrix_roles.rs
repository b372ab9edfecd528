use warpweft::prelude::*;

use warpweft::{bf16, matrix::{B, Matrix}};

#[kernel]
fn k(x: bf16) {
    let mut sum = Matrix::<f32, 16, 16>::fill(0.0);
    sum.mma(&Matrix::<bf16, 16, 16, B>::fill(x), &Matrix::<bf16, 16, 16, B>::fill(x));
}

fn main() {}
