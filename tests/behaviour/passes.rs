//! What the passes make of ordinary kernels, and what they must leave alone.

use warpweft::{
    ir::{base::*, print_kernel, verify_kernel},
    plumbing::{self, any, build_kernel, function_of},
    prelude::*,
};

/// The optimised ops of a device function, as a kernel for blocks of 128 threads.
macro_rules! optimized {
    ($call:expr) => {{
        let ctx = &mut Context::new();
        let kernel = build_kernel(ctx, function_of!($call)(), [128, 1, 1]).unwrap().kernel;
        plumbing::passes::optimize(ctx, kernel).unwrap();
        verify_kernel(ctx, kernel).unwrap();
        print_kernel(ctx, kernel)
    }};
}

#[track_caller]
fn assert_counts(ir: &str, expected: &[(&str, usize)]) {
    let actual = expected.iter().map(|&(word, _)| (word, ir.matches(word).count()));
    assert_eq!(Vec::from_iter(actual), expected, "{ir}");
}

#[device]
#[allow(dead_code, clippy::needless_range_loop, reason = "these are compiled, and never called")]
mod samples {
    use warpweft::prelude::*;

    pub fn provable(x: &[f32], y: &mut [f32]) {
        let mut tile = shared::<[f32; 128]>();
        for i in 0..x.len() {
            tile[thread_idx().x] += x[i] + tile[i % 100];
        }
        if global_idx().x >= y.len() {
            return;
        }
        for i in 0..100i32 {
            y[global_idx().x] += tile[i as usize + 28];
        }
    }

    pub fn unprovable(n: usize, y: &mut [f32]) {
        let tile = shared::<[f32; 127]>();
        for i in 0..=n {
            y[i] = tile[thread_idx().x] + tile[i % 128];
        }
    }

    pub fn small_arrays(x: &[[f32; 4]], y: &mut [[f32; 4]]) {
        let (row, mut sums) = (x[0], [0.0; 4]);
        for i in 0..4 {
            sums[i] = row[..=i].iter().sum();
        }
        y[0] = sums;
    }

    pub fn chain(x: &[f32], y: &[f32], out: &mut [f32]) {
        out[0] = x.iter().zip(y).map(|(x, y)| x * y).sum();
    }

    pub fn divisions(n: i64, out: &mut [f32]) {
        let unused = n * n;
        out[thread_idx().x / 7] = (n / 10 + n % 32) as f32 / 8.0 / 3.0 + (2 + 3 * 4) as f32;
        _ = unused;
    }
}

#[test]
fn checks_that_cannot_fail_go() {
    assert_counts(
        &optimized!(samples::provable::twin(any(), any())),
        &[("gpu.check", 0), ("Generic", 0)],
    );
}

#[test]
fn checks_that_can_fail_stay() {
    assert_counts(&optimized!(samples::unprovable::twin(any(), any())), &[("gpu.check", 3)]);
}

#[test]
fn small_arrays_end_up_in_registers() {
    let ir = optimized!(samples::small_arrays::twin(any(), any()));
    assert_counts(
        &ir,
        &[("gpu.allocate", 0), ("gpu.branch", 0), ("gpu.load", 4), ("gpu.store", 4)],
    );
}

#[test]
fn an_iterator_chain_is_one_plain_loop() {
    let ir = optimized!(samples::chain::twin(any(), any(), any()));
    assert_counts(
        &ir,
        &[
            ("gpu.allocate", 0),
            ("gpu.undefined", 0),
            ("gpu.check", 1),
            ("gpu.branch", 2),
            ("gpu.load", 2),
        ],
    );
}

#[test]
fn constants_fold_and_divide_by_multiplying() {
    let ir = optimized!(samples::divisions::twin(any(), any()));
    // Only `/ 3.0` has no exact reciprocal.
    assert_counts(
        &ir,
        &[("Div", 1), ("Rem", 0), ("MulHigh", 2), ("SignedToFloat", 1), ("gpu.check", 1)],
    );
}
