use warpweft::prelude::*;

#[device]
trait Apply {
    fn apply<F: Fn() -> u32>(self, f: F) -> u32;
}

#[device]
struct S;

#[device]
impl Apply for S {
    fn apply<F: Fn() -> u32>(self, f: F) -> u32 {
        f()
    }
}

impl S {
    fn apply<F: Fn() -> u32>(self, f: F) -> u32 {
        2 * f()
    }
}

fn main() {}
