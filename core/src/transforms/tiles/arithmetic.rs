//! Shorthands for the index arithmetic that lowering emits by the hundred.

use crate::ir::{Binary::*, base::*, *};

pub const WARP: usize = WARP_SIZE as usize;
pub const WARPGROUP: usize = WARPGROUP_SIZE as usize;

/// The bytes of the widest access, which is also the unit of the swizzle.
pub const CHUNK: usize = WIDEST_ACCESS as usize;

pub fn size_of_element(element: Scalar) -> usize {
    element.bytes() as usize
}

/// The greatest power of two that divides `number`, up to `limit`, which is one itself.
pub fn power_dividing(number: usize, limit: usize) -> usize {
    1 << (number | limit).trailing_zeros()
}

/// The greatest divisor of `number` that is at most `limit`.
pub fn divisor_up_to(number: usize, limit: usize) -> usize {
    (1..=number.min(limit)).rfind(|&divisor| number.is_multiple_of(divisor)).unwrap_or(1)
}

/// A mutable variable of the lowered kernel, which SSA construction later promotes.
#[derive(Clone, Copy)]
pub struct Variable {
    ptr: Value,
    ty: TypeHandle,
}

impl Variable {
    /// A variable that is set to `value` here.
    pub fn new(emit: &mut Emitter, value: Value) -> Self {
        let ptr = emit.allocate(AddressSpace::Local, Extent { size: 8, align: 8 });
        emit.store(ptr, value);
        Self { ptr, ty: value.get_type(emit.ctx) }
    }

    pub fn get(self, emit: &mut Emitter) -> Value {
        emit.load(self.ptr, self.ty)
    }

    pub fn set(self, emit: &mut Emitter, value: Value) {
        emit.store(self.ptr, value);
    }
}

/// Unsigned arithmetic with a constant on the right. Positions in a tile are `i32`s, and those in a
/// tensor `i64`s.
impl Emitter<'_> {
    pub(super) fn int(&mut self, number: usize) -> Value {
        self.constant(Scalar::I32, number as u64)
    }

    pub(super) fn plus(&mut self, value: Value, number: usize) -> Value {
        self.binary_with(Add, value, number as u64)
    }

    pub(super) fn times(&mut self, value: Value, number: usize) -> Value {
        self.binary_with(Mul, value, number as u64)
    }

    pub(super) fn over(&mut self, value: Value, number: usize) -> Value {
        if number.is_power_of_two() {
            return self.binary_with(UShr, value, number.ilog2().into());
        }
        self.binary_with(UDiv, value, number as u64)
    }

    pub(super) fn modulo(&mut self, value: Value, number: usize) -> Value {
        if number.is_power_of_two() {
            return self.binary_with(And, value, number as u64 - 1);
        }
        self.binary_with(URem, value, number as u64)
    }

    pub(super) fn below(&mut self, value: Value, number: usize) -> Value {
        self.compare_with(Comparison::ULt, value, number as u64)
    }

    pub(super) fn equals(&mut self, value: Value, number: usize) -> Value {
        self.compare_with(Comparison::Eq, value, number as u64)
    }

    pub(super) fn wide(&mut self, value: Value) -> Value {
        self.cast(Cast::Unsigned, value, Scalar::I64)
    }

    pub(super) fn narrow(&mut self, value: Value) -> Value {
        self.cast(Cast::Unsigned, value, Scalar::I32)
    }

    /// `value` if `condition` holds, and otherwise zero.
    pub(super) fn zero_unless(&mut self, condition: Value, value: Value) -> Value {
        let zero = self.constant(Scalar::expect(self.ctx, value), 0);
        self.select(condition, value, zero)
    }

    /// The address `index` times `bytes` past `ptr`, for an `i32` index.
    pub(super) fn indexed(&mut self, ptr: Value, index: Value, bytes: usize) -> Value {
        let offset = self.times(index, bytes);
        let offset = self.wide(offset);
        self.offset(ptr, offset)
    }

    /// What `compute` gives if `condition` holds, and `otherwise` if not.
    pub(super) fn guarded(
        &mut self,
        condition: Value,
        otherwise: &[Value],
        mut compute: impl FnMut(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        let types = otherwise.iter().map(|value| value.get_type(self.ctx)).collect();
        self.if_else(
            condition,
            types,
            |emit, holds| {
                if holds { compute(emit) } else { otherwise.to_vec() }
            },
        )
    }

    /// A rolled loop that runs `body` with each `i32` in `0..count`.
    pub(super) fn repeat(&mut self, count: usize, body: impl FnOnce(&mut Self, Value)) {
        if count == 1 {
            let zero = self.int(0);
            return body(self, zero);
        }
        self.counted_loop(count as u64, |emit, counter| {
            let counter = emit.narrow(counter);
            body(emit, counter);
        });
    }

    /// A [`repeat`](Self::repeat) whose `body` makes new values from the last iteration's.
    pub(super) fn fold_steps(
        &mut self,
        count: usize,
        first: &[Value],
        body: impl FnOnce(&mut Self, Value, Vec<Value>) -> Vec<Value>,
    ) -> Vec<Value> {
        let variables = Vec::from_iter(first.iter().map(|&value| Variable::new(self, value)));
        let read =
            |emit: &mut Self| Vec::from_iter(variables.iter().map(|variable| variable.get(emit)));
        self.repeat(count, |emit, step| {
            let old = read(emit);
            for (variable, new) in variables.iter().zip(body(emit, step, old)) {
                variable.set(emit, new);
            }
        });
        read(self)
    }

    pub(super) fn is_true(&self, condition: Value) -> bool {
        constant_bits(self.ctx, condition) == Some(1)
    }
}
