//! The closed list of ops, as enums that can be matched exhaustively.
//!
//! pliron's ops are open-ended, so a chain of downcasts cannot know that it has missed one. Each
//! dialect therefore lists its ops with [`dialect!`], and [`AnyOp::of`] turns an op into a variant
//! of that list by one lookup. A back end matches the lists with no wildcard, so a new op is a
//! compile error there until it is lowered.
//!
//! No op can stay off the lists: the verifier refuses one that lacks `effects!`, and `effects!`
//! does not compile for one that is not listed.

use pliron::{derive::op_interface, op::OpId, result::Result};

use super::{GpuOp, MatrixOp, NvgpuOp, TensorOp, TileOp, base::*};

/// An op of any of the five dialects. These enums grow with the dialects, so they are hidden from
/// users, whose matches would break.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub enum AnyOp {
    Gpu(GpuOp),
    Matrix(MatrixOp),
    Tensor(TensorOp),
    Tile(TileOp),
    Nvgpu(NvgpuOp),
}

impl AnyOp {
    /// Which op `op` is. `None` for one of a back end's own dialect, or of a user's.
    pub fn of(ctx: &Context, op: Ptr<Operation>) -> Option<Self> {
        op_cast::<dyn Listed>(&*Operation::get_op_dyn(op, ctx)).map(|op| op.to_any_op())
    }

    /// The name of every op.
    pub fn names() -> Vec<OpId> {
        [GpuOp::names(), MatrixOp::names(), TensorOp::names(), TileOp::names(), NvgpuOp::names()]
            .concat()
    }
}

/// An op that its dialect lists. Only [`dialect!`] implements this.
#[op_interface]
#[diagnostic::on_unimplemented(message = "add `{Self}` to the `dialect!` in its dialect's mod.rs")]
pub trait Listed {
    /// This op's variant.
    fn to_any_op(&self) -> AnyOp;

    /// This interface has no rules of its own.
    fn verify(_: &dyn Op, _: &Context) -> Result<()>
    where
        Self: Sized,
    {
        Ok(())
    }
}

/// Declares the enum of a dialect's ops, which is one variant of [`AnyOp`].
macro_rules! dialect {
    ($(#[$doc:meta])* enum $name:ident in AnyOp::$dialect:ident {
        $($variant:ident($op:ident),)*
    }) => {
        $(#[$doc])*
        #[doc(hidden)]
        #[derive(Clone, Copy)]
        pub enum $name {
            $($variant($op),)*
        }

        impl $name {
            pub(super) fn names() -> Vec<::pliron::op::OpId> {
                vec![$(<$op as ::pliron::op::Op>::get_opid_static(),)*]
            }
        }

        $(
            #[::pliron::derive::op_interface_impl]
            impl $crate::ir::dialect::Listed for $op {
                fn to_any_op(&self) -> $crate::ir::AnyOp {
                    $crate::ir::AnyOp::$dialect($name::$variant(*self))
                }
            }
        )*
    };
}

pub(super) use dialect;
