//! Conversions, iterators and slices from `core`, against the host.

same_as_host! {
    mod question_marks_convert_errors {
        use core::num::TryFromIntError;
        #[derive(Debug)]
        enum Flaw { Range, Code(u8) }
        impl From<TryFromIntError> for Flaw { fn from(_: TryFromIntError) -> Self { Flaw::Range } }
        impl From<u8> for Flaw { fn from(code: u8) -> Self { Flaw::Code(code + 1) } }
        fn even(n: u32) -> Result<u32, u8> { if n % 2 == 0 { Ok(n) } else { Err(n as u8) } }
        fn widened<E: From<u8>>(n: u32) -> Result<u32, E> { Ok(even(n)? / 2) }
        fn narrow(a: u32, b: u32) -> Result<u16, Flaw> { Ok(u16::try_from(even(a)? + widened::<Flaw>(b)?)?) }
        pub fn run(a: u32, b: u32) -> u64 {
            let code = match narrow(a, b) { Ok(n) => n as u64, Err(Flaw::Range) => 1 << 20, Err(Flaw::Code(c)) => (c as u64) << 24 };
            code + widened::<u64>(b).map_or_else(|error| error << 40, u64::from)
        }
    }

    mod fallible_conversions {
        #[derive(Clone, Copy)]
        enum Axis { X, Y }
        impl TryFrom<u32> for Axis {
            type Error = ();
            fn try_from(n: u32) -> Result<Self, Self::Error> { match n { 0 => Ok(Self::X), 1 => Ok(Self::Y), _ => Err(()) } }
        }
        fn fits<A, B: TryFrom<A>>(value: A) -> u64 { B::try_from(value).is_ok() as u64 }
        pub fn run(a: u32, b: u32) -> u64 {
            let (wide, bytes) = (((a as u64) << 32 | b as u64) as i64, (a as u64 * 0x1_0001_0203).to_le_bytes());
            let flags = [
                fits::<i64, i32>(wide), fits::<i64, u64>(wide), fits::<u64, i64>(wide as u64), fits::<i32, u32>(a as i32),
                fits::<i8, u64>(a as i8), fits::<u32, i8>(a), fits::<u8, i8>(b as u8), fits::<u8, i16>(b as u8),
                fits::<isize, u16>(wide as isize), fits::<u32, usize>(a), fits::<u32, Axis>(b),
            ];
            let word = u32::from_le_bytes(bytes[b as usize % 5..][..if a == 7 { 3 } else { 4 }].try_into().unwrap());
            let pair: Result<&[u8; 2], _> = bytes[..a as usize % 4].try_into();
            let small: u8 = (b % 260).try_into().expect("a byte");
            flags.iter().fold(word as u64 + small as u64 + pair.map_or(9, |pair| pair[1] as u64), |all, flag| all << 1 | flag)
        }
    }

    mod constant_slices_as_patterns {
        #[derive(Clone, Copy, PartialEq)]
        enum Step { Up, Down }
        const EMPTY: &[u8] = &[];
        const ONES: &[u8] = &[1, 0];
        const STEPS: &[Step] = &[Step::Up, Step::Down];
        pub fn run(a: u32, b: u32) -> u64 {
            let (bytes, steps) = (a.to_le_bytes(), [a, b].map(|n| if n % 2 == 0 { Step::Up } else { Step::Down }));
            let first = match &bytes[..b as usize % 5] { EMPTY => 1, ONES => 2, b"d\0" => 3, _ => 4 };
            let second = match (&steps[..], ONES) { (STEPS, ONES) => 10, (_, EMPTY) => 20, _ => 30 };
            first + second + matches!(&bytes, b"\x02\0\0\0") as u64 * 100
        }
    }

    mod size_hints {
        fn hint(items: impl Iterator) -> u64 { let (least, most) = items.size_hint(); least as u64 * 97 + most.map_or(50, |most| most as u64) }
        pub fn run(a: u32, b: u32) -> u64 {
            let (values, n, step) = ([a, b, 1, 2, 3, 4, 5], b as usize % 9, 1 + a as usize % 3);
            let (mut started, mut peeked) = (values.iter().step_by(step), values[..n % 3].iter().peekable());
            started.next();
            peeked.peek();
            let hints = [
                hint(values.iter().skip(n).enumerate().rev()), hint(values.iter().copied().zip(a..b)),
                hint((a..).take(n)), hint((a..=b).chain(0..3)), hint((a..b).step_by(step)), hint(started.by_ref()),
                hint(values.chunks(step).filter(|chunk| chunk[0] > 1)), hint((0..=u64::MAX - a as u64)), hint(peeked),
                hint(values[..n % 2].iter().cycle()), hint((a..b).take_while(|&n| n < 5).map(|n| n + 1)), hint((0u32..).zip(5..)),
            ];
            hints.iter().fold(0, |digest, hint| digest * 31 ^ hint)
        }
    }

    mod more_iterators {
        use core::iter::{self, once, zip};
        fn digest(items: impl Iterator<Item = u32>) -> u64 { items.fold(1, |digest, item| digest * 131 + item as u64) }
        pub fn run(a: u32, b: u32) -> u64 {
            let (values, n) = ([a % 9, b % 9, 4, a % 7], b as usize % 6);
            let (mut items, mut runs, mut left) = (values.iter().copied().peekable(), 0, a % 5);
            while let Some(item) = items.next() { runs += 1; while items.next_if(|&next| next >= item).is_some() {} }
            let scaled = values.iter().map(|v| v * b);
            let parts = [
                runs, digest(scaled.clone()) + digest(scaled.skip(1).cycle().take(n)),
                digest(once(a).chain(iter::repeat(b).take(n))),
                digest(iter::successors(Some(a), |n| (*n > 9).then(|| n / 10))),
                digest(iter::from_fn(|| { left = left.checked_sub(1)?; Some(left) })),
                digest(zip(values, 1..).map(|(v, i)| v * i)) + digest(a.checked_sub(b).iter().copied()),
                values.iter().try_fold(b, |total, &v| total.checked_mul(v)).map_or(3, u64::from),
                values.iter().try_for_each(|&v| if v < 6 { Ok(()) } else { Err(v) }).err().unwrap_or(0) as u64,
                values.iter().is_sorted() as u64,
            ];
            parts.iter().fold(0, |total, part| total * 1_000_003 ^ part)
        }
    }

    mod an_own_nth_is_called_through_adapters {
        struct Evens { next: u32, jumps: u32 }
        impl Iterator for Evens {
            type Item = u32;
            fn next(&mut self) -> Option<u32> { self.next += 2; Some(self.next) }
            fn nth(&mut self, n: usize) -> Option<u32> { self.jumps += (n > 0) as u32; self.next += 2 * n as u32; self.next() }
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut evens = Evens { next: a, jumps: 0 };
            let first = evens.by_ref().skip(b as usize % 5).next().unwrap();
            let pairs = evens.by_ref().zip(0..b % 3).count();
            (first ^ evens.next) as u64 * 100 + evens.jumps as u64 * 10 + pairs as u64
        }
    }

    mod slices_as_arrays {
        pub fn run(a: u32, b: u32) -> u64 {
            let mut rows = [[a, 1, 2], [b, 3, 4], [5, 6, a ^ b]];
            let flat = rows.as_flattened_mut();
            flat.copy_within(a as usize % 4..5, b as usize % 7);
            let (pairs, rest) = flat[a as usize % 3..].as_chunks::<2>();
            let ends = flat[..b as usize % 4].first_chunk::<2>().zip(flat.last_chunk::<3>()).map_or(0, |(x, y)| x[1] + y[0]);
            pairs.iter().fold((rest.len() as u32 + ends) as u64, |digest, [x, y]| digest * 31 + (x * 3 + y) as u64)
        }
    }
}
