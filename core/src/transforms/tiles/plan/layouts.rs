//! Gives each tile in registers its layout.
//!
//! A product dictates its accumulator's. That spreads to every tile that meets it in a map, a
//! transpose or a block argument, and to the rows and columns that broadcast to those. What no
//! product reaches gets a layout for coalesced accesses, which spreads in the same way.
//!
//! Nothing is searched. Where two layouts meet and differ, lowering converts through shared memory.

use std::{cmp::Reverse, collections::VecDeque};

use super::{Placed, Plan};
use crate::{
    analysis::cfg::ReversePostOrder,
    ir::{base::*, declare::OpExt, *},
    transforms::tiles::{
        arithmetic::{CHUNK, size_of_element},
        layout::Layout,
    },
};

/// How one tile's layout suggests another's.
#[derive(Clone, Copy)]
enum Relation {
    /// The other tile's layout, with no digits along an axis that shrinks to 1.
    Projected,
    Transposed,
    /// That of the part at this row and column, if it can stay in its threads.
    Sliced([usize; 2]),
}

struct Propagation<'a> {
    ctx: &'a Context,
    neighbours: HMap<Value, Vec<(Value, Relation)>>,
    layouts: HMap<Value, Layout>,
}

pub fn assign_layouts(ctx: &Context, plan: &Plan) -> HMap<Value, Layout> {
    let mut propagation = Propagation { ctx, neighbours: HMap::new(), layouts: HMap::new() };
    let mut tiles = Vec::new();
    for block in ReversePostOrder::new(ctx, plan.source.kernel).blocks {
        tiles.extend(arguments(ctx, block));
        for op in block.iter(ctx) {
            tiles.extend(results(ctx, op));
            propagation.relate(plan, op);
        }
    }
    tiles.retain(|&value| is_tile(ctx, value));

    let dots =
        || plan.products.iter().map(|(&op, product)| (TileDotOp::from_operation(op), product));
    propagation.spread(dots().map(|(dot, product)| (dot.result(ctx), product.sum.clone())));
    propagation.spread(dots().map(|(dot, product)| (dot.sum(ctx), product.sum.clone())));
    propagation
        .spread(dots().filter_map(|(dot, product)| Some((dot.a(ctx), product.left.clone()?))));

    // The largest first, and among those the accesses with the narrowest elements.
    let contiguous_axis = |value: Value| {
        let users = value.uses(ctx).into_iter().map(|used| used.user_op());
        let access =
            value.defining_op().into_iter().chain(users).find_map(|op| plan.accesses.get(&op));
        access.map(|access| access.contiguous_axis())
    };
    tiles.sort_by_cached_key(|&value| {
        let TileType { element, rows, columns } = TileType::expect(ctx, value);
        (Reverse(rows * columns), contiguous_axis(value).is_none(), element.bits())
    });
    for value in tiles {
        let tile = TileType::expect(ctx, value);
        let contiguous = contiguous_axis(value).unwrap_or(usize::from(tile.columns > 1));
        let run = CHUNK / size_of_element(tile.element);
        if !propagation.layouts.contains_key(&value) {
            propagation
                .spread([(value, Layout::coalesced(tile.shape(), contiguous, run, plan.workers))]);
        }
    }
    propagation.layouts
}

impl Propagation<'_> {
    /// Records how `op` ties its tiles' layouts together.
    fn relate(&mut self, plan: &Plan, op: Ptr<Operation>) {
        let ctx = self.ctx;
        let shape = |value| TileType::expect(ctx, value).shape();
        // A constant and a tile in shared memory are read in whatever layout their user has.
        let has_own_layout = |value| {
            let (origin, _) = Placed::origin(ctx, value);
            let is_free = origin.defining_op().is_some_and(|op| {
                plan.placed.contains_key(&op)
                    || Operation::is_op::<TileFillOp>(op, ctx)
                    || Operation::is_op::<UndefinedOp>(op, ctx)
            });
            is_tile(ctx, value) && !is_free
        };
        let mut link = |from: Value, to: Value, relation| {
            if has_own_layout(from) && has_own_layout(to) {
                self.neighbours.entry(from).or_default().push((to, relation));
            }
        };
        let pairs = match AnyOp::of(ctx, op) {
            Some(AnyOp::Gpu(GpuOp::Jump(jump))) => {
                Vec::from_iter(jump.operands(ctx).into_iter().zip(arguments(ctx, jump.target(ctx))))
            }
            Some(AnyOp::Gpu(GpuOp::Select(_)) | AnyOp::Tile(TileOp::Apply(_))) => {
                let result = op.deref(ctx).get_result(0);
                Vec::from_iter(op.deref(ctx).operands().map(|operand| (operand, result)))
            }
            Some(AnyOp::Tile(TileOp::Transpose(op))) => {
                link(op.tile(ctx), op.result(ctx), Relation::Transposed);
                link(op.result(ctx), op.tile(ctx), Relation::Transposed);
                return;
            }
            Some(AnyOp::Tile(TileOp::Slice(op))) => {
                if let [Some(top), Some(left)] = op.corner(ctx).map(|at| constant_bits(ctx, at)) {
                    link(
                        op.tile(ctx),
                        op.result(ctx),
                        Relation::Sliced([top as usize, left as usize]),
                    );
                }
                return;
            }
            _ => return,
        };
        for (a, b) in pairs.into_iter().filter(|&(a, _)| is_tile(ctx, a)) {
            for (from, to) in [(a, b), (b, a)] {
                if (0..2).all(|axis| shape(from)[axis] >= shape(to)[axis]) {
                    link(from, to, Relation::Projected);
                }
            }
        }
    }

    /// Gives the `seeds` their layouts, unless they have some, and passes those on breadth first.
    fn spread(&mut self, seeds: impl IntoIterator<Item = (Value, Layout)>) {
        let mut pending = VecDeque::from_iter(seeds);
        while let Some((value, layout)) = pending.pop_front() {
            if self.layouts.contains_key(&value) {
                continue;
            }
            for &(next, relation) in self.neighbours.get(&value).into_iter().flatten() {
                let shape = TileType::expect(self.ctx, next).shape();
                let suggested = match relation {
                    Relation::Projected => Some(layout.projected(shape)),
                    Relation::Transposed => Some(layout.transposed()),
                    Relation::Sliced(corner) => layout.sliced(corner, shape).map(|(part, _)| part),
                };
                pending.extend(suggested.map(|suggested| (next, suggested)));
            }
            self.layouts.insert(value, layout);
        }
    }
}
