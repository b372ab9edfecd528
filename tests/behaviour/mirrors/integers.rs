//! The methods of the integers of every width.

use std::num::Wrapping;

use warpweft::Integer;

use super::table::pairs;

/// Pairs of edge values for an integer of this width, and seeded pairs of every magnitude.
fn cases<T>(bits: u32, narrow: fn(u128) -> T) -> Vec<[T; 2]> {
    let half = 1 << (bits - 1);
    let root = (u128::MAX >> (128 - bits)).isqrt();
    let width = u128::from(bits);
    let small = [0, 1, 2, 3, 10, 99, 100, width - 1, width, !0, !1, !9];
    let large = [half - 1, half, half + 1, root, root + 1, root * root - 1, root * root];
    let mut cases = pairs(&[&small[..], &large].concat());
    let mut random = fastrand::Rng::with_seed(1);
    let mut any = || (random.i128(..) >> random.u32(128 - bits..128)) as u128;
    cases.extend((0..60).map(|_| [any(), any()]));
    cases.into_iter().map(|pair| pair.map(narrow)).collect()
}

macro_rules! integers {
    ($name:ident: $ty:ident, |$a:ident, $b:ident| [$($row:expr),* $(,)?]) => {
        table!($name, cases($ty::BITS, |bits| bits as $ty), |[$a, $b] in [$ty; 2], log| [
            $a.overflowing_add($b), $a.overflowing_sub($b), $a.overflowing_mul($b), $a.overflowing_div($b),
            $a.overflowing_rem($b), $a.overflowing_neg(), $a.overflowing_shl($b as u32),
            $a.overflowing_shr($b as u32), $a.overflowing_pow($b as u32),
            [$a.wrapping_add($b), $a.wrapping_sub($b), $a.wrapping_mul($b), $a.wrapping_neg()],
            [$a.wrapping_shl($b as u32), $a.wrapping_shr($b as u32), $a.wrapping_pow($b as u32), $a.pow($b as u32)],
            $a.wrapping_div($b), $a.wrapping_rem($b), $a.div_euclid($b), $a.rem_euclid($b),
            [$a.checked_add($b), $a.checked_sub($b), $a.checked_mul($b), $a.checked_neg()],
            [$a.checked_div($b), $a.checked_rem($b), $a.checked_div_euclid($b), $a.checked_rem_euclid($b)],
            [$a.checked_shl($b as u32), $a.checked_shr($b as u32), $a.checked_pow($b as u32)],
            [$a.saturating_add($b), $a.saturating_sub($b), $a.saturating_mul($b), $a.saturating_pow($b as u32)],
            $a.saturating_div($b), $a.abs_diff($b), $a.midpoint($b), $a.isqrt(),
            [$a.checked_ilog2(), $a.checked_ilog10(), $a.checked_ilog($b)], $a.ilog2(), $a.ilog10(), $a.ilog($b),
            [$a.count_ones(), $a.count_zeros(), $a.leading_zeros(), $a.leading_ones()],
            [$a.trailing_zeros(), $a.trailing_ones()],
            [$a.unbounded_shl($b as u32), $a.unbounded_shr($b as u32), $a.rotate_left($b as u32), $a.rotate_right($b as u32)],
            [$a.reverse_bits(), $a.swap_bytes(), $a.to_le(), $a.to_be(), $ty::from_le($a), $ty::from_be($a)],
            [$ty::from_le_bytes($a.to_be_bytes()), $ty::from_be_bytes($a.to_ne_bytes()), $ty::from_ne_bytes($a.to_le_bytes())],
            $a.to_be_bytes(), [$a.min($b), $a.max($b)], $a.clamp($b, 100), ($a.cmp(&$b), $a.partial_cmp(&$b)),
            (i8::try_from($a).ok(), u64::try_from($a).ok()), (u16::try_from($a).ok(), i32::try_from($a).ok()),
            $($row),*
        ]);
    };
}

macro_rules! widths {
    ($($unsigned_name:ident $unsigned:ident, $signed_name:ident $signed:ident;)*) => {$(
        integers!($unsigned_name: $unsigned, |a, b| [
            a.cast_signed(), a.div_ceil(b), a.next_multiple_of(b), a.checked_next_multiple_of(b),
            [a.is_multiple_of(b), a.is_power_of_two()], (a.next_power_of_two(), a.checked_next_power_of_two()),
            a.overflowing_add_signed(b as $signed), a.checked_add_signed(b as $signed),
            [a.wrapping_add_signed(b as $signed), a.saturating_add_signed(b as $signed)],
            [a.carrying_add(b, a & 1 == 1), a.borrowing_sub(b, a & 1 == 1), a.carrying_add(b, true), a.borrowing_sub(b, false)],
            [a.carrying_mul(b, !b), a.carrying_mul_add(b, a, b)],
        ]);

        integers!($signed_name: $signed, |a, b| [
            [a.abs(), a.wrapping_abs(), a.saturating_abs(), a.saturating_neg(), a.signum()], a.overflowing_abs(),
            [a.checked_abs(), a.checked_isqrt(), a.checked_add_unsigned(b as $unsigned)],
            [a.unsigned_abs(), a.cast_unsigned()], [a.is_positive(), a.is_negative()],
            a.overflowing_add_unsigned(b as $unsigned),
            [a.wrapping_add_unsigned(b as $unsigned), a.saturating_add_unsigned(b as $unsigned)],
        ]);
    )*};
}

// On a device, `usize` and `isize` are the 64-bit types.
widths! {
    of_u8 u8, of_i8 i8;
    of_u16 u16, of_i16 i16;
    of_u32 u32, of_i32 i32;
    of_u64 u64, of_i64 i64;
    of_u128 u128, of_i128 i128;
}

// These are written over the methods above, in the same way for every width.
table!(seldom_used, cases(8, |bits| bits as i8), |[a, b] in [i8; 2], log| [
    a.overflowing_div_euclid(b), a.overflowing_rem_euclid(b), a.wrapping_div_euclid(b), a.wrapping_rem_euclid(b),
    a.strict_add(b), a.strict_sub(b), a.strict_mul(b), a.strict_div(b), a.strict_rem(b), a.strict_neg(),
    a.strict_shl(b as u32), a.strict_shr(b as u32), a.strict_pow(b as u32),
    // SAFETY: The operands are too small to overflow.
    unsafe { (a / 16).unchecked_mul(b / 16).unchecked_add(a / 8).unchecked_sub(b / 8) },
    (a.overflowing_sub_unsigned(b as u8), a.checked_sub_unsigned(b as u8)),
    [a.wrapping_sub_unsigned(b as u8), a.saturating_sub_unsigned(b as u8)],
    ((a as u8).overflowing_sub_signed(b), (a as u8).checked_sub_signed(b)),
    [(a as u8).wrapping_sub_signed(b), (a as u8).saturating_sub_signed(b)], (a as u8).checked_signed_diff(b as u8),
]);

table!(wrapping, cases(16, |bits| bits as i16), |[a, b] in [i16; 2], log| [
    [(Wrapping(a) + Wrapping(b)).0, (Wrapping(a) - Wrapping(b)).0, (Wrapping(a) * Wrapping(b)).0],
    [(Wrapping(a) & Wrapping(b)).0, (Wrapping(a) | Wrapping(b)).0, (Wrapping(a) ^ Wrapping(b)).0],
    [(Wrapping(a) << b as usize).0, (Wrapping(a) >> b as usize).0, (-Wrapping(a)).0, (!Wrapping(a)).0],
    (Wrapping(a) / Wrapping(b)).0, (Wrapping(a) % Wrapping(b)).0, Wrapping(a).cmp(&Wrapping(b)),
    (i16::from_i64(a as i64 * 3), a.to_i64()),
]);
