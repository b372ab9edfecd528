//! What the threads of a block do together.
//!
//! All of them must make each call, and their number must be a multiple of 32.

use std::ops::Add;

use warpweft_macros::library;

use super::{
    position::{lane_id, rank_in_block, warp_id},
    shared_memory::{allocate, sync_block},
    warp,
};

/// The sum of every thread's `value`, in every thread.
#[library]
pub fn sum<T: Copy + Add<Output = T>>(value: T) -> T {
    let mut partial_sums = allocate::<[T; 32]>();
    let own = warp::sum(value);
    if lane_id() == 0 {
        partial_sums[warp_id()] = own;
    }
    sync_block();
    let mut total = partial_sums[0];
    #[unroll]
    for other in 1..rank_in_block().1 / 32 {
        total = total + partial_sums[other];
    }
    // In a loop, the next call writes the same memory.
    sync_block();
    total
}
