//! Stores a warpgroup's matrices by way of shared memory, while the warpgroup goes on.

use warpweft_macros::library;

use super::{barriers::fence_proxy, bulk::wait_stores, windows::TILE_ALIGN};
use crate::library::{
    element::Element,
    matrix::{Accumulator, Matrix, Warpgroup},
    position::lane_id,
    tensor::{Clamp, TensorMut},
    tile::{BANK_BYTES, CHUNK_BYTES, address::Address, matrices::registers, panel_width},
    unchecked::store_rows,
    warp,
};

/// A warp has two panels of this size: it fills one while the other is stored.
const PANEL_BYTES: usize = 16 * BANK_BYTES;

/// What [`Consumer::writer`](super::Consumer::writer) gives.
#[library]
pub struct TileWriter {
    panels: Address,
    turn: usize,
}

#[library]
impl TileWriter {
    pub(super) fn new(warps: usize, own: usize) -> Self {
        Self {
            panels: Address::allocate(2 * PANEL_BYTES * warps, TILE_ALIGN)
                .plus(2 * PANEL_BYTES * own),
            turn: 0,
        }
    }

    /// Starts to store `matrix`, which has a multiple of 16 columns, in a window of its shape. Later launches see
    /// it, and this one must not touch those elements again.
    ///
    /// It is fastest for a tensor that a [pipeline](super::Windows) could load in bulk.
    pub fn store<T: Element, const M: usize, const N: usize, const RANK: usize, C: Clamp<T>>(
        &mut self,
        matrix: &Matrix<T, M, N, Accumulator, Warpgroup>,
        window: TensorMut<'_, T, RANK, C>,
    ) {
        const { assert!(N.is_multiple_of(16), "a writer stores a multiple of 16 columns") };
        window.expect_plane(M, N);
        let width = const { panel_width(N * size_of::<T>()) };
        let across = width / size_of::<T>();
        let (boxes, in_bulk) = window.boxes([16, across], 0, window.drops_stores());
        #[unroll]
        for slab in 0..M / 64 {
            let top = warp::shuffle(Matrix::<T, M, N, Accumulator, Warpgroup>::top(slab) as u32, 0)
                as usize;
            #[unroll]
            for left in (0..N).step_by(across) {
                let panel = self.panels.plus(self.turn * PANEL_BYTES);
                self.turn ^= 1;
                wait_stores::<1>();
                warp::sync();
                #[unroll]
                for column in (0..across).step_by(16) {
                    put(matrix.piece(slab, left + column), panel, width, column);
                }
                fence_proxy();
                warp::sync();
                if !in_bulk {
                    // The next wait would take an earlier store for this one.
                    wait_stores::<0>();
                    for i in (lane_id()..16 * across).step_by(32) {
                        let (row, column) = (i / across, i % across);
                        window.store(
                            window.in_plane(top + row, left + column),
                            element::<T>(panel, width, row, column).load(),
                        );
                    }
                } else if warp::elect() {
                    boxes.at(top, left).store(panel);
                }
            }
        }
    }
}

#[library]
fn element<T>(panel: Address, width: usize, row: usize, column: usize) -> Address {
    let byte = column * size_of::<T>();
    panel.swizzled(width, row, byte / CHUNK_BYTES).plus(byte % CHUNK_BYTES)
}

/// Writes `piece` into a panel, from `column` on.
#[library]
fn put<T: Element>(piece: &Matrix<T, 16, 16>, panel: Address, width: usize, column: usize) {
    if const { size_of::<T>() == 2 } {
        let row = panel.swizzled(width, lane_id() % 16, column / 8 + lane_id() / 16);
        store_rows::<T, 4>(row.target(), registers(piece, 0), false);
    } else {
        piece.for_each(|i, j, x| element::<T>(panel, width, i, column + j).store(x));
    }
}
