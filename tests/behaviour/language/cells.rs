//! `Cell` and `MaybeUninit`, wherever the builder would otherwise keep a copy of a value.

use std::cell::Cell;

use warpweft::prelude::*;

use crate::gpu;

same_as_host! {
    mod cells_in_variables_and_closures {
        use std::cell::Cell;

        #[derive(Clone, Default, PartialEq)]
        struct Counter { step: u32, total: Cell<u32> }

        impl Counter {
            fn next(&self) -> u32 {
                self.total.replace(self.total.get() * 3 + self.step)
            }
        }

        fn twice(call: impl Fn() -> u32) -> u32 {
            call() ^ call() << 1
        }

        fn by_pattern(ref cell: Cell<u32>) -> u32 {
            cell.update(|old| old + 1);
            cell.get()
        }

        pub fn run(a: u32, b: u32) -> u64 {
            let counter = Counter { step: a, total: Cell::new(b) };
            let copy = counter.clone();
            let read = || counter.total.get();
            let mut total = twice(|| counter.next()) as u64;
            total = total * 31 + read() as u64 + (copy == counter) as u64;
            total = total * 31 + twice(move || copy.next()) as u64;
            let temporary = &Counter { step: b, ..Counter::default() };
            temporary.next();
            let many = [const { Cell::new(5u32) }; 300];
            let (first, second) = (&many[a as usize % 300], &many[b as usize % 300]);
            first.set(a);
            second.swap(&temporary.total);
            let guarded = match Cell::new(a) {
                ref cell if cell.replace(b) == 1 => 0,
                ref cell => cell.get(),
            };
            for _ in 0..b % 3 {
                let fresh = Cell::new(1);
                total += (0..3).map(|i| fresh.replace(fresh.get() + i)).sum::<u64>();
            }
            total * 31 + [first.get(), temporary.next(), guarded, by_pattern(a.into())].map(u64::from).iter().sum::<u64>()
        }
    }

    mod cells_of_slices {
        use std::cell::Cell;

        pub fn run(a: u32, b: u32) -> u64 {
            let mut words = [a, b, 3, 4];
            let cells = Cell::from_mut(&mut words[..]).as_slice_of_cells();
            for pair in cells.windows(2) {
                pair[1].set(pair[0].get() * 7 + pair[1].get());
            }
            let chosen = Cell::new(&words[0]);
            if a < b {
                chosen.set(&words[3]);
            }
            *chosen.get() as u64 + words[2] as u64
        }
    }

    mod arrays_that_start_uninitialised {
        use std::mem::{self, MaybeUninit};

        fn filled<T, const N: usize>(make: impl Fn(usize) -> T) -> [T; N] {
            let mut slots = [const { MaybeUninit::<T>::uninit() }; N];
            for (i, slot) in slots.iter_mut().enumerate() {
                slot.write(make(i));
            }
            unsafe { mem::transmute_copy(&slots) }
        }

        pub fn run(a: u32, b: u32) -> u64 {
            let options: [Option<u32>; 3] = filled(|i| a.checked_shl(b + i as u32));
            let large: [u16; 300] = filled(|i| i as u16 ^ a as u16);
            let mut slots: [MaybeUninit<(u8, u32)>; 2] = unsafe { MaybeUninit::uninit().assume_init() };
            slots[0] = MaybeUninit::new((1, a));
            let mut raw = MaybeUninit::<[u32; 6]>::uninit();
            unsafe {
                (&raw mut (*slots[1].as_mut_ptr()).0).write(2);
                (&raw mut (*slots[1].as_mut_ptr()).1).write(b);
                (0..6).for_each(|i| raw.as_mut_ptr().cast::<u32>().add(i).write(b >> i));
                let pairs: [(u8, u32); 2] = mem::transmute(slots);
                let (tag, word) = pairs[a as usize % 2];
                options[b as usize % 3].unwrap_or(1) as u64 + large[b as usize % 300] as u64 + tag as u64
                    + word as u64 + raw.assume_init()[a as usize % 6] as u64
            }
        }
    }
}

#[test]
fn a_constant_that_the_host_cannot_hand_over_is_refused() {
    #[device]
    struct Global(Cell<u32>);
    // SAFETY: No thread of the host's uses it.
    unsafe impl Sync for Global {}

    static COUNTER: Global = Global(Cell::new(0));
    static BORROWED: &Global = &COUNTER;
    const BLANK: std::mem::MaybeUninit<u32> = std::mem::MaybeUninit::uninit();
    const TEXT: *const u8 = b"text".as_ptr();

    #[kernel]
    fn read<const CASE: u32>(out: &mut [u32]) {
        match CASE {
            0 => COUNTER.0.set(1),
            1 => BORROWED.0.set(1),
            2 => out[0] = [BLANK; 2].len() as u32,
            _ => out[0] = TEXT.is_null().into(),
        }
    }

    let gpu = gpu();
    let grid = Grid::new(1, 1);
    for (outcome, reason) in [
        (gpu.inspect(grid, read::<0>), "no mutable statics"),
        (gpu.inspect(grid, read::<1>), "no mutable statics"),
        (gpu.inspect(grid, read::<2>), "cannot bring a `MaybeUninit`"),
        (gpu.inspect(grid, read::<3>), "cannot follow the host's pointers"),
    ] {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
