//! Tensor ops, as arithmetic and plain accesses.
//!
//! It is scalar replacement: each layout, view and buffer falls apart into its *components*, which
//! are `i64`s and a pointer. A block that takes one gains an argument for each. Ops are visited in
//! reverse post-order, so an operand's components are known by then, and the ops that made the
//! whole values are left dead.

use warpweft_core::{
    analysis::cfg::ReversePostOrder,
    ir::{base::*, declare::OpExt, *},
};

use super::{
    layout::{Layout, View},
    tensor_access::{Buffer, Transfer, load_element, store_element},
};

/// What each component takes when a layout, view or buffer is in memory.
const COMPONENT_BYTES: u64 = 8;

pub fn expand(emit: &mut Emitter) {
    let blocks = ReversePostOrder::new(emit.ctx, emit.kernel()).blocks;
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

/// The types that `value` falls apart into, if it is a layout, view or buffer.
fn component_types(ctx: &Context, value: Value) -> Option<Vec<TypeHandle>> {
    let mut types = vec![Scalar::I64.get(ctx); component_count(ctx, value.get_type(ctx))?];
    if type_as::<BufferType>(ctx, value).is_some() {
        types[0] = AddressSpace::Generic.pointer(ctx);
    }
    Some(types)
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
        let layout = self.layout(layout);
        let &[ptr, len] = self.components[&buffer].as_slice() else {
            unreachable!("a buffer is a pointer and a length");
        };
        layout.check_fits(self.emit, len);
        let ty: BufferType =
            type_as(self.emit.ctx, buffer).expect("a verified op's operand is a buffer");
        // How a matrix is best moved depends on the space that it is in.
        let cast = defined_by::<PointerCastOp>(self.emit.ctx, ptr);
        let ptr = cast.map_or(ptr, |cast| cast.ptr(self.emit.ctx));
        (Buffer { element: ty.element, ptr }, layout)
    }

    /// A view, checked to be a permutation.
    fn view(&mut self, view: Value) -> View {
        let ty = type_as(self.emit.ctx, view).expect("a verified op's operand is a view");
        View::checked(self.emit, ty, &self.components[&view])
    }

    fn expand(&mut self, op: Ptr<Operation>) {
        let ctx = &*self.emit.ctx;
        let result = op.deref(ctx).results().next();
        let result_types = result.and_then(|result| component_types(ctx, result));
        let takes_any = op.deref(ctx).operands().any(|value| self.components.contains_key(&value));
        if result_types.is_none() && !takes_any {
            return;
        }
        let listed = AnyOp::of(ctx, op);
        self.emit.before(op);
        let expansion = match listed {
            Some(AnyOp::Tensor(listed)) => self.expand_tensor_op(listed),
            Some(AnyOp::Gpu(listed)) => {
                self.expand_gpu_op(listed, result_types.unwrap_or_default())
            }
            Some(AnyOp::Matrix(_) | AnyOp::Nvgpu(_) | AnyOp::Tile(_)) | None => Expansion::Stays,
        };
        match expansion {
            Expansion::Components(components) => {
                self.components.extend(result.map(|result| (result, components)));
            }
            Expansion::Results(results) => self.emit.replace(op, &results),
            Expansion::Stays => {}
        }
    }

    fn expand_tensor_op(&mut self, op: TensorOp) -> Expansion {
        use Expansion::{Components, Results};
        let ctx = &*self.emit.ctx;
        match op {
            TensorOp::CreateBuffer(op) => {
                let len = op.length(ctx);
                let ptr = self.emit.pointer_cast(op.ptr(ctx), AddressSpace::Generic, None);
                Components(vec![ptr, len])
            }
            TensorOp::CreateLayout(op) => {
                let ty = layout_of(ctx, op.result(ctx));
                let operands = op.operands(ctx);
                let (shape, strides) = operands.split_at(ty.rank);
                Components(Layout::new(self.emit, ty.clamp, shape, strides).into_components())
            }
            TensorOp::Slice(op) => {
                let layout = self.layout(op.layout(ctx));
                let window = op.shape(ctx);
                let offsets = op.offsets(ctx);
                let offsets = layout.in_tensor(self.emit, &offsets);
                Components(Layout { offsets, window, ..layout }.into_components())
            }
            // The clamp mode is in the type.
            TensorOp::SetClamp(op) => Components(self.components[&op.layout(ctx)].clone()),
            TensorOp::CreateView(op) => Components(op.operands(ctx)),
            TensorOp::Query(op) => {
                let layout = self.layout(op.layout(ctx));
                Results(match op.part(ctx) {
                    LayoutPart::Shape => layout.shape,
                    LayoutPart::Stride => layout.strides,
                    LayoutPart::Offset => layout.offsets,
                    LayoutPart::Window => layout.window,
                })
            }
            TensorOp::Locate(op) => {
                let number = op.number(ctx);
                let layout = self.layout(op.layout(ctx));
                let view = op.view(ctx).map(|view| self.view(view));
                Results(layout.locate(self.emit, view.as_ref(), number))
            }
            TensorOp::CheckFits(op) => {
                self.tensor(op.buffer(ctx), op.layout(ctx));
                Results(Vec::new())
            }
            TensorOp::LoadElement(op) => {
                let constant = op.constant(ctx);
                let coordinates = op.coordinates(ctx);
                let (buffer, layout) = self.tensor(op.buffer(ctx), op.layout(ctx));
                Results(vec![load_element(self.emit, buffer, &layout, constant, &coordinates)])
            }
            TensorOp::StoreElement(op) => {
                let value = op.value(ctx);
                let coordinates = op.coordinates(ctx);
                let (buffer, layout) = self.tensor(op.buffer(ctx), op.layout(ctx));
                store_element(self.emit, buffer, &layout, value, &coordinates);
                Results(Vec::new())
            }
            TensorOp::Load(op) => {
                let constant = Some(op.constant(ctx));
                self.transfer(
                    op.buffer(ctx),
                    op.layout(ctx),
                    op.view(ctx),
                    op.matrix(ctx),
                    constant,
                )
            }
            TensorOp::Store(op) => {
                self.transfer(op.buffer(ctx), op.layout(ctx), op.view(ctx), op.matrix(ctx), None)
            }
        }
    }

    /// A matrix's load, which has a `constant`, or its store.
    fn transfer(
        &mut self,
        buffer: Value,
        layout: Value,
        view: Option<Value>,
        matrix: Value,
        constant: Option<Value>,
    ) -> Expansion {
        let tensor = self.tensor(buffer, layout);
        let view = view.map(|view| self.view(view));
        Transfer::new(self.emit, tensor, view, matrix, constant).emit(self.emit);
        Expansion::Results(Vec::new())
    }

    /// The ops that move a value of any type do so for each component. `types` are the result's.
    fn expand_gpu_op(&mut self, op: GpuOp, types: Vec<TypeHandle>) -> Expansion {
        let ctx = &*self.emit.ctx;
        match op {
            GpuOp::Undefined(_) => {
                Expansion::Components(types.into_iter().map(|ty| self.emit.undefined(ty)).collect())
            }
            GpuOp::Select(op) => {
                let condition = op.condition(ctx);
                let if_true = &self.components[&op.if_true(ctx)];
                let if_false = &self.components[&op.if_false(ctx)];
                let select = |(&a, &b)| self.emit.select(condition, a, b);
                Expansion::Components(if_true.iter().zip(if_false).map(select).collect())
            }
            GpuOp::Load(op) => {
                let start = op.ptr(ctx);
                let load = |(position, ty): (u64, _)| {
                    let ptr = self.emit.offset_by(start, COMPONENT_BYTES * position);
                    self.emit.load(ptr, ty)
                };
                Expansion::Components((0u64..).zip(types).map(load).collect())
            }
            GpuOp::Store(op) => {
                let start = op.ptr(ctx);
                for (position, &component) in (0..).zip(&self.components[&op.value(ctx)]) {
                    let ptr = self.emit.offset_by(start, COMPONENT_BYTES * position);
                    self.emit.store(ptr, component);
                }
                Expansion::Results(Vec::new())
            }
            GpuOp::Jump(op) => {
                let operands = op.operands(ctx);
                let components = operands.iter().filter_map(|value| self.components.get(value));
                for &component in components.flatten() {
                    Operation::push_operand(op.get_operation(), self.emit.ctx, component);
                }
                Expansion::Stays
            }
            // No other op's verifier lets it take or give such a value.
            _ => Expansion::Stays,
        }
    }
}

/// What becomes of an op that takes or gives a layout, view or buffer.
enum Expansion {
    /// Its result falls apart into these. The op is left dead.
    Components(Vec<Value>),
    /// It is erased, and these replace its results.
    Results(Vec<Value>),
    Stays,
}
