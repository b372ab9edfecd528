use warpweft::prelude::*;

#[device]
fn apply(change: fn(u32) -> u32) -> u32 {
    change(1)
}

// Only the module of `apply` could show the macro that this closure becomes a pointer.
#[device]
fn two() -> u32 {
    apply(|x| x + 1)
}

fn main() {}
