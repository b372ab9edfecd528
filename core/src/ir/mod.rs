//! The IR: five dialects on pliron, which is MLIR's design in Rust.
//!
//! A kernel is one [`KernelOp`] holding a control-flow graph in SSA form, with every call inlined.
//! Blocks take arguments in place of phi nodes.
//!
//! | Dialect | What it has | Who lowers it |
//! |---|---|---|
//! | `gpu` | Scalars, memory, control flow, barriers and warp collectives | Every target |
//! | `matrix` | Cooperative matrices, and MMAs on them | Every target |
//! | `tensor` | Layouts and views of tensors in memory | Every target |
//! | `tile` | Matrices that a block holds, with no layout | [`tiles`](crate::transforms::tiles) |
//! | `nvgpu` | TMA, `wgmma`, `mbarrier`, clusters and register budgets | NVIDIA's |
//!
//! Passes learn about an op from the interfaces that it implements. [`Emitter`] is the short way
//! to construct ops. `declare.rs` says how to add one, and `docs/ir.md` describes each.

pub(crate) mod bits;
#[doc(hidden)]
pub mod declare;
mod dialect;
mod emit;
mod emit_words;
mod gpu;
mod interfaces;
mod interval;
mod matrix;
mod nvgpu;
mod shape;
mod tensor;
mod text;
mod tile;
mod types;

pub use bits::Bits;
pub use dialect::AnyOp;
pub use emit::Emitter;
pub use gpu::*;
pub use interfaces::*;
pub use interval::Interval;
pub use matrix::*;
pub use nvgpu::*;
/// The release of pliron that the dialects are built on.
#[doc(no_inline)]
pub use pliron;
pub use shape::*;
pub use tensor::*;
pub use text::print_kernel;
pub(crate) use text::read_kernel;
pub use tile::*;
pub use types::*;

/// What nearly every file that handles IR needs from pliron.
pub mod base {
    #[doc(no_inline)]
    pub use pliron::basic_block::BasicBlock;
    #[doc(no_inline)]
    pub use pliron::context::Context;
    #[doc(no_inline)]
    pub use pliron::context::Ptr;
    #[doc(no_inline)]
    pub use pliron::linked_list::ContainsLinkedList;
    #[doc(no_inline)]
    pub use pliron::linked_list::LinkedList;
    #[doc(no_inline)]
    pub use pliron::location::Location;
    #[doc(no_inline)]
    pub use pliron::op::Op;
    #[doc(no_inline)]
    pub use pliron::op::op_cast;
    #[doc(no_inline)]
    pub use pliron::operation::Operation;
    #[doc(no_inline)]
    pub use pliron::r#type::TypeHandle;
    #[doc(no_inline)]
    pub use pliron::r#type::Typed;
    #[doc(no_inline)]
    pub use pliron::utils::table::HMap;
    #[doc(no_inline)]
    pub use pliron::utils::table::HSet;
    #[doc(no_inline)]
    pub use pliron::utils::table::IMap;
    #[doc(no_inline)]
    pub use pliron::utils::table::ISet;
    #[doc(no_inline)]
    pub use pliron::value::Value;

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
