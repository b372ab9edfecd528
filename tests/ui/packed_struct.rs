use warpweft::prelude::*;

#[device]
#[repr(C, packed)]
struct S(u8, u32);

fn main() {}
