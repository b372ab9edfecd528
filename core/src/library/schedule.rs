//! Persistent tile scheduling: a grid that just fills the GPU, whose blocks each compute many
//! tiles.
//!
//! A persistent block sets its pipeline up once, and its producer loads the next tile's operands
//! during the last one's epilogue. The schedule is static: of `n` clusters, number `c` takes the
//! positions `c`, `c + n`, `c + 2n` and so on. So a block's producer and consumers can each go
//! through it alone.
//!
//! The order of the positions decides how much of the operands comes from L2. Tiles that are
//! computed at the same time should form a square rather than a row, so that they share both
//! operands. So the rows are cut into *bands*, a band is walked column by column, and every other
//! band is walked backwards. This is Triton's grouped ordering, and CUTLASS's threadblock swizzle.
//! With bands of three rows:
//!
//! ```text
//!  0   3   6   9    band 0, left to right
//!  1   4   7  10
//!  2   5   8  11
//! 18  16  14  12    band 1, right to left, and the last may be lower
//! 19  17  15  13
//! ```

use warpweft_macros::library;

use crate::library::{
    position::{block_idx_in_cluster, cluster_count, cluster_dim, cluster_rank},
    uniform::same_across_grid,
};

/// The rows of tiles in a band.
const BAND_ROWS: usize = 16;
/// [`Divisor::divide`] is exact for positions below this.
const MAX_POSITIONS: usize = 1 << 31;

/// A persistent tile scheduler: an iterator over this block's share of the tiles of a batch of
/// matrices, as `[batch, row, column]`.
///
/// Tiles that are computed at the same time are close together, so that they share their operands
/// in L2.
///
/// A cluster's blocks get neighbouring tiles at each step: down the rows along x, and across the
/// columns along y. Where a cluster overhangs the last row or column, the tile is past the end. Any
/// number of clusters will do, and as many as the device runs at once is fastest.
///
#[doc = include_str!("../../doc/schedule.md")]
#[doc(alias("persistent", "tile scheduler", "threadblock swizzle", "GROUP_SIZE_M"))]
#[library]
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    // All of these count the tiles of one cluster as one.
    /// This cluster's next position in the order.
    next: usize,
    end: usize,
    rows: u32,
    columns: u32,
    /// The positions in one matrix of the batch.
    matrix: Divisor,
    /// The positions in a whole band.
    band: Divisor,
    /// The rows in a whole band.
    whole_height: Divisor,
    /// The rows that are left for a last, lower band.
    last_height: Divisor,
}

/// A divisor with its reciprocal, which divides by a multiplication. The tensor cores rest while a
/// block finds its next tile, so a real division would cost time.
#[library]
#[derive(Clone, Copy, Debug)]
struct Divisor {
    divisor: u32,
    reciprocal: u32,
}

#[library]
impl Divisor {
    fn new(divisor: u32) -> Self {
        Self { divisor, reciprocal: u32::MAX / divisor.max(1) }
    }

    /// The quotient and the remainder of a number below 2³¹, for which the estimate is at most one
    /// short.
    fn divide(self, number: u32) -> (u32, u32) {
        let estimate = ((u64::from(number) * u64::from(self.reciprocal)) >> 32) as u32;
        let rest = number - estimate * self.divisor;
        if rest >= self.divisor { (estimate + 1, rest - self.divisor) } else { (estimate, rest) }
    }
}

#[library]
impl Schedule {
    /// The schedule for so many `batches` of `rows` by `columns` tiles. It is a fault if there are
    /// 2³¹ tiles or more.
    ///
    /// Every block must make the call with the same sizes, or the kernel is refused.
    pub fn new([batches, rows, columns]: [usize; 3]) -> Self {
        same_across_grid("schedule", [batches, rows, columns]);
        let down = rows.div_ceil(cluster_dim().x);
        let across = columns.div_ceil(cluster_dim().y);
        let end = batches.saturating_mul(down).saturating_mul(across);
        assert!(end < MAX_POSITIONS, "{batches}×{rows}×{columns} tiles are too many to schedule");
        let rows = down as u32;
        let columns = across as u32;
        let height = BAND_ROWS.div_ceil(cluster_dim().x) as u32;
        let matrix = Divisor::new(rows * columns);
        let band = Divisor::new(height.min(rows) * columns);
        let whole_height = Divisor::new(height);
        let last_height = Divisor::new(rows % height);
        Self { next: cluster_rank(), end, rows, columns, matrix, band, whole_height, last_height }
    }
}

#[library]
impl Iterator for Schedule {
    type Item = [usize; 3];

    fn next(&mut self) -> Option<[usize; 3]> {
        let Self { next, end, rows, columns, whole_height, last_height, .. } = *self;
        if next >= end {
            return None;
        }
        self.next += cluster_count().volume();
        let (batch, place) = self.matrix.divide(next as u32);
        let (band, place) = self.band.divide(place);
        let top = band * whole_height.divisor;
        let height = if rows - top < whole_height.divisor { last_height } else { whole_height };
        let (column, row) = height.divide(place);
        // Every other band goes back, to start with what the last one left in L2.
        let column = if band % 2 == 0 { column } else { columns - 1 - column };
        let cluster = cluster_dim();
        let own = block_idx_in_cluster();
        Some([
            batch as usize,
            (top + row) as usize * cluster.x + own.x,
            column as usize * cluster.y + own.y,
        ])
    }
}
