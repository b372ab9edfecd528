//! One warp: its registers, and which of its lanes run next.
//!
//! Lanes that take different branches form separate *groups*. The one that is furthest behind runs,
//! and groups that meet merge again. Nothing but speed depends on that: an instruction for the whole
//! warp waits until every lane is there. A group that has polled an atomic *rests* when it loops, so
//! that whoever it waits for gets a turn.

use std::array::from_fn;

use warpweft_core::ir::{
    AddressSpace, Encoding, Product, Scalar, ShuffleMode, VoteMode, WARP_SIZE,
};

use super::{
    PARTIAL_WARP,
    access::{self, Copies, from_bytes},
    arithmetic, fragments,
    memory::{self, Memory},
};
use crate::ptx::{Instruction, Listing, Register, Rows, Special, Step, Strength};

const LANES: usize = WARP_SIZE as usize;

/// A register's value in each lane, zero-extended.
pub type Lanes = [u64; LANES];

/// What all warps of a launch share.
pub struct Launch<'a> {
    pub listing: &'a Listing,
    pub parameters: &'a [u8],
    pub parameter_offsets: Vec<u64>,
    pub blocks: [u32; 3],
    pub block: [u32; 3],
    pub memory: Memory<'a>,
}

impl Launch<'_> {
    /// A thread's position in its block, from its number there.
    pub fn position_of(&self, thread: usize) -> [u32; 3] {
        let ([width, height, _], thread) = (self.listing.block_shape, thread as u32);
        [thread % width, thread / width % height, thread / width / height]
    }
}

/// Something that the hardware leaves undefined, or that would end CUDA for the process.
pub struct Misstep {
    pub message: String,
    pub step: usize,
    pub thread: usize,
}

#[derive(Clone, Copy)]
struct Group {
    step: usize,
    mask: u32,
}

pub struct Warp {
    registers: Vec<Lanes>,
    first_thread: usize,
    /// The lanes that the block has, and those of them that have not exited.
    present: u32,
    live: u32,
    /// The lanes that have polled since they last rested, and those that rest now.
    polled: u32,
    resting: u32,
    /// In the order of their steps.
    groups: Vec<Group>,
    copies: [Copies; LANES],
}

fn lanes(mask: u32) -> impl Iterator<Item = usize> {
    (0..LANES).filter(move |lane| mask >> lane & 1 == 1)
}

impl Warp {
    pub fn new(listing: &Listing, first_thread: u32, threads: u32) -> Self {
        Self {
            registers: listing
                .registers
                .iter()
                .map(|register| [register.constant.unwrap_or(0); LANES])
                .collect(),
            first_thread: first_thread as usize,
            present: u32::MAX >> (WARP_SIZE - threads),
            live: 0,
            polled: 0,
            resting: 0,
            groups: Vec::new(),
            copies: Default::default(),
        }
    }

    pub fn restart(&mut self) {
        (self.live, self.polled, self.copies) = (self.present, 0, Default::default());
        self.groups.push(Group { step: 0, mask: self.present });
    }

    /// After [`run`](Self::run): whether some lanes could go on.
    pub fn is_resting(&self) -> bool {
        self.resting != 0
    }

    /// After [`run`](Self::run): each barrier that lanes wait at, with one of their threads.
    pub fn barriers(&self) -> impl Iterator<Item = (usize, usize)> {
        self.groups
            .iter()
            .map(|group| (group.step, self.first_thread + group.mask.trailing_zeros() as usize))
    }

    pub fn pass_barrier(&mut self) {
        self.groups.iter_mut().for_each(|group| group.step += 1);
    }

    fn must_wait(&self, listing: &Listing, group: Group) -> bool {
        group.mask & self.resting != 0
            || matches!(listing.steps[group.step], Step::Run { instruction, .. }
            if instruction == Instruction::Barrier || (instruction.is_warp_wide() && group.mask != self.live))
    }

    fn park(&mut self, group: Group) {
        match self.groups.binary_search_by_key(&group.step, |group| group.step) {
            _ if group.mask == 0 => {}
            Ok(position) => self.groups[position].mask |= group.mask,
            Err(position) => self.groups.insert(position, group),
        }
    }

    /// Runs until every lane has exited, rests or is at a barrier.
    pub fn run(&mut self, launch: &mut Launch) -> Result<(), Misstep> {
        let listing = launch.listing;
        self.resting = 0;
        while let Some(position) =
            self.groups.iter().position(|&group| !self.must_wait(listing, group))
        {
            let mut group = self.groups.remove(position);
            let meeting = self.groups.get(position).map(|ahead| ahead.step);
            while Some(group.step) != meeting && !self.must_wait(listing, group) {
                match &listing.steps[group.step] {
                    Step::Run { instruction, results, operands } => {
                        let outcome =
                            self.execute(launch, *instruction, results, operands, group.mask);
                        outcome
                            .map_err(|(lane, message)| self.misstep(group.step, lane, message))?;
                        group.step += 1;
                    }
                    Step::Branch { condition, target } => {
                        let taken = condition.map_or(u32::MAX, |(predicate, value)| {
                            self.ballot(predicate) ^ if value { 0 } else { u32::MAX }
                        });
                        if *target <= group.step {
                            self.resting |= self.polled & group.mask & taken;
                            self.polled &= !self.resting;
                        }
                        self.park(Group { step: *target, mask: group.mask & taken });
                        group = Group { step: group.step + 1, mask: group.mask & !taken };
                        break;
                    }
                    Step::Exit => {
                        self.live &= !std::mem::take(&mut group.mask);
                        break;
                    }
                    Step::Inline { .. } => unreachable!("such a kernel is not loaded"),
                }
            }
            self.park(group);
        }
        if self.is_resting() {
            return Ok(());
        }
        let is_stuck = |group: &&Group| {
            !matches!(
                listing.steps[group.step],
                Step::Run { instruction: Instruction::Barrier, .. }
            )
        };
        self.groups.iter().find(is_stuck).map_or(Ok(()), |group| {
            Err(self.misstep(group.step, group.mask.trailing_zeros() as usize, PARTIAL_WARP.into()))
        })
    }

    fn misstep(&self, step: usize, lane: usize, message: String) -> Misstep {
        Misstep { message, step, thread: self.first_thread + lane }
    }

    fn ballot(&self, predicate: Register) -> u32 {
        self.registers[predicate as usize].iter().rfold(0, |mask, &bit| mask << 1 | bit as u32)
    }

    fn set(&mut self, register: Register, values: &Lanes, mask: u32) {
        let target = &mut self.registers[register as usize];
        match mask {
            u32::MAX => *target = *values,
            _ => lanes(mask).for_each(|lane| target[lane] = values[lane]),
        }
    }

    /// Runs an instruction in the lanes of `mask`. An error comes with the lane that it is in.
    fn execute(
        &mut self,
        launch: &mut Launch,
        instruction: Instruction,
        results: &[Register],
        operands: &[Register],
        mask: u32,
    ) -> Result<(), (usize, String)> {
        use Instruction::*;
        if instruction.is_warp_wide() && instruction != Census && mask != u32::MAX {
            return Err((mask.trailing_zeros() as usize, PARTIAL_WARP.into()));
        }
        let input =
            |position: usize| &self.registers[operands[position.min(operands.len() - 1)] as usize];
        let values: Lanes = match instruction {
            Mov(_) => *input(0),
            Read(special) => {
                from_fn(|lane| read_special(launch, special, self.first_thread + lane))
            }
            Parameter(ty, position) => {
                let start = launch.parameter_offsets[position as usize] as usize;
                [from_bytes(&launch.parameters[start..][..ty.bits() as usize / 8]); LANES]
            }
            Compute(kind, ty) => arithmetic::compute(kind, ty, [input(0), input(1), input(2)]),
            Approximate(function) => arithmetic::approximate(function, input(0)),
            Setp(test, ty) => arithmetic::test(test, ty, input(0), input(1)),
            Selp(_) => from_fn(|lane| input(usize::from(input(2)[lane] == 0))[lane]),
            Cvt(rounding, to, from) => arithmetic::convert(rounding, to, from, input(0)),
            Cvta(space) => input(0).map(|address| memory::to_generic(space, address)),
            IsLocal => input(0).map(|address| memory::is_local(address).into()),
            Halves(kind, ty) => arithmetic::halves(kind, ty, [input(0), input(1), input(2)]),
            Vote(VoteMode::Ballot) | Census => [(self.ballot(operands[0]) & mask).into(); LANES],
            Vote(VoteMode::Any) => [(self.ballot(operands[0]) != 0).into(); LANES],
            Vote(VoteMode::All) => [(self.ballot(operands[0]) == u32::MAX).into(); LANES],
            Elect => from_fn(|lane| (lane == 0).into()),
            Shuffle(mode) => {
                from_fn(|lane| input(0)[source_lane(mode, lane, input(1)[lane] as usize % LANES)])
            }
            Mma(_) | SmallMma => {
                let doubles = Product { a: Encoding::F64, b: Encoding::F64, sum: Scalar::F64 };
                let (product, b, c) =
                    if let Mma(product) = instruction { (product, 4, 6) } else { (doubles, 1, 2) };
                let inputs = Vec::from_iter((0..operands.len()).map(input));
                let sums = fragments::multiply_accumulate(
                    product,
                    &inputs[..b],
                    &inputs[b..c],
                    &inputs[c..],
                );
                results.iter().zip(&sums).for_each(|(&result, sum)| self.set(result, sum, mask));
                return Ok(());
            }
            LdMatrix(rows) => {
                let addresses = *input(0);
                for (matrix, &result) in results.iter().enumerate() {
                    let mut loaded = [[0; 16]; 8];
                    for (row, lane) in loaded.iter_mut().zip(8 * matrix..) {
                        row.copy_from_slice(matrix_row(launch, rows, &addresses, lane)?);
                    }
                    self.set(result, &fragments::distribute(&loaded, rows.transpose), mask);
                }
                return Ok(());
            }
            StMatrix(rows) => {
                let stored =
                    (1..operands.len()).flat_map(|i| fragments::gather(input(i), rows.transpose));
                for (lane, row) in stored.enumerate() {
                    matrix_row(launch, rows, input(0), lane)?.copy_from_slice(&row);
                }
                return Ok(());
            }
            // Memory here is sequentially consistent and has no cache, and `run` does the waiting.
            Fence(..) | Prefetch(_) | Barrier | WarpBarrier => return Ok(()),
            Load(_) | Store(_) | Atom(..) | CopyAsync(..) | CommitGroup | WaitGroup(_) => {
                return lanes(mask).try_for_each(|lane| {
                    let outcome =
                        self.access(&mut launch.memory, instruction, results, operands, lane);
                    outcome.map_err(|message| (lane, message))
                });
            }
        };
        if let Some(&result) = results.first() {
            self.set(result, &values, mask);
        }
        Ok(())
    }

    /// One lane's part in an instruction on memory.
    #[inline]
    fn access(
        &mut self,
        memory: &mut Memory,
        instruction: Instruction,
        results: &[Register],
        operands: &[Register],
        lane: usize,
    ) -> Result<(), String> {
        use Instruction::*;
        let thread = self.first_thread + lane;
        let input = |i: usize| operands.get(i).map_or(0, |&r| self.registers[r as usize][lane]);
        match instruction {
            Load(access) => {
                let values =
                    memory.span(access, input(0), thread)?.chunks(access.ty.bits() as usize / 8);
                for (&result, bytes) in results.iter().zip(values) {
                    self.registers[result as usize][lane] = from_bytes(bytes);
                }
                self.polled |= u32::from(matches!(access.strength, Strength::Atomic(..))) << lane;
            }
            Store(access) => {
                let values = memory
                    .span(access, input(0), thread)?
                    .chunks_mut(access.ty.bits() as usize / 8);
                let changed = (1..)
                    .zip(values)
                    .filter_map(|(i, bytes)| access::write(bytes, input(i)).then_some(()))
                    .count();
                memory.changes += changed as u64;
            }
            Atom(kind, access) => {
                let old = memory.atomic(kind, access, from_fn(input), thread)?;
                self.registers[results[0] as usize][lane] = old;
                self.polled |= 1 << lane;
            }
            CopyAsync(size, to, from) => {
                let [target, source] =
                    [(0, to), (1, from)].map(|(i, at)| input(i).wrapping_add_signed(at.into()));
                let valid = input(2);
                self.copies[lane].start(memory, size.into(), [target, source, valid])?;
            }
            CommitGroup => self.copies[lane].commit(),
            WaitGroup(pending) => self.copies[lane].wait(memory, pending as usize)?,
            _ => unreachable!("`execute` passes only the instructions on memory"),
        }
        Ok(())
    }
}

/// The row of `ldmatrix` or `stmatrix` that `lane` has the address of.
fn matrix_row<'a>(
    launch: &'a mut Launch,
    rows: Rows,
    addresses: &Lanes,
    lane: usize,
) -> Result<&'a mut [u8], (usize, String)> {
    let address = addresses[lane].wrapping_add_signed(rows.displacement.into());
    launch
        .memory
        .bytes(AddressSpace::Shared, address, (16, 16), 0)
        .map_err(|message| (lane, message))
}

fn read_special(launch: &Launch, special: Special, thread: usize) -> u64 {
    let cluster = launch.listing.cluster_shape;
    match special {
        Special::ClusterCtaid(axis) => {
            (launch.block[axis as usize] % cluster[axis as usize]).into()
        }
        Special::Clusterid(axis) => (launch.block[axis as usize] / cluster[axis as usize]).into(),
        Special::Nclusterid(axis) => (launch.blocks[axis as usize] / cluster[axis as usize]).into(),
        Special::DynamicSmemSize => launch.memory.block.shared.len() as u64,
        Special::Tid(axis) => launch.position_of(thread)[axis as usize].into(),
        Special::Ctaid(axis) => launch.block[axis as usize].into(),
        Special::Nctaid(axis) => launch.blocks[axis as usize].into(),
        Special::Laneid => (thread % LANES) as u64,
        Special::Base(AddressSpace::Shared | AddressSpace::Local) => 0,
        Special::Base(AddressSpace::Global | AddressSpace::Generic) => memory::TABLES,
    }
}

fn source_lane(mode: ShuffleMode, lane: usize, operand: usize) -> usize {
    match mode {
        ShuffleMode::Index => operand,
        ShuffleMode::Up => lane.checked_sub(operand).unwrap_or(lane),
        ShuffleMode::Down => Some(lane + operand).filter(|&source| source < LANES).unwrap_or(lane),
        ShuffleMode::Xor => lane ^ operand,
    }
}
