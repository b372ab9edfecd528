//! Where a thread is.

use warpweft_macros::library;

use crate::{
    front::{Lowering, Operand, Outcome, Ty},
    ir::{Axis, Builtin},
};

/// A position or size along the three axes.
#[library]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dim3 {
    /// Along the axis on which neighbouring threads are in one warp.
    pub x: usize,
    /// Along the second axis.
    pub y: usize,
    /// Along the third axis.
    pub z: usize,
}

fn read_axes(l: &mut Lowering, builtin: fn(Axis) -> Builtin, ty: &Ty) -> Outcome<Operand> {
    Ok(Operand::of_leaves(ty, Axis::ALL.map(|axis| l.emit.builtin(builtin(axis)))))
}

/// The thread's position in its block.
#[library]
pub fn thread_idx() -> Dim3 {
    intrinsic!(|l, _, ty| read_axes(l, Builtin::ThreadIdx, ty))
}

/// The block's position in the grid.
#[library]
pub fn block_idx() -> Dim3 {
    intrinsic!(|l, _, ty| read_axes(l, Builtin::BlockIdx, ty))
}

/// The number of threads in a block. A kernel is compiled for each shape, so this is a constant.
#[library]
pub fn block_dim() -> Dim3 {
    intrinsic!(|l, _, ty| read_axes(l, Builtin::BlockDim, ty))
}

/// The number of blocks in the grid.
#[library]
pub fn grid_dim() -> Dim3 {
    intrinsic!(|l, _, ty| read_axes(l, Builtin::GridDim, ty))
}

/// The thread's position in the grid.
#[library]
pub fn global_idx() -> Dim3 {
    let (block, size, thread) = (block_idx(), block_dim(), thread_idx());
    Dim3 {
        x: block.x * size.x + thread.x,
        y: block.y * size.y + thread.y,
        z: block.z * size.z + thread.z,
    }
}

/// The thread's position in its warp, from 0 to 31.
#[library]
pub fn lane_id() -> usize {
    intrinsic!(|l, _, ty| Ok(Operand::leaf(ty, l.emit.builtin(Builtin::LaneId))))
}

/// The warp's position in its block. Warps take threads in order, with x varying fastest.
#[library]
pub fn warp_id() -> usize {
    intrinsic!(|l, _, ty| Ok(Operand::leaf(ty, l.emit.builtin(Builtin::WarpId))))
}

/// The thread's position in its block as one number, and the number of threads there.
#[library]
pub(crate) fn rank_in_block() -> (usize, usize) {
    let (size, thread) = (block_dim(), thread_idx());
    ((thread.z * size.y + thread.y) * size.x + thread.x, size.x * size.y * size.z)
}
