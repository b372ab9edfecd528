//! Mistakes in kernels with tiles come back with their lines.

use warpweft::{
    Error, KernelCall, f16,
    prelude::*,
    tensor::{Tensor, TensorMut},
    tile::Tile,
};

use crate::{fault_of, gpu, marked_line};

const SOURCE: &str = include_str!("faults.rs");

#[kernel]
fn biased(x: Tensor<f16, 2>, bias: &[f32], out: TensorMut<f32, 2>) {
    for part in out.parts::<128, 32>() {
        let [top, left] = part.corner();
        let mut sum = Tile::fill(0.0);
        for k in (0..x.shape()[1]).step_by(32) {
            let a = x.tile::<128, 32>([top, k]); // load
            sum.mma(a, x.tile::<32, 32>([left, k]).transpose());
        }
        part.store(sum.map_at(|_, column, x| x + bias[left + column])); // bias
    }
}

/// The line at which a product of `rows` by 64 faults. The same kernel must then still work.
fn faulting_line(rows: usize, biases: usize) -> Result<u32, Error> {
    let gpu = gpu();
    let x = gpu.upload(&[f16::ONE; 256 * 64])?;
    let bias = gpu.upload(&[1.0; 64])?;
    let some = gpu.upload(&vec![1.0; biases])?;
    let mut spoilt = gpu.zeros(rows * 64)?;
    let call = biased(x.tensor([rows, 64])?, &some, spoilt.tensor_mut([rows, 64])?);
    let fault = fault_of(&gpu, Grid::tiles().with_blocks(1), call);
    assert!(spoilt.to_vec().is_err());

    let mut out = gpu.zeros(256 * 64)?;
    gpu.launch(Grid::tiles(), biased(x.tensor([256, 64])?, &bias, out.tensor_mut([256, 64])?))?;
    assert_eq!(out.to_vec()?, [65.0; 256 * 64]);
    Ok(fault.locations()[0].line)
}

#[test]
fn a_fault_in_a_closure_has_its_line_and_spares_other_work() -> Result<(), Error> {
    assert_eq!(faulting_line(256, 37)?, marked_line(SOURCE, "bias"));
    Ok(())
}

#[test]
fn a_tile_outside_its_tensor_is_a_fault() -> Result<(), Error> {
    assert_eq!(faulting_line(200, 64)?, marked_line(SOURCE, "load"));
    Ok(())
}

#[kernel]
fn divergent(out: TensorMut<f32, 2>) {
    if thread_idx().x < 32 {
        out.store_tile([0, 0], Tile::<f32, 4, 4>::fill(1.0)); // divergent
    }
}

#[kernel]
fn disagreeing(out: TensorMut<f32, 2>) {
    out.padded().store_tile([thread_idx().x, 0], Tile::<f32, 4, 4>::fill(1.0)); // disagreeing
}

#[kernel]
fn writing(out: TensorMut<f32, 2>) {
    Tile::<f32, 4, 4>::from_fn(|row, column| {
        out.set([row, column], 1.0); // writing
        0.0
    });
}

#[kernel]
fn counting(out: TensorMut<f32, 2>) {
    let mut total = 0.0;
    Tile::<f32, 4, 4>::fill(1.0).for_each(|_, _, x| total += x); // counting
    out.set([0, 0], total);
}

#[kernel]
fn adding_twice(out: TensorMut<f32, 2>) {
    for part in out.parts::<16, 16>().overlapping() {
        out.padded().add_tile(part.corner(), Tile::<f32, 16, 16>::fill(1.0)); // twice
    }
}

#[track_caller]
fn assert_refused(gpu: &Device, marker: &str, why: &str, call: impl KernelCall) {
    let error = gpu.launch(Grid::tiles().with_blocks(1), call).unwrap_err().to_string();
    let place = format!("faults.rs:{}:", marked_line(SOURCE, marker));
    assert!(error.contains(&place) && error.contains(why), "{error}");
}

#[test]
fn what_would_depend_on_the_layout_is_refused() -> Result<(), Error> {
    let gpu = &gpu();
    let mut out = gpu.zeros(16)?;
    assert_refused(gpu, "divergent", "thread", divergent(out.tensor_mut([4, 4])?));
    assert_refused(gpu, "writing", "cannot write to memory", writing(out.tensor_mut([4, 4])?));
    assert_refused(gpu, "counting", "use a reduction", counting(out.tensor_mut([4, 4])?));
    assert_refused(gpu, "twice", "some elements twice", adding_twice(out.tensor_mut([4, 4])?));
    let error = gpu.launch(Grid::new(1, 32), divergent(out.tensor_mut([4, 4])?)).unwrap_err();
    assert!(error.to_string().contains("`Grid::tiles()`"), "{error}");
    Ok(())
}

#[test]
fn threads_that_disagree_on_a_corner_fault() -> Result<(), Error> {
    let gpu = gpu();
    let mut out = gpu.zeros(16)?;
    let fault = fault_of(&gpu, Grid::tiles().with_blocks(1), disagreeing(out.tensor_mut([4, 4])?));
    assert_eq!(fault.locations()[0].line, marked_line(SOURCE, "disagreeing"));
    Ok(())
}
