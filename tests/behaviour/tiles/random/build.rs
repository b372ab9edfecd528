//! A program as a kernel in the IR.
//!
//! The parameters are a pointer to each tensor's number of rows, and then for each tensor its
//! buffer, its shape and its strides.

use warpweft::ir::{Binary::*, base::*, *};

use super::program::{
    Expression, Formula, Index, Knowledge, Operation, Program, SMALL, Statement, Type,
};

pub fn build(ctx: &mut Context, program: &Program, cluster: u32) -> KernelOp {
    let pointer = AddressSpace::Global.pointer(ctx);
    let mut types = vec![pointer];
    for _ in &program.tensors {
        types.push(pointer);
        types.extend([Scalar::I64.get(ctx); 6]);
    }
    let kernel = KernelOp::new(ctx, "random", [program.threads, 1, 1], types);
    kernel.set_cluster_shape(ctx, [cluster, 1, 1]);
    let parameters = arguments(ctx, kernel.entry(ctx));
    let mut emit = Emitter::new(ctx, kernel);
    let extent = Extent { size: 1, align: 1 };
    let variables = program.variables.iter().map(|_| emit.allocate(AddressSpace::Local, extent));
    let variables = variables.collect();
    let mut builder =
        Builder { emit, program, parameters, variables, counters: Vec::new(), exits: Vec::new() };

    let emit = &mut builder.emit;
    let [first, step, rank] =
        [Builtin::ClusterIdx, Builtin::ClusterCount, Builtin::BlockIdxInCluster]
            .map(|builtin| emit.builtin(builtin(Axis::X)));
    let rounds = emit.index(program.parts as u64 / u64::from(cluster));
    builder.repeat([first, rounds, step], |builder, round| {
        let start = builder.emit.binary_with(Mul, round, cluster.into());
        builder.counters.push(builder.emit.binary(Add, start, rank));
        builder.statements(&program.body);
    });
    builder.emit.insert(ReturnOp::new);
    kernel
}

struct Builder<'a> {
    emit: Emitter<'a>,
    program: &'a Program,
    parameters: Vec<Value>,
    variables: Vec<Value>,
    counters: Vec<Value>,
    /// The block after each loop that is open.
    exits: Vec<Block>,
}

fn tile_type(Type { element, shape: [rows, columns], .. }: Type) -> TileType {
    TileType { element: element.scalar(), rows, columns }
}

impl Builder<'_> {
    fn repeat(&mut self, [first, end, step]: [Value; 3], body: impl FnOnce(&mut Self, Value)) {
        let header = self.emit.new_block(vec![Scalar::I64.get(self.emit.ctx)]);
        let [inside, exit, rest] = [(); 3].map(|()| self.emit.new_block(vec![]));
        self.emit.jump(header, vec![first]);
        self.emit.at_end(header);
        let counter = arguments(self.emit.ctx, header)[0];
        let has_more = self.emit.compare(Comparison::ULt, counter, end);
        self.emit.branch(has_more, inside, exit);
        self.emit.at_end(exit);
        self.emit.jump(rest, vec![]);
        self.emit.at_end(inside);
        self.exits.push(rest);
        body(self, counter);
        self.exits.pop();
        let next = self.emit.binary(Add, counter, step);
        self.emit.jump(header, vec![next]);
        self.emit.at_end(rest);
    }

    fn index(&mut self, Index(constant, steps): &Index) -> Value {
        let mut sum = self.emit.index(*constant as u64);
        for (&step, &counter) in steps.iter().zip(&self.counters) {
            let term = self.emit.binary_with(Mul, counter, step as u64);
            sum = self.emit.binary(Add, term, sum);
        }
        sum
    }

    fn statements(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Assign(variable, tile) => {
                    let tile = self.tile(tile);
                    self.emit.store(self.variables[*variable], tile);
                }
                Statement::Store { tensor, corner, mode, tile } => {
                    let tile = self.tile(tile);
                    let window = self.window(*tensor, corner);
                    let skipped = [self.emit.index(0); 2];
                    self.emit.insert(|ctx| TileStoreOp::new(ctx, *mode, tile, skipped, &window));
                }
                Statement::Loop(count, body) => {
                    let range = [self.emit.index(0), self.index(count), self.emit.index(1)];
                    self.repeat(range, |builder, counter| {
                        builder.counters.push(counter);
                        builder.statements(body);
                        builder.counters.pop();
                    });
                }
                Statement::If(test, body) => self.conditional(test, body),
                Statement::Break => unreachable!("a `break` is all that its `if` has"),
            }
        }
    }

    fn conditional(&mut self, test: &Index, body: &[Statement]) {
        let test = self.index(test);
        let parity = self.emit.binary_with(And, test, 1);
        let is_even = self.emit.compare_with(Comparison::Eq, parity, 0);
        let [inside, rest] = [(); 2].map(|()| self.emit.new_block(vec![]));
        self.emit.branch(is_even, inside, rest);
        self.emit.at_end(inside);
        if let [Statement::Break] = body {
            self.emit.jump(self.exits[self.exits.len() - 1], vec![]);
        } else {
            self.statements(body);
            self.emit.jump(rest, vec![]);
        }
        self.emit.at_end(rest);
    }

    fn window(&mut self, number: usize, corner: &[Index; 3]) -> TileWindow {
        let corner = corner.iter().map(|at| self.index(at)).collect();
        let emit = &mut self.emit;
        let tensor = &self.program.tensors[number];
        let given = &self.parameters[1 + 7 * number..][..7];
        let mut ptr = given[0];
        let mut numbers = given[1..].to_vec();
        if tensor.knowledge != Knowledge::Parameters {
            ptr = emit.assume_aligned(ptr, 16);
            let known = tensor.shape.iter().chain(&tensor.strides);
            numbers = known.map(|&number| emit.index(number as u64)).collect();
        }
        if tensor.knowledge == Knowledge::RowsInMemory {
            let rows = emit.offset_by(self.parameters[0], (number * size_of::<u64>()) as u64);
            numbers[1] = emit.load(rows, Scalar::I64.get(emit.ctx));
        }
        let ptr = emit.offset_by(ptr, (tensor.offset * tensor.element.size()) as u64);
        let strides = numbers.split_off(3);
        TileWindow { ptr, bounds: numbers, strides, corner }
    }

    fn tile(&mut self, Expression(ty, operation): &Expression) -> Value {
        let tile = tile_type(*ty);
        let number =
            |emit: &mut Emitter, value| emit.constant(tile.element, ty.element.bits(value));
        match &**operation {
            Operation::Fill(value) => {
                let value = number(&mut self.emit, *value);
                self.emit.value(|ctx| TileFillOp::new(ctx, tile, value))
            }
            Operation::Variable(variable) => {
                self.emit.load(self.variables[*variable], tile.handle(self.emit.ctx))
            }
            Operation::Load { tensor, corner, clamp, constant } => {
                let window = self.window(*tensor, corner);
                let outside = (*clamp, number(&mut self.emit, *constant));
                self.emit.value(|ctx| TileLoadOp::new(ctx, tile, &window, outside, None))
            }
            Operation::Gather { tensor, corner, table } => {
                let window = self.window(*tensor, corner);
                let outside = (ClampMode::Constant, number(&mut self.emit, 0));
                let table = Some(RowTable {
                    ptr: self.parameters[1 + 7 * table],
                    len: self.emit.index(self.program.tensors[*table].len() as u64),
                    entry: TableEntry { scalar: Scalar::I32, is_signed: true },
                });
                self.emit.value(|ctx| TileLoadOp::new(ctx, tile, &window, outside, table))
            }
            Operation::Transpose(operand) => {
                let operand = self.tile(operand);
                self.emit.value(|ctx| TileTransposeOp::new(ctx, operand))
            }
            Operation::Slice(operand, corner) => {
                let operand = self.tile(operand);
                let corner = corner.each_ref().map(|at| self.index(at));
                self.emit.value(|ctx| TileSliceOp::new(ctx, tile, operand, corner))
            }
            Operation::Dot(operands) => {
                let product = operands[1].0.element.product();
                let operands = operands.each_ref().map(|operand| self.tile(operand));
                self.emit.value(|ctx| TileDotOp::new(ctx, product, false, operands))
            }
            Operation::Map(operands, formula) => {
                let operands = operands.iter().map(|operand| self.tile(operand)).collect();
                let captured = self.index(&formula.captured);
                map(&mut self.emit, tile, operands, formula, captured)
            }
            Operation::Sum(operand) => self.reduce(tile, operand, Add),
            Operation::Maximum(operand) => self.reduce(tile, operand, SMax),
            Operation::Spread(operand) => {
                let operand = self.tile(operand);
                let value = self.emit.value(|ctx| TileScalarOp::new(ctx, operand));
                self.emit.value(|ctx| TileFillOp::new(ctx, tile, value))
            }
        }
    }

    fn reduce(&mut self, tile: TileType, operand: &Expression, kind: Binary) -> Value {
        let operand = self.tile(operand);
        let emit = &mut self.emit;
        let given = emit.values(|ctx| TileEnterOp::new(ctx, FormulaKind::Reduce, vec![operand]));
        let [a, b] = [given[3], given[4]].map(|element| to_integer(emit, element));
        let value = emit.binary(kind, a, b);
        let value = from_integer(emit, value, tile.element);
        emit.value(|ctx| TileLeaveOp::new(ctx, tile, given[0], value))
    }
}

fn map(
    emit: &mut Emitter,
    tile: TileType,
    operands: Vec<Value>,
    formula: &Formula,
    captured: Value,
) -> Value {
    let given = emit.values(|ctx| TileEnterOp::new(ctx, FormulaKind::Map, operands));
    let mut mixed = emit.cast(Cast::Unsigned, captured, Scalar::I32);
    for (axis, &at) in given[1..3].iter().enumerate() {
        if formula.has_check {
            let is_inside = emit.compare_with(Comparison::ULt, at, tile.shape()[axis] as u64);
            emit.check(is_inside, "a closure has run outside its tile", &[]);
        }
        let at = emit.cast(Cast::Unsigned, at, Scalar::I32);
        let term = emit.binary_with(Mul, at, formula.weights[axis] as u64);
        mixed = emit.binary(Add, term, mixed);
    }
    for &element in &given[3..] {
        let element = to_integer(emit, element);
        mixed = emit.binary_with(Mul, mixed, 3);
        mixed = emit.binary(Add, mixed, element);
    }
    if formula.has_branch {
        let is_negative = emit.compare_with(Comparison::SLt, mixed, 0);
        let types = vec![Scalar::I32.get(emit.ctx)];
        mixed = emit.if_else(is_negative, types, |emit, is_negative| {
            vec![if is_negative { emit.binary_with(SDiv, mixed, 3) } else { mixed }]
        })[0];
    }
    let small = emit.binary_with(SRem, mixed, SMALL as u64);
    let value = from_integer(emit, small, tile.element);
    emit.value(|ctx| TileLeaveOp::new(ctx, tile, given[0], value))
}

fn to_integer(emit: &mut Emitter, element: Value) -> Value {
    if Scalar::expect(emit.ctx, element).is_integer() {
        return emit.cast(Cast::Signed, element, Scalar::I32);
    }
    let single = emit.cast(Cast::Float, element, Scalar::F32);
    emit.cast(Cast::FloatToSigned, single, Scalar::I32)
}

fn from_integer(emit: &mut Emitter, number: Value, element: Scalar) -> Value {
    if element.is_integer() {
        return emit.cast(Cast::Signed, number, element);
    }
    let single = emit.cast(Cast::SignedToFloat, number, Scalar::F32);
    emit.cast(Cast::Float, single, element)
}
