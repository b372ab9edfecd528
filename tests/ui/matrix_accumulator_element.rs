use warpweft::prelude::*;

use warpweft::{bf16, f16, matrix::{A, B, Matrix}};

#[kernel]
fn k(x: bf16) {
    let mut sum = Matrix::<f16, 16, 8>::fill(f16::ZERO);
    sum.mma(&Matrix::<bf16, 16, 16, A>::fill(x), &Matrix::<bf16, 16, 8, B>::fill(x));
}

fn main() {}
