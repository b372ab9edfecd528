//! The text of faults and of `println!`. A device sends only numbers, and the host formats them.
//!
//! So a kernel needs no formatting code, and any `Debug` or `Display` of the host's works in one.

use serde::{Deserialize, Serialize};

/// Formats one `panic!` or `println!` from the words that the device sent.
pub type Formatter = fn(&mut Words) -> String;

/// What the host needs to turn one kernel's messages into text.
///
/// In a message, `{}` stands for the next value as an unsigned number, `{signed}` for it as a
/// signed one, `{3}` for the output of formatter 3 on all the rest, and `{{` for a brace.
#[derive(Clone, Debug, Default)]
pub struct Messages {
    pub(crate) formatters: Vec<Formatter>,
    /// On a device, a `&str` is its position here.
    pub(crate) strings: Vec<String>,
}

impl Messages {
    /// The most values that one message can show.
    pub const MAX_VALUES: usize = 64;

    /// The message that shows `text` as it is.
    pub fn verbatim(text: &str) -> String {
        text.replace('{', "{{")
    }

    /// The message that `formatter` writes.
    pub(crate) fn formatted_by(&mut self, formatter: Formatter) -> String {
        self.formatters.push(formatter);
        format!("{{{}}}", self.formatters.len() - 1)
    }

    /// The number that stands for `text`.
    pub(crate) fn intern(&mut self, text: &str) -> u64 {
        let known = self.strings.iter().position(|known| known == text);
        known.unwrap_or_else(|| {
            self.strings.push(text.to_owned());
            self.strings.len() - 1
        }) as u64
    }

    /// The text that `number` stands for.
    pub(crate) fn string(&self, number: u64) -> &str {
        &self.strings[number as usize]
    }

    /// Puts `values` into `message`. Gives `None` if it is malformed or asks for more of them.
    pub fn render(&self, message: &str, values: &[u64]) -> Option<String> {
        let mut words = Words::new(values, &self.strings);
        let mut text = String::new();
        let mut rest = message;
        while let Some((before, after)) = rest.split_once('{') {
            text += before;
            if let Some(after) = after.strip_prefix('{') {
                text.push('{');
                rest = after;
                continue;
            }
            let (placeholder, after) = after.split_once('}')?;
            text += &match placeholder {
                "" => words.values.next()?.to_string(),
                "signed" => words.values.next()?.cast_signed().to_string(),
                // Formatters are host code, which IR that was parsed from text does not have.
                number => match self.formatters.get(number.parse::<usize>().ok()?) {
                    Some(formatter) => formatter(&mut words),
                    None => format!("message {number} with the values {values:?}"),
                },
            };
            rest = after;
        }
        let note =
            if words.has_cut_slice { "\n(only the start of a long slice is shown)" } else { "" };
        Some(text + rest + note)
    }
}

/// [`Messages`] that another program can use, if it has the same kernel.
#[derive(Serialize, Deserialize)]
pub struct StoredMessages {
    /// Each formatter by its key in the kernel's fingerprint, since its address will differ.
    pub(crate) formatters: Vec<u64>,
    pub(crate) strings: Vec<String>,
}

/// The values of one message, in the order that they were sent.
pub struct Words<'a> {
    values: std::slice::Iter<'a, u64>,
    strings: &'a [String],
    has_cut_slice: bool,
}

impl<'a> Words<'a> {
    /// A slice's first word has its length in this many low bits. The others have the number of
    /// elements that follow, which is fixed when the kernel is built.
    pub(crate) const SLICE_LENGTH_BITS: u32 = 56;

    /// A string among `values` is its position in `strings`.
    pub(crate) fn new(values: &'a [u64], strings: &'a [String]) -> Self {
        Self { values: values.iter(), strings, has_cut_slice: false }
    }

    /// The next scalar's bits.
    pub fn word(&mut self) -> u64 {
        *self.values.next().expect("a formatter reads what its message sent")
    }

    /// Passes over the fields of a variant that is not the active one.
    pub fn skip(&mut self, count: usize) {
        self.values.by_ref().take(count).for_each(drop);
    }

    /// The start of the next slice. `element` reads one element, which has `size` words.
    pub(crate) fn slice<T>(&mut self, size: usize, element: impl Fn(&mut Self) -> T) -> Box<[T]> {
        let header = self.word();
        let sent = (header >> Self::SLICE_LENGTH_BITS) as usize;
        let len = (header % (1 << Self::SLICE_LENGTH_BITS)) as usize;
        self.has_cut_slice |= len > sent;
        let elements = (0..len.min(sent)).map(|_| element(self)).collect();
        self.skip(sent.saturating_sub(len) * size);
        elements
    }

    /// The next string.
    pub(crate) fn text(&mut self) -> &str {
        let number = self.word();
        &self.strings[number as usize]
    }
}
