use warpweft::prelude::*;

#[device]
const N: usize = 1;

fn main() {}
