use warpweft::{f16, matrix::Matrix, pipeline::block_pipeline, prelude::*, tensor::SharedTile};

#[kernel]
fn early(out: &mut [f32]) {
    let (_, mut receiver) = block_pipeline::<SharedTile<f16, 64, 64>, 2>(4);
    let stage = receiver.receive();
    let sum = Matrix::<f32, 64, 64, _, _>::fill(0.0).start_mma(stage.tiles().view(), stage.tiles().view());
    sum.store(out, 64);
}

fn main() {}
