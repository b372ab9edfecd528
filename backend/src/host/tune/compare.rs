//! Whether two variants' results are the same.

use bytemuck::pod_read_unaligned;
use half::{bf16, f16};
use warpweft_core::ir::Scalar;

/// Floats may differ as much as another order of additions makes them, relative to the larger of
/// their own size and the typical one. Anything else must have the same bytes.
pub fn agree(float: Option<Scalar>, expected: &[u8], actual: &[u8]) -> bool {
    let (decode, tolerance): (fn(&[u8]) -> f64, f64) = match float {
        Some(Scalar::F16) => {
            (|bytes| pod_read_unaligned::<f16>(bytes).into(), 4.0 * f16::EPSILON.to_f64())
        }
        Some(Scalar::BF16) => {
            (|bytes| pod_read_unaligned::<bf16>(bytes).into(), 4.0 * bf16::EPSILON.to_f64())
        }
        Some(Scalar::F32) => {
            (|bytes| pod_read_unaligned::<f32>(bytes).into(), f32::EPSILON.sqrt().into())
        }
        Some(Scalar::F64) => (pod_read_unaligned, f64::EPSILON.sqrt()),
        _ => return expected == actual,
    };
    let size = float.map_or(1, |float| float.bytes() as usize);
    let [expected, actual] = [expected, actual].map(|bytes| bytes.chunks_exact(size).map(decode));
    // The median, since what a variant leaves alone may be huge.
    let mut sizes = Vec::from_iter(expected.clone().map(f64::abs).filter(|size| size.is_finite()));
    let middle = sizes.len() / 2;
    let typical = if sizes.is_empty() {
        0.0
    } else {
        *sizes.select_nth_unstable_by(middle, f64::total_cmp).1
    };
    expected.zip(actual).all(|(a, b)| {
        a == b
            || (a.is_nan() && b.is_nan())
            || (a.is_finite() && (a - b).abs() <= tolerance * a.abs().max(typical))
    })
}
