//! Runs a table of expressions on the host and on the device, and compares what they log.

use std::{collections::HashSet, fmt::Debug, sync::atomic::AtomicU64};

pub use logging::*;
use warpweft::{DeviceType, Error, bf16, bytemuck::Pod, f16, prelude::*};

use crate::oracle::caught;

/// What a row's cell starts as, if the row is to run. A cell of zero turns it off.
const WANTED: u64 = 1;

/// An expression's text, and the host's code for it.
pub type Row<T> = (&'static str, fn(T, Log));

pub type Launch<T> = fn(&Device, &Buffer<T>, &mut Buffer<u64>) -> Result<(), Error>;

/// Whether the device's message is the host's, or another that is true of the same mistake.
fn is_same_fault(host: &str, device: &str) -> bool {
    const REWORDED: [(&str, &str); 5] = [
        // A range whose start is too late has a second flaw, which the device checks for instead.
        ("range start index", "range end index"),
        ("range start index", "slice index starts at"),
        // These are of `next_multiple_of`, `clone_from_slice` and the 16-bit floats' `clamp`.
        ("attempt to calculate the remainder with a divisor of zero", "attempt to divide by zero"),
        ("copy_from_slice: source slice length", "destination and source slices have different"),
        ("assertion failed: min <= max", "min > max, or either was NaN"),
    ];
    host == device
        || REWORDED.iter().any(|starts| host.starts_with(starts.0) && device.starts_with(starts.1))
}

/// Asserts that each row logs the same on the device for each case, or faults with the message that
/// the host panics with.
pub fn compare<T: Pod + Debug + DeviceType>(cases: &[T], rows: &[Row<T>], launch: Launch<T>) {
    let gpu = crate::gpu();
    let run = |cases: &[T], cells: &[u64]| {
        let mut cells = gpu.upload(cells)?;
        launch(&gpu, &gpu.upload(cases)?, &mut cells)?;
        cells.to_vec()
    };
    let on_host = |case: T, row: &Row<T>| {
        let cell = AtomicU64::new(WANTED);
        caught(|| row.1(case, Log(&cell))).map(|()| cell.into_inner())
    };
    let expected = Vec::from_iter(
        cases.iter().flat_map(|&case| rows.iter().map(move |row| on_host(case, row))),
    );
    let wanted = Vec::from_iter(expected.iter().map(|log| if log.is_ok() { WANTED } else { 0 }));
    let actual = run(cases, &wanted).unwrap();

    let mut mismatches = Vec::new();
    for (row, (text, _)) in rows.iter().enumerate() {
        let cells = || (row..expected.len()).step_by(rows.len()).zip(cases);
        assert!(cells().any(|(cell, _)| expected[cell].is_ok()), "`{text}` always panics");
        // A fault needs a launch of its own, so each kind of message is tried once.
        let mut kinds = HashSet::new();
        let mismatch = cells().find_map(|(cell, &case)| match &expected[cell] {
            Ok(log) => (*log != actual[cell]).then(|| format!("`{text}` differs for {case:?}")),
            Err(message) if kinds.insert(message.replace(char::is_numeric, "")) => {
                let mut only_this = vec![0; rows.len()];
                only_this[row] = WANTED;
                match run(&[case], &only_this) {
                    Err(Error::Fault(fault)) if is_same_fault(message, fault.message()) => None,
                    other => Some(format!(
                        "`{text}` panics with {message:?} for {case:?}, but the device gives {:?}",
                        other.err().map(|error| error.to_string())
                    )),
                }
            }
            Err(_) => None,
        });
        mismatches.extend(mismatch);
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

/// A test of each expression in the list, for each of `$cases`. The expression's value is logged,
/// after whatever it logs itself.
macro_rules! table {
    ($name:ident, $cases:expr, |$case:pat_param in $ty:ty, $log:ident| [$($row:expr),* $(,)?]) => {
        #[test]
        #[allow(unused_variables, unused_mut, dropping_copy_types, clippy::all, reason = "the rows test odd calls")]
        fn $name() {
            #[warpweft::kernel]
            fn apply(cases: &[$ty], cells: &[std::sync::atomic::AtomicU64]) {
                let i = warpweft::prelude::global_idx().x;
                if let Some(&$case) = cases.get(i) {
                    let mut rows = super::table::Rows { cells, next: i * (cells.len() / cases.len()) };
                    $(if let Some($log) = rows.advance() { $log.note($row); })*
                }
            }

            let rows: &[super::table::Row<$ty>] =
                &[$((stringify!($row), |$case, $log| $log.note($row))),*];
            super::table::compare(&$cases, rows, |gpu, cases, cells| {
                gpu.launch(warpweft::prelude::Grid::cover(cases.len()), apply(cases, cells))
            });
        }
    };
}

/// Every pair of `values`.
pub fn pairs<T: Copy>(values: &[T]) -> Vec<[T; 2]> {
    values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect()
}

#[device]
mod logging {
    use std::{
        cmp::Ordering,
        sync::atomic::{AtomicU64, Ordering::Relaxed},
    };

    /// A hash of the values that were noted, in their order. It is atomic so that several closures
    /// can share it.
    #[derive(Clone, Copy)]
    pub struct Log<'a>(pub &'a AtomicU64);

    impl Log<'_> {
        pub fn note(self, value: impl Digest) {
            self.0.store(mix(self.0.load(Relaxed), value.digest()), Relaxed);
        }

        /// Notes `value` and passes it on.
        pub fn tap<T: Digest>(self, value: T) -> T {
            self.note(value.digest());
            value
        }
    }

    /// The logs of one case, a cell for each row.
    pub struct Rows<'a> {
        pub cells: &'a [AtomicU64],
        pub next: usize,
    }

    impl<'a> Rows<'a> {
        /// The next row's log, unless that row is turned off.
        pub fn advance(&mut self) -> Option<Log<'a>> {
            let cell = &self.cells[self.next];
            self.next += 1;
            if cell.load(Relaxed) == 0 { None } else { Some(Log(cell)) }
        }
    }

    /// A polynomial hash. Its factor is odd, so changing any one word changes the result.
    fn mix(hash: u64, word: u64) -> u64 {
        hash * 0x9e37_79b9_7f4a_7c15 + word
    }

    pub trait Digest {
        fn digest(&self) -> u64;
    }

    impl Digest for () {
        fn digest(&self) -> u64 {
            0
        }
    }

    impl Digest for Ordering {
        fn digest(&self) -> u64 {
            *self as u64
        }
    }

    impl<T: Digest + ?Sized> Digest for &T {
        fn digest(&self) -> u64 {
            T::digest(self)
        }
    }

    impl<T: Digest + ?Sized> Digest for &mut T {
        fn digest(&self) -> u64 {
            T::digest(self)
        }
    }

    impl<T: Digest> Digest for Option<T> {
        fn digest(&self) -> u64 {
            if let Some(value) = self { mix(2, T::digest(value)) } else { 3 }
        }
    }

    impl<T: Digest, E: Digest> Digest for Result<T, E> {
        fn digest(&self) -> u64 {
            match self {
                Ok(value) => mix(4, T::digest(value)),
                Err(error) => mix(5, E::digest(error)),
            }
        }
    }

    impl<A: Digest, B: Digest> Digest for (A, B) {
        fn digest(&self) -> u64 {
            mix(mix(6, self.0.digest()), self.1.digest())
        }
    }

    impl<T: Digest> Digest for [T] {
        fn digest(&self) -> u64 {
            let mut hash = 7;
            for item in self {
                hash = mix(hash, T::digest(item));
            }
            hash
        }
    }

    impl<T: Digest, const N: usize> Digest for [T; N] {
        fn digest(&self) -> u64 {
            self[..].digest()
        }
    }
}

macro_rules! digests {
    ($($($ty:ty)* => |$value:ident| $digest:expr;)*) => {$($(
        #[device]
        impl Digest for $ty {
            fn digest(&self) -> u64 {
                let $value = *self;
                $digest
            }
        }
    )*)*};
}

digests! {
    bool char u8 i8 u16 i16 u32 i32 u64 i64 usize isize => |value| value as _;
    u128 i128 => |value| value as u64 ^ ((value >> 64) as u64 * 0x9e37_79b9);
    // The payload of a NaN is unspecified.
    f16 bf16 f32 f64 => |value| if value.is_nan() { 1 } else { value.to_bits() as _ };
}
