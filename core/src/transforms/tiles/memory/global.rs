//! Moves a tile straight between a tensor and registers.
//!
//! Each thread accesses its own runs, as vectors if those are aligned and none straddles the
//! tensor's edge, and otherwise element by element. Every access has its own predicate, so a tile
//! that overhangs the tensor is as fast as any other.

use super::{
    access::{Access, Plane},
    words::{from_words, load_words, store_words, to_words},
};
use crate::{
    ir::{base::*, *},
    transforms::tiles::{
        arithmetic::CHUNK,
        layout::{Layout, Registers},
    },
};

/// A thread's runs of a tile. They go along the columns of the plane and of the layout.
struct Runs<'a> {
    plane: &'a Plane,
    layout: &'a Layout,
    /// The thread's first row and column.
    bases: [Value; 2],
}

impl Runs<'_> {
    /// The longest run that one access can move, and whether it can.
    fn vector(&self, emit: &mut Emitter) -> (usize, Value) {
        let access = &self.plane.access;
        let run = self.layout.0[1].run(CHUNK / access.element_bytes());
        if run == 1 {
            return (1, emit.bool(true));
        }
        let ends_with_run = match access.clamp {
            ClampMode::Constant => access.axes[1].bound.is_multiple_of(emit, run),
            _ => emit.bool(false),
        };
        let is_inside = self.plane.is_inside(emit, 1);
        let is_whole = emit.binary(Binary::Or, is_inside, ends_with_run);
        let is_aligned = access.is_aligned(emit, 1, run);
        (run, emit.binary(Binary::And, is_aligned, is_whole))
    }

    /// The address of each run of `run` elements, row by row, and whether it is inside the tensor.
    fn addresses(&self, emit: &mut Emitter, run: usize) -> Vec<(Value, Value)> {
        let [rows, columns] = &self.layout.0;
        let rows = self.plane.locate(emit, 0, (self.bases[0], &rows.offsets()), self.plane.start);
        let starts = Vec::from_iter(columns.offsets().into_iter().step_by(run));
        let zero = emit.index(0);
        let columns = self.plane.locate(emit, 1, (self.bases[1], &starts), zero);
        let mut addresses = Vec::new();
        for row in rows {
            let line = self.plane.address(emit, row.offset);
            for column in &columns {
                let is_inside = emit.binary(Binary::And, row.is_inside, column.is_inside);
                addresses.push((emit.offset(line, column.offset), is_inside));
            }
        }
        addresses
    }
}

/// The elements of `thread` in `layout`.
pub fn load(emit: &mut Emitter, access: &Access, layout: &Layout, thread: Value) -> Registers {
    if access.contiguous_axis() == 0 {
        return load(emit, &access.transposed(), &layout.transposed(), thread).transposed();
    }
    let yes = emit.bool(true);
    let plane = &Plane::new(emit, access.clone(), yes);
    let bases = layout.0.each_ref().map(|axis| axis.base(emit, thread));
    let runs = Runs { plane, layout, bases };
    let (longest, is_vectorized) = runs.vector(emit);
    let constant = access.constant(emit);
    let types = vec![access.element.get(emit.ctx); layout.own()];
    let hint = if access.is_read_only { CacheHint::ReadOnly } else { CacheHint::Normal };
    let outer_hint = std::mem::replace(&mut emit.cache, hint);
    let elements =
        emit.if_else(is_vectorized, types, |emit, is_vectorized| {
            let run = if is_vectorized { longest } else { 1 };
            let outside = to_words(emit, &vec![constant; run]);
            let mut words = Vec::new();
            for (ptr, is_inside) in runs.addresses(emit, run) {
                words.extend(emit.guarded(is_inside, &outside, |emit| {
                    load_words(emit, ptr, access.element, run)
                }));
            }
            // Unpacking waits for a load, so it comes after they have all been started.
            from_words(emit, &words, access.element)
        });
    emit.cache = outer_hint;
    Registers { layout: layout.clone(), elements }
}

/// Stores or adds the elements of a thread whose first row and column are `bases`, if it
/// `is_enabled`.
pub fn store(
    emit: &mut Emitter,
    (access, mode): (&Access, StoreMode),
    registers: &Registers,
    bases: [Value; 2],
    is_enabled: Value,
) {
    if access.contiguous_axis() == 0 {
        let access = &access.transposed();
        return store(
            emit,
            (access, mode),
            &registers.transposed(),
            [bases[1], bases[0]],
            is_enabled,
        );
    }
    let plane = &Plane::new(emit, access.clone(), is_enabled);
    let runs = Runs { plane, layout: &registers.layout, bases };
    let (longest, is_vectorized) =
        if mode == StoreMode::Add { (1, emit.bool(true)) } else { runs.vector(emit) };
    emit.if_else(is_vectorized, vec![], |emit, is_vectorized| {
        let run = if is_vectorized { longest } else { 1 };
        let addresses = runs.addresses(emit, run);
        for ((ptr, is_inside), elements) in
            addresses.into_iter().zip(registers.elements.chunks(run))
        {
            let words = to_words(emit, elements);
            emit.only_if(is_inside, |emit| match mode {
                StoreMode::Add => add_atomically(emit, ptr, words[0]),
                StoreMode::Replace | StoreMode::Part => store_words(emit, ptr, &words),
            });
        }
        vec![]
    });
}

fn add_atomically(emit: &mut Emitter, ptr: Value, value: Value) {
    let ty = Scalar::expect(emit.ctx, value);
    let kind = if ty.is_integer() { Atomic::Add } else { Atomic::FAdd };
    let consistency = Consistency { order: MemoryOrder::Relaxed, scope: SyncScope::Grid };
    emit.insert(|ctx| AtomicOp::new(ctx, kind, consistency, ty, ptr, &[value]));
}
