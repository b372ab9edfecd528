use warpweft::prelude::*;

#[device]
struct S(u32);

impl std::ops::Deref for S {
    type Target = u32;

    fn deref(&self) -> &u32 {
        &self.0
    }
}

#[device]
fn bits(s: S) -> u32 {
    s.count_ones()
}

fn main() {}
