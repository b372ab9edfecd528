//! Places in source, and the error that points at them.

mod excerpt;

use std::fmt;

use pliron::{
    context::Context,
    location::{Location, Source},
    uniqued_any,
};
use serde::{Deserialize, Serialize};

/// Names a pliron location that is a place in the IR text that was parsed, as opposed to one that
/// the text merely states.
pub(crate) const IN_TEXT: &str = "text";

/// A place in a Rust source file, or in IR text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceLocation {
    /// The file, as `file!()` would name it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// The column, in characters from 1.
    pub column: u32,
    /// Whether `file` is the name that was given to the parser, and so may be shown in an error.
    is_in_ir_text: bool,
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// A place, followed by the calls that led to it.
///
/// It displays as lines that follow a message, with the first place's source if that can be read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Trace(pub Vec<SourceLocation>);

impl Trace {
    /// Flattens an op's location.
    pub fn of(ctx: &Context, location: &Location) -> Self {
        let places = |inner: &Location| Self::of(ctx, inner).0;
        Self(match location {
            Location::SrcPos { src, pos } => vec![SourceLocation {
                file: match src {
                    Source::File(path) => uniqued_any::get(ctx, *path).display().to_string(),
                    Source::InMemory => "<IR text>".to_owned(),
                },
                line: pos.line.unsigned_abs(),
                column: pos.column.unsigned_abs(),
                is_in_ir_text: false,
            }],
            Location::CallSite { callee, caller } => [places(callee), places(caller)].concat(),
            Location::Named { name, child_loc } if name == IN_TEXT => {
                let mark = |place| SourceLocation { is_in_ir_text: true, ..place };
                places(child_loc).into_iter().map(mark).collect()
            }
            Location::Named { child_loc, .. } => places(child_loc),
            Location::Fused { locations, .. } => locations.first().map(places).unwrap_or_default(),
            Location::Unknown => Vec::new(),
        })
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut places = self.0.iter();
        if let Some(first) = places.next() {
            write!(f, "\n --> {first}")?;
            if let Some(excerpt) = excerpt::render(first) {
                write!(f, "\n{excerpt}")?;
            }
        }
        // A recursion passes the same places many times.
        let mut shown = std::collections::HashSet::new();
        places
            .filter(|&caller| shown.insert(caller))
            .try_for_each(|caller| write!(f, "\n  = called from {caller}"))
    }
}

/// Another place that an error involves.
#[derive(Clone, Debug)]
pub struct Note {
    /// What it has to do with the error.
    pub text: String,
    /// Where it is.
    pub trace: Trace,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\nnote: {}{}", self.text, self.trace)
    }
}

/// Why a kernel that rustc accepted cannot be compiled for a device.
///
/// Its `Display` form has each place as `file:line:column`, and the line of source there if the
/// file can be read.
#[derive(Clone, Debug)]
pub struct CompileError {
    message: String,
    trace: Trace,
    notes: Vec<Note>,
    help: Option<Box<str>>,
}

impl CompileError {
    /// An error about the code at `location`.
    pub fn new(ctx: &Context, location: &Location, message: impl Into<String>) -> Self {
        Self::at(Trace::of(ctx, location), message)
    }

    /// An error about the code that `trace` leads to.
    #[doc(hidden)]
    pub fn at(trace: Trace, message: impl Into<String>) -> Self {
        Self { message: message.into(), trace, notes: Vec::new(), help: None }
    }

    /// Adds a place, unless the last note is about the same line.
    pub(crate) fn with_note(mut self, ctx: &Context, location: &Location, text: &str) -> Self {
        let trace = Trace::of(ctx, location);
        let line = |trace: &Trace| trace.0.first().map(|place| (place.file.clone(), place.line));
        if self.notes.last().is_none_or(|last| line(&last.trace) != line(&trace)) {
            self.notes.push(Note { text: text.into(), trace });
        }
        self
    }

    /// Adds advice on how to mend the code.
    pub(crate) fn with_help(self, help: String) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Resolves the location of one of pliron's errors, so that it outlives `ctx`.
    pub fn from_pliron(ctx: &Context, error: &pliron::result::Error) -> Self {
        Self::new(ctx, &error.loc, error.err.to_string())
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Where it is wrong, followed by the calls that led there.
    pub fn locations(&self) -> &[SourceLocation] {
        &self.trace.0
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.message, self.trace)?;
        self.notes.iter().try_for_each(|note| note.fmt(f))?;
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for CompileError {}
