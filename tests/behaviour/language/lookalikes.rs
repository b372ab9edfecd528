//! Constructs that look like simpler ones, and mean something else.

same_as_host! {
    mod assignment_destructures_a_variant {
        use std::convert::Infallible;
        enum Span { Between(u32, u32) }
        enum Hit { At(f32, u8, u64) }
        enum Step { Stop { at: Infallible }, Go { by: u8, at: u32 } }
        struct Marker;
        struct Pair(u32, Span);
        impl Span { fn width(self) -> u32 { let (low, high); Self::Between(low, high) = self; high - low } }
        pub fn run(a: u32, b: u32) -> u64 {
            let (mut x, mut y, t, id, at, sure);
            Span::Between(x, y) = Span::Between(a.min(b), a.max(b));
            Hit::At(t, .., id) = Hit::At(a as f32, 7, b as u64);
            Step::Go { at, .. } = Step::Go { by: 1, at: a ^ y };
            Ok(sure) = Ok::<u32, Infallible>(x + 1);
            (Pair(x, Span::Between(_, y)), Marker) = (Pair(y, Span::Between(0, x)), Marker);
            let mut all = [1, 2, 3];
            ((all[2], (all[0])), [.., Span::Between(all[1], ..)]) = ((x, y), [Span::Between(0, 1), Span::Between(at, 2)]);
            ((x, y)) = (y + all[0], x * all[1] + all[2]);
            [x, y, at, sure, t as u32, Span::Between(a, b).width()].into_iter().fold(id, |digest, part| digest * 31 + part as u64)
        }
    }

    mod derived_order_is_by_discriminant {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(u64)]
        enum Deadline { Never = u64::MAX, Now = 0, Soon = i64::MAX as u64, Later }
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[cfg_attr(all(), repr(usize))]
        enum Size { Huge = usize::MAX - 1, Whole, Small = 1 }
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(C, u32)]
        enum Slot { Taken(u32) = 1 << 31, Lost, Free(u32) = !0 >> 4 }
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(u64)]
        enum Node { Edge(u32) = (1 << 63) - 1, Past, Branch(u32) = 1 << 40 }
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(i8)]
        enum Sign { Plus(u32) = 1, Minus(u32) = 1 << 7, Next }
        fn order<T: Ord + Copy, const N: usize>(all: [T; N], a: u32, b: u32) -> u64 {
            let (x, y) = (all[a as usize % N], all[b as usize % N]);
            (x.cmp(&y) as i8 + 1) as u64 * 2 + (x < y) as u64
        }
        pub fn run(a: u32, b: u32) -> u64 {
            order([Deadline::Never, Deadline::Now, Deadline::Soon, Deadline::Later], a, b)
                | order([Size::Huge, Size::Whole, Size::Small], a, b) << 4
                | order([Slot::Taken(a), Slot::Lost, Slot::Free(b)], a, b) << 8
                | order([Node::Edge(a), Node::Past, Node::Branch(b)], a, b) << 12
                | order([Sign::Plus(a), Sign::Minus(b), Sign::Next], a, b) << 16
        }
    }

    mod a_derived_clone_of_a_copy_type_copies {
        #[derive(Copy)]
        struct Counted(u32);
        impl Clone for Counted { fn clone(&self) -> Self { Counted(self.0 + 1) } }
        #[derive(Clone, Copy)]
        struct Copied(Counted);
        #[derive(Clone)]
        struct Cloned(Counted);
        #[derive(Clone, Copy)]
        struct Generic<T>(T);
        pub fn run(a: u32, _: u32) -> u64 {
            let x = Counted(a);
            (Copied(x).clone().0.0 + 3 * Cloned(x).clone().0.0 + 9 * Generic(x).clone().0.0) as u64
        }
    }

    mod a_returned_closure_calls_one_that_borrows_from_it {
        fn four_times(f: impl Fn(u32) -> u32) -> impl Fn(u32) -> u32 {
            move |x| { let twice = |x| f(f(x)); twice(twice(x)) }
        }
        pub fn run(a: u32, b: u32) -> u64 { four_times(move |x| x * 3 + b)(a) as u64 }
    }

    mod a_returned_closure_borrows_what_it_calls {
        fn twice<F: Fn(u32) -> u32>(f: F) -> impl Fn(u32) -> u32 { move |x| { let h = &f; h(h(x)) } }
        fn present<T: Copy>(slot: Option<T>, or: T) -> impl Fn() -> T {
            move || match &slot { Some(value) => *value, None => or }
        }
        pub fn run(a: u32, b: u32) -> u64 { twice(move |x| x * 3 + b)(present(a.checked_sub(b), 7)()) as u64 }
    }

    mod a_call_through_fn_once_of_a_reference_changes_the_closure {
        fn once(f: impl FnOnce() -> u32) -> u32 { f() }
        fn passed_on(f: impl FnOnce() -> u32) -> u32 { once(move || f()) }
        fn lent(mut f: impl FnMut() -> u32) -> u32 { once(&mut f) * 3 + f() }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut total = a;
            let mut bump = move || { total += b | 1; total };
            let parts = [once(&mut bump), once(&mut &mut bump), passed_on(&mut bump), lent(bump), lent(&mut bump), bump()];
            parts.into_iter().fold(0, |digest, part| digest * 31 + part as u64)
        }
    }

    mod a_nested_move_closure_leaves_other_fields_free {
        pub fn run(a: u32, b: u32) -> u64 {
            let mut pair = ([a, 2], b);
            let outer = |i: usize| { let inner = move || pair.0[i]; inner() };
            pair.1 += 5;
            outer(b as usize % 2) as u64 * 31 + pair.1 as u64
        }
    }

    mod a_call_through_fn_once_takes_a_copy {
        fn by_value<F: FnOnce() -> u32 + Copy>(mut f: F) -> u32 { f() * 3 + f() }
        fn shared<F: FnOnce() -> u32 + Copy>(f: &F) -> u32 { (*f)() * 3 + f() }
        fn unique(f: &mut (impl FnOnce() -> u32 + Copy)) -> u32 { (*f)() * 3 + f() }
        fn in_place<F: FnMut() -> u32 + Copy>(mut f: F) -> u32 { f() * 3 + f() }
        fn nested<F: FnOnce() -> u32 + Copy>(f: F) -> u32 { in_place(move || f()) }
        fn once<F: FnOnce() -> u32>(f: F) -> F { f }
        fn counter(mut n: u32) -> impl FnOnce(&u32) -> u32 + Copy { move |by| { n += *by; n } }
        struct Holder<F: FnOnce() -> u32 + Copy>(F);
        impl<F: FnOnce() -> u32 + Copy> Holder<F> { fn twice(&mut self) -> u32 { (self.0)() * 3 + (self.0)() } }
        struct Token(u32);
        fn spend(token: Token) -> u32 { token.0 }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut total = a;
            let mut bump = move || { total += b | 1; total };
            let mut declared = once(move || { total *= 3; total });
            let mut opaque = counter(a);
            let token = Token(b);
            let consuming = (|| spend(token), 0);
            let parts = [
                bump(), by_value(bump), shared(&bump), unique(&mut bump), in_place(bump), nested(bump), Holder(bump).twice(),
                bump(), declared(), declared(), opaque(&b), opaque(&1), (consuming.0)(),
            ];
            parts.into_iter().fold(0, |digest, part| digest * 31 + part as u64)
        }
    }

    mod a_numbers_own_method_comes_before_a_traits {
        trait Order { fn to_be(self) -> Self; fn div_ceil(self, by: Self) -> Self; }
        impl Order for u32 {
            fn to_be(self) -> u32 { <u32>::to_be(self) + 1 }
            fn div_ceil(self, by: u32) -> u32 { self.div_ceil(by) + 2 }
        }
        fn both<T: Order>(a: T, b: T) -> T { a.to_be().div_ceil(b) }
        pub fn run(a: u32, b: u32) -> u64 { a.to_be() as u64 + both(a, b | 1) as u64 }
    }

    mod a_raw_identifier_is_the_plain_one {
        fn r#scale(r#by: u32) -> u32 { by * 3 }
        pub fn run(a: u32, r#b: u32) -> u64 {
            let mut gain = a;
            let r#type = b % 7;
            assert!(r#type != 5, "{type} and {gain}");
            let mut raise = || r#gain += gain + b;
            raise();
            (scale(r#gain) + r#type) as u64
        }
    }
}

// Methods that share a name, where the host and a kernel find the same one.
same_as_host! {
    mod lookup_passes_over_methods_that_come_later {
        trait Size { fn size(&self) -> u32; fn twice(&self) -> u32 { 2 * self.size() } }
        #[derive(Clone, Copy)]
        struct Lanes<T, const N: usize>([T; N]);
        impl<T, const N: usize> Size for Lanes<T, N> { fn size(&self) -> u32 { N as u32 } }
        impl Lanes<u8, 2> { fn size(&self) -> u32 { 20 } }
        impl Lanes<u16, 2> { fn size(&self) -> u32 { 40 } fn twice(self) -> u32 { 7 } }
        impl<T> Size for [T] { fn size(&self) -> u32 { self.len() as u32 + 100 } }
        fn through<T: Size + ?Sized>(value: &mut T) -> u32 { value.twice() + (*value).size() }
        struct Countdown(u32);
        impl Iterator for Countdown { type Item = u32; fn next(&mut self) -> Option<u32> { self.0 = self.0.checked_sub(1)?; Some(self.0) } }
        macro_rules! host_only { () => { impl Countdown { fn count(&self) -> usize { 99 } } }; }
        host_only!();
        pub fn run(a: u32, b: u32) -> u64 {
            let mut values = [a, b, 3];
            let deep = &&&&mut values;
            let parts = [
                deep.len() as u32, deep.size(), through(&mut values[1..]), values.iter().max().unwrap().max(&b) + 0,
                Lanes([1u8; 2]).size(), Lanes([1u16; 2]).twice(), Lanes([a; 3]).twice(), Size::size(&Lanes([1u8; 2])),
                Countdown(a % 5).count() as u32,
            ];
            parts.into_iter().fold(0, |digest, part| digest * 31 + part as u64)
        }
    }

    mod a_renamed_some_is_constructed_as_the_host_does {
        enum Level { Some(u32), All(u32) }
        use self::Level::All as Some;
        pub fn run(a: u32, b: u32) -> u64 { match Some(a) { Level::Some(x) => x as u64, Level::All(x) => (x ^ b) as u64 } }
    }

    mod variables_change_around_a_closure {
        struct State { table: [u32; 8], spare: [u32; 8], count: u32, other: u32 }
        struct Token(u32);
        fn spend(token: Token) -> u32 { token.0 }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut state = State { table: [a; 8], spare: [b; 8], count: 0, other: 1 };
            let (mut total, mut token) = (0, Token(a));
            for turn in 0..b % 4 {
                let mut step = || { state.count += 1; (0..2).map(|i| state.table[i] + total).sum::<u32>() };
                let pay = || spend(token);
                (state.other, state.spare, token) = (turn, [turn; 8], Token(turn));
                if a % 3 == turn { total = 5; state.table = [1; 8]; continue }
                let sum = step() + step() + pay();
                total = sum;
                state.count = sum % 7;
            }
            (total ^ state.count ^ state.other ^ state.spare[3] ^ token.0) as u64
        }
    }

    mod imported_variants_keep_their_names {
        #[derive(Clone, Copy)]
        enum Token<'a, T> { End, Word(&'a str), Sum { of: &'a [T] }, Product { of: &'a [T] }, Err(T) }
        use self::Token::*;
        fn value(token: &Token<u32>, next: Option<&Token<u32>>) -> u32 {
            match (token, next) {
                (Sum { of }, Some(&End) | None) => of[0] ^ of[1],
                (whole @ (Product { .. } | Sum { .. }), _) if let Product { of: [first, ..] } = whole => *first,
                (Err(code), Some(Word(_))) => *code,
                _ => 9,
            }
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let numbers = [a, b];
            let tokens = [End, Word("w"), Sum { of: &numbers }, Product { of: &numbers }, Err(a)];
            let [End, rest @ ..] = &tokens else { return 0 };
            value(&rest[a as usize % 4], tokens.get(b as usize % 6)) as u64
        }
    }

    mod imported_variants_hold_iterators_or_are_named_none {
        use std::{convert::Infallible, iter::Rev, ops::Range};
        enum Walk { Forth(Rev<Rev<Range<u32>>>), Back(Rev<Range<u32>>), Two { steps: Rev<Range<u32>> }, Stay }
        enum Limit<T> { None, Zero, Some(T) }
        use self::Walk::*;
        fn first(walk: Walk) -> u32 {
            match walk { Forth(mut it) => it.next(), Back(mut it) => it.next(), Two { mut steps } => steps.nth(1), Stay => None }.unwrap_or(0)
        }
        fn limited(a: u32) -> u32 {
            use self::Limit::*;
            match match a % 3 { 0 => None, 1 => Zero, _ => Some(a) } { None => 9, Zero => 0, Some(most) => most }
        }
        fn either((Ok((x, _)) | Err((_, x))): Result<(u32, u32), (u32, u32)>) -> u32 { x }
        pub fn run(a: u32, b: u32) -> u64 {
            let walk = match a % 4 { 0 => Forth((a..b).rev().rev()), 1 => Back((a..b).rev()), 2 => Two { steps: (a..b).rev() }, _ => Stay };
            let pairs = [Ok((a, b)), Err((a, b))];
            let mut total = match Ok::<u32, Infallible>(a) { Ok(sure) => sure } + either(pairs[b as usize % 2]);
            for Ok((x, _)) | Err((_, x)) in &pairs { total = total * 3 + x }
            total += pairs.map(|(Ok((_, x)) | Err((x, _)))| x)[a as usize % 2];
            (first(walk) ^ limited(b) ^ total) as u64
        }
    }
}

/// Makes a test of each module, whose `run` must be refused with this message, on the line that
/// ends in a comment with the module's name.
macro_rules! refused {
    ($(mod $name:ident $body:tt => $message:literal;)*) => {$(
        #[test]
        #[allow(warnings, clippy::all, reason = "these are samples of what people write")]
        fn $name() {
            use warpweft::prelude::*;

            #[device]
            mod both $body

            #[kernel]
            fn apply(out: &mut [u32]) {
                out[0] = both::run(out[0]);
            }

            let gpu = crate::gpu();
            let error = gpu.launch(Grid::new(1, 1), apply(&mut gpu.zeros(1).unwrap())).unwrap_err();
            let error = error.to_string();
            let line = crate::marked_line(include_str!("lookalikes.rs"), stringify!($name));
            assert!(error.contains($message), "{error}");
            assert!(error.contains(&format!("lookalikes.rs:{line}:")), "{error}");
        }
    )*};
}

/// What the refused modules rely on, which `#[device]` does not see.
#[allow(unused_imports, clippy::all, reason = "these are meant to mislead")]
mod outside {
    use warpweft::device;

    #[device]
    #[derive(Default)]
    pub struct Gain<T>(pub T);

    impl Gain<u32> {
        pub fn default() -> Self {
            Gain(1)
        }
    }

    #[device]
    pub trait Fresh {
        fn default() -> Self;
    }

    #[device]
    impl Fresh for u32 {
        fn default() -> Self {
            1
        }
    }

    #[device]
    pub enum Turn<T> {
        Left,
        Right,
        Up { by: T },
        Down { by: T },
    }

    #[device]
    pub enum Level {
        None,
        Low,
        Some(u32),
        All(u32),
    }

    #[device]
    #[derive(PartialEq)]
    pub struct Point(pub u32);

    #[allow(non_upper_case_globals)]
    pub const Origin: Point = Point(0);

    pub mod exchanged_levels {
        pub use super::Level::{All as Some, Low as None};
    }

    pub mod exchanged {
        pub use Result::{Err as Ok, Ok as Err};

        pub use super::Turn::{Down as Up, Left as Right, Right as Left, Up as Down};
    }
}

refused! {
    mod a_host_function_hides_a_derived_one {
        use crate::language::lookalikes::outside::Gain;
        pub fn run(_: u32) -> u32 {
            Gain::<u32>::default().0 // a_host_function_hides_a_derived_one
        }
    } => "Gain<u32>::default` has no device version, and hides";

    mod so_it_does_as_a_value {
        use crate::language::lookalikes::outside::Gain;
        pub fn run(_: u32) -> u32 {
            None.unwrap_or_else(Gain::<u32>::default).0 // so_it_does_as_a_value
        }
    } => "Gain<u32>::default` has no device version, and hides";

    mod a_trait_has_a_standard_ones_name {
        use crate::language::lookalikes::outside::Fresh as Default;
        pub fn run(_: u32) -> u32 {
            Default::default() // a_trait_has_a_standard_ones_name
        }
    } => "Fresh>::default` has no device version";

    mod a_consumed_array_is_assigned {
        struct Batch([u32; 2]);
        fn total(batch: Batch) -> u32 { batch.0[0] + batch.0[1] }
        pub fn run(a: u32) -> u32 {
            let mut batch = Batch([a, 2]);
            let flush = || total(batch);
            if a > 3 {
                batch = Batch([1, 1]); // a_consumed_array_is_assigned
            }
            flush()
        }
    } => "needs `move` on that closure";

    mod a_consumed_field_is_changed_and_assigned {
        struct Token(u32);
        pub fn run(a: u32) -> u32 {
            let mut pair = (a, Token(a));
            let take = || { pair.1.0 += 1; pair.1 };
            pair.1 = Token(7); // a_consumed_field_is_changed_and_assigned
            Some(()).map(|()| take()).unwrap().0 + pair.1.0
        }
    } => "needs `move` on that closure";

    mod a_consumed_generic_number_is_assigned {
        fn first<T>(mut old: T, new: T) -> T {
            let take = || old;
            old = new; // a_consumed_generic_number_is_assigned
            take()
        }
        pub fn run(a: u32) -> u32 { first(a, 1) }
    } => "needs `move` on that closure";

    mod a_consuming_closure_outlives_a_turn {
        struct Batch([u32; 8]);
        fn total(batch: Batch) -> u32 { batch.0[0] }
        fn deferred(a: u32) -> impl FnOnce() -> u32 { let batch = Batch([a; 8]); || total(batch) }
        pub fn run(a: u32) -> u32 {
            let (mut pending, mut sum) = (deferred(0), 0);
            for turn in 0..a {
                let last = pending;
                pending = deferred(turn); // a_consuming_closure_outlives_a_turn
                sum += last();
            }
            sum
        }
    } => "cannot assign one closure in place of another";

    mod exchanged_unit_variants {
        use crate::language::lookalikes::outside::{Turn, exchanged::Left};
        pub fn run(a: u32) -> u32 {
            match (a, &Turn::<u32>::Left) {
                (_, Left) => 1, // exchanged_unit_variants
                _ => 2,
            }
        }
    } => "`Left` is not the variant of that name";

    mod exchanged_variants_in_a_literal {
        use crate::language::lookalikes::outside::{Turn, exchanged};
        pub fn run(a: u32) -> u32 {
            matches!(exchanged::Up { by: a }, Turn::Up { .. }) as u32 // exchanged_variants_in_a_literal
        }
    } => "`Up` is not the variant of that name";

    mod exchanged_results {
        use crate::language::lookalikes::outside::exchanged::Ok;
        pub fn run(a: u32) -> u32 {
            let Ok(_) = u8::try_from(a) else { return 1 }; // exchanged_results
            2
        }
    } => "`Ok` is not the variant of that name";

    mod exchanged_results_in_a_let {
        use crate::language::lookalikes::outside::exchanged::Ok;
        pub fn run(a: u32) -> u32 {
            let Ok(x) = Result::<std::convert::Infallible, u32>::Err(a); // exchanged_results_in_a_let
            x
        }
    } => "`Ok` is not a variant's own name";

    mod exchanged_results_in_an_assignment {
        use crate::language::lookalikes::outside::exchanged::Ok;
        pub fn run(a: u32) -> u32 {
            let x;
            Ok(x) = Result::<std::convert::Infallible, u32>::Err(a); // exchanged_results_in_an_assignment
            x
        }
    } => "`Ok` is not a variant's own name";

    mod exchanged_alternatives_in_a_for {
        use crate::language::lookalikes::outside::exchanged::{Err, Ok};
        pub fn run(a: u32) -> u32 {
            let mut last = 0;
            for Ok((x, _)) | Err((_, x)) in [Result::<_, (u32, u32)>::Ok((a, 1))] { last = x } // exchanged_alternatives_in_a_for
            last
        }
    } => "`Ok` is not the variant of that name";

    mod exchanged_alternatives_in_a_parameter {
        use crate::language::lookalikes::outside::exchanged::{Err, Ok};
        pub fn run(a: u32) -> u32 {
            let pick = |(Ok((x, _)) | Err((_, x)))| x; // exchanged_alternatives_in_a_parameter
            pick(Result::<_, (u32, u32)>::Ok((a, 1)))
        }
    } => "`Ok` is not the variant of that name";

    mod another_variant_is_named_none {
        use crate::language::lookalikes::outside::{Level, exchanged_levels::None};
        pub fn run(a: u32) -> u32 {
            matches!(Level::Low, None) as u32 + a // another_variant_is_named_none
        }
    } => "`None` is not the variant of that name";

    mod another_variant_is_named_some {
        use crate::language::lookalikes::outside::{Level, exchanged_levels::Some};
        pub fn run(a: u32) -> u32 {
            if let Some(x) = Level::All(a) { x } else { 0 } // another_variant_is_named_some
        }
    } => "`Some` is not the variant of that name";

    mod a_block_imports_none_again {
        use crate::language::lookalikes::outside::{Level, exchanged_levels};
        pub fn run(a: u32) -> u32 {
            if let None = a.checked_add(1) { return 0 }
            { use exchanged_levels::None; matches!(Level::Low, None) as u32 } // a_block_imports_none_again
        }
    } => "`None` is not the variant of that name";

    mod exchanged_variants_hold_iterators {
        use crate::language::lookalikes::outside::exchanged::Ok;
        pub fn run(a: u32) -> u32 {
            let items = (0..a).rev();
            let Ok(_) = Some(items.clone()).ok_or(items) else { return 1 }; // exchanged_variants_hold_iterators
            2
        }
    } => "`Ok` is not the variant of that name";

    mod the_host_can_make_neither_variant {
        use crate::language::lookalikes::outside::{Turn, exchanged::Up};
        pub fn run(a: u32) -> u32 {
            matches!(Turn::Up { by: (0..a).rev() }, Up { .. }) as u32 // the_host_can_make_neither_variant
        }
    } => "cannot tell the imported `Up` from `Down`";

    mod a_constant_looks_like_a_unit_struct {
        use crate::language::lookalikes::outside::{Origin, Point};
        pub fn run(a: u32) -> u32 {
            matches!(Point(a), Origin) as u32 // a_constant_looks_like_a_unit_struct
        }
    } => "`Origin` is not a variant's own name";
}
