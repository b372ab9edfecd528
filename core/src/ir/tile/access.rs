//! Tiles in and out of tensors.

use super::{TileType, verify_tile};
use crate::ir::{AddressSpace, ClampMode, MAX_RANK, Scalar, declare::prelude::*};

/// The last operands of a load or a store: a tensor, and where the tile starts in it.
///
/// The tile lies in the last two axes. The tensor's memory must hold every element within its
/// bounds.
#[derive(Clone)]
pub struct TileWindow {
    /// The tensor's first element.
    pub ptr: Value,
    /// The size of each axis.
    pub bounds: Vec<Value>,
    /// The elements between neighbours along each axis.
    pub strides: Vec<Value>,
    /// The coordinates of the tile's first element, which are signed.
    pub corner: Vec<Value>,
}

impl TileWindow {
    fn from_operands(operands: &[Value]) -> Self {
        let mut lists = operands[1..].chunks(operands.len() / 3).map(<[_]>::to_vec);
        let mut next = || lists.next().expect("a window has three lists");
        Self { ptr: operands[0], bounds: next(), strides: next(), corner: next() }
    }

    fn operands(&self) -> Vec<Value> {
        [&[self.ptr][..], &self.bounds, &self.strides, &self.corner].concat()
    }

    fn verify(ctx: &Context, op: &dyn Op, operands: &[Value]) -> Result<()> {
        let is_complete = operands.len() % 3 == 1
            && (2..=MAX_RANK).contains(&(operands.len() / 3))
            && AddressSpace::of(ctx, operands[0]).is_some()
            && all_are(ctx, &operands[1..], Scalar::I64);
        let rule = "needs a pointer, and an i64 size, stride and coordinate for 2 to 5 axes";
        require(ctx, op, is_complete, rule)
    }
}

/// What a [`TileLoadOp`] gives outside its tensor.
#[pliron_attr(name = "tile.clamp", format = "$0", verifier = "succ")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClampAttr(pub ClampMode);

impl From<ClampAttr> for ClampMode {
    fn from(attribute: ClampAttr) -> Self {
        attribute.0
    }
}

/// The integers in the table of a gather.
#[pliron_attr(name = "tile.table_entry", format = "$scalar `, ` $is_signed", verifier = "succ")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TableEntry {
    /// Their width.
    pub scalar: Scalar,
    /// Whether they have a sign.
    pub is_signed: bool,
}

/// The table of a gather: row `i` of the tile is so many rows below the corner as entry `i` says.
#[derive(Clone, Copy)]
pub struct RowTable {
    /// The first entry.
    pub ptr: Value,
    /// The number of entries. Rows that have none get the load's constant.
    pub len: Value,
    /// The type of each.
    pub entry: TableEntry,
}

/// Reads a tile from a tensor, or gathers its rows.
///
/// The operands are the constant for what is outside the tensor, a gather's [`RowTable`], and a
/// [`TileWindow`]. It checks nothing, so with another mode than `Constant` no axis may be empty.
#[pliron_op(
    name = "tile.load",
    format = "attr($tile_load_clamp, $ClampAttr) ` (` operands(CharSpace(`,`)) `)` \
              opt_attr($tile_load_entry, $TableEntry, delimiters(`[`, `]`)) ` : ` type($0)",
    interfaces = [AtLeastNOpdsInterface<8>, OneResultInterface],
    attributes = (tile_load_clamp: ClampAttr, tile_load_entry: TableEntry),
)]
pub struct TileLoadOp;

impl TileLoadOp {
    /// The `tile` at `window`.
    pub fn new(
        ctx: &mut Context,
        tile: TileType,
        window: &TileWindow,
        (clamp, constant): (ClampMode, Value),
        table: Option<RowTable>,
    ) -> Self {
        let mut operands = vec![constant];
        operands.extend(table.iter().flat_map(|table| [table.ptr, table.len]));
        operands.extend(window.operands());
        let op: Self = create(ctx, vec![tile.handle(ctx)], operands);
        op.set_attr_tile_load_clamp(ctx, ClampAttr(clamp));
        if let Some(table) = table {
            op.set_attr_tile_load_entry(ctx, table.entry);
        }
        op
    }

    operands!(0 => constant);
    attribute!(clamp: ClampMode = get_attr_tile_load_clamp);

    /// The table, if it is a gather.
    pub fn table(&self, ctx: &Context) -> Option<RowTable> {
        let entry = *self.get_attr_tile_load_entry(ctx)?;
        Some(RowTable { ptr: self.operand(ctx, 1), len: self.operand(ctx, 2), entry })
    }

    /// Where the tile is.
    pub fn window(&self, ctx: &Context) -> TileWindow {
        TileWindow::from_operands(&self.window_operands(ctx))
    }

    fn window_operands(&self, ctx: &Context) -> Vec<Value> {
        self.operands(ctx).split_off(if self.table(ctx).is_some() { 3 } else { 1 })
    }
}

impl Verify for TileLoadOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let tile = verify_tile(ctx, self, self.result(ctx))?;
        let clamp = self.get_attr_tile_load_clamp(ctx).map(|clamp| clamp.0);
        let is_clamped = clamp.is_some_and(|clamp| clamp != ClampMode::None)
            && all_are(ctx, &[self.constant(ctx)], tile.element);
        let rule = "needs a clamp mode other than `None`, and a constant of the tile's type";
        require(ctx, self, is_clamped, rule)?;
        let has_sound_table = self.table(ctx).is_none_or(|RowTable { ptr, len, entry }| {
            AddressSpace::of(ctx, ptr).is_some()
                && all_are(ctx, &[len], Scalar::I64)
                && entry.scalar.is_integer()
                && entry.scalar != Scalar::I1
        });
        require(ctx, self, has_sound_table, "needs a pointer to integers, and their number")?;
        TileWindow::verify(ctx, self, &self.window_operands(ctx))
    }
}

effects!(TileLoadOp, side_effects: false, memory: |op, ctx| {
    let table = op.table(ctx).map(|table| table.ptr);
    table.into_iter().chain([op.window(ctx).ptr]).map(MemoryEffect::Read).collect()
});

/// How a [`TileStoreOp`] writes.
#[pliron_attr(name = "tile.store_mode", format, verifier = "succ")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StoreMode {
    /// It replaces the elements.
    Replace,
    /// It replaces them, with the promise that no two iterations of the loop around it, in any
    /// blocks, write the same element.
    Part,
    /// It adds to each element atomically.
    Add,
}

/// Writes a tile to a tensor, and drops what is outside that.
///
/// The operands are the tile, how many of its first rows and columns to leave out, and a
/// [`TileWindow`].
#[pliron_op(
    name = "tile.store",
    format = "attr($tile_store_mode, $StoreMode) ` (` operands(CharSpace(`,`)) `)`",
    interfaces = [AtLeastNOpdsInterface<10>, NResultsInterface<0>],
    attributes = (tile_store_mode: StoreMode),
)]
pub struct TileStoreOp;

impl TileStoreOp {
    /// Writes `tile` at `window`, but for the `skipped` rows and columns.
    pub fn new(
        ctx: &mut Context,
        mode: StoreMode,
        tile: Value,
        skipped: [Value; 2],
        window: &TileWindow,
    ) -> Self {
        let op: Self = create(ctx, vec![], [&[tile][..], &skipped, &window.operands()].concat());
        op.set_attr_tile_store_mode(ctx, mode);
        op
    }

    operands!(0 => tile);
    attribute!(mode: StoreMode = get_attr_tile_store_mode);

    /// How many of the first rows and columns it leaves out.
    pub fn skipped(&self, ctx: &Context) -> [Value; 2] {
        [self.operand(ctx, 1), self.operand(ctx, 2)]
    }

    /// Where the tile goes.
    pub fn window(&self, ctx: &Context) -> TileWindow {
        TileWindow::from_operands(&self.operands(ctx)[3..])
    }
}

impl Verify for TileStoreOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let tile = verify_tile(ctx, self, self.tile(ctx))?;
        let mode = self.get_attr_tile_store_mode(ctx).map(|mode| *mode);
        let is_defined =
            mode.is_some_and(|mode| mode != StoreMode::Add || tile.element.bits() >= 32);
        require(ctx, self, is_defined, "needs a mode, and adds only numbers of 32 or 64 bits")?;
        let skips = all_are(ctx, &self.skipped(ctx), Scalar::I64);
        require(ctx, self, skips, "needs an i64 number of rows and of columns to leave out")?;
        TileWindow::verify(ctx, self, &self.operands(ctx)[3..])
    }
}

effects!(TileStoreOp, side_effects: true, memory: |op, ctx| {
    let ptr = op.window(ctx).ptr;
    let read = (op.mode(ctx) == StoreMode::Add).then_some(MemoryEffect::Read(ptr));
    read.into_iter().chain([MemoryEffect::Write(ptr)]).collect()
});

/// Says that the grid's clusters share out as many parts of an output as the product of its `i64`s.
/// A launch that leaves its size to the compiler is sized by this.
#[pliron_op(
    name = "tile.count_parts",
    format = "`(` operands(CharSpace(`,`)) `)`",
    interfaces = [NResultsInterface<0>],
)]
pub struct CountPartsOp;

impl CountPartsOp {
    /// The count that is the product of `factors`.
    pub fn new(ctx: &mut Context, factors: Vec<Value>) -> Self {
        create(ctx, vec![], factors)
    }
}

impl Verify for CountPartsOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        require(ctx, self, all_are(ctx, &self.operands(ctx), Scalar::I64), "takes only i64")
    }
}

effects!(CountPartsOp, side_effects: true, memory: |_, _| vec![]);

/// Says that blocks may repeat some of each other's work. The kernel is refused if that could show.
#[pliron_op(
    name = "tile.overlap",
    format = "",
    interfaces = [NOpdsInterface<0>, NResultsInterface<0>],
    verifier = "succ",
)]
pub struct OverlapOp;

impl OverlapOp {
    /// The marker.
    pub fn new(ctx: &mut Context) -> Self {
        create(ctx, vec![], vec![])
    }
}

effects!(OverlapOp, side_effects: true, memory: |_, _| vec![]);
