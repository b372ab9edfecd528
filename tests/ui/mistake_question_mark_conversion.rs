use warpweft::prelude::*;

#[device]
struct Flaw;

#[device]
fn f(x: Result<u32, u64>) -> Result<u32, Flaw> {
    Ok(x? + 1)
}

fn main() {}
