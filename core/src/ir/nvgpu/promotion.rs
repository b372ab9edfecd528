//! Accurate sums of a warpgroup's MMAs on 8-bit floats.
//!
//! For these operands `wgmma` truncates its accumulator to 14 bits, and each product to the same
//! place, so a long sum stops growing: 65,536 ones add up to 16,384. The remedy is *promotion*, as
//! in CUTLASS and DeepSeek-V3: the tensor cores sum a short stretch of the inner dimension from
//! zero, and ordinary `f32` additions add that partial sum to the total.
//!
//! The partial sum needs registers beside the total. Where both would not fit, it covers half of
//! the columns at a time. Where a second one fits too, it runs during the additions of the first.

use std::collections::VecDeque;

use crate::ir::{base::Value, *};

/// The elements of the inner dimension that the tensor cores sum between two promotions. It is
/// also the widest panel of a tile, so each stretch starts a panel.
pub(crate) const PROMOTION_INTERVAL: usize = 128;
/// The rows of one `wgmma`.
const MMA_ROWS: usize = 64;
const THREADS: usize = WARPGROUP_SIZE as usize;
/// How many of a `wgmma`'s accumulator columns one register of each thread holds, in `f32`.
const COLUMNS_PER_REGISTER: usize = THREADS / MMA_ROWS;
/// How many of a left operand's 8-bit columns one register of each thread holds.
const DEPTH_PER_REGISTER: usize = 4 * COLUMNS_PER_REGISTER;
/// A `wgmma` has a multiple of this many columns.
const COLUMN_STEP: usize = 8;

/// The register file, divided by a warpgroup's threads: what all the warpgroups' budgets add up to.
const REGISTERS: usize = 512;
/// A thread's budget is a multiple of this many registers, and at most `MAX_REGISTERS`.
const REGISTER_STEP: usize = 8;
const MAX_REGISTERS: usize = 255;
/// The usual budget of a producer.
const PRODUCER_REGISTERS: usize = 40;
/// What a consumer needs beside its accumulators.
const SPARE_REGISTERS: usize = 28;

impl Emitter<'_> {
    /// Adds the product of `a` and `b`, which are operands as [`StartProductOp`] has them, to
    /// `total`.
    pub(crate) fn promoted_product(
        &mut self,
        product: Product,
        whole: ProductShape,
        total: &mut [Value],
        a: &[Value],
        b: &[Value],
    ) {
        let emit = self;
        let room = columns_that_fit(whole, emit.kernel().threads(emit.ctx) as usize);
        let fits_whole = whole.columns <= room;
        let width = if fits_whole {
            whole.columns
        } else {
            (whole.columns / 2).next_multiple_of(COLUMN_STEP)
        };
        let most_in_flight = (room / width).clamp(1, 2);

        // Each partial sum that has been started, with the registers of `total` that it belongs to.
        let mut in_flight = VecDeque::new();
        for first in (0..whole.depth).step_by(PROMOTION_INTERVAL) {
            for top in (0..whole.rows).step_by(MMA_ROWS) {
                for left in (0..whole.columns).step_by(width) {
                    if in_flight.len() == most_in_flight
                        && let Some((handle, registers)) = in_flight.pop_front()
                    {
                        add_partial_sum(emit, handle, &mut total[registers]);
                    }
                    let columns = width.min(whole.columns - left);
                    let depth = PROMOTION_INTERVAL.min(whole.depth - first);
                    let a = if AddressSpace::of(emit.ctx, a[0]).is_some() {
                        part_of_view(emit, a, top, first)
                    } else {
                        // A is in registers, which hold a thread's slabs one after the other.
                        let start = (top / MMA_ROWS * whole.depth + first) / DEPTH_PER_REGISTER;
                        a[start..start + depth / DEPTH_PER_REGISTER].to_vec()
                    };
                    let b = part_of_view(emit, b, left, first);
                    let part = ProductShape { rows: MMA_ROWS, columns, depth };
                    let registers = columns / COLUMNS_PER_REGISTER;
                    let handle = emit.value(|ctx| PinOp::new(ctx, registers, Vec::new()));
                    emit.insert(|ctx| {
                        StartProductOp::new(ctx, (product, part), (handle, false), &a, &b)
                    });
                    let start = (top / MMA_ROWS * whole.columns + left) / COLUMNS_PER_REGISTER;
                    in_flight.push_back((handle, start..start + registers));
                }
            }
        }
        for (handle, registers) in in_flight {
            add_partial_sum(emit, handle, &mut total[registers]);
        }
    }
}

/// How many columns of partial sums fit beside the total, in a block of so many `threads`. Too
/// high a guess makes `ptxas` spill, and changes no result.
fn columns_that_fit(total: ProductShape, threads: usize) -> usize {
    let consumers = (threads / THREADS).saturating_sub(1).max(1);
    let share = (REGISTERS - PRODUCER_REGISTERS) / consumers;
    let budget = (share / REGISTER_STEP * REGISTER_STEP).min(MAX_REGISTERS);
    let free = budget.saturating_sub(total.rows * total.columns / THREADS + SPARE_REGISTERS);
    free * COLUMNS_PER_REGISTER
}

/// The operands of a view's part from `line` on, and from `depth` on along the lines.
fn part_of_view(emit: &mut Emitter, view: &[Value], line: usize, depth: usize) -> Vec<Value> {
    let &[start, pitch, width, is_k_major] = view else { unreachable!("a view has four fields") };
    let depth = emit.index(depth as u64);
    let panels = emit.binary(Binary::UDiv, depth, width);
    let to_panel = emit.binary(Binary::Mul, panels, pitch);
    let to_line = emit.binary_with(Binary::Mul, width, line as u64);
    let bytes = emit.binary(Binary::Add, to_panel, to_line);
    vec![emit.offset(start, bytes), pitch, width, is_k_major]
}

/// Waits for the MMA on `handle`, and adds it to `total`.
fn add_partial_sum(emit: &mut Emitter, handle: Value, total: &mut [Value]) {
    let partial = emit.values(|ctx| FinishOp::new(ctx, handle, Scalar::F32, total.len()));
    for (total, partial) in total.iter_mut().zip(partial) {
        *total = emit.binary(Binary::FAdd, *total, partial);
    }
}
