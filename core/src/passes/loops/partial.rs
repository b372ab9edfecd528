//! Partial unrolling, so that several rounds' loads are in flight at once. `ptxas` leaves our loops rolled.

use super::{Innermost, block_like, copy_op, evolution::Evolution, is_free};
use crate::{
    ir::{base::*, declare::OpExt, *},
    passes::MAX_OPS,
};

/// The most ops that a loop grows to, and the most rounds that go together.
const BUDGET: usize = 192;
const MAX_ROUNDS: usize = 8;

/// Puts a loop that does several rounds at a time before each short, straight and counted one, which is
/// left with the rest.
pub fn unroll_partly(ctx: &mut Context, kernel: KernelOp) -> bool {
    let (loops, mut changed) = (Innermost::all(ctx, kernel), false);
    let mut room = MAX_OPS.saturating_sub(kernel.ops(ctx).len());
    let emit = &mut Emitter::new(ctx, kernel);
    for candidate in loops {
        let ctx = &*emit.ctx;
        let fitting = (BUDGET / candidate.ops(ctx).count()).min(MAX_ROUNDS);
        let is_straight = candidate.blocks.len() == 2
            && candidate.header().iter(ctx).rev().skip(1).all(|op| is_free(ctx, op))
            && candidate.ops(ctx).all(|op| {
                let object = Operation::get_op_dyn(op, ctx);
                !object.is::<CheckOp>() && op_cast::<dyn Synchronizes>(&*object).is_none()
            });
        if is_straight
            && fitting >= 4
            && room > BUDGET
            && candidate.precede(emit, fitting.ilog2()).is_some()
        {
            (room, changed) = (room - BUDGET, true);
        }
    }
    changed
}

impl Innermost {
    /// Adds the loop that does `1 << shift` rounds at a time.
    fn precede(&self, emit: &mut Emitter, shift: u32) -> Option<()> {
        emit.before(self.entry.get_operation());
        let count = Evolution::new(self).count(emit).filter(|count| count.is_whole_test)?;
        let [zero, one] = [0, 1].map(|bits| emit.constant(Scalar::I32, bits));
        let last = emit.cast(Cast::Unsigned, count.last, Scalar::I32);
        let rounds = emit.binary(Binary::Add, last, one);
        let groups = emit.binary_with(Binary::UShr, rounds, shift.into());
        let groups = emit.select(count.guard, groups, zero);

        let [header, body, after] =
            [block_like(emit, self.header()), emit.new_block(vec![]), emit.new_block(vec![])];
        let mut state = arguments(emit.ctx, header);
        BasicBlock::push_argument(header, emit.ctx, zero.get_type(emit.ctx));
        let left = arguments(emit.ctx, header)[state.len()];
        emit.jump(header, [self.entry.operands(emit.ctx), vec![groups]].concat());
        emit.at_end(header);
        let goes_on = emit.compare(Comparison::Ne, left, zero);
        emit.branch(goes_on, body, after);
        emit.at_end(after);
        emit.place(self.entry.get_operation());
        for (position, &value) in state.iter().enumerate() {
            Operation::replace_operand(self.entry.get_operation(), emit.ctx, position, value);
        }

        emit.at_end(body);
        let ops = self.ops(emit.ctx).filter(|op| op.deref(emit.ctx).get_num_successors() == 0);
        let ops = Vec::from_iter(ops);
        for _ in 0..1 << shift {
            let mut values = arguments(emit.ctx, self.header()).into_iter().zip(state).collect();
            for &op in &ops {
                let copy = copy_op(emit.ctx, op, &mut values);
                emit.place(copy);
            }
            let passed = self.latch.operands(emit.ctx).into_iter();
            state = passed.map(|value| *values.get(&value).unwrap_or(&value)).collect();
        }
        state.push(emit.binary(Binary::Sub, left, one));
        emit.jump(header, state);
        Some(())
    }
}
