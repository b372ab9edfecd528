//! Closures, generics, patterns, derives and unrolling, against the host.

use warpweft::prelude::*;

same_as_host! {
    mod references_chosen_at_run_time {
        const TABLE: [u32; 4] = [3, 1, 4, 1];
        const WORDS: &[u32] = &[10, 20, 30];
        fn longer<'a>(a: &'a [u32], b: &'a [u32]) -> &'a [u32] { if a.len() > b.len() { a } else { b } }
        pub fn run(a: u32, b: u32) -> u64 {
            let (mut x, mut y, own) = (a, b, [a, b, 7, 8, 9]);
            *(if a > b { &mut x } else { &mut y }) += 1;
            let mut rest: &[u32] = if b % 2 == 0 { &TABLE } else { &own };
            let mut total = 0;
            while let [first, tail @ ..] = rest { total = total * 3 + *first as u64; rest = tail; }
            let picked = longer(&own[..a as usize % 6], WORDS);
            total ^ (x ^ y ^ picked[picked.len() - 1]) as u64
        }
    }

    mod variables_and_methods_named_like_other_things {
        mod noise { pub struct Seed(pub u32); pub fn at(x: u32) -> u32 { x.rotate_left(7) ^ 5 } }
        impl noise::Seed { fn r#gen(&self) -> u32 { self.0 / 3 } }
        pub fn run(a: u32, b: u32) -> u64 {
            use core::cmp;
            let (noise, cmp, double) = (noise::at(a), b, 1);
            let inner = { fn double(x: u32) -> u32 { x << 1 } double(a) };
            (cmp::max(noise::at(noise), cmp) ^ noise::Seed(inner).r#gen() ^ double) as u64
        }
    }

    mod names_that_hide_those_of_a_glob {
        mod reference { pub fn step(x: u32) -> u32 { x / 2 } pub fn twice(x: u32) -> u32 { step(step(x)) } }
        use reference::*;
        struct Circle(u32);
        enum Shape { Circle(Circle), None }
        use Shape::*;
        enum Term { Neg(u32), Plain(u32) }
        use {Term::*, core::ops::Neg};
        impl Neg for Term { type Output = u32; fn neg(self) -> u32 { match self { Neg(x) => x, Plain(x) => !x } } }
        fn step(#[allow(unused_mut)] mut x: u32) -> u32 { x / 3 }
        pub fn run(a: u32, b: u32) -> u64 {
            use core::cmp::max;
            let shape = if a > b { Shape::Circle(Circle(step(a))) } else { None };
            (match shape { Shape::Circle(circle) => circle.0, None => twice(-Neg(b)) } ^ [a, b].map(step).into_iter().fold(7, max)) as u64
        }
    }

    mod generic_code_over_generic_impls {
        use core::{iter::Sum, ops::{AddAssign, Neg}};
        trait Count { fn count_of(&self) -> u32; fn is_none(&self) -> bool { self.count_of() == 0 } }
        struct Bag<T>(Option<T>);
        impl<T> Count for Bag<T> { fn count_of(&self) -> u32 { self.0.is_some() as u32 } }
        impl<T> Bag<T> { fn new(item: Option<T>) -> Self { Self(item) } fn is_full(&self) -> bool { !self.is_none() } }
        impl<T> Neg for Bag<T> { type Output = u32; fn neg(self) -> u32 { 1 - self.count_of() } }
        trait Total<T> { fn total(&self) -> T; }
        impl<T: Copy + Sum> Total<T> for [T] { fn total(&self) -> T { self.iter().copied().sum() } }
        trait Second: Iterator + Sized { fn second(mut self) -> Option<Self::Item> { self.next(); self.next() } }
        impl<I: Iterator> Second for I {}
        fn outer<T>(x: &[T]) -> T where T: Copy + Sum { inner(x) }
        fn inner<T: Copy + Sum>(x: &[T]) -> T { x.total() }
        fn later(items: impl Iterator<Item = u32>) -> u32 { items.second().unwrap_or(9) }
        fn packed<T>(item: Option<T>) -> impl Count { Bag(item) }
        fn lacks<T: Copy>(item: Option<T>) -> u32 { -Bag(item) + Bag(item).is_full() as u32 * 4 + packed(item).count_of() * 8 }
        fn added<T: for<'a> AddAssign<&'a T>>(mut x: T, y: T) -> T { x += &y; x }
        pub fn run(a: u32, b: u32) -> u64 {
            added(outer(&[a as u64, b as u64]), later(a % 3..b % 5) as u64) + lacks(a.checked_sub(b)) as u64
        }
        // What does not rely on them stays open to the host's types.
        const _: fn(Option<String>) -> Bag<String> = Bag::new;
    }

    mod statics_that_are_not_copy {
        struct Body { mass: u32, at: [u32; 2] }
        impl Body { fn moment(&self) -> u32 { self.mass * self.at[0] } fn grow(&mut self) -> u32 { self.mass += 1; self.mass } }
        static SUN: Body = Body { mass: 9, at: [2, 3] };
        static ALL: [Body; 2] = [Body { mass: 1, at: [4, 5] }, Body { mass: 6, at: [7, 8] }];
        const MOON: Body = Body { mass: 2, at: [1, 1] };
        pub fn run(a: u32, b: u32) -> u64 {
            let (some, moved) = (&ALL[..b as usize % 3], MOON);
            (SUN.at[a as usize % 2] + SUN.moment() + some.iter().map(Body::moment).sum::<u32>() + MOON.grow() + MOON.grow() + moved.mass) as u64
        }
    }

    mod returned_closures_that_borrow_generic_data {
        struct Slots<T>([Option<T>; 3]);
        impl<T> Slots<T> { fn iter(&self) -> impl Iterator<Item = &T> { self.0.iter().filter_map(|x| x.as_ref()) } }
        trait Cells<T: Copy> {
            fn get(&self, at: usize) -> T;
            fn pair(&self, other: &[T]) -> impl Iterator<Item = T> { [self.get(0), other[0]].into_iter() }
            fn all(&self) -> impl Iterator<Item = T>;
        }
        impl<T: Copy> Cells<T> for [T; 4] {
            fn get(&self, at: usize) -> T { self[at] }
            fn all(&self) -> impl Iterator<Item = T> { self.iter().copied() }
        }
        fn getter<T: Copy>(x: &[T]) -> impl Fn(usize) -> T { move |i| x[i] }
        fn lender<'a, T>(x: &'a [T]) -> impl Fn(usize) -> &'a T { move |i| &x[i] }
        fn column<T: Copy>(x: &[T], width: usize) -> impl Iterator<Item = T> { (0..2).map(move |i| x[i * width]) }
        fn doubled(f: &impl Fn(usize) -> u32) -> impl Fn(usize) -> u32 { move |i| f(i) << 1 }
        fn up_to(end: &u32) -> impl Iterator<Item = u32> + use<> { 0..*end % 5 }
        fn largest<I: Iterator<Item: Copy + PartialOrd + Into<u64>>>(items: I) -> u64 { items.reduce(|a, b| if a < b { b } else { a }).map_or(0, |x| x.into()) }
        pub fn run(a: u32, b: u32) -> u64 {
            let (x, at) = ([a, b, 3, a ^ b], b as usize % 4);
            let filled = Slots([Some(a), None, Some(b)]).iter().fold(1, |all, x| all ^ x);
            largest(column(&x, 3).chain(up_to(&a))) + largest(x.pair(&[b])) + largest(x.all()) + (filled ^ doubled(&getter(&x))(at) ^ lender(&x)(3 - at)) as u64
        }
    }

    mod large_arrays {
        #[derive(Clone, Copy)]
        struct Sieve { marks: [u8; 300], count: u32 }
        fn mark(mut sieve: Sieve, step: usize) -> Sieve {
            for i in (step..300).step_by(step) { sieve.marks[i] += 1; sieve.count += 1; }
            sieve
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let empty = Sieve { marks: [b as u8; 300], count: 0 };
            let full = if a % 3 == 0 { mark(empty, 1 + a as usize % 50) } else { mark(mark(empty, 7), 90) };
            (full.marks[b as usize % 300] as u64) << 32 | (empty.marks[280] as u64) << 16 | full.count as u64
        }
    }

    mod unrolling_keeps_early_exits {
        pub fn run(a: u32, b: u32) -> u64 {
            let (mut cells, mut last) = ([0u32; 8], 0);
            'rows: for i in 0..8 {
                if a >> i & 1 == 1 { continue; }
                for j in 0..=i {
                    last = i * 8 + j;
                    if (b >> j) % 7 == 3 { continue 'rows; }
                    if a % 61 == last as u32 { break 'rows; }
                    cells[j] += b ^ i as u32;
                }
            }
            cells.iter().fold(last as u64, |digest, &cell| digest * 31 + cell as u64)
        }
    }

    mod alternatives_and_guards {
        enum Token { Pair(u32, u32), One { value: u32 }, End }
        const ORIGIN: (u32, Option<u8>) = (0, None);
        pub fn run(a: u32, b: u32) -> u64 {
            let token = match a % 3 { 0 => Token::Pair(a, b), 1 => Token::One { value: b }, _ => Token::End };
            let mut tries = 0;
            let first = match &token {
                Token::Pair(x, _) | Token::Pair(_, x) | Token::One { value: x } if { tries += 1; x % 2 == 1 } => *x,
                Token::End => 1,
                _ => 2,
            };
            let (Ok(either) | Err(either)) = if a < b { Ok(a) } else { Err(b) };
            let second = match (b, (a > 4).then_some(a as u8)) { ORIGIN => 1, (_, Some(b'd' | 0..10)) => 2, _ => 3 };
            let third = if let Token::One { value } = token && value > 9 && let 0..50 = value % 100 { 5 } else { 6 };
            let fourth = match a as i32 { ..=-2 => 1, -1 => 2, _ => 3 };
            (first ^ either) as u64 * 1000 + tries * 400 + second * 100 + third * 10 + fourth
        }
    }

    mod captured_variables_can_be_reassigned {
        struct Token(u32);
        struct Cursor<'a> { rest: &'a [u32], taken: u32 }
        trait Take { fn take_one(&mut self) -> u32; }
        impl Take for &[u32] { fn take_one(&mut self) -> u32 { let first = self[0]; *self = &self[1..]; first } }
        pub fn run(a: u32, b: u32) -> u64 {
            let values = [a, b, 7, a ^ b, 2];
            let (mut largest, mut records) = (&values[0], 0);
            for value in values.iter().filter(|value| **value > *largest) { largest = value; records += 1; }

            let (mut x, mut y) = (a / 2, b / 2);
            let mut target = &mut x;
            let mut bump = || (0..3).for_each(|i| *target += i);
            target = &mut y;
            bump();
            *target ^= 1;

            let mut token = Token(a);
            let redeem = || { let own = token; own.0 };
            token = Token(b);

            let mut cursor = Cursor { rest: &values, taken: 0 };
            let first = || cursor.rest[0];
            cursor.rest = &values[2..];
            let first = first();
            let mut next = || { cursor.taken += 1; cursor.rest.take_one() };
            let mut rest = &values[..];
            let mut skip = || (0..2).for_each(|_| { rest.take_one(); });
            skip();
            let all = [*largest, records, x, y, redeem(), token.0, first, next(), next(), cursor.taken, rest[0]];
            all.iter().fold(0, |digest: u64, &part| digest.wrapping_mul(31) ^ part as u64)
        }
    }

    mod closures_capture_field_by_field {
        struct Cursor<'a> { rest: &'a [u32], seen: [u32; 2], taken: u32 }
        fn reader(value: &u32) -> impl Fn() -> u32 { || *value }
        pub fn run(a: u32, b: u32) -> u64 {
            let values = [a, b, 7, a ^ b, 2];
            let mut cursor = Cursor { rest: &values, seen: [0; 2], taken: 0 };
            let mut take = || (0..2).for_each(|i| { cursor.taken += cursor.rest[i]; cursor.seen[i] = cursor.taken; });
            cursor.rest = &values[2..];
            take();

            // A constant argument hides the change from the second call.
            let mut pair = (a, b);
            let mut step = |by: u32| { if by != 0 { pair.0 += by; } pair.0 };
            let steps = [step(0), step(5), step(0)];
            let mut kept = reader(&values[0]);
            for i in 1..2 + a as usize % 4 { let next = reader(&values[i]); if i == b as usize % 5 { kept = next; } }
            let all = [cursor.taken, cursor.seen[0], cursor.rest[0], steps[0], steps[2], kept()];
            all.iter().fold(0, |digest: u64, &part| digest.wrapping_mul(31) ^ part as u64)
        }
    }

    mod traits_that_return_self {
        trait Monoid { fn empty() -> Self; fn join(&self, other: &Self) -> Self; fn twice(self) -> Self; }
        impl Monoid for u64 {
            fn empty() -> Self { 1 }
            fn join(&self, other: &Self) -> Self { self * 3 + other }
            fn twice(self) -> Self { self * 2 }
        }
        fn both<T: Monoid>(a: T, b: T) -> T { T::empty().join(&a).join(&b.twice()) }
        pub fn run(a: u32, b: u32) -> u64 { both(a as u64, b as u64) }
    }

    mod closures_own_or_borrow {
        struct Twice<F: Fn(u32) -> u32>(F);
        impl<F: Fn(u32) -> u32> Twice<F> { fn call(&self, x: u32) -> u32 { (self.0)((self.0)(x)) } }
        fn adder(n: u32) -> impl Fn(u32) -> u32 { move |x| x + n }
        fn evens(values: &[u32]) -> impl Iterator<Item = u32> { values.iter().copied().filter(|v| v % 2 == 0) }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut count = a;
            let mut next = move || { count += 1; count };
            next();
            let mut copy = next;
            count += 100;
            let order = [next(), next(), copy(), count];
            let head = |mut values: &[u32]| -> Option<u32> { values = values.get(b as usize % 5..)?; values.first().copied() };
            (Twice(adder(b)).call(a) ^ head(&order).unwrap_or(9)) as u64 + ((evens(&order).sum::<u32>() as u64) << 32)
        }
    }

    mod derives {
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        struct Version<T> { major: T, parts: [u8; 2], stage: Stage }
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        enum Stage { Draft(u8), #[default] Final }
        fn version(n: u32) -> Version<i8> {
            Version { major: n as i8 % 2, parts: [1, n as u8 % 3], stage: if n % 5 == 0 { Stage::Final } else { Stage::Draft(n as u8 % 2) } }
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let (x, y) = (version(a), version(b));
            assert_ne!(x.clone().max(y.clone()), version(5), "from {a:#x} and {:>5}", b);
            (x == y) as u64 | ((x < y) as u64) << 1 | ((x >= Version::default()) as u64) << 2 | (x.cmp(&y) as u64) << 3
        }
    }

    mod results {
        #[derive(Debug)]
        enum Flaw { Odd(u32), Large { by: f32 } }
        fn half(n: u32) -> Result<u32, Flaw> {
            if n > 5000 { return Err(Flaw::Large { by: n as f32 / 5000.0 }); }
            if n % 2 == 1 { Err(Flaw::Odd(n)) } else { Ok(n / 2) }
        }
        fn quarter(n: u32) -> Result<u32, Flaw> { half(half(n)?) }
        pub fn run(a: u32, b: u32) -> u64 {
            let name = if a % 2 == 0 { "even {0}" } else { "odd" };
            quarter(a).map_or(1, |q| q as u64) + if b < 300 { half(b).expect(name) as u64 } else { half(b % 7000 & !1).unwrap() as u64 }
        }
    }

    mod own_numeric_traits {
        trait Real: Copy + core::ops::Mul<Output = Self> { fn sqrt(self) -> Self; fn abs(self) -> Self; }
        impl Real for f32 { fn sqrt(self) -> f32 { f32::sqrt(self) + 1.0 } fn abs(self) -> f32 { self.abs() + 2.0 } }
        impl Real for u32 { fn sqrt(self) -> u32 { self.isqrt() } fn abs(self) -> u32 { self + 5 } }
        fn norm<T: Real>(x: T) -> T { (x * x).sqrt().abs() }
        pub fn run(a: u32, b: u32) -> u64 {
            let x = (a % 1000) as f32;
            (norm(x) + x.sqrt()).to_bits() as u64 ^ (norm(b) + b.abs()) as u64
        }
    }

    mod compound_assignment_order {
        #[derive(Clone, Copy)]
        struct Count(u32);
        impl core::ops::AddAssign<u32> for Count { fn add_assign(&mut self, n: u32) { self.0 += n; } }
        fn tick(clock: &mut u32) -> u32 { *clock += 1; *clock }
        fn generic<T: core::ops::AddAssign<u32>>(cells: &mut [T; 4], clock: &mut u32) { cells[tick(clock) as usize % 4] += tick(clock); }
        pub fn run(a: u32, b: u32) -> u64 {
            let (mut plain, mut counts, mut clock) = ([b; 4], [Count(b); 4], a);
            plain[tick(&mut clock) as usize % 4] += tick(&mut clock);
            counts[tick(&mut clock) as usize % 4] += tick(&mut clock);
            generic(&mut plain, &mut clock);
            plain.iter().zip(counts).fold(0, |digest, (&p, c)| digest * 1009 + (p ^ c.0 << 3) as u64)
        }
    }

    mod destructuring_and_nested_items {
        struct Point { x: u32, y: u32 }
        pub fn run(a: u32, b: u32) -> u64 {
            const SHIFT: u32 = 3;
            fn twist(n: u32) -> u32 { n.rotate_left(SHIFT) }
            let (mut p, mut q, mut cells) = (0, 0, [0; 3]);
            Point { x: p, y: cells[1] } = Point { x: a, y: twist(b) };
            [q, .., cells[0]] = [p + 1, 5, 6, b];
            (cells[2], _) = (q ^ p, 0);
            let N = cells.len();
            let ref mut last = cells[N - 1];
            *last += -1 as i32 as u32 ^ !0 as u8 as u32 + (0.1 as f32).to_bits();
            cells.into_iter().rev().fold(0, |digest, cell| digest * 7919 + cell as u64)
        }
    }

    mod adapters {
        fn digest(items: impl Iterator<Item = u32>) -> u64 { items.fold(1, |digest, item| digest * 131 + item as u64) }
        pub fn run(a: u32, b: u32) -> u64 {
            let values: [u32; 9] = core::array::from_fn(|i| a.rotate_right(3 * i as u32) % 50);
            let (n, step) = (b as usize % 11, 1 + a as usize % 4);
            let parts = [
                digest(values.iter().copied().skip(n).step_by(step)),
                digest(values.iter().cloned().take(n).rev()),
                digest((b % 9..a % 40).step_by(step).rev().chain(1..=b % 3)),
                digest(values.iter().enumerate().rev().filter_map(|(i, v)| v.checked_sub(i as u32 * 5))),
                digest(values.chunks(step).map(|chunk| chunk.iter().product())),
                digest(values.chunks_exact(step).flat_map(|chunk| chunk[0] % 3..3)),
                digest(values.windows(step).zip(5..).map(|(window, i)| window[step - 1] * i)),
                digest(values.into_iter().skip_while(|&v| v < 20).take_while(|&v| v != b).scan(0, |s, v| { *s += v; Some(*s) })),
                digest(values.iter().zip(0..n).rev().map(|(v, i)| v + i as u32)),
                values.iter().position(|&v| v > b % 60).map_or(99, |at| at as u64),
                values.iter().max_by_key(|&&v| v % 7).map_or(0, |&v| v as u64),
                values.iter().filter(|v| **v % 2 == 0).count() as u64 + values.iter().any(|&v| v == 3) as u64 * 20,
                *values.iter().min().unwrap() as u64 + (-3..a as i8).step_by(50).count() as u64 * 100,
            ];
            parts.iter().fold(0, |total, part| total * 1_000_003 ^ part)
        }
    }

    mod own_iterator {
        struct Collatz(u64);
        impl Iterator for Collatz {
            type Item = u64;
            fn next(&mut self) -> Option<u64> {
                (self.0 > 1).then(|| { self.0 = if self.0 % 2 == 0 { self.0 / 2 } else { 3 * self.0 + 1 }; self.0 })
            }
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut steps = Collatz(a as u64 % 1000);
            let early: u64 = steps.by_ref().take(b as usize % 9).sum();
            early * 1000 + steps.last().unwrap_or(7)
        }
    }

    mod slice_methods {
        pub fn run(a: u32, b: u32) -> u64 {
            let mut values = [0, 1, 2, 3, 4, 5, 6].map(|i| (a >> (4 * i)) as u8 % 16);
            let mut copy = values;
            values.rotate_left(b as usize % 8);
            values[1..=b as usize % 8].reverse();
            copy.sort_unstable();
            let found = copy.binary_search(&(b as u8 % 16)).unwrap_or_else(|at| 10 + at);
            copy[..3].copy_from_slice(&values[b as usize % 3..3 + b as usize % 3]);
            let [first, .., last] = &mut copy;
            core::mem::swap(first, last);
            let flags = (values.contains(&3) as u64) << 1 | (values[..2] < copy[..2]) as u64;
            values.iter().chain(&copy).fold(found as u64 * 4 + flags, |digest, &v| digest * 17 + v as u64)
        }
    }
}

macro_rules! doubled {
    ($name:ident, $value:expr) => {
        #[device]
        fn $name(outer: u32) -> u32 {
            let local = 7;
            $value * 2 + outer + local
        }
    };
}

doubled!(from_a_macro, 1 + 2);

#[test]
fn a_macros_grouping_and_non_ascii_names_survive() {
    #[kernel]
    fn größe_测试(add: &mut [u32]) {
        let (b, probe, this, r#fn) = (1, 2, 3, 4);
        add[0] = from_a_macro(b + probe + this + r#fn);
    }

    let gpu = crate::gpu();
    let mut out = gpu.zeros(1).unwrap();
    gpu.launch(Grid::new(1, 1), größe_测试(&mut out)).unwrap();
    assert_eq!((out.to_vec().unwrap()[0], from_a_macro(10)), (23, 23));
}

#[test]
fn a_marked_loop_unrolls_or_is_an_error() {
    #[kernel]
    fn powers<const N: usize>(count: usize, out: &mut [u64]) {
        let mut cells = [1; N];
        #[unroll]
        for i in 1..N {
            if i == count {
                break;
            }
            cells[i] = cells[i - 1] * 3;
        }
        assert!({
            let mut sum = 0;
            #[unroll]
            for cell in cells {
                sum += cell;
            }
            sum >= N as u64
        });
        out.copy_from_slice(&cells);
    }

    #[kernel]
    fn unbounded(out: &mut [u64]) {
        #[unroll]
        for value in out {
            // rolled
            *value += 1;
        }
    }

    let gpu = crate::gpu();
    let mut out = gpu.zeros(5).unwrap();
    gpu.launch(Grid::new(1, 1), powers::<5>(4, &mut out)).unwrap();
    assert_eq!(out.to_vec().unwrap(), [1, 3, 9, 27, 1]);
    let error = gpu.launch(Grid::new(1, 1), unbounded(&mut out)).unwrap_err().to_string();
    let line = crate::marked_line(include_str!("constructs.rs"), "rolled") - 1;
    assert!(
        error.contains("cannot unroll") && error.contains(&format!("constructs.rs:{line}:")),
        "{error}"
    );
}

#[device]
mod answers {
    pub fn answer() -> u32 {
        1
    }
}

mod hiding {
    pub use super::answers::*;

    pub fn answer() -> u32 {
        2
    }
}

#[test]
fn a_host_function_that_hides_a_device_one_is_an_error() {
    #[kernel]
    fn ask(out: &mut [u32]) {
        out[0] = hiding::answer() + answers::answer();
    }

    let gpu = crate::gpu();
    let error = gpu.launch(Grid::new(1, 1), ask(&mut gpu.zeros(1).unwrap())).unwrap_err();
    assert!(error.to_string().contains("hiding::answer` has no device version"), "{error}");
}
