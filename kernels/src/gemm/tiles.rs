//! The tile configurations that the GEMM's kernel is instantiated for.
//!
//! The planner needs them as data, and the launcher as const generics. So they are written once, in
//! a macro that hands them to another macro.

use crate::CONSUMER_ROWS;

/// Calls the macro `$callback` with three lists of tile configurations.
///
/// A list starts with its name, the name of its launcher, and which values of `n` suit an MN-major
/// B.
///
/// A block computes `m` by `n` of the result. A k-tile is 128 bytes deep for `K`, and 256 for
/// `DEEP_K`. The `stages` are those that the planner's timings were taken with. Each configuration
/// is here because it was much the fastest for some shape.
macro_rules! with_tile_configurations {
    ($callback:ident) => {
        $callback! {
            /// For the product as it was asked for.
            DIRECT, launch_direct, has_wide_panels: [
                (m: 192, n: 192, k: K, stages: 4),
                (m: 192, n: 160, k: K, stages: 4),
                (m: 128, n: 256, k: K, stages: 4),
                (m: 128, n: 224, k: K, stages: 4),
                (m: 128, n: 208, k: K, stages: 5),
                (m: 128, n: 192, k: K, stages: 4),
                (m: 128, n: 160, k: K, stages: 5),
                (m: 128, n: 144, k: K, stages: 5),
                (m: 128, n: 128, k: K, stages: 6),
                (m: 128, n: 96, k: K, stages: 7),
                (m: 64, n: 192, k: K, stages: 6),
                (m: 64, n: 160, k: K, stages: 7),
                (m: 64, n: 144, k: K, stages: 8),
                (m: 64, n: 128, k: K, stages: 8),
                (m: 64, n: 112, k: K, stages: 9),
                (m: 64, n: 96, k: DEEP_K, stages: 5),
                (m: 64, n: 80, k: DEEP_K, stages: 6),
                (m: 64, n: 64, k: DEEP_K, stages: 6),
                (m: 64, n: 48, k: DEEP_K, stages: 7),
                (m: 64, n: 32, k: DEEP_K, stages: 9),
            ]
            /// For the transposed product, whose result has contiguous columns.
            TRANSPOSED, launch_transposed, is_narrow: [
                (m: 192, n: 160, k: K, stages: 4),
                (m: 192, n: 144, k: K, stages: 4),
                (m: 128, n: 256, k: K, stages: 4),
                (m: 128, n: 208, k: K, stages: 5),
                (m: 128, n: 192, k: K, stages: 4),
                (m: 128, n: 160, k: K, stages: 5),
                (m: 128, n: 144, k: K, stages: 5),
                (m: 128, n: 128, k: K, stages: 6),
                (m: 128, n: 112, k: K, stages: 6),
                (m: 128, n: 96, k: K, stages: 7),
                (m: 64, n: 208, k: K, stages: 6),
                (m: 64, n: 160, k: K, stages: 7),
                (m: 64, n: 144, k: K, stages: 8),
                (m: 64, n: 128, k: K, stages: 8),
                (m: 64, n: 112, k: K, stages: 9),
                (m: 64, n: 96, k: DEEP_K, stages: 5),
                (m: 64, n: 80, k: DEEP_K, stages: 6),
                (m: 64, n: 64, k: DEEP_K, stages: 6),
                (m: 64, n: 48, k: DEEP_K, stages: 7),
                (m: 64, n: 32, k: DEEP_K, stages: 8),
                (m: 64, n: 16, k: DEEP_K, stages: 10),
            ]
            /// For the partial products of split-K, in either orientation.
            SPLIT_K, launch_partial, has_wide_panels: [
                (m: 128, n: 128, k: K, stages: 6),
                (m: 64, n: 64, k: DEEP_K, stages: 6),
                (m: 64, n: 32, k: DEEP_K, stages: 8),
            ]
        }
    };
}

pub(super) use with_tile_configurations;

/// What a block multiplies in one pipeline stage: `m` by `n` of the result, over one k-tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Tile {
    /// The rows, a multiple of 64.
    pub m: usize,
    /// The columns, a multiple of 16.
    pub n: usize,
    /// The depth of a k-tile, in bytes, so that it holds for every type of operand.
    pub k_bytes: usize,
}

impl Tile {
    /// The number of consumer warpgroups in a block.
    pub fn consumers(self) -> usize {
        self.m / CONSUMER_ROWS
    }
}

/// One of the lists of tile configurations, as the planner sees it.
pub struct TileList {
    tiles: &'static [Tile],
    takes_mn_major_b: fn(usize) -> bool,
}

impl TileList {
    /// The tiles that suit a B with this layout.
    pub fn for_b(&self, b: Major) -> impl Iterator<Item = Tile> {
        let suits = move |tile: &Tile| b == Major::K || (self.takes_mn_major_b)(tile.n);
        self.tiles.iter().copied().filter(suits)
    }
}

/// Which dimension of an operand is contiguous in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Major {
    /// The inner dimension: a row-major A, or a column-major B.
    K,
    /// The outer dimension: a column-major A, or a row-major B.
    Mn,
}

/// Whether a tile of `n` columns divides into swizzled panels of at least 64 bytes. TMA would load
/// an MN-major B for any other in pieces of 32 bytes, which is slow.
pub const fn has_wide_panels(n: usize) -> bool {
    n.is_multiple_of(32)
}

/// Whether a tile or a result of `n` columns is as thin as a batch of tokens in decoding.
pub const fn is_narrow(n: usize) -> bool {
    n <= 32
}

macro_rules! k_bytes {
    (K) => {
        128
    };
    (DEEP_K) => {
        256
    };
}

macro_rules! define_lists {
    ($(
        $(#[$doc:meta])*
        $list:ident, $launcher:ident, $takes_mn_major_b:ident: [$(
            (m: $m:tt, n: $n:tt, k: $k:tt, stages: $stages:tt),
        )*]
    )*) => {$(
        $(#[$doc])*
        pub const $list: TileList = TileList {
            tiles: &[$(Tile { m: $m, n: $n, k_bytes: k_bytes!($k) }),*],
            takes_mn_major_b: $takes_mn_major_b,
        };
    )*};
}

with_tile_configurations!(define_lists);
