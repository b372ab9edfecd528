//! What intrinsics use to take values apart, and to put them together.
//!
//! An *intrinsic* is a library function whose body is `intrinsic!(|builder, arguments, ty| ..)`.
//! That closure emits its ops directly, and gives a value of the return type `ty`.

use super::{Data, KernelBuilder, Kind, Operand, Outcome, Ty, memory};
use crate::{
    ir::{AddressSpace, AllocateOp, ReturnOp, Scalar, base::*, declare::OpExt},
    target::Feature,
};

impl KernelBuilder<'_> {
    /// All the IR values in `operand`, in order.
    pub fn leaves(&mut self, operand: &Operand) -> Vec<Value> {
        let mut leaves = Vec::new();
        memory::flatten(&mut self.emit, operand, &mut leaves);
        leaves
    }

    /// The IR value in a number, or in a struct around one.
    pub fn leaf(&mut self, operand: &Operand) -> Value {
        self.leaves(operand)[0]
    }

    /// The value of type `ty` that has these IR values, in the order of [`leaves`](Self::leaves).
    pub fn assemble(&self, ty: &Ty, leaves: impl IntoIterator<Item = Value>) -> Operand {
        Operand {
            ty: ty.clone(),
            data: memory::unflatten(self.emit.ctx, ty, &mut leaves.into_iter()),
        }
    }

    /// The `ty` whose one field is `value`.
    pub fn wrap(&mut self, ty: &Ty, value: Operand) -> Outcome<Operand> {
        let value = self.coerce(value, &ty.fields()[0].ty)?;
        Ok(Operand {
            ty: ty.with_field_types(vec![value.ty]),
            data: Data::Parts([value.data].into()),
        })
    }

    /// The type of each of a `ty`'s leaves, if they are all numbers.
    pub fn leaf_types(&mut self, ty: &Ty) -> Option<Vec<Scalar>> {
        let leaves = self.leaves(&Operand { ty: ty.clone(), data: Data::Undefined });
        leaves.into_iter().map(|leaf| Scalar::of(self.emit.ctx, leaf)).collect()
    }

    /// The numbers in plain data, each with its offset.
    pub fn numbers(&mut self, operand: &Operand) -> Outcome<Vec<(u64, Value)>> {
        if operand.ty.as_primitive().is_some() {
            return Ok(vec![(0, self.scalar(operand)?)]);
        }
        let mut numbers = Vec::new();
        for ((start, _), part) in operand.ty.parts().into_iter().zip(self.parts(operand)) {
            numbers.extend(
                self.numbers(&part)?.into_iter().map(|(offset, number)| (start + offset, number)),
            );
        }
        Ok(numbers)
    }

    /// Whether the target has `feature`. The kernel's ops depend on the answer from here on.
    pub fn has_feature(&mut self, feature: Feature) -> bool {
        self.queried = self.queried.with(feature);
        self.features.has(feature)
    }

    /// Ends the thread. What follows cannot be reached.
    pub fn end_thread(&mut self) {
        self.emit.insert(ReturnOp::new);
        self.live = false;
    }

    /// Writes `value` at `ptr`.
    pub fn store(&mut self, ptr: Value, value: &Operand) {
        memory::store(&mut self.emit, ptr, value);
    }

    /// How many pieces of shared memory the kernel has so far, or 0 if a `ty` cannot lead to one.
    pub fn shared_pieces(&self, ty: &Ty) -> u64 {
        if !ty.contains(&|kind| matches!(kind, Kind::Shared(_) | Kind::Opaque(_))) {
            return 0;
        }
        let ctx = &*self.emit.ctx;
        let allocations = self
            .emit
            .kernel()
            .entry(ctx)
            .iter(ctx)
            .filter_map(|op| Operation::get_op::<AllocateOp>(op, ctx));
        allocations
            .filter(|op| AddressSpace::of(ctx, op.result(ctx)) == Some(AddressSpace::Shared))
            .count() as u64
    }

    /// The position of the variant that the library passes as a constant.
    pub fn known_variant(&mut self, operand: &Operand) -> Outcome<usize> {
        let tag = self.parts(operand).remove(Ty::TAG);
        Ok(self.known(&tag)? as usize)
    }

    /// The text of a `&str` that is a constant.
    pub fn known_text(&mut self, operand: &Operand) -> Outcome<String> {
        let number = self.parts(operand).remove(0);
        let number =
            self.known(&number).map_err(|_| "this text must be a literal or a constant")?;
        Ok(self.messages.string(number).to_owned())
    }
}
