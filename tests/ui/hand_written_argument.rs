use warpweft::prelude::*;

#[device]
struct Borrowed<'a>(&'a u32);

impl warpweft::Argument for Borrowed<'_> {}

fn main() {}
