//! Tuned GPU kernels, written in safe Rust with warpweft's public API alone.

mod gemm;

pub use gemm::{GemmShape, gemm};
