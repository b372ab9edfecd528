//! Shares out tiles among blocks that stay for many.

use warpweft_macros::library;

use crate::library::position::{block_idx_in_cluster, cluster_count, cluster_dim, cluster_rank};

/// Blocks that run together cover this many rows of tiles, so that they share their inputs in L2.
const BAND: usize = 16;

/// An iterator over this block's share of some planes of tiles, as `[plane, row, column]`.
///
/// A cluster's blocks get neighbouring tiles at each step: down the rows along x, and across the columns along y.
/// Where a cluster overhangs the last row or column, the tile is past the end. Any number of clusters will do, and
/// as many as the device runs at once is fastest.
#[library]
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// These count the tiles of a cluster as one.
    next: usize,
    end: usize,
    rows: u32,
    columns: u32,
}

#[library]
impl Schedule {
    /// For so many planes, rows and columns of tiles. It is a fault if there are 2³² tiles or more.
    pub fn new([planes, rows, columns]: [usize; 3]) -> Self {
        let (down, across) = (rows.div_ceil(cluster_dim().x), columns.div_ceil(cluster_dim().y));
        let end = planes.saturating_mul(down).saturating_mul(across);
        assert!(end < 1 << 32, "{planes}×{rows}×{columns} tiles are too many to schedule");
        Self { next: cluster_rank(), end, rows: down as u32, columns: across as u32 }
    }
}

#[library]
impl Iterator for Schedule {
    type Item = [usize; 3];

    fn next(&mut self) -> Option<[usize; 3]> {
        let Self { next, end, rows, columns } = *self;
        if next >= end {
            return None;
        }
        self.next += cluster_count().volume();
        // The divisors are not zero, and `max` spares the checks of that.
        let divide = |number: u32, divisor: u32| (number / divisor.max(1), number % divisor.max(1));
        let height = (BAND.div_ceil(cluster_dim().x) as u32).min(rows);
        let (plane, place) = divide(next as u32, rows * columns);
        let (band, place) = divide(place, height * columns);
        let (column, row) = divide(place, height.min(rows - band * height));
        // Every other band goes back, to start with what the last one left in L2.
        let column = if band % 2 == 0 { column } else { columns - 1 - column };
        let (cluster, own) = (cluster_dim(), block_idx_in_cluster());
        Some([
            plane as usize,
            (band * height + row) as usize * cluster.x + own.x,
            column as usize * cluster.y + own.y,
        ])
    }
}
