//! Closures, reductions, slices, gathers and additions, and tiles beside thread-level code.

use warpweft::{
    Error, f16,
    prelude::*,
    tensor::{Edge, Tensor, TensorMut},
    tile::{Column, Row, Tile},
};

use crate::{
    gpu,
    samples::{random, table},
};

const ROWS: usize = 21;
const COLUMNS: usize = 50;

fn one_block() -> Grid {
    Grid::tiles().with_blocks(1)
}

#[kernel]
fn center(x: Tensor<i32, 2>, weights: Tensor<i32, 1>, out: TensorMut<i32, 2>) {
    let tile = x.tile::<ROWS, COLUMNS>([0, 0]);
    let scaled = (tile - tile.reduce_rows(i32::max)) * weights.row([0]) + tile.sum_columns();
    let masked = scaled.map_at(|row, column, x| if column < row { 0 } else { x });
    out.store_tile([0, 0], (masked + tile.get([3, 4])).transpose());
}

#[test]
fn rows_columns_and_numbers_broadcast() -> Result<(), Error> {
    let gpu = gpu();
    let x = random::<i32>(1, ROWS * COLUMNS);
    let weights = random::<i32>(2, COLUMNS);
    let mut out = gpu.zeros(ROWS * COLUMNS)?;
    let inputs = [gpu.upload(&x)?, gpu.upload(&weights)?];
    let call = center(
        inputs[0].tensor([ROWS, COLUMNS])?,
        inputs[1].tensor([COLUMNS])?,
        out.tensor_mut([COLUMNS, ROWS])?,
    );
    gpu.launch(one_block(), call)?;
    let expected = table(COLUMNS, ROWS, |column, row| {
        let greatest = x[row * COLUMNS..][..COLUMNS].iter().max().unwrap();
        let total: i32 = x[column..].iter().step_by(COLUMNS).sum();
        let scaled = (x[row * COLUMNS + column] - greatest) * weights[column] + total;
        x[3 * COLUMNS + 4] + if column < row { 0 } else { scaled }
    });
    assert_eq!(out.to_vec()?, expected);
    Ok(())
}

#[kernel]
fn differences(x: Tensor<i32, 1>, out: TensorMut<i32, 1>) {
    for part in out.parts::<1, 100>() {
        let [left] = part.corner();
        let wide = x.clamp(Edge).tile::<1, 102>([left as i64 - 1]);
        part.store(wide.slice([0, 2]) - wide.slice::<1, 100>([0, 0]));
    }
}

#[test]
fn a_load_follows_its_clamp_mode_and_a_slice_its_corner() -> Result<(), Error> {
    let gpu = gpu();
    let x = random::<i32>(1, 333);
    let mut out = gpu.zeros(333)?;
    gpu.launch(Grid::tiles(), differences(gpu.upload(&x)?.tensor([333])?, out.tensor_mut([333])?))?;
    let expected = (0..333).map(|i: usize| x[(i + 1).min(332)] - x[i.saturating_sub(1)]);
    assert_eq!(out.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

#[kernel]
fn sum_embeddings(embeddings: Tensor<f16, 2>, tokens: &[u32], sums: TensorMut<f32, 1>) {
    let tokens = &tokens[block_idx().x * 16..];
    let rows = embeddings.gather::<16, 24>([0, 0], tokens);
    sums.add_tile([0], rows.cast::<f32>().sum_columns());
}

#[test]
fn blocks_gather_rows_and_add_atomically() -> Result<(), Error> {
    let gpu = gpu();
    let embeddings = random::<f16>(1, 30 * 24);
    let tokens = Vec::from_iter((0..40).map(|i| i * 7 % 30));
    let mut sums = gpu.zeros(24)?;
    let input = gpu.upload(&embeddings)?;
    let table = gpu.upload(&tokens)?;
    let call = sum_embeddings(input.tensor([30, 24])?, &table, sums.tensor_mut([24])?);
    gpu.launch(Grid::tiles().with_blocks(3), call)?;
    let sum = |j: usize| {
        tokens.iter().map(|&token| embeddings[token as usize * 24 + j].to_f32()).sum::<f32>()
    };
    assert_eq!(sums.to_vec()?, Vec::<f32>::from_iter((0..24).map(sum)));
    Ok(())
}

#[kernel]
fn through_threads(out: &mut [u32]) {
    let mut squares = shared::<[u32; 64]>();
    let thread = thread_idx().x;
    if thread < 64 {
        squares[thread] = (thread * thread) as u32;
    }
    sync_block();
    let outer =
        Column::<u32, 3>::from_fn(|i| i as u32).broadcast() * Row::<_, 64>::from_fn(|j| squares[j]);
    let both =
        outer
            .zip3(Tile::<u32, 3, 64>::from_fn(|i, j| u32::from(i == j)), 7u32, |x, y, z| x + y * z);
    both.for_each(|i, j, x| out[i * 64 + j] = x);
}

#[test]
fn tiles_mix_with_thread_level_code() -> Result<(), Error> {
    let gpu = gpu();
    let mut out = gpu.zeros(3 * 64)?;
    gpu.launch(one_block(), through_threads(&mut out))?;
    assert_eq!(out.to_vec()?, table(3, 64, |i, j| (i * j * j) as u32 + 7 * u32::from(i == j)));
    Ok(())
}
