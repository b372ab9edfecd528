//! The plain matmul loop, for each element type, layout and shape.

use warpweft::{
    Error, F8E4M3, F8E5M2, Number, Tf32, bf16, f16,
    prelude::*,
    target::Feature,
    tensor::{Tensor, TensorMut},
    tile::{Dot, Tile},
};

use crate::{
    gpu,
    samples::{Sample, random, table, values},
};

#[kernel]
pub fn matmul<T: Dot, const M: usize, const N: usize, const K: usize>(
    a: Tensor<T, 2>,
    b: Tensor<T, 2>,
    c: TensorMut<T::Sum, 2>,
) {
    for part in c.parts::<M, N>() {
        let [top, left] = part.corner();
        let mut sum = Tile::fill(<T::Sum as Number>::ZERO);
        for k in (0..a.shape()[1]).step_by(K) {
            sum.mma(a.padded().tile::<M, K>([top, k]), b.padded().tile([k, left])); // product
        }
        part.store(sum);
    }
}

/// The strides of a matrix of this `shape`, whose lines have `gap` elements between them.
fn strides(shape: [usize; 2], is_row_major: bool, gap: usize) -> [usize; 2] {
    if is_row_major { [shape[1] + gap, 1] } else { [1, shape[0] + gap] }
}

/// Checks a product whose three matrices each have a layout: whether it is row-major, and its gap.
fn check<T: Dot<Sum: Sample> + Sample, const M: usize, const N: usize, const K: usize>(
    grid: Grid,
    [m, n, k]: [usize; 3],
    layouts: [(bool, usize); 3],
) -> Result<(), Error> {
    let gpu = gpu();
    let shapes = [[m, k], [k, n], [m, n]];
    let strides = [0, 1, 2].map(|i| strides(shapes[i], layouts[i].0, layouts[i].1));
    let len = |i: usize| (shapes[i][0] + layouts[i].1) * (shapes[i][1] + layouts[i].1);
    let a = random::<T>(1, len(0));
    let b = random::<T>(2, len(1));
    let c = random::<T::Sum>(3, len(2));
    let mut expected = values(&c);
    for (i, j) in table(m, n, |i, j| (i, j)) {
        let at = |matrix: usize, i, j| i * strides[matrix][0] + j * strides[matrix][1];
        expected[at(2, i, j)] =
            (0..k).map(|l| a[at(0, i, l)].value() * b[at(1, l, j)].value()).sum();
    }
    let a = gpu.upload(&a)?;
    let b = gpu.upload(&b)?;
    let mut c = gpu.upload(&c)?;
    let call = matmul::<T, M, N, K>(
        a.strided_tensor(shapes[0], strides[0])?,
        b.strided_tensor(shapes[1], strides[1])?,
        c.strided_tensor_mut(shapes[2], strides[2])?,
    );
    gpu.launch(grid, call)?;
    assert!(values(&c.to_vec()?) == expected, "{m}×{n}×{k} in {M}×{N}×{K}, with {layouts:?}");
    Ok(())
}

const K_MAJOR: [(bool, usize); 3] = [(true, 0), (false, 0), (true, 0)];
const ROW_MAJOR: [(bool, usize); 3] = [(true, 0); 3];

#[test]
fn every_element_type_multiplies_exactly() -> Result<(), Error> {
    let sizes = [80, 48, 64];
    for layouts in [K_MAJOR, ROW_MAJOR] {
        check::<f16, 64, 32, 32>(Grid::tiles(), sizes, layouts)?;
        check::<bf16, 64, 32, 32>(Grid::tiles(), sizes, layouts)?;
        check::<Tf32, 64, 32, 32>(Grid::tiles(), sizes, layouts)?;
        check::<f64, 64, 32, 16>(Grid::tiles(), sizes, layouts)?;
        check::<i8, 64, 32, 32>(Grid::tiles(), sizes, layouts)?;
        check::<u8, 64, 32, 32>(Grid::tiles(), sizes, layouts)?;
        check::<f32, 64, 32, 8>(Grid::tiles(), [80, 48, 16], layouts)?;
        if gpu().has(Feature::Fp8Mma) {
            check::<F8E4M3, 64, 32, 32>(Grid::tiles(), sizes, layouts)?;
            check::<F8E5M2, 64, 32, 32>(Grid::tiles(), sizes, layouts)?;
        }
    }
    Ok(())
}

#[test]
fn any_layout_gives_the_same_product() -> Result<(), Error> {
    for (sizes, gap) in [([136, 72, 96], 8), ([131, 69, 77], 0)] {
        for majors in [[true, false, true], [false, true, false], [true, true, true]] {
            let layouts = majors.map(|is_row_major| (is_row_major, gap));
            check::<f16, 128, 64, 32>(Grid::tiles(), sizes, layouts)?;
        }
    }
    Ok(())
}

#[test]
fn sizes_need_not_be_powers_of_two() -> Result<(), Error> {
    check::<f16, 192, 40, 48>(Grid::tiles(), [200, 56, 104], K_MAJOR)?;
    check::<f16, 17, 9, 5>(Grid::tiles(), [20, 20, 11], ROW_MAJOR)?;
    check::<f16, 64, 32, 32>(Grid::tiles(), [3, 2, 0], ROW_MAJOR)
}

#[test]
fn the_grid_can_name_threads_stages_blocks_and_clusters() -> Result<(), Error> {
    let sizes = [300, 136, 200];
    for grid in [
        Grid::tiles().with_threads(64),
        Grid::tiles().with_threads(128).with_stages(2),
        Grid::tiles().with_blocks(1).with_stages(3),
        Grid::tiles().in_clusters(2),
        Grid::tiles().in_clusters([1, 2]),
    ] {
        check::<f16, 128, 64, 32>(grid, sizes, K_MAJOR)?;
    }
    Ok(())
}

#[kernel]
fn multiply_first_rows(rows: &[u32], a: Tensor<f16, 2>, b: Tensor<f16, 2>, c: TensorMut<f32, 2>) {
    let rows = rows[0] as usize;
    let a = a.slice([0, 0], [rows, a.shape()[1]]).cropped().padded();
    for part in c.slice([0, 0], [rows, c.shape()[1]]).parts::<64, 32>() {
        let [top, left] = part.corner();
        let mut sum = Tile::fill(0.0);
        for k in (0..a.shape()[1]).step_by(32) {
            sum.mma(a.tile::<64, 32>([top, k]), b.padded().tile([k, left]));
        }
        part.store(sum);
    }
}

#[test]
fn a_length_can_come_from_device_memory() -> Result<(), Error> {
    let gpu = gpu();
    let [m, n, k] = [200, 40, 72];
    let x = random::<f16>(1, m * k);
    let y = random::<f16>(2, k * n);
    let a = gpu.upload(&x)?;
    let b = gpu.upload(&y)?;
    for rows in [0, 1, 64, 131, 200] {
        let mut c = gpu.upload(&vec![-1.0; m * n])?;
        let count = gpu.upload(&[rows as u32])?;
        let call = multiply_first_rows(
            &count,
            a.tensor([m, k])?,
            b.tensor([k, n])?,
            c.tensor_mut([m, n])?,
        );
        gpu.launch(Grid::tiles(), call)?;
        let product =
            |i: usize, j: usize| (0..k).map(|l| x[i * k + l].value() * y[l * n + j].value()).sum();
        let expected = table(m, n, |i, j| if i < rows { product(i, j) } else { -1.0 });
        assert!(values(&c.to_vec()?) == expected, "{rows} rows");
    }
    Ok(())
}

#[kernel]
fn multiply_in_overlapping_parts(a: Tensor<f16, 3>, b: Tensor<f16, 2>, c: TensorMut<f16, 3>) {
    for part in c.parts::<64, 128>().overlapping() {
        let [batch, top, left] = part.corner();
        let a = a.padded().tile::<64, 16>([batch, top, 0]);
        part.store(a.dot(b.padded().tile([0, left])).cast());
    }
}

#[test]
fn overlapping_parts_store_each_element_once() -> Result<(), Error> {
    let gpu = gpu();
    for [m, n] in [[90, 168], [64, 131], [5, 8]] {
        let x = random::<f16>(1, 2 * m * 16);
        let y = random::<f16>(2, 16 * n);
        let a = gpu.upload(&x)?;
        let b = gpu.upload(&y)?;
        let mut c = gpu.zeros(2 * m * n)?;
        let call = multiply_in_overlapping_parts(
            a.tensor([2, m, 16])?,
            b.tensor([16, n])?,
            c.tensor_mut([2, m, n])?,
        );
        gpu.launch(Grid::tiles(), call)?;
        let product = |i: usize, j: usize| {
            (0..16).map(|l| x[i * 16 + l].value() * y[l * n + j].value()).sum()
        };
        assert!(values(&c.to_vec()?) == table::<f64>(2 * m, n, product), "{m}×{n}");
    }
    Ok(())
}

#[test]
fn a_long_sum_of_8_bit_floats_keeps_growing() -> Result<(), Error> {
    let gpu = gpu();
    // Hopper's tensor cores alone would drop each 1 that is added to a sum of 2¹⁶.
    let k = 1024;
    let row = |i: usize| F8E4M3::from_f32(if i.is_multiple_of(k) { 256.0 } else { 1.0 });
    let x = gpu.upload(&Vec::from_iter((0..64 * k).map(row)))?;
    let a = x.tensor([64, k])?;
    let b = x.tensor([8, k])?.permute([1, 0])?;
    let mut c = gpu.zeros(64 * 8)?;
    gpu.launch(Grid::tiles(), matmul::<F8E4M3, 64, 8, 128>(a, b, c.tensor_mut([64, 8])?))?;
    for sum in c.to_vec()? {
        assert!((65_536.0 + 896.0..=65_536.0 + 1023.0).contains(&sum), "{sum}");
    }
    Ok(())
}
