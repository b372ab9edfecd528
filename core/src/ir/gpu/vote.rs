//! What the lanes of a warp decide together.

use serde::{Deserialize, Serialize};

use crate::ir::{Scalar, declare::prelude::*};

/// What a [`VoteOp`] gives.
#[pliron_attr(name = "gpu.vote_mode", format, verifier = "succ")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum VoteMode {
    /// An `i1`: whether some lane's condition holds.
    Any,
    /// An `i1`: whether every lane's does.
    All,
    /// An `i32` with a bit for each lane's condition.
    Ballot,
}

impl VoteMode {
    /// The type of the result.
    pub fn result(self) -> Scalar {
        if self == Self::Ballot { Scalar::I32 } else { Scalar::I1 }
    }
}

/// Every lane of a warp offers an `i1`, and all get the same summary of them.
#[pliron_op(
    name = "gpu.vote",
    format = "attr($gpu_vote_mode, $VoteMode) ` ` $0 ` : ` type($0)",
    interfaces = [NOpdsInterface<1>, OneResultInterface],
    attributes = (gpu_vote_mode: VoteMode),
)]
pub struct VoteOp;

impl VoteOp {
    /// The vote on `condition`.
    pub fn new(ctx: &mut Context, mode: VoteMode, condition: Value) -> Self {
        let op: Self = create(ctx, vec![mode.result().get(ctx)], vec![condition]);
        op.set_attr_gpu_vote_mode(ctx, mode);
        op
    }

    operands!(0 => condition);
    attribute!(mode: VoteMode = get_attr_gpu_vote_mode);
}

impl Verify for VoteOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let types = [self.condition(ctx), self.result(ctx)].map(|value| Scalar::of(ctx, value));
        let wanted = self.get_attr_gpu_vote_mode(ctx).map(|mode| [Scalar::I1, mode.result()]);
        let typed = wanted.is_some_and(|wanted| wanted.map(Some) == types);
        require(ctx, self, typed, "needs an i1, and gives an i32 for a ballot and else an i1")
    }
}

#[op_interface_impl]
impl Evaluate for VoteOp {
    fn evaluate(&self, ctx: &Context, operands: &[u64]) -> Option<u64> {
        Some(operands[0] * self.mode(ctx).result().mask())
    }
}

effects!(VoteOp, side_effects: false, memory: |_, _| vec![]);
uniformity!(VoteOp => |_, _, operands| operands[0].max(Uniformity::Warp));

/// Gives an `i1` that holds in exactly one lane of the warp, which is the same lane each time.
#[pliron_op(
    name = "gpu.elect",
    format = "`: ` type($0)",
    interfaces = [NOpdsInterface<0>, OneResultInterface],
)]
pub struct ElectOp;

impl ElectOp {
    /// Whether this is the chosen lane.
    pub fn new(ctx: &mut Context) -> Self {
        create(ctx, vec![Scalar::I1.get(ctx)], vec![])
    }
}

impl Verify for ElectOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        require(ctx, self, Scalar::of(ctx, self.result(ctx)) == Some(Scalar::I1), "gives an i1")
    }
}

effects!(ElectOp, side_effects: false, memory: |_, _| vec![]);
uniformity!(ElectOp => |_, _, _| Uniformity::Thread);

/// Waits for every lane of the warp, and makes their earlier writes visible to each other.
#[pliron_op(
    name = "gpu.warp_barrier",
    format = "",
    interfaces = [NOpdsInterface<0>, NResultsInterface<0>],
    verifier = "succ",
)]
pub struct WarpBarrierOp;

impl WarpBarrierOp {
    /// A barrier for the warp.
    pub fn new(ctx: &mut Context) -> Self {
        create(ctx, vec![], vec![])
    }
}

effects!(WarpBarrierOp, side_effects: true, memory: |_, _| vec![MemoryEffect::Order]);
synchronizes!(VoteOp, ElectOp, WarpBarrierOp => |_, _| SyncScope::Warp);
