//! Cuts an output into parts, and shares those out among the blocks.
//!
//! A store takes up its [`Part`], and no two parts have an element in common, so such stores cannot
//! race. The idea is that of cutile-rs's partitions. It also leaves the order to the library, which
//! takes that of a [`Schedule`].

use warpweft_macros::library;

use super::{Tile, intrinsics};
use crate::{
    front::Operand,
    ir::{ClampMode, CountPartsOp, OverlapOp, StoreMode},
    library::{
        element::Element,
        position::{cluster_count, cluster_dim},
        primitives::select,
        schedule::Schedule,
        tensor::{Clamp, TensorMut, TensorOf, Unclamped, Writable},
        uniform::same_across_grid,
    },
};

/// An iterator over this block's parts of an output, which [`TensorOf::parts`] gives.
///
/// Parts that are computed at the same time are close together, so that they share their operands
/// in L2.
#[doc(alias("program_id", "partition", "persistent"))]
#[library]
pub struct Parts<'a, T: Element, const RANK: usize, const ROWS: usize, const COLUMNS: usize> {
    output: TensorMut<'a, T, RANK>,
    walk: Walk<RANK>,
}

/// `ROWS` by `COLUMNS` elements of an output, which no other block and no other iteration has.
#[library]
pub struct Part<'a, T: Element, const RANK: usize, const ROWS: usize, const COLUMNS: usize> {
    output: TensorMut<'a, T, RANK>,
    corner: [usize; RANK],
    /// How many of its first rows and columns belong to other parts.
    skipped: [usize; 2],
}

#[library]
impl<'a, T: Element, const RANK: usize, C: Clamp<T>> TensorOf<'a, Writable, T, RANK, C> {
    /// Cuts the window into parts of `ROWS` by `COLUMNS` in its last two axes, and gives this
    /// block's share of them.
    ///
    /// Every block must make the call with the same window, or the kernel is refused. It is a fault
    /// if there are 2³¹ parts or more.
    pub fn parts<const ROWS: usize, const COLUMNS: usize>(
        self,
    ) -> Parts<'a, T, RANK, ROWS, COLUMNS> {
        const { assert!(RANK >= 2 || ROWS == 1, "a tensor with one axis has only one row") };
        let output = self.clamp(Unclamped);
        same_across_grid("output", output);
        Parts { output: output.cropped(), walk: Walk::new(output.shape(), [ROWS, COLUMNS]) }
    }
}

#[library]
impl<T: Element, const RANK: usize, const ROWS: usize, const COLUMNS: usize>
    Parts<'_, T, RANK, ROWS, COLUMNS>
{
    /// Has a block take a part from the bottom and then one from the top, if there are more parts
    /// than blocks. That evens out work which grows down the rows, as under a causal mask.
    #[must_use]
    pub fn paired(self) -> Self {
        Self { output: self.output, walk: self.walk.paired() }
    }

    /// Moves the last part along each axis back from the edge, so that it overlaps its neighbour
    /// and stores only what is new. TMA is slow for lines beyond a tensor's edge.
    ///
    /// A [`corner`](Part::corner) is then no longer a multiple of the part's size, and some
    /// elements are computed twice. So the kernel is refused if it writes in any other way than by
    /// [`Part::store`], or reads what it stores.
    #[must_use]
    pub fn overlapping(self) -> Self {
        declare_overlap();
        Self { output: self.output, walk: self.walk.overlapping() }
    }
}

#[library]
impl<'a, T: Element, const RANK: usize, const ROWS: usize, const COLUMNS: usize> Iterator
    for Parts<'a, T, RANK, ROWS, COLUMNS>
{
    type Item = Part<'a, T, RANK, ROWS, COLUMNS>;

    fn next(&mut self) -> Option<Part<'a, T, RANK, ROWS, COLUMNS>> {
        let (corner, skipped) = self.walk.advance()?;
        Some(Part { output: self.output, corner, skipped })
    }
}

#[library]
impl<T: Element, const RANK: usize, const ROWS: usize, const COLUMNS: usize>
    Part<'_, T, RANK, ROWS, COLUMNS>
{
    /// The coordinates of its first element, from the window's start.
    pub fn corner(&self) -> [usize; RANK] {
        self.corner
    }

    /// Stores `tile` here, and drops what overhangs the window. Later launches see it.
    pub fn store(self, tile: Tile<T, ROWS, COLUMNS>) {
        store_part(self.output, self.corner, tile, self.skipped);
    }
}

#[library]
fn store_part<T: Element, V, const RANK: usize>(
    output: TensorMut<'_, T, RANK>,
    corner: [usize; RANK],
    tile: V,
    skipped: [usize; 2],
) {
    intrinsic!(|k, arguments, _| intrinsics::store(
        k,
        arguments,
        ClampMode::Constant,
        StoreMode::Part,
        false
    ))
}

/// Tells the host how many clusters have work.
#[library]
fn count_parts(factors: [usize; 3]) {
    intrinsic!(|k, arguments, _| {
        let factors = k.leaves(&arguments[0]);
        k.emit.insert(|ctx| CountPartsOp::new(ctx, factors));
        Ok(Operand::unit())
    })
}

#[library]
fn declare_overlap() {
    intrinsic!(|k, _, _| {
        k.emit.insert(OverlapOp::new);
        Ok(Operand::unit())
    })
}

/// A block's way through the parts. The sizes are values that fold, and not generics, so that all
/// of a kernel's instances share this code.
#[library]
#[derive(Clone, Copy)]
struct Walk<const RANK: usize> {
    schedule: Schedule,
    shape: [usize; RANK],
    /// The rows and columns of a matrix, and of a part.
    matrix: [usize; 2],
    part: [usize; 2],
    /// The matrices, and the parts down and across each.
    counts: [usize; 3],
    /// The corner of the last part, which none goes beyond.
    last: [usize; 2],
    /// Whether any part may start before its usual place.
    may_move: bool,
    /// Whether `paired` was asked for, and whether there are enough parts for it.
    may_pair: bool,
    is_paired: bool,
    /// The second of a pair, if it is still to come.
    has_second: bool,
    /// As `u32`s, its numbers are known not to be negative.
    second: [u32; 3],
}

#[library]
impl<const RANK: usize> Walk<RANK> {
    const ROW_AXIS: usize = RANK.saturating_sub(2);

    fn new(shape: [usize; RANK], part: [usize; 2]) -> Self {
        let mut batches = 1usize;
        #[unroll]
        for axis in 0..Self::ROW_AXIS {
            batches = if axis == 0 { shape[0] } else { batches.saturating_mul(shape[axis]) };
        }
        let matrix = [if RANK == 1 { 1 } else { shape[Self::ROW_AXIS] }, shape[RANK - 1]];
        let down = matrix[0].div_ceil(part[0]);
        let across = matrix[1].div_ceil(part[1]);
        count_parts([batches, down.div_ceil(cluster_dim().x), across.div_ceil(cluster_dim().y)]);
        let counts = [batches, down, across];
        Self {
            schedule: Schedule::new(counts),
            shape,
            matrix,
            part,
            counts,
            last: [(down.max(1) - 1) * part[0], (across.max(1) - 1) * part[1]],
            // A cluster may overhang the last part. Its spare blocks repeat that, and store
            // nothing.
            may_move: cluster_dim().volume() > 1,
            may_pair: false,
            is_paired: false,
            has_second: false,
            second: [0; 3],
        }
    }

    fn paired(self) -> Self {
        let [batches, down, across] = self.counts;
        let is_paired = batches * down * across > cluster_count().volume();
        let schedule = Schedule::new([batches, select(is_paired, down.div_ceil(2), down), across]);
        Self { schedule, may_pair: true, is_paired, ..self }
    }

    fn overlapping(self) -> Self {
        // A store leaves out whole pieces, of 16 rows and up to 64 columns.
        let steps = [16, 1 << (self.part[1] | 64).trailing_zeros()];
        let moved = |axis: usize| {
            let step = steps[axis];
            let part = self.part[axis];
            if step < 16 || !part.is_multiple_of(step) {
                return self.last[axis];
            }
            (self.matrix[axis].div_ceil(step) * step).max(part) - part
        };
        Self { last: [moved(0), moved(1)], may_move: true, ..self }
    }

    /// The next part's corner, and how many of its first rows and columns are not its own.
    fn advance(&mut self) -> Option<([usize; RANK], [usize; 2])> {
        let [batch, row, column] = self.next_position()?;
        let mut corner = [0; RANK];
        let mut rest = batch as u32;
        #[unroll]
        for axis in (1..Self::ROW_AXIS).rev() {
            // There is a part, so the axis is not empty, and is under 2³¹ long.
            let size = (self.shape[axis] as u32).max(1);
            corner[axis] = (rest % size) as usize;
            rest /= size;
        }
        corner[0] = rest as usize;
        let usual = [row * self.part[0], column * self.part[1]];
        let start = if self.may_move {
            [usual[0].min(self.last[0]), usual[1].min(self.last[1])]
        } else {
            usual
        };
        corner[Self::ROW_AXIS] = start[0];
        corner[RANK - 1] = start[1];
        let skipped =
            if self.may_move { [usual[0] - start[0], usual[1] - start[1]] } else { [0, 0] };
        Some((corner, skipped))
    }

    /// The next part's matrix, and its place among the parts down and across that.
    fn next_position(&mut self) -> Option<[usize; 3]> {
        if !self.may_pair {
            return self.schedule.next();
        }
        if self.has_second {
            self.has_second = false;
            return Some(self.second.map(|at| at as usize));
        }
        let [batch, row, column] = self.schedule.next()?;
        let rows = self.counts[1];
        // The mask shows the compiler that the row is not negative.
        let late = (rows - 1 - row) & i32::MAX as usize;
        self.has_second = self.is_paired & (late > row);
        self.second = [batch, row, column].map(|at| at as u32);
        Some([batch, late, column])
    }
}
