//! How `ldmatrix` and `mma` spread matrices over a warp, from the figures in the PTX manual.
//!
//! This follows the manual and not `MatrixType`, so that the two check each other.

use half::{bf16, f16};

use super::warp::Lanes;
use crate::ptx::Type;

/// The manual's `groupID` and twice its `threadID_in_group`.
fn coordinates(lane: usize) -> (usize, usize) {
    (lane / 4, lane % 4 * 2)
}

/// The register that each lane gets from an 8×8 matrix of 16-bit elements.
pub fn distribute(rows: &[[u8; 16]; 8], transpose: bool) -> Lanes {
    let element = |row: usize, column: usize| {
        let (row, column) = if transpose { (column, row) } else { (row, column) };
        u64::from(u16::from_le_bytes([rows[row][2 * column], rows[row][2 * column + 1]]))
    };
    std::array::from_fn(|lane| {
        let (row, column) = coordinates(lane);
        element(row, column) | element(row, column + 1) << 16
    })
}

/// `mma.m16n8k16` on the four registers of A, the two of B and the four of C.
///
/// Each sum is rounded once, to nearest. The hardware truncates as it goes, so its last bits differ.
pub fn multiply_accumulate(ty: Type, registers: [&Lanes; 10]) -> [Lanes; 4] {
    let pair = |register: u64| {
        [register as u16, (register >> 16) as u16].map(|bits| match ty {
            Type::F16 => f16::from_bits(bits).to_f64(),
            _ => bf16::from_bits(bits).to_f32().into(),
        })
    };
    let (mut a, mut b_columns) = ([[0.0; 16]; 16], [[0.0; 16]; 8]);
    for (lane, (group, k)) in (0..32).map(coordinates).enumerate() {
        for i in 0..4 {
            a[group + i % 2 * 8][k + i / 2 * 8..][..2].copy_from_slice(&pair(registers[i][lane]));
        }
        for i in 0..2 {
            b_columns[group][k + i * 8..][..2].copy_from_slice(&pair(registers[4 + i][lane]));
        }
    }
    std::array::from_fn(|i| {
        std::array::from_fn(|lane| {
            let (group, column) = coordinates(lane);
            let products =
                a[group + i / 2 * 8].iter().zip(&b_columns[column + i % 2]).map(|(a, b)| a * b);
            let sum =
                products.sum::<f64>() + f64::from(f32::from_bits(registers[6 + i][lane] as u32));
            (sum as f32).to_bits().into()
        })
    })
}
