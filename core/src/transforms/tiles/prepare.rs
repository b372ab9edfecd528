//! Brings a kernel with tiles into the form that planning expects, or refuses it.
//!
//! Afterwards each tile is an SSA value, formulas are outlined, the scalar code is simplified, and
//! every tile op is known to be reached by the whole block with the same operands.

use super::formula::{Formula, outline_formulas};
use crate::{
    analysis::{
        Dominators, Loops,
        aliasing::AliasAnalysis,
        cfg::{self, ReversePostOrder},
        effects::{is_movable, memory_effects},
    },
    error::CompileError,
    ir::{base::*, declare::OpExt, *},
    transforms::{collectives::resolve_collectives, loops::unroll_around_tiles, *},
};

/// A kernel that is ready to be planned.
pub struct Source {
    pub kernel: KernelOp,
    pub formulas: Vec<Formula>,
    /// The loads from memory that never changes in the launch.
    read_only: HSet<Ptr<Operation>>,
    /// The stores whose elements nothing else in the kernel reads or writes.
    exclusive: HSet<Ptr<Operation>>,
    /// The stores that must be ordered with other accesses of tiles.
    ordered: HSet<Ptr<Operation>>,
    /// For each op that a pass has copied, the op that the user wrote.
    pub originals: IMap<Ptr<Operation>, Ptr<Operation>>,
}

impl Source {
    pub fn new(ctx: &mut Context, kernel: KernelOp) -> Result<Self, CompileError> {
        build_ssa(ctx, kernel);
        // A number in a local array would hide a corner from the producer.
        while unroll_around_tiles(ctx, kernel) {
            build_ssa(ctx, kernel);
        }
        // An array of tiles becomes values once the loops that index it are unrolled.
        while tile_in_memory(ctx, kernel).is_some() && unroll_fully(ctx, kernel) {
            build_ssa(ctx, kernel);
        }
        refuse_unsupported(ctx, kernel)?;

        let mut source = Self {
            kernel,
            formulas: Vec::new(),
            read_only: HSet::new(),
            exclusive: HSet::new(),
            ordered: HSet::new(),
            originals: IMap::default(),
        };
        // The accesses in formulas are still in sight.
        source.classify_accesses(ctx);
        mark_read_only_loads(ctx, kernel);
        source.formulas = outline_formulas(ctx, kernel)?;
        simplify(ctx, kernel);
        source.demand_uniform_operands(ctx);
        resolve_collectives(ctx, kernel)?;
        let overlaps = !source.ops::<OverlapOp>(ctx).is_empty();
        if let Some(write) = source.unrepeatable_write(ctx).filter(|_| overlaps) {
            let message = "`overlapping()` computes some elements twice, so a kernel with it may \
                           write only by `Part::store`, to a tensor that it does not also read";
            return Err(CompileError::new(ctx, write.deref(ctx).loc(), message));
        }
        Ok(source)
    }

    pub fn original(&self, op: Ptr<Operation>) -> Ptr<Operation> {
        *self.originals.get(&op).unwrap_or(&op)
    }

    pub fn formula(&self, ctx: &Context, op: TileApplyOp) -> &Formula {
        &self.formulas[op.formula(ctx)]
    }

    pub fn is_read_only(&self, load: TileLoadOp) -> bool {
        self.read_only.contains(&self.original(load.get_operation()))
    }

    pub fn is_exclusive(&self, store: TileStoreOp) -> bool {
        self.exclusive.contains(&self.original(store.get_operation()))
    }

    /// Whether `store` needs a barrier on each side. Tile ops act in the order of the program, but
    /// two of them may give one element to different threads.
    pub fn needs_barriers(&self, store: TileStoreOp) -> bool {
        self.ordered.contains(&self.original(store.get_operation()))
    }

    /// A write that would show if a block went through elements that are not its own.
    pub fn unrepeatable_write(&self, ctx: &Context) -> Option<Ptr<Operation>> {
        let is_public_write = |effect| {
            let MemoryEffect::Write(ptr) = effect else { return false };
            !matches!(AddressSpace::of(ctx, ptr), Some(AddressSpace::Local | AddressSpace::Shared))
        };
        self.kernel.ops(ctx).into_iter().find(|&op| match AnyOp::of(ctx, op) {
            Some(AnyOp::Tile(TileOp::Store(store))) => {
                store.mode(ctx) != StoreMode::Part || !self.is_exclusive(store)
            }
            Some(AnyOp::Tile(TileOp::Apply(apply))) => self.formula(ctx, apply).writes,
            _ => memory_effects(ctx, op).into_iter().any(is_public_write),
        })
    }

    /// The kernel's ops of type `T`, in reverse post-order.
    pub fn ops<T: Op>(&self, ctx: &Context) -> Vec<T> {
        let blocks = ReversePostOrder::new(ctx, self.kernel).blocks;
        let ops = blocks.iter().flat_map(|block| block.iter(ctx));
        ops.filter_map(|op| Operation::get_op(op, ctx)).collect()
    }

    fn classify_accesses(&mut self, ctx: &Context) {
        let aliases = AliasAnalysis::new(ctx, self.kernel);
        let pointers = |op| {
            memory_effects(ctx, op).into_iter().filter_map(|effect| match effect {
                MemoryEffect::Read(ptr) | MemoryEffect::Write(ptr) => Some(ptr),
                MemoryEffect::Allocate | MemoryEffect::Order => None,
            })
        };
        for load in self.ops::<TileLoadOp>(ctx).into_iter().map(|load| load.get_operation()) {
            if pointers(load).all(|ptr| aliases.is_read_only(ptr)) {
                self.read_only.insert(load);
            }
        }
        let loops = Loops::new(&ReversePostOrder::new(ctx, self.kernel));
        let ops = self.kernel.ops(ctx);
        let adds = |op| {
            Operation::get_op::<TileStoreOp>(op, ctx)
                .is_some_and(|op| op.mode(ctx) == StoreMode::Add)
        };
        for store in self.ops::<TileStoreOp>(ctx) {
            let op = store.get_operation();
            let target = store.window(ctx).ptr;
            let mut others = ops.iter().copied().filter(|&other| {
                // Atomic additions commute.
                other != op
                    && !(adds(op) && adds(other))
                    && pointers(other).any(|ptr| aliases.may_alias(ctx, ptr, target))
            });
            let depth = loops.around(block_of(ctx, op)).count();
            let may_overwrite_itself = match store.mode(ctx) {
                StoreMode::Replace => depth > 0,
                StoreMode::Part => depth > 1,
                StoreMode::Add => false,
            };
            if may_overwrite_itself || others.next().is_some() {
                self.ordered.insert(op);
            } else if !adds(op) {
                self.exclusive.insert(op);
            }
        }
    }

    /// Has the convergence check make sure that the threads agree on each tile op's scalars.
    fn demand_uniform_operands(&self, ctx: &mut Context) {
        let emit = &mut Emitter::new(ctx, self.kernel);
        for op in self.kernel.ops(emit.ctx) {
            let ctx = &*emit.ctx;
            let mut scalars = operands(ctx, op);
            let has_tile =
                scalars.iter().chain(&results(ctx, op)).any(|&value| is_tile(ctx, value));
            match AnyOp::of(ctx, op) {
                Some(AnyOp::Tile(TileOp::Apply(apply))) => {
                    if self.formula(ctx, apply).kind == FormulaKind::Visit {
                        continue;
                    }
                    // What a map writes through is a variable of its own.
                    let is_own = |value: &Value| {
                        apply.writes(ctx)
                            && AddressSpace::of(ctx, value) == Some(AddressSpace::Local)
                    };
                    scalars.retain(|value| !is_own(value));
                }
                // A jump is the same in all threads if it is reached together.
                Some(AnyOp::Gpu(GpuOp::Jump(_))) if has_tile => scalars.clear(),
                _ if has_tile && !scalars.is_empty() => {}
                _ => continue,
            }
            scalars.retain(|&value| !is_tile(ctx, value) && constant_bits(ctx, value).is_none());
            emit.before(op);
            emit.insert(|ctx| RequireUniformOp::new(ctx, Among::Block, "tile operation", scalars));
        }
    }
}

/// A load or a store of a whole tile as a value, if there is one.
fn tile_in_memory(ctx: &Context, kernel: KernelOp) -> Option<Ptr<Operation>> {
    kernel.ops(ctx).into_iter().find(|&op| {
        let loaded = Operation::get_op::<LoadOp>(op, ctx).map(|load| load.result(ctx));
        let stored = Operation::get_op::<StoreOp>(op, ctx).map(|store| store.value(ctx));
        loaded.or(stored).is_some_and(|value| is_tile(ctx, value))
    })
}

fn refuse_unsupported(ctx: &Context, kernel: KernelOp) -> Result<(), CompileError> {
    let refuse =
        |op: Ptr<Operation>, message| Err(CompileError::new(ctx, op.deref(ctx).loc(), message));
    if let Some(op) = tile_in_memory(ctx, kernel) {
        let message = "a tile cannot be kept in memory, or picked from an array at run time; mark \
                       the loop `#[unroll]`, or use `if`";
        return refuse(op, message);
    }
    for op in kernel.ops(ctx) {
        match AnyOp::of(ctx, op) {
            Some(AnyOp::Tile(TileOp::Apply(_))) => {
                return refuse(op, "only the compiler can make a `tile.apply`; use `tile.enter`");
            }
            Some(AnyOp::Nvgpu(_)) => {
                let message = "a kernel with tiles cannot have pipelines, warpgroups or cluster \
                               barriers of its own, since the compiler arranges those";
                return refuse(op, message);
            }
            _ => {}
        }
    }
    Ok(())
}

/// Simplifies the scalar code, so that planning sees constants, plain loops and few checks.
fn simplify(ctx: &mut Context, kernel: KernelOp) {
    loop {
        hoist_fault_messages(ctx, kernel);
        fold(ctx, kernel);
        simplify_cfg(ctx, kernel);
        eliminate_common_subexpressions(ctx, kernel);
        remove_dead_code(ctx, kernel);
        let converted = convert_ifs(ctx, kernel);
        if !propagate_ranges(ctx, kernel) && !converted {
            return;
        }
    }
}

/// Moves what a panic computes for its message above the branch to it. That branch can then become
/// a check, and no longer decides whether the rest of the kernel runs.
fn hoist_fault_messages(ctx: &mut Context, kernel: KernelOp) {
    let dominators = Dominators::new(ctx, kernel);
    for &block in &dominators.order.blocks {
        let panics = cfg::ends_with::<UnreachableOp>(ctx, block).is_some();
        let is_plain = panics && block.deref(ctx).get_num_arguments() == 0;
        let Some(parent) = dominators.parent(block).filter(|_| is_plain) else { continue };
        for op in Vec::from_iter(block.iter(ctx).take_while(|&op| is_movable(ctx, op))) {
            op.unlink(ctx);
            op.insert_before(ctx, terminator(ctx, parent));
        }
    }
}
