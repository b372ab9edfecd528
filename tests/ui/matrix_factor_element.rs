use warpweft::prelude::*;

use warpweft::matrix::{A, B, Matrix};

#[kernel]
fn k(x: f32) {
    let mut sum = Matrix::<f32, 16, 8>::fill(0.0);
    sum.mma(&Matrix::<f32, 16, 8, A>::fill(x), &Matrix::<warpweft::Tf32, 8, 8, B>::fill(Default::default()));
}

fn main() {}
