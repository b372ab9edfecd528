//! Runs a grid: each block in turn, and its warps from barrier to barrier.

use warpweft_core::ir::WARP_SIZE;

use super::{
    memory::{GlobalMemory, Memory, UNWRITTEN},
    warp::{Launch, Misstep, Warp},
};
use crate::{host::Fault, ptx::Listing};

pub fn run_grid(
    listing: &Listing,
    blocks: [u32; 3],
    shared_bytes: u32,
    parameters: &[u8],
    global: &mut GlobalMemory,
) -> Result<(), Fault> {
    let (resources, threads) = (&listing.resources, listing.block_shape.iter().product::<u32>());
    let memory = Memory {
        global,
        tables: resources.tables.clone(),
        shared: vec![UNWRITTEN; shared_bytes as usize],
        local: vec![vec![UNWRITTEN; resources.local.size as usize]; threads as usize],
    };
    let parameter_offsets = resources.parameter_layout().0;
    let launch =
        &mut Launch { listing, parameters, parameter_offsets, blocks, block: [0; 3], memory };
    let firsts = (0..threads).step_by(WARP_SIZE as usize);
    let mut warps: Vec<_> =
        firsts.map(|first| Warp::new(listing, first, WARP_SIZE.min(threads - first))).collect();
    for z in 0..blocks[2] {
        for y in 0..blocks[1] {
            for x in 0..blocks[0] {
                launch.block = [x, y, z];
                launch.memory.shared.fill(UNWRITTEN);
                run_block(launch, &mut warps).map_err(|Misstep { message, step, thread }| {
                    let trace = listing.traces.get(&step).cloned().unwrap_or_default();
                    let position = [launch.block, launch.position_of(thread)]
                        .map(|axes| axes.map(|at| at as usize));
                    Fault::new(&listing.name, message, trace, position)
                })?;
            }
        }
    }
    Ok(())
}

fn run_block(launch: &mut Launch, warps: &mut [Warp]) -> Result<(), Misstep> {
    warps.iter_mut().for_each(Warp::restart);
    loop {
        warps.iter_mut().try_for_each(|warp| warp.run(launch))?;
        let mut waiting = warps.iter().flat_map(Warp::barriers);
        let Some((barrier, _)) = waiting.next() else { return Ok(()) };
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
