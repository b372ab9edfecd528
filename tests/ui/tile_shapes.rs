use warpweft::{
    prelude::*,
    tile::{Row, Tile},
};

#[kernel]
fn inner_sizes_differ() {
    let mut sum = Tile::<f32, 16, 8>::fill(0.0);
    sum.mma(Tile::<f32, 16, 4>::fill(1.0), Tile::<f32, 5, 8>::fill(1.0));
}

#[kernel]
fn row_is_too_long() {
    Tile::<f32, 16, 8>::fill(0.0).zip(Row::<f32, 16>::fill(1.0), f32::max);
}

fn main() {}
