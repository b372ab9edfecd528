//! Device items that the behaviour tests use from another crate.

// Device code must not need the name `std`.
#![no_std]
#![allow(missing_docs, reason = "the fields mean nothing")]

use warpweft::device;

/// rustc reorders its fields.
#[device]
pub struct Reordered {
    pub a: u8,
    pub b: u64,
    pub c: u16,
}

/// It has padding after `a` and after `c`.
#[device]
#[repr(C)]
pub struct InOrder {
    pub a: u8,
    pub b: u64,
    pub c: u16,
}

/// What `scramble!` calls, through `$crate`.
#[device]
pub fn multiplier(x: u32) -> u32 {
    assert!(x != 1, "{x} is too small");
    x | 0x2c1b
}

/// Its variable has a name that callers use too.
#[device]
#[macro_export]
macro_rules! scramble {
    ($e:expr) => {{
        let x = 7;
        $crate::sum!($e * x, $crate::multiplier(x), 1)
    }};
}

/// It calls itself through `$crate`.
#[device]
#[macro_export]
macro_rules! sum {
    () => { 0 };
    ($head:expr $(, $tail:expr)*) => { $head + $crate::sum!($($tail),*) };
}
