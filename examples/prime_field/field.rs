//! The scalar field of the curve BLS12-381, written as crates for the host write it.

/// The prime, with its lowest limb first.
const MODULUS: [u64; 4] =
    [0xffff_ffff_0000_0001, 0x53bd_a402_fffe_5bfe, 0x3339_d808_09a1_d805, 0x73ed_a753_299d_7d48];

/// `-1 / MODULUS`, modulo 2⁶⁴.
const INVERSE: u64 = 0xffff_fffe_ffff_ffff;

pub use arithmetic::Scalar;

#[warpweft::device]
mod arithmetic {
    use std::ops::{Add, Mul};

    use super::{INVERSE, MODULUS};

    /// `a + b * c + carry`, and the next carry.
    const fn mac(a: u64, b: u64, c: u64, carry: u64) -> (u64, u64) {
        let wide = a as u128 + b as u128 * c as u128 + carry as u128;
        (wide as u64, (wide >> 64) as u64)
    }

    /// `a + b + carry`, and the next carry.
    const fn adc(a: u64, b: u64, carry: u64) -> (u64, u64) {
        let wide = a as u128 + b as u128 + carry as u128;
        (wide as u64, (wide >> 64) as u64)
    }

    /// `a - b - borrow`, and the next borrow, which is zero or all ones.
    const fn sbb(a: u64, b: u64, borrow: u64) -> (u64, u64) {
        let wide = (a as u128).wrapping_sub(b as u128 + (borrow >> 63) as u128);
        (wide as u64, (wide >> 64) as u64)
    }

    /// A number `x` in Montgomery form: the limbs of `x * 2²⁵⁶`, modulo the prime.
    #[derive(
        Clone, Copy, Debug, PartialEq, warpweft::bytemuck::Pod, warpweft::bytemuck::Zeroable,
    )]
    #[bytemuck(crate = "warpweft::bytemuck")]
    #[repr(transparent)]
    pub struct Scalar(pub [u64; 4]);

    impl Scalar {
        /// A number below twice the prime, brought below the prime.
        fn reduced(mut limbs: [u64; 4]) -> Self {
            let mut borrow = 0;
            for i in 0..4 {
                (limbs[i], borrow) = sbb(limbs[i], MODULUS[i], borrow);
            }
            let mut carry = 0;
            for i in 0..4 {
                (limbs[i], carry) = adc(limbs[i], MODULUS[i] & borrow, carry);
            }
            Self(limbs)
        }
    }

    impl Add for Scalar {
        type Output = Self;

        fn add(self, other: Self) -> Self {
            let mut sum = [0; 4];
            let mut carry = 0;
            for (i, limb) in sum.iter_mut().enumerate() {
                (*limb, carry) = adc(self.0[i], other.0[i], carry);
            }
            Self::reduced(sum)
        }
    }

    impl Mul for Scalar {
        type Output = Self;

        fn mul(self, other: Self) -> Self {
            let mut t = [0; 8];
            for i in 0..4 {
                let mut carry = 0;
                for j in 0..4 {
                    (t[i + j], carry) = mac(t[i + j], self.0[i], other.0[j], carry);
                }
                t[i + 4] = carry;
            }
            // Montgomery's reduction adds the multiples of the prime that clear the low limbs.
            let mut top = 0;
            for i in 0..4 {
                let k = t[i].wrapping_mul(INVERSE);
                let mut carry = 0;
                for j in 0..4 {
                    (t[i + j], carry) = mac(t[i + j], k, MODULUS[j], carry);
                }
                (t[i + 4], top) = adc(t[i + 4], carry, top);
            }
            Self::reduced([t[4], t[5], t[6], t[7]])
        }
    }
}
