use warpweft::prelude::*;

#[device]
struct Token(u32);

#[kernel]
fn k(out: &mut [u32]) {
    let token = Token(1);
    let other = token;
    out[0] = token.0 + other.0;
}

fn main() {}
