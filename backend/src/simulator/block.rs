//! Runs a grid: its blocks in turn, and their warps from barrier to barrier.
//!
//! A block normally runs to its end before the next starts. If it only waits, that may be for a later
//! one, so that is started beside it. If there is none to start and nothing changes, it is a deadlock.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    mem::{swap, take},
};

use warpweft_core::{error::Note, ir::WARP_SIZE};

use super::{
    State,
    checks::{Actor, BlockChecks, Checks, Geometry, Misstep, Outcome, position},
    memory::{BlockMemory, Memory, UNWRITTEN},
    warp::{Launch, Warp},
};
use crate::{
    host::{Error, Fault},
    ptx::Listing,
};

/// The most blocks that run at once: one for each of an H100's multiprocessors.
const MAX_RESIDENT: usize = 132;
/// How many rounds of polling must pass with no change to memory before another block is started, and
/// how many with changes, as when the polling is under a lock.
const PATIENCE: u64 = 8;
const BUSY_PATIENCE: u64 = 256;
/// With a seed, each so many blocks start in any order. A GPU starts them roughly in order too.
const SHUFFLED_BLOCKS: u64 = 8;
/// The rounds after which a state is looked for again. That finds any cycle whose length divides it.
const CYCLE: u64 = 12;

struct Block {
    position: [u32; 3],
    warps: Vec<Warp>,
    memory: BlockMemory,
    checks: BlockChecks,
}

pub fn run_grid(
    listing: &Listing,
    (blocks, shared_bytes): ([u32; 3], u32),
    parameters: &[u8],
    State { memory: global, instructions, settings }: &mut State,
) -> Result<(), Error> {
    let geometry =
        Geometry { blocks, cluster: listing.cluster_shape, threads: listing.block_shape };
    let mut random = settings.seed.map(fastrand::Rng::with_seed);
    let launch = &mut Launch {
        listing,
        parameters,
        parameter_offsets: listing.resources.parameter_layout().0,
        block: [0; 3],
        memory: Memory::new(
            global,
            &listing.resources.tables,
            Checks::new(geometry, settings.checks_memory),
        ),
        random: random.as_mut().map(fastrand::Rng::fork),
        instructions: 0,
        max_instructions: settings.max_instructions,
    };
    let count: u64 = blocks.into_iter().map(u64::from).product();
    let mut waiting = (0..count).step_by(SHUFFLED_BLOCKS as usize).flat_map(|first| {
        let mut ranks = Vec::from_iter(first..count.min(first + SHUFFLED_BLOCKS));
        random.iter_mut().for_each(|random| random.shuffle(&mut ranks));
        ranks
    });
    let (mut resident, mut spare, mut idleness) = (Vec::<Block>::new(), None, Idleness::default());
    let mut busy_rounds = 0;
    loop {
        let is_stuck = idleness.is_stuck(&resident);
        if resident.is_empty()
            || is_stuck
            || idleness.polling_rounds >= PATIENCE
            || busy_rounds >= BUSY_PATIENCE
        {
            if let Some(rank) = (resident.len() < MAX_RESIDENT).then(|| waiting.next()).flatten() {
                let block = spare.take().unwrap_or_else(|| Block::new(listing, shared_bytes));
                resident.push(block.restarted(geometry, rank));
                (idleness, busy_rounds) = (Idleness::default(), 0);
            } else if resident.is_empty() {
                *instructions += launch.instructions;
                return Ok(());
            } else if is_stuck {
                let actor =
                    resident[0].warps.iter().find_map(Warp::resting).expect("it would have ended");
                let message = "deadlock: this loop goes round for ever, since no thread that can run changes anything";
                return Err(resident[0].fault(listing, *actor.misstep(message)));
            }
        }
        let (before, running) = ([launch.memory.changes, launch.memory.polls], resident.len());
        for mut block in take(&mut resident) {
            if block.run(launch)? { spare = Some(block) } else { resident.push(block) }
        }
        idleness.rounds += 1;
        let polled = u64::from(launch.memory.polls != before[1]);
        (idleness.polling_rounds, busy_rounds) =
            (idleness.polling_rounds + polled, busy_rounds + polled);
        if launch.memory.changes != before[0] || resident.len() != running {
            idleness = Idleness::default();
        }
    }
}

/// How long memory has not changed.
#[derive(Default)]
struct Idleness {
    rounds: u64,
    polling_rounds: u64,
    fingerprint: u64,
}

impl Idleness {
    /// Whether the registers are as they were some rounds ago. It looks ever more rarely.
    fn is_stuck(&mut self, resident: &[Block]) -> bool {
        let is_time = |round: u64| round > CYCLE && round.is_power_of_two();
        let fingerprint = || {
            let mut hasher = DefaultHasher::new();
            resident.iter().for_each(|block| block.warps.hash(&mut hasher));
            hasher.finish()
        };
        if is_time(self.rounds) {
            self.fingerprint = fingerprint();
        }
        is_time(self.rounds.saturating_sub(CYCLE)) && fingerprint() == self.fingerprint
    }
}

impl Block {
    fn new(listing: &Listing, shared_bytes: u32) -> Self {
        let threads: u32 = listing.block_shape.iter().product();
        let firsts = (0..threads).step_by(WARP_SIZE as usize);
        let warps = firsts.map(|first| Warp::new(listing, first, WARP_SIZE.min(threads - first)));
        let local = vec![vec![UNWRITTEN; listing.resources.local.size as usize]; threads as usize];
        let memory = BlockMemory { shared: vec![UNWRITTEN; shared_bytes as usize], local };
        Self { position: [0; 3], warps: warps.collect(), memory, checks: BlockChecks::default() }
    }

    fn restarted(mut self, geometry: Geometry, rank: u64) -> Self {
        self.memory.shared.fill(UNWRITTEN);
        self.warps.iter_mut().for_each(Warp::restart);
        let (position, checks) =
            (position(rank, geometry.blocks), BlockChecks::new(geometry, rank as u32));
        Self { position, checks, ..self }
    }

    /// Gives the launch this block's state, or takes it back.
    fn exchange(&mut self, launch: &mut Launch) {
        launch.block = self.position;
        swap(&mut self.memory, &mut launch.memory.block);
        swap(&mut self.checks, &mut launch.memory.checks.block);
    }

    /// Runs until it ends or some of its threads rest, and says whether it has ended.
    fn run(&mut self, launch: &mut Launch) -> Result<bool, Error> {
        self.exchange(launch);
        let outcome = run_warps(launch, &mut self.warps);
        self.exchange(launch);
        outcome.map_err(|misstep| self.fault(launch.listing, *misstep))
    }

    fn fault(&self, listing: &Listing, Misstep { message, step, thread, other }: Misstep) -> Error {
        let trace = |step| listing.traces.get(&step).cloned().unwrap_or_default();
        let position = [self.position, position(thread as u64, listing.block_shape)];
        let fault = Fault::new(
            &listing.name,
            message,
            trace(step),
            position.map(|axes| axes.map(|at| at as usize)),
        );
        fault.with_note(other.map(|(text, step)| Note { text, trace: trace(step) })).into()
    }
}

fn run_warps(launch: &mut Launch, warps: &mut [Warp]) -> Outcome<bool> {
    loop {
        launch.random.iter_mut().for_each(|random| random.shuffle(warps));
        warps.iter_mut().try_for_each(|warp| warp.run(launch))?;
        if warps.iter().any(|warp| warp.resting().is_some()) {
            return Ok(false);
        }
        let mut waiting = warps.iter().flat_map(Warp::waiting);
        let Some(Actor { step: barrier, .. }) = waiting.next() else { return Ok(true) };
        if let Some(actor) = waiting.find(|other| other.step != barrier) {
            let mut misstep =
                actor.misstep("deadlock: only some threads of the block wait at this barrier");
            misstep.other = Some(("others wait at this one".into(), barrier));
            return Err(misstep);
        }
        drop(waiting);
        warps.iter_mut().for_each(Warp::pass_barrier);
        launch.memory.checks.block.clock.block_barrier();
    }
}
