//! How many threads a launch has.

use warpweft_core::ir::MAX_GRID;

use super::Error;

const MAX_BLOCK_THREADS: u64 = 1024;
const MAX_BLOCK_DEPTH: u64 = 64;
const COVERING_THREADS: usize = 256;

mod sealed {
    pub trait Sealed {
        fn axes(self) -> [usize; 3];
    }
}

/// A size along one, two or three axes: a `usize`, `[usize; 2]` or `[usize; 3]`.
pub trait Shape: sealed::Sealed {}

impl<T: sealed::Sealed> Shape for T {}

impl sealed::Sealed for usize {
    fn axes(self) -> [usize; 3] {
        [self, 1, 1]
    }
}

impl sealed::Sealed for [usize; 2] {
    fn axes(self) -> [usize; 3] {
        [self[0], self[1], 1]
    }
}

impl sealed::Sealed for [usize; 3] {
    fn axes(self) -> [usize; 3] {
        self
    }
}

/// The blocks of a launch, and the threads in each. A grid with no threads does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    blocks: [usize; 3],
    threads: [usize; 3],
}

impl Grid {
    /// `blocks` blocks of `threads` threads each.
    pub fn new(blocks: impl Shape, threads: impl Shape) -> Self {
        Self { blocks: blocks.axes(), threads: threads.axes() }
    }

    /// At least `threads` threads along x.
    pub fn cover(threads: usize) -> Self {
        Self::new(threads.div_ceil(COVERING_THREADS), COVERING_THREADS)
    }

    /// The blocks and the threads as the hardware takes them, or `None` if the grid is empty.
    pub(super) fn checked(self) -> Result<Option<[[u32; 3]; 2]>, Error> {
        if self.blocks.contains(&0) || self.threads.contains(&0) {
            return Ok(None);
        }
        let threads =
            self.threads.iter().fold(1u128, |product, &size| product.saturating_mul(size as u128));
        Error::limit("threads in a block", threads, MAX_BLOCK_THREADS)?;
        Error::limit("threads along a block's z", self.threads[2] as u128, MAX_BLOCK_DEPTH)?;
        for (axis, what) in
            ["blocks along x", "blocks along y", "blocks along z"].into_iter().enumerate()
        {
            Error::limit(what, self.blocks[axis] as u128, MAX_GRID[axis].into())?;
        }
        Ok(Some([self.blocks, self.threads].map(|axes| axes.map(|size| size as u32))))
    }
}
