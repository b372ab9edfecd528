//! What an expression gives while a kernel is built: a value, or a place.
//!
//! A Rust value is a tree of IR values, so structs, tuples and short arrays are scalarised from the
//! start, and an immutable variable is just a name for such a tree. Only mutable variables and
//! longer arrays get local memory, most of which the SSA construction pass takes away again.

use std::rc::Rc;

use super::{Kind, Ty, closures::ViewId, lazy_references::LazyReference};
use crate::ir::{base::*, *};

/// The IR values that make up a Rust value.
#[derive(Clone)]
pub enum Data {
    /// A scalar, pointer or other single value.
    Leaf(Value),
    /// The fields or elements.
    Parts(Rc<[Data]>),
    /// An array, at an address whose contents do not change while the value is in use.
    Memory(Value),
    /// A large array of copies of one element, which is written out only where it is stored.
    Repeated(Rc<Operand>),
    /// A shared reference to a value that is not in memory.
    Lazy(Rc<LazyReference>),
    /// A field of a variant that is not the active one.
    Undefined,
}

/// A Rust value.
#[derive(Clone)]
pub struct Operand {
    /// Its type.
    pub ty: Ty,
    /// Its contents.
    pub data: Data,
}

impl Operand {
    /// A value that is held as one IR value.
    pub fn leaf(ty: &Ty, value: Value) -> Self {
        Self { ty: ty.clone(), data: Data::Leaf(value) }
    }

    /// A value of type `ty` whose parts are each one IR value.
    pub fn of_leaves(ty: &Ty, values: impl IntoIterator<Item = Value>) -> Self {
        Self { ty: ty.clone(), data: Data::Parts(values.into_iter().map(Data::Leaf).collect()) }
    }

    /// A tuple.
    pub fn tuple(fields: Vec<Self>) -> Self {
        let ty = Ty::tuple(fields.iter().map(|field| field.ty.clone()));
        Self { ty, data: Data::Parts(fields.into_iter().map(|field| field.data).collect()) }
    }

    /// `()`.
    pub fn unit() -> Self {
        Self::tuple(Vec::new())
    }

    /// The array that stays as it is at `ptr`, or a struct that only wraps it, such as a matrix.
    pub fn in_memory(ty: &Ty, ptr: Value) -> Option<Self> {
        let data = match (ty.kind(), ty.fields()) {
            _ if ty.has_cell() => return None,
            (Kind::Array(..), _) => Data::Memory(ptr),
            (Kind::Struct, [only]) => Data::Parts([Self::in_memory(&only.ty, ptr)?.data].into()),
            _ => return None,
        };
        Some(Self { ty: ty.clone(), data })
    }

    /// Where this value is, if [`in_memory`](Self::in_memory) made it.
    pub(super) fn address(&self) -> Option<Value> {
        match (&self.data, self.ty.kind(), self.ty.fields()) {
            _ if self.ty.has_cell() => None,
            (Data::Memory(ptr), ..) => Some(*ptr),
            (Data::Parts(parts), Kind::Struct, [only]) => {
                Self { ty: only.ty.clone(), data: parts[0].clone() }.address()
            }
            _ => None,
        }
    }

    pub(super) fn bool(value: Value) -> Self {
        Self::leaf(&Ty::primitive(Scalar::I1, false), value)
    }
}

/// Where a Rust value is stored.
#[derive(Clone)]
pub struct Place {
    /// The type of what is there.
    pub ty: Ty,
    /// The address.
    pub ptr: Value,
    /// The number of elements, if the type is a slice.
    pub len: Option<Value>,
    /// Whether it is part of a [`Data::Memory`], and so must be copied before it is changed.
    pub(super) frozen: bool,
    /// For a frozen slice, the array to copy.
    pub(super) origin: Option<SliceOrigin>,
    /// Set if this is part of a variable that a closure has captured.
    pub(super) view: Option<ViewId>,
    /// Whether it is among fields of a struct that are not at the host's offsets.
    pub(super) is_misplaced: bool,
}

/// An array's address and length, and where a slice starts in it.
#[derive(Clone, Copy)]
pub(super) struct SliceOrigin {
    pub array: Value,
    pub len: u64,
    pub start: Value,
}

impl Place {
    pub(super) fn new(ty: &Ty, ptr: Value) -> Self {
        Self {
            ty: ty.clone(),
            ptr,
            len: None,
            frozen: false,
            origin: None,
            view: None,
            is_misplaced: false,
        }
    }

    /// `&self` or `&mut self`.
    pub fn reference(self, mutable: bool) -> Operand {
        let ty = Ty::reference(self.ty, mutable);
        let ptr = self.ptr;
        self.len.map_or_else(|| Operand::leaf(&ty, ptr), |len| Operand::of_leaves(&ty, [ptr, len]))
    }
}

/// What an expression gave. A place is not read until its value is needed.
#[derive(Clone)]
pub(super) enum Term {
    Value(Operand),
    Place(Place),
    /// An element of a short array that is not in memory, at an index that is in bounds.
    Element(Operand, Value),
    /// A variable that has not been assigned yet, with its type if that was written.
    Declared(Ty),
}

impl Term {
    pub(super) fn ty(&self) -> &Ty {
        match self {
            Self::Value(Operand { ty, .. })
            | Self::Place(Place { ty, .. })
            | Self::Declared(ty) => ty,
            Self::Element(array, _) => array.ty.element().expect("an array has elements"),
        }
    }

    /// The type of the elements and their values, if this is a short array that is not in memory.
    pub(super) fn short_array(&self) -> Option<(&Ty, &[Data])> {
        match self {
            Self::Value(Operand { ty, data: Data::Parts(parts) }) if ty.is_short_array() => {
                Some((ty.element()?, parts))
            }
            _ => None,
        }
    }
}

/// What a [`Handle`](super::Handle) stands for.
#[derive(Clone)]
pub(super) struct Entry {
    pub term: Term,
    /// In a pattern: the variant that matched, whose fields come next.
    pub variant: Option<usize>,
    /// In a pattern: whether bindings are references by default, and if so whether `&mut`.
    pub by_reference: Option<bool>,
    /// If a call of a user's `deref` or `index` has led to this place, whether that was the `_mut`.
    pub lent: Option<bool>,
}

impl From<Term> for Entry {
    fn from(term: Term) -> Self {
        Self { term, variant: None, by_reference: None, lent: None }
    }
}

impl From<Operand> for Entry {
    fn from(value: Operand) -> Self {
        Term::Value(value).into()
    }
}

impl From<Place> for Entry {
    fn from(place: Place) -> Self {
        Term::Place(place).into()
    }
}

impl From<()> for Entry {
    fn from((): ()) -> Self {
        Operand::unit().into()
    }
}
