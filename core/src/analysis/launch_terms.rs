//! The numbers in a kernel that the host can work out before a launch.
//!
//! Only the host can encode a TMA tensor map or size a grid, yet a kernel names its tensors and its
//! work in device code. So such a number is traced back to the kernel's parameters, as an
//! expression, and each launch evaluates that.

use serde::{Deserialize, Serialize};

use crate::ir::{base::*, declare::OpExt, *};

/// The most ops that one number is followed through.
const MAX_STEPS: usize = 128;

/// An integer or an address that follows from a kernel's parameters.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Term(Node);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Node {
    Parameter(usize),
    Constant(Scalar, u64),
    Binary(Binary, Scalar, Box<[Node; 2]>),
    Compare(Comparison, Scalar, Box<[Node; 2]>),
    Select(Box<[Node; 3]>),
    Resized { from: Scalar, to: Scalar, is_signed: bool, node: Box<Node> },
}

impl Term {
    /// The expression for `value`, unless that is long, or takes more than integer arithmetic.
    pub fn trace(ctx: &Context, value: Value) -> Option<Self> {
        let mut steps = MAX_STEPS;
        Node::trace(ctx, value, &mut steps).map(Self)
    }

    /// Its value in a launch with these parameters, unless it divides by zero.
    pub fn evaluate(&self, parameter: &impl Fn(usize) -> u64) -> Option<u64> {
        self.0.evaluate(parameter)
    }

    /// Computes it in the kernel of `emit`, which has the same parameters.
    pub(crate) fn emit(&self, emit: &mut Emitter) -> Value {
        self.0.emit(emit)
    }
}

impl Node {
    fn trace(ctx: &Context, value: Value, steps: &mut usize) -> Option<Self> {
        *steps = steps.checked_sub(1)?;
        let Some(op) = value.defining_op() else {
            return Self::trace_argument(ctx, value, steps);
        };
        let AnyOp::Gpu(listed) = AnyOp::of(ctx, op)? else { return None };
        let mut operand = |index| Self::trace(ctx, op.deref(ctx).get_operand(index), steps);
        match listed {
            GpuOp::Constant(op) => Some(Self::Constant(Scalar::expect(ctx, value), op.bits(ctx))),
            GpuOp::Binary(op) => {
                let nodes = Box::new([operand(0)?, operand(1)?]);
                Some(Self::Binary(op.kind(ctx), Scalar::expect(ctx, value), nodes))
            }
            GpuOp::Offset(_) => {
                Some(Self::Binary(Binary::Add, Scalar::I64, Box::new([operand(0)?, operand(1)?])))
            }
            GpuOp::Compare(op) => {
                let ty = Scalar::expect(ctx, op.operand(ctx, 0));
                Some(Self::Compare(op.kind(ctx), ty, Box::new([operand(0)?, operand(1)?])))
            }
            GpuOp::Select(_) => {
                Some(Self::Select(Box::new([operand(0)?, operand(1)?, operand(2)?])))
            }
            GpuOp::Cast(op) if matches!(op.kind(ctx), Cast::Signed | Cast::Unsigned) => {
                let (from, to) = op.types(ctx);
                let is_signed = op.kind(ctx) == Cast::Signed;
                Some(Self::Resized { from, to, is_signed, node: Box::new(operand(0)?) })
            }
            GpuOp::PointerCast(_) | GpuOp::AssumeAligned(_) | GpuOp::RequireSpace(_) => operand(0),
            _ => None,
        }
    }

    /// A block's argument is a parameter, or can be traced if only one value is ever passed for it.
    fn trace_argument(ctx: &Context, argument: Value, steps: &mut usize) -> Option<Self> {
        let sources = argument.defining_block()?.preds(ctx);
        let position = argument.find_index(ctx);
        if sources.is_empty() {
            return Some(Self::Parameter(position));
        }
        let passed = sources.iter().map(|&source| operands(ctx, terminator(ctx, source))[position]);
        // What was hoisted from a loop is undefined if that has no iteration.
        let defined = passed.filter(|&passed| defined_by::<UndefinedOp>(ctx, passed).is_none());
        match Vec::from_iter(defined)[..] {
            [only] => Self::trace(ctx, only, steps),
            _ => None,
        }
    }

    fn evaluate(&self, parameter: &impl Fn(usize) -> u64) -> Option<u64> {
        let of = |node: &Self| node.evaluate(parameter);
        match self {
            Self::Parameter(position) => Some(parameter(*position)),
            Self::Constant(_, bits) => Some(*bits),
            Self::Binary(kind, ty, nodes) => kind.evaluate(*ty, of(&nodes[0])?, of(&nodes[1])?),
            Self::Compare(kind, ty, nodes) => {
                Some(kind.holds(*ty, of(&nodes[0])?, of(&nodes[1])?).into())
            }
            Self::Select(nodes) => of(&nodes[if of(&nodes[0])? == 1 { 1 } else { 2 }]),
            Self::Resized { from, to, is_signed, node } => {
                let bits = of(node)?;
                let extended = if *is_signed { from.signed(bits) as u64 } else { bits };
                Some(extended & to.mask())
            }
        }
    }

    fn emit(&self, emit: &mut Emitter) -> Value {
        match self {
            Self::Parameter(position) => {
                arguments(emit.ctx, emit.kernel().entry(emit.ctx))[*position]
            }
            Self::Constant(ty, bits) => emit.constant(*ty, *bits),
            Self::Binary(kind, _, nodes) => {
                let [lhs, rhs] = nodes.each_ref().map(|node| node.emit(emit));
                if AddressSpace::of(emit.ctx, lhs).is_some() {
                    emit.offset(lhs, rhs)
                } else {
                    emit.binary(*kind, lhs, rhs)
                }
            }
            Self::Compare(kind, _, nodes) => {
                let [lhs, rhs] = nodes.each_ref().map(|node| node.emit(emit));
                emit.compare(*kind, lhs, rhs)
            }
            Self::Select(nodes) => {
                let [condition, if_true, if_false] = nodes.each_ref().map(|node| node.emit(emit));
                emit.select(condition, if_true, if_false)
            }
            Self::Resized { to, is_signed, node, .. } => {
                let value = node.emit(emit);
                emit.cast(if *is_signed { Cast::Signed } else { Cast::Unsigned }, value, *to)
            }
        }
    }
}
