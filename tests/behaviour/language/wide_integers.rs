//! `u128` and `i128`. Their methods are with those of the other widths, in `mirrors`.

use warpweft::{Error, prelude::*};

use crate::gpu;

/// Numbers of every length, with long runs of ones and zeros, and the ties of rounding to floats.
fn samples() -> Vec<u128> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut samples = vec![0, 1, u128::MAX, 1 << 127, (1 << 127) - 1, 1 << 64, (1 << 64) - 1];
    for _ in 0..1500 {
        let digit = |_| [0, 1, 1 << 31, u32::MAX, random.u32(..)][random.usize(..5)];
        let number = [(); 4].map(digit).iter().fold(0, |n, &digit| n << 32 | u128::from(digit));
        let tie =
            (1 << [24, 53][random.usize(..2)] | 1 | random.u128(..2) << 1) << random.u32(..75);
        samples.extend([number >> random.u32(..128), number, tie + random.u128(..2)]);
    }
    samples
}

/// Everything that the operators and casts make of two numbers.
#[device]
fn operations(a: u128, b: u128) -> [u128; 24] {
    let x = a as i128;
    let y = b as i128;
    let divisor = b.max(1);
    let signed_divisor = if y == 0 || y == -1 { 3 } else { y };
    let order = [a < b, a <= b, a > b, a >= b, a == b, a != b, x < y, x <= y, x > y, x >= y];
    let single = f32::from_bits(a as u32);
    let double = f64::from_bits(a as u64 & !(0x3f << 56) | 0x40 << 56 | b as u64 & 0x7 << 56);
    [
        a + b,
        a - b,
        a * b,
        a / divisor,
        a % divisor,
        (x / signed_divisor) as u128,
        (x % signed_divisor) as u128,
        (a / 10)
            ^ (a % 0xffff_ffff_0000_0001)
            ^ (a / (1 << 70))
            ^ (a % (1 << 90))
            ^ (x / 4) as u128,
        a << b,
        a >> b as u8,
        (x >> y) as u128,
        a << 1 ^ a << 64 ^ a << 100 ^ a >> 63 ^ a >> 64 ^ (x >> 65) as u128 ^ (7u32 << b) as u128,
        a & !b | -x as u128,
        order.iter().fold(0, |bits, &holds| bits << 1 | holds as u128),
        (a as i64 as i128 * b as i64 as i128) as u128,
        (a as i64 as i128 * -3) as u128 ^ (a as i8 as u128) ^ (b as u16 as i128) as u128,
        ((a as f32).to_bits() as u128) << 64 | (a as f64).to_bits() as u128,
        ((x as f32).to_bits() as u128) << 64 | (x as f64).to_bits() as u128,
        single as u128,
        single as i128 as u128,
        double as u128,
        double as i128 as u128,
        a as f64 as u128,
        x as f32 as i128 as u128,
    ]
}

#[test]
fn operators_and_casts_match_the_host() {
    #[kernel]
    fn apply(inputs: &[[u128; 2]], outputs: &mut [[u128; 24]]) {
        let i = global_idx().x;
        if let Some(&[a, b]) = inputs.get(i) {
            outputs[i] = operations(a, b);
        }
    }

    let samples = samples();
    let edges = samples[..7].iter().flat_map(|&a| samples[..7].iter().map(move |&b| [a, b]));
    let inputs = Vec::from_iter(edges.chain(samples.windows(2).map(|pair| [pair[0], pair[1]])));
    let gpu = gpu();
    let mut outputs = gpu.zeros(inputs.len()).unwrap();
    let uploaded = gpu.upload(&inputs).unwrap();
    gpu.launch(Grid::cover(inputs.len()), apply(&uploaded, &mut outputs)).unwrap();
    for (&[a, b], actual) in inputs.iter().zip(outputs.to_vec().unwrap()) {
        assert_eq!(actual, operations(a, b), "for {a:#x} and {b:#x}");
    }
}

#[test]
fn they_are_arguments_and_can_be_shown() {
    #[kernel]
    fn show(small: u8, pair: (i128, u128)) {
        panic!("{small} {} {:#x}", pair.0 * 2, warp::broadcast(pair.1, 0));
    }

    let gpu = gpu();
    gpu.launch(Grid::new(1, 32), show(7, (-5 << 70, 3 << 100 | 1))).unwrap();
    let Err(Error::Fault(fault)) = gpu.sync() else { panic!("the kernel panics") };
    assert_eq!(fault.message(), format!("7 {} {:#x}", -10i128 << 70, 3u128 << 100 | 1));
}

#[test]
fn a_product_of_two_words_is_one_multiplication_for_each_half() {
    #[kernel]
    fn multiply(words: &mut [u64]) {
        let product = words[0] as u128 * words[1] as u128;
        (words[0], words[1]) = (product as u64, (product >> 64) as u64);
        (words[2], words[3]) = words[2].carrying_mul(words[3], 0);
    }

    let ptx = gpu().inspect(Grid::new(1, 1), multiply).unwrap().ptx;
    let count = |instruction| ptx.matches(instruction).count();
    assert_eq!([count("mul.lo.u64"), count("mul.hi.u64"), count("addc")], [2, 2, 0], "{ptx}");
}

#[test]
fn a_square_multiplies_each_pair_of_limbs_once() {
    #[kernel]
    fn square(limbs: &[u64], products: &mut [u128]) {
        for i in 0..2 {
            for j in 0..2 {
                products[2 * i + j] = limbs[i] as u128 * limbs[j] as u128;
            }
        }
    }

    let ptx = gpu().inspect(Grid::new(1, 1), square).unwrap().ptx;
    assert_eq!(ptx.matches("mul.hi.u64").count(), 3, "{ptx}");
}

same_as_host! {
    mod literals_constants_and_patterns {
        const MULTIPLIER: u128 = 0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645;
        static POWERS: [i128; 7] = [1, -10, 100, i128::MIN, i128::MAX, 1 << 64, -1 << 64];

        #[derive(Clone, Copy, PartialEq, PartialOrd)]
        #[repr(u128)]
        enum Huge { Top = u128::MAX, Low = 2, High = 1 << 100, Next }
        #[repr(u64)]
        enum Sentinel { First, Last = u64::MAX }

        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
        struct State { tag: u8, value: u128 }

        pub fn run(a: u32, b: u32) -> u64 {
            let mut state = State { tag: 1, ..State::default() };
            let mut step = |by: u32| state.value = state.value * MULTIPLIER + u128::from(by);
            step(a);
            step(b);
            state.value ^= 340282366920938463463374607431768211455 - !0 as u128 / 3;
            let class = match POWERS[a as usize % 7] + i128::from(b % 3) {
                i128::MIN => 1,
                -18446744073709551616..=-10 => 2,
                -9 | 1 => 3,
                0x1_0000_0000_0000_0001.. => 4,
                other => other,
            };
            let huge = [Huge::Top, Huge::Low, Huge::High, Huge::Next];
            let (first, second) = (huge[a as usize % 4], huge[b as usize % 4]);
            let sentinel = if a < b { Sentinel::First } else { Sentinel::Last };
            let terms = [state.value, class as u128, first as u128, sentinel as u128 * 5, -7 as i128 as u128];
            let total = terms.iter().sum::<u128>() + (first < second) as u128;
            let is_large = state > State { tag: 1, value: 1 << 90 };
            (total >> 64) as u64 * 3 + total as u64 + is_large as u64
        }
    }

    mod ranges {
        pub fn run(a: u32, b: u32) -> u64 {
            let start = (1u128 << 64) - (a % 4) as u128;
            let long = start..start + ((b as u128) << 40);
            let (least, most) = long.size_hint();
            let mut total = least as u128 + most.is_some() as u128;
            for item in (start..=start + 5).rev().chain(long.clone().step_by(usize::MAX).take(3)) {
                total = total * 3 + item;
            }
            total += long.clone().step_by(1 << 62).nth(a as usize % 9).unwrap_or(1);
            total += (-(a as i128)..i128::MAX).zip([1, 2]).map(|(x, y)| x * y).sum::<i128>() as u128;
            (total ^ total >> 64) as u64 + long.contains(&(1 << 70)) as u64 + long.count() as u64
        }
    }

    mod division_faults {
        pub fn run(a: u32, b: u32) -> u64 {
            let x = (a as i128) << 96;
            let y = b as i32 as i128;
            (if a % 2 == 0 { x / y } else { x % y } >> 64) as u64 + ((a as u128) % (b / 2) as u128) as u64
        }
    }
}
