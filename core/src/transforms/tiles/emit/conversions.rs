//! Moves elements between threads, through one scratch area in shared memory.
//!
//! Each use of the area is a barrier, the writes, another barrier and the reads. The first barrier
//! keeps the writes from overtaking the reads of the use before.

use super::{Held, Worker, allocate_tiles};
use crate::{
    ir::{base::*, declare::OpExt, *},
    transforms::tiles::{
        arithmetic::CHUNK,
        layout::{Layout, Registers},
        memory::shared::{SharedLayout, SharedTile},
    },
};

impl Worker<'_, '_> {
    /// The thread's elements of the tile `value`, in `layout`.
    pub(super) fn registers(&mut self, value: Value, layout: &Layout) -> Registers {
        match self.held(value) {
            Held::Constant(element) => Registers::from_fn(layout.clone(), |_, _| element),
            Held::Registers(registers) => self.convert(registers, layout),
            Held::Shared(tile) => tile.read(self.emit, layout, self.thread),
        }
    }

    /// The thread's elements of the tile `value`, in whichever layout is at hand.
    pub(super) fn own_registers(&mut self, value: Value) -> Registers {
        match self.held(value) {
            Held::Registers(registers) => registers,
            Held::Constant(_) | Held::Shared(_) => {
                self.registers(value, &self.plan.layouts[&value])
            }
        }
    }

    pub(super) fn convert(&mut self, registers: Registers, layout: &Layout) -> Registers {
        if registers.layout == *layout {
            return registers;
        }
        self.conversions.insert(self.current);
        self.spill(&registers).read(self.emit, layout, self.thread)
    }

    /// Puts a tile in the scratch area, for all the workers to read.
    pub(super) fn spill(&mut self, registers: &Registers) -> SharedTile {
        let shape = registers.layout.shape();
        let element = Scalar::expect(self.emit.ctx, registers.elements[0]);
        let layout = SharedLayout::new(element, shape, Self::axis_of_runs(&registers.layout));
        let mut tile = SharedTile::new(self.scratch(layout.bytes()), layout);
        tile.filled = shape;
        self.barrier();
        tile.write(self.emit, registers, self.thread, self.plan.workers);
        self.barrier();
        tile
    }

    /// The axis along which a thread has the longer runs, or else the longer axis.
    pub(super) fn axis_of_runs(layout: &Layout) -> usize {
        let [rows, columns] = layout.0.each_ref().map(|axis| (axis.run(CHUNK), axis.size));
        usize::from(columns >= rows)
    }

    /// The start of the scratch area, which will have at least so many `bytes`.
    pub(super) fn scratch(&mut self, bytes: usize) -> Value {
        let (ptr, most) = self.scratch.get_or_insert_with(|| (allocate_tiles(self.emit, 0), 0));
        *most = bytes.max(*most);
        *ptr
    }

    /// Gives the scratch area its size, once all its uses are known.
    pub(super) fn size_scratch(&mut self) {
        if let Some((placeholder, bytes)) = self.scratch {
            let area = allocate_tiles(self.emit, bytes);
            self.emit.replace(placeholder.defining_op().expect("it is an allocation"), &[area]);
        }
    }

    pub(super) fn slice(&mut self, op: TileSliceOp) {
        let ctx = &*self.emit.ctx;
        let result = op.result(ctx);
        let shape = TileType::expect(ctx, result).shape();
        let corner = op.corner(ctx).map(|at| self.values[&at]);
        let known = match corner.map(|at| constant_bits(ctx, at)) {
            [Some(top), Some(left)] => Some([top as usize, left as usize]),
            _ => None,
        };
        let tile = match self.held(op.tile(ctx)) {
            constant @ Held::Constant(_) => {
                self.tiles.insert(result, constant);
                return;
            }
            Held::Shared(tile) => tile,
            Held::Registers(whole) => {
                if let Some((layout, [top, left])) =
                    known.and_then(|known| whole.layout.sliced(known, shape))
                {
                    let part = Registers::from_fn(layout, |row, column| {
                        whole.row(top + row)[left + column]
                    });
                    return self.define(result, part);
                }
                self.conversions.insert(self.current);
                self.spill(&whole)
            }
        };
        let align = known.map_or(1, |[top, left]| 1 << (top | left | CHUNK).trailing_zeros());
        let corner = corner.map(|at| self.emit.narrow(at));
        let part = tile.part(corner, align, shape).read(
            self.emit,
            &self.plan.layouts[&result],
            self.thread,
        );
        self.define(result, part);
    }

    /// Every thread reads what one has written. Replicas could differ, after a reduction that is
    /// not commutative, and a branch on the result must not diverge.
    pub(super) fn scalar(&mut self, op: TileScalarOp) {
        let registers = self.own_registers(op.tile(self.emit.ctx));
        let tile = self.spill(&registers);
        let value = tile.read(self.emit, &Layout::single(), self.thread).elements[0];
        self.values.insert(op.result(self.emit.ctx), value);
    }

    pub(super) fn select(&mut self, op: SelectOp) {
        let ctx = &*self.emit.ctx;
        let result = op.result(ctx);
        let condition = self.values[&op.operand(ctx, 0)];
        let layout = &self.plan.layouts[&result];
        let [a, b] =
            [op.operand(ctx, 1), op.operand(ctx, 2)].map(|tile| self.registers(tile, layout));
        let choose = |row, column: usize| {
            self.emit.select(condition, a.row(row)[column], b.row(row)[column])
        };
        let chosen = Registers::from_fn(layout.clone(), choose);
        self.define(result, chosen);
    }
}
