//! Inverts numbers in a 255-bit prime field. The arithmetic in `field.rs` is plain Rust, with
//! `u128` for its carries, and the host runs it too.

mod field;

use field::Scalar;
use warpweft::{Error, prelude::*};

/// 1 in Montgomery form, which is 2²⁵⁶ modulo the prime.
const ONE: Scalar = Scalar([
    0x0000_0001_ffff_fffe,
    0x5884_b7fa_0003_4802,
    0x998c_4fef_ecbc_4ff5,
    0x1824_b159_acc5_056f,
]);

/// The prime less two. By Fermat's little theorem, that power of a number is its inverse.
const EXPONENT: [u64; 4] =
    [0xffff_fffe_ffff_ffff, 0x53bd_a402_fffe_5bfe, 0x3339_d808_09a1_d805, 0x73ed_a753_299d_7d48];

#[device]
fn inverse(x: Scalar) -> Scalar {
    let mut power = ONE;
    for bit in (0..256).rev() {
        power = power * power;
        if EXPONENT[bit / 64] >> (bit % 64) & 1 == 1 {
            power = power * x;
        }
    }
    power
}

#[kernel]
fn invert(numbers: &mut [Scalar]) {
    if let Some(number) = numbers.get_mut(global_idx().x) {
        *number = inverse(*number);
    }
}

fn main() -> Result<(), Error> {
    let gpu = Device::auto()?;
    let count = if gpu.is_simulator() { 64 } else { 1 << 16 };
    // These are 1, 2, 3 and so on.
    let numbers = Vec::from_iter(std::iter::successors(Some(ONE), |&x| Some(x + ONE)).take(count));

    let mut inverses = gpu.upload(&numbers)?;
    gpu.launch(Grid::cover(count), invert(&mut inverses))?;
    let inverses = inverses.to_vec()?;

    assert!(numbers.iter().zip(&inverses).all(|(&x, &y)| x * y == ONE));
    assert_eq!(inverses[count - 1], inverse(numbers[count - 1]));
    println!("inverted {count} numbers of 255 bits on {gpu}");
    Ok(())
}
