use warpweft::prelude::*;

#[kernel]
struct S;

fn main() {}
