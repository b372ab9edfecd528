use warpweft::prelude::*;

#[device]
fn f(x: &[u32]) -> Option<u8> {
    let first: u8 = x.first().copied()?;
    Some(first)
}

fn main() {}
