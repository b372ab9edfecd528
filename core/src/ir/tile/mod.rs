//! The `tile` dialect: matrices that a whole block holds, with no word of which thread holds what.
//!
//! A tile is one SSA value, so the passes see its uses and its lifetime. Every op is a collective
//! of the block, whose threads must agree on its scalar operands.
//! [`tiles`](crate::transforms::tiles) chooses the layouts and the pipelines, and leaves none of
//! these ops.

mod access;
mod compute;
mod formula;

pub use access::*;
pub use compute::*;
pub use formula::*;
use pliron::verify_err_noloc;

use super::{Scalar, declare::prelude::*, dialect::dialect};

dialect! {
    /// Each op of the `tile` dialect.
    enum TileOp in AnyOp::Tile {
        Apply(TileApplyOp),
        CountParts(CountPartsOp),
        Dot(TileDotOp),
        Enter(TileEnterOp),
        Fill(TileFillOp),
        Leave(TileLeaveOp),
        Load(TileLoadOp),
        Overlap(OverlapOp),
        Scalar(TileScalarOp),
        Slice(TileSliceOp),
        Store(TileStoreOp),
        Transpose(TileTransposeOp),
    }
}

/// A matrix that the threads of a block hold together. A row or a column has 1 as its other size.
#[pliron_type(
    name = "tile.tile",
    format = "`<` $element `, ` $rows `, ` $columns `>`",
    generate_get = true
)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileType {
    /// How each element is stored. A product says how to read it.
    pub element: Scalar,
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub columns: usize,
}

impl TileType {
    /// The most elements in a tile. A multiprocessor holds no more.
    pub const MAX_ELEMENTS: usize = 1 << 18;

    /// The type of a value that a verifier requires to be a tile.
    pub fn expect(ctx: &Context, value: Value) -> Self {
        type_as(ctx, value).expect("a verified op's value is a tile")
    }

    /// The rows and the columns.
    pub const fn shape(self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    /// The IR type.
    pub fn handle(self, ctx: &Context) -> TypeHandle {
        Self::get(ctx, self.element, self.rows, self.columns).into()
    }
}

impl Verify for TileType {
    fn verify(&self, _: &Context) -> Result<()> {
        let elements = self.rows.saturating_mul(self.columns);
        if self.element == Scalar::I1 || !(1..=Self::MAX_ELEMENTS).contains(&elements) {
            return verify_err_noloc!("a tile has from 1 to {} numbers", Self::MAX_ELEMENTS);
        }
        Ok(())
    }
}

/// Whether `value` is a tile.
pub fn is_tile(ctx: &Context, value: Value) -> bool {
    type_as::<TileType>(ctx, value).is_some()
}

/// Gives the type of `value`, if it is a tile.
fn verify_tile(ctx: &Context, op: &dyn Op, value: Value) -> Result<TileType> {
    let tile = type_as::<TileType>(ctx, value);
    require(ctx, op, tile.is_some(), "needs a tile")?;
    Ok(tile.expect("just required"))
}

synchronizes!(
    TileApplyOp, TileDotOp, TileEnterOp, TileLoadOp, TileScalarOp, TileSliceOp, TileStoreOp
        => |_, _| SyncScope::Block
);
uniformity!(
    TileApplyOp, TileDotOp, TileFillOp, TileLeaveOp, TileLoadOp, TileScalarOp, TileSliceOp,
    TileTransposeOp => |_, _, _| Uniformity::Block
);
uniformity!(TileEnterOp => |_, _, _| Uniformity::Thread);
