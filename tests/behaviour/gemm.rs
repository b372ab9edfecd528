//! The GEMM, against f64.

use warpweft::{Float, Half, bf16, f16};
use warpweft_kernels::{GemmShape, gemm};

use crate::gpu;

/// Multiplies matrices that start `skew` elements into their buffers.
fn check<T: Half, U: Float>(shapes: &[([usize; 3], usize)]) {
    let (gpu, mut random) = (gpu(), fastrand::Rng::with_seed(2));
    for &([m, n, k], skew) in shapes {
        let mut draw =
            |len| Vec::from_iter((0..skew + len).map(|_| T::from_f32(random.f32() - 0.5)));
        let (a, b) = (draw(m * k), draw(n * k));
        let (on_a, on_b) = (gpu.upload(&a).unwrap(), gpu.upload(&b).unwrap());
        let mut c = gpu.upload(&vec![U::NAN; m * n + 2 * skew]).unwrap();
        let (from_a, from_b) = (on_a.view(skew..).unwrap(), on_b.view(skew..).unwrap());
        gemm(&gpu, GemmShape { m, n, k }, &from_a, &from_b, &mut c.view_mut(skew..).unwrap())
            .unwrap();

        let c = c.to_vec().unwrap();
        assert!(c[..skew].iter().chain(&c[skew + m * n..]).all(|guard| guard.is_nan()));
        for (i, actual) in c[skew..][..m * n].iter().enumerate() {
            let rows = a[skew + i / n * k..][..k].iter().zip(&b[skew + i % n * k..]);
            let expected: f64 = rows.map(|(a, b)| a.to_f64() * b.to_f64()).sum();
            let tolerance = U::EPSILON.to_f64() * expected.abs() + 1e-7 * k as f64;
            assert!(
                (actual.to_f64() - expected).abs() <= tolerance,
                "{m}×{n}×{k} at {i}: {actual} for {expected}"
            );
        }
    }
}

#[test]
fn bf16_is_right_for_whole_ragged_unaligned_and_empty_shapes() {
    check::<bf16, bf16>(&[
        ([128, 256, 320], 0),
        ([130, 200, 72], 0),
        ([100, 77, 123], 0),
        ([128, 128, 64], 1),
        ([2200, 130, 8], 0),
        ([1, 1, 1], 0),
        ([3, 5, 0], 0),
        ([0, 5, 3], 0),
    ]);
}

#[test]
fn f16_factors_give_an_f32_result() {
    check::<f16, f32>(&[([140, 192, 200], 0), ([70, 65, 33], 3)]);
}

#[test]
fn a_bf16_dot_product() {
    let gpu = gpu();
    let [a, b] = [[1.0, 2.0], [3.0, -4.0]].map(|row| gpu.upload(&row.map(bf16::from_f32)).unwrap());
    let mut c = gpu.zeros::<f32>(1).unwrap();
    gemm(&gpu, GemmShape { m: 1, n: 1, k: 2 }, &a, &b, &mut c).unwrap();
    assert_eq!(c.to_vec().unwrap(), [-5.0]);

    gemm(&gpu, GemmShape { m: 1, n: 2, k: 2 }, &a, &b, &mut c).unwrap();
    let error = gpu.sync().unwrap_err().to_string();
    assert!(error.contains("the layout needs a buffer of 4 elements, but the len is 2"), "{error}");
}
