//! Arithmetic on numbers of two words: full products, carries, and 128-bit division.

use warpweft_macros::library;

use super::widths::AnyInteger;
use crate::{
    ir::{Binary, Cast, Scalar},
    library::primitives::{self, convert},
};

/// The low 32 bits, which are one digit of a long division.
const DIGIT: u64 = u32::MAX as u64;

/// The low and the high 64 bits of `value`.
#[library]
pub fn halves<T: AnyInteger>(value: T) -> (u64, u64) {
    let bits: u128 = convert(value);
    (bits as u64, (bits >> 64) as u64)
}

/// The 128-bit integer with these halves.
#[library]
pub fn joined<T: AnyInteger>(low: u64, high: u64) -> T {
    convert((high as u128) << 64 | low as u128)
}

/// The high half of the full product.
#[library]
pub fn multiply_high<T: AnyInteger>(a: T, b: T) -> T {
    if T::BITS <= 64 {
        return multiply_high_in_one_op(a, b);
    }
    let (a_low, a_high) = halves(a);
    let (b_low, b_high) = halves(b);
    let (_, carry) = a_low.carrying_mul(b_low, 0);
    let (middle, first_carry) = a_low.carrying_mul(b_high, carry);
    let (_, second_carry) = a_high.carrying_mul(b_low, middle);
    let (low, high) = a_high.carrying_mul_add(b_high, first_carry, second_carry);
    let unsigned: T = joined(low, high);
    if !T::SIGNED {
        return unsigned;
    }
    // A negative factor has counted for 2¹²⁸ more than it is.
    unsigned - (a >> 127 & b) - (b >> 127 & a)
}

#[library]
fn multiply_high_in_one_op<T: AnyInteger>(a: T, b: T) -> T {
    intrinsic!(|k, arguments, ty| {
        let kind = if T::SIGNED { Binary::SMulHigh } else { Binary::UMulHigh };
        primitives::binary(k, kind, arguments, ty)
    })
}

/// `a + b + carry` on unsigned integers, and the carry out of it.
#[library]
pub fn add_with_carry<T: AnyInteger>(a: T, b: T, carry: bool) -> (T, bool) {
    intrinsic!(|k, arguments, ty| {
        let words = k.leaves(&arguments[0]).into_iter().zip(k.leaves(&arguments[1]));
        let mut carry = k.scalar(&arguments[2])?;
        let emit = &mut k.emit;
        let mut results = Vec::new();
        for (a, b) in words {
            let scalar = Scalar::expect(emit.ctx, a);
            let word = if scalar == Scalar::I64 { scalar } else { Scalar::I32 };
            let [a, b] = [a, b].map(|addend| emit.cast(Cast::Unsigned, addend, word));
            // Ones above a narrow number pass its carry on to the top of the word.
            let a = emit.binary_with(Binary::Or, a, !scalar.mask());
            let sum = emit.carrying_add(a, b, carry);
            carry = emit.carry(a, b, carry);
            results.push(emit.cast(Cast::Unsigned, sum, scalar));
        }
        results.push(carry);
        Ok(k.assemble(ty, results))
    })
}

/// `dividend / divisor` on a 128-bit integer, or `dividend % divisor` if `wants_remainder`.
#[library(twins)]
pub fn divide<T: AnyInteger>(dividend: T, divisor: T, wants_remainder: bool) -> T {
    let overflows = T::SIGNED & (dividend == T::MIN) & (divisor == !T::ZERO);
    if wants_remainder {
        assert!(divisor != T::ZERO, "attempt to calculate the remainder with a divisor of zero");
        assert!(!overflows, "attempt to calculate the remainder with overflow");
    } else {
        assert!(divisor != T::ZERO, "attempt to divide by zero");
        assert!(!overflows, "attempt to divide with overflow");
    }
    // These are all ones for a negative number, and `(x ^ sign) - sign` then negates `x`.
    let dividend_sign = if T::SIGNED { dividend >> 127 } else { T::ZERO };
    let divisor_sign = if T::SIGNED { divisor >> 127 } else { T::ZERO };
    let (quotient, remainder) = divide_unsigned(
        convert((dividend ^ dividend_sign) - dividend_sign),
        convert((divisor ^ divisor_sign) - divisor_sign),
    );
    let magnitude: T = convert(if wants_remainder { remainder } else { quotient });
    let sign = if wants_remainder { dividend_sign } else { dividend_sign ^ divisor_sign };
    (magnitude ^ sign) - sign
}

/// The quotient and the remainder.
#[library]
fn divide_unsigned(dividend: u128, divisor: u128) -> (u128, u128) {
    let (divisor_low, divisor_high) = halves(divisor);
    if divisor_high == 0 {
        let (low, high) = halves(dividend);
        let (quotient, remainder) = divide_by_word(joined(low, high % divisor_low), divisor_low);
        return (joined(quotient, high / divisor_low), remainder as u128);
    }
    // Dividing by just the divisor's leading 64 bits gives the quotient, or one more. Halving the
    // dividend first makes that fit in a word.
    let zeros = divisor_high.leading_zeros();
    let (_, leading) = halves(divisor << zeros);
    let estimate = divide_by_word(dividend >> 1, leading).0 >> (63 - zeros);
    let quotient = estimate.saturating_sub(1) as u128;
    let remainder = dividend - quotient * divisor;
    if remainder >= divisor { (quotient + 1, remainder - divisor) } else { (quotient, remainder) }
}

/// The quotient, which must fit in a word, and the remainder.
///
/// This is Algorithm D of Knuth's "The Art of Computer Programming", section 4.3.1, on 32-bit
/// digits. Its divisions have 64 bits, so the passes turn them into multiplications if the divisor
/// is a constant.
#[library]
fn divide_by_word(dividend: u128, divisor: u64) -> (u64, u64) {
    let zeros = divisor.leading_zeros() % 64;
    let divisor = divisor << zeros;
    let (low, high) = halves(dividend << zeros);
    let (first, rest) = next_digit(high, low >> 32, divisor);
    let (second, rest) = next_digit(rest, low & DIGIT, divisor);
    (first << 32 | second, rest >> zeros)
}

/// One digit of a quotient and what remains, after `digit` is brought down beside `rest`. The
/// `divisor` is above `rest`, and has its top bit set.
#[library]
fn next_digit(rest: u64, digit: u64, divisor: u64) -> (u64, u64) {
    // The estimate from the divisor's first digit is at most two too large. Its second digit then
    // wants more than is left.
    let estimate = rest / (divisor >> 32);
    let left = (rest - estimate * (divisor >> 32)) << 32 | digit;
    let wanted = estimate * (divisor & DIGIT);
    let is_short = wanted > left;
    let excess = is_short as u64 + (is_short & (wanted - left > divisor)) as u64;
    (estimate - excess, left - wanted + excess * divisor)
}
