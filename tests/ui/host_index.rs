use warpweft::prelude::*;

#[device]
struct S(u32);

impl std::ops::Index<usize> for S {
    type Output = u32;

    fn index(&self, _: usize) -> &u32 {
        &self.0
    }
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = S(1)[0];
}

fn main() {}
