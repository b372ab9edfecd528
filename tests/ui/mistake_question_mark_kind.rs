use warpweft::prelude::*;

#[device]
fn f(x: Option<u32>) -> Result<u32, u8> {
    Ok(x? + 1)
}

fn main() {}
