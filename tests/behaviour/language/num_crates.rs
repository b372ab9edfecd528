//! The device code for `num-traits` and `num-complex`, against those crates on the host.

use num_complex::{Complex, Complex64};
use warpweft::prelude::*;

/// The bits of a float, with all NaNs alike.
#[device]
pub fn bits(value: f64) -> u64 {
    if value.is_nan() { 1 } else { value.to_bits() }
}

#[device]
pub fn digest<const N: usize>(words: [u64; N]) -> u64 {
    words.iter().fold(0, |total: u64, word| {
        (total ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23)
    })
}

same_as_host! {
    mod identities_and_signs {
        use num_traits::{Bounded, MulAdd, NumAssign, One, Signed, Zero};
        use crate::language::num_crates::{bits, digest};
        fn all<T: Signed + NumAssign + Bounded + MulAdd<Output = T> + Copy + Into<f64>>(mut x: T, y: T) -> u64 {
            let flags = [x.is_zero(), x.is_one(), x.is_positive(), x.is_negative()];
            let values = [x.abs(), x.abs_sub(&y), x.signum(), x.mul_add(y, T::one()), T::min_value(), T::max_value()];
            let mut other = y;
            other.set_one();
            x -= other;
            other.set_zero();
            digest(flags.map(|flag| flag as u64)) ^ digest(values.map(|value| bits(value.into()))) ^ bits((x + other + T::zero()).into())
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let [x, y] = [a, b].map(f32::from_bits);
            let concrete = u8::one() as u64 + b.is_zero() as u64 + bits(num_traits::Inv::inv(x as f64));
            digest([all(a as i32, b as i32), all(x, y), all(x as f64, -y as f64), concrete])
        }
    }
    mod casts {
        use num_traits::{AsPrimitive, FromPrimitive, NumCast, ToPrimitive};
        use crate::language::num_crates::{bits, digest};
        fn seen<T: AsPrimitive<f64> + AsPrimitive<u64>>(value: Option<T>) -> u64 {
            value.map_or(7, |value| bits(value.as_()) ^ AsPrimitive::<u64>::as_(value))
        }
        fn to_all<T: ToPrimitive>(x: T) -> u64 {
            digest([
                seen(x.to_i8()), seen(x.to_i16()), seen(x.to_i32()), seen(x.to_i64()), seen(x.to_i128()), seen(x.to_isize()),
                seen(x.to_u8()), seen(x.to_u16()), seen(x.to_u32()), seen(x.to_u64()), seen(x.to_u128()), seen(x.to_usize()),
                seen(x.to_f32()), seen(x.to_f64()), seen(<u16 as NumCast>::from(x)),
            ])
        }
        fn from_all<T: FromPrimitive + ToPrimitive>(a: u32, x: f32) -> u64 {
            let all = [T::from_i8(a as i8), T::from_u32(a), T::from_i64(a as i32 as i64), T::from_u128((a as u128) << 40), T::from_f32(x)];
            digest(all.map(|value| seen(value.and_then(|value| value.to_f64()))))
        }
        // This has the methods that the traits provide.
        struct Even(i64);
        impl ToPrimitive for Even {
            fn to_i64(&self) -> Option<i64> { (self.0 % 2 == 0).then_some(self.0) }
            fn to_u64(&self) -> Option<u64> { Some(self.0 as u64) }
        }
        impl FromPrimitive for Even {
            fn from_i64(value: i64) -> Option<Self> { Some(Even(value)) }
            fn from_u64(value: u64) -> Option<Self> { Some(Even(!value as i64)) }
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let x = f32::from_bits(a);
            let near_an_end = (1u64 << (b % 64)) as f64 * if a % 2 == 0 { 1.0 } else { -1.0 } + (a % 5) as f64 / 2.0 - 1.0;
            digest([
                to_all(x), to_all(near_an_end), to_all((a as i64) << (b % 40)), to_all(a), to_all(Even(a as i32 as i64)),
                from_all::<i16>(a, x), from_all::<f32>(a, x), from_all::<Even>(a, x),
            ])
        }
    }
    mod integers {
        use num_traits::{PrimInt, WrappingAdd, WrappingMul, WrappingSub};
        use crate::language::num_crates::digest;
        fn all<T: PrimInt + WrappingAdd + WrappingSub + WrappingMul>(x: T, y: T, by: u32) -> u64 {
            let counts = [x.count_ones(), x.count_zeros(), x.leading_ones(), x.leading_zeros(), x.trailing_ones(), x.trailing_zeros()];
            let checked = [x.checked_add(&y), x.checked_sub(&y), x.checked_mul(&y), x.checked_div(&y)];
            let values = [
                x.rotate_left(by), x.rotate_right(by), x.signed_shl(by), x.signed_shr(by), x.unsigned_shl(by), x.unsigned_shr(by),
                x.swap_bytes(), x.reverse_bits(), T::from_be(x), T::from_le(x), x.to_be(), x.to_le(), x.pow(by),
                x.wrapping_add(&y), x.wrapping_sub(&y), x.wrapping_mul(&y), (!x & y | x >> 1) ^ T::max_value(), x.min(y),
            ];
            let word = |value: T| value.to_i64().unwrap() as u64;
            digest(counts.map(u64::from)) ^ digest(checked.map(|value| value.map_or(3, word))) ^ digest(values.map(word))
        }
        pub fn run(a: u32, b: u32) -> u64 { all(a, b, b % 8) ^ all(a as i16, b as i16, a % 8) }
    }
    mod exact_float_methods {
        use num_traits::{Float, FloatConst};
        use crate::language::num_crates::{bits, digest};
        fn all<T: Float + FloatConst>(x: T, y: T) -> u64 {
            let flags = [x.is_nan(), x.is_infinite(), x.is_finite(), x.is_normal(), x.is_subnormal(), x.is_sign_positive(), x.is_sign_negative()];
            let values = [
                x.floor(), x.ceil(), x.round(), x.trunc(), x.fract(), x.abs(), x.signum(), x.recip(), x.sqrt(), x.mul_add(y, x),
                x.max(y).abs(), x.min(y).abs(), x.abs_sub(y), x.copysign(y), x.clamp(-T::one(), T::PI()), x.to_degrees(), x.to_radians(),
                x * T::from(0.1).unwrap(), T::nan(), T::infinity(), T::neg_infinity(), T::neg_zero(), T::min_value(), T::max_value(),
                T::min_positive_value(), T::epsilon(), T::E(), T::FRAC_1_PI(), T::FRAC_1_SQRT_2(), T::FRAC_2_PI(), T::FRAC_2_SQRT_PI(),
                T::FRAC_PI_2(), T::FRAC_PI_3(), T::FRAC_PI_4(), T::FRAC_PI_6(), T::FRAC_PI_8(), T::LN_10(), T::LN_2(), T::LOG10_E(),
                T::LOG2_E(), T::SQRT_2(), T::TAU(), T::LOG10_2(), T::LOG2_10(),
            ];
            digest(flags.map(|flag| flag as u64)) ^ digest(values.map(|value| bits(value.to_f64().unwrap())))
        }
        pub fn run(a: u32, b: u32) -> u64 {
            // What `min` and `max` make of a signalling NaN is unspecified.
            let [x, y] = [a, b].map(|word| if f32::from_bits(word).is_nan() { f32::NAN } else { f32::from_bits(word) });
            all(x, y) ^ all(x as f64 / 3.0, y as f64)
        }
    }
    mod a_number_of_ones_own {
        use std::ops::*;
        use num_complex::Complex;
        use num_traits::{Num, One, Zero};
        #[derive(Clone, Copy, PartialEq)]
        struct Mod(u64);
        impl Add for Mod { type Output = Self; fn add(self, other: Self) -> Self { Self((self.0 + other.0) % 1009) } }
        impl Sub for Mod { type Output = Self; fn sub(self, other: Self) -> Self { Self((self.0 + 1009 - other.0) % 1009) } }
        impl Mul for Mod { type Output = Self; fn mul(self, other: Self) -> Self { Self(self.0 * other.0 % 1009) } }
        impl Div for Mod { type Output = Self; fn div(self, other: Self) -> Self { Self(self.0 / other.0) } }
        impl Rem for Mod { type Output = Self; fn rem(self, other: Self) -> Self { Self(self.0 % other.0) } }
        impl Zero for Mod { fn zero() -> Self { Self(0) } fn is_zero(&self) -> bool { self.0 == 0 } }
        impl One for Mod { fn one() -> Self { Self(1) } }
        impl Num for Mod {
            type FromStrRadixErr = std::num::ParseIntError;
            fn from_str_radix(text: &str, radix: u32) -> Result<Self, Self::FromStrRadixErr> { u64::from_str_radix(text, radix).map(Self) }
        }
        fn horner<T: Num + Clone>(x: T) -> T { (x.clone() + T::one()) * x - T::one() }
        pub fn run(a: u32, b: u32) -> u64 {
            let z = horner(Complex::new(Mod(a as u64 % 1009), Mod(b as u64 % 1009))).powu(b % 11);
            z.re.0 << 32 | horner(z.im).0
        }
    }
    mod complex_arithmetic {
        use num_complex::Complex;
        use num_traits::{One, Zero};
        use crate::language::num_crates::{bits, digest};
        pub fn run(a: u32, b: u32) -> u64 {
            let x = f32::from_bits(a);
            let z = Complex::new(x, f32::from_bits(b));
            let w = Complex { re: b as f32 - 3.0, im: (a % 7) as f32 };
            let mut changed = z;
            changed += w; changed *= &w; changed -= x; changed /= w; changed *= 0.3; changed %= 5.0;
            let values = [
                z + w, &z - w, z * &w, &z / &w, z % w, z + x, z - x, &z * x, z / x, z % x, x + w, x - w, x * w, x / w, x % w,
                -z, -&w, z.conj(), z.inv(), num_traits::Inv::inv(w), z.scale(x), z.unscale(x), z.powu(b % 9), w.powi(a as i32 % 6),
                [z, w].iter().sum(), [z, w].into_iter().product(), Complex::i(), Complex::zero(), Complex::one(), x.into(),
                Complex::default(), Complex::new(z.norm_sqr(), z.l1_norm()), changed,
            ];
            let flags = [z == w, z.is_zero(), z.is_one(), z.is_nan(), z.is_infinite(), z.is_finite(), z.is_normal()];
            let whole = Complex::new(a as i32 % 100, 5) * Complex::new(3, b as i32 % 50) / Complex::new(2, -1);
            digest(values.map(|value| digest([bits(value.re as f64), bits(value.im as f64)])))
                ^ digest(flags.map(|flag| flag as u64)) ^ digest([whole.re as u64, whole.im as u64])
        }
    }
}

const FUNCTIONS: usize = 31;

/// Each function whose result depends on the accuracy of `exp`, `sin` and their relatives.
#[device]
fn elementary<T: num_traits::Float>(z: Complex<T>, w: Complex<T>) -> [Complex<T>; FUNCTIONS] {
    let x = z.re;
    let base = w.re;
    let pair = Complex::new;
    [
        z.exp(),
        z.expf(base),
        z.ln(),
        z.log(base),
        z.sqrt(),
        z.powf(base),
        z.powc(w),
        z.sin(),
        z.cos(),
        z.tan(),
        z.sinh(),
        z.cosh(),
        z.tanh(),
        z.finv(),
        w.fdiv(z),
        Complex::cis(x),
        Complex::from_polar(base, x),
        pair(z.norm(), z.arg()),
        pair(z.to_polar().0, z.to_polar().1),
        pair(x.exp(), x.exp2()),
        pair(x.exp_m1(), x.ln_1p()),
        pair(x.ln(), x.log(base)),
        pair(x.log2(), x.log10()),
        pair(x.powi(3), x.powf(base)),
        pair(x.cbrt(), x.hypot(base)),
        pair(x.sin_cos().0, x.sin_cos().1),
        pair(x.tan(), x.atan2(base)),
        pair(x.asin(), x.acos()),
        pair(x.atan(), x.atanh()),
        pair(x.tanh(), x.asinh()),
        pair(x.acosh(), x.sinh() + x.cosh()),
    ]
}

#[test]
fn elementary_functions_are_close_to_the_hosts() {
    const OTHER: Complex64 = Complex::new(1.75, -0.5);

    #[kernel]
    fn apply(other: Complex64, inputs: &[Complex64], outputs: &mut [[Complex64; FUNCTIONS]]) {
        let i = global_idx().x;
        if let Some(&z) = inputs.get(i) {
            outputs[i] = elementary(z, other);
        }
    }

    let parts = [0.0, -0.0, 0.3, -0.7, 2.5, -4.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let inputs =
        Vec::from_iter(parts.into_iter().flat_map(|re| parts.map(|im| Complex::new(re, im))));
    let gpu = crate::gpu();
    let mut outputs = gpu.zeros(inputs.len()).unwrap();
    let uploaded = gpu.upload(&inputs).unwrap();
    gpu.launch(Grid::cover(inputs.len()), apply(OTHER, &uploaded, &mut outputs)).unwrap();
    let is_close = |a: f64, b: f64| {
        bits(a) == bits(b) || (a != b && (a - b).abs() <= 1e-13 * b.abs().clamp(1.0, 1e9))
    };
    for (&z, actual) in inputs.iter().zip(outputs.to_vec().unwrap()) {
        for (position, (a, b)) in actual.into_iter().zip(elementary(z, OTHER)).enumerate() {
            assert!(
                is_close(a.re, b.re) && is_close(a.im, b.im),
                "function {position} of {z}: {a}, not {b}"
            );
        }
    }
}
