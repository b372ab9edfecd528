//! What the 32 lanes of a warp do together.
//!
//! All 32 must make each call, so the block's size must be a multiple of 32. A value can be any
//! plain data. A lane number or distance counts modulo 32.

use std::ops::Add;

use warpweft_macros::library;

use crate::{
    front::{Lowering, Operand, Outcome},
    ir::{base::Value, *},
};

/// Shuffles a number of any width, 32 bits at a time.
fn shuffle_scalar(emit: &mut Emitter, mode: ShuffleMode, value: Value, lane: Value) -> Value {
    let ty = Scalar::expect(emit.ctx, value);
    let bits = emit.cast(Cast::Bits, value, ty.as_integer());
    let word = |emit: &mut Emitter, bits| {
        let word = emit.cast(Cast::Unsigned, bits, Scalar::I32);
        emit.value(|ctx| ShuffleOp::new(ctx, mode, word, lane))
    };
    let low = word(emit, bits);
    if ty == Scalar::I1 {
        return emit.compare_with(Comparison::Ne, low, 0);
    }
    let mut received = emit.cast(Cast::Unsigned, low, ty.as_integer());
    if ty.bits() == 64 {
        let high = emit.binary_with(Binary::UShr, bits, 32);
        let high = word(emit, high);
        let high = emit.cast(Cast::Unsigned, high, Scalar::I64);
        let high = emit.binary_with(Binary::Shl, high, 32);
        received = emit.binary(Binary::Or, received, high);
    }
    emit.cast(Cast::Bits, received, ty)
}

fn exchange(l: &mut Lowering, mode: ShuffleMode, arguments: &[Operand]) -> Outcome<Operand> {
    let lane = l.scalar(&arguments[1])?;
    let lane = l.emit.cast(Cast::Unsigned, lane, Scalar::I32);
    l.map_scalars(&arguments[0], &mut |emit, value| shuffle_scalar(emit, mode, value, lane))
}

/// The `value` of the lane `lane`.
#[library]
pub fn shuffle<T: Copy>(value: T, lane: usize) -> T {
    intrinsic!(|l, arguments, _| exchange(l, ShuffleMode::Index, arguments))
}

/// The `value` of the lane `lane_id() ^ mask`.
#[library]
pub fn shuffle_xor<T: Copy>(value: T, mask: usize) -> T {
    intrinsic!(|l, arguments, _| exchange(l, ShuffleMode::Xor, arguments))
}

/// The `value` of the lane `distance` below this one, or this one's own if there is none.
#[library]
pub fn shuffle_up<T: Copy>(value: T, distance: usize) -> T {
    intrinsic!(|l, arguments, _| exchange(l, ShuffleMode::Up, arguments))
}

/// The `value` of the lane `distance` above this one, or this one's own if there is none.
#[library]
pub fn shuffle_down<T: Copy>(value: T, distance: usize) -> T {
    intrinsic!(|l, arguments, _| exchange(l, ShuffleMode::Down, arguments))
}

/// The sum of every lane's `value`, in every lane. The additions form a balanced tree.
#[library]
pub fn sum<T: Copy + Add<Output = T>>(mut value: T) -> T {
    #[unroll]
    for level in 0..5 {
        value = value + shuffle_xor(value, 1 << level);
    }
    value
}
