//! Finds an inherent method that has no twin, and that hides a trait's method with the same `self`.
//!
//! ```text
//! #[device] impl Shape for Strip { fn area(&self) -> u32 { .. } }
//! impl Strip { fn area(&self) -> u32 { .. } } // The host's `strip.area()` calls this one.
//! ```
//!
//! Device code would call the trait's twin, the only one there is. No test at the call can tell the
//! two methods apart, since the trait is in scope there and their signatures can be equal. So each
//! trait `impl` gets a *guard*: a module where the only trait in scope is a *decoy*, which gives
//! every type methods with those names. Calling one there finds either the type's own method or the
//! decoy's, which returns [`Absent`], and [`not_hidden`] accepts only that. An inherent method that
//! does have a twin is fine, since both lookups prefer it. Its `impl` says so with [`HasTwin`].
//!
//! A generic type is tested with its arguments left to inference, which finds a method of any one
//! instance. Afterwards they are settled on a *sample*: the first [`Candidate`] that meets the
//! `impl`'s bounds. A type that dereferences to one of its arguments is settled first, since rustc
//! looks no method up on a type whose last target is unknown.
//!
//! That guard cannot see a method that is private to another module. So a function that calls a
//! method on a parameter has a guard too, in its own module.
//!
//! `macros/src/hiding.rs` and `macros/src/private_methods.rs` write the guards.

use std::{marker::PhantomData, ops::Deref};

pub use warpweft_macros::guard_against_hiding as guard;

use super::{
    Slot, any,
    lookup::ByValue,
    maybe::{Holds, Maybe, No},
};

/// What a decoy's method returns.
pub struct Absent;

/// Stands in for a type that needs no test.
pub struct Untested;

/// The type's inherent method whose name hashes to `NAME` has a twin. `Set` keeps the library's
/// blanket `impl`s apart.
pub trait HasTwin<const NAME: u64, Set = ()> {}

/// One of the library's traits of twins, by the hash of its name.
pub struct Set<const NAME: u64>;

/// The bound `T: HasTwin<NAME>`.
pub struct IsTwinned<T: ?Sized, const NAME: u64>(pub Slot<T>);

impl<T: HasTwin<NAME, Set> + ?Sized, const NAME: u64, Set> Holds<Set> for IsTwinned<T, NAME> {}

/// A trait's `impl` gives the type a method whose name hashes to `NAME`. `Guard` is a type of that
/// `impl`'s own.
pub trait HasTraitMethod<const NAME: u64, Guard> {}

/// The bound `T: HasTraitMethod<NAME, _>`.
pub struct IsFromTrait<T: ?Sized, const NAME: u64>(pub Slot<T>);

impl<T, const NAME: u64, Guard> Holds<Guard> for IsFromTrait<T, NAME> where
    T: HasTraitMethod<NAME, Guard> + ?Sized
{
}

/// Chooses the type to test by the answer to [`IsFromTrait`].
pub trait Keep<T: ?Sized> {
    /// `T`, if there is a trait's method to hide.
    type Tested: ?Sized;
}

impl<T: ?Sized> Keep<T> for Maybe {
    type Tested = T;
}

impl<T: ?Sized> Keep<T> for No {
    type Tested = Untested;
}

/// The type to test a call's method on.
pub fn kept<A: Keep<T>, T: ?Sized>(_: A, _: Slot<T>) -> Slot<A::Tested> {
    any()
}

/// Chooses the type to test by the answer to [`IsTwinned`].
pub trait Choose<T: ?Sized> {
    /// `T`, unless its method has a twin.
    type Tested: ?Sized;
}

impl<T: ?Sized> Choose<T> for No {
    type Tested = T;
}

impl<T: ?Sized> Choose<T> for Maybe {
    type Tested = Untested;
}

/// Never holds. It [may](super::maybe) hold of a type whose `Deref`s end at an unknown type.
pub trait Endless {}
impl<T: Deref<Target: Endless> + ?Sized> Endless for T {}

/// The bound `T: Endless`.
pub struct IsEndless<T: ?Sized>(pub Slot<T>);

impl<T: Endless + ?Sized> Holds<()> for IsEndless<T> {}

/// Settles the `Open` arguments on the `Sample`, or not, by the answer to [`IsEndless`].
pub trait Settle<Open, Sample> {}
impl<Open, Sample> Settle<Open, Sample> for No {}
impl<Sample> Settle<Sample, Sample> for Maybe {}

/// Applies [`Settle`].
pub fn settle<Answer: Settle<Open, Sample>, Open, Sample>(_: Answer, _: &Open, _: &Sample) {}

/// The type to test, as each kind of `self`.
pub struct Receivers<'a, T: ?Sized> {
    /// For `self`.
    pub value: ByValue<T, Untested>,
    /// For `&self`.
    pub borrowed: &'a T,
    /// For `&mut self`.
    pub mutable: &'a mut T,
}

/// The receivers to test a method of `T` on.
pub fn receivers<'a, A: Choose<T>, T: ?Sized>(_: A, _: Slot<T>) -> Receivers<'a, A::Tested> {
    any()
}

/// Generic arguments to try an `impl` with. If they do not meet its bounds, lookup goes on to
/// `Next`.
pub struct Candidate<Arguments, Next>(PhantomData<(Arguments, Next)>);

impl<Arguments, Next> Deref for Candidate<Arguments, Next> {
    type Target = Next;

    fn deref(&self) -> &Next {
        any()
    }
}

/// Names the arguments of a [`Candidate`].
pub trait HasArguments<Arguments> {}
impl<Arguments, Next> HasArguments<Arguments> for Candidate<Arguments, Next> {}

/// What comes after the last candidate.
pub struct NoSample;

#[allow(missing_docs, reason = "each stands in for the guard's method of that name")]
impl NoSample {
    pub fn warpweft_sample(&self) -> Self {
        any()
    }

    pub fn warpweft_open(&self) -> Self {
        any()
    }

    pub fn warpweft_subject(&self) -> Slot<Untested> {
        any()
    }
}

/// What a test returns if it finds the decoy. That settles the `Open` arguments on the `Sample`.
/// `Name` is a type with the method's name.
#[diagnostic::on_unimplemented(
    message = "this type has a host-only method `{Name}`, which hides the trait's",
    label = "the host would call the type's own method, and device code the trait's",
    note = "put `#[device]` on the `impl` that has the type's own method, or rename one of them"
)]
pub trait NotHidden<Open, Sample, Name> {}

#[diagnostic::do_not_recommend]
impl<Sample, Name> NotHidden<Sample, Sample, Name> for Absent {}

/// Compiles if the test found the decoy.
pub fn not_hidden<Name, Found: NotHidden<Open, Sample, Name>, Open, Sample>(
    _: Slot<Name>,
    _: Found,
    _: Open,
    _: Sample,
) {
}

/// The standard traits that the macro knows by name, and their derives.
pub mod standard_traits {
    pub use std::{
        borrow::{Borrow, BorrowMut},
        clone::Clone,
        cmp::{Ord, PartialEq, PartialOrd},
        convert::{AsMut, AsRef, From, Into, TryFrom, TryInto},
        default::Default,
        hash::{Hash, Hasher},
        iter::{DoubleEndedIterator, ExactSizeIterator, IntoIterator, Iterator, Product, Sum},
        ops::*,
    };
}
