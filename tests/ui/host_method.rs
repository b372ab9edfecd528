use warpweft::prelude::*;

#[device]
struct S(u32);

impl S {
    fn get(&self) -> u32 {
        self.0
    }
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = S(1).get();
}

fn main() {}
