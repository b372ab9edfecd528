//! A user's own `Index`, `Deref`, `AsRef`, `Borrow` and `Hasher`, and operators called as methods.

use warpweft::prelude::*;

same_as_host! {
    // The counter shows each use that takes `index_mut`.
    mod index_or_index_mut {
        use std::ops::{Index, IndexMut, Range};
        #[derive(Clone, Copy)]
        struct Cell { value: u32, pair: [u32; 2] }
        impl Cell { fn get(&self) -> u32 { self.value } fn bump(&mut self) { self.value += 1; } }
        struct Grid { cells: [Cell; 6], writes: u64 }
        impl Index<(usize, usize)> for Grid {
            type Output = Cell;
            fn index(&self, (row, column): (usize, usize)) -> &Cell { &self.cells[row * 3 + column] }
        }
        impl IndexMut<(usize, usize)> for Grid {
            fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut Self::Output {
                self.writes += 1;
                &mut self.cells[row * 3 + column]
            }
        }
        impl Index<Range<usize>> for Grid {
            type Output = [Cell];
            fn index(&self, range: Range<usize>) -> &[Cell] { &self.cells[range] }
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut grid = Grid { cells: [Cell { value: a, pair: [b, 1] }; 6], writes: 0 };
            let at = (a as usize % 2, b as usize % 5);
            grid[at].value ^= b;
            grid[(0, 1)].bump();
            grid[(1, 0)].pair[1] = grid[at].get();
            let through = &mut grid;
            through[(0, 0)].pair.swap(0, 1);
            let Cell { ref mut value, .. } = grid[(1, 1)];
            *value += 7;
            if let [ref first, _] = grid[(0, 2)].pair { assert_eq!(*first, b); }
            let mut later = || grid[(1, 2)].pair[0] = 3;
            later();
            let all = grid[1..6].iter().map(|cell| (cell.value ^ cell.pair[0] ^ cell.pair[1]) as u64);
            all.sum::<u64>() + grid[0..2].len() as u64 + (grid.writes << 40)
        }
    }
    mod index_as_a_bound_and_on_arrays {
        use std::ops::{Index, IndexMut};
        #[derive(Clone, Copy)]
        enum Axis { X, Y }
        impl Index<Axis> for [u32; 2] {
            type Output = u32;
            fn index(&self, axis: Axis) -> &u32 { match axis { Axis::X => &self[1], Axis::Y => &self[0] } }
        }
        struct Ring<T, const N: usize>([T; N]);
        impl<T, const N: usize> Index<usize> for Ring<T, N> {
            type Output = T;
            fn index(&self, at: usize) -> &T { &self.0[at % N] }
        }
        impl<T, const N: usize> IndexMut<usize> for Ring<T, N> {
            fn index_mut(&mut self, at: usize) -> &mut T { self.0.index_mut(at % N) }
        }
        fn double<C: IndexMut<usize, Output = u32> + ?Sized>(values: &mut C, at: usize) -> u64 {
            values[at] *= 2;
            *values.index(0) as u64 + values[1] as u64
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut nested = Ring([Ring([a, b]), Ring([5, 6])]);
            nested[a as usize][b as usize] += 1;
            let axis = if a < b { Axis::X } else { Axis::Y };
            double(&mut nested[0], b as usize) + double(&mut [a, b], 1) + double(&mut [b, 9, a][..], a as usize % 4)
                + [a, b][axis] as u64
        }
    }
    mod index_by_whatever_a_slice_takes {
        use std::{ops::{Index, IndexMut}, slice::SliceIndex};
        struct Limbs([u32; 3]);
        impl<I: SliceIndex<[u32]>> Index<I> for Limbs {
            type Output = I::Output;
            fn index(&self, index: I) -> &I::Output { &self.0[index] }
        }
        impl<I: SliceIndex<[u32]>> IndexMut<I> for Limbs {
            fn index_mut(&mut self, index: I) -> &mut Self::Output { &mut self.0[index] }
        }
        struct Row<'a, T>(&'a [T]);
        impl<T, I> Index<I> for Row<'_, T> where [T]: Index<I> {
            type Output = <[T] as Index<I>>::Output;
            fn index(&self, index: I) -> &Self::Output { &self.0[index] }
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut limbs = Limbs([a, b, 5]);
            limbs[1..].reverse();
            limbs[0] += limbs[b as usize % 4];
            let row = Row(&limbs[..]);
            row[0] as u64 + row[..=a as usize % 3].len() as u64 + limbs[1] as u64
        }
    }
    mod deref_in_fields_methods_and_coercions {
        use std::ops::{Deref, DerefMut};
        struct Inner { total: u32, limbs: [u32; 3] }
        impl Inner { fn get(&self) -> u32 { self.total } fn add(&mut self, more: u32) { self.total += more; } }
        struct Counted { inner: Inner, writes: u64 }
        impl Deref for Counted { type Target = Inner; fn deref(&self) -> &Inner { &self.inner } }
        impl DerefMut for Counted {
            fn deref_mut(&mut self) -> &mut Inner { self.writes += 1; &mut self.inner }
        }
        struct Outer<'a>(&'a mut Counted);
        impl Deref for Outer<'_> { type Target = Counted; fn deref(&self) -> &Counted { self.0 } }
        impl DerefMut for Outer<'_> { fn deref_mut(&mut self) -> &mut Counted { self.0 } }
        impl Outer<'_> { fn get(&self) -> u32 { self.total ^ 1 } }
        struct Holder<'a> { inner: &'a Inner }
        fn read(inner: &Inner) -> u32 { inner.limbs[1] }
        fn clear(inner: &mut Inner) { inner.limbs[0] = 0; }
        fn open(counted: &Counted) -> &Inner { counted }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut counted = Counted { inner: Inner { total: a, limbs: [b; 3] }, writes: 0 };
            counted.total ^= 5;
            counted.add(b);
            (*counted).limbs[2] = counted.get();
            let mut outer = Outer(&mut counted);
            outer.limbs[a as usize % 3] += 1;
            clear(&mut outer);
            outer.deref_mut().deref_mut().add(1);
            assert_eq!(outer.deref().total, outer.total);
            let seen = read(&mut outer) ^ outer.get() ^ (**outer).get() ^ Holder { inner: &outer }.inner.total;
            let other = Inner { total: 9, limbs: [1, 2, 3] };
            let either: &Inner = if a < b { &outer } else { &other };
            let both: [&Inner; 2] = [&outer, &other];
            let seen = seen ^ either.total ^ both[b as usize % 2].limbs[2];
            seen as u64 + open(&counted).limbs[0] as u64 + (counted.writes << 40)
        }
    }
    mod deref_to_slices_and_numbers {
        use std::ops::{Deref, DerefMut};
        struct Stack<T, const N: usize> { items: [T; N], len: usize }
        impl<T: Copy + Default, const N: usize> Stack<T, N> {
            fn new() -> Self { Self { items: [T::default(); N], len: 0 } }
            fn push(&mut self, item: T) { self.items[self.len] = item; self.len += 1; }
        }
        // These have a bound that the type has not.
        impl<T: Copy, const N: usize> Deref for Stack<T, N> {
            type Target = [T];
            fn deref(&self) -> &[T] { &self.items[..self.len] }
        }
        impl<T: Copy, const N: usize> DerefMut for Stack<T, N> {
            fn deref_mut(&mut self) -> &mut [T] { &mut self.items[..self.len] }
        }
        #[derive(Clone, Copy)]
        enum Either<'a> { Own(u32), Lent(&'a u32) }
        impl Deref for Either<'_> {
            type Target = u32;
            fn deref(&self) -> &u32 { match self { Self::Own(own) => own, Self::Lent(lent) => lent } }
        }
        fn total(words: &[u32]) -> u64 { words.iter().map(|&word| word as u64).sum() }
        fn ends<D: Deref<Target = [u32]>>(words: D) -> u64 { words.len() as u64 + words[0] as u64 + total(&words) }
        fn last(words: impl Deref<Target = [u32]>) -> u64 { *words.last().unwrap() as u64 }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut stack = Stack::<u32, 4>::new();
            for item in 0..=a % 4 { stack.push(b ^ item); }
            stack.reverse();
            stack[b as usize % 3] = a;
            for item in stack.iter_mut() { *item += 1; }
            let either = if a > b { Either::Own(a) } else { Either::Lent(&b) };
            let number = (*either + either.count_ones() + either.min(9) + either.pow(2)) as u64;
            total(&stack) + last(&stack[..]) + ends(&[a, b][..]) + ends(stack) + number
        }
    }
    mod deref_to_a_parameter {
        use std::ops::{Deref, DerefMut};
        #[derive(Clone, Copy, PartialEq, Default)]
        struct Aligned<T>(T);
        impl<T> Deref for Aligned<T> { type Target = T; fn deref(&self) -> &T { &self.0 } }
        impl<T> DerefMut for Aligned<T> { fn deref_mut(&mut self) -> &mut T { &mut self.0 } }
        trait Weight { fn weight(&self) -> u64; }
        impl Weight for u32 { fn weight(&self) -> u64 { *self as u64 } }
        impl<T: Weight> Weight for Aligned<T> { fn weight(&self) -> u64 { self.0.weight() * 2 } }
        struct Point { x: u32 }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut words = Aligned(Aligned([a, b, 3]));
            words[1] ^= a;
            words.rotate_left(1);
            let [first, ..] = **words.clone();
            Aligned(first).weight() + Aligned(Point { x: b }).x.weight() + Aligned(a).pow(2) as u64
                + (Aligned(a) == Aligned::default()) as u64
        }
    }
    // Outside its module, a private field is passed over for the target's.
    mod deref_past_a_private_field {
        mod sealed {
            pub struct Swapped((u32, u32), pub(super) u32);
            impl Swapped {
                pub fn new(a: u32, b: u32) -> Self { Self((b, a), 7) }
                pub fn sum(this: &Self) -> u32 { this.0.0 + this.0.1 }
            }
            impl std::ops::Deref for Swapped {
                type Target = (u32, u32);
                fn deref(&self) -> &(u32, u32) { &self.0 }
            }
        }
        pub fn run(a: u32, b: u32) -> u64 {
            let swapped = sealed::Swapped::new(a, b);
            (swapped.0 as u64) << 32 | (swapped.1 ^ sealed::Swapped::sum(&swapped)) as u64
        }
    }
    mod as_ref_and_borrow {
        use std::borrow::{Borrow, BorrowMut};
        struct Seed([u8; 4]);
        impl AsRef<[u8]> for Seed { fn as_ref(&self) -> &[u8] { &self.0[1..] } }
        impl AsMut<[u8]> for Seed { fn as_mut(&mut self) -> &mut [u8] { self.0.as_mut() } }
        impl Borrow<u8> for Seed { fn borrow(&self) -> &u8 { &self.0[2] } }
        fn total(bytes: impl AsRef<[u8]>) -> u64 { bytes.as_ref().iter().map(|&byte| byte as u64).sum() }
        fn stamp<S: AsMut<[u8]> + ?Sized>(seed: &mut S) { seed.as_mut()[1] ^= 0x55; }
        fn low<B: Borrow<u8>>(byte: B) -> u64 { *byte.borrow() as u64 }
        fn zero<B: BorrowMut<[u8]>>(mut bytes: B) { bytes.borrow_mut()[0] = 0; }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut seed = Seed(a.to_le_bytes());
            let mut bytes = b.to_be_bytes();
            stamp(&mut seed);
            stamp(&mut bytes[1..]);
            zero(&mut bytes[..]);
            let option = Some(a).as_ref().map_or(0, |&some| some as u64);
            total(&seed) + total(bytes) + total(&bytes[2..]) + low(7u8) + low(&bytes[3]) + low(seed) + option
        }
    }
    mod operators_as_methods {
        use std::ops::*;
        #[derive(Clone, Copy)]
        struct V(u32);
        impl Add for V { type Output = V; fn add(self, other: V) -> V { V(self.0.add(other.0)) } }
        impl Add<&V> for &V { type Output = V; fn add(self, other: &V) -> V { (*self).add(V(other.0 ^ 1)) } }
        impl Mul<u32> for V { type Output = V; fn mul(self, by: u32) -> V { V(u32::mul(self.0, by)) } }
        impl Neg for V { type Output = V; fn neg(self) -> V { V(self.0.not()) } }
        impl ShlAssign<u32> for V { fn shl_assign(&mut self, by: u32) { self.0.shl_assign(by % 32); } }
        impl V { fn twice(self) -> V { Self::add(self, self) } }
        pub fn run(a: u32, b: u32) -> u64 {
            let mut v = V(a).add(V(b).mul(3).neg()).twice();
            v.shl_assign(b);
            let folded = [V(a), V(b)].into_iter().fold(v, V::add);
            (&v).add(&folded).0.bitxor(a.rem(7)) as u64
        }
    }
    // With no import, these names mean the type's own methods, or another trait's.
    mod operators_that_are_not_imported {
        #[derive(Clone, Copy)]
        struct V(u32);
        impl std::ops::Add for V { type Output = V; fn add(self, other: V) -> V { V(self.0 + other.0) } }
        impl V { fn add(&self, other: V) -> V { V(self.0 ^ other.0) } }
        trait Field { fn mul(self, other: Self) -> Self; }
        impl Field for u32 { fn mul(self, other: u32) -> u32 { self & other } }
        pub fn run(a: u32, b: u32) -> u64 { (V(a).add(V(b)) + V(a.mul(b)) + V(u32::mul(a, 12))).0 as u64 }
    }
    // The hasher notes where each write starts, and which method made it.
    mod hashing {
        use std::hash::{Hash, Hasher};
        struct Fnv(u64);
        impl Hasher for Fnv {
            fn finish(&self) -> u64 { self.0 }
            fn write(&mut self, bytes: &[u8]) {
                self.0 = self.0.rotate_left(5);
                for &byte in bytes { self.0 = (self.0 ^ byte as u64).wrapping_mul(0x100_0000_01b3); }
            }
            fn write_u32(&mut self, word: u32) { self.0 = self.0.wrapping_mul(31) ^ word as u64; }
        }
        #[derive(Hash)]
        enum Shape { Dot, Line(u8, i32), Box { sides: [u16; 2] } }
        #[derive(Hash)]
        #[repr(u8)]
        enum Level { Low = 3, High = 200 }
        #[derive(Hash)]
        enum Only { One(u64) }
        struct Own(u32);
        impl Hash for Own { fn hash<H: Hasher>(&self, state: &mut H) { state.write_i16(self.0 as i16); } }
        fn feed<T: Hash + ?Sized>(value: &T, mut state: impl Hasher) { value.hash(&mut state); }
        pub fn run(a: u32, b: u32) -> u64 {
            let shape = match a % 3 { 0 => Shape::Dot, 1 => Shape::Line(a as u8, b as i32), _ => Shape::Box { sides: [b as u16, 4] } };
            let mut state = Fnv(b as u64);
            (shape, a < b, 'x', a.checked_sub(b), Only::One(7), a.cmp(&b)).hash(&mut state);
            [Own(a), Own(b)].hash(&mut state);
            feed(&[a, b, 3][..a as usize % 4], &mut state);
            feed(&(if a > 9 { Level::Low } else { Level::High }, b as u128, a..b), &mut state);
            state.write(&b.to_be_bytes());
            state.write_isize(a as isize);
            state.finish()
        }
    }
    mod own_methods_by_qualified_paths {
        trait Bits { fn count_ones(self) -> u32; }
        impl Bits for u32 { fn count_ones(self) -> u32 { <u32>::count_ones(self) + 1 } }
        impl Bits for u8 { fn count_ones(self) -> u32 { Self::count_ones(self) + 2 } }
        struct Id(u32);
        fn weight<T: Bits>(value: T) -> u64 { value.count_ones() as u64 }
        pub fn run(a: u32, b: u32) -> u64 { let make = Id; weight(make(a).0) + weight(b as u8) }
    }
    mod generic_impls_that_use_each_other {
        use std::ops::{Add, Sub};
        trait Blank { fn blank() -> Self; }
        impl Blank for u32 { fn blank() -> u32 { 1 } }
        struct Dual<T> { value: T, slope: T }
        impl<T: Blank> Blank for Dual<T> { fn blank() -> Self { Dual { value: T::blank(), slope: T::blank() } } }
        impl<T: Clone + Blank> From<T> for Dual<T> { fn from(value: T) -> Self { Dual { value, slope: T::blank() } } }
        impl<T: Clone + Blank> From<&T> for Dual<T> { fn from(value: &T) -> Self { From::from(value.clone()) } }
        impl<T: Add<Output = T>> Add for Dual<T> {
            type Output = Self;
            fn add(self, other: Self) -> Self { Dual { value: self.value + other.value, slope: other.slope } }
        }
        impl<T: Add<Output = T>> Sub for Dual<T> { type Output = Self; fn sub(self, other: Self) -> Self { other + self } }
        pub fn run(a: u32, b: u32) -> u64 {
            let dual = Dual::<u32>::from(&a) - Dual::from(b);
            dual.value as u64 + dual.slope as u64
        }
    }
}

/// Asserts that a kernel with this body, which has `out`, is refused at its launch with `message`.
macro_rules! refused {
    ($message:literal, $out:ident, $body:block) => {{
        #[kernel]
        fn attempt($out: &mut [u32]) $body

        let gpu = crate::gpu();
        let error = gpu.launch(Grid::new(1, 1), attempt(&mut gpu.zeros(2).unwrap())).unwrap_err();
        assert!(error.to_string().contains($message), "{error}");
    }};
}
pub(super) use refused;

#[device]
struct Pair((u32, u32));

#[device]
impl std::ops::Deref for Pair {
    type Target = (u32, u32);

    fn deref(&self) -> &(u32, u32) {
        &self.0
    }
}

impl std::ops::DerefMut for Pair {
    fn deref_mut(&mut self) -> &mut (u32, u32) {
        &mut self.0
    }
}

#[test]
fn a_deref_with_no_device_version_is_refused_where_it_is_called() {
    #[device]
    struct Word(u32);

    impl std::ops::Deref for Word {
        type Target = u32;

        fn deref(&self) -> &u32 {
            &self.0
        }
    }

    refused!("a `Deref` that has no device version", out, { out[0] = *Word(1) });
    refused!("a `Deref` that has no device version", out, {
        let word: &u32 = &Word(1);
        out[0] = *word;
    });
    refused!("a `DerefMut` that has no device version", out, { Pair((1, 2)).1 = out[0] });
}

#[test]
fn a_field_that_could_be_the_targets_is_refused() {
    #[device]
    fn first<T: std::ops::Deref<Target = (u32, u32)>>(pair: T) -> u32 {
        pair.0
    }

    #[device]
    fn hidden() -> impl std::ops::Deref<Target = (u32, u32)> {
        Pair((1, 2))
    }

    refused!("cannot tell whether this is the field `0`", out, { out[0] = first(Pair((1, 2))) });
    refused!("cannot tell whether this is the field `0`", out, { out[0] = hidden().0 });
}

#[test]
fn an_implicit_reborrow_through_an_index_is_refused() {
    #[device]
    struct Rows<'a>(&'a mut [u32]);

    #[device]
    impl<'a> std::ops::Index<()> for Rows<'a> {
        type Output = &'a mut [u32];

        fn index(&self, (): ()) -> &Self::Output {
            &self.0
        }
    }

    #[device]
    fn first(row: &[u32]) -> u32 {
        row[0]
    }

    refused!("write `&mut *` or `&*`", out, {
        first(Rows(out)[()]);
    });
}

#[test]
fn a_deref_whose_order_could_show_is_refused() {
    use std::cell::Cell;

    #[device]
    struct Turning([u32; 2], Cell<usize>);

    #[device]
    impl std::ops::Deref for Turning {
        type Target = u32;

        fn deref(&self) -> &u32 {
            &self.0[self.1.get()]
        }
    }

    #[device]
    fn first(word: &u32, _: usize) -> u32 {
        *word
    }

    refused!("after the values that follow it", out, {
        let turning = Turning([1, 2], Cell::new(0));
        out[0] = first(&turning, turning.1.replace(1));
    });
}

#[test]
fn a_write_through_an_indexed_raw_pointer_is_refused() {
    #[device]
    struct Places([*mut u32; 1]);

    #[device]
    impl std::ops::Index<()> for Places {
        type Output = *mut u32;

        fn index(&self, (): ()) -> &*mut u32 {
            &self.0[0]
        }
    }

    #[device]
    impl std::ops::IndexMut<()> for Places {
        fn index_mut(&mut self, (): ()) -> &mut *mut u32 {
            &mut self.0[0]
        }
    }

    refused!("put it in a variable first", out, {
        let mut places = Places([out.as_mut_ptr()]);
        // SAFETY: It points to the first element.
        unsafe { *places[()] = 1 };
    });
}
