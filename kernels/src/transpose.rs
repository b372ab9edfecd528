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
    let band = crate::knob("T_BAND", 1 << 30);
    macro_rules! go {
        ($r:literal, $c:literal, $e:literal) => {
            gpu.launch(
                Grid::new(rows.div_ceil($r) * columns.div_ceil($c), $r * $c / $e),
                transpose_tiles::<T, $r, $c, $e>(
                    band,
                    x.tensor(shape)?,
                    out.tensor_mut([columns, rows])?,
                ),
            )
        };
    }
    match crate::knob("T_TILE", 0) {
        0 => go!(64, 64, 16),
        1 => go!(64, 64, 8),
        2 => go!(128, 64, 16),
        3 => go!(128, 32, 16),
        _ => go!(256, 32, 16),
    }
}

/// A block reads a tile along its rows and writes it along its columns, `EACH` elements a thread.
#[kernel]
fn transpose_tiles<T: Element, const ROWS: usize, const COLUMNS: usize, const EACH: usize>(
    band: usize,
    x: Tensor<T, 2>,
    out: TensorMut<T, 2>,
) {
    let (down, across) =
        (x.shape()[0].div_ceil(ROWS) as u32, x.shape()[1].div_ceil(COLUMNS) as u32);
    let band = (band as u32).min(down);
    let (block, per_band) = (block_idx().x as u32, band * across);
    let (first, place) = (block / per_band * band, block % per_band);
    let tall = band.min(down - first);
    let (top, left) = ((first + place % tall) as usize * ROWS, (place / tall) as usize * COLUMNS);
    let x = x.clamp(Constant(T::default())).slice([top, left], [ROWS, COLUMNS]);
    let out = out.clamp(Constant(T::default())).slice([left, top], [COLUMNS, ROWS]);
    let place = |step: usize, width: usize| {
        [thread_idx().x / width + step * (block_dim().x / width), thread_idx().x % width]
    };

    let tile = SharedTile::<T, ROWS, COLUMNS, Padded<1>>::new();
    let elements: [T; EACH] = from_fn(|step| x.get(place(step, COLUMNS)));
    #[unroll]
    for (step, element) in elements.into_iter().enumerate() {
        let [row, column] = place(step, COLUMNS);
        tile.set(row, column, element);
    }
    sync_block();
    #[unroll]
    for step in 0..EACH {
        let [column, row] = place(step, ROWS);
        out.set([column, row], tile.get(row, column));
    }
}
