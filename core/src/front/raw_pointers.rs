//! Raw pointers: how they are made, cast and followed.
//!
//! A raw pointer is held as a reference is, but nothing dereferences it implicitly. Code that casts
//! one, or takes its address as a number, relies on the host's layout. So that is refused for a
//! type which is laid out in another way here, such as an enum or a tuple. See [`Ty::can_view_as`].

use super::{
    Builder, Data, Handle, KernelBuilder, Operand, Outcome, Place, Site, Ty, transmute::NO_CODE,
    values::Term,
};
use crate::ir::{base::*, *};

/// How many references and raw pointers lead from a `ty` to something else.
fn indirections(ty: &Ty) -> usize {
    ty.target().or(ty.raw_target()).map_or(0, |target| indirections(target) + 1)
}

/// Refuses to let a program see the bytes of what `pointer` points to, unless they are the host's.
fn require_bytes(pointer: &Ty) -> Outcome<()> {
    require_view(pointer, &Ty::primitive(Scalar::I8, false))
}

fn require_view(pointer: &Ty, other: &Ty) -> Outcome<()> {
    if pointer.raw_target().is_some_and(|target| target.can_view_as(other)) {
        return Ok(());
    }
    Err("a pointer to a tuple, an enum or a reference, or to what holds one, cannot be cast to or \
         from another type, since those have another layout in a kernel; use numbers, and arrays \
         and structs of them"
        .into())
}

impl Builder<'_, '_> {
    /// Starts the place of a `&raw`, whose dereferences need not be in bounds.
    pub fn start_raw_borrow(&self) {
        self.kernel.borrow_mut().raw_borrows += 1;
    }

    /// `&raw const place` or `&raw mut place`.
    pub fn raw_borrow(&self, site: Site, (): (), place: Handle, mutable: bool) -> Handle {
        self.kernel.borrow_mut().raw_borrows -= 1;
        self.step(site, |k| {
            if let Term::Place(Place { ty, is_misplaced: true, .. }) = k.term(place) {
                k.note_misplaced(&ty)?;
            }
            let reference = k.borrow(&k.term(place), mutable)?;
            let ty = Ty::raw_pointer(k.term(place).ty().clone());
            k.make_raw(reference, &ty)
        })
    }

    /// Whether the comparison in `row` is of raw pointers, though `lhs` is still a reference. See
    /// [`KernelBuilder::with_raw_pointer`].
    pub(super) fn compares_raw_pointers(&self, row: usize, lhs: Handle) -> bool {
        let is_reference = self.kernel.borrow().term(lhs).ty().target().is_some();
        is_reference && self.callee(row).is_ok_and(|eq| eq.ty(0).innermost().raw_target().is_some())
    }
}

impl KernelBuilder<'_> {
    /// A reference or a raw pointer as the raw pointer `ty`, to the same place.
    pub(super) fn make_raw(&mut self, mut value: Operand, ty: &Ty) -> Outcome<Operand> {
        let wanted = ty.raw_target().expect("the type is a raw pointer");
        if wanted.has_code() {
            return Err(NO_CODE.into());
        }
        if value.ty.target().is_some() {
            self.need_addresses()?;
            let own_deref = |ty: &Ty| ty.innermost().pointer().map(|pointer| pointer.name);
            if own_deref(&value.ty).is_some_and(|name| Some(name) != own_deref(wanted)) {
                return Err("device code cannot tell whether this reference has gone through a \
                            `Deref`; write the type of the parameter or variable that it is in"
                    .into());
            }
            // A coercion that the builder did not see may have left more references in front.
            let excess = indirections(&value.ty).saturating_sub(indirections(ty));
            let depth = value.ty.depth().saturating_sub(excess).max(1);
            value = self.follow_to(&Term::Value(value), depth).and_then(|term| self.read(&term))?;
        }
        let place = self.place_of(&value)?;
        if !wanted.is_slice() {
            return Ok(Operand::leaf(ty, place.ptr));
        }
        Ok(Operand::of_leaves(ty, [place.ptr, self.length(&place)?]))
    }

    /// `term`, with a reference in it made raw if Rust has a `wanted` there.
    ///
    /// The builder sees a coercion only where a type is written. So a reference that is passed to a
    /// closure for a raw pointer stays a reference, until a use shows what it is.
    pub(super) fn with_raw_pointer(&mut self, term: &Term, wanted: &Ty) -> Outcome<Term> {
        let missing = indirections(wanted).saturating_sub(indirections(term.ty().innermost()));
        if wanted.raw_target().is_none() || missing == 0 {
            return Ok(term.clone());
        }
        let reference = self.follow_to(term, missing).and_then(|term| self.read(&term))?;
        self.make_raw(reference, wanted).map(Term::Value)
    }

    /// `value as ty`, for a raw pointer `ty`.
    pub(super) fn cast_to_raw_pointer(&mut self, value: Operand, ty: &Ty) -> Outcome<Operand> {
        let Some(from) = value.ty.target().or(value.ty.raw_target()) else {
            if !value.ty.is_number() {
                return Err("device code cannot cast this type to a raw pointer".into());
            }
            let address = self.cast(value, &Ty::primitive(Scalar::I64, false))?;
            let address = self.scalar(&address)?;
            // Null and dangling pointers have no layout to get wrong.
            if constant_bits(self.emit.ctx, address).is_none() {
                require_bytes(ty)?;
            }
            return Ok(Operand::leaf(ty, self.emit.integer_to_pointer(address)));
        };
        require_view(ty, from)?;
        if !ty.raw_target().is_some_and(|target| target.is_laid_out_as(from)) {
            self.let_pointers_roam(&value.ty)?;
        }
        self.make_raw(value, ty)
    }

    /// A raw pointer as a `usize`. Anything else is left as it is.
    pub(super) fn address_as_number(&mut self, value: Operand) -> Outcome<Operand> {
        let Some(target) = value.ty.target().or(value.ty.raw_target()) else { return Ok(value) };
        let ty = Ty::raw_pointer(target.clone());
        require_bytes(&ty)?;
        self.let_pointers_roam(&value.ty)?;
        let pointer = self.make_raw(value, &ty)?;
        self.raw_pointer_bits(pointer)
    }

    /// The address in a raw pointer, whatever it points to. Anything else is left as it is.
    pub(super) fn raw_pointer_bits(&mut self, value: Operand) -> Outcome<Operand> {
        if value.ty.raw_target().is_none() {
            return Ok(value);
        }
        let ptr = self.place_of(&value)?.ptr;
        Ok(Operand::leaf(&Ty::primitive(Scalar::I64, false), self.emit.pointer_to_integer(ptr)))
    }

    /// Where a reference or raw pointer points, with no check.
    pub fn place_of(&mut self, pointer: &Operand) -> Outcome<Place> {
        let Some(target) = pointer.ty.raw_target() else { return self.dereference(pointer) };
        let ty = Ty::reference(target.clone(), true);
        self.dereference(&Operand { ty, data: pointer.data.clone() })
    }

    /// `*pointer`, for a raw pointer.
    pub(super) fn dereference_raw(&mut self, pointer: &Operand) -> Outcome<Place> {
        let place = self.place_of(pointer)?;
        if self.raw_borrows == 0 {
            self.expect_inside_allocation(&place);
        }
        Ok(place)
    }

    /// Has the simulator check that `place` is within the variable or constant that its address was
    /// computed from, if that is plain to see.
    ///
    /// The simulator itself knows only whole buffers, and all of a thread's local or a block's
    /// shared memory. And it never sees an access to a variable that has become a register.
    fn expect_inside_allocation(&mut self, place: &Place) {
        let ctx = &*self.emit.ctx;
        let mut steps = Vec::new();
        let mut base = place.ptr;
        while let Some(moved) = defined_by::<OffsetOp>(ctx, base) {
            steps.push(moved.bytes(ctx));
            base = moved.ptr(ctx);
        }
        let allocation = defined_by::<AllocateOp>(ctx, base).map(|op| op.extent(ctx).size);
        let table = defined_by::<TableOp>(ctx, base).map(|op| op.bytes(ctx).0.len() as u64);
        let Some(size) = allocation.or(table) else { return };
        let emit = &mut self.emit;
        let zero = emit.index(0);
        let start = steps.into_iter().fold(zero, |sum, step| emit.binary(Binary::Add, sum, step));
        let bytes = match place.len.zip(place.ty.element()) {
            Some((len, element)) => emit.binary_with(Binary::Mul, len, element.extent().size),
            None => emit.index(place.ty.extent().size),
        };
        let end = emit.binary(Binary::Add, start, bytes);
        // A start before the allocation is a huge number, though the end may not be.
        for offset in [end, start] {
            if constant_bits(emit.ctx, offset).is_none_or(|offset| offset > size) {
                let bound = emit.index(size + 1);
                emit.insert(|ctx| AssumeBelowOp::new(ctx, offset, bound));
            }
        }
    }

    /// The `ty` at `ptr`, with each number and pointer in it read by `load` as an integer.
    pub fn load_by(
        &mut self,
        ptr: Value,
        ty: &Ty,
        load: fn(&mut Emitter, Value, Scalar) -> Value,
    ) -> Outcome<Operand> {
        let data = match self.integer_for(ty)? {
            Some(integer) => {
                let bits = load(&mut self.emit, ptr, integer);
                Data::Leaf(self.leaf_with_bits(ty, bits))
            }
            None => {
                let part = |(offset, ty)| {
                    let ptr = self.emit.offset_by(ptr, offset);
                    Ok(self.load_by(ptr, &ty, load)?.data)
                };
                Data::Parts(ty.parts().into_iter().map(part).collect::<Outcome<_>>()?)
            }
        };
        Ok(Operand { ty: ty.clone(), data })
    }

    /// Writes `value` at `ptr`, with each number and pointer in it written by `store` as an
    /// integer.
    pub fn store_by(
        &mut self,
        ptr: Value,
        value: &Operand,
        store: fn(&mut Emitter, Value, Value),
    ) -> Outcome<()> {
        if self.integer_for(&value.ty)?.is_some() {
            let bits = self.bits_of_leaf(value)?;
            store(&mut self.emit, ptr, bits);
            return Ok(());
        }
        for ((offset, _), part) in value.ty.parts().into_iter().zip(self.parts(value)) {
            let ptr = self.emit.offset_by(ptr, offset);
            self.store_by(ptr, &part, store)?;
        }
        Ok(())
    }
}
