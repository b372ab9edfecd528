//! Device items that the behaviour tests use from another crate.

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
