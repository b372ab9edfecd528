//! The float functions that the hardware lacks.

use warpweft_macros::library;

/// `a % b`, exactly, by long division of the significands.
#[library(twins)]
pub(crate) fn remainder(a: f64, b: f64) -> f64 {
    if !a.is_finite() || b.is_nan() || b == 0.0 {
        return f64::NAN;
    }
    if a.abs() < b.abs() {
        return a;
    }
    // Each is its significand times 2 to the power of its exponent less 1075.
    let split = |value: f64| {
        let bits = value.abs().to_bits();
        let exponent = (bits >> 52).max(1);
        (bits - ((exponent - 1) << 52), exponent)
    };
    let ((dividend, mut exponent), (divisor, least_exponent)) = (split(a), split(b));
    let mut rest = dividend % divisor;
    while exponent > least_exponent {
        let step = (exponent - least_exponent).min(11);
        (rest, exponent) = ((rest << step) % divisor, exponent - step);
    }
    let unit = f64::from_bits(least_exponent << 52) * f64::EPSILON;
    (rest as f64 * unit).copysign(a)
}
