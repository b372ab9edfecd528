//! The `gpu`, `matrix` and `tensor` dialects.
//!
//! A kernel is one [`KernelOp`] holding a control-flow graph in SSA form, with every call inlined.
//! Passes learn about an op from the interfaces that it implements. [`Emitter`] is the short way
//! to construct ops.

pub(crate) mod bits;
#[doc(hidden)]
pub mod declare;
mod emit;
mod emit_words;
mod gpu;
mod interfaces;
mod interval;
mod matrix;
mod tensor;
mod text;
mod types;
mod verify;

pub use bits::Bits;
pub use emit::Emitter;
pub use gpu::*;
pub use interfaces::*;
pub use interval::Interval;
pub use matrix::*;
/// The release of pliron that the dialects are built on.
#[doc(no_inline)]
pub use pliron;
pub use tensor::*;
pub use text::{parse_kernel, print_kernel};
pub use types::*;
pub use verify::{verify_kernel, verify_limits};

/// What nearly every file that handles IR needs from pliron.
pub mod base {
    #[doc(no_inline)]
    pub use pliron::{
        basic_block::BasicBlock,
        context::{Context, Ptr},
        linked_list::{ContainsLinkedList, LinkedList},
        location::Location,
        op::{Op, op_cast},
        operation::Operation,
        r#type::{TypeHandle, Typed},
        utils::table::{HMap, HSet, IMap, ISet},
        value::Value,
    };

    /// A basic block.
    pub type Block = Ptr<BasicBlock>;

    /// The operands of `op`.
    pub fn operands(ctx: &Context, op: Ptr<Operation>) -> Vec<Value> {
        op.deref(ctx).operands().collect()
    }

    /// The results of `op`.
    pub fn results(ctx: &Context, op: Ptr<Operation>) -> Vec<Value> {
        op.deref(ctx).results().collect()
    }

    /// The arguments of `block`.
    pub fn arguments(ctx: &Context, block: Block) -> Vec<Value> {
        block.deref(ctx).arguments().collect()
    }

    /// The ops of `block`, as a list that stays valid while the block is edited.
    pub fn ops_of(ctx: &Context, block: Block) -> Vec<Ptr<Operation>> {
        block.iter(ctx).collect()
    }

    /// The last op of `block`.
    pub fn terminator(ctx: &Context, block: Block) -> Ptr<Operation> {
        block.deref(ctx).get_tail().expect("a verified block has a terminator")
    }

    /// The block that holds `op`.
    pub fn block_of(ctx: &Context, op: Ptr<Operation>) -> Block {
        op.deref(ctx).get_parent_block().expect("the op is in a block")
    }

    /// The op that defines `value`, if it is a `T`.
    pub fn defined_by<T: Op>(ctx: &Context, value: Value) -> Option<T> {
        Operation::get_op(value.defining_op()?, ctx)
    }

    /// A copy of `ty`, if it is a `T`.
    pub fn type_as<T: pliron::r#type::Type + Clone>(ctx: &Context, ty: impl Typed) -> Option<T> {
        ty.get_type(ctx).deref(ctx).downcast_ref::<T>().cloned()
    }
}
