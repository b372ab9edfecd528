//! How kernels tell the host about faults and `println!`s. All fields are 64-bit words.
//!
//! A *mailbox* is in device memory, where millions of failing threads can poll it cheaply. The
//! first to claim it fills in its *fault record*, which is in host memory so that waiting for a
//! device costs no copy. Each host thread has a mailbox. Printed messages go to one *queue* for
//! all.

use serde::{Deserialize, Serialize};
use warpweft_core::{error::Trace, messages::Messages};

/// How many a device has, each with a record.
pub const MAILBOXES: usize = 256;

/// In a mailbox: zero until a thread claims the record, and the addresses of the record and the
/// queue.
pub const CLAIMED: usize = 0;
pub const RECORD_ADDRESS: usize = 1;
pub const QUEUE_ADDRESS: usize = 2;
pub const MAILBOX_WORDS: usize = 3;

/// In the queue: how many words threads have asked for, which may be more than fit. Then each
/// message is its [`tag`] and its values.
pub const QUEUE_LENGTH: usize = 0;
pub const QUEUE: usize = 1;
pub const QUEUE_CAPACITY: usize = 1 << 20;

/// In the record: the [`tag`], which is written last; the block and thread; and the values.
pub const RECORD_TAG: usize = 0;
pub const RECORD_POSITION: usize = 1;
pub const RECORD_VALUES: usize = 7;
pub const RECORD_WORDS: usize = RECORD_VALUES + Messages::MAX_VALUES;

/// A place in a kernel that can fault or print.
#[derive(Serialize, Deserialize)]
pub struct Site {
    pub message: String,
    pub value_count: usize,
    pub prints: bool,
    pub trace: Trace,
}

/// What a kernel is given, and adds a site's position to. It is never zero.
pub fn tag(kernel: usize) -> u64 {
    (kernel as u64 + 1) << 32
}

/// The positions of the kernel and the site in a tag, unless it is zero.
pub fn untag(tag: u64) -> Option<(usize, usize)> {
    Some(((tag >> 32).checked_sub(1)? as usize, tag as u32 as usize))
}
