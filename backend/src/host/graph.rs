//! Work that is recorded once, and then runs again and again for the price of one launch.

use std::{
    fmt,
    ops::Range,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
};

use warpweft_core::{
    front::Function,
    ir::{KernelShape, Scalar, base::IMap},
};

use super::{Device, Error, allocation::Home, callers::Caller};
use crate::{
    executor::{Command, Fused},
    lock,
};

/// What some work does to one allocation.
pub(super) struct Footprint {
    pub home: Home,
    pub range: Range<u64>,
    pub writes: bool,
    /// Whether it was allocated for that work.
    pub is_own: bool,
}

/// A copy that stands in for an allocation's addresses from `start` on.
#[derive(Clone)]
pub(super) struct Substitute {
    pub original: Home,
    pub start: u64,
    pub copy: Home,
}

type Instance = (fn() -> Function, KernelShape);

#[derive(Default)]
pub(super) struct Recording {
    pub commands: Vec<Command<'static>>,
    /// By the address of the allocation's record.
    pub footprints: IMap<usize, Footprint>,
    pub substitutes: Vec<Substitute>,
    /// If there is this list, kernels are only named in it, and not compiled.
    pub named: Option<Vec<Instance>>,
    pub has_ended: bool,
}

impl Recording {
    pub fn footprint(&mut self, home: &Home, range: Range<u64>) -> &mut Footprint {
        let new =
            || Footprint { home: home.clone(), range: range.clone(), writes: false, is_own: false };
        let footprint = self.footprints.entry(Arc::as_ptr(home).addr()).or_insert_with(new);
        footprint.range =
            range.start.min(footprint.range.start)..range.end.max(footprint.range.end);
        footprint
    }

    /// See [`Submission::touch`](super::submit::Submission::touch).
    pub fn touch(&mut self, home: &Home, range: Range<u64>, writes: bool) -> u64 {
        let covers = |Substitute { original, start, copy }: &&Substitute| {
            Arc::ptr_eq(original, home)
                && *start <= range.start
                && range.end <= start + copy.bytes as u64
        };
        if let Some(Substitute { start, copy, .. }) = self.substitutes.iter().find(covers).cloned()
        {
            return self.touch(
                &copy,
                copy.address + (range.start - start)..copy.address + (range.end - start),
                writes,
            );
        }
        let will_run = self.named.is_none();
        let footprint = self.footprint(home, range.clone());
        if writes && !std::mem::replace(&mut footprint.writes, true) && will_run {
            home.open_captures.fetch_add(1, Relaxed);
        }
        range.start
    }

    /// Says whether naming the kernel is all that there is to do.
    pub fn names_only(&mut self, kernel: fn() -> Function, shape: KernelShape) -> bool {
        self.named.as_mut().map(|named| named.push((kernel, shape))).is_some()
    }

    pub fn add_own(&mut self, home: &Home) {
        self.footprint(home, home.address..home.address + home.bytes as u64).is_own = true;
    }

    /// An allocation of its own whose buffer has been dropped, so that later work can have it.
    pub fn spare(&self, bytes: usize, float: Option<Scalar>) -> Option<Home> {
        let mut own = self
            .footprints
            .values()
            .filter(|footprint| footprint.is_own)
            .map(|footprint| &footprint.home);
        own.find(|home| Arc::strong_count(home) == 1 && (home.bytes, home.float) == (bytes, float))
            .cloned()
    }
}

/// Ends a capture, even by a panic.
struct Open(Arc<Mutex<Recording>>);

impl Open {
    fn end(&self) -> Recording {
        let ended = std::mem::replace(
            &mut *lock(&self.0),
            Recording { has_ended: true, ..Recording::default() },
        );
        let will_run = ended.named.is_none();
        for footprint in ended.footprints.values().filter(|footprint| footprint.writes && will_run)
        {
            footprint.home.open_captures.fetch_sub(1, Relaxed);
        }
        ended
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.end();
    }
}

/// Launches, copies and fills that [`Device::capture`] has recorded. It keeps their buffers' memory
/// alive.
pub struct Graph {
    fused: Option<Box<dyn Fused>>,
    commands: Vec<Command<'static>>,
    footprints: Vec<Footprint>,
    /// The one that its kernels report to.
    mailbox: usize,
    device: Device,
}

impl Device {
    /// Records what `work` enqueues on the handle that it is given, and runs none of it.
    ///
    /// Each [`replay`](Self::replay) has the same arguments, and sees what the buffers hold by
    /// then. `upload` happens at once. A capture cannot wait, copy to or from the host in other
    /// ways, or use another library's memory.
    pub fn capture(&self, work: impl FnOnce(&Device) -> Result<(), Error>) -> Result<Graph, Error> {
        self.expect_immediate("capture another")?;
        let recording = self.record_work(Recording::default(), work)?;
        if recording.footprints.values().any(|footprint| !footprint.home.is_pooled) {
            return Err(Error::bad_input(
                "a graph cannot keep another library's memory alive; copy it to a buffer",
            ));
        }
        Graph::new(self, recording)
    }

    pub(super) fn record_work(
        &self,
        start: Recording,
        work: impl FnOnce(&Device) -> Result<(), Error>,
    ) -> Result<Recording, Error> {
        let open = Open(Arc::new(Mutex::new(start)));
        work(&self.recording_to(Some(open.0.clone()))).map(|()| open.end())
    }

    /// Enqueues all the work in `graph`. Its faults come from a later wait, as a launch's do. The
    /// thread that captured it hears of them too.
    pub fn replay(&self, graph: &Graph) -> Result<(), Error> {
        self.expect_immediate("replay another")?;
        if !graph.device.is(self) {
            return Err(Error::bad_input("the graph belongs to another `Device`"));
        }
        let replay = || {
            let (_running, mut submission) = (self.kernels(), self.submission()?);
            if submission.caller.mailbox != graph.mailbox {
                self.callers().note_guest(submission.caller, graph.mailbox);
            }
            for Footprint { home, range, writes, .. } in &graph.footprints {
                submission.touch(home, range.clone(), *writes)?;
            }
            self.callers().note_launch(submission.caller);
            match &graph.fused {
                Some(fused) => fused.launch(self.queue()),
                None => graph.commands.iter().try_for_each(|command| submission.run_now(command)),
            }
        };
        replay().map_err(|error| self.explained(error))
    }
}

impl Graph {
    pub(super) fn new(
        device: &Device,
        Recording { commands, footprints, .. }: Recording,
    ) -> Result<Self, Error> {
        Ok(Self {
            fused: device.executor().fuse(&commands)?,
            commands,
            footprints: footprints.into_values().collect(),
            mailbox: Caller::current().mailbox,
            device: device.on_first_queue(),
        })
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph of {} steps on {}", self.commands.len(), self.device)
    }
}
