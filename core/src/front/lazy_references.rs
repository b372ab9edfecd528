//! Shared references to values that are not in memory.
//!
//! Rust borrows all the time: `a == b`, `x.len()` and most patterns take a `&`. Storing each such
//! value, only for SSA construction to remove the store again, would multiply the ops and hide
//! constants from the builder. So `&value` keeps the value itself, and dereferencing gives it back.
//! It gets an address only where something needs one, as when the reference is stored or merged.

use std::{cell::OnceCell, rc::Rc};

use super::{Data, Kind, Operand, Ty, memory};
use crate::ir::{base::*, *};

/// A shared reference whose target is stored only on demand.
pub struct LazyReference {
    pub(super) target: Operand,
    storage: Storage,
}

/// The local allocation for a value, once one of its references has needed it.
type Storage = Rc<OnceCell<Value>>;

impl LazyReference {
    /// Stores the value, and gives its address.
    pub(super) fn address(&self, emit: &mut Emitter) -> Value {
        let extent = self.target.ty.extent();
        let ptr = *self.storage.get_or_init(|| emit.allocate(AddressSpace::Local, extent));
        memory::store(emit, ptr, &self.target);
        ptr
    }
}

/// What makes two borrowed values the same one.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    /// A reference is stored in another form than a `Shared` with the same address.
    Leaf {
        value: Value,
        is_reference: bool,
    },
    Parts(*const Data),
    Lazy(*const LazyReference),
}

/// All references to one value share an address. Otherwise a merge of two would keep it in memory,
/// where nothing is known of it.
#[derive(Default)]
pub(super) struct LazyReferences(HMap<(Identity, Extent), Rc<LazyReference>>);

impl LazyReferences {
    /// `&value`, unless that is in memory or needs to be.
    pub fn borrow(&mut self, value: &Operand) -> Option<Operand> {
        let identity = match &value.data {
            _ if value.ty.needs_address() || value.address().is_some() => return None,
            Data::Leaf(leaf) => Identity::Leaf {
                value: *leaf,
                is_reference: !matches!(value.ty.kind(), Kind::Shared(_)),
            },
            Data::Parts(parts) => Identity::Parts(parts.as_ptr()),
            Data::Lazy(lazy) => Identity::Lazy(Rc::as_ptr(lazy)),
            Data::Memory(_) | Data::Repeated(_) | Data::Undefined => return None,
        };
        let reference = |storage| Rc::new(LazyReference { target: value.clone(), storage });
        // The first reference keeps the data alive, and so its identity apart from any other.
        let first = self
            .0
            .entry((identity, value.ty.extent()))
            .or_insert_with(|| reference(Storage::default()));
        let data = Data::Lazy(reference(first.storage.clone()));
        Some(Operand { ty: Ty::reference(value.ty.clone(), false), data })
    }
}
