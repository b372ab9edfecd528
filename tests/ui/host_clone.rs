use warpweft::prelude::*;

#[device]
struct S(u32);

impl Clone for S {
    fn clone(&self) -> S {
        S(0)
    }
}

#[kernel]
fn k(out: &mut [u32]) {
    let original = &S(1);
    out[0] = original.clone().0;
}

fn main() {}
