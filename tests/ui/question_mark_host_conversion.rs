use warpweft::prelude::*;

#[device]
struct Flaw;

impl From<u64> for Flaw {
    fn from(_: u64) -> Self {
        Self
    }
}

#[device]
fn f(x: Result<u32, u64>) -> Result<u32, Flaw> {
    Ok(x? + 1)
}

fn main() {}
