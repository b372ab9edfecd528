//! Applies formulas: a copy for each of a thread's elements, or for each step of a reduction.
//!
//! A reduction goes through a thread's own elements, then across lanes by shuffles, and then across
//! warps through shared memory. It has no identity to fill the padding with, so each partial result
//! carries a flag for whether it is real.

use super::{Held, Worker};
use crate::{
    ir::{base::*, declare::OpExt, *},
    transforms::tiles::{
        arithmetic::WARP,
        formula::Formula,
        layout::{AxisLayout, Digit, Layout, Registers},
    },
};

/// A formula, with the lowered kernel's values for what it captured.
struct Closure<'a> {
    formula: &'a Formula,
    captures: Vec<Value>,
    /// Whether a thread that faults in it must go on, since others will wait for it.
    recovers: bool,
}

impl Closure<'_> {
    fn call(&self, emit: &mut Emitter, at: [Value; 2], elements: &[Value]) -> Value {
        self.formula.instantiate(emit, &[&at[..], elements, &self.captures].concat())
    }

    /// What `compute` gives, or `otherwise` in a thread that faults meanwhile.
    fn recovering(
        &self,
        emit: &mut Emitter,
        otherwise: &[Value],
        mut compute: impl FnMut(&mut Emitter) -> Vec<Value>,
    ) -> Vec<Value> {
        let has_failed =
            if self.recovers { emit.value(RecoveryPointOp::new) } else { emit.bool(false) };
        let types = otherwise.iter().map(|value| value.get_type(emit.ctx)).collect();
        emit.if_else(
            has_failed,
            types,
            |emit, has_failed| if has_failed { otherwise.to_vec() } else { compute(emit) },
        )
    }

    fn combine(&self, emit: &mut Emitter, a: Partial, b: Partial) -> Partial {
        let are_real = emit.binary(Binary::And, a.is_real, b.is_real);
        let either = emit.select(a.is_real, a.value, b.value);
        let nowhere = [emit.index(0); 2];
        let value = emit.guarded(are_real, &[either], |emit| {
            self.recovering(emit, &[a.value], |emit| {
                vec![self.call(emit, nowhere, &[a.value, b.value])]
            })
        });
        Partial { value: value[0], is_real: emit.binary(Binary::Or, a.is_real, b.is_real) }
    }
}

/// The reduction of some elements, which is not real if they are all padding.
#[derive(Clone, Copy)]
struct Partial {
    value: Value,
    is_real: Value,
}

impl Worker<'_, '_> {
    pub(super) fn apply(&mut self, op: TileApplyOp) {
        let ctx = &*self.emit.ctx;
        let result = op.result(ctx);
        let formula = self.plan.source.formula(ctx, op);
        let (tiles, captures) = op.tiles_and_captures(ctx);
        let captures = captures.iter().map(|capture| self.values[capture]).collect();
        let closure = Closure {
            formula,
            captures,
            recovers: formula.can_fault && self.plan.producer.is_some(),
        };
        let tile = TileType::expect(ctx, result);
        if formula.kind != FormulaKind::Reduce {
            let registers = self.map(&closure, &tiles, tile.element, &self.plan.layouts[&result]);
            self.tiles.insert(result, Held::Registers(registers));
            return;
        }
        let mut registers = self.own_registers(tiles[0]);
        if tile.columns < registers.layout.0[1].size {
            registers = self.reduce_rows(&closure, &registers);
        }
        if tile.rows < registers.layout.0[0].size {
            registers = self.reduce_rows(&closure, &registers.transposed()).transposed();
        }
        self.define(result, registers);
    }

    fn map(
        &mut self,
        closure: &Closure,
        tiles: &[Value],
        element: Scalar,
        layout: &Layout,
    ) -> Registers {
        let operand = |&tile: &Value| {
            let shape = TileType::expect(self.emit.ctx, tile).shape();
            self.registers(tile, &layout.projected(shape))
        };
        let operands = Vec::from_iter(tiles.iter().map(operand));
        let emit = &mut *self.emit;
        let thread = self.thread;
        let [rows, columns] = layout.0.each_ref().map(|axis| {
            let base = axis.base(emit, thread);
            let base = emit.wide(base);
            let validity = if closure.formula.is_speculatable {
                vec![emit.bool(true); axis.own()]
            } else {
                axis.validity(emit, thread)
            };
            Vec::from_iter(
                axis.offsets().into_iter().map(|offset| emit.plus(base, offset)).zip(validity),
            )
        });
        let runs_here = match closure.formula.kind {
            FormulaKind::Visit => layout.is_first_replica(emit, thread, self.plan.workers),
            FormulaKind::Map | FormulaKind::Reduce => emit.bool(true),
        };
        let zeros = vec![emit.constant(element, 0); layout.own()];
        let each = |emit: &mut Emitter| {
            let element = |row: usize, column: usize| {
                // An operand has one own position along an axis that it is broadcast along.
                let own = |operand: &Registers| {
                    let elements = operand.row(row % operand.layout.0[0].own());
                    elements[column % elements.len()]
                };
                let elements = Vec::from_iter(operands.iter().map(own));
                let is_valid = emit.binary(Binary::And, rows[row].1, columns[column].1);
                let at = [rows[row].0, columns[column].0];
                emit.guarded(is_valid, &zeros[..1], |emit| vec![closure.call(emit, at, &elements)])
                    [0]
            };
            Registers::from_fn(layout.clone(), element).elements
        };
        let elements =
            emit.guarded(runs_here, &zeros, |emit| closure.recovering(emit, &zeros, each));
        Registers { layout: layout.clone(), elements }
    }

    /// The column that has each row's reduction.
    fn reduce_rows(&mut self, closure: &Closure, registers: &Registers) -> Registers {
        let [rows, columns] = &registers.layout.0;
        let emit = &mut *self.emit;
        let thread = self.thread;
        let real_columns = columns.validity(emit, thread);
        let real_rows = if closure.formula.is_speculatable {
            vec![emit.bool(true); rows.own()]
        } else {
            rows.validity(emit, thread)
        };
        let mut partials = Vec::new();
        for (row, &is_real_row) in real_rows.iter().enumerate() {
            let mut total = None;
            for (&value, &is_real) in registers.row(row).iter().zip(&real_columns) {
                let next =
                    Partial { value, is_real: emit.binary(Binary::And, is_real, is_real_row) };
                total = Some(total.map_or(next, |total| closure.combine(emit, total, next)));
            }
            partials.extend(total);
        }

        // The digits that tell warps apart, and the first column of each warp.
        let mut warp_digits = Vec::new();
        let mut warp_starts = vec![0];
        for (digit, weight) in columns.weighted_digits() {
            match digit {
                Digit::Own(_) => {}
                Digit::Thread { stride, count } if stride < WARP => {
                    for bit in 0..count.ilog2() {
                        let mask = emit.int(stride << bit);
                        for partial in &mut partials {
                            let value = emit.shuffle(ShuffleMode::Xor, partial.value, mask);
                            let is_real = if emit.is_true(partial.is_real) {
                                partial.is_real
                            } else {
                                emit.shuffle(ShuffleMode::Xor, partial.is_real, mask)
                            };
                            *partial = closure.combine(emit, *partial, Partial { value, is_real });
                        }
                    }
                }
                Digit::Thread { count, .. } => {
                    warp_digits.push(digit);
                    let starts = (0..count).flat_map(|step| {
                        warp_starts.iter().map(move |start| start + step * weight)
                    });
                    warp_starts = starts.collect();
                }
            }
        }
        let elements = partials.iter().map(|partial| partial.value).collect();
        let warps = warp_starts.iter().filter(|&&start| start < columns.size).count();
        let by_warp = Registers {
            layout: Layout([rows.clone(), AxisLayout::new(warps, warp_digits)]),
            elements,
        };
        if warp_starts.len() == 1 {
            return by_warp;
        }
        let layout = Layout([rows.clone(), AxisLayout::whole(warps)]);
        let gathered = self.spill(&by_warp).read(self.emit, &layout, self.thread);
        self.reduce_rows(closure, &gathered)
    }
}
