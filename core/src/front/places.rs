//! The calls that the macro writes for places: fields, elements, sub-slices and references.

use super::{
    Builder, Data, Handle, KernelBuilder, Kind, Operand, Outcome, Row, Site, Ty,
    deref::Sight,
    values::{Entry, Place, SliceOrigin, Term},
};
use crate::ir::{base::*, *};

impl Builder<'_, '_> {
    /// Runs `select` on the place `base`, and notes whether a `deref` has lent the result.
    fn select(
        &self,
        site: Site,
        base: Handle,
        select: impl FnOnce(&mut KernelBuilder, Term) -> Outcome<Term>,
    ) -> Handle {
        self.step(site, |k| {
            k.derefs.last_call = None;
            let term = select(k, k.term(base))?;
            let lent = k.derefs.last_call.or(k.entries[base.0].lent);
            Ok(Entry { lent, ..term.into() })
        })
    }

    /// `base.name`. Here and below, `mutable` tells whether the whole place is going to be changed.
    pub fn field(&self, site: Site, base: Handle, name: &str, mutable: bool) -> Handle {
        self.seen_field(site, base, name, mutable, Sight::Concrete)
    }

    /// `self.name`, where `self` has a named type.
    pub fn field_of_self(&self, site: Site, base: Handle, name: &str, mutable: bool) -> Handle {
        self.seen_field(site, base, name, mutable, Sight::Whole)
    }

    /// `base.name`, in a function whose bounds could give a type parameter `Deref`.
    pub fn field_of_generic(&self, site: Site, base: Handle, name: &str, mutable: bool) -> Handle {
        self.seen_field(site, base, name, mutable, Sight::Generic)
    }

    fn seen_field(
        &self,
        site: Site,
        base: Handle,
        name: &str,
        mutable: bool,
        sight: Sight,
    ) -> Handle {
        self.select(site, base, |k, base| {
            let base = k.owner_of_field(&base, name, self.function.module, sight, mutable)?;
            let position = k.field_position(base.ty(), None, name)?;
            let field = k.project(&base, position);
            if let (Term::Place(base), Term::Place(field)) = (&base, &field) {
                k.note_field(base, field, base.ty.fields()[position].offset);
            }
            Ok(field)
        })
    }

    /// `base` with its pointers followed, which Rust does before it evaluates an index.
    pub fn indexed(&self, site: Site, base: Handle) -> Handle {
        self.step(site, |k| k.follow_to(&k.term(base), 0))
    }

    /// `base`, dereferenced until it is what the indexing in `row` applies to.
    pub fn container(&self, site: Site, row: usize, base: Handle, mutable: bool) -> Handle {
        let Row::Index(accessors) = self.function.table[row] else { unreachable!() };
        self.select(site, base, |k, base| {
            let this = accessors.map(|accessors| (accessors.shared)().ty(0));
            // An array or a slice is at the end of the chain, as any type with no `Deref` is.
            let wanted = this.as_ref().and_then(Ty::target).cloned();
            k.reach(&base, &wanted.unwrap_or_else(|| Ty::tuple([])), mutable)
        })
    }

    /// `container[index]`, by the indexing in `row`.
    pub fn element(
        &self,
        site: Site,
        row: usize,
        container: Handle,
        index: Handle,
        mutable: bool,
    ) -> Handle {
        let Row::Index(Some(accessors)) = self.function.table[row] else {
            return self.index(site, container, index);
        };
        let Some(function) = self.attempt(site, |_| accessors.choose(mutable, "IndexMut")) else {
            return Handle::UNIT;
        };
        let element = self.inline(site, function, &[self.borrow(site, container, mutable), index]);
        self.step(site, |k| Ok(Entry { lent: Some(mutable), ..k.follow(&k.term(element))?.into() }))
    }

    /// `base[index]`, for an array or a slice and a number or a range.
    pub fn index(&self, site: Site, base: Handle, index: Handle) -> Handle {
        self.select(site, base, |k, base| {
            let index = k.value(index)?;
            if let (Some((_, elements)), Some(_)) = (base.short_array(), index.ty.as_primitive()) {
                let len = k.emit.index(elements.len() as u64);
                return Ok(Term::Element(k.read(&base)?, k.checked_index(&index, len)?));
            }
            let base = k.locate(&base, false)?;
            let len = k.length(&base)?;
            if index.ty.as_primitive().is_none() {
                let (start, end) = k.checked_range(&index, len)?;
                return k.subslice(&base, start, end).map(Term::Place);
            }
            let index = k.checked_index(&index, len)?;
            k.element(&base, index).map(Term::Place)
        })
    }

    /// `*pointer`, in an expression.
    pub fn deref(&self, site: Site, pointer: Handle, mutable: bool) -> Handle {
        self.select(site, pointer, |k, term| {
            // A write through a raw pointer only reads the pointer, and the language does not say
            // which method that takes.
            if matches!(term.ty().kind(), Kind::RawPointer(_))
                && k.entries[pointer.0].lent == Some(true)
            {
                return Err("this raw pointer may come through a `DerefMut` or an `IndexMut`; \
                            put it in a variable first"
                    .into());
            }
            k.deref(&term, mutable)
        })
    }

    /// What the reference `pointer` points to, in a pattern.
    pub fn dereference(&self, site: Site, pointer: Handle) -> Handle {
        self.step(site, |k| k.follow(&k.term(pointer)))
    }

    /// `&place` or `&mut place`.
    pub fn borrow(&self, site: Site, place: Handle, mutable: bool) -> Handle {
        self.step(site, |k| k.borrow(&k.term(place), mutable))
    }
}

/// The error for a path that was taken for a variant by its spelling, and is not that variant.
pub(super) fn not_a_variant(name: &str) -> String {
    format!(
        "`{name}` is not a variant's own name; device code needs variants unrenamed, and constants \
         in capitals"
    )
}

impl KernelBuilder<'_> {
    /// The value of a place, for a use that may reborrow it.
    pub(super) fn taken(&mut self, place: Handle) -> Outcome<Operand> {
        let Entry { term, lent, .. } = &self.entries[place.0];
        // Rust calls `deref_mut` or `index_mut` if the use needs a `&mut`, which is not known here.
        if *lent == Some(false) && matches!(term.ty().kind(), Kind::Reference { mutable: true, .. })
        {
            return Err(
                "device code cannot tell how this `&mut` is borrowed through a `Deref` or \
                        an `Index`; write `&mut *` or `&*` before it"
                    .into(),
            );
        }
        self.value(place)
    }

    /// The position of `ty`'s variant `name`, if it is an enum.
    pub(super) fn variant_position(&self, ty: &Ty, name: &str) -> Outcome<Option<usize>> {
        match (ty.kind(), ty.variant(name)) {
            (_, Some((position, _))) => Ok(Some(position)),
            (Kind::Struct, None) => Ok(None),
            _ => Err(not_a_variant(name)),
        }
    }

    /// The positions in `ty` of the fields of `variant`, or of all of them.
    pub(super) fn field_positions(
        &self,
        ty: &Ty,
        variant: Option<usize>,
    ) -> std::ops::Range<usize> {
        match (ty.kind(), variant) {
            (Kind::Enum(variants), Some(variant)) => variants[variant].fields.clone(),
            _ => 0..ty.fields().len(),
        }
    }

    /// The position in `ty` of the field `name`, of the struct or of this `variant`.
    pub(super) fn field_position(
        &self,
        ty: &Ty,
        variant: Option<usize>,
        name: &str,
    ) -> Outcome<usize> {
        let mut positions = self.field_positions(ty, variant);
        match ty.kind() {
            Kind::Tuple => name.parse().ok(),
            _ => positions.find(|&position| ty.fields()[position].name == name),
        }
        .ok_or_else(|| format!("device code cannot reach the field `{name}` of this type"))
    }

    /// The field of `base` at `position`.
    pub(super) fn project(&mut self, base: &Term, position: usize) -> Term {
        let field = &base.ty().fields()[position];
        let ty = field.ty.clone();
        match base {
            Term::Place(place) if let Some(view) = self.view_field(place, position) => {
                Term::Place(view)
            }
            Term::Place(place) => Term::Place(Place {
                ty,
                ptr: self.emit.offset_by(place.ptr, field.offset),
                is_misplaced: place.is_misplaced || place.ty.misplaces_fields(),
                ..*place
            }),
            Term::Value(Operand { data: Data::Parts(parts), .. }) => {
                Term::Value(Operand { ty, data: parts[position].clone() })
            }
            Term::Value(_) | Term::Element(..) | Term::Declared(_) => {
                Term::Value(Operand { ty, data: Data::Undefined })
            }
        }
    }

    /// The number of elements in an array or slice.
    pub fn length(&mut self, place: &Place) -> Outcome<Value> {
        match (place.ty.kind(), place.len) {
            (Kind::Array(_, len), _) => Ok(self.emit.index(*len)),
            (_, len) => len.ok_or_else(|| "expected an array or a slice here".into()),
        }
    }

    /// The element of `base` at `index`, which is in bounds.
    pub fn element(&mut self, base: &Place, index: Value) -> Outcome<Place> {
        let ty = base.ty.element().ok_or("expected an array or a slice here")?.clone();
        let ptr = self.emit.element(base.ptr, index, ty.extent().size);
        Ok(Place { ty, ptr, len: None, ..*base })
    }

    /// The elements of `base` in `start..end`, which is in bounds.
    pub fn subslice(&mut self, base: &Place, start: Value, end: Value) -> Outcome<Place> {
        let first = self.element(base, start)?;
        let len = Some(self.emit.binary(Binary::Sub, end, start));
        let origin = match *base.ty.kind() {
            Kind::Array(_, len) => {
                base.frozen.then_some(SliceOrigin { array: base.ptr, len, start })
            }
            _ => base.origin.map(|outer| SliceOrigin {
                start: self.emit.binary(Binary::Add, outer.start, start),
                ..outer
            }),
        };
        Ok(Place { ty: Ty::slice(first.ty), len, origin, ..first })
    }

    /// The element of a short `array` at `index`, which is in bounds. It is a chain of selects, so
    /// that the array stays in registers.
    pub(super) fn choose(&mut self, array: &Operand, index: Value) -> Outcome<Operand> {
        let mut chosen = None;
        for (position, element) in (0..).zip(self.scalars(array)?) {
            chosen = Some(chosen.map_or(element, |earlier| {
                let is_it = self.emit.compare_with(Comparison::Eq, index, position);
                self.emit.select(is_it, element, earlier)
            }));
        }
        let (ty, chosen) = array.ty.element().zip(chosen).expect("a short array has an element");
        Ok(Operand::leaf(ty, chosen))
    }

    fn checked_index(&mut self, index: &Operand, len: Value) -> Outcome<Value> {
        let index = self.scalar(index)?;
        let inside = self.emit.compare(Comparison::ULt, index, len);
        let message = "index out of bounds: the len is {} but the index is {}";
        self.emit.check(inside, message, &[len, index]);
        Ok(index)
    }

    /// The start and end of `range` in a slice of `len` elements, checked as Rust checks them.
    fn checked_range(&mut self, range: &Operand, len: Value) -> Outcome<(Value, Value)> {
        let ty = &range.ty;
        if !ty.is_range() {
            return Err("device code can only index by a number or a range".into());
        }
        let parts = self.scalars(range)?;
        let bound =
            |name| ty.fields().iter().position(|field| field.name == name).map(|at| parts[at]);
        let start = bound("start").unwrap_or_else(|| self.emit.index(0));
        let starts_inside = self.emit.compare(Comparison::ULe, start, len);
        let late_start = "range start index {} out of range for slice of length {}";
        let Some(end) = bound("end") else {
            self.emit.check(starts_inside, late_start, &[start, len]);
            return Ok((start, len));
        };
        // Only the inclusive ranges have this field.
        let is_inclusive = bound("exhausted").is_some();
        let kind = if is_inclusive { Comparison::ULt } else { Comparison::ULe };
        let ends_inside = self.emit.compare(kind, end, len);
        let late_end = "range end index {} out of range for slice of length {}";
        self.emit.check(ends_inside, late_end, &[end, len]);
        let end = self.emit.binary_with(Binary::Add, end, is_inclusive.into());
        let start = bound("exhausted").map_or(start, |spent| self.emit.select(spent, end, start));
        let ordered = self.emit.compare(Comparison::ULe, start, end);
        self.emit.check(ordered, "slice index starts at {} but ends at {}", &[start, end]);
        Ok((start, end))
    }
}
