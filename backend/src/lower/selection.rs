//! Instruction selection: builds a kernel in the `ptx` dialect beside the one in the `gpu` dialect.
//!
//! A value there is just a register. An `i8` or `i16` is zero-extended in 32 bits, a 16-bit float is
//! in 16, and a pointer to shared memory is in 32.

use warpweft_core::{
    error::CompileError,
    ir::{base::*, declare::OpExt, *},
    passes::graph::Order,
};

use super::reports::Reports;
use crate::{
    Target,
    mailbox::Site,
    ptx::{
        Arithmetic, Instruction, InstructionOp, Resources, Rounding, Special, Test, Type,
        address_bits,
    },
};

pub struct Selected {
    pub kernel: KernelOp,
    pub resources: Resources,
    /// If there are any, the last two parameters are the mailbox's address and the kernel's tag.
    pub sites: Vec<Site>,
}

pub(super) struct Selector<'c> {
    pub emit: Emitter<'c>,
    pub resources: Resources,
    pub reports: Reports,
    registers: HMap<Value, Value>,
    blocks: HMap<Block, Block>,
}

pub fn select(
    ctx: &mut Context,
    source: KernelOp,
    _target: Target,
) -> Result<Selected, CompileError> {
    let name = source.name(ctx).as_str().to_owned();
    let kernel = KernelOp::new(ctx, &name, source.block_shape(ctx), vec![]);
    kernel.set_cluster_shape(ctx, source.cluster_shape(ctx));
    kernel.get_operation().deref_mut(ctx).set_loc(source.loc(ctx));
    let order = Order::new(ctx, source);
    let mut selector = Selector {
        reports: Reports::new(ctx, source, &order),
        emit: Emitter::new(ctx, kernel),
        resources: Resources::default(),
        registers: HMap::new(),
        blocks: HMap::new(),
    };
    selector.declare(&order);
    for &block in &order.blocks {
        selector.emit.at_end(selector.blocks[&block]);
        selector.poll(block);
        for op in ops_of(selector.emit.ctx, block) {
            selector.emit.location = op.deref(selector.emit.ctx).loc().clone();
            let chosen = selector.select(&*Operation::get_op_dyn(op, selector.emit.ctx));
            let chosen = chosen.map_err(|why| {
                CompileError::new(selector.emit.ctx, &selector.emit.location, why)
            })?;
            selector.registers.extend(results(selector.emit.ctx, op).into_iter().zip(chosen));
        }
    }
    Ok(Selected { kernel, resources: selector.resources, sites: selector.reports.sites })
}

/// The width of the register that holds `value`.
fn register_bits(ctx: &Context, value: Value) -> u32 {
    match Scalar::of(ctx, value) {
        Some(Scalar::I8 | Scalar::I16) => 32,
        Some(scalar) => scalar.bits(),
        None => AddressSpace::of(ctx, value).map_or(64, address_bits),
    }
}

/// The suffix that loads and stores `value`.
fn memory_type(ctx: &Context, value: Value) -> Type {
    match Scalar::of(ctx, value) {
        Some(scalar @ (Scalar::I1 | Scalar::I8 | Scalar::I16)) => Type::of(scalar, false),
        _ => Type::untyped(register_bits(ctx, value)),
    }
}

impl Selector<'_> {
    /// Emits an instruction, and gives its results.
    pub fn run(&mut self, instruction: Instruction, operands: &[Value]) -> Vec<Value> {
        let op = self.emit.insert(|ctx| InstructionOp::new(ctx, instruction, operands.to_vec()));
        results(self.emit.ctx, op.get_operation())
    }

    /// The same for an instruction with one result.
    pub fn one(&mut self, instruction: Instruction, operands: &[Value]) -> Value {
        self.run(instruction, operands)[0]
    }

    pub fn compute(&mut self, kind: Arithmetic, ty: Type, operands: &[Value]) -> Value {
        self.one(Instruction::Compute(kind, ty), operands)
    }

    /// Converts between integers.
    pub fn resize(&mut self, value: Value, from: Type, to: Type) -> Value {
        if from == to {
            value
        } else {
            self.one(Instruction::Cvt(Rounding::Exact, to, from), &[value])
        }
    }

    pub fn immediate(&mut self, width: u32, bits: u64) -> Value {
        self.emit.constant(Scalar::integer(width).expect("a register has an integer's width"), bits)
    }

    /// The register that holds a value of the source kernel.
    pub fn register(&self, value: Value) -> Value {
        self.registers[&value]
    }

    /// Adds a parameter, and loads it.
    pub fn parameter(&mut self, ty: Type) -> Value {
        self.resources.parameters.push(u64::from(ty.bits() / 8));
        self.one(Instruction::Parameter(ty, self.resources.parameters.len() as u32 - 1), &[])
    }

    /// Loads the parameters, and makes a counterpart for each block.
    fn declare(&mut self, order: &Order) {
        self.blocks.insert(order.blocks[0], self.emit.block());
        for parameter in arguments(self.emit.ctx, order.blocks[0]) {
            let loaded = self.parameter(memory_type(self.emit.ctx, parameter));
            let loaded = self.after_load(parameter, loaded);
            self.registers.insert(parameter, loaded);
        }
        self.declare_mailbox();
        for &block in &order.blocks[1..] {
            let (ctx, old) = (&*self.emit.ctx, arguments(self.emit.ctx, block));
            let types = old.iter().filter_map(|&value| Scalar::integer(register_bits(ctx, value)));
            let types = types.map(|scalar| scalar.get(ctx)).collect();
            let new = self.emit.new_block(types);
            self.registers.extend(old.into_iter().zip(arguments(self.emit.ctx, new)));
            self.blocks.insert(block, new);
        }
    }

    /// In memory, an `i1` is a byte.
    fn after_load(&mut self, value: Value, loaded: Value) -> Value {
        if Scalar::of(self.emit.ctx, value) != Some(Scalar::I1) {
            return loaded;
        }
        let zero = self.immediate(32, 0);
        self.one(Instruction::Setp(Test::Ne, Type::U32), &[loaded, zero])
    }

    /// A pointer as its space, a register and a displacement.
    fn address(&self, ptr: Value) -> (AddressSpace, Value, i32) {
        let space =
            AddressSpace::of(self.emit.ctx, ptr).expect("a verified op's operand is a pointer");
        let (base, bytes) = OffsetOp::split(self.emit.ctx, ptr);
        match i32::try_from(bytes as i64) {
            Ok(displacement) => (space, self.register(base), displacement),
            Err(_) => (space, self.register(ptr), 0),
        }
    }

    /// The address `offset` bytes into the kernel's memory in `space`.
    fn based(&mut self, space: AddressSpace, offset: u64) -> Value {
        let (base, bits) =
            (self.one(Instruction::Read(Special::Base(space)), &[]), address_bits(space));
        let offset = self.immediate(bits, offset);
        self.compute(
            Arithmetic::Add,
            if bits == 32 { Type::U32 } else { Type::U64 },
            &[base, offset],
        )
    }

    /// Emits the instructions for `op`, and gives the registers that hold its results.
    fn select(&mut self, op: &dyn Op) -> Result<Vec<Value>, String> {
        let inputs: Vec<_> =
            op.operands(self.emit.ctx).into_iter().map(|value| self.register(value)).collect();
        if let Some(result) =
            self.select_scalar(op, &inputs).or_else(|| self.select_value(op, &inputs))
        {
            return Ok(vec![result]);
        }
        if let Some(results) = self.select_collective(op, &inputs)? {
            return Ok(results);
        }
        let ctx = &*self.emit.ctx;
        if let Some(store) = op.downcast_ref::<StoreOp>() {
            let ((space, base, at), value) = (self.address(store.ptr(ctx)), store.value(ctx));
            let ty = memory_type(ctx, value);
            let stored = if register_bits(ctx, value) == 1 {
                self.number_from_predicate(inputs[1], 32)
            } else {
                inputs[1]
            };
            self.run(Instruction::Store(space, ty, at), &[base, stored]);
        } else if let Some(copy) = op.downcast_ref::<CopyAsyncOp>() {
            let ((_, target, to), (space, source, from)) =
                (self.address(copy.target(ctx)), self.address(copy.source(ctx)));
            if space != AddressSpace::Global {
                return Err(
                    "an asynchronous copy needs a source that is sure to be a buffer".into()
                );
            }
            self.run(Instruction::CopyAsync(to, from), &[target, source, inputs[2]]);
        } else if op.is::<CommitCopiesOp>() {
            self.run(Instruction::CommitGroup, &[]);
        } else if let Some(wait) = op.downcast_ref::<WaitCopiesOp>() {
            self.run(Instruction::WaitGroup(wait.pending(ctx) as u32), &[]);
        } else if let Some(check) = op.downcast_ref::<CheckOp>() {
            let message = check.message(ctx).as_str().to_owned();
            self.check(inputs[0], message, &inputs[1..]);
        } else if let Some(print) = op.downcast_ref::<PrintOp>() {
            let message = print.message(ctx).as_str().to_owned();
            self.print(message, &inputs);
        } else if let Some(jump) = op.downcast_ref::<JumpOp>() {
            self.emit.jump(self.blocks[&jump.target(ctx)], inputs);
        } else if let Some(branch) = op.downcast_ref::<BranchOp>() {
            let [if_true, if_false] =
                [true, false].map(|outcome| self.blocks[&branch.target(ctx, outcome)]);
            self.emit.branch(inputs[0], if_true, if_false);
        } else if op.is::<ReturnOp>() || op.is::<UnreachableOp>() {
            self.emit.insert(ReturnOp::new);
        } else {
            return Err(format!("`{}` cannot be lowered to PTX", op.get_opid()));
        }
        Ok(Vec::new())
    }

    /// The ops that give a constant, a position or a pointer, or that load.
    fn select_value(&mut self, op: &dyn Op, inputs: &[Value]) -> Option<Value> {
        let ctx = &*self.emit.ctx;
        let result = *results(ctx, op.get_operation()).first()?;
        let (bits, space) = (register_bits(ctx, result), AddressSpace::of(ctx, result));
        Some(if let Some(constant) = op.downcast_ref::<ConstantOp>() {
            self.immediate(bits, constant.bits(ctx))
        } else if op.is::<UndefinedOp>() {
            self.immediate(bits, 0)
        } else if let Some(read) = op.downcast_ref::<ReadBuiltinOp>() {
            let (builtin, ty) = (read.builtin(ctx).0, Scalar::expect(ctx, result));
            let word = self.builtin(builtin);
            self.convert_integer(word, Scalar::I32, ty, false)
        } else if let Some(allocate) = op.downcast_ref::<AllocateOp>() {
            let area = if space? == AddressSpace::Shared {
                &mut self.resources.shared
            } else {
                &mut self.resources.local
            };
            let offset = area.claim(allocate.extent(ctx));
            self.based(space?, offset)
        } else if let Some(table) = op.downcast_ref::<TableOp>() {
            let offset = self.resources.tables.len().next_multiple_of(TableOp::ALIGN as usize);
            self.resources.tables.resize(offset, 0);
            self.resources.tables.extend(&table.bytes(ctx).0);
            self.based(AddressSpace::Global, offset as u64)
        } else if let Some(offset) = op.downcast_ref::<OffsetOp>() {
            let ty = if bits == 32 { Type::U32 } else { Type::U64 };
            let bytes = match constant_bits(ctx, offset.bytes(ctx)) {
                Some(bytes) => self.immediate(bits, bytes),
                None => self.resize(inputs[1], Type::U64, ty),
            };
            self.compute(Arithmetic::Add, ty, &[inputs[0], bytes])
        } else if op.is::<PointerCastOp>() || op.is::<AddressOp>() {
            let from = AddressSpace::of(ctx, op.operand(ctx, 0))?;
            if Some(from) == space {
                return Some(inputs[0]);
            }
            let wide = self.resize(
                inputs[0],
                if address_bits(from) == 32 { Type::U32 } else { Type::U64 },
                Type::U64,
            );
            if space.is_some() { self.one(Instruction::Cvta(from), &[wide]) } else { wide }
        } else {
            let (space, base, at) = self.address(op.downcast_ref::<LoadOp>()?.ptr(ctx));
            let loaded = self.one(Instruction::Load(space, memory_type(ctx, result), at), &[base]);
            self.after_load(result, loaded)
        })
    }

    /// A built-in, in 32 bits.
    pub fn builtin(&mut self, builtin: Builtin) -> Value {
        let shape = self.emit.kernel().block_shape(self.emit.ctx);
        let special = match builtin {
            Builtin::ThreadIdx(axis) => Special::Tid(axis),
            Builtin::BlockIdx(axis) => Special::Ctaid(axis),
            Builtin::GridDim(axis) => Special::Nctaid(axis),
            Builtin::LaneId => Special::Laneid,
            Builtin::BlockDim(axis) => return self.immediate(32, shape[axis as usize].into()),
            // `%warpid` is a hardware slot, which can change while a warp runs.
            Builtin::WarpId => {
                let mut rank = self.immediate(32, 0);
                for axis in Axis::ALL.into_iter().rev().filter(|&axis| shape[axis as usize] > 1) {
                    let [size, own] = [Builtin::BlockDim(axis), Builtin::ThreadIdx(axis)]
                        .map(|b| self.builtin(b));
                    let outer = self.compute(Arithmetic::Mul, Type::U32, &[rank, size]);
                    rank = self.compute(Arithmetic::Add, Type::U32, &[outer, own]);
                }
                let shift = self.immediate(32, WARP_SIZE.ilog2().into());
                return self.compute(Arithmetic::Shr, Type::U32, &[rank, shift]);
            }
        };
        self.one(Instruction::Read(special), &[])
    }

    /// The ops that several threads run together.
    fn select_collective(
        &mut self,
        op: &dyn Op,
        inputs: &[Value],
    ) -> Result<Option<Vec<Value>>, String> {
        let ctx = &*self.emit.ctx;
        let (instruction, operands) = if op.is::<BarrierOp>() {
            return Ok(Some(self.run(Instruction::Barrier, &[])));
        } else if let Some(shuffle) = op.downcast_ref::<ShuffleOp>() {
            (Instruction::Shuffle(shuffle.mode(ctx)), inputs.to_vec())
        } else if let Some(mma) = op.downcast_ref::<MmaOp>() {
            (Instruction::Mma(Type::of(mma.element(ctx), false)), inputs.to_vec())
        } else if let Some(load) = op.downcast_ref::<LdMatrixRegistersOp>() {
            let ((_, base, at), count) =
                (self.address(load.ptr(ctx)), results(ctx, op.get_operation()).len());
            (
                Instruction::LdMatrix(count as u32, load.transpose(ctx).clone().into(), at),
                vec![base],
            )
        } else {
            return Ok(None);
        };
        let threads: u32 = self.emit.kernel().block_shape(ctx).iter().product();
        if !threads.is_multiple_of(WARP_SIZE) {
            return Err(format!(
                "this needs all 32 lanes of a warp, but the block has {threads} threads; launch a multiple of 32"
            ));
        }
        self.guard(op.get_operation());
        Ok(Some(self.run(instruction, &operands)))
    }
}
