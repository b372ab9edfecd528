use warpweft::prelude::*;

#[device]
struct S(u32);

impl PartialEq for S {
    fn eq(&self, _: &S) -> bool {
        true
    }
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = [S(1)].contains(&S(2)) as u32;
}

fn main() {}
