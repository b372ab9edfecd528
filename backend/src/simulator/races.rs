//! Finds unordered accesses that conflict, and reads of shared memory that holds nothing yet.
//!
//! Each piece of memory remembers its last write, its last atomic update and two reads. Of more readers
//! it keeps the two furthest apart, since a barrier that covers both covers the rest.

use warpweft_core::ir::{WARP_SIZE, base::HMap};

use super::ordering::{Clock, Moment, Releases};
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
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nothing | Self::Read => "read",
            Self::Write => "write",
            Self::AtomicRead(_) => "atomic read",
            Self::AtomicWrite(_) => "atomic write",
            Self::CopyStart | Self::CopyEnd => "asynchronous copy",
        }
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
    fn distance(self, other: Self) -> u8 {
        let is_near = u32::from(self.thread ^ other.thread) < WARP_SIZE;
        if self.block != other.block { 2 } else { u8::from(!is_near) }
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Stamp,
    update: Stamp,
    reads: [Stamp; 2],
}

/// Its cells are as large as the smallest access to it.
struct Page {
    cell_bytes: u64,
    cells: Vec<Cell>,
}

pub enum Finding {
    Race(Stamp),
    /// It is the target of this copy, which has not been waited for.
    InFlight(Stamp),
    Unwritten,
}

/// The history of shared memory, or of all buffers.
#[derive(Default)]
pub struct Shadow {
    pages: HMap<u64, Page>,
}

/// What decides whether two accesses conflict.
pub struct Judge<'a> {
    pub clock: &'a mut Clock,
    pub releases: &'a Releases,
    /// The cluster of each block.
    pub cluster_of: &'a dyn Fn(u32) -> u32,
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
        let needed = 1 << (address | len).trailing_zeros();
        let page = self.pages.entry(address / PAGE_BYTES).or_insert_with(|| Page {
            cell_bytes: needed,
            cells: vec![Cell::default(); (PAGE_BYTES / needed) as usize],
        });
        if needed < page.cell_bytes {
            let parts = (page.cell_bytes / needed) as usize;
            page.cells =
                page.cells.iter().flat_map(|&cell| std::iter::repeat_n(cell, parts)).collect();
            page.cell_bytes = needed;
        }
        let [first, count] =
            [address % PAGE_BYTES, len].map(|bytes| (bytes >> page.cell_bytes.ilog2()) as usize);
        page.cells[first..][..count].iter_mut().try_for_each(|cell| cell.access(judge, new))
    }
}

impl Judge<'_> {
    #[inline]
    fn expect_before(&mut self, old: Stamp, new: Stamp) -> Result<(), Finding> {
        let is_fine = old.kind == Kind::Nothing
            || match old.kind.scope().min(new.kind.scope()) {
                Some(Scope::Cta) => old.block == new.block,
                Some(Scope::Cluster) => {
                    (self.cluster_of)(old.block) == (self.cluster_of)(new.block)
                }
                Some(Scope::Gpu | Scope::Sys) => true,
                None => false,
            }
            || self.clock.is_before(self.releases, old.moment(), new.thread.into());
        if is_fine { Ok(()) } else { Err(Finding::Race(old)) }
    }
}

impl Cell {
    #[inline]
    fn access(&mut self, judge: &mut Judge, new: Stamp) -> Result<(), Finding> {
        if new.kind == Kind::CopyEnd {
            // The copy keeps its own line.
            self.write = Stamp { step: self.write.step, ..new };
            return Ok(());
        } else if self.write.kind == Kind::CopyStart {
            return Err(Finding::InFlight(self.write));
        }
        judge.expect_before(self.write, new)?;
        judge.expect_before(self.update, new)?;
        if matches!(new.kind, Kind::Read | Kind::AtomicRead(_)) {
            if judge.starts_unwritten && [self.write.kind, self.update.kind] == [Kind::Nothing; 2] {
                return Err(Finding::Unwritten);
            }
            self.add_read(judge.clock, new);
            return Ok(());
        }
        self.reads.iter().try_for_each(|&read| judge.expect_before(read, new))?;
        match new.kind {
            Kind::AtomicWrite(_) => self.update = new,
            _ => *self = Self { write: new, ..Self::default() },
        }
        Ok(())
    }

    #[inline]
    fn add_read(&mut self, clock: &Clock, new: Stamp) {
        let [first, second] = self.reads;
        let is_spare = |old: Stamp| {
            old.kind == Kind::Nothing || clock.is_plainly_before(old.moment(), new.thread.into())
        };
        if is_spare(first) {
            self.reads[0] = new;
        } else if is_spare(second) || first.distance(new) > first.distance(second) {
            self.reads[1] = new;
        }
    }
}
