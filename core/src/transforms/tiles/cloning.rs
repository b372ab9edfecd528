//! Copies scalar ops into the lowered kernel.

pub use crate::transforms::loops::cloning::ValueMap;
use crate::{
    ir::{base::*, declare::OpExt, *},
    transforms::loops::cloning::copy_op,
};

/// Emits a copy of `op` over the counterparts in `values`, which gains those of its results. It
/// folds the copy, since a formula's copies are mostly constants.
pub fn copy_scalar_op(emit: &mut Emitter, op: Ptr<Operation>, values: &mut ValueMap) {
    let object = Operation::get_op_dyn(op, emit.ctx);
    let simpler = if let Some(constant) = object.downcast_ref::<ConstantOp>() {
        let ty = Scalar::expect(emit.ctx, constant.result(emit.ctx));
        emit.constant(ty, constant.bits(emit.ctx))
    } else if let Some(allocation) = object.downcast_ref::<AllocateOp>() {
        let space = AddressSpace::of(emit.ctx, allocation.result(emit.ctx));
        emit.allocate(space.expect("it gives a pointer"), allocation.extent(emit.ctx))
    } else {
        let copy = copy_op(emit.ctx, op, values);
        emit.place(copy);
        if copy.deref(emit.ctx).get_num_results() != 1 {
            return;
        }
        let copy_object = Operation::get_op_dyn(copy, emit.ctx);
        let Some(simpler) = emit.fold(&*copy_object) else { return };
        Operation::erase(copy, emit.ctx);
        simpler
    };
    values.insert(object.result(emit.ctx), simpler);
}
