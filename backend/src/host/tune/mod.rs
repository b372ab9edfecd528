//! Finds the fastest of several ways to do the same work.

mod cache;
mod compare;

use std::{
    fmt::Debug,
    hash::{DefaultHasher, Hash, Hasher},
    io::IsTerminal,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use super::{
    Device, Error, Graph,
    allocation::Allocation,
    graph::{Footprint, Recording, Substitute},
};
use crate::executor::Command;

/// A variant's time is the least of so many runs.
const RUNS: usize = 7;

impl Device {
    /// Has `run` enqueue its work with the fastest of `variants`, and gives that one.
    ///
    /// `run` is called with every variant, so it must do nothing but enqueue on the handle that it
    /// is given, and put its results in the same buffers each time, which exist beforehand. The
    /// first time, each is timed on copies of the buffers that it writes. One is dropped if it
    /// fails, or if its results differ from those of the first that works, by more than rounding
    /// for floats.
    ///
    /// The winner is remembered on disk for the card, the kernels' code, the variants' `Debug`
    /// text, and each of `sizes` rounded up to a power of two. On the simulator, it is the one with
    /// the fewest instructions.
    ///
    /// # Errors
    /// The first variant's, if all fail. Timing waits, so also those of [`sync`](Self::sync).
    pub fn tune<'v, V: Debug>(
        &self,
        sizes: &[usize],
        variants: &'v [V],
        mut run: impl FnMut(&Device, &V) -> Result<(), Error>,
    ) -> Result<&'v V, Error> {
        let (device, mut hasher) = (self.recording_to(None), DefaultHasher::new());
        let classes = Vec::from_iter(sizes.iter().map(|size| size.checked_next_power_of_two()));
        (env!("CARGO_PKG_VERSION"), device.to_string(), classes).hash(&mut hasher);
        let mut reached = Recording::default();
        for variant in variants {
            let outline = device
                .record_work(
                    Recording { named: Some(Vec::new()), ..Recording::default() },
                    |device| run(device, variant),
                )
                .ok();
            let kernels = outline.iter().flat_map(|outline| outline.named.iter().flatten());
            let kernels =
                Vec::from_iter(kernels.map(|&(kernel, shape)| (device.fingerprint(kernel), shape)));
            (format!("{variant:?}"), kernels).hash(&mut hasher);
            for Footprint { home, range, writes, is_own } in
                outline.into_iter().flat_map(|outline| outline.footprints.into_values())
            {
                if !is_own {
                    reached.footprint(&home, range).writes |= writes;
                }
            }
        }
        let key = hasher.finish();
        let winner = match cache::find(key).filter(|&winner| winner < variants.len()) {
            Some(winner) => winner,
            None => {
                let winner = Contest::new(&device, reached)?.hold(variants, &mut run)?;
                cache::keep(key, winner);
                winner
            }
        };
        run(self, &variants[winner]).map(|()| &variants[winner])
    }
}

struct Contest<'a> {
    device: &'a Device,
    /// All that the variants use of the caller's buffers.
    reached: Recording,
    substitutes: Vec<Substitute>,
    /// What the first variant that works has left in each copy.
    expected: Option<Vec<Vec<u8>>>,
}

impl<'a> Contest<'a> {
    /// Makes room for a copy of all that is `reached` of each buffer that a variant writes.
    fn new(device: &'a Device, reached: Recording) -> Result<Self, Error> {
        if reached.footprints.values().any(|used| used.home.open_captures.load(Relaxed) > 0) {
            return Err(Error::bad_input(
                "tuning needs real inputs, but this capture has yet to compute them; run the work once before capturing it",
            ));
        }
        // An earlier fault must not be taken for a variant's.
        device.sync()?;
        let substitutes = reached.footprints.values().filter(|used| used.writes).map(|used| {
            // A copy keeps the alignment.
            let start = used.range.start / 256 * 256;
            let copy =
                Allocation::pooled(device, (used.range.end - start) as usize, used.home.float)?;
            Ok(Substitute { original: used.home.clone(), start, copy })
        });
        let substitutes = substitutes.collect::<Result<_, Error>>()?;
        Ok(Self { device, reached, substitutes, expected: None })
    }

    /// Fails if running `work` would change more than the copies and its own scratch, or read what
    /// may be gone.
    fn expect_contained(&self, work: &Recording) -> Result<(), Error> {
        let is_contained =
            |(key, Footprint { home, writes, is_own, .. }): (&usize, &Footprint)| match writes {
                true if *is_own => Arc::strong_count(home) == 1,
                true => self.substitutes.iter().any(|known| Arc::ptr_eq(&known.copy, home)),
                false => home.is_pooled || self.reached.footprints.contains_key(key),
            };
        match work.footprints.iter().all(is_contained) {
            true => Ok(()),
            false => Err(Error::bad_input(
                "tuning cannot compare results that go to new memory each time; allocate or borrow it outside the closure",
            )),
        }
    }

    /// The position of the fastest variant.
    fn hold<V: Debug>(
        mut self,
        variants: &[V],
        run: &mut impl FnMut(&Device, &V) -> Result<(), Error>,
    ) -> Result<usize, Error> {
        let (mut costs, mut first_error, shows_progress) =
            (Vec::new(), None, std::io::stderr().is_terminal());
        for (position, variant) in variants.iter().enumerate() {
            if shows_progress {
                eprint!("\rwarpweft: tuning, variant {} of {}", position + 1, variants.len());
            }
            let start = Recording { substitutes: self.substitutes.clone(), ..Recording::default() };
            let work = self.device.record_work(start, |device| run(device, variant));
            work.iter().try_for_each(|work| self.expect_contained(work))?;
            match work.and_then(|work| self.judge(&Graph::new(self.device, work)?)) {
                Ok(cost) => costs.push((cost, position)),
                Err(Error::Fault(fault)) if fault.has_ended_cuda() => {
                    return Err(Error::Fault(fault));
                }
                Err(error) => {
                    tracing::warn!(?variant, %error, "tuning has dropped a variant");
                    if shows_progress {
                        eprintln!("\r\x1b[Kwarpweft: tuning has dropped {variant:?}: {error}");
                    }
                    first_error.get_or_insert(error);
                }
            }
        }
        if shows_progress {
            eprint!("\r\x1b[K");
        }
        let winner = costs.into_iter().min().map(|(_, position)| position);
        winner.ok_or_else(|| {
            first_error.unwrap_or_else(|| Error::bad_input("there is no variant to tune"))
        })
    }

    /// Checks a variant's results, and gives its cost.
    fn judge(&mut self, graph: &Graph) -> Result<u128, Error> {
        let (device, first) = (self.device, self.cost(graph)?);
        let read = |Substitute { copy, original, start }: &Substitute| {
            let skipped = original.address.saturating_sub(*start);
            let mut bytes = vec![0; copy.bytes - skipped as usize];
            device
                .executor()
                .read(device.queue(), copy.address + skipped, &mut bytes)
                .map(|()| bytes)
        };
        let results = self.substitutes.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        let expected = self.expected.get_or_insert_with(|| results.clone());
        if !(0..results.len())
            .all(|i| compare::agree(self.substitutes[i].copy.float, &expected[i], &results[i]))
        {
            return Err(Error::bad_input("its results differ from the first variant's"));
        }
        (1..if device.is_simulator() { 1 } else { RUNS })
            .try_fold(first, |least, _| Ok(least.min(self.cost(graph)?)))
    }

    /// Runs a variant once, on fresh copies.
    fn cost(&self, graph: &Graph) -> Result<u128, Error> {
        let device = self.device;
        for Substitute { original, start, copy } in &self.substitutes {
            let (mut submission, first, end) =
                (device.submission()?, original.address.max(*start), start + copy.bytes as u64);
            let from = submission.touch(original, first..end, false)?;
            let to = submission.touch(
                copy,
                copy.address + (first - start)..copy.address + copy.bytes as u64,
                true,
            )?;
            submission.run(Command::Copy { to, from, bytes: (end - first) as usize })?;
        }
        let before = device.simulated_instructions();
        // Waiting for an event would bring other threads' faults, which are not this variant's.
        let start = device.queue().mark(true)?;
        device.replay(graph)?;
        let end = device.queue().mark(true)?;
        device.report(end.wait())?;
        Ok(if device.is_simulator() {
            (device.simulated_instructions() - before).into()
        } else {
            end.since(&start)?.as_nanos()
        })
    }
}
