//! Formulas: scalar code that is applied to each element of some tiles.
//!
//! A formula is the body of a closure. The IR has no nested regions, so it stays in the kernel's
//! control flow, between two markers:
//!
//! ```text
//! %token, %row, %column, %x = tile.enter Map (%t) : i32, i64, i64, f32
//! %y = gpu.binary FMul %x, %x : f32
//! %squares = tile.leave %token, %y : tile.tile<F32, 64, 64>
//! ```
//!
//! There SSA construction turns what the closure captured into plain values. Lowering then moves
//! the code out, and puts a `tile.apply` in its place.

use super::{TileType, verify_tile};
use crate::ir::{AddressSpace, BoolAttr, IndexAttr, Scalar, declare::prelude::*};

/// What a formula is applied for.
#[pliron_attr(name = "tile.formula_kind", format, verifier = "succ")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FormulaKind {
    /// It gives each element of the result, from its position and the operands' elements there. An
    /// operand's axis of 1 broadcasts. It may run any number of times for an element.
    Map,
    /// It combines two elements of its one operand, along each axis that is 1 in the result. It
    /// must be associative and commutative.
    Reduce,
    /// A map that runs once for each element, and so may write to memory.
    Visit,
}

/// Starts a formula on some tiles. It gives a token for the [`TileLeaveOp`], the row, the column,
/// and an element of each tile, or two for a reduction.
#[pliron_op(
    name = "tile.enter",
    format = "attr($tile_enter_kind, $FormulaKind) ` (` operands(CharSpace(`,`)) `) : ` \
              types(CharSpace(`,`))",
    interfaces = [AtLeastNResultsInterface<3>],
    attributes = (tile_enter_kind: FormulaKind),
)]
pub struct TileEnterOp;

impl TileEnterOp {
    /// Starts a formula of this `kind`.
    pub fn new(ctx: &mut Context, kind: FormulaKind, tiles: Vec<Value>) -> Self {
        let types = Self::result_types(ctx, kind, &tiles);
        let op: Self = create(ctx, types.into_iter().map(|ty| ty.get(ctx)).collect(), tiles);
        op.set_attr_tile_enter_kind(ctx, kind);
        op
    }

    attribute!(kind: FormulaKind = get_attr_tile_enter_kind);

    fn result_types(ctx: &Context, kind: FormulaKind, tiles: &[Value]) -> Vec<Scalar> {
        let elements =
            Vec::from_iter(tiles.iter().map(|&tile| TileType::expect(ctx, tile).element));
        let copies = if kind == FormulaKind::Reduce { 2 } else { 1 };
        [vec![Scalar::I32, Scalar::I64, Scalar::I64], elements.repeat(copies)].concat()
    }
}

impl Verify for TileEnterOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let tiles = self.operands(ctx);
        tiles.iter().try_for_each(|&tile| verify_tile(ctx, self, tile).map(drop))?;
        let kind = self.get_attr_tile_enter_kind(ctx).map(|kind| *kind);
        let given = results(ctx, self.op).into_iter().map(|result| Scalar::of(ctx, result));
        let is_typed = kind.is_some_and(|kind| {
            (kind != FormulaKind::Reduce || tiles.len() == 1)
                && given.eq(Self::result_types(ctx, kind, &tiles).into_iter().map(Some))
        });
        require(ctx, self, is_typed, "gives an i32, two i64, and the elements that its kind takes")
    }
}

/// Ends the formula of a token with its number, and gives the tile of those.
#[pliron_op(
    name = "tile.leave",
    format = "$0 `, ` $1 ` : ` type($0)",
    interfaces = [NOpdsInterface<2>, OneResultInterface],
)]
pub struct TileLeaveOp;

impl TileLeaveOp {
    /// The `tile` whose elements are the formula's `value`s.
    pub fn new(ctx: &mut Context, tile: TileType, token: Value, value: Value) -> Self {
        create(ctx, vec![tile.handle(ctx)], vec![token, value])
    }

    operands!(0 => token, 1 => value);
}

impl Verify for TileLeaveOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let result = verify_tile(ctx, self, self.result(ctx))?;
        let token = self.token(ctx);
        let enter =
            defined_by::<TileEnterOp>(ctx, token).filter(|enter| enter.result(ctx) == token);
        let is_typed = enter.is_some() && all_are(ctx, &[self.value(ctx)], result.element);
        require(ctx, self, is_typed, "needs the token of a `tile.enter`, and an element")?;
        let enter = enter.expect("just required");
        let kind = enter.get_attr_tile_enter_kind(ctx).map(|kind| *kind);
        let broadcasts = |from: TileType, to: TileType| {
            [1, to.rows].contains(&from.rows) && [1, to.columns].contains(&from.columns)
        };
        let fits = |operand: TileType| match kind {
            Some(FormulaKind::Reduce) => {
                operand.element == result.element && broadcasts(result, operand)
            }
            _ => broadcasts(operand, result),
        };
        let all_fit =
            enter.operands(ctx).into_iter().all(|tile| type_as(ctx, tile).is_some_and(fits));
        require(ctx, self, all_fit, "gives a tile whose shape suits those of its `tile.enter`")
    }
}

// Neither may go without the other, or a check between them would run on nothing.
effects!(TileEnterOp, side_effects: true, memory: |_, _| vec![]);
effects!(TileLeaveOp, side_effects: true, memory: |_, _| vec![]);

/// Applies a formula that lowering has moved out of the kernel, and knows by a number. The operands
/// are its tiles, and then what it captured. It exists only during lowering.
#[doc(hidden)]
#[pliron_op(
    name = "tile.apply",
    format = "attr($tile_apply_formula, $IndexAttr) ` (` operands(CharSpace(`,`)) `), writes ` \
              attr($tile_apply_writes, $BoolAttr) ` : ` type($0)",
    interfaces = [OneResultInterface],
    attributes = (tile_apply_formula: IndexAttr, tile_apply_writes: BoolAttr),
)]
pub struct TileApplyOp;

impl TileApplyOp {
    /// Applies the `formula`, which `writes` through its pointers or only reads.
    pub fn new(
        ctx: &mut Context,
        tile: TileType,
        formula: usize,
        writes: bool,
        operands: Vec<Value>,
    ) -> Self {
        let op: Self = create(ctx, vec![tile.handle(ctx)], operands);
        op.set_attr_tile_apply_formula(ctx, formula.into());
        op.set_attr_tile_apply_writes(ctx, writes.into());
        op
    }

    attribute!(formula: usize = get_attr_tile_apply_formula);

    /// Whether the formula may write through a pointer that it captured.
    pub fn writes(&self, ctx: &Context) -> bool {
        self.get_attr_tile_apply_writes(ctx).is_none_or(|writes| writes.clone().into())
    }

    /// The tiles, and the captured scalars and pointers.
    pub fn tiles_and_captures(&self, ctx: &Context) -> (Vec<Value>, Vec<Value>) {
        self.operands(ctx).into_iter().partition(|&operand| super::is_tile(ctx, operand))
    }
}

impl Verify for TileApplyOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        require(ctx, self, self.get_attr_tile_apply_formula(ctx).is_some(), "needs a formula")?;
        verify_tile(ctx, self, self.result(ctx)).map(drop)
    }
}

effects!(TileApplyOp, side_effects: true, memory: |op, ctx| {
    let effect = if op.writes(ctx) { MemoryEffect::Write } else { MemoryEffect::Read };
    let is_pointer = |operand: &Value| AddressSpace::of(ctx, operand).is_some();
    op.operands(ctx).into_iter().filter(is_pointer).map(effect).collect()
});
