//! `StoreTensorOp` and `SliceOp`, built by hand, against vectors from the Khronos formula and NumPy.

use serde_json::Value as Json;
use warpweft::ir::{base::*, *};

fn numbers(json: &Json) -> Vec<i64> {
    json.as_array().unwrap().iter().map(|number| number.as_i64().unwrap()).collect()
}

fn constants(emit: &mut Emitter, json: &Json) -> Vec<Value> {
    numbers(json).into_iter().map(|number| emit.index(number as u64)).collect()
}

fn layout(emit: &mut Emitter, vector: &Json) -> Value {
    let clamp = match vector["clamp"].as_str().unwrap() {
        "constant" => ClampMode::Constant,
        "edge" => ClampMode::Edge,
        "repeat" => ClampMode::Repeat,
        "mirror" => ClampMode::Mirror,
        other => panic!("unknown clamp mode {other}"),
    };
    let (shape, strides) = (constants(emit, &vector["shape"]), constants(emit, &vector["strides"]));
    let whole = emit.value(|ctx| CreateLayoutOp::new(ctx, shape, Some(strides), clamp));
    vector["slices"].as_array().unwrap().iter().fold(whole, |layout, slice| {
        let (offsets, shape) =
            (constants(emit, &slice["offsets"]), constants(emit, &slice["shape"]));
        emit.value(|ctx| SliceOp::new(ctx, layout, offsets, shape))
    })
}

/// A matrix whose elements are 1, 2, 3 and so on, in row-major order.
fn counting_matrix(emit: &mut Emitter, rows: usize, columns: usize) -> Value {
    let ty = MatrixType::get(
        emit.ctx,
        Scalar::F32,
        rows,
        columns,
        MatrixRole::Accumulator,
        SyncScope::Warp,
    );
    let layout = *ty.deref(emit.ctx);
    let storage = emit
        .allocate(AddressSpace::Local, Extent { size: 4 * layout.registers() as u64, align: 4 });
    let lane = emit.builtin(Builtin::LaneId);
    let (row, pair) =
        (emit.binary_with(Binary::UDiv, lane, 4), emit.binary_with(Binary::URem, lane, 4));
    let (row, column) = (
        emit.binary_with(Binary::Mul, row, columns as u64),
        emit.binary_with(Binary::Mul, pair, 2),
    );
    let corner = emit.binary(Binary::Add, row, column);
    for (down, across) in
        (0..rows / 8).flat_map(|down| (0..columns / 8).map(move |across| (down, across)))
    {
        for second in 0..2 {
            let number = emit.binary_with(
                Binary::Add,
                corner,
                (8 * (down * columns + across) + second + 1) as u64,
            );
            let value = emit.cast(Cast::UnsignedToFloat, number, Scalar::F32);
            let ptr =
                emit.offset_by(storage, 4 * (2 * layout.block_index(down, across) + second) as u64);
            emit.store(ptr, value);
        }
    }
    emit.pointer_to(storage, ty.into())
}

#[test]
fn stores_match_the_vectors() {
    let gpu = crate::gpu();
    for line in include_str!("data/tensor_addressing.jsonl").lines() {
        let vector: Json = serde_json::from_str(line).unwrap();
        let [rows, columns, len] =
            ["rows", "cols", "buffer_len"].map(|key| vector[key].as_u64().unwrap() as usize);
        let ctx = &mut Context::new();
        let kernel = KernelOp::new(
            ctx,
            "store",
            [32, 1, 1],
            vec![AddressSpace::Global.pointer(ctx), Scalar::I64.get(ctx)],
        );
        let parameters = arguments(ctx, kernel.entry(ctx));
        let emit = &mut Emitter::new(ctx, kernel);
        let buffer =
            emit.value(|ctx| CreateBufferOp::new(ctx, Scalar::F32, parameters[0], parameters[1]));
        let (matrix, layout) = (counting_matrix(emit, rows, columns), layout(emit, &vector));
        let view = vector.get("view_permutation").map(|permutation| {
            let shape = vector.get("view_shape").map(|shape| constants(emit, shape));
            let permutation = numbers(permutation).into_iter().map(|axis| axis as usize).collect();
            emit.value(|ctx| CreateViewOp::new(ctx, shape, permutation))
        });
        emit.insert(|ctx| StoreTensorOp::new(ctx, buffer, matrix, layout, view));
        emit.insert(ReturnOp::new);

        let out = gpu.zeros::<f32>(len).unwrap();
        // SAFETY: the kernel's one access to the buffer is the tensor op, which checks its length.
        unsafe { gpu.launch_ir(1, ctx, kernel, |parameters| parameters.slice(&out)) }.unwrap();
        let mut expected = vec![0.0; len];
        for (number, index) in (1..).zip(numbers(&vector["store"])).filter(|(_, index)| *index >= 0)
        {
            expected[index as usize] = number as f32;
        }
        assert_eq!(out.to_vec().unwrap(), expected, "{}", &line[..line.find("\"load\"").unwrap()]);
    }
}
