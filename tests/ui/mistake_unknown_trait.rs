use warpweft::prelude::*;

#[device]
struct S;

#[device]
impl Shap for S {
    fn area(&self) {}
}

fn main() {}
