//! Recursion, `fn` pointers, and closures whose generics are fixed late.

use warpweft::prelude::*;

use super::own_traits::refused;

same_as_host! {
    mod constant_depth {
        fn tree(words: &[u32]) -> u64 {
            if let [only] = words { return *only as u64; }
            let (left, right) = words.split_at(words.len() / 2);
            tree(left) * 3 + tree(right)
        }
        fn power(base: u32, exponent: u32) -> u32 {
            if exponent == 0 { 1 } else { base * power(base, exponent - 1) }
        }
        // The second call is a tail call, but the first needs its length to stay a constant.
        fn mix(words: &mut [u32]) {
            if words.len() > 1 {
                words[0] ^= words[words.len() - 1].rotate_left(3);
                let (left, right) = words.split_at_mut(1);
                mix(left);
                mix(right);
            }
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut words = [a; 40];
            words[39] = b;
            mix(&mut words);
            tree(&words[33..]) + power(a, 5) as u64
        }
    }
    mod tail_calls {
        fn gcd(a: u32, b: u32) -> u32 { match b { 0 => a, _ => gcd(b, a % b) } }
        fn is_even(n: u32) -> bool { n == 0 || is_odd(n - 1) }
        fn is_odd(n: u32) -> bool { n != 0 && is_even(n - 1) }
        fn search<T: Ord>(sorted: &[T], key: &T, start: usize) -> Result<usize, usize> {
            let middle = sorted.len() / 2;
            let Some(probe) = sorted.get(middle) else { return Err(start) };
            if probe < key { return search(&sorted[middle + 1..], key, start + middle + 1); }
            if probe > key { search(&sorted[..middle], key, start) } else { Ok(start + middle) }
        }
        fn each_bit(word: u32, visit: &mut impl FnMut(u32)) {
            if word != 0 {
                visit(word.trailing_zeros());
                each_bit(word & (word - 1), visit);
            }
        }
        struct Walk { steps: u64 }
        impl Walk {
            fn collatz(&mut self, mut n: u64) -> u64 {
                while n > 1 {
                    self.steps += 1;
                    if n % 2 == 1 { return self.collatz(3 * n + 1); }
                    n /= 2;
                }
                self.steps
            }
        }
        fn fold(words: &[u32], total: u32) -> u32 {
            match words.split_first() { Some((first, rest)) => fold(rest, total * 3 ^ first), None => total }
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut bits = 0;
            each_bit(a, &mut |bit| bits += bit as u64);
            let found = match search(&[1, 3, 8, 31, 100, 256], &b, 0) { Ok(at) => at, Err(at) => at + 10 };
            gcd(a, b) as u64 + is_even(a % 200) as u64 + bits + found as u64
                + Walk { steps: 0 }.collatz(b as u64 % 50) + fold(&[a, b, 7][..a as usize % 4], 1) as u64
        }
    }
    // As a loop, this would overwrite what `before` refers to.
    mod tail_call_that_borrows_a_variable {
        fn chain(before: &u32, depth: u32) -> u32 {
            let mut own = 5;
            own ^= depth;
            own += *before * 3;
            if depth == 0 { own } else { chain(&own, depth - 1) }
        }
        fn swap_many(n: u32, first: [u32; 300], second: [u32; 300]) -> u32 {
            if n == 0 { first[299] } else { swap_many(n - 1, second, first) }
        }
        pub fn run(a: u32, b: u32) -> u64 { chain(&a, 40) as u64 + swap_many(b % 3, [a; 300], [b; 300]) as u64 }
    }
    mod function_pointers {
        type Operator = fn(u32, u32) -> u32;
        fn add(a: u32, b: u32) -> u32 { a + b }
        fn divide(a: u32, b: u32) -> u32 { a / b }
        fn apply(operator: Operator, a: u32) -> u32 { operator(a, 3) }
        fn peek(read: fn(&[u32]) -> u32, words: &[u32]) -> u32 { read(words) }
        fn choose(code: u32) -> Operator {
            match code % 4 { 0 => add, 1 => u32::wrapping_sub, 2 => |a, b| a.rotate_left(b), _ => divide }
        }
        fn shift<const BY: u32>() -> fn(u32) -> u32 { |x| x >> BY }
        #[derive(Clone, Copy)]
        struct Stage { operator: Operator, by: u32 }
        pub fn run(a: u32, b: u32) -> u64 {
            let stage = Stage { operator: |a, b| a ^ b, by: 9 };
            let table: [Operator; 3] = [add, choose(b), |a, _| a.count_ones()];
            let unnamed = if a < b { |x: u32| x + 1 } else { |x: u32| x / 2 };
            let maybe: Option<Operator> = if a > 5 { Some(add) } else { None };
            let mut total = apply(add, a) ^ apply(|a, b| a.pow(b), b) ^ peek(|words| words[1], &[a, b]);
            total ^= [shift::<1>(), shift::<2>()][b as usize % 2](a);
            total ^= [add, divide, |a, b| a & b][a as usize % 3](a, 7);
            for operator in table { total = operator(total, b); }
            total ^= (stage.clone().operator)(a, stage.by) ^ table[a as usize % 3](a, 2) ^ unnamed(b);
            total as u64 + maybe.map_or(0, |operator| operator(a, b)) as u64 + ((|x| !x) as fn(u32) -> u32)(a) as u64
        }
    }
    mod generics_that_a_later_call_fixes {
        fn larger<T: Ord>() -> impl Fn(T, T) -> T { |a, b| a.max(b) }
        fn defaults<T: Default>(count: usize) -> impl Iterator<Item = T> { (0..count).map(|_| T::default()) }
        pub fn run(a: u32, b: u32) -> u64 {
            let pick = larger();
            let mut total = pick(a, b) as u64;
            for zero in defaults(a as usize % 3) { let zero: u8 = zero; total += zero as u64 + 1; }
            total
        }
    }
}

#[test]
fn other_recursion_is_refused() {
    #[device]
    fn fibonacci(n: u32) -> u32 {
        if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
    }

    #[device]
    fn chain(before: &u32, depth: u32) -> u32 {
        let own = *before + 1;
        if depth == 0 { own } else { chain(&own, depth - 1) }
    }

    refused!("can only recurse to a depth that constants decide", out, {
        out[0] = fibonacci(out[1])
    });
    refused!("borrows none of the caller's variables", out, { out[0] = chain(&0, out[1]) });
}

#[test]
fn an_error_names_each_call_of_a_recursion_once() {
    #[device]
    fn count(n: u32) -> u32 {
        if n == 0 { 0 } else { count(n - 1) + 1 }
    }

    #[kernel]
    fn attempt(out: &mut [u32]) {
        out[0] = count(out[0]);
    }

    let gpu = crate::gpu();
    let error = gpu.launch(Grid::new(1, 1), attempt(&mut gpu.zeros(1).unwrap())).unwrap_err();
    assert_eq!(error.to_string().matches("called from").count(), 2, "{error}");
}

#[test]
fn a_pointer_that_changes_or_is_a_constant_is_refused() {
    const HALVE: fn(u32) -> u32 = |x| x / 2;

    refused!("a constant of this type", out, {
        let halve = HALVE;
        out[0] = halve(out[1]);
    });
    refused!("cannot assign one closure", out, {
        let mut step: fn(u32) -> u32 = |x| x + 1;
        if out[0] > 0 {
            step = u32::count_ones;
        }
        out[0] = step(out[1]);
    });
}
