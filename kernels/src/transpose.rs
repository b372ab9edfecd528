//! Rows into columns.

use std::array::from_fn;

use warpweft::{
    DeviceSlice, Element, Error,
    prelude::*,
    tensor::{Constant, Padded, SharedTile, Tensor, TensorMut},
};

use crate::expect_len;

/// Enqueues `out = xᵀ`, where `x` is row-major with this `shape`.
pub fn transpose<T: Element>(
    gpu: &Device,
    shape @ [rows, columns]: [usize; 2],
    x: &DeviceSlice<T>,
    out: &mut DeviceSlice<T>,
) -> Result<(), Error> {
    expect_len("x", x.len(), &shape)?;
    expect_len("out", out.len(), &shape)?;
    macro_rules! go { ($r:literal, $c:literal, $e:literal) => {
        gpu.launch(Grid::new(rows.div_ceil($r) * columns.div_ceil($c), $r * $c / $e), transpose_tiles::<T, $r, $c, $e>(shape, x, out))
    }}
    match crate::knob("T_TILE", 0) {
        0 => go!(64, 64, 8),
        1 => go!(64, 64, 16),
        2 => go!(128, 64, 8),
        3 => go!(128, 32, 8),
        4 => go!(64, 32, 8),
        5 => go!(128, 64, 16),
        _ => go!(256, 32, 16),
    }
}

/// A block reads a tile along its rows and writes it along its columns, `EACH` elements a thread.
#[kernel]
fn transpose_tiles<T: Element, const ROWS: usize, const COLUMNS: usize, const EACH: usize>([rows, columns]: [usize; 2], x: &[T], out: &mut [T]) {
    // Blocks go down first, so that those which write parts of one cache line run together.
    let down = rows.div_ceil(ROWS) as u32;
    let (top, left) = ((block_idx().x as u32 % down) as usize * ROWS, (block_idx().x as u32 / down) as usize * COLUMNS);
    let (thread, threads, outside) = (thread_idx().x, block_dim().x, Constant(T::default()));
    let tile = SharedTile::<T, ROWS, COLUMNS, Padded<1>>::new();

    let (row, column, step) = (thread / COLUMNS, thread % COLUMNS, threads / COLUMNS);
    let x = Tensor::new(x, [rows, columns]).clamp(outside).slice([top + row, left + column], [ROWS, 1]);
    let elements: [T; EACH] = from_fn(|i| x.get([i * step, 0]));
    #[unroll]
    for (i, &element) in elements.iter().enumerate() {
        tile.set(row + i * step, column, element);
    }
    sync_block();

    let (column, row, step) = (thread / ROWS, thread % ROWS, threads / ROWS);
    let out = TensorMut::new(out, [columns, rows]).clamp(outside).slice([left + column, top + row], [COLUMNS, 1]);
    let elements: [T; EACH] = from_fn(|i| tile.get(row, column + i * step));
    #[unroll]
    for (i, &element) in elements.iter().enumerate() {
        out.set([i * step, 0], element);
    }
}
