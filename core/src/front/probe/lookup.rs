//! Checks that method lookup finds nothing for the host before it finds a call's twin.
//!
//! For `receiver.name()`, rustc dereferences the receiver step by step. At each step's type `U` it
//! looks for a method whose `self` is `U`, then `&U`, then `&mut U` (the Rust Reference, "Method
//! call expressions"). The twin has another name, and so a lookup of its own, which passes over any
//! method that has no twin. Stable Rust cannot name the method that the host's lookup finds.
//!
//! So at each call, [`Route`] works out the types that lookup tried before the twin's `self`. The
//! shadow then calls `name` on those, with a *decoy* in scope: a trait that gives them a method of
//! that name, which returns [`Absent`]. An inherent method wins over the decoy, and returns another
//! type. A trait's method makes the call ambiguous. Both are errors on the line of the call.
//!
//! There are two decoys. One takes `&mut self`, so it comes last at its step, and one call tests
//! the whole step. The other takes `self`, and tests just one type. For `x.len()` with an `x` of
//! `&&[f32]`, where the twin takes `&[f32]`, the one test is of the whole step `&&[f32]`.
//!
//! The macro cannot know the number of steps, so it writes a fixed number of tests, and those with
//! nothing to test get a stand-in. A longer route is an error. Lookup cannot go on from a number,
//! so a call on one has only the two tests of its first step.
//!
//! The twins of [`Float`]'s and [`Integer`]'s methods are in scope even where those traits are not.
//! A call of one has two more tests:
//! that the host finds a method as early, and that it is no other trait's.
//!
//! An inherent method with the same `self` as the twin is left to [`hiding`](super::hiding).

use std::{marker::PhantomData, ops::Deref};

use super::{Call, Callable, Probe, Slot, any, hiding::Absent};
pub use crate::library::number::{Float, Integer};
use crate::{front::DeviceType, library::shared_memory::Shared};

/// Stands for the `self` of a twin that has none, or that cannot be called.
pub struct NoSelf;

/// A user's own type with `Deref`, or a type parameter with that bound, which lookup can go on
/// from.
///
/// `#[device] impl Deref` implements it. A parameter cannot have it as a bound, since that may stand
/// for a reference, which would then have two routes. So the shadow lists those in `Generic`, as
/// nested pairs. rustc infers `At`, the position in that list.
pub trait Opens<Generic, At> {}

#[diagnostic::do_not_recommend]
impl<T: ?Sized, Rest> Opens<(Slot<T>, Rest), ()> for T {}

#[diagnostic::do_not_recommend]
impl<T: Opens<Rest, At> + ?Sized, First, Rest, At> Opens<(First, Rest), way::Later<At>> for T {}

/// The slot for what a reference points to.
pub fn behind<R: Deref>(_: Slot<R>) -> Slot<R::Target> {
    super::slot()
}

/// Stands for the step before the first, and for one that is no reference.
pub struct Start;

/// Any step but a `&T`. After that one, lookup has tried `&T` before it borrows the `T`.
pub trait NotSharedReference {}
impl NotSharedReference for Start {}
impl<T: ?Sized> NotSharedReference for &mut T {}
impl<T> NotSharedReference for Shared<T> {}
impl<T, const N: usize> NotSharedReference for [T; N] {}

/// Any step but a `&mut T`. After that one, lookup has tried `&mut T` before it borrows the `T`.
pub trait NotMutableReference {}
impl NotMutableReference for Start {}
impl<T: ?Sized> NotMutableReference for &T {}
impl<T> NotMutableReference for Shared<T> {}
impl<T, const N: usize> NotMutableReference for [T; N] {}

/// How lookup gets from the step `Self` to a method whose `self` is `Found`.
///
/// `Last` is the step before this one. `Steps` and `Borrows` are the types to test so far, as in
/// [`Tried`]. Each is a shift register: a tuple that starts full of `Untested`, and drops one of
/// those from its front for each type that joins at its back.
///
/// `Generic` is as for [`Opens`]. `Way` keeps the `impl`s apart.
/// rustc infers it, since only one can apply.
#[diagnostic::on_unimplemented(
    message = "device code cannot call a method through this receiver",
    note = "it follows references, `Shared`, arrays and each `#[device] impl Deref`: at \
            most five, of which two may be `&mut`",
    note = "dereference the receiver yourself, as in `(**value).method()`"
)]
pub trait Route<Found: ?Sized, Last, Steps, Borrows, Untested, Generic, Way> {
    /// The [`Tried`] types.
    type Tried;
}

/// The `Steps` of a route that has passed none.
type NoSteps<N> = (N, N, N, N, N);

/// The `Borrows` of a route that has passed no `&mut T`.
type NoBorrows<N> = (N, N, N, N);

/// The types that lookup tried first. Where there is none, a field is `Untested`, which has the
/// decoys' methods as its own.
pub struct Tried<Steps, Borrows, Value: ?Sized, Borrowed, Untested> {
    /// The steps that lookup passed.
    pub steps: Steps,
    /// `&S` and `&mut S`, for each of those steps `S` that is a `&mut T`. The test of `S` finds
    /// `T`'s decoy at once, and never gets to these.
    pub borrows: Borrows,
    /// `&U`, if the twin's `self` is `&mut U`.
    pub borrowed: Borrowed,
    /// `U`, if the twin's `self` is `&U` or `&mut U`.
    pub value: ByValue<Value, Untested>,
}

/// The ways of [`Route`].
pub mod way {
    /// The method takes this step's type.
    pub struct Value;
    /// It borrows this step's type.
    pub struct Borrowed;
    /// It borrows this step's type mutably.
    pub struct Mutable;
    /// It is at a later step.
    pub struct Later<Way>(Way);
    /// It is past a `Deref`, of the type at this position.
    pub struct Through<At, Way>(At, Way);
    /// The twin does not say.
    pub struct Unknown;
}

#[diagnostic::do_not_recommend]
impl<U: ?Sized, Last, Steps, Borrows, N, G> Route<U, Last, Steps, Borrows, N, G, way::Value> for U {
    type Tried = Tried<Steps, Borrows, N, N, N>;
}

#[diagnostic::do_not_recommend]
impl<U: ?Sized, Last, Steps, Borrows, N, G> Route<&U, Last, Steps, Borrows, N, G, way::Borrowed>
    for U
where
    Last: NotSharedReference,
{
    type Tried = Tried<Steps, Borrows, U, N, N>;
}

#[diagnostic::do_not_recommend]
impl<'a, U: ?Sized, Last, Steps, Borrows, N, G>
    Route<&'a mut U, Last, Steps, Borrows, N, G, way::Mutable> for U
where
    Last: NotMutableReference,
{
    type Tried = Tried<Steps, Borrows, U, &'a U, N>;
}

#[diagnostic::do_not_recommend]
impl<U: ?Sized, Steps, Borrows, N, G> Route<NoSelf, Start, Steps, Borrows, N, G, way::Unknown>
    for U
{
    type Tried = Tried<Steps, Borrows, N, N, N>;
}

/// Lets a route pass a `$step` and go on at `$next`, while its `Borrows` go from `$old` to `$new`.
macro_rules! passes {
    ($([$($generics:tt)*] $step:ty => $next:ty, $old:ty => $new:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*, Found: ?Sized, Last, A, B, C, D, N, G, Way>
            Route<Found, Last, (N, A, B, C, D), $old, N, G, way::Later<Way>> for $step
        where
            $next: Route<Found, $step, (A, B, C, D, $step), $new, N, G, Way>,
        {
            type Tried =
                <$next as Route<Found, $step, (A, B, C, D, $step), $new, N, G, Way>>::Tried;
        }
    )*};
}

passes! {
    ['a, T: ?Sized, Borrows] &'a T => T, Borrows => Borrows;
    [T, Borrows] Shared<T> => T, Borrows => Borrows;
    [T, const LEN: usize, Borrows] [T; LEN] => [T], Borrows => Borrows;
    ['a, T: ?Sized, X, Y] &'a mut T => T, (N, N, X, Y) => (X, Y, &'a &'a mut T, &'a mut &'a mut T);
}

#[diagnostic::do_not_recommend]
impl<U, Found: ?Sized, Last, A, B, C, D, Borrows, N, G, At, Way>
    Route<Found, Last, (N, A, B, C, D), Borrows, N, G, way::Through<At, Way>> for U
where
    U: Opens<G, At> + Deref<Target: Route<Found, Start, (A, B, C, D, U), Borrows, N, G, Way>>,
{
    type Tried = <U::Target as Route<Found, Start, (A, B, C, D, U), Borrows, N, G, Way>>::Tried;
}

/// A `T` to pass by value. No method takes an unsized one, so `Untested` stands in for that.
pub struct ByValue<T: ?Sized, Untested>(PhantomData<(Slot<T>, Untested)>);

impl<T, Untested> ByValue<T, Untested> {
    /// The value.
    pub fn warpweft_sized(&self) -> T {
        any()
    }
}

/// A `T` if it is the kind of number that is asked for, and otherwise `Untested`.
pub struct IfNumber<T: ?Sized, Untested>(PhantomData<(Slot<T>, Untested)>);

impl<T: Float, Untested> IfNumber<T, Untested> {
    /// The float.
    pub fn warpweft_float(&self) -> T {
        any()
    }
}

impl<T: Integer, Untested> IfNumber<T, Untested> {
    /// The integer.
    pub fn warpweft_integer(&self) -> T {
        any()
    }
}

/// What [`ByValue`] and [`IfNumber`] fall back on.
pub struct Fallback<Untested>(Untested);

impl<Untested> Fallback<Untested> {
    /// The stand-in.
    pub fn warpweft_sized(&self) -> Untested {
        any()
    }

    /// The stand-in.
    pub fn warpweft_float(&self) -> Untested {
        any()
    }

    /// The stand-in.
    pub fn warpweft_integer(&self) -> Untested {
        any()
    }
}

impl<T: ?Sized, Untested> Deref for ByValue<T, Untested> {
    type Target = Fallback<Untested>;

    fn deref(&self) -> &Self::Target {
        any()
    }
}

impl<T: ?Sized, Untested> Deref for IfNumber<T, Untested> {
    type Target = Fallback<Untested>;

    fn deref(&self) -> &Self::Target {
        any()
    }
}

/// What a number's test returns if the host finds no method that takes the number by value.
pub struct TooLate;

/// Anything that a number's test can return but [`TooLate`].
#[diagnostic::on_unimplemented(
    message = "device code would call the method of `Float` or `Integer` here, and the host another",
    note = "name the one you mean, as in `Trait::method(..)`"
)]
pub trait InTime {}
#[diagnostic::do_not_recommend]
impl InTime for Absent {}
#[diagnostic::do_not_recommend]
impl<T: DeviceType> InTime for T {}

/// A method call that is yet to be tested. `N` is `Untested`, and `G` the list for [`Opens`].
pub struct Method<Receiver: ?Sized, Found: ?Sized, N, G, R, Link>(
    Slot<Receiver>,
    Slot<Found>,
    PhantomData<(N, G, R, Link)>,
);

/// A [`Route`] that ends at its first step.
#[diagnostic::on_unimplemented(
    message = "device code needs the names of the primitive types to mean those types"
)]
pub trait Direct<Found: ?Sized, N, Way> {
    /// The `value` and `borrowed` of [`Tried`].
    type Tried;
}

impl<U, N> Direct<U, N, way::Value> for U {
    type Tried = (N, N);
}

impl<U, N> Direct<&U, N, way::Borrowed> for U {
    type Tried = (U, N);
}

impl<'a, U, N> Direct<&'a mut U, N, way::Mutable> for U {
    type Tried = (U, &'a U);
}

impl<U, N> Direct<NoSelf, N, way::Unknown> for U {
    type Tried = (N, N);
}

/// What the tests of a call return if each finds the decoy.
#[diagnostic::on_unimplemented(
    message = "the host would call another method of this name, which has no device version here",
    label = "device code would call the one that it hides",
    note = "put `#[device]` on the `impl` that has the host's method",
    note = "or name the one you mean, as in `Type::method(..)`"
)]
pub trait AllAbsent {}

#[diagnostic::do_not_recommend]
impl AllAbsent for (NoSteps<Absent>, (Absent, Absent, Absent, Absent, Absent, Absent)) {}

#[diagnostic::do_not_recommend]
impl AllAbsent for (Absent, Absent) {}

impl<Receiver: ?Sized, Found: ?Sized, N, G, R, Link> Method<Receiver, Found, N, G, R, Link> {
    /// The receivers to test.
    pub fn tried<Tried, Way>(&self) -> Tried
    where
        Receiver: Route<Found, Start, NoSteps<N>, NoBorrows<N>, N, G, Way, Tried = Tried>,
    {
        any()
    }

    /// The receivers to test, for a call on a number.
    pub fn tried_directly<Tried, Way>(&self) -> Tried
    where
        Receiver: Direct<Found, N, Way, Tried = Tried>,
    {
        any()
    }

    /// The twin's `self`.
    pub fn found(&self) -> IfNumber<Found, N> {
        any()
    }

    /// The call's result, once the tests have passed.
    pub fn get<Tests: AllAbsent>(self, _: Tests) -> R
    where
        Link: Callable,
    {
        any()
    }
}

impl Probe {
    /// Compiles if the host has a method that takes a number by value.
    pub fn taken_by_value(self, _: impl InTime) {}

    /// Records the twin of a method that is called on a `Receiver`.
    pub fn method<Receiver: ?Sized, Found: ?Sized, N, G, R, F, Link>(
        self,
        _: Slot<F>,
        _: Slot<Receiver>,
        _: (Slot<N>, G),
        _: Call<R, F, Link, Found>,
    ) -> Method<Receiver, Found, N, G, R, Link> {
        any()
    }
}
