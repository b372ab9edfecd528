//! Matrix ops, as work on each thread's registers.

use warpweft_core::ir::{base::*, *};

pub fn expand(emit: &mut Emitter) {
    for op in emit.kernel().ops(emit.ctx) {
        let object = Operation::get_op_dyn(op, emit.ctx);
        if let Some(fill) = object.downcast_ref::<FillOp>() {
            emit.before(op);
            let (target, value) = (fill.matrix(emit.ctx), fill.value(emit.ctx));
            let count = matrix_at(emit.ctx, target).elements_per_thread();
            write_elements(emit, target, &vec![value; count]);
        } else if let Some(cast) = object.downcast_ref::<MatrixCastOp>() {
            emit.before(op);
            let (target, source) = (cast.target(emit.ctx), cast.source(emit.ctx));
            let to = matrix_at(emit.ctx, target).element;
            let elements: Vec<_> = (read_elements(emit, source).into_iter())
                .map(|element| {
                    let single = emit.cast(Cast::Float, element, Scalar::F32);
                    emit.cast(Cast::Float, single, to)
                })
                .collect();
            write_elements(emit, target, &elements);
        } else if let Some(product) = object.downcast_ref::<MultiplyAccumulateOp>() {
            emit.before(op);
            multiply_accumulate(emit, *product);
        } else if let Some(load) = object.downcast_ref::<LdMatrixOp>() {
            emit.before(op);
            load_into_registers(emit, *load);
        } else {
            continue;
        }
        emit.replace(op, &[]);
    }
}

pub fn read_registers(emit: &mut Emitter, matrix: Value) -> Vec<Value> {
    let ty = matrix_at(emit.ctx, matrix);
    let register_type = ty.register_type().get(emit.ctx);
    (0..ty.registers() as u64)
        .map(|register| {
            let ptr = emit.offset_by(matrix, 4 * register);
            emit.load(ptr, register_type)
        })
        .collect()
}

pub fn write_registers(emit: &mut Emitter, target: Value, registers: &[Value]) {
    for (register, &value) in (0..).zip(registers) {
        let ptr = emit.offset_by(target, 4 * register);
        emit.store(ptr, value);
    }
}

/// Two floats side by side, in an integer of twice the width.
pub fn pack(emit: &mut Emitter, pair: &[Value]) -> Value {
    let ty = Scalar::expect(emit.ctx, pair[0]);
    let wide = if ty == Scalar::F32 { Scalar::I64 } else { Scalar::I32 };
    let [low, high] = [pair[0], pair[1]].map(|value| {
        let bits = emit.cast(Cast::Bits, value, ty.as_integer());
        emit.cast(Cast::Unsigned, bits, wide)
    });
    let high = emit.binary_with(Binary::Shl, high, ty.bits().into());
    emit.binary(Binary::Or, low, high)
}

fn read_elements(emit: &mut Emitter, matrix: Value) -> Vec<Value> {
    let (element, registers) = (matrix_at(emit.ctx, matrix).element, read_registers(emit, matrix));
    if element == Scalar::F32 {
        return registers;
    }
    let halves = registers.into_iter().flat_map(|register| [(register, 0), (register, 16)]);
    halves
        .map(|(register, shift)| {
            let shifted = emit.binary_with(Binary::UShr, register, shift);
            let bits = emit.cast(Cast::Unsigned, shifted, Scalar::I16);
            emit.cast(Cast::Bits, bits, element)
        })
        .collect()
}

fn write_elements(emit: &mut Emitter, matrix: Value, elements: &[Value]) {
    let registers = match matrix_at(emit.ctx, matrix).element {
        Scalar::F32 => elements.to_vec(),
        _ => elements.chunks(2).map(|pair| pack(emit, pair)).collect(),
    };
    write_registers(emit, matrix, &registers);
}

fn multiply_accumulate(emit: &mut Emitter, op: MultiplyAccumulateOp) {
    let pointers = [op.accumulator(emit.ctx), op.a(emit.ctx), op.b(emit.ctx)];
    let [sum_type, a_type, b_type] = pointers.map(|ptr| matrix_at(emit.ctx, ptr));
    let [mut sum, a, b] = pointers.map(|ptr| read_registers(emit, ptr));
    // All three count 8×8 blocks.
    for k in (0..a_type.columns / 8).step_by(2) {
        for m in (0..sum_type.rows / 8).step_by(2) {
            for n in 0..sum_type.columns / 8 {
                let (a_at, b_at) = (a_type.block_index(m, k), b_type.block_index(k, n));
                let sum = &mut sum[2 * sum_type.block_index(m, n)..][..4];
                let (a, b) =
                    (std::array::from_fn(|i| a[a_at + i]), std::array::from_fn(|i| b[b_at + i]));
                let old = std::array::from_fn(|i| sum[i]);
                let mma = emit.insert(|ctx| MmaOp::new(ctx, a_type.element, a, b, old));
                sum.copy_from_slice(&results(emit.ctx, mma.get_operation()));
            }
        }
    }
    write_registers(emit, pointers[0], &sum);
}

/// Makes the array that the op fills a candidate for registers, by storing to it separately.
fn load_into_registers(emit: &mut Emitter, op: LdMatrixOp) {
    let (row, factor) = (op.ptr(emit.ctx), op.factor(emit.ctx).0);
    let transpose = op.transpose(emit.ctx).clone();
    let load = emit.insert(|ctx| LdMatrixRegistersOp::new(ctx, row, factor, transpose));
    write_registers(emit, op.out_arr(emit.ctx), &results(emit.ctx, load.get_operation()));
}
