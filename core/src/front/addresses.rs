//! Gives variables addresses of their own, in kernels that can tell.
//!
//! An immutable variable is usually just a name for some IR values. A reference to it, or to one of
//! its fields, points to a copy, and equal values share one. Safe Rust cannot notice that, but raw
//! pointers can: they are compared, subtracted, and moved from one field to the next.
//!
//! So the first raw pointer that is made from a reference stops the build, which starts again with
//! addresses *visible*. Each of the user's variables is then in memory. The builder remembers what
//! the immutable ones hold, so that constants are still seen through them, and SSA construction
//! removes whatever storage turns out to be idle.

use std::collections::BTreeMap;

use super::{
    Data, KernelBuilder, Kind, Operand, Outcome, Place, Ty,
    values::{Entry, Term},
};
use crate::ir::{base::*, *};

/// Whether a kernel's addresses are visible, and what the builder keeps if they are.
#[derive(Default)]
pub(super) struct Addresses {
    pub are_visible: bool,
    /// Whether the build has stopped because they are not.
    pub are_needed: bool,
    /// The number or pointer at each offset of each allocation that never changes.
    contents: HMap<(Value, u64), Operand>,
    /// Where each constant is, by its address on the host, its size and whether it is in a table.
    constants: HMap<(u64, u64, bool), Value>,
    /// Where each of those ends on the host, by where it starts.
    ends: BTreeMap<u64, u64>,
    /// The bytes of those tables.
    tables: HSet<Vec<u8>>,
    /// The targets of the `&raw`s whose places are [misplaced](Place::is_misplaced).
    misplaced: Vec<Ty>,
    /// The targets of the raw pointers that have been moved or cast.
    roaming: Vec<Ty>,
}

impl Addresses {
    /// Refuses a constant that is part of another on the host. Each gets a place of its own here,
    /// which a pointer could tell.
    fn check_overlap(&mut self, start: u64, size: u64) -> Outcome<()> {
        let end = start + size;
        let last = self.ends.range(..end).next_back();
        if size > 0 && last.is_some_and(|(&from, &to)| to > start && (from, to) != (start, end)) {
            return Err("a kernel with raw pointers cannot use both a static and another that \
                        refers to part of it, such as `&TABLE[1]`; keep the index instead"
                .into());
        }
        self.ends.extend((size > 0).then_some((start, end)));
        Ok(())
    }

    /// Refuses a kernel in which a pointer to a misplaced field may be moved to another field.
    /// Pointers are told apart only by their types, since one may have been stored anywhere.
    fn check_roaming(&self) -> Outcome<()> {
        let roams = |field: &Ty| self.roaming.iter().any(|ty| ty.is_laid_out_as(field));
        if !self.misplaced.iter().any(roams) {
            return Ok(());
        }
        Err("a struct that holds a tuple, an enum or a reference has another layout in a kernel, so \
             a kernel cannot both take one of its fields with `&raw` and move or cast pointers of \
             that type; borrow the field with `&` or `&mut`"
            .into())
    }
}

/// The bytes that a `ty` takes on the host, at least.
fn least_size_on_host(ty: &Ty) -> u64 {
    match ty.kind() {
        _ if ty.has_host_layout() => ty.extent().size,
        Kind::Array(element, len) => len * least_size_on_host(element),
        Kind::Tuple | Kind::Struct => ty.fields().iter().map(|it| least_size_on_host(&it.ty)).sum(),
        Kind::Reference { .. } | Kind::RawPointer(_) => size_of::<usize>() as u64,
        // Any one field of an enum fits in it.
        _ => ty.fields().iter().skip(1).map(|it| least_size_on_host(&it.ty)).max().unwrap_or(0),
    }
}

impl KernelBuilder<'_> {
    /// Notes a `&raw` of a `field` that is [misplaced](Place::is_misplaced).
    pub(super) fn note_misplaced(&mut self, field: &Ty) -> Outcome<()> {
        self.addresses.misplaced.push(field.clone());
        self.addresses.check_roaming()
    }

    /// Notes that the raw pointers in a `ty` are being moved or cast.
    pub fn let_pointers_roam(&mut self, ty: &Ty) -> Outcome<()> {
        let Some(target) = ty.raw_target() else {
            let mut inner = ty.fields().iter().map(|field| &field.ty).chain(ty.element());
            return inner.try_for_each(|ty| self.let_pointers_roam(ty));
        };
        let roaming = &mut self.addresses.roaming;
        if !roaming.iter().any(|known| known.is_laid_out_as(target)) {
            roaming.push(target.clone());
        }
        self.addresses.check_roaming()
    }

    /// Stops the build unless addresses are visible.
    pub(super) fn need_addresses(&mut self) -> Outcome<()> {
        if self.addresses.are_visible {
            return Ok(());
        }
        self.addresses.are_needed = true;
        Err("the kernel must be built again, with its variables in memory".into())
    }

    /// A variable with storage of its own, which holds `value`.
    pub(super) fn addressed_variable(&mut self, value: &Operand, mutable: bool) -> Place {
        let place = self.move_in(value);
        // A `Cell` changes in an immutable variable, and so does an `FnOnce` that is called there.
        let may_change = value.ty.contains(&|kind| matches!(kind, Kind::Cell | Kind::Closure(_)));
        if !mutable && !may_change {
            self.remember(place.ptr, 0, value);
        }
        place
    }

    fn remember(&mut self, allocation: Value, offset: u64, value: &Operand) {
        let known = match &value.data {
            Data::Lazy(lazy) => {
                let address = lazy.address(&mut self.emit);
                if !lazy.target.ty.contains(&|kind| matches!(kind, Kind::Closure(_))) {
                    self.remember(address, 0, &lazy.target);
                }
                Operand::leaf(&value.ty, address)
            }
            Data::Leaf(_) => value.clone(),
            Data::Undefined if value.ty.ir_type(self.emit.ctx).is_some() => value.clone(),
            Data::Parts(_) | Data::Undefined if !value.ty.is_large() => {
                for ((start, _), part) in value.ty.parts().into_iter().zip(self.parts(value)) {
                    self.remember(allocation, offset + start, &part);
                }
                return;
            }
            _ => return,
        };
        self.addresses.contents.insert((allocation, offset), known);
    }

    /// What is in `place`, if all of it is remembered.
    pub(super) fn recall(&self, place: &Place) -> Option<Operand> {
        if self.addresses.contents.is_empty() {
            return None;
        }
        let (allocation, offset) = OffsetOp::split(self.emit.ctx, place.ptr);
        Some(Operand { ty: place.ty.clone(), data: self.recall_at(allocation, offset, &place.ty)? })
    }

    fn recall_at(&self, allocation: Value, offset: u64, ty: &Ty) -> Option<Data> {
        let ctx = &*self.emit.ctx;
        if let Some(ir_type) = ty.ir_type(ctx) {
            let known = self.addresses.contents.get(&(allocation, offset))?;
            return (known.ty.ir_type(ctx) == Some(ir_type)).then(|| known.data.clone());
        }
        if ty.is_large() {
            return None;
        }
        let part = |(start, ty)| self.recall_at(allocation, offset.wrapping_add(start), &ty);
        ty.parts().into_iter().map(part).collect::<Option<_>>().map(Data::Parts)
    }

    /// The place of a constant `value`, which the host has at `address`, and which has these
    /// `bytes` if it can be in a table. Two constants share a place only if they do on the host.
    pub(super) fn addressed_constant(
        &mut self,
        address: u64,
        value: &Operand,
        bytes: Option<Vec<u8>>,
    ) -> Outcome<Place> {
        let extent = value.ty.extent();
        self.addresses.check_overlap(address, least_size_on_host(&value.ty))?;
        let Addresses { constants, tables, .. } = &mut self.addresses;
        let is_table = bytes.is_some();
        let ptr = *constants.entry((address, extent.size, is_table)).or_insert_with(|| {
            let Some(mut bytes) = bytes else {
                return self.emit.allocate(AddressSpace::Local, extent);
            };
            // The optimiser would merge equal tables.
            while !tables.insert(bytes.clone()) {
                bytes.push(0);
            }
            self.emit.insert_at_entry(|ctx| TableOp::new(ctx, bytes))
        });
        if !is_table {
            self.store(ptr, value);
        }
        self.remember(ptr, 0, value);
        Ok(Place { frozen: true, ..Place::new(&value.ty, ptr) })
    }

    /// `entry`, in memory if it has a `Cell`. All references to one must see the same storage, even
    /// if it is a temporary or an immutable variable.
    pub(super) fn with_cells_in_memory(&mut self, entry: Entry) -> Entry {
        match &entry.term {
            Term::Value(value) if value.ty.has_cell() => {
                Entry { term: Term::Place(self.spill(value)), ..entry }
            }
            _ => entry,
        }
    }
}
