//! Makes up a program from a seed.
//!
//! The optimisations look for matmul's and attention's loops. So most programs have one of those,
//! with random operands and random statements mixed in, which make a pattern fail in many ways.

use fastrand::Rng;
use warpweft::ir::{ClampMode, StoreMode};

use super::program::{Element::*, *};

const ROWS: &[usize] = &[1, 7, 16, 24, 48, 64, 64, 64, 72, 128, 128];
const COLUMNS: &[usize] = &[1, 5, 8, 16, 24, 32, 32, 40, 64, 64, 100];
const DEPTHS: &[usize] = &[1, 8, 16, 20, 32, 32, 32, 64];

/// No loop has more iterations, and no program more parts.
const MAX_COUNT: i64 = 6;

pub fn generate(seed: u64, has_fp8: bool) -> Program {
    let mut rng = Rng::with_seed(seed);
    let cluster = if rng.u8(..4) == 0 { 2 } else { 1 };
    let program = Program {
        parts: cluster * rng.usize(1..=3 / cluster + 1),
        threads: rng.choice([32, 64, 96, 128, 128, 128, 128, 256, 256, 256]).unwrap(),
        cluster: cluster as u32,
        ..Program::default()
    };
    let mut generator =
        Generator { rng, program, has_fp8, depth: 0, visible: vec![], private: None };
    let mut body = match generator.rng.u8(..8) {
        0..4 => generator.matmul(),
        4..6 => generator.attention(),
        _ => generator.unstructured(),
    };
    for variable in generator.visible.clone() {
        body.push(generator.store(generator.variable(variable)));
    }
    Program { body, ..generator.program }
}

struct Generator {
    rng: Rng,
    program: Program,
    has_fp8: bool,
    /// The loops around what is being generated, apart from that over the parts.
    depth: usize,
    /// The variables that have a value.
    visible: Vec<usize>,
    /// A tensor that is both read and written, with a matrix for each part.
    private: Option<usize>,
}

fn small(element: Element, shape: [usize; 2]) -> Type {
    Type { element, shape, is_small: true }
}

fn expression(ty: Type, operation: Operation) -> Expression {
    Expression(ty, Box::new(operation))
}

fn constant(number: usize) -> Index {
    Index(number as i64, Vec::new())
}

impl Generator {
    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn factor(&mut self) -> Element {
        let element = self.pick(&[F16, F16, F16, Bf16, Bf16, Tf32, F32, F64, I8, E4M3]);
        if element == E4M3 && !self.has_fp8 { I8 } else { element }
    }

    fn variable(&self, variable: usize) -> Expression {
        expression(self.program.variables[variable], Operation::Variable(variable))
    }

    fn declare(&mut self, body: &mut Vec<Statement>, value: Expression) -> usize {
        let variable = self.program.variables.len();
        self.program.variables.push(value.0);
        self.visible.push(variable);
        body.push(Statement::Assign(variable, value));
        variable
    }

    fn declare_sum(&mut self, body: &mut Vec<Statement>, of: Element, shape: [usize; 2]) -> usize {
        let ty = Type { element: of.sum(), shape, is_small: false };
        let start = if self.one_in(4) { self.tile(ty, 1).1 } else { Box::new(Operation::Fill(0)) };
        self.declare(body, Expression(ty, start))
    }

    fn repeat(&mut self, body: impl FnOnce(&mut Self, &mut Vec<Statement>)) -> Statement {
        let count = match self.rng.u8(..4) {
            0 => Index(self.rng.i64(0..=2), vec![1]),
            _ => constant(self.rng.usize(..=MAX_COUNT as usize)),
        };
        let visible = self.visible.len();
        let mut statements = Vec::new();
        self.depth += 1;
        self.disturb(&mut statements);
        body(self, &mut statements);
        self.disturb(&mut statements);
        self.depth -= 1;
        self.visible.truncate(visible);
        Statement::Loop(count, statements)
    }

    fn disturb(&mut self, body: &mut Vec<Statement>) {
        if self.one_in(6) {
            body.push(self.statement());
        }
    }

    fn matmul(&mut self) -> Vec<Statement> {
        let element = self.factor();
        let [m, n, k] = [ROWS, COLUMNS, DEPTHS].map(|sizes| self.pick(sizes));
        let mut body = Vec::new();
        let sums = Vec::from_iter(
            (0..self.pick(&[1, 1, 1, 2])).map(|_| self.declare_sum(&mut body, element, [m, n])),
        );
        let main_loop = self.repeat(|this, body| {
            let a = this.operand(small(element, [m, k]));
            let a = this.declare(body, a);
            for &sum in &sums {
                let b = this.operand(small(element, [k, n]));
                body.push(this.add_product(sum, this.variable(a), b));
            }
        });
        body.push(main_loop);
        if self.one_in(2) {
            body.push(self.statement());
        }
        body
    }

    fn attention(&mut self) -> Vec<Statement> {
        let element = self.pick(&[F16, F16, Bf16, Tf32, I8, F32]);
        let [m, n, k] = [ROWS, DEPTHS, DEPTHS].map(|sizes| self.pick(sizes));
        let mut body = Vec::new();
        let q = self.operand(small(element, [m, k]));
        let q = self.declare(&mut body, q);
        let sum = self.declare_sum(&mut body, element, [m, k]);
        let main_loop = self.repeat(|this, body| {
            let scores = this.declare_sum(body, element, [m, n]);
            let keys = this.operand(small(element, [k, n]));
            body.push(this.add_product(scores, this.variable(q), keys));
            this.disturb(body);
            let scores = this.variable(scores);
            let ty = Type { shape: [m, 1], ..scores.0 };
            let peak = this.declare(body, expression(ty, Operation::Maximum(scores.clone())));
            let weights = this.map(small(element, [m, n]), vec![scores, this.variable(peak)]);
            let rescaled = vec![this.variable(sum), this.variable(peak)];
            body.push(Statement::Assign(sum, this.map(this.program.variables[sum], rescaled)));
            let values = this.operand(small(element, [n, k]));
            body.push(this.add_product(sum, weights, values));
        });
        body.push(main_loop);
        // A store of the queries would mostly keep them from being streamed.
        self.visible.retain(|&variable| variable != q);
        body
    }

    fn unstructured(&mut self) -> Vec<Statement> {
        let mut body = Vec::new();
        let shape = [self.pick(ROWS), self.pick(COLUMNS)];
        for _ in 0..self.rng.u8(1..=2) {
            let element = self.pick(&[F16, Bf16, F32, F32, F64, I8, I32]);
            let value = self.tile(Type { element, shape, is_small: element != element.sum() }, 2);
            self.declare(&mut body, value);
        }
        body.extend((0..self.rng.u8(1..=3)).map(|_| self.statement()));
        body
    }

    fn add_product(&self, sum: usize, a: Expression, b: Expression) -> Statement {
        let old = self.variable(sum);
        Statement::Assign(sum, expression(old.0, Operation::Dot([old, a, b])))
    }

    fn statement(&mut self) -> Statement {
        let variable = self.pick(&self.visible.clone());
        let ty = self.program.variables[variable];
        match self.rng.u8(..9) {
            0 if self.depth < 2 => self.repeat(|this, body| body.push(this.statement())),
            1 => Statement::If(self.mixture(), vec![self.statement()]),
            2 if self.depth > 0 => Statement::If(self.mixture(), vec![Statement::Break]),
            3 => self.store(self.variable(variable)),
            4 => {
                let tensor = self.private_tensor();
                let tile = self.tile(small(F16, ty.shape), 1);
                let corner = self.corner_in_part(tile.0);
                Statement::Store { tensor, corner, mode: StoreMode::Replace, tile }
            }
            _ => Statement::Assign(variable, self.tile(ty, 2)),
        }
    }

    /// A number that is made of the counters.
    fn mixture(&mut self) -> Index {
        Index(self.rng.i64(0..2), (0..=self.depth).map(|_| self.rng.i64(0..2)).collect())
    }

    fn store(&mut self, tile: Expression) -> Statement {
        let Type { element, shape: [rows, columns], .. } = tile.0;
        let shape = [self.program.parts, self.ragged(rows), self.ragged(columns)];
        let tensor = self.tensor(element, shape);
        let mut corner = self.corner_in_part(tile.0);
        let mut mode = if self.depth == 0 { StoreMode::Part } else { StoreMode::Replace };
        if element == element.sum() && self.one_in(5) {
            mode = StoreMode::Add;
            corner[0] = constant(0);
        }
        Statement::Store { tensor, corner, mode, tile }
    }

    fn private_tensor(&mut self) -> usize {
        if self.private.is_none() {
            self.private = Some(self.tensor(F16, [self.program.parts, 40, 48]));
        }
        self.private.unwrap()
    }

    fn corner_in_part(&mut self, ty: Type) -> [Index; 3] {
        [Index(0, vec![1]), Index(self.shift(ty), vec![]), Index(self.shift(ty), vec![])]
    }

    fn shift(&mut self, ty: Type) -> i64 {
        let chunk = 16 / ty.element.size() as i64;
        self.pick(&[0, 0, 0, 0, 0, 0, 0, 0, chunk, -chunk, 1, -3])
    }

    /// A size near `size`.
    fn ragged(&mut self, size: usize) -> usize {
        size.saturating_add_signed(self.pick(&[0, 0, 0, 16, -16, 3, -1, -7])).max(1)
    }

    fn tensor(&mut self, element: Element, shape: [usize; 3]) -> usize {
        let chunk = 16 / element.size();
        let along = if self.one_in(3) { 1 } else { 2 };
        let mut strides = [0; 3];
        strides[along] = if self.one_in(12) { 2 } else { 1 };
        let line = shape[along] * strides[along];
        strides[3 - along] = if self.one_in(4) { line | 1 } else { line.next_multiple_of(chunk) };
        strides[0] = shape[3 - along] * strides[3 - along];
        let offset = self.pick(&[0, 0, 0, 0, 0, chunk, 1, chunk + 1]);
        use Knowledge::*;
        let knowledge = self.pick(&[Constants, Constants, Constants, Parameters, RowsInMemory]);
        self.program.tensors.push(Tensor { element, shape, strides, offset, knowledge });
        self.program.tensors.len() - 1
    }

    /// A load from a new tensor, which goes along that as the counters grow.
    fn load(&mut self, ty: Type) -> Expression {
        let mut corner = [0, self.shift(ty), self.shift(ty)].map(|at| Index(at, Vec::new()));
        let mut shape = [1, ty.shape[0], ty.shape[1]];
        for counter in 0..=self.depth {
            let axis = self.rng.usize(..3);
            let step = [1, ty.shape[0], ty.shape[1]][axis];
            if !self.one_in(3) {
                corner[axis].1.resize(counter, 0);
                corner[axis].1.push(step as i64);
                shape[axis] += step * self.rng.usize(2..MAX_COUNT as usize);
            }
        }
        let shape = [shape[0], self.ragged(shape[1]), self.ragged(shape[2])];
        let tensor = self.tensor(ty.element, shape);
        if self.one_in(14) {
            let shape = [1, 1, self.ragged(ty.shape[0])];
            let knowledge = Knowledge::Constants;
            let table = Tensor { element: I32, shape, strides: [1; 3], offset: 0, knowledge };
            self.program.tensors.push(table);
            return expression(ty, Operation::Gather { tensor, corner, table: tensor + 1 });
        }
        use ClampMode::*;
        let clamp = if self.one_in(8) { self.pick(&[Edge, Repeat, Mirror]) } else { Constant };
        let constant = if clamp == Constant && self.one_in(8) { 2 } else { 0 };
        expression(ty, Operation::Load { tensor, corner, clamp, constant })
    }

    fn operand(&mut self, ty: Type) -> Expression {
        match self.rng.u8(..8) {
            0 => self.tile(ty, 1),
            1 | 2 => {
                let transposed = self.load(Type { shape: [ty.shape[1], ty.shape[0]], ..ty });
                expression(ty, Operation::Transpose(transposed))
            }
            _ => self.load(ty),
        }
    }

    fn map(&mut self, ty: Type, operands: Vec<Expression>) -> Expression {
        let formula = Formula {
            captured: self.mixture(),
            weights: [self.rng.i32(0..4), self.rng.i32(0..4)],
            has_branch: self.one_in(4),
            has_check: self.one_in(4),
        };
        expression(ty, Operation::Map(operands, formula))
    }

    /// Any tile of this type, from an expression that is up to `height` deep.
    fn tile(&mut self, ty: Type, height: usize) -> Expression {
        let Some(lower) = height.checked_sub(1) else { return self.leaf(ty) };
        let [rows, columns] = ty.shape;
        let with_shape = |shape| Type { shape, ..ty };
        let operation = match self.rng.u8(..9) {
            0 => Operation::Transpose(self.tile(with_shape([columns, rows]), lower)),
            1 => {
                let margins = [0; 2].map(|_| self.pick(&[0, 3, 8, 16]));
                let corner = margins.map(|margin| match margin {
                    3 => Index(0, vec![i64::from(self.program.parts <= 4)]),
                    _ => constant(self.pick(&[0, margin])),
                });
                let whole = with_shape([rows + margins[0], columns + margins[1]]);
                Operation::Slice(self.tile(whole, lower), corner)
            }
            2 if !ty.is_small => {
                let element = Some(self.factor()).filter(|element| element.sum() == ty.element);
                let element = element.unwrap_or(if ty.element == I32 { I8 } else { ty.element });
                let depth = self.pick(DEPTHS);
                let a = self.tile(small(element, [rows, depth]), lower);
                let b = self.tile(small(element, [depth, columns]), lower);
                Operation::Dot([self.leaf(ty), a, b])
            }
            3 if ty.element != E4M3 => Operation::Spread(self.reduction(with_shape([1, 1]), lower)),
            4.. if ty.element != E4M3 => {
                let operands = (0..self.rng.u8(..3)).map(|_| self.broadcast(ty.shape, lower));
                let operands = operands.collect();
                return self.map(ty, operands);
            }
            _ => return self.leaf(ty),
        };
        expression(ty, operation)
    }

    /// A tile, a row or a column that broadcasts to `shape`.
    fn broadcast(&mut self, shape: [usize; 2], height: usize) -> Expression {
        let fitting = self.visible.iter().map(|&variable| self.program.variables[variable]);
        let fitting = Vec::from_iter(fitting.filter(|ty| ty.shape == shape && ty.element != E4M3));
        let element = self.pick(&[F16, F32, F32, I8, I32, F64]);
        let mut ty = Type { element, shape, is_small: element != element.sum() };
        if !fitting.is_empty() && !self.one_in(3) {
            ty = self.pick(&fitting);
        }
        if self.one_in(2) {
            return self.tile(ty, height);
        }
        let whole = ty;
        ty.shape[self.rng.usize(..2)] = 1;
        if self.one_in(2) {
            return self.load(ty);
        }
        expression(ty, Operation::Maximum(self.tile(whole, height)))
    }

    fn reduction(&mut self, ty: Type, height: usize) -> Expression {
        let shape = [self.pick(ROWS), self.pick(COLUMNS)];
        let operand = self.tile(small(ty.element, shape), height);
        let operation = if ty.is_small { Operation::Maximum } else { Operation::Sum };
        expression(ty, operation(operand))
    }

    fn leaf(&mut self, ty: Type) -> Expression {
        let known = self.visible.iter().filter(|&&variable| self.program.variables[variable] == ty);
        match (known.copied().next_back(), self.rng.u8(..8)) {
            (Some(variable), 0..5) => self.variable(variable),
            (_, 0) => expression(ty, Operation::Fill(self.rng.i32(1 - SMALL..SMALL))),
            (_, 1 | 5) if ty.element == F16 => {
                let tensor = self.private_tensor();
                let corner = self.corner_in_part(ty);
                let clamp = ClampMode::Constant;
                expression(ty, Operation::Load { tensor, corner, clamp, constant: 0 })
            }
            _ => self.load(ty),
        }
    }
}
