use warpweft::prelude::*;

use warpweft::tensor::{Tensor, TensorMut};

#[kernel]
fn copy(from: Tensor<f32, 1>, to: TensorMut<f32, 1>) {
    to.set([0], from.get([1]));
}

fn main() -> Result<(), warpweft::Error> {
    let gpu = Device::simulator();
    let mut buffer = gpu.zeros(2)?;
    gpu.launch(Grid::new(1, 1), copy(buffer.tensor([2])?, buffer.tensor_mut([2])?))
}
