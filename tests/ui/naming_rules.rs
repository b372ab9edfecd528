#![allow(nonstandard_style)]

use warpweft::prelude::*;

#[device]
mod library {
    const limit: u32 = 3;

    pub enum Side {
        left,
    }

    mod Util {
        pub fn same(x: u32) -> u32 {
            x
        }
    }

    pub fn constant(x: u32) -> bool {
        matches!(x, limit)
    }

    pub fn variable(x: Option<u32>) -> u32 {
        if let Some(N) = x { N } else { 0 }
    }

    pub fn variant() -> u32 {
        Side::left as u32
    }

    pub fn module() -> u32 {
        Util::same(1)
    }
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = library::constant(1) as u32;
    out[1] = library::variable(None);
    out[2] = library::variant();
    out[3] = library::module();
}

fn main() {}
