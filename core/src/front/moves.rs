//! Copy elision for large arrays, which live in local memory.
//!
//! Reading such a variable copies it to a temporary, and binding that copies it again, so an array
//! that a function returns would take three times its size. If a copy is the last use of its
//! source, the source can live in the new storage from the start, and the copy is dropped. LLVM
//! calls this the stack-move optimisation.
//!
//! Ops are emitted in the order of the source code, so "last" only needs a count of the source's
//! uses, at the copy and again at the end. That misses two things, and both keep the copy: a loop
//! that runs the copy again on the same source, and an address that has escaped.

use super::{Data, KernelBuilder, Kind, Operand, Place, memory};
use crate::ir::{base::*, *};

/// The copies that may turn out to be moves, and what decides that.
#[derive(Default)]
pub(super) struct Moves {
    /// How many ops had been emitted when each allocation was filled.
    births: HMap<Value, usize>,
    /// How many ops had been emitted at the start of each loop that is being built.
    loop_starts: Vec<usize>,
    candidates: Vec<Candidate>,
}

/// A copy of a whole allocation to new storage.
struct Candidate {
    source: Value,
    /// How many ops had used the source once the copy was emitted.
    uses: usize,
    target: Value,
    offset: u64,
    /// The placeholder for the condition that the copy runs under.
    is_needed: Value,
}

impl Moves {
    pub fn enter_loop(&mut self, emit: &Emitter) {
        self.loop_starts.push(emit.emitted());
    }

    pub fn leave_loop(&mut self) {
        self.loop_starts.pop();
    }

    /// Whether `ptr` is an allocation that is filled anew before each time that this code runs.
    fn is_fresh(&self, ptr: Value) -> bool {
        let loop_start = self.loop_starts.last().copied().unwrap_or_default();
        self.births.get(&ptr).is_some_and(|&birth| birth > loop_start)
    }
}

/// How many ops use `allocation` or an address in it, unless one of them lets that escape.
fn count_uses(ctx: &Context, allocation: Value) -> Option<usize> {
    let mut count = 0;
    let mut pending = vec![allocation];
    while let Some(ptr) = pending.pop() {
        for user in ptr.uses(ctx).iter().map(|used| used.user_op()) {
            count += 1;
            let object = Operation::get_op_dyn(user, ctx);
            let stores_elsewhere =
                object.downcast_ref::<StoreOp>().is_some_and(|store| store.value(ctx) != ptr);
            if object.is::<OffsetOp>() || object.is::<PointerCastOp>() {
                pending.extend(results(ctx, user));
            } else if !(object.is::<LoadOp>() || stores_elsewhere) {
                return None;
            }
        }
    }
    Some(count)
}

impl KernelBuilder<'_> {
    /// New storage that holds `value`. It must be dead when the current loop's iteration ends, as
    /// a variable is that is bound here.
    pub(super) fn move_in(&mut self, value: &Operand) -> Place {
        if !value.ty.has_large_array() {
            return self.spill(value);
        }
        let place = self.variable(&value.ty);
        self.moves.births.insert(place.ptr, self.emit.emitted());
        self.fill(place.ptr, 0, value);
        place
    }

    /// The value that is in `place` now, which is a large array.
    pub(super) fn move_out(&mut self, place: &Place) -> Operand {
        let ty = place.ty.clone();
        let copy = self.move_in(&Operand { ty: ty.clone(), data: Data::Memory(place.ptr) });
        Operand { ty, data: Data::Memory(copy.ptr) }
    }

    /// Stores `value` at `offset` in the new allocation `target`.
    fn fill(&mut self, target: Value, offset: u64, value: &Operand) {
        let is_record = !matches!(value.ty.kind(), Kind::Array(..));
        if is_record && value.ty.has_large_array() {
            for ((start, _), part) in value.ty.parts().into_iter().zip(self.parts(value)) {
                self.fill(target, offset + start, &part);
            }
            return;
        }
        let ptr = self.emit.offset_by(target, offset);
        let Some(source) = self.movable_source(value) else {
            return memory::store(&mut self.emit, ptr, value);
        };
        let is_needed = self.emit.undefined(Scalar::I1.get(self.emit.ctx));
        self.emit.only_if(is_needed, |emit| memory::store(emit, ptr, value));
        // With no count, the address has escaped for good, and the copy stays.
        let uses = count_uses(self.emit.ctx, source).unwrap_or_default();
        self.moves.candidates.push(Candidate { source, uses, target, offset, is_needed });
    }

    /// The allocation that holds just `value`, if that is a large array and might be moved.
    fn movable_source(&self, value: &Operand) -> Option<Value> {
        let Data::Memory(source) = value.data else { return None };
        let allocation = defined_by::<AllocateOp>(self.emit.ctx, source)?;
        let is_whole = allocation.extent(self.emit.ctx) == value.ty.extent();
        (value.ty.is_large() && is_whole && self.moves.is_fresh(source)).then_some(source)
    }

    /// Decides which copies are moves, once every use of their sources has been emitted.
    pub(super) fn settle_moves(&mut self) {
        let candidates = std::mem::take(&mut self.moves.candidates);
        // A move adds to the uses of its target, so all are counted first.
        let is_move = |copy: &Candidate| count_uses(self.emit.ctx, copy.source) == Some(copy.uses);
        let verdicts = Vec::from_iter(candidates.iter().map(is_move));
        let end = self.emit.block();
        for (copy, is_move) in candidates.into_iter().zip(verdicts) {
            let is_needed = self.emit.bool(!is_move);
            copy.is_needed.replace_all_uses_with(self.emit.ctx, &is_needed);
            if is_move {
                self.emit.before(self.first_op_with_operands());
                let home = self.emit.offset_by(copy.target, copy.offset);
                copy.source.replace_all_uses_with(self.emit.ctx, &home);
            }
        }
        self.emit.at_end(end);
    }

    /// A point in the entry block that is after all allocations, and before all their uses.
    fn first_op_with_operands(&self) -> Ptr<Operation> {
        let ctx = &*self.emit.ctx;
        let entry = self.emit.kernel().entry(ctx);
        let first = entry.iter(ctx).find(|op| op.deref(ctx).get_num_operands() > 0);
        first.unwrap_or_else(|| terminator(ctx, entry))
    }
}
