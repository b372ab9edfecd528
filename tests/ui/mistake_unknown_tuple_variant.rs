use warpweft::prelude::*;

#[device]
enum Shape {
    Circle(u32),
}

#[kernel]
fn k(out: &mut [u32]) {
    let Shape::Circle(radius) = Shape::Cirlce(1);
    out[0] = radius;
}

fn main() {}
