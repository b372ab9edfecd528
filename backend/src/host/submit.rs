//! The one way by which work reaches a queue, or a graph that is being captured.

use std::{
    ops::Range,
    sync::{MutexGuard, atomic::Ordering::Relaxed},
};

use super::{
    Device, DeviceSlice, Error, allocation::Home, callers::Caller, graph::Recording,
    timeline::Timeline,
};
use crate::{
    executor::{Command, Queue},
    lock,
};

enum Target<'a> {
    Queue(MutexGuard<'a, Timeline>),
    Recording(MutexGuard<'a, Recording>),
}

/// First it is told of the memory that some work touches, and then of the work. No allocation may
/// be made or dropped meanwhile.
pub(super) struct Submission<'a> {
    device: &'a Device,
    pub caller: Caller,
    target: Target<'a>,
    /// The queues of other libraries whose memory the work touches.
    owners: Vec<Queue>,
}

impl Drop for Submission<'_> {
    /// This cannot be left to the end of a borrow, which safe code can forget.
    fn drop(&mut self) {
        for owner in &self.owners {
            // If this fails the context is lost, which the next call that can report an error will.
            _ = self.device.queue().mark(false).and_then(|end| owner.hold_until(&end));
        }
    }
}

impl Device {
    pub(super) fn submission(&self) -> Result<Submission<'_>, Error> {
        let target = match self.recording().map(lock) {
            Some(recording) if recording.has_ended => {
                return Err(Error::bad_input("this handle's capture has ended"));
            }
            Some(recording) => Target::Recording(recording),
            None => Target::Queue(self.timeline()),
        };
        Ok(Submission { device: self, caller: Caller::current(), target, owners: Vec::new() })
    }

    /// Fails while capturing, since a graph cannot do `what`.
    pub(super) fn expect_immediate(&self, what: &str) -> Result<(), Error> {
        match self.recording() {
            Some(_) => Err(Error::bad_input(format!(
                "a graph cannot {what}; do that outside the capture or the tuning"
            ))),
            None => Ok(()),
        }
    }
}

impl Submission<'_> {
    /// Notes that the work reads this range of addresses, and perhaps `writes` it. It gives the
    /// address to use.
    pub fn touch(&mut self, home: &Home, range: Range<u64>, writes: bool) -> Result<u64, Error> {
        if !home.device.is(self.device) {
            return Err(Error::bad_input("a buffer belongs to another `Device`"));
        }
        let start = range.start;
        match &mut self.target {
            _ if range.is_empty() => Ok(start),
            Target::Recording(recording) => Ok(recording.touch(home, range, writes)),
            Target::Queue(timeline) => {
                self.device.callers().note_use(self.caller, &home.writer, writes);
                let is_another = |owner: &&Queue| !owner.is(self.device.queue());
                self.owners.extend(home.owner.get().filter(is_another).cloned());
                timeline
                    .order(self.device.queue().position, &mut lock(&home.uses), range, writes)
                    .map(|()| start)
            }
        }
    }

    pub fn slice<T>(&mut self, slice: &DeviceSlice<T>, writes: bool) -> Result<u64, Error> {
        self.touch(&slice.home, slice.addresses(), writes)
    }

    /// The same for a copy to or from the host, which no capture records.
    pub fn slice_for_host<T>(
        &mut self,
        slice: &DeviceSlice<T>,
        writes: bool,
    ) -> Result<u64, Error> {
        if slice.home.open_captures.load(Relaxed) > 0 {
            return Err(Error::bad_input(
                "a graph that is being captured writes to this buffer, and has not run yet",
            ));
        }
        self.slice(slice, writes)
    }

    pub fn run(&mut self, command: Command) -> Result<(), Error> {
        match &mut self.target {
            Target::Recording(recording) => recording.commands.push(command.into_owned()),
            Target::Queue(_) => self.run_now(&command)?,
        }
        Ok(())
    }

    pub fn run_now(&self, command: &Command) -> Result<(), Error> {
        let (device, mailbox) = (self.device, self.caller.mailbox);
        match device.executor().enqueue(device.queue(), command) {
            // What the survivors of a fault do wrong on the simulator only follows from it.
            Err(Error::Fault(_)) if device.executor().has_record(mailbox) => {}
            Err(Error::Fault(fault)) => device.callers().file(mailbox, *fault),
            enqueued => enqueued?,
        }
        Ok(())
    }
}
