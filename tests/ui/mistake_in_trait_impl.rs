use warpweft::prelude::*;

#[device]
struct S(u32);

#[device]
impl std::ops::Neg for S {
    type Output = S;

    fn neg(self) -> Self::Output {
        S(self.0.missing())
    }
}

fn main() {}
