use warpweft::prelude::*;

#[device]
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pair(u32, u32);

impl Pair {
    fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0), self.1.max(other.1))
    }
}

fn main() {
    Pair(1, 9).max(Pair(2, 0));
}
