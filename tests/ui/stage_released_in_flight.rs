use warpweft::{f16, matrix::Matrix, pipeline::block_pipeline, prelude::*, tensor::SharedTile, warpgroup::start_product};

#[kernel]
fn early(out: &mut [f32]) {
    let (_, mut receiver) = block_pipeline::<SharedTile<f16, 64, 64>, 2>(4);
    let stage = receiver.receive();
    let pending = start_product(stage.tiles().view(), stage.tiles().view());
    stage.release();
    let sum: Matrix<f32, 64, 64, _, _> = pending.wait();
    sum.store(out, 64);
}

fn main() {}
