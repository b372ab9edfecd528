//! Tensor ops, as arithmetic and plain accesses. Each layout, view and buffer falls apart into the
//! values that it is made of, and the ops that made it are left dead.

use warpweft_core::{
    ir::{Binary::*, Comparison::*, base::*, declare::OpExt, *},
    passes::graph::Order,
};

use super::{addressing::Layout, matrices};

pub fn expand(emit: &mut Emitter) {
    let blocks = Order::new(emit.ctx, emit.kernel()).blocks;
    let mut expander = Expander { emit, components: HMap::new() };
    for &block in &blocks {
        let ctx = &*expander.emit.ctx;
        for argument in arguments(ctx, block) {
            let Some(types) = component_types(ctx, argument) else { continue };
            let positions: Vec<_> =
                types.into_iter().map(|ty| BasicBlock::push_argument(block, ctx, ty)).collect();
            let components = positions.into_iter().map(|at| block.deref(ctx).get_argument(at));
            expander.components.insert(argument, components.collect());
        }
    }
    let ops: Vec<_> =
        blocks.into_iter().flat_map(|block| ops_of(expander.emit.ctx, block)).collect();
    ops.into_iter().for_each(|op| expander.expand(op));
}

fn component_types(ctx: &Context, value: Value) -> Option<Vec<TypeHandle>> {
    let mut types = vec![Scalar::I64.get(ctx); component_count(ctx, value.get_type(ctx))?];
    if type_as::<BufferType>(ctx, value).is_some() {
        types[0] = AddressSpace::Generic.pointer(ctx);
    }
    Some(types)
}

/// A buffer's parts.
#[derive(Clone, Copy)]
struct Buffer {
    element: Scalar,
    ptr: Value,
}

struct Expander<'e, 'c> {
    emit: &'e mut Emitter<'c>,
    components: HMap<Value, Vec<Value>>,
}

impl Expander<'_, '_> {
    fn layout(&self, value: Value) -> Layout {
        Layout::from_components(layout_of(self.emit.ctx, value), &self.components[&value])
    }

    /// A buffer and a layout, checked to fit.
    fn tensor(&mut self, buffer: Value, layout: Value) -> (Buffer, Layout) {
        let (layout, parts) = (self.layout(layout), &self.components[&buffer]);
        layout.check_fits(self.emit, parts[1]);
        let ty: BufferType =
            type_as(self.emit.ctx, buffer).expect("a verified op's operand is a buffer");
        (Buffer { element: ty.element, ptr: parts[0] }, layout)
    }

    fn expand(&mut self, op: Ptr<Operation>) {
        let (operands, results) = (operands(self.emit.ctx, op), results(self.emit.ctx, op));
        let result_types =
            results.first().and_then(|&result| component_types(self.emit.ctx, result));
        if result_types.is_none()
            && !operands.iter().any(|operand| self.components.contains_key(operand))
        {
            return;
        }
        self.emit.before(op);
        let object = Operation::get_op_dyn(op, self.emit.ctx);
        if let Some(types) = result_types {
            if let Some(components) = self.components_of(&*object, &operands, types) {
                self.components.insert(results[0], components);
            }
        } else if object.is::<JumpOp>() {
            for component in
                operands.iter().filter_map(|operand| self.components.get(operand)).flatten()
            {
                Operation::push_operand(op, self.emit.ctx, *component);
            }
        } else if let Some(replacements) = self.consume(&*object, &operands) {
            self.emit.replace(op, &replacements);
        }
    }

    /// The components of the result of `op`. Instruction selection refuses an op that this leaves.
    fn components_of(
        &mut self,
        op: &dyn Op,
        operands: &[Value],
        types: Vec<TypeHandle>,
    ) -> Option<Vec<Value>> {
        let result = op.result(self.emit.ctx);
        Some(if op.is::<CreateBufferOp>() {
            vec![self.emit.pointer_cast(operands[0], AddressSpace::Generic, None), operands[1]]
        } else if op.is::<CreateLayoutOp>() {
            let ty = layout_of(self.emit.ctx, result);
            let (shape, strides) = operands.split_at(ty.rank);
            Layout::new(self.emit, ty.clamp, shape, strides).into_components()
        } else if let Some(slice) = op.downcast_ref::<SliceOp>() {
            let (layout, window) = (self.layout(operands[0]), slice.shape(self.emit.ctx));
            let offsets = layout.in_tensor(self.emit, &slice.offsets(self.emit.ctx));
            Layout { offsets, window, ..layout }.into_components()
        } else if op.is::<SetClampOp>() {
            self.components[&operands[0]].clone()
        } else if op.is::<CreateViewOp>() {
            operands.to_vec()
        } else if op.is::<UndefinedOp>() {
            types.into_iter().map(|ty| self.emit.undefined(ty)).collect()
        } else if op.is::<SelectOp>() {
            let choices = self.components[&operands[1]].iter().zip(&self.components[&operands[2]]);
            choices.map(|(&a, &b)| self.emit.select(operands[0], a, b)).collect()
        } else if op.is::<LoadOp>() {
            let load = |(position, ty): (u64, _)| {
                let ptr = self.emit.offset_by(operands[0], 8 * position);
                self.emit.load(ptr, ty)
            };
            (0u64..).zip(types).map(load).collect()
        } else {
            return None;
        })
    }

    /// Emits what `op` does with a layout, view or buffer, and gives its results.
    fn consume(&mut self, op: &dyn Op, operands: &[Value]) -> Option<Vec<Value>> {
        if let Some(query) = op.downcast_ref::<QueryLayoutOp>() {
            let layout = self.layout(operands[0]);
            return Some(match query.part(self.emit.ctx) {
                LayoutPart::Shape => layout.shape,
                LayoutPart::Stride => layout.strides,
                LayoutPart::Offset => layout.offsets,
                LayoutPart::Window => layout.window,
            });
        } else if op.is::<LoadElementOp>() {
            let (buffer, layout) = self.tensor(operands[0], operands[1]);
            return Some(vec![load_element(
                self.emit,
                buffer,
                &layout,
                operands[2],
                &operands[3..],
            )]);
        } else if op.is::<CheckFitsOp>() {
            self.tensor(operands[0], operands[1]);
        } else if op.is::<StoreOp>() {
            for (position, &component) in (0..).zip(&self.components[&operands[1]]) {
                let ptr = self.emit.offset_by(operands[0], 8 * position);
                self.emit.store(ptr, component);
            }
        } else {
            let view = op.downcast_ref::<StoreTensorOp>()?.view(self.emit.ctx);
            let (buffer, layout) = self.tensor(operands[0], operands[2]);
            let view_type = view.and_then(|view| type_as::<ViewType>(self.emit.ctx, view));
            let view = view_type.as_ref().zip(view.map(|view| &self.components[&view][..]));
            store_matrix(self.emit, buffer, operands[1], &layout, view);
        }
        Some(Vec::new())
    }
}

impl Buffer {
    fn address(self, emit: &mut Emitter, position: Value) -> Value {
        emit.element(self.ptr, position, self.element.bytes())
    }
}

fn load_element(
    emit: &mut Emitter,
    buffer: Buffer,
    layout: &Layout,
    constant: Value,
    coordinates: &[Value],
) -> Value {
    let mut coordinates = layout.in_tensor(emit, coordinates);
    let inside = match layout.clamp {
        ClampMode::None | ClampMode::Constant => layout.contains(emit, &coordinates),
        ClampMode::Edge | ClampMode::Repeat | ClampMode::Mirror => {
            coordinates = layout.clamped(emit, &coordinates);
            emit.bool(true)
        }
    };
    let ty = buffer.element.get(emit.ctx);
    let arm = |emit: &mut Emitter, inside: bool| {
        if !inside {
            return vec![constant];
        }
        let position = layout.position(emit, &coordinates);
        let ptr = buffer.address(emit, position);
        vec![emit.load(ptr, ty)]
    };
    emit.if_else(inside, vec![ty], arm)[0]
}

fn store_matrix(
    emit: &mut Emitter,
    buffer: Buffer,
    matrix: Value,
    layout: &Layout,
    view: Option<(&ViewType, &[Value])>,
) {
    let (ty, registers) = (matrix_at(emit.ctx, matrix), matrices::read_registers(emit, matrix));
    let lane = emit.builtin(Builtin::LaneId);
    let pair = emit.binary_with(URem, lane, 4);
    // The row and first column of this lane's pair in each block.
    let corner = [emit.binary_with(UDiv, lane, 4), emit.binary_with(Mul, pair, 2)];
    let is_plain = match view.is_none() && ty.role != MatrixRole::B && layout.shape.len() >= 2 {
        true => is_aligned_interior(emit, buffer, ty, layout),
        false => emit.bool(false),
    };
    emit.if_else(is_plain, vec![], |emit, is_plain| {
        match is_plain {
            true => store_pairs(emit, buffer, (ty, &registers), layout, corner),
            false => store_elements(emit, buffer, (ty, &registers), layout, view, corner),
        }
        vec![]
    });
}

/// Whether the window has the matrix's shape, is inside the tensor, and has aligned, contiguous rows.
fn is_aligned_interior(
    emit: &mut Emitter,
    buffer: Buffer,
    ty: MatrixType,
    layout: &Layout,
) -> Value {
    let rank = layout.shape.len();
    let shape = std::iter::repeat_n(1, rank - 2).chain([ty.rows as u64, ty.columns as u64]);
    let mut conditions = vec![emit.compare_with(Eq, layout.strides[rank - 1], 1)];
    for (axis, size) in shape.enumerate() {
        let (offset, extent) = (layout.offsets[axis], layout.shape[axis]);
        let (room, size) = (emit.binary(Sub, extent, offset), emit.index(size));
        conditions.extend([
            emit.compare(Eq, layout.window[axis], size),
            emit.compare(ULt, offset, extent),
            emit.compare(ULe, size, room),
        ]);
    }
    let position = layout.position(emit, &layout.offsets);
    let first = buffer.address(emit, position);
    let address = emit.value(|ctx| AddressOp::new(ctx, first));
    let pitch = emit.binary_with(Mul, layout.strides[rank - 2], ty.element.bytes());
    let either = emit.binary(Or, address, pitch);
    let misalignment = emit.binary_with(URem, either, 2 * ty.element.bytes());
    conditions.push(emit.compare_with(Eq, misalignment, 0));
    emit.all(&conditions)
}

/// The usual case: a store for each pair of elements, with no test and no division.
fn store_pairs(
    emit: &mut Emitter,
    buffer: Buffer,
    (ty, registers): (MatrixType, &[Value]),
    layout: &Layout,
    corner: [Value; 2],
) {
    let rank = layout.shape.len();
    let coordinates = [vec![emit.index(0); rank - 2], corner.to_vec()].concat();
    let coordinates = layout.in_tensor(emit, &coordinates);
    let position = layout.position(emit, &coordinates);
    let mut row = buffer.address(emit, position);
    let block_pitch = emit.binary_with(Mul, layout.strides[rank - 2], 8 * ty.element.bytes());
    for block_row in 0..ty.rows / 8 {
        for block_column in 0..ty.columns / 8 {
            let block = ty.block_index(block_row, block_column);
            let pair = match ty.element {
                Scalar::F32 => matrices::pack(emit, &registers[2 * block..][..2]),
                _ => registers[block],
            };
            let ptr = emit.offset_by(row, 8 * block_column as u64 * ty.element.bytes());
            emit.store(ptr, pair);
        }
        row = emit.offset(row, block_pitch);
    }
}

/// The general rule. It is a loop over a copy in local memory, which keeps the code small.
fn store_elements(
    emit: &mut Emitter,
    buffer: Buffer,
    (ty, registers): (MatrixType, &[Value]),
    layout: &Layout,
    view: Option<(&ViewType, &[Value])>,
    corner: [Value; 2],
) {
    let copy =
        emit.allocate(AddressSpace::Local, Extent { size: 4 * registers.len() as u64, align: 16 });
    matrices::write_registers(emit, copy, registers);
    emit.counted_loop(ty.elements_per_thread() as u64, |emit, element| {
        // This inverts `MatrixType::block_index`.
        let (second, lower) =
            (emit.binary_with(And, element, 1), emit.binary_with(And, element, 2));
        let (tile, per_row) = (emit.binary_with(UDiv, element, 4), ty.columns as u64 / 8);
        let (tile_row, tile_column) =
            (emit.binary_with(UDiv, tile, per_row), emit.binary_with(URem, tile, per_row));
        let (line, along) = (corner[0], emit.binary(Add, corner[1], second));
        let (row, column) = if ty.role == MatrixRole::B { (along, line) } else { (line, along) };
        let columns = ty.columns as u64;
        let terms =
            [(tile_row, 16 * columns), (lower, 4 * columns), (row, columns), (tile_column, 8)];
        let number = terms.into_iter().fold(column, |sum, (count, weight)| {
            let term = emit.binary_with(Mul, count, weight);
            emit.binary(Add, sum, term)
        });

        let coordinates = layout.through_view(emit, view, number);
        let coordinates = layout.in_tensor(emit, &coordinates);
        let inside = layout.contains(emit, &coordinates);
        emit.if_else(inside, vec![], |emit, inside| {
            if inside {
                let source = emit.element(copy, element, ty.element.bytes());
                let value = emit.load(source, ty.element.get(emit.ctx));
                let position = layout.position(emit, &coordinates);
                let target = buffer.address(emit, position);
                emit.store(target, value);
            }
            vec![]
        });
    });
}
