//! Finds unordered accesses that conflict, and reads of shared memory that holds nothing yet.
//!
//! Each piece of memory remembers its last write, and since then a [`Crowd`] each of reads, atomic
//! reads and atomic writes.

use warpweft_core::ir::{WARP_SIZE, base::HMap};

use super::{
    checks::Geometry,
    ordering::{Clock, Moment, Releases},
};
use crate::ptx::Scope;

const PAGE_BYTES: u64 = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// There has been none.
    #[default]
    Nothing,
    Read,
    Write,
    AtomicRead(Scope),
    AtomicWrite(Scope),
    /// The start of an asynchronous copy to it, and the wait that ends that.
    CopyStart,
    CopyEnd,
    /// What a bulk load writes, what a bulk store reads and writes, and what a warpgroup's product
    /// reads.
    BulkLoad,
    BulkSource,
    BulkStore,
    Factor,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nothing | Self::Read => "read",
            Self::Write => "write",
            Self::AtomicRead(_) => "atomic read",
            Self::AtomicWrite(_) => "atomic write",
            Self::CopyStart | Self::CopyEnd => "asynchronous copy",
            Self::BulkLoad => "bulk load",
            Self::BulkSource | Self::BulkStore => "bulk store",
            Self::Factor => "product",
        }
    }

    /// Whether an [`Agent`](super::ordering::Agent) makes it, and a wait can end it.
    pub fn is_asynchronous(self) -> bool {
        matches!(self, Self::BulkLoad | Self::BulkSource | Self::Factor)
    }

    fn scope(self) -> Option<Scope> {
        if let Self::AtomicRead(scope) | Self::AtomicWrite(scope) = self {
            Some(scope)
        } else {
            None
        }
    }
}

/// An access. Its [`Moment`] is spelled out, which keeps it to 16 bytes.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    pub block: u32,
    pub thread: u16,
    time: u32,
    pub step: u32,
    pub kind: Kind,
}

impl Stamp {
    pub fn new(Moment { block, thread, time }: Moment, step: usize, kind: Kind) -> Self {
        Self { block, thread, time, step: step as u32, kind }
    }

    fn moment(self) -> Moment {
        Moment { block: self.block, thread: self.thread, time: self.time }
    }

    /// 0 within a warp, 1 within a block, and otherwise 2.
    fn distance(self, other: Self) -> usize {
        let is_near = u32::from(self.thread ^ other.thread) < WARP_SIZE;
        if self.block != other.block { 2 } else { usize::from(!is_near) }
    }
}

/// A cell's position in its page, and how many the page has.
#[derive(Clone, Copy)]
struct Cell {
    position: usize,
    count: usize,
}

/// One access to each cell of a page. It takes no room until it has one, and most never do.
#[derive(Default)]
struct Layer(Box<[Stamp]>);

impl Layer {
    #[inline]
    fn get(&self, cell: Cell) -> Option<&Stamp> {
        self.0.get(cell.position).filter(|stamp| stamp.kind != Kind::Nothing)
    }

    #[inline]
    fn set(&mut self, cell: Cell, stamp: Stamp) {
        if self.0.is_empty() {
            self.0 = vec![Stamp::default(); cell.count].into();
        }
        self.0[cell.position] = stamp;
    }

    fn divide_cells(&mut self, parts: usize) {
        self.0 = self.0.iter().flat_map(|&stamp| std::iter::repeat_n(stamp, parts)).collect();
    }
}

/// Accesses of one kind, which do not conflict with each other: one, and the last other one at each
/// [distance](Stamp::distance) from it. A barrier that covers these four covers the rest.
#[derive(Default)]
struct Crowd([Layer; 4]);

impl Crowd {
    #[inline]
    fn add(&mut self, judge: &Judge, cell: Cell, new: Stamp) {
        let layer = match self.0[0].get(cell) {
            Some(first) if !judge.clock.is_plainly_before(first.moment(), judge.thread) => {
                1 + first.distance(new)
            }
            _ => 0,
        };
        self.0[layer].set(cell, new);
    }

    #[inline]
    fn has(&self, cell: Cell) -> bool {
        self.0[0].get(cell).is_some()
    }

    #[inline]
    fn expect_before(&self, judge: &mut Judge, cell: Cell, new: Stamp) -> Result<(), Finding> {
        let mut stamps = self.0.iter().filter_map(|layer| layer.get(cell));
        stamps.try_for_each(|old| judge.expect_before(old, new))
    }

    /// The same, and then forgets them, since the write `new` stands for all that is before it.
    #[inline]
    fn give_way(&mut self, judge: &mut Judge, cell: Cell, new: Stamp) -> Result<(), Finding> {
        if self.has(cell) {
            self.expect_before(judge, cell, new)?;
            let stamps = self.0.iter_mut().filter_map(|layer| layer.0.get_mut(cell.position));
            stamps.for_each(|stamp| *stamp = Stamp::default());
        }
        Ok(())
    }
}

#[derive(Default)]
struct Atomics {
    reads: Crowd,
    writes: Crowd,
}

/// Its cells are as large as the smallest access to it.
#[derive(Default)]
struct Page {
    cell_bits: u32,
    write: Layer,
    reads: Crowd,
    atomics: Option<Box<Atomics>>,
}

pub enum Finding {
    Race(Stamp),
    /// It is the target of this copy, which has not been waited for.
    InFlight(Stamp),
    /// The hardware's other way to shared memory may not see this write yet.
    Unfenced(Stamp),
    Unwritten,
}

/// The history of shared memory, or of all buffers.
#[derive(Default)]
pub struct Shadow {
    pages: Vec<Page>,
    /// By a page's number, its position among those.
    positions: HMap<u64, usize>,
    /// The entry that was last used, which a warp's next lane mostly needs too.
    recent: Option<(u64, usize)>,
}

/// What decides whether two accesses conflict.
pub struct Judge<'a> {
    /// The thread that makes or starts the new one.
    pub thread: usize,
    pub clock: &'a mut Clock,
    pub releases: &'a Releases,
    pub geometry: &'a Geometry,
    pub starts_unwritten: bool,
}

impl Shadow {
    /// Records an access to `len` bytes at `address`, which are in one page.
    #[inline]
    pub fn access(
        &mut self,
        judge: &mut Judge,
        address: u64,
        len: u64,
        new: Stamp,
    ) -> Result<(), Finding> {
        let page = self.page(address / PAGE_BYTES, (address | len).trailing_zeros());
        let [first, cells, count] =
            [address % PAGE_BYTES, len, PAGE_BYTES].map(|bytes| (bytes >> page.cell_bits) as usize);
        (first..first + cells)
            .try_for_each(|position| page.access(judge, Cell { position, count }, new))
    }

    /// The page of this number, with cells of at most `1 << cell_bits` bytes.
    #[inline]
    fn page(&mut self, number: u64, cell_bits: u32) -> &mut Page {
        let position = match self.recent {
            Some((recent, position)) if recent == number => position,
            _ => *self.positions.entry(number).or_insert_with(|| {
                self.pages.push(Page { cell_bits, ..Page::default() });
                self.pages.len() - 1
            }),
        };
        self.recent = Some((number, position));
        let page = &mut self.pages[position];
        if cell_bits < page.cell_bits {
            page.divide_cells(cell_bits);
        }
        page
    }
}

impl Judge<'_> {
    #[inline]
    fn expect_before(&mut self, old: &Stamp, new: Stamp) -> Result<(), Finding> {
        let is_fine =
            self.clock.is_plainly_before(old.moment(), self.thread) || self.atomics_allow(old, new);
        if is_fine { Ok(()) } else { Err(Finding::Race(*old)) }
    }

    /// Whether both are atomics of a scope that has both threads, or other atomics order them.
    #[inline(never)]
    fn atomics_allow(&mut self, old: &Stamp, new: Stamp) -> bool {
        let share_a_scope = match old.kind.scope().min(new.kind.scope()) {
            Some(Scope::Cta) => old.block == new.block,
            Some(Scope::Cluster) => {
                self.geometry.cluster_of(old.block) == self.geometry.cluster_of(new.block)
            }
            Some(Scope::Gpu | Scope::Sys) => true,
            None => false,
        };
        share_a_scope || self.clock.has_acquired(self.releases, old.moment(), self.thread)
    }
}

impl Page {
    #[cold]
    fn divide_cells(&mut self, cell_bits: u32) {
        let parts = 1 << (std::mem::replace(&mut self.cell_bits, cell_bits) - cell_bits);
        let atomics =
            self.atomics.iter_mut().flat_map(|atomics| [&mut atomics.reads, &mut atomics.writes]);
        let layers = atomics.chain([&mut self.reads]).flat_map(|crowd| &mut crowd.0);
        layers.chain([&mut self.write]).for_each(|layer| layer.divide_cells(parts));
    }

    #[inline]
    fn access(&mut self, judge: &mut Judge, cell: Cell, new: Stamp) -> Result<(), Finding> {
        let write = self.write.get(cell);
        match write {
            Some(&Stamp { step, .. }) if new.kind == Kind::CopyEnd => {
                // The copy keeps its own line.
                self.write.set(cell, Stamp { step, ..new });
                return Ok(());
            }
            Some(copy) if copy.kind == Kind::CopyStart => return Err(Finding::InFlight(*copy)),
            Some(write) => judge.expect_before(write, new)?,
            None => {}
        }
        let updates = self.atomics.as_ref().map(|atomics| &atomics.writes);
        let is_unwritten =
            judge.starts_unwritten && write.is_none() && !updates.is_some_and(|all| all.has(cell));
        match new.kind {
            Kind::Read | Kind::AtomicRead(_) | Kind::BulkSource | Kind::Factor if is_unwritten => {
                return Err(Finding::Unwritten);
            }
            Kind::Read | Kind::BulkSource | Kind::Factor => {
                if new.kind != Kind::Read
                    && let Some(write) = write.filter(|write| write.kind != Kind::BulkLoad)
                    && !judge.clock.is_fenced(write.moment(), judge.thread)
                {
                    return Err(Finding::Unfenced(*write));
                }
                updates.map_or(Ok(()), |updates| updates.expect_before(judge, cell, new))?;
                self.reads.add(judge, cell, new);
            }
            Kind::AtomicRead(_) => {
                let atomics = self.atomics.get_or_insert_default();
                atomics.writes.expect_before(judge, cell, new)?;
                atomics.reads.add(judge, cell, new);
            }
            Kind::AtomicWrite(_) => {
                let atomics = self.atomics.get_or_insert_default();
                for crowd in [&atomics.writes, &atomics.reads, &self.reads] {
                    crowd.expect_before(judge, cell, new)?;
                }
                atomics.writes.add(judge, cell, new);
            }
            Kind::Nothing
            | Kind::Write
            | Kind::CopyStart
            | Kind::CopyEnd
            | Kind::BulkLoad
            | Kind::BulkStore => {
                if let Some(atomics) = &mut self.atomics {
                    atomics.writes.give_way(judge, cell, new)?;
                    atomics.reads.give_way(judge, cell, new)?;
                }
                self.reads.give_way(judge, cell, new)?;
                self.write.set(cell, new);
            }
        }
        Ok(())
    }
}
