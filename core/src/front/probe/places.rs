//! Finds the twins of a user's `Index` and `Deref`.
//!
//! Each question here has several answers, of which method lookup takes the first that applies: an
//! inherent method, then a trait's that takes `self`, then `&self`, then `&mut self`.

use std::{
    any::type_name,
    ops::{Deref, Index},
    rc::Rc,
    slice::SliceIndex,
};

use warpweft_macros::call_twin;

use super::{
    Slot, any,
    maybe::{Holds, No},
};
pub use crate::front::deref::Accessors;
use crate::{
    front::{DeviceType, Row, Ty, deref::Pointer},
    function_of,
    library::std::mirror::{DeviceDeref, DeviceDerefMut, DeviceIndex, DeviceIndexMut},
};

/// Finds what `base[index]` indexes. Method lookup dereferences `base` until it has an `Index`,
/// just as indexing does.
pub trait Container<I>: Index<I> {
    /// The container, whose type goes in the first slot. The second is that of the index.
    fn warpweft_container<'a>(&mut self, _: Slot<Self>, _: Slot<I>) -> &'a mut Self {
        any()
    }
}

impl<C: Index<I> + ?Sized, I> Container<I> for C {}

/// A container, and the type that it is indexed by.
pub struct Indexing<C: ?Sized, I>(pub Slot<C>, pub Slot<I>);

/// What the builder indexes by an `I` itself.
pub trait Sequence<I> {}
impl<T, I: SliceIndex<[T]>> Sequence<I> for [T] {}
impl<T, const N: usize, I: SliceIndex<[T]>> Sequence<I> for [T; N] {}

impl<C: Sequence<I> + ?Sized, I> Indexing<C, I> {
    /// The row with no twin.
    pub fn warpweft_row(self) -> Row {
        Row::Index(None)
    }
}

fn index<C: DeviceIndex<I> + ?Sized, I: DeviceType>() -> Accessors {
    let shared = function_of!(call_twin!(<C as DeviceIndex<I>>::index(any(), any())));
    Accessors { shared, mutable: None }
}

/// Applies if `IndexMut` has a twin too.
pub trait IndexedBothWays {
    /// The row with both twins.
    fn warpweft_row(self) -> Row;
}

impl<C: DeviceIndexMut<I> + ?Sized, I: DeviceType> IndexedBothWays for Indexing<C, I> {
    fn warpweft_row(self) -> Row {
        let mutable = function_of!(call_twin!(<C as DeviceIndexMut<I>>::index_mut(any(), any())));
        Row::Index(Some(Accessors { mutable: Some(mutable), ..index::<C, I>() }))
    }
}

/// Applies to any other container, and refuses one whose `Index` has no twin.
pub trait IndexedToRead<C: ?Sized, I> {
    /// The row with the twin of `index`.
    fn warpweft_row(&self) -> Row
    where
        C: DeviceIndex<I>,
        I: DeviceType,
    {
        Row::Index(Some(index::<C, I>()))
    }
}

impl<C: ?Sized, I> IndexedToRead<C, I> for Indexing<C, I> {}

/// The bound `T: Deref`.
pub struct IsDeref<T>(pub Slot<T>);

impl<T: Deref> Holds<()> for IsDeref<T> {}

/// A struct or enum, and whether any instance of it [may](super::maybe) have `Deref`.
pub struct Dereferencing<T, Answer>(pub Slot<T>, pub Answer);

/// What is known of a type's `Deref`.
pub enum Derefs {
    /// It has none.
    Never,
    /// It may have one, which device code cannot call.
    OnHost,
    /// Every instance has one, with these twins.
    With(Accessors),
}

impl<T> Dereferencing<T, No> {
    /// It has no `Deref`.
    pub fn warpweft_derefs(self) -> Derefs {
        Derefs::Never
    }
}

fn deref<T: DeviceDeref>() -> Accessors {
    Accessors { shared: function_of!(call_twin!(T::deref(any()))), mutable: None }
}

/// Applies if `DerefMut` has a twin too.
pub trait DerefsBothWays {
    /// Both twins.
    fn warpweft_derefs(self) -> Derefs;
}

impl<T: DeviceDerefMut, Answer> DerefsBothWays for Dereferencing<T, Answer> {
    fn warpweft_derefs(self) -> Derefs {
        let mutable = Some(function_of!(call_twin!(T::deref_mut(any()))));
        Derefs::With(Accessors { mutable, ..deref::<T>() })
    }
}

/// Applies if `Deref` has a twin.
pub trait DerefsToRead {
    /// That twin.
    fn warpweft_derefs(&self) -> Derefs;
}

impl<T: DeviceDeref, Answer> DerefsToRead for Dereferencing<T, Answer> {
    fn warpweft_derefs(&self) -> Derefs {
        Derefs::With(deref::<T>())
    }
}

/// Applies to any other type.
pub trait DerefsOnHost {
    /// No twin.
    fn warpweft_derefs(&mut self) -> Derefs {
        Derefs::OnHost
    }
}

impl<T, Answer> DerefsOnHost for Dereferencing<T, Answer> {}

/// The traits that [`Dereferencing`] needs in scope.
pub mod derefs {
    pub use super::{DerefsBothWays as _, DerefsOnHost as _, DerefsToRead as _};
    pub use crate::front::probe::maybe::Undecided as _;
}

/// `ty`, the description of `T`, with its `Deref`. `T` is declared in `module`, and its fields have
/// these `visibilities`.
pub fn with_derefs<T>(
    ty: Ty,
    derefs: Derefs,
    module: &'static str,
    visibilities: &'static str,
) -> Ty {
    let accessors = match derefs {
        Derefs::Never => return ty,
        Derefs::OnHost => None,
        Derefs::With(accessors) => Some(accessors),
    };
    ty.with_pointer(Some(Rc::new(Pointer {
        name: type_name::<T>(),
        accessors,
        module,
        visibilities,
    })))
}
