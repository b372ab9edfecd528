//! Tells in which order `a += b` evaluates its operands.
//!
//! If both are primitives, Rust evaluates `b` first. Otherwise it is a call of `add_assign`, which
//! evaluates `a` first. In a generic function it is a call even if `T` turns out to be `u32`, so
//! the concrete types that the builder sees do not settle it. Instead the table asks in the user's
//! own function, where a type parameter is never primitive: `(&Operands(a, b)).order()` finds
//! [`Builtin`] if it applies, and otherwise borrows once more and finds [`Overloaded`].

use super::Slot;
use crate::front::Row;

/// The types of a compound assignment's operands.
pub struct Operands<A, B>(pub Slot<A>, pub Slot<B>);

/// A type that the compiler does arithmetic on itself.
pub trait Native {}

macro_rules! native {
    ($($ty:ty)*) => {$(impl Native for $ty {})*};
}

native!(bool u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

/// Applies to two primitives.
pub trait Builtin {
    /// The row that says so.
    fn order(&self) -> Row {
        Row::Holds(true)
    }
}

impl<A: Native, B: Native> Builtin for Operands<A, B> {}

/// Applies to operands that are not both primitives.
pub trait Overloaded {
    /// The row that says so.
    fn order(&self) -> Row {
        Row::Holds(false)
    }
}

impl<A, B> Overloaded for &Operands<A, B> {}
