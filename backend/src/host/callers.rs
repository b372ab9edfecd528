//! Which host thread hears of a fault, when several share a device.
//!
//! Each thread's launches report to a mailbox of its own, so one's fault neither hides another's
//! nor stops its loops. The thread that launched a kernel always hears of its fault. So does the
//! first other thread that waits for that work, in case the launcher never waits.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use super::Fault;
use crate::{lock, mailbox::MAILBOXES};

/// A host thread.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    /// Never zero, and never given again.
    number: u64,
    pub mailbox: usize,
}

/// A thread's hold on its mailbox. Threads that find none left share the first, which no one holds.
struct Lease(Caller);

/// The longest unused comes first, so that what an ended thread left is rarely there still.
static FREE: LazyLock<Mutex<VecDeque<usize>>> =
    LazyLock::new(|| Mutex::new((1..MAILBOXES).collect()));

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&FREE).extend(Some(self.0.mailbox).filter(|&mailbox| mailbox != 0));
    }
}

impl Caller {
    pub fn current() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        thread_local!(static LEASE: Lease = Lease(Caller {
            number: NEXT.fetch_add(1, Relaxed),
            mailbox: lock(&FREE).pop_front().unwrap_or(0),
        }));
        // The lease is gone only while the thread's destructors run.
        LEASE.try_with(|lease| lease.0).unwrap_or(Self { number: u64::MAX, mailbox: 0 })
    }
}

/// The thread that last launched a kernel which could write to a buffer, or zero.
#[derive(Default)]
pub(super) struct Writer(AtomicU64);

#[derive(Default)]
struct Holder {
    /// The last thread to launch with this mailbox, or zero.
    number: AtomicU64,
    /// Whether it has used what another thread's kernel wrote, since it last waited.
    depends_on_others: AtomicBool,
}

/// The first fault of each thread that is still to be reported.
#[derive(Default)]
struct Unreported {
    to_launcher: HashMap<u64, Fault>,
    to_anyone: Vec<(u64, Fault)>,
    /// Each thread that has replayed another's graph since it last waited, and the mailbox which
    /// that reports to.
    guests: HashSet<(u64, usize)>,
}

/// One device's record of the threads that use it.
pub(super) struct Callers {
    holders: [Holder; MAILBOXES],
    unreported: Mutex<Unreported>,
}

impl Callers {
    pub fn new() -> Self {
        Self { holders: std::array::from_fn(|_| Holder::default()), unreported: Mutex::default() }
    }

    pub fn note_launch(&self, caller: Caller) {
        self.holders[caller.mailbox].number.store(caller.number, Relaxed);
    }

    /// Notes that `caller` reads a buffer, and perhaps `writes` it.
    pub fn note_use(&self, caller: Caller, writer: &Writer, writes: bool) {
        if ![0, caller.number].contains(&writer.0.load(Relaxed)) {
            self.note_dependence(caller);
        }
        if writes {
            writer.0.store(caller.number, Relaxed);
        }
    }

    /// Notes that `caller`'s next wait is for the work of other threads too.
    pub fn note_dependence(&self, caller: Caller) {
        self.holders[caller.mailbox].depends_on_others.store(true, Relaxed);
    }

    /// Notes that `caller` has enqueued work that reports to another's `mailbox`.
    pub fn note_guest(&self, caller: Caller, mailbox: usize) {
        lock(&self.unreported).guests.insert((caller.number, mailbox));
    }

    /// The mailboxes that a kernel may have reported to.
    pub fn mailboxes_in_use(&self) -> impl Iterator<Item = usize> {
        (0..MAILBOXES).filter(|&mailbox| self.holders[mailbox].number.load(Relaxed) != 0)
    }

    /// Keeps a fault that came from `mailbox` until it is reported.
    pub fn file(&self, mailbox: usize, fault: Fault) {
        let Unreported { to_launcher, to_anyone, guests } = &mut *lock(&self.unreported);
        let guests = guests.iter().filter(|(_, used)| *used == mailbox).map(|&(guest, _)| guest);
        let launchers = Vec::from_iter(guests.chain([self.holders[mailbox].number.load(Relaxed)]));
        for &launcher in &launchers {
            to_launcher.entry(launcher).or_insert_with(|| fault.clone());
        }
        if to_anyone.iter().all(|(other, _)| *other != launchers[0]) {
            to_anyone.push((launchers[0], fault));
        }
    }

    /// The fault that a wait by `caller` gives.
    pub fn take(&self, caller: Caller) -> Option<Fault> {
        let Unreported { to_launcher, to_anyone, guests } = &mut *lock(&self.unreported);
        guests.retain(|&(guest, _)| guest != caller.number);
        if let Some(own) = to_launcher.remove(&caller.number) {
            to_anyone.retain(|(launcher, _)| *launcher != caller.number);
            return Some(own);
        }
        let depends = self.holders[caller.mailbox].depends_on_others.swap(false, Relaxed);
        (depends && !to_anyone.is_empty()).then(|| to_anyone.remove(0).1)
    }

    /// The faults that no one has heard of.
    pub fn take_all(&self) -> Vec<Fault> {
        lock(&self.unreported).to_anyone.drain(..).map(|(_, fault)| fault).collect()
    }
}
