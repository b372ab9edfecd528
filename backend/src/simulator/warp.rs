//! One warp: its registers, and which of its lanes run next.
//!
//! Lanes that take different branches form separate *groups*. The one that is furthest behind runs,
//! and groups that meet merge again. Nothing but speed depends on that: an instruction for the whole
//! warp waits until every lane is there.

use std::collections::VecDeque;

use warpweft_core::ir::{AddressSpace, CopyAsyncOp, ShuffleMode, WARP_SIZE};

use super::{
    PARTIAL_WARP, arithmetic, fragments,
    memory::{self, Memory},
};
use crate::ptx::{Instruction, Listing, Register, Special, Step};

const LANES: usize = WARP_SIZE as usize;
const COPY_BYTES: usize = CopyAsyncOp::BYTES as usize;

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

/// A lane's asynchronous copies, as their targets and data. They land as late as they may, so that a
/// missing wait shows.
#[derive(Default)]
struct Copies {
    open: Vec<(u64, [u8; COPY_BYTES])>,
    committed: VecDeque<Vec<(u64, [u8; COPY_BYTES])>>,
}

pub struct Warp {
    registers: Vec<Lanes>,
    first_thread: usize,
    /// The lanes that the block has, and those of them that have not exited.
    present: u32,
    live: u32,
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
            groups: Vec::new(),
            copies: Default::default(),
        }
    }

    pub fn restart(&mut self) {
        (self.live, self.copies) = (self.present, Default::default());
        self.groups.push(Group { step: 0, mask: self.present });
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
        matches!(listing.steps[group.step], Step::Run { instruction, .. }
            if instruction == Instruction::Barrier || (instruction.is_warp_wide() && group.mask != self.live))
    }

    fn park(&mut self, group: Group) {
        match self.groups.binary_search_by_key(&group.step, |group| group.step) {
            _ if group.mask == 0 => {}
            Ok(position) => self.groups[position].mask |= group.mask,
            Err(position) => self.groups.insert(position, group),
        }
    }

    /// Runs until every lane has exited or is at a barrier.
    pub fn run(&mut self, launch: &mut Launch) -> Result<(), Misstep> {
        let listing = launch.listing;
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
                        self.park(Group { step: *target, mask: group.mask & taken });
                        group = Group { step: group.step + 1, mask: group.mask & !taken };
                        break;
                    }
                    Step::Exit => {
                        self.live &= !std::mem::take(&mut group.mask);
                        break;
                    }
                }
            }
            self.park(group);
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
        if instruction.is_warp_wide() && instruction != Ballot && mask != u32::MAX {
            return Err((mask.trailing_zeros() as usize, PARTIAL_WARP.into()));
        }
        let input =
            |position: usize| &self.registers[operands[position.min(operands.len() - 1)] as usize];
        let values: Lanes = match instruction {
            Mov(_) => *input(0),
            Read(special) => {
                std::array::from_fn(|lane| read_special(launch, special, self.first_thread + lane))
            }
            Parameter(ty, position) => {
                let start = launch.parameter_offsets[position as usize] as usize;
                [from_bytes(&launch.parameters[start..][..ty.bits() as usize / 8]); LANES]
            }
            Compute(kind, ty) => arithmetic::compute(kind, ty, [input(0), input(1), input(2)]),
            Approximate(function) => arithmetic::approximate(function, input(0)),
            Setp(test, ty) => arithmetic::test(test, ty, input(0), input(1)),
            Selp(_) => std::array::from_fn(|lane| input(usize::from(input(2)[lane] == 0))[lane]),
            Cvt(rounding, to, from) => arithmetic::convert(rounding, to, from, input(0)),
            Cvta(space) => input(0).map(|address| memory::to_generic(space, address)),
            Ballot => [u64::from(self.ballot(operands[0]) & mask); LANES],
            Shuffle(mode) => std::array::from_fn(|lane| {
                input(0)[source_lane(mode, lane, input(1)[lane] as usize % LANES)]
            }),
            Mma(ty) => {
                let sums = fragments::multiply_accumulate(ty, std::array::from_fn(input));
                results.iter().zip(&sums).for_each(|(&result, sum)| self.set(result, sum, mask));
                return Ok(());
            }
            LdMatrix(_, transpose, at) => {
                let addresses = *input(0);
                for (matrix, &result) in results.iter().enumerate() {
                    let mut rows = [[0; 16]; 8];
                    for (row, lane) in rows.iter_mut().zip(8 * matrix..) {
                        let address = addresses[lane].wrapping_add_signed(at.into());
                        let bytes = launch.memory.bytes(AddressSpace::Shared, address, (16, 16), 0);
                        row.copy_from_slice(bytes.map_err(|message| (lane, message))?);
                    }
                    self.set(result, &fragments::distribute(&rows, transpose), mask);
                }
                return Ok(());
            }
            // Memory here is sequentially consistent, and `run` never gets as far as a barrier.
            FenceSystem | Barrier => return Ok(()),
            Load(..) | Store(..) | LoadVolatile(_) | AtomicCompareSwap(_) | AtomicAdd(_)
            | CopyAsync(..) | CommitGroup | WaitGroup(_) => {
                let mut values = [0; LANES];
                for lane in lanes(mask) {
                    let inputs = [0, 1, 2]
                        .map(|i| operands.get(i).map_or(0, |&r| self.registers[r as usize][lane]));
                    let access = access(
                        &mut launch.memory,
                        &mut self.copies[lane],
                        instruction,
                        inputs,
                        self.first_thread + lane,
                    );
                    values[lane] = access.map_err(|message| (lane, message))?;
                }
                values
            }
        };
        if let Some(&result) = results.first() {
            self.set(result, &values, mask);
        }
        Ok(())
    }
}

fn from_bytes(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn read_special(launch: &Launch, special: Special, thread: usize) -> u64 {
    match special {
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

/// One thread's part in an instruction on memory, and the value that it reads.
#[inline]
fn access(
    memory: &mut Memory,
    copies: &mut Copies,
    instruction: Instruction,
    inputs: [u64; 3],
    thread: usize,
) -> Result<u64, String> {
    use Instruction::*;
    let displaced = |position: usize, at: i32| inputs[position].wrapping_add_signed(at.into());
    let mut update = |space, at, size: usize, new: &dyn Fn(u64) -> Option<u64>| {
        let bytes = memory.bytes(space, displaced(0, at), (size, size as u64), thread)?;
        let old = from_bytes(bytes);
        if let Some(new) = new(old) {
            bytes.copy_from_slice(&new.to_le_bytes()[..size]);
        }
        Ok(old)
    };
    match instruction {
        Load(space, ty, at) => update(space, at, ty.bits() as usize / 8, &|_| None),
        Store(space, ty, at) => update(space, at, ty.bits() as usize / 8, &|_| Some(inputs[1])),
        LoadVolatile(at) => update(AddressSpace::Global, at, 8, &|_| None),
        AtomicCompareSwap(at) => {
            update(AddressSpace::Global, at, 8, &|old| (old == inputs[1]).then_some(inputs[2]))
        }
        AtomicAdd(at) => {
            update(AddressSpace::Global, at, 8, &|old| Some(old.wrapping_add(inputs[1])))
        }
        CopyAsync(to, from) => {
            let (mut data, valid, align) =
                ([0; COPY_BYTES], inputs[2] as usize, CopyAsyncOp::BYTES);
            let filled =
                data.get_mut(..valid).ok_or("an asynchronous copy reads at most 16 bytes")?;
            if valid > 0 {
                filled.copy_from_slice(memory.bytes(
                    AddressSpace::Global,
                    displaced(1, from),
                    (valid, align),
                    thread,
                )?);
            }
            // Until the wait, the target holds neither its old contents nor its new ones.
            memory
                .bytes(AddressSpace::Shared, displaced(0, to), (COPY_BYTES, align), thread)?
                .fill(memory::UNWRITTEN);
            copies.open.push((displaced(0, to), data));
            Ok(0)
        }
        CommitGroup => {
            copies.committed.push_back(std::mem::take(&mut copies.open));
            Ok(0)
        }
        WaitGroup(pending) => {
            let finished = copies.committed.len().saturating_sub(pending as usize);
            for (target, data) in copies.committed.drain(..finished).flatten() {
                memory
                    .bytes(AddressSpace::Shared, target, (COPY_BYTES, 1), thread)?
                    .copy_from_slice(&data);
            }
            Ok(0)
        }
        _ => unreachable!("`execute` passes only the instructions on memory"),
    }
}
