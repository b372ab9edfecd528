//! The ops that make tiles from tiles and numbers, apart from formulas.

use super::{TileType, verify_tile};
use crate::ir::{BoolAttr, Product, Scalar, declare::prelude::*};

/// The tile whose elements are all one number.
#[pliron_op(
    name = "tile.fill",
    format = "$0 ` : ` type($0)",
    interfaces = [NOpdsInterface<1>, OneResultInterface],
)]
pub struct TileFillOp;

impl TileFillOp {
    /// A `tile` of `value`s.
    pub fn new(ctx: &mut Context, tile: TileType, value: Value) -> Self {
        create(ctx, vec![tile.handle(ctx)], vec![value])
    }

    operands!(0 => value);
}

impl Verify for TileFillOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let tile = verify_tile(ctx, self, self.result(ctx))?;
        let is_typed = all_are(ctx, &[self.value(ctx)], tile.element);
        require(ctx, self, is_typed, "needs a number of the tile's type")
    }
}

/// `sum + a · b`. The order of the additions is unspecified.
///
/// With a [`Product`] it is for the tensor cores. Without one, all three tiles are of `f32`, and
/// each step is a fused multiply-add. If it is `fast`, a sum of 8-bit floats may lose bits.
#[pliron_op(
    name = "tile.dot",
    format = "`(` operands(CharSpace(`,`)) `)` \
              opt_attr($tile_dot_product, $Product, delimiters(`[`, `]`)) `, fast ` \
              attr($tile_dot_fast, $BoolAttr) ` : ` type($0)",
    interfaces = [NOpdsInterface<3>, OneResultInterface],
    attributes = (tile_dot_product: Product, tile_dot_fast: BoolAttr),
)]
pub struct TileDotOp;

impl TileDotOp {
    /// `sum + a · b`.
    pub fn new(
        ctx: &mut Context,
        product: Option<Product>,
        is_fast: bool,
        [sum, a, b]: [Value; 3],
    ) -> Self {
        let op: Self = create(ctx, vec![sum.get_type(ctx)], vec![sum, a, b]);
        op.set_attr_tile_dot_fast(ctx, is_fast.into());
        if let Some(product) = product {
            op.set_attr_tile_dot_product(ctx, product);
        }
        op
    }

    operands!(0 => sum, 1 => a, 2 => b);

    /// The element types, if it is for the tensor cores.
    pub fn product(&self, ctx: &Context) -> Option<Product> {
        self.get_attr_tile_dot_product(ctx).map(|product| *product)
    }

    /// Whether the tensor cores may keep the whole of a sum of 8-bit floats' products.
    pub fn is_fast(&self, ctx: &Context) -> bool {
        self.get_attr_tile_dot_fast(ctx).is_some_and(|fast| fast.clone().into())
    }
}

impl Verify for TileDotOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let sum = verify_tile(ctx, self, self.sum(ctx))?;
        let a = verify_tile(ctx, self, self.a(ctx))?;
        let b = verify_tile(ctx, self, self.b(ctx))?;
        let agrees = sum.shape() == [a.rows, b.columns]
            && a.columns == b.rows
            && type_as(ctx, self.result(ctx)) == Some(sum);
        require(ctx, self, agrees, "needs tiles of M×N, M×K and K×N, and gives the first's type")?;
        let elements = [a.element, b.element, sum.element];
        let is_typed = match self.product(ctx) {
            Some(product) => {
                product.exists()
                    && product.sum.bits() >= 32
                    && elements == [product.a.storage(), product.b.storage(), product.sum]
            }
            None => elements == [Scalar::F32; 3],
        };
        require(ctx, self, is_typed, "needs the elements of a product with a wide sum, or f32")
    }
}

/// A tile's transpose.
#[pliron_op(
    name = "tile.transpose",
    format = "$0 ` : ` type($0)",
    interfaces = [NOpdsInterface<1>, OneResultInterface],
)]
pub struct TileTransposeOp;

impl TileTransposeOp {
    /// The transpose of `tile`.
    pub fn new(ctx: &mut Context, tile: Value) -> Self {
        let TileType { element, rows, columns } = TileType::expect(ctx, tile);
        create(ctx, vec![TileType::get(ctx, element, columns, rows).into()], vec![tile])
    }

    operands!(0 => tile);
}

impl Verify for TileTransposeOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let from = verify_tile(ctx, self, self.tile(ctx))?;
        let expected = TileType { rows: from.columns, columns: from.rows, ..from };
        let swaps = type_as(ctx, self.result(ctx)) == Some(expected);
        require(ctx, self, swaps, "gives a tile with the sizes exchanged")
    }
}

/// The part of a tile from an `i64` row and column on, which must be inside it.
#[pliron_op(
    name = "tile.slice",
    format = "$0 `, ` $1 `, ` $2 ` : ` type($0)",
    interfaces = [NOpdsInterface<3>, OneResultInterface],
)]
pub struct TileSliceOp;

impl TileSliceOp {
    /// The `part` of `tile` at `corner`.
    pub fn new(ctx: &mut Context, part: TileType, tile: Value, [top, left]: [Value; 2]) -> Self {
        create(ctx, vec![part.handle(ctx)], vec![tile, top, left])
    }

    operands!(0 => tile);

    /// The row and the column at which the part starts.
    pub fn corner(&self, ctx: &Context) -> [Value; 2] {
        [self.operand(ctx, 1), self.operand(ctx, 2)]
    }
}

impl Verify for TileSliceOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let whole = verify_tile(ctx, self, self.tile(ctx))?;
        let part = verify_tile(ctx, self, self.result(ctx))?;
        let fits = part.element == whole.element
            && part.rows <= whole.rows
            && part.columns <= whole.columns
            && all_are(ctx, &self.corner(ctx), Scalar::I64);
        require(ctx, self, fits, "needs two i64, and gives a tile that is no larger")
    }
}

/// The one element of a 1×1 tile, in every thread.
#[pliron_op(
    name = "tile.scalar",
    format = "$0 ` : ` type($0)",
    interfaces = [NOpdsInterface<1>, OneResultInterface],
)]
pub struct TileScalarOp;

impl TileScalarOp {
    /// The element of `tile`.
    pub fn new(ctx: &mut Context, tile: Value) -> Self {
        create(ctx, vec![TileType::expect(ctx, tile).element.get(ctx)], vec![tile])
    }

    operands!(0 => tile);
}

impl Verify for TileScalarOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let tile = verify_tile(ctx, self, self.tile(ctx))?;
        let is_single = tile.shape() == [1, 1] && all_are(ctx, &[self.result(ctx)], tile.element);
        require(ctx, self, is_single, "needs a tile of one element, and gives that")
    }
}

effects!(TileFillOp, side_effects: false, memory: |_, _| vec![]);
effects!(TileDotOp, side_effects: false, memory: |_, _| vec![]);
effects!(TileTransposeOp, side_effects: false, memory: |_, _| vec![]);
effects!(TileSliceOp, side_effects: false, memory: |_, _| vec![]);
effects!(TileScalarOp, side_effects: false, memory: |_, _| vec![]);
