//! Products by `wgmma`: starting them, waiting for them, and ordering the warpgroups.
//!
//! Left alone, warpgroups run in step: all multiply, and then all do their softmax or their stores
//! while the tensor cores idle. Two schemes shift them against each other, both by named barriers
//! that count two warpgroups, of which one only arrives:
//!
//! - In a rotated loop they *take turns* to start their products, which is ping-pong scheduling.
//! - They are *staggered* near the end of an accumulation: each pauses until the one before it has
//!   started its last product. A pause at the start would cost stages for the whole loop.

use super::{Held, Worker, products::Left};
use crate::{
    ir::{Binary::*, base::*, declare::OpExt, *},
    transforms::tiles::{
        arithmetic::{Variable, WARPGROUP},
        layout::{Layout, Registers},
        memory::shared::SharedTile,
        plan::{
            Plan,
            products::{ProductPlan, WGMMA_ROWS},
            waits::{Accumulation, Counter},
        },
    },
};

/// The first of the named barriers at which each warpgroup waits for its turn.
const FIRST_TURN_BARRIER: usize = 4;
/// The first of those at which each pauses in an accumulation.
const FIRST_STAGGER_BARRIER: usize = 8;

/// What an accumulation carries from one iteration to the next.
pub(super) struct Carried {
    /// For each site, the barrier that releases the last iteration's stage, and how many lanes
    /// arrive there. That is none in the first iteration.
    stages: Vec<[Variable; 2]>,
    stagger: Option<Stagger>,
}

#[derive(Clone, Copy)]
struct Stagger {
    /// The counter's value at which this warpgroup pauses, or one that it never has.
    pause: Value,
    /// Whether it lets another go on after the loop.
    has_successor: Value,
}

/// The place among a thread's elements of each of the accumulator's registers.
fn register_order(sum: &Layout) -> Vec<usize> {
    let columns = sum.0[1].own();
    let mut order = Vec::new();
    for top in (0..sum.own()).step_by(2 * columns) {
        for first in (top..top + columns).step_by(2) {
            order.extend([first, first + 1, first + columns, first + columns + 1]);
        }
    }
    order
}

fn from_register_order(layout: &Layout, registers: &[Value]) -> Registers {
    let mut elements = registers.to_vec();
    for (place, &register) in register_order(layout).into_iter().zip(registers) {
        elements[place] = register;
    }
    Registers { layout: layout.clone(), elements }
}

impl Worker<'_, '_> {
    fn warpgroups(&self) -> usize {
        self.plan.workers / WARPGROUP
    }

    pub(super) fn multiply_by_wgmma(&mut self, dot: TileDotOp, plan: &ProductPlan) {
        let ctx = &*self.emit.ctx;
        let op = dot.get_operation();
        let sum = dot.sum(ctx);
        let result = dot.result(ctx);
        let product = dot.product(ctx).expect("`wgmma` is for the tensor cores' types");
        let promotes = product.needs_promotion() && !dot.is_fast(ctx);
        let is_asynchronous = self.plan.is_asynchronous(ctx, dot);
        let [rows, columns] = &plan.sum.0;
        // A thread has two of each 64 rows, and a quarter of the columns.
        let shape = ProductShape {
            rows: rows.own() / 2 * WGMMA_ROWS,
            columns: 4 * columns.own(),
            depth: plan.depth,
        };
        let is_accumulated =
            self.plan.waits.accumulations.iter().any(|found| found.dots.contains(&dot));
        let mut contents =
            if is_accumulated { Vec::new() } else { self.accumulator(sum, &plan.sum) };

        let (a, b) = self.operands(dot, plan);
        let warpgroup_start = self.emit.times(self.warpgroup, WARPGROUP);
        let a = match a {
            Left::Shared(tile)
                if tile.layout.contiguous == 1 || tile.layout.element.bits() == 16 =>
            {
                let top = rows.base(self.emit, warpgroup_start);
                self.descriptor(tile, top)
            }
            a => self.left_registers(&a, plan),
        };
        let left = columns.base(self.emit, warpgroup_start);
        let b = self.descriptor(b, left);
        if promotes {
            self.emit.promoted_product(product, shape, &mut contents, &a, &b);
            self.tiles.insert(result, Held::Registers(from_register_order(&plan.sum, &contents)));
            return;
        }

        if self.plan.batches.iter().any(|batch| batch[0] == op) {
            self.await_turn();
        }
        let starts_at_zero = !is_accumulated
            && contents.iter().all(|&value| constant_bits(self.emit.ctx, value) == Some(0));
        let handle = if is_accumulated {
            self.pinned[&sum]
        } else {
            self.pin(&plan.sum, if starts_at_zero { Vec::new() } else { contents })
        };
        self.emit.insert(|ctx| {
            StartProductOp::new(ctx, (product, shape), (handle, !starts_at_zero), &a, &b)
        });
        self.pinned.insert(result, handle);
        if self.plan.batches.iter().any(|batch| batch[1] == op) {
            self.pass_turn();
        }
        if !is_asynchronous {
            self.finish(result, &plan.sum);
        }
    }

    /// The tile `sum` as the registers of an accumulator in `layout`.
    fn accumulator(&mut self, sum: Value, layout: &Layout) -> Vec<Value> {
        let elements = self.registers(sum, layout).elements;
        register_order(layout).into_iter().map(|place| elements[place]).collect()
    }

    fn pin(&mut self, layout: &Layout, contents: Vec<Value>) -> Value {
        self.emit.value(|ctx| PinOp::new(ctx, layout.own(), contents))
    }

    /// Waits for the products on the pinned `sum`, which is then an ordinary tile.
    fn finish(&mut self, sum: Value, layout: &Layout) {
        let handle = self.pinned[&sum];
        let element = TileType::expect(self.emit.ctx, sum).element;
        let registers = self.emit.values(|ctx| FinishOp::new(ctx, handle, element, layout.own()));
        self.tiles.insert(sum, Held::Registers(from_register_order(layout, &registers)));
    }

    /// The operands that describe the rows of `tile` from `top` on, whose columns are K.
    fn descriptor(&mut self, tile: SharedTile, top: Value) -> Vec<Value> {
        let emit = &mut *self.emit;
        let layout = tile.layout;
        // A warpgroup's rows start a period of the swizzle, so there is none to apply.
        let start = match layout.contiguous {
            1 => emit.indexed(tile.ptr, top, layout.width()),
            _ => {
                let panel = emit.over(top, layout.panel_length());
                emit.indexed(tile.ptr, panel, layout.pitch())
            }
        };
        let [pitch, width] = [layout.pitch(), layout.width()].map(|bytes| emit.index(bytes as u64));
        vec![start, pitch, width, emit.bool(layout.contiguous == 1)]
    }

    /// The left operand's registers: for each 64 rows, four for each step along K.
    fn left_registers(&mut self, a: &Left, plan: &ProductPlan) -> Vec<Value> {
        let rows = &plan.sum.0[0];
        let steps =
            Vec::from_iter((0..plan.steps).map(|step| a.step(self.emit, rows, step, self.thread)));
        let mut registers = Vec::new();
        for top in (0..rows.own()).step_by(2) {
            for step in &steps {
                registers.extend([step[top][0], step[top + 1][0], step[top][1], step[top + 1][1]]);
            }
        }
        registers
    }

    /// Waits for the products, and releases the stages, that the plan has just before `op`.
    pub(super) fn settle_before(&mut self, op: Ptr<Operation>) {
        let plan = self.plan;
        for dot in plan.waits.finished.get(&op).into_iter().flatten() {
            self.finish(dot.result(self.emit.ctx), &plan.products[&dot.get_operation()].sum);
        }
        for &site in plan.waits.released.get(&op).into_iter().flatten() {
            self.release(site);
        }
    }

    fn named_barrier(&mut self, first: usize, warpgroup: Value, waits: bool) {
        let number = self.emit.plus(warpgroup, first);
        let threads = self.emit.int(2 * WARPGROUP);
        self.emit.insert(|ctx| NamedBarrierOp::new(ctx, number, threads, waits));
    }

    /// Has the last warpgroup give the first its first turn.
    pub(super) fn start_turns(&mut self) {
        if self.plan.batches.is_empty() || self.warpgroups() == 1 {
            return;
        }
        let last = self.warpgroups() - 1;
        let is_last = self.emit.equals(self.warpgroup, last);
        self.only_if(is_last, Self::pass_turn);
    }

    fn await_turn(&mut self) {
        if self.warpgroups() > 1 {
            self.named_barrier(FIRST_TURN_BARRIER, self.warpgroup, true);
        }
    }

    fn pass_turn(&mut self) {
        let count = self.warpgroups();
        if count > 1 {
            let next = self.emit.plus(self.warpgroup, 1);
            let exists = self.emit.below(next, count);
            let next = self.emit.zero_unless(exists, next);
            self.named_barrier(FIRST_TURN_BARRIER, next, false);
        }
    }

    /// The layout of the accumulator that an accumulation's `sum` is pinned in.
    fn layout_of_sum<'p>(&self, plan: &'p Plan, found: &Accumulation, sum: Value) -> &'p Layout {
        let first = found
            .dots
            .iter()
            .find(|dot| dot.sum(self.emit.ctx) == sum)
            .expect("a sum starts a chain");
        &plan.products[&first.get_operation()].sum
    }

    /// Pins an accumulation's sums if `jump` enters it, or ends an iteration if it is its latch.
    pub(super) fn enter_or_repeat_accumulation(&mut self, jump: JumpOp) {
        let plan = self.plan;
        let header = jump.target(self.emit.ctx);
        let Some(found) =
            plan.waits.accumulations.iter().find(|found| found.of_loop.header() == header)
        else {
            return;
        };
        if jump == found.of_loop.latch {
            // Only this iteration's products may still run, so the stages before are free.
            self.emit.insert(|ctx| WaitProductsOp::new(ctx, found.dots.len()));
            self.release_carried(found);
            for (site, &[empty, lanes]) in found.sites.iter().zip(&self.carried[&header].stages) {
                empty.set(self.emit, self.stages[site]);
                let count =
                    super::ring::releasing_lanes(self.emit, &plan.rings[plan.sites[site].ring]);
                lanes.set(self.emit, count);
            }
            return;
        }
        for &sum in &found.sums {
            let layout = self.layout_of_sum(plan, found, sum);
            let contents = self
                .accumulator(jump.operand(self.emit.ctx, sum.find_index(self.emit.ctx)), layout);
            let handle = self.pin(layout, contents);
            self.pinned.insert(sum, handle);
        }
        let nothing_yet = |site: &Ptr<Operation>| {
            let none = self.emit.int(0);
            [self.setup.rings[plan.sites[site].ring].barriers, none]
                .map(|value| Variable::new(self.emit, value))
        };
        let stages = found.sites.iter().map(nothing_yet).collect();
        let counter = found.counter.filter(|_| self.warpgroups() > 1);
        let stagger = counter.map(|counter| self.plan_stagger(found, counter));
        self.carried.insert(header, Carried { stages, stagger });
    }

    /// A warpgroup that pauses still holds the stage before the one that it will receive next. The
    /// ring lets the others get only so far ahead of that, so a pause any earlier would keep the
    /// one that it waits for from its last iteration.
    fn plan_stagger(&mut self, found: &Accumulation, counter: Counter) -> Stagger {
        let depths =
            || found.sites.iter().map(|site| self.plan.rings[self.plan.sites[site].ring].depth);
        let depth = depths().min().expect("a staggered loop has a ring");
        let last_warpgroup = self.warpgroups() - 1;
        let emit = &mut *self.emit;
        let [start, bound] = [counter.start, counter.bound].map(|value| self.values[&value]);
        let end = emit.binary(UMax, bound, start);
        let distance = emit.binary(Sub, end, start);
        let [wide_distance, wide_start] = [distance, start].map(|value| emit.wide(value));
        // With more iterations than stages, none can arrive a second time before the next has
        // waited.
        let is_short = emit.below(wide_distance, depth * counter.step + 1);
        let is_long = emit.not(is_short);
        let to_last = emit.binary_with(Sub, wide_distance, 1);
        let last_step = emit.over(to_last, counter.step);
        let pausing_step = emit.binary_with(Sub, last_step, depth as u64 - 2);
        let to_pause = emit.times(pausing_step, counter.step);
        let pause = emit.binary(Add, wide_start, to_pause);
        let pause = emit.cast(Cast::Unsigned, pause, Scalar::expect(emit.ctx, bound));
        let is_first = emit.equals(self.warpgroup, 0);
        let has_predecessor = emit.not(is_first);
        let pauses = emit.binary(And, has_predecessor, is_long);
        let is_not_last = emit.below(self.warpgroup, last_warpgroup);
        Stagger {
            pause: emit.select(pauses, pause, bound),
            has_successor: emit.binary(And, is_not_last, is_long),
        }
    }

    /// Pauses before receiving at `site`, if that starts the iteration for it.
    pub(super) fn pause_if_staggered(&mut self, site: Ptr<Operation>) {
        let accumulations = &self.plan.waits.accumulations;
        let Some(found) = accumulations.iter().find(|found| found.sites.first() == Some(&site))
        else {
            return;
        };
        let Some((stagger, counter)) =
            self.carried[&found.of_loop.header()].stagger.zip(found.counter)
        else {
            return;
        };
        let is_time =
            self.emit.compare(Comparison::Eq, self.values[&counter.variable], stagger.pause);
        self.only_if(is_time, |worker| {
            worker.named_barrier(FIRST_STAGGER_BARRIER, worker.warpgroup, true)
        });
    }

    fn release_carried(&mut self, found: &Accumulation) {
        for (site, [empty, lanes]) in
            found.sites.iter().zip(self.carried[&found.of_loop.header()].stages.clone())
        {
            let [empty, lanes] = [empty, lanes].map(|variable| variable.get(self.emit));
            self.release_stage(self.plan.sites[site].ring, empty, lanes);
        }
    }

    /// Ends an accumulation, if this is the edge out of it.
    pub(super) fn leave_accumulation(&mut self, source: Block, target: Block) {
        let plan = self.plan;
        let is_left =
            |found: &&Accumulation| found.of_loop.header() == source && found.exit == target;
        let Some(found) = plan.waits.accumulations.iter().find(is_left) else { return };
        if let Some(stagger) = self.carried[&source].stagger {
            self.only_if(stagger.has_successor, |worker| {
                let next = worker.emit.plus(worker.warpgroup, 1);
                worker.named_barrier(FIRST_STAGGER_BARRIER, next, false);
            });
        }
        for &sum in &found.sums {
            self.finish(sum, self.layout_of_sum(plan, found, sum));
        }
        self.release_carried(found);
    }
}
