//! Runs a grid: its blocks in turn, and their warps from barrier to barrier.
//!
//! A block normally runs to its end before the next starts. If it only polls, it may be waiting for a
//! later one, so that is started beside it.

use std::mem::swap;

use warpweft_core::ir::WARP_SIZE;

use super::{
    memory::{BlockMemory, GlobalMemory, Memory, UNWRITTEN},
    warp::{Launch, Misstep, Warp},
};
use crate::{host::Fault, ptx::Listing};

/// The most blocks that run at once: one for each of an H100's multiprocessors.
const MAX_RESIDENT: usize = 132;
/// How many rounds must pass with no change to memory before another block is started.
const PATIENCE: usize = 8;

struct Block {
    position: [u32; 3],
    warps: Vec<Warp>,
    memory: BlockMemory,
}

pub fn run_grid(
    listing: &Listing,
    blocks: [u32; 3],
    shared_bytes: u32,
    parameters: &[u8],
    global: &mut GlobalMemory,
) -> Result<(), Fault> {
    let tables = listing.resources.tables.clone();
    let memory = Memory { global, tables, block: BlockMemory::default(), changes: 0 };
    let parameter_offsets = listing.resources.parameter_layout().0;
    let launch =
        &mut Launch { listing, parameters, parameter_offsets, blocks, block: [0; 3], memory };
    let rows = (0..blocks[2]).flat_map(|z| (0..blocks[1]).map(move |y| (y, z)));
    let mut waiting = rows.flat_map(|(y, z)| (0..blocks[0]).map(move |x| [x, y, z]));
    let (mut resident, mut spare, mut idle_rounds) = (Vec::new(), None, 0);
    loop {
        if resident.is_empty() || (idle_rounds >= PATIENCE && resident.len() < MAX_RESIDENT) {
            resident.extend(waiting.next().map(|position| {
                let block = spare.take().unwrap_or_else(|| Block::new(listing, shared_bytes));
                block.restarted(position)
            }));
            idle_rounds = 0;
        }
        if resident.is_empty() {
            return Ok(());
        }
        let changes = launch.memory.changes;
        for mut block in std::mem::take(&mut resident) {
            if block.run(launch)? { spare = Some(block) } else { resident.push(block) }
        }
        idle_rounds = if launch.memory.changes == changes { idle_rounds + 1 } else { 0 };
    }
}

impl Block {
    fn new(listing: &Listing, shared_bytes: u32) -> Self {
        let threads: u32 = listing.block_shape.iter().product();
        let firsts = (0..threads).step_by(WARP_SIZE as usize);
        let warps = firsts.map(|first| Warp::new(listing, first, WARP_SIZE.min(threads - first)));
        let local = vec![vec![UNWRITTEN; listing.resources.local.size as usize]; threads as usize];
        let memory = BlockMemory { shared: vec![UNWRITTEN; shared_bytes as usize], local };
        Self { position: [0; 3], warps: warps.collect(), memory }
    }

    fn restarted(mut self, position: [u32; 3]) -> Self {
        self.memory.shared.fill(UNWRITTEN);
        self.warps.iter_mut().for_each(Warp::restart);
        Self { position, ..self }
    }

    /// Runs until it ends or one of its threads has polled, and says whether it has ended.
    fn run(&mut self, launch: &mut Launch) -> Result<bool, Fault> {
        launch.block = self.position;
        swap(&mut self.memory, &mut launch.memory.block);
        let outcome = run_warps(launch, &mut self.warps);
        swap(&mut self.memory, &mut launch.memory.block);
        outcome.map_err(|Misstep { message, step, thread }| {
            let trace = launch.listing.traces.get(&step).cloned().unwrap_or_default();
            let position =
                [self.position, launch.position_of(thread)].map(|axes| axes.map(|at| at as usize));
            Fault::new(&launch.listing.name, message, trace, position)
        })
    }
}

fn run_warps(launch: &mut Launch, warps: &mut [Warp]) -> Result<bool, Misstep> {
    loop {
        warps.iter_mut().try_for_each(|warp| warp.run(launch))?;
        if warps.iter().any(Warp::is_resting) {
            return Ok(false);
        }
        let mut waiting = warps.iter().flat_map(Warp::barriers);
        let Some((barrier, _)) = waiting.next() else { return Ok(true) };
        if let Some((step, thread)) = waiting.find(|(other, _)| *other != barrier) {
            let other = launch.listing.traces.get(&barrier).and_then(|trace| trace.0.first());
            let other = other.map_or("another place".to_owned(), ToString::to_string);
            let message = format!(
                "some threads of the block wait at this barrier, and others at one at {other}"
            );
            return Err(Misstep { message, step, thread });
        }
        drop(waiting);
        warps.iter_mut().for_each(Warp::pass_barrier);
    }
}
