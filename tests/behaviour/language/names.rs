//! Paths and names, which the macro reads without being able to resolve them.

// Generated code must compile under this.
#![forbid(unsafe_code)]

use warpweft::prelude::*;

same_as_host! {
    mod functions_as_values {
        #[derive(Clone, Copy)]
        struct Metres(u32);
        impl Metres { fn doubled(self) -> Self { Self(self.0 * 2) } }
        enum Shape { Square(u32), Oblong(u32, u32), Point }
        fn area(shape: Shape) -> u32 { match shape { Shape::Square(s) => s * s, Shape::Oblong(w, h) => w * h, Shape::Point => 1 } }
        fn square<T: Copy + core::ops::Mul<Output = T>>(x: T) -> T { x * x }
        fn is_odd(x: &u32) -> bool { x % 2 == 1 }
        fn pair<R>(make: impl Fn(u32, u32) -> R, n: u32) -> R { make(n, n + 1) }
        mod inner { pub fn seven() -> u32 { 7 } }
        const lower: u32 = 3;
        pub fn run(a: u32, b: u32) -> u64 {
            let values = [a, b, lower, a ^ b];
            let twice = Metres::doubled;
            let parts = [
                values.into_iter().filter(is_odd).map(square).fold(0, u32::wrapping_add),
                values.iter().map(|&v| (v % 999) as f32).map(f32::sqrt).fold(0.0, f32::max) as u32,
                values.map(Metres).map(Metres::doubled).map(twice)[b as usize % 4].0,
                values.iter().copied().map(Some).flatten().fold(9, core::cmp::max),
                a.checked_sub(b).map(Shape::Square).map_or_else(inner::seven, area),
                area(pair(Shape::Oblong, b)) + area(Shape::Point),
                a.checked_add(b).ok_or(b as u8).map_err(u32::from).unwrap_or_else(square),
            ];
            parts.into_iter().map(u64::from).reduce(|digest, part| digest * 31 ^ part).unwrap()
        }
    }

    mod own_types_with_standard_names {
        #[derive(Clone, Copy)]
        struct Vec<T>(T, T);
        impl<T: Copy> Vec<T> { fn new(x: T) -> Self { Vec(x, x) } }
        type Box = Vec<u32>;
        trait Add { fn add(self, n: u32) -> u32; }
        impl Add for Vec<u32> { fn add(self, n: u32) -> u32 { self.0 + self.1 * n } }
        trait Hash { fn hash(&self) -> u32; }
        impl Hash for u32 { fn hash(&self) -> u32 { self.rotate_left(5) } }
        trait Index { fn index(&self) -> u32 { 4 } }
        impl Index for u32 {}
        struct Sum;
        impl Sum { fn sum(a: u32, b: u32) -> u32 { a + b } }
        mod ops { pub struct Mul; impl Mul { pub fn identity() -> u32 { 1 } } }
        fn both<T: Add, U: Hash + Index>(t: T, u: U) -> u32 { t.add(u.hash()) + <U as Index>::index(&u) }
        pub fn run(a: u32, b: u32) -> u64 {
            let v: Vec<u32> = Vec::new(a);
            Sum::sum(both(v, b), Add::add(Box::new(b), ops::Mul::identity())) as u64
        }
    }

    mod names_like_generated_ones {
        const b: u32 = 5;
        const probe: u32 = 6;
        static call: u32 = 7;
        struct Sized;
        struct Cell(u32);
        trait Make { fn make() -> Self; }
        impl Make for Cell { fn make() -> Self { Cell(b + probe + call) } }
        impl Cell { fn get(&self) -> u32 { self.0 } fn get_on_device(&self) -> u32 { self.0 + 1 } }
        fn twin(x: u32) -> u32 { x + 1 }
        fn path(x: u32) -> u32 { x + 2 }
        mod softmax { pub fn softmax(x: u32) -> u32 { super::twin(x) } }
        pub fn run(x: u32, y: u32) -> u64 { (Cell::make().get() * path(x) + Cell(y).get_on_device() * softmax::softmax(y)) as u64 }
    }

    mod a_glob_in_a_body_hides_an_outer_function {
        fn scale(x: u32) -> u32 { x * 2 }
        fn shift(x: u32) -> u32 { x + 1 }
        mod fast { pub fn scale(x: u32) -> u32 { x * 3 } }
        pub fn run(a: u32, b: u32) -> u64 {
            let outer = scale(a);
            let inner = { use fast::*; scale(shift(b)) };
            (outer ^ inner) as u64
        }
    }

    mod own_numeric_methods_through_references {
        trait Real { fn abs(self) -> Self; fn signum(&self) -> Self; }
        impl Real for f32 { fn abs(self) -> f32 { 100.0 } fn signum(&self) -> f32 { 7.0 } }
        impl Real for i32 { fn abs(self) -> i32 { 100 } fn signum(&self) -> i32 { 7 } }
        pub fn run(a: u32, b: u32) -> u64 {
            let (mut x, n) = ([(a % 99) as f32 - 50.0; 2], b as i32 / 2);
            let floats: f32 = x.iter().map(|x| x.abs() + x.signum()).sum();
            let nested = x.iter().filter(|x| x.abs() > 9.0 && x.signum() > 2.0).count();
            let changed: f32 = x.iter_mut().map(|x| x.abs() * x.signum()).sum();
            ((floats + changed) as i32 + (&n).abs() + (&n).signum() + n.signum()) as u64 + nested as u64
        }
    }

    mod trait_methods_of_every_shape {
        use core::ops::{Mul, Neg};
        #[derive(Clone, Copy)]
        struct Pair<T>(T, T);
        struct Window<'a>(&'a [u32]);
        impl<'a, T: Copy> Mul<&'a T> for &'a Pair<T> where &'a T: Mul<Output = T> {
            type Output = Pair<T>;
            fn mul(self, by: &T) -> Self::Output { let _ = by; Self::Output { 0: self.1, 1: self.0 } }
        }
        impl Neg for Pair<u32> { type Output = Self; fn neg(mut self) -> Self { self.0 = !self.0; self } }
        trait Measure<const N: usize = 2> {
            type Unit: Into<u64>;
            const BASE: u32 = N as u32;
            fn of(&self, window: Window) -> Self::Unit;
            fn pick<'a, T>(&self, items: &'a [T]) -> &'a T { &items[Self::BASE as usize % items.len()] }
            fn with(&self, f: impl Fn(u32) -> u32) -> u32;
            fn total(self, window: Window) -> u64 where Self: Sized { self.of(window).into() }
        }
        trait Finer: Measure { fn finer(&self, window: Window) -> Self::Unit; }
        impl Measure for [u32] {
            type Unit = u32;
            fn of(&self, window: Window) -> u32 { self.with(|x| x + window.0[0] + Self::BASE) }
            fn pick<'a, T>(&self, items: &'a [T]) -> &'a T { &items[self.len() % items.len()] }
            fn with(&self, f: impl Fn(u32) -> u32) -> u32 { f(self[0]) }
        }
        impl Finer for [u32] { fn finer(&self, window: Window) -> Self::Unit { self.of(window) / 2 } }
        struct Count(u32, u32);
        impl Iterator for Count { type Item = u32; fn next(&mut self) -> Option<Self::Item> { (self.0 < self.1).then(|| { self.0 += 1; self.0 }) } }
        impl DoubleEndedIterator for Count { fn next_back(&mut self) -> Option<Self::Item> { self.next() } }
        impl core::iter::Sum for Pair<u32> {
            fn sum<I: Iterator<Item = Self>>(items: I) -> Self { items.fold(Pair(0, 0), |a, b| Pair(a.0 + b.0, a.1 ^ b.1)) }
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let (values, pair) = ([a, b, 9], Neg::neg(&Pair(a, b) * &3));
            let sum: Pair<u32> = Count(0, b % 4).rev().map(|n| Pair(n, pair.0)).sum();
            (values[..].finer(Window(&values[1..])) ^ values[1..].pick(&values) ^ sum.0 ^ sum.1) as u64
        }
    }

    mod generic_methods_may_share_a_traits_names {
        struct Cell<T, const N: usize>([T; N]);
        trait Read { fn read(&self) -> u32; fn apply<F: Fn(u32) -> u32>(self, f: F) -> u32; }
        impl<T: Copy + Into<u64>, const N: usize> Cell<T, N> {
            fn read(&self, at: usize) -> u32 { self.0[at].into() as u32 }
            fn apply<F: Fn(u32) -> u32>(self, f: F) -> u32 { f(self.read(1)) }
        }
        impl<T: Copy + Into<u64>, const N: usize> Read for Cell<T, N> {
            fn read(&self) -> u32 { self.read(0) }
            fn apply<F: Fn(u32) -> u32>(self, f: F) -> u32 { Cell::apply(self, f) + 1 }
        }
        pub fn run(a: u32, b: u32) -> u64 { (Read::read(&Cell([a, b])) ^ Read::apply(Cell([a, b]), |x| x * 3)) as u64 }
    }

    mod a_struct_holds_a_closure_without_the_bound {
        struct Integrator<F> { f: F, steps: u32 }
        impl<F: Fn(u32) -> u32> Integrator<F> {
            fn new(f: F) -> Self { Self { f, steps: 3 } }
            fn total(&self) -> u32 { (0..self.steps).map(&self.f).sum() }
        }
        pub fn run(a: u32, b: u32) -> u64 {
            (Integrator::new(|x| x * a).total() ^ Integrator { f: |x: u32| x + b, steps: a % 4 }.total()) as u64
        }
    }

    mod conditional_items {
        #[cfg(any())]
        fn chosen() -> u32 { 1 }
        #[cfg(all())]
        fn chosen() -> u32 { 2 }
        struct Unit;
        impl Unit { #[cfg(any())] fn get(&self) -> u32 { 3 } #[cfg(all())] fn get(&self) -> u32 { 4 } }
        pub fn run(a: u32, _: u32) -> u64 { (a + chosen() * Unit.get()) as u64 + 5_000_000_000 as u64 + (-(3_000_000_000)) as i64 as u64 }
    }
}

#[device]
#[derive(Clone, Copy)]
struct Box<T>(T);

#[device]
impl<T> Box<T> {
    fn new(value: T) -> Self {
        Self(value)
    }
}

/// `half` is one of this crate's dependencies too.
#[device]
fn half(n: u32) -> u32 {
    n / 2
}

macro_rules! two_locals {
    ($x:ident) => {
        #[kernel]
        fn two_locals(out: &mut [u32]) {
            let $x = 1u32;
            let x = Box::new(20u32);
            let add = |y: u32| $x + x.0 + y;
            out[0] = add(0) + add(half($x * 600));
        }
    };
}

two_locals!(x);

#[test]
fn hygiene_is_kept_and_names_may_be_a_crates_or_the_preludes() {
    let gpu = crate::gpu();
    let mut out = gpu.zeros(1).unwrap();
    gpu.launch(Grid::new(1, 1), two_locals(&mut out)).unwrap();
    assert_eq!(out.to_vec().unwrap(), [342]);
}

#[test]
fn a_constructor_is_known_under_any_path() {
    #[device]
    struct Window<'a, T: ?Sized = [u32], const STEP: usize = 1>(&'a T, u32);

    #[device]
    enum Either<'a, T> {
        Left(&'a T),
        Right(T),
    }

    #[device]
    impl<T> Either<'_, T> {
        fn right(value: T) -> Self {
            Self::Right(value)
        }
    }

    #[device]
    struct Lazy<F: Fn() -> u32>(F);

    type Alias<'a> = Either<'a, u32>;
    use Either::Left as Renamed;

    #[kernel]
    fn construct(out: &mut [u32]) {
        let (window, five): (Window, _) = (Window(&[1, 2, 3], 4), 5);
        let all = [Renamed(&five), Alias::Right(6), Either::<u32>::Left(&7), Either::right(8)];
        for (i, either) in all.into_iter().enumerate() {
            out[i] = match either {
                Either::Left(value) => 10 * *value,
                Either::Right(value) => value,
            };
        }
        out[4] = Lazy(|| window.0.len() as u32 + window.1).0();
    }

    let gpu = crate::gpu();
    let mut out = gpu.zeros(5).unwrap();
    gpu.launch(Grid::new(1, 1), construct(&mut out)).unwrap();
    assert_eq!(out.to_vec().unwrap(), [50, 6, 70, 8, 7]);
}

#[device]
trait Size {
    fn size(&self) -> u32;
}

#[device]
impl<T> Size for [T; 2] {
    fn size(&self) -> u32 {
        2 * size_of::<T>() as u32
    }
}

#[test]
fn a_generic_kernel_can_rely_on_a_generic_impl() {
    #[kernel]
    fn measure<T: Copy>(x: &[T], out: &mut [u32]) {
        out[0] = [x[0]; 2].size();
    }

    let gpu = crate::gpu();
    let mut out = gpu.zeros(1).unwrap();
    gpu.launch(Grid::new(1, 1), measure(&gpu.zeros::<u16>(1).unwrap(), &mut out)).unwrap();
    assert_eq!(out.to_vec().unwrap(), [4]);
}

#[device]
mod fill {
    pub fn value() -> u32 {
        3
    }
}

macro_rules! kernel_over {
    ($slice:ty) => {
        #[kernel]
        fn fill(#[allow(unused_variables)] spare: u32, out: &mut $slice) -> () {
            #![allow(clippy::unused_unit)]
            out[0] = fill::value();
        }
    };
}

kernel_over!([u32]);

#[test]
fn a_kernel_can_have_a_modules_name_and_an_unusual_signature() {
    let gpu = crate::gpu();
    let mut out = gpu.zeros(1).unwrap();
    gpu.launch(Grid::new(1, 1), fill(0, &mut out)).unwrap();
    assert_eq!(out.to_vec().unwrap(), [3]);
}

/// Makes a test of each body, which must be refused on launch with this message.
macro_rules! refused_on_launch {
    ($($name:ident($out:ident) $body:block => $message:literal;)*) => {$(
        #[test]
        fn $name() {
            #[kernel]
            fn refused($out: &mut [u32]) $body

            let gpu = crate::gpu();
            let error = gpu.launch(Grid::new(1, 1), refused(&mut gpu.zeros(1).unwrap())).unwrap_err();
            assert!(error.to_string().contains($message), "{error}");
        }
    )*};
}

mod host {
    use std::sync::atomic::AtomicU32;

    pub fn min(a: u32, b: u32) -> u32 {
        a + b
    }

    #[allow(non_snake_case)]
    pub fn Wrap(value: u32) -> Option<u32> {
        Option::Some(value + 1)
    }

    pub use Wrap as Some;

    #[warpweft::device]
    pub struct Point {
        pub x: u32,
    }

    #[allow(non_snake_case)]
    pub fn Point() -> Point {
        Point { x: 1 }
    }

    pub static COUNT: AtomicU32 = AtomicU32::new(0);
}

refused_on_launch! {
    a_host_function_does_not_pass_for_a_standard_one(out) {
        out[0] = host::min(1, 2);
    } => "host::min` has no device version";

    a_capitalized_function_does_not_pass_for_a_constructor(out) {
        out[0] = Some(1).and_then(host::Wrap).unwrap();
    } => "needs functions in lower case";

    nor_does_a_call_of_one(out) {
        out[0] = host::Wrap(1).unwrap();
    } => "needs functions in lower case";

    nor_one_with_a_variants_name(out) {
        out[0] = host::Some(1).unwrap();
    } => "needs functions in lower case";

    nor_one_with_a_structs_name(out) {
        out[0] = host::Point().x;
    } => "needs functions in lower case";

    a_static_atomic_is_refused(out) {
        out[0] = host::COUNT.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    } => "cannot reach the host's atomics";

    functions_cannot_be_chosen_inside_an_option(out) {
        type Step = Option<fn(u32) -> u32>;
        let step: Step = if out[0] > 0 { Some(u32::isqrt) } else { Some(u32::ilog2) };
        out[0] = step.unwrap()(9);
    } => "cannot choose between closures";

    a_huge_array_of_nothing_is_refused(out) {
        out[0] = [(); 1 << 40].len() as u32;
    } => "at most 16777216 elements";

    a_huge_constant_of_nothing_is_refused(out) {
        out[0] = const { &[[(); 1 << 20]; 1 << 20] }.len() as u32;
    } => "at most 16777216 elements";
}
