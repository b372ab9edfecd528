//! Instruction selection for clusters, proxy fences and TMA.

use warpweft_core::{
    ir::{base::*, *},
    transforms::tiles::Decision,
};

use super::{Selection, Selector};
use crate::cuda::{
    ptx::{Hopper, Instruction, PtxTarget, Test, Type, Warning},
    tensor_map::TensorMap,
};

impl Selector<'_> {
    pub(super) fn hopper(&mut self, instruction: Hopper, operands: &[Value]) -> Vec<Value> {
        self.run(Instruction::Hopper(instruction), operands)
    }

    /// A proxy fence for shared memory, if anything in the kernel goes through the async proxy.
    pub(super) fn fence_proxy(&mut self) -> Vec<Value> {
        if self.plan.usage.uses_async_proxy {
            self.hopper(Hopper::FenceProxy, &[]);
        }
        Vec::new()
    }

    /// Ends a thread, once neither a TMA store nor another block needs its block's shared memory.
    pub(super) fn finish_thread(&mut self) {
        let usage = self.plan.usage;
        if usage.has_tma_stores {
            self.hopper(Hopper::TmaStoreWait(0), &[]);
        }
        if usage.has_remote_accesses || usage.has_remote_arrivals {
            self.hopper(Hopper::ClusterBarrier(usage.has_remote_accesses), &[]);
        }
        self.emit.insert(ReturnOp::new);
    }

    pub(super) fn cluster_barrier(&mut self, op: ClusterBarrierOp) -> Vec<Value> {
        if !self.has_clusters() {
            return self.block_barrier();
        }
        let orders = op.orders(self.emit.ctx).clone().into();
        self.fence_proxy();
        self.hopper(Hopper::ClusterBarrier(orders), &[])
    }

    pub(super) fn map_shared_rank(&mut self, op: PeerOp) -> Vec<Value> {
        let own = self.generic_address(op.ptr(self.emit.ctx));
        if !self.has_clusters() {
            return vec![own];
        }
        let rank = self.register(op.rank(self.emit.ctx));
        self.hopper(Hopper::Mapa, &[own, rank])
    }

    /// The map's address, and whether it can be used. Equal maps share one parameter.
    pub(super) fn tensor_map(&mut self, op: MapTensorOp) -> Selection {
        let has_tma = self.target.covers(Hopper::TensorMapAddress(0).needs());
        let ctx = &*self.emit.ctx;
        let miss =
            |why| Decision::new(ctx, &op.loc(ctx), format!("this window misses TMA, {why}"), true);
        let Some(map) = TensorMap::trace(ctx, op)?.filter(|_| has_tma) else {
            let miss = miss("since only the kernel knows its tensor's address, sizes or strides");
            if has_tma && !self.resources.unmapped.contains(&miss) {
                self.resources.unmapped.push(miss);
            }
            return Ok(vec![self.immediate(64, 0), self.immediate(1, 0)]);
        };
        let maps = &mut self.resources.maps;
        let position = maps.iter().position(|known| *known == map).unwrap_or_else(|| {
            maps.push(map);
            self.resources.map_warnings.push(Warning::new(miss(
                "in a launch whose tensor is empty or too large, or has lines that are not \
                 contiguous or do not start on 16-byte boundaries",
            )));
            maps.len() - 1
        });
        let &[address, flag] =
            self.hopper(Hopper::TensorMapAddress(position as u32), &[]).as_slice()
        else {
            unreachable!("a map is an address and a flag");
        };
        let zero = self.immediate(32, 0);
        Ok(vec![address, self.one(Instruction::Setp(Test::Ne, Type::U32), &[flag, zero])])
    }

    pub(super) fn tma_load(&mut self, op: BulkLoadOp) -> Vec<Value> {
        let ctx = &*self.emit.ctx;
        let coordinates = op.coordinates(ctx);
        let leading = [op.tile(ctx), op.map(ctx), op.barrier(ctx), op.blocks(ctx)];
        let operands = self.tma_operands(&leading, &coordinates);
        let is_multicast = op.is_multicast(ctx);
        // Only architectures after Hopper gain from `.shared::cta`, and all their drivers have it.
        if !is_multicast
            && self.target.capability > PtxTarget::HOPPER.capability
            && self.target.covers(PtxTarget::BLOCK_TMA_LOADS)
        {
            self.require(PtxTarget::BLOCK_TMA_LOADS);
        }
        self.hopper(Hopper::TmaLoad(coordinates.len() as u8, is_multicast), &operands)
    }

    pub(super) fn tma_store(&mut self, op: BulkStoreOp) -> Vec<Value> {
        let ctx = &*self.emit.ctx;
        let coordinates = op.coordinates(ctx);
        let operands = self.tma_operands(&[op.tile(ctx), op.map(ctx)], &coordinates);
        self.hopper(Hopper::TmaStore(coordinates.len() as u8), &operands)
    }

    /// The registers of a TMA copy, which takes the innermost coordinate first. It takes no pointer
    /// to the tensor: the op has that only for the sake of its memory effects.
    fn tma_operands(&self, leading: &[Value], coordinates: &[Value]) -> Vec<Value> {
        leading.iter().chain(coordinates.iter().rev()).map(|&value| self.register(value)).collect()
    }
}
