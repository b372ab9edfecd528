use warpweft::prelude::*;

#[device]
struct S;

impl Drop for S {
    fn drop(&mut self) {}
}

fn main() {}
