//! How the matrix instructions spread matrices over a warp, from the figures in the PTX manual.
//!
//! This follows the manual and not `MatrixType`, so that the two check each other.

use std::array::from_fn;

use half::{bf16, f16};
use warpweft_core::{
    ir::{Encoding, Product, Scalar},
    library::fp8::{F8E4M3, F8E5M2},
};

use super::warp::Lanes;

/// The manual's `groupID` and `threadID_in_group`.
fn coordinates(lane: usize) -> (usize, usize) {
    (lane / 4, lane % 4)
}

/// The row of an 8×8 matrix, and the byte in it, that has a half of a lane's register.
fn place(lane: usize, half: usize, transpose: bool) -> (usize, usize) {
    let (group, thread) = coordinates(lane);
    if transpose { (2 * thread + half, 2 * group) } else { (group, 4 * thread + 2 * half) }
}

/// The register that each lane gets from an 8×8 matrix of 16-bit elements.
pub fn distribute(rows: &[[u8; 16]; 8], transpose: bool) -> Lanes {
    from_fn(|lane| {
        let [low, high] = [0, 1].map(|half| {
            let (row, byte) = place(lane, half, transpose);
            u64::from(u16::from_le_bytes([rows[row][byte], rows[row][byte + 1]]))
        });
        low | high << 16
    })
}

/// The inverse of [`distribute`].
pub fn gather(register: &Lanes, transpose: bool) -> [[u8; 16]; 8] {
    let mut rows = [[0; 16]; 8];
    for (lane, word) in register.iter().enumerate() {
        for half in 0..2 {
            let (row, byte) = place(lane, half, transpose);
            rows[row][byte..][..2].copy_from_slice(&word.to_le_bytes()[2 * half..][..2]);
        }
    }
    rows
}

/// The element in the low bits of `bits`.
fn decode(encoding: Encoding, bits: u64) -> f64 {
    match encoding {
        Encoding::F16 => f16::from_bits(bits as u16).to_f64(),
        Encoding::BF16 => bf16::from_bits(bits as u16).to_f32().into(),
        Encoding::TF32 => f32::from_bits(bits as u32 & !0x1fff).into(),
        Encoding::F64 => f64::from_bits(bits),
        Encoding::S8 => (bits as i8).into(),
        Encoding::U8 => (bits as u8).into(),
        Encoding::E4M3 => F8E4M3::from_bits(bits as u8).to_f32().into(),
        Encoding::E5M2 => F8E5M2::from_bits(bits as u8).to_f32().into(),
    }
}

/// Eight rows of A or columns of B, from one register for each stretch of the inner dimension.
fn lines<'a>(encoding: Encoding, registers: impl Iterator<Item = &'a &'a Lanes>) -> [[f64; 32]; 8] {
    let bits = encoding.storage().bits() as usize;
    let (per_register, mut lines) = (32usize.div_ceil(bits), [[0.0; 32]; 8]);
    for (stretch, register) in registers.enumerate() {
        for (lane, (group, thread)) in (0..32).map(coordinates).enumerate() {
            for i in 0..per_register {
                let k = (4 * stretch + thread) * per_register + i;
                lines[group][k] = decode(encoding, register[lane] >> (i * bits));
            }
        }
    }
    lines
}

/// `mma`, with 16 rows if A has four registers and 8 if it has one.
///
/// With `f32` and `f16`, each sum is rounded once, to nearest. The hardware truncates as it goes, so
/// its last bits differ.
pub fn multiply_accumulate(
    product: Product,
    a: &[&Lanes],
    b: &[&Lanes],
    c: &[&Lanes],
) -> Vec<Lanes> {
    let halves = a.len() / b.len();
    let depth = 4 * b.len() * 32usize.div_ceil(product.a.storage().bits() as usize);
    let columns = lines(product.b, b.iter());
    let mut results = Vec::new();
    for (half, c) in c.chunks(c.len() / halves).enumerate() {
        let rows = lines(product.a, a.iter().skip(half).step_by(halves));
        let dot = |lane: usize, second: usize, start: f64| {
            let (group, thread) = coordinates(lane);
            let pairs = rows[group].iter().zip(&columns[2 * thread + second]).take(depth);
            match product.sum {
                Scalar::F64 => pairs.fold(start, |sum, (a, b)| a.mul_add(*b, sum)),
                _ => pairs.map(|(a, b)| a * b).sum::<f64>() + start,
            }
        };
        let add = |lane: usize, second: usize, old: u64| match product.sum {
            Scalar::F16 => {
                f16::from_f64(dot(lane, second, decode(Encoding::F16, old))).to_bits().into()
            }
            Scalar::F32 => {
                (dot(lane, second, f32::from_bits(old as u32).into()) as f32).to_bits().into()
            }
            Scalar::F64 => dot(lane, second, f64::from_bits(old)).to_bits(),
            _ => u64::from((old as u32).wrapping_add_signed(dot(lane, second, 0.0) as i32)),
        };
        match *c {
            [pair] => {
                results.push(from_fn(|l| add(l, 0, pair[l]) | add(l, 1, pair[l] >> 16) << 16))
            }
            _ => results.extend([0, 1].map(|second| from_fn(|l| add(l, second, c[second][l])))),
        }
    }
    results
}
