//! Moves formulas out of a kernel, and copies them back in for each element.
//!
//! Left inline, a closure's branches and loops would hide the shape of the loop around it. So each
//! [formula](crate::ir::TileEnterOp) becomes a small kernel of its own, whose parameters are the
//! token, the row, the column, the elements, and then all that the closure captured.

use super::cloning::{ValueMap, copy_scalar_op};
use crate::{
    analysis::{
        cfg::{self, ReversePostOrder},
        effects::{is_movable, memory_effects},
        is_awaited,
    },
    error::CompileError,
    ir::{base::*, declare::OpExt, *},
    transforms::{
        convert_ifs, eliminate_common_subexpressions, fold,
        loops::cloning::{block_like, copy_op},
        remove_dead_code, remove_unreachable, simplify_cfg,
    },
};

/// The body of one closure.
pub struct Formula {
    pub kind: FormulaKind,
    /// In reverse post-order.
    blocks: Vec<Block>,
    /// The number of its ops.
    pub size: usize,
    /// Whether it is harmless to run on the unspecified values in a layout's padding.
    pub is_speculatable: bool,
    pub can_fault: bool,
    /// Whether it has an atomic or a fence, after which a faulting thread cannot skip the rest.
    pub is_awaited: bool,
    /// Whether it changes memory that outlives it.
    pub writes: bool,
    pub prints: bool,
}

impl Formula {
    /// Emits a copy for these `inputs`, which are all its parameters but the token, and gives its
    /// number.
    pub fn instantiate(&self, emit: &mut Emitter, inputs: &[Value]) -> Value {
        let parameters = arguments(emit.ctx, self.blocks[0]);
        let mut values =
            ValueMap::from_iter(parameters.into_iter().skip(1).zip(inputs.iter().copied()));
        let mut copies = HMap::from_iter([(self.blocks[0], emit.block())]);
        for &block in &self.blocks[1..] {
            let copy = block_like(emit, block);
            values.extend(arguments(emit.ctx, block).into_iter().zip(arguments(emit.ctx, copy)));
            copies.insert(block, copy);
        }
        let mut end = None;
        for &block in &self.blocks {
            emit.at_end(copies[&block]);
            for op in ops_of(emit.ctx, block) {
                if let Some(leave) = Operation::get_op::<TileLeaveOp>(op, emit.ctx) {
                    end = Some((emit.block(), values[&leave.value(emit.ctx)]));
                    break;
                }
                copy_scalar_op(emit, op, &mut values);
            }
            for (edge, target) in cfg::successors(emit.ctx, block).into_iter().enumerate() {
                let last = terminator(emit.ctx, emit.block());
                Operation::replace_successor(last, emit.ctx, edge, copies[&target]);
            }
        }
        let (block, result) = end.expect("a formula has its end");
        emit.at_end(block);
        result
    }
}

/// Replaces each formula of `kernel` with a [`TileApplyOp`], which names it by its place here.
pub fn outline_formulas(ctx: &mut Context, kernel: KernelOp) -> Result<Vec<Formula>, CompileError> {
    let blocks = remove_unreachable(ctx, kernel).blocks;
    let ops = blocks.iter().flat_map(|block| block.iter(ctx));
    let enters = Vec::from_iter(ops.filter_map(|op| Operation::get_op::<TileEnterOp>(op, ctx)));
    let mut formulas = Vec::new();
    for enter in enters {
        let Some(region) = Region::of(ctx, enter)? else {
            run_once(&mut Emitter::new(ctx, kernel), enter);
            continue;
        };
        region.check(ctx)?;
        let (body, captures) = region.copy_out(ctx, kernel);
        let formula = describe(ctx, body, enter.kind(ctx));
        let writes = region.ops().any(|op| writes_memory(ctx, op));
        let operands = [enter.operands(ctx), captures].concat();
        let tile = TileType::expect(ctx, region.leave.result(ctx));
        let apply = TileApplyOp::new(ctx, tile, formulas.len(), writes, operands);
        region.replace_with(ctx, apply);
        formulas.push(formula);
    }
    Ok(formulas)
}

/// A closure that always panics has no end. It becomes ordinary code, in which every thread faults.
fn run_once(emit: &mut Emitter, enter: TileEnterOp) {
    let given = results(emit.ctx, enter.get_operation());
    let zeros = Vec::from_iter(
        given.iter().map(|&value| emit.constant(Scalar::expect(emit.ctx, value), 0)),
    );
    emit.replace(enter.get_operation(), &zeros);
}

fn writes_memory(ctx: &Context, op: Ptr<Operation>) -> bool {
    memory_effects(ctx, op).iter().any(|effect| matches!(effect, MemoryEffect::Write(_)))
}

/// Tidies a formula's `body`, which is then copied many times, and finds its properties.
fn describe(ctx: &mut Context, body: KernelOp, kind: FormulaKind) -> Formula {
    fold(ctx, body);
    simplify_cfg(ctx, body);
    while convert_ifs(ctx, body) {
        simplify_cfg(ctx, body);
    }
    eliminate_common_subexpressions(ctx, body);
    remove_dead_code(ctx, body);
    let order = ReversePostOrder::new(ctx, body);
    let has_loop = order.blocks.iter().any(|&block| order.is_header(block));
    let mut ops = body.ops(ctx);
    ops.retain(|&op| {
        op != terminator(ctx, block_of(ctx, op)) && !Operation::is_op::<TileLeaveOp>(op, ctx)
    });
    let changes_memory =
        |&op: &Ptr<Operation>| kind == FormulaKind::Visit && writes_memory(ctx, op);
    Formula {
        kind,
        size: ops.len() + order.blocks.len(),
        is_speculatable: !has_loop && ops.iter().all(|&op| is_movable(ctx, op)),
        can_fault: ops.iter().any(|&op| Operation::is_op::<CheckOp>(op, ctx)),
        is_awaited: ops.iter().any(|&op| is_awaited(ctx, op)),
        writes: ops.iter().any(changes_memory),
        prints: ops.iter().any(|&op| Operation::is_op::<PrintOp>(op, ctx)),
        blocks: order.blocks,
    }
}

/// The code of a formula, while it is still in the kernel.
struct Region {
    enter: TileEnterOp,
    leave: TileLeaveOp,
    /// Each block with its ops that are in the formula, in reverse post-order. The first is that of
    /// `enter`.
    blocks: IMap<Block, Vec<Ptr<Operation>>>,
}

impl Region {
    /// `None` if the formula never ends.
    fn of(ctx: &Context, enter: TileEnterOp) -> Result<Option<Self>, CompileError> {
        let malformed = || {
            let message = "every path from a `tile.enter` must fault or reach its one `tile.leave`";
            CompileError::new(ctx, &enter.loc(ctx), message)
        };
        let leave = match enter.result(ctx).uses(ctx)[..] {
            [] => return Ok(None),
            [only] => {
                Operation::get_op::<TileLeaveOp>(only.user_op(), ctx).ok_or_else(malformed)?
            }
            _ => return Err(malformed()),
        };
        let first = block_of(ctx, enter.get_operation());
        let last = block_of(ctx, leave.get_operation());
        let successors = |block| if block == last { vec![] } else { cfg::successors(ctx, block) };
        let mut post_order = Vec::new();
        let mut seen = HSet::from_iter([first]);
        let mut path = vec![(first, successors(first))];
        while let Some((block, pending)) = path.last_mut() {
            match pending.pop() {
                Some(next) if next == first => return Err(malformed()),
                Some(next) if seen.insert(next) => path.push((next, successors(next))),
                Some(_) => {}
                None => {
                    post_order.push(*block);
                    path.pop();
                }
            }
        }
        let mut blocks = IMap::default();
        for block in post_order.into_iter().rev() {
            let is_inside = |source: &Block| seen.contains(source) && *source != last;
            let has_other_entry = block != first && !block.preds(ctx).iter().all(is_inside);
            let returns = block != last && cfg::ends_with::<ReturnOp>(ctx, block).is_some();
            if has_other_entry || returns {
                return Err(malformed());
            }
            let mut ops = ops_of(ctx, block);
            if let Some(end) = ops.iter().position(|&op| op == leave.get_operation()) {
                ops.truncate(end + 1);
            }
            let start = ops.iter().position(|&op| op == enter.get_operation());
            blocks.insert(block, ops.split_off(start.map_or(0, |start| start + 1)));
        }
        Ok(Some(Self { enter, leave, blocks }))
    }

    fn ops(&self) -> impl Iterator<Item = Ptr<Operation>> {
        self.blocks.values().flatten().copied()
    }

    /// Refuses what would depend on which thread gets which element, or on how often it runs.
    fn check(&self, ctx: &Context) -> Result<(), CompileError> {
        let refuse = |op: Ptr<Operation>, what: &str| {
            let message = format!("a tile's closure cannot {what}");
            Err(CompileError::new(ctx, op.deref(ctx).loc(), message))
        };
        let leave = self.leave.get_operation();
        let runs_once = self.enter.kind(ctx) == FormulaKind::Visit;
        let mut defined = results(ctx, self.enter.get_operation());
        defined.extend(self.blocks.keys().skip(1).flat_map(|&block| arguments(ctx, block)));
        for op in self.ops().filter(|&op| op != leave) {
            let object = Operation::get_op_dyn(op, ctx);
            let is_public_write = |effect| {
                matches!(effect, MemoryEffect::Write(ptr)
                    if AddressSpace::of(ctx, ptr) != Some(AddressSpace::Local))
            };
            let has_tile =
                op.deref(ctx).operands().chain(results(ctx, op)).any(|v| is_tile(ctx, v));
            if has_tile || op_cast::<dyn Synchronizes>(&*object).is_some() {
                return refuse(op, "use tiles, barriers or collectives; pass a tile to `zip`");
            } else if !runs_once && memory_effects(ctx, op).into_iter().any(is_public_write) {
                return refuse(op, "write to memory, unless it is that of `for_each`");
            } else if !runs_once && super::slice::reads_thread_position(ctx, op) {
                return refuse(
                    op,
                    "ask which thread runs it; `map_at` gives it a row and a column",
                );
            }
            defined.extend(results(ctx, op));
        }
        let inside = HSet::from_iter(self.ops());
        let escapes =
            |value: &Value| value.uses(ctx).iter().any(|used| !inside.contains(&used.user_op()));
        if defined.iter().any(escapes) {
            return refuse(leave, "change a variable from outside it; use a reduction");
        }
        Ok(())
    }

    /// A kernel with a copy of the formula, and the values that it captures.
    fn copy_out(&self, ctx: &mut Context, kernel: KernelOp) -> (KernelOp, Vec<Value>) {
        let given = results(ctx, self.enter.get_operation());
        let types = given.iter().map(|value| value.get_type(ctx)).collect();
        let body = KernelOp::new(ctx, "formula", kernel.block_shape(ctx), types);
        body.set_cluster_shape(ctx, kernel.cluster_shape(ctx));
        let emit = &mut Emitter::new(ctx, body);
        let entry = emit.block();
        let mut values = ValueMap::from_iter(given.into_iter().zip(arguments(emit.ctx, entry)));
        let mut copies = HMap::new();
        for (position, &block) in self.blocks.keys().enumerate() {
            let copy = if position == 0 { entry } else { block_like(emit, block) };
            if position > 0 {
                values
                    .extend(arguments(emit.ctx, block).into_iter().zip(arguments(emit.ctx, copy)));
            }
            copies.insert(block, copy);
        }
        let mut captures = Vec::new();
        for (block, ops) in &self.blocks {
            emit.at_end(copies[block]);
            for &op in ops {
                for operand in operands(emit.ctx, op) {
                    if values.contains_key(&operand) {
                        continue;
                    }
                    let ty = operand.get_type(emit.ctx);
                    let inner = if let Some(bits) = constant_bits(emit.ctx, operand) {
                        emit.constant(Scalar::expect(emit.ctx, operand), bits)
                    } else if defined_by::<UndefinedOp>(emit.ctx, operand).is_some() {
                        emit.undefined(ty)
                    } else {
                        captures.push(operand);
                        let index = BasicBlock::push_argument(entry, emit.ctx, ty);
                        entry.deref(emit.ctx).get_argument(index)
                    };
                    values.insert(operand, inner);
                }
                let copy = copy_op(emit.ctx, op, &mut values);
                emit.place(copy);
                let targets = Vec::from_iter(op.deref(emit.ctx).successors());
                for (edge, target) in targets.into_iter().enumerate() {
                    Operation::replace_successor(copy, emit.ctx, edge, copies[&target]);
                }
                if op == self.leave.get_operation() {
                    emit.insert(ReturnOp::new);
                }
            }
        }
        (body, captures)
    }

    /// Erases the formula, and joins what was before it to what was after it by `apply`.
    fn replace_with(self, ctx: &mut Context, apply: TileApplyOp) {
        let enter = self.enter.get_operation();
        let leave = self.leave.get_operation();
        apply.get_operation().deref_mut(ctx).set_loc(self.enter.loc(ctx));
        apply.get_operation().insert_before(ctx, enter);
        self.leave.result(ctx).replace_all_uses_with(ctx, &apply.result(ctx));
        let first = block_of(ctx, enter);
        let after =
            std::iter::successors(leave.deref(ctx).get_next(), |op| op.deref(ctx).get_next());
        for op in Vec::from_iter(after) {
            op.unlink(ctx);
            op.insert_at_back(first, ctx);
        }
        // The ops use each other, so every use goes before any definition.
        self.ops().for_each(|op| Operation::drop_all_uses(op, ctx));
        for op in self.ops().chain([enter]) {
            Operation::erase(op, ctx);
        }
        for &block in self.blocks.keys().skip(1) {
            BasicBlock::erase(block, ctx);
        }
    }
}
