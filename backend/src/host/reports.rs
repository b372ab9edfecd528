//! The host's side of the [`mailbox`]: it turns what kernels left there into text.

use super::{Error, Fault, launch::Loaded};
use crate::{
    compile::Compiled,
    executor::{Command, Executor, Queue},
    mailbox,
    mailbox::Site,
};

/// The address of a device's queue, which its mailboxes follow.
#[derive(Clone, Copy)]
pub(super) struct Mailboxes(pub u64);

const QUEUE_WORDS: usize = mailbox::QUEUE + mailbox::QUEUE_CAPACITY;

impl Mailboxes {
    pub fn new(executor: &dyn Executor, stream: &Queue) -> Result<Self, Error> {
        let mut mailboxes = [[0; mailbox::MAILBOX_WORDS]; mailbox::MAILBOXES];
        let this = Self(executor.allocate(stream, 8 * QUEUE_WORDS + size_of_val(&mailboxes))?);
        for (position, words) in mailboxes.iter_mut().enumerate() {
            words[mailbox::RECORD_ADDRESS] = executor.record_address(position);
            words[mailbox::QUEUE_ADDRESS] = this.0;
        }
        executor.enqueue(stream, &Command::zero(this.0, 8 * QUEUE_WORDS))?;
        executor.write(stream, this.address(0), bytemuck::bytes_of(&mailboxes))?;
        Ok(this)
    }

    fn word(self, position: usize) -> u64 {
        self.0 + 8 * position as u64
    }

    pub fn address(self, position: usize) -> u64 {
        self.word(QUEUE_WORDS + position * mailbox::MAILBOX_WORDS)
    }

    /// Takes the fault that a mailbox has recorded, if it has, while no kernel runs.
    pub fn take_fault(
        executor: &dyn Executor,
        position: usize,
        kernels: &[Loaded],
    ) -> Option<Fault> {
        let record = executor.take_record(position);
        let (kernel, site) = find(kernels, record[mailbox::RECORD_TAG])?;
        let position = [0, 3].map(|first| {
            [0, 1, 2].map(|axis| record[mailbox::RECORD_POSITION + first + axis] as usize)
        });
        let message = render(kernel, site, &record[mailbox::RECORD_VALUES..]);
        Some(Fault::new(&kernel.listing.name, message, site.trace.clone(), position))
    }

    /// Lets a mailbox take another fault.
    pub fn reopen(
        self,
        executor: &dyn Executor,
        stream: &Queue,
        position: usize,
    ) -> Result<(), Error> {
        executor.write(stream, self.address(position) + 8 * mailbox::CLAIMED as u64, &[0; 8])
    }

    /// Prints and removes the messages in the queue, while no kernel runs.
    pub fn print_queue(
        self,
        executor: &dyn Executor,
        stream: &Queue,
        kernels: &[Loaded],
    ) -> Result<(), Error> {
        let mut words = 0u64;
        executor.read(
            stream,
            self.word(mailbox::QUEUE_LENGTH),
            bytemuck::bytes_of_mut(&mut words),
        )?;
        let mut queue = vec![0u64; mailbox::QUEUE_CAPACITY.min(words as usize)];
        if queue.is_empty() {
            return Ok(());
        }
        executor.read(stream, self.word(mailbox::QUEUE), bytemuck::cast_slice_mut(&mut queue))?;
        const { assert!(mailbox::QUEUE == mailbox::QUEUE_LENGTH + 1) };
        executor.write(
            stream,
            self.word(mailbox::QUEUE_LENGTH),
            &vec![0; 8 * (1 + queue.len())],
        )?;

        let (mut text, mut rest) = (String::new(), &queue[..]);
        while let Some((kernel, site)) = rest.first().and_then(|&tag| find(kernels, tag)) {
            text += &render(kernel, site, &rest[1..]);
            rest = &rest[1 + site.value_count..];
        }
        print!("{text}");
        match words > mailbox::QUEUE_CAPACITY as u64 {
            true => Err(Error::OutputLost { words, limit: mailbox::QUEUE_CAPACITY }),
            false => Ok(()),
        }
    }
}

fn find(kernels: &[Loaded], tag: u64) -> Option<(&Compiled, &Site)> {
    let (kernel, site) = mailbox::untag(tag)?;
    let compiled = &*kernels[kernel].compiled;
    Some((compiled, &compiled.sites[site]))
}

fn render(kernel: &Compiled, site: &Site, values: &[u64]) -> String {
    let text = kernel.messages.render(&site.message, &values[..site.value_count]);
    text.expect("a verified message has a value for each placeholder")
}
