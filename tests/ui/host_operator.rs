use warpweft::prelude::*;

#[device]
struct S(u32);

impl std::ops::Add for S {
    type Output = S;

    fn add(self, other: S) -> S {
        S(self.0 + other.0)
    }
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = (S(1) + S(2)).0;
}

fn main() {}
