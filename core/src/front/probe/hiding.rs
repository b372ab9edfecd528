//! Finds a host-only method that hides a trait's from the host, while device code would still find
//! the trait's twin.

use std::{marker::PhantomData, ops::Deref};

use super::any;

/// What a type's name for a method gives when the type has no such method of its own.
pub struct Absent;
/// What it is when it has.
pub struct Present;

impl Absent {
    /// This comes before the trait's, which applies to everything.
    pub fn presence(self) -> Self {
        self
    }

    /// The value to look for a host-only method on, when the type has no device method of that
    /// name.
    pub fn unless_present<T>(self, sample: T) -> T {
        sample
    }
}

impl Present {
    /// A value with no methods, since the type's own has a twin.
    pub fn unless_present<T>(self, _: T) -> &'static mut NoSample {
        any()
    }
}

/// Generic arguments to try a type with. If they do not meet its bounds, lookup goes on to `Next`.
pub struct Candidate<Arguments, Next>(PhantomData<(Arguments, Next)>);

impl<Arguments, Next> Deref for Candidate<Arguments, Next> {
    type Target = Next;

    fn deref(&self) -> &Next {
        any()
    }
}

/// What comes after the last candidate.
pub struct NoSample;

impl NoSample {
    /// A value with no methods.
    pub fn sample(&self) -> &'static mut Self {
        any()
    }
}

/// Anything but [`Absent`].
pub trait Presence: Sized {
    /// The answer.
    fn presence(self) -> Present {
        Present
    }
}

impl<T> Presence for T {}

/// Whether a type has a method of its own, and whether it has that method's twin.
#[diagnostic::on_unimplemented(
    message = "this type has a host-only method of the same name, which hides this one",
    label = "the host would call the other method, and device code this one",
    note = "put `#[device]` on the `impl` that has the other method, or rename it"
)]
pub trait Agrees {}
#[diagnostic::do_not_recommend]
impl<Twin> Agrees for (Absent, Twin) {}
#[diagnostic::do_not_recommend]
impl Agrees for (Present, Present) {}

/// Compiles if they agree.
pub fn not_hidden(_: impl Agrees) {}
