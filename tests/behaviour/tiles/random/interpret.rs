//! What a program must leave in its buffers, computed on the host.

use warpweft::ir::{ClampMode, StoreMode};

use super::program::*;
use crate::samples::table;

pub fn run(program: &Program, buffers: &mut [Vec<i32>]) {
    let variables = vec![Vec::new(); program.variables.len()];
    let mut state = State { program, buffers, variables, counters: Vec::new() };
    for part in 0..program.parts {
        state.counters = vec![part as i64];
        state.execute(&program.body);
    }
}

struct State<'a> {
    program: &'a Program,
    buffers: &'a mut [Vec<i32>],
    variables: Vec<Vec<i32>>,
    counters: Vec<i64>,
}

impl State<'_> {
    fn index(&self, Index(constant, steps): &Index) -> i64 {
        constant + steps.iter().zip(&self.counters).map(|(step, at)| step * at).sum::<i64>()
    }

    /// Gives whether the innermost loop goes on.
    fn execute(&mut self, statements: &[Statement]) -> bool {
        statements.iter().all(|statement| {
            match statement {
                Statement::Assign(variable, tile) => self.variables[*variable] = self.tile(tile),
                Statement::Store { tensor, corner, mode, tile } => {
                    self.store(*tensor, corner, *mode, tile);
                }
                Statement::Loop(count, body) => {
                    (0..self.index(count)).all(|counter| {
                        self.counters.push(counter);
                        let goes_on = self.execute(body);
                        self.counters.pop();
                        goes_on
                    });
                }
                Statement::If(test, body) => {
                    return self.index(test) % 2 != 0 || self.execute(body);
                }
                Statement::Break => return false,
            }
            true
        })
    }

    fn store(&mut self, tensor: usize, corner: &[Index; 3], mode: StoreMode, tile: &Expression) {
        let columns = tile.0.shape[1];
        for (number, value) in self.tile(tile).into_iter().enumerate() {
            let offset = [(number / columns) as i64, (number % columns) as i64];
            if let Some(at) = self.position(tensor, corner, offset, ClampMode::Constant) {
                let old = &mut self.buffers[tensor][at];
                *old = if mode == StoreMode::Add { *old + value } else { value };
            }
        }
    }

    fn position(
        &self,
        tensor: usize,
        corner: &[Index; 3],
        [row, column]: [i64; 2],
        clamp: ClampMode,
    ) -> Option<usize> {
        let tensor = &self.program.tensors[tensor];
        let [matrix, row, column] = [0, 1, 2].map(|axis| {
            let at = self.index(&corner[axis]) + [0, row, column][axis];
            let size = tensor.shape[axis] as i64;
            let period = (2 * size - 2).max(1);
            let inside = match clamp {
                ClampMode::Edge => at.clamp(0, size - 1),
                ClampMode::Repeat => at.rem_euclid(size),
                ClampMode::Mirror => at.rem_euclid(period).min((-at).rem_euclid(period)),
                ClampMode::None | ClampMode::Constant => at,
            };
            (0..size).contains(&inside).then_some(inside as usize)
        });
        Some(tensor.position([matrix?, row?, column?]))
    }

    /// The element of a tile at each row and column, with broadcasting.
    fn elements(&self, expression: &Expression) -> impl Fn(usize, usize) -> i32 + use<> {
        let [rows, columns] = expression.0.shape;
        let tile = self.tile(expression);
        move |row, column| tile[row % rows * columns + column % columns]
    }

    fn tile(&self, Expression(ty, operation): &Expression) -> Vec<i32> {
        let each = |element: &dyn Fn(usize, usize) -> i32| table(ty.shape[0], ty.shape[1], element);
        let reduce = |operand: &Expression, combine: fn(i32, i32) -> i32| {
            let x = self.elements(operand);
            let [rows, columns] = [0, 1].map(|axis| operand.0.shape[axis] / ty.shape[axis]);
            each(&|i, j| {
                let group = table(rows, columns, |row, column| x(i + row, j + column));
                group.into_iter().reduce(combine).unwrap()
            })
        };
        match &**operation {
            Operation::Fill(value) => each(&|_, _| *value),
            Operation::Variable(variable) => self.variables[*variable].clone(),
            Operation::Load { tensor, corner, clamp, constant } => each(&|i, j| {
                let at = self.position(*tensor, corner, [i as i64, j as i64], *clamp);
                at.map_or(*constant, |at| self.buffers[*tensor][at])
            }),
            Operation::Gather { tensor, corner, table } => each(&|i, j| {
                let at = self.buffers[*table].get(i).and_then(|&row| {
                    self.position(*tensor, corner, [row.into(), j as i64], ClampMode::Constant)
                });
                at.map_or(0, |at| self.buffers[*tensor][at])
            }),
            Operation::Transpose(operand) => {
                let x = self.elements(operand);
                each(&|i, j| x(j, i))
            }
            Operation::Slice(operand, corner) => {
                let x = self.elements(operand);
                let [top, left] = corner.each_ref().map(|at| self.index(at) as usize);
                each(&|i, j| x(top + i, left + j))
            }
            Operation::Dot(operands) => {
                let [sum, a, b] = operands.each_ref().map(|operand| self.elements(operand));
                let depth = operands[1].0.shape[1];
                each(&|i, j| sum(i, j) + (0..depth).map(|k| a(i, k) * b(k, j)).sum::<i32>())
            }
            Operation::Map(operands, formula) => {
                let operands = Vec::from_iter(operands.iter().map(|tile| self.elements(tile)));
                let captured = self.index(&formula.captured) as i32;
                each(&|i, j| {
                    let start = formula.weights[0] * i as i32 + formula.weights[1] * j as i32;
                    let mixed = operands.iter().fold(start + captured, |sum, x| 3 * sum + x(i, j));
                    (if formula.has_branch && mixed < 0 { mixed / 3 } else { mixed }) % SMALL
                })
            }
            Operation::Sum(operand) => reduce(operand, |a, b| a + b),
            Operation::Maximum(operand) => reduce(operand, i32::max),
            Operation::Spread(operand) => each(&self.elements(operand)),
        }
    }
}
