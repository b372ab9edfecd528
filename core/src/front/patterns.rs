//! The calls that the macro writes for patterns.
//!
//! Arms are tried in order, and a test that fails goes to the label `otherwise`. There is no
//! decision tree, since the passes thread the jumps.
//!
//! Each call that looks inside a value first *opens* it: it follows the value's references, and
//! notes that bindings are then references by default. These are Rust's default binding modes,
//! which the macro cannot see.

use super::{
    Builder, Handle, KernelBuilder, Kind, Label, Operand, Operator, Outcome, Site, Ty, memory,
    places::not_a_variant,
    values::{Entry, Place, Term},
};
use crate::ir::*;

impl Builder<'_, '_> {
    /// A binding: `name`, or `mut name` if `mutable`.
    pub fn bind(&self, site: Site, subject: Handle, mutable: bool) -> Handle {
        self.step(site, |k| {
            let Entry { term, by_reference, .. } = k.entries[subject.0].clone();
            // `mut` resets the default mode, in the editions that allow it at all.
            let value = match by_reference.filter(|_| !mutable) {
                Some(mutable) => k.borrow(&term, mutable)?,
                None => k.read(&term)?,
            };
            if k.addresses.are_visible && self.function.file.is_some() {
                return Ok(Term::Place(k.addressed_variable(&value, mutable)));
            }
            if !mutable && (!value.ty.needs_address() || value.address().is_some()) {
                return Ok(Term::Value(value));
            }
            // An array needs an address to be indexed, and gets it once, here.
            let place = k.move_in(&value);
            let fixed = Operand::in_memory(&place.ty, place.ptr).filter(|_| !mutable);
            Ok(fixed.map_or(Term::Place(place), Term::Value))
        })
    }

    /// Tests that `subject` is the variant `name`, if it is an enum, and opens it.
    pub fn variant(&self, site: Site, subject: Handle, name: &str, otherwise: Label) -> Handle {
        self.step(site, |k| {
            let entry = k.open(subject)?;
            let variant = k.variant_position(entry.term.ty(), name)?;
            if let Some(variant) = variant {
                let tag = k.project(&entry.term, Ty::TAG);
                let tag = k.read(&tag).and_then(|tag| k.scalar(&tag))?;
                let matches = k.emit.compare_with(Comparison::Eq, tag, variant as u64);
                k.require(matches, otherwise);
            }
            Ok(Entry { variant, ..entry })
        })
    }

    /// Opens the struct or the variant `name` in a pattern that cannot fail, which goes to `never`.
    ///
    /// rustc has checked that no other variant can have a value. So if the one of this name cannot,
    /// an import has given its name to another.
    pub fn only_variant(&self, site: Site, subject: Handle, name: &str, never: Label) -> Handle {
        self.attempt(site, |k| {
            let ty = k.entries[subject.0].term.ty().innermost();
            let is_empty = ty.variant(name).is_some_and(|(at, _)| ty.is_uninhabited_variant(at));
            if is_empty && !ty.is_uninhabited() { Err(not_a_variant(name)) } else { Ok(()) }
        });
        self.variant(site, subject, name, never)
    }

    /// Tests that `subject` is the unit struct or unit variant `name`. If that has fields, the path
    /// is a constant that is not in capitals, whose fields would go untested.
    pub fn unit_variant(&self, site: Site, subject: Handle, name: &str, otherwise: Label) {
        self.attempt(site, |k| {
            let ty = k.entries[subject.0].term.ty().innermost();
            let fields = k.field_positions(ty, k.variant_position(ty, name)?);
            if fields.is_empty() { Ok(()) } else { Err(not_a_variant(name)) }
        });
        self.variant(site, subject, name, otherwise);
    }

    /// Tests that an array or slice has `len` elements, or more unless `exact`, and opens it.
    pub fn sequence(
        &self,
        site: Site,
        subject: Handle,
        len: u64,
        exact: bool,
        otherwise: Label,
    ) -> Handle {
        self.step(site, |k| {
            let entry = k.open(subject)?;
            // rustc has checked an array's length.
            if entry.term.short_array().is_some() {
                return Ok(entry);
            }
            let place = k.locate(&entry.term, false)?;
            let wanted = k.emit.index(len);
            let actual = k.length(&place)?;
            let kind = if exact { Comparison::Eq } else { Comparison::ULe };
            let matches = k.emit.compare(kind, wanted, actual);
            k.require(matches, otherwise);
            Ok(Entry { term: Term::Place(place), ..entry })
        })
    }

    /// The field `name` of an opened struct or variant.
    pub fn member(&self, site: Site, subject: Handle, name: &str) -> Handle {
        self.step(site, |k| {
            let entry = k.entries[subject.0].clone();
            let position = k.field_position(entry.term.ty(), entry.variant, name)?;
            Ok(Entry { term: k.project(&entry.term, position), variant: None, ..entry })
        })
    }

    /// A field or element by its position, which counts from the end if it is negative.
    pub fn nth(&self, site: Site, subject: Handle, position: i64) -> Handle {
        self.step(site, |k| {
            let entry = k.open(subject)?;
            let term = if let Some((ty, elements)) = entry.term.short_array() {
                let at = position.rem_euclid(elements.len() as i64) as usize;
                Term::Value(Operand { ty: ty.clone(), data: elements[at].clone() })
            } else if entry.term.ty().element().is_some() {
                let place = k.locate(&entry.term, false)?;
                let origin = if position < 0 { k.length(&place)? } else { k.emit.index(0) };
                let index = k.emit.binary_with(Binary::Add, origin, position as u64);
                Term::Place(k.element(&place, index)?)
            } else {
                let fields = k.field_positions(entry.term.ty(), entry.variant);
                let origin = if position < 0 { fields.end } else { fields.start };
                k.project(&entry.term, origin.wrapping_add_signed(position as isize))
            };
            Ok(Entry { term, variant: None, ..entry })
        })
    }

    /// The elements of an opened sequence without the first `front` and the last `back`.
    pub fn rest(&self, site: Site, subject: Handle, front: u64, back: u64) -> Handle {
        self.step(site, |k| {
            let entry = k.entries[subject.0].clone();
            let whole = k.locate(&entry.term, false)?;
            let start = k.emit.index(front);
            let len = k.length(&whole)?;
            let end = k.emit.binary_with(Binary::Sub, len, back);
            let mut rest = k.subslice(&whole, start, end)?;
            if let Kind::Array(element, len) = whole.ty.kind() {
                rest =
                    Place { ty: Ty::array(element.clone(), len - front - back), len: None, ..rest };
            }
            Ok(Entry { term: Term::Place(rest), ..entry })
        })
    }

    /// Tests `subject` against a literal or constant, or against one bound of a range.
    pub fn test(
        &self,
        site: Site,
        subject: Handle,
        operator: Operator,
        other: Handle,
        otherwise: Label,
    ) {
        self.attempt(site, |k| {
            let subject = k.term(subject);
            let other = k.term(other);
            k.test(&subject, operator, &other, otherwise)
        });
    }
}

impl KernelBuilder<'_> {
    /// Follows the references in front of what a pattern looks into.
    fn open(&mut self, subject: Handle) -> Outcome<Entry> {
        let mut entry = self.entries[subject.0].clone();
        while let Kind::Reference { mutable, .. } = entry.term.ty().kind() {
            entry.by_reference = Some(*mutable && entry.by_reference.unwrap_or(true));
            entry.term = self.follow(&entry.term)?;
        }
        Ok(entry)
    }

    /// Compares part by part. An enum's tag comes first, and ends the test if it differs.
    fn test(
        &mut self,
        subject: &Term,
        operator: Operator,
        constant: &Term,
        otherwise: Label,
    ) -> Outcome<()> {
        if !self.live {
            return Ok(());
        }
        let subject = self.follow_to(subject, 0)?;
        let constant = self.follow_to(constant, 0)?;
        if subject.ty().is_slice() || constant.ty().is_slice() {
            return self.test_slice(&subject, &constant, otherwise);
        }
        let subject = self.read(&subject)?;
        let constant = self.read(&constant)?;
        // The only raw pointer that can be a constant is null.
        let subject = self.raw_pointer_bits(subject)?;
        let constant = self.raw_pointer_bits(constant)?;
        if subject.ty.is_number() {
            let holds = self.operate(operator, &subject, &constant)?;
            let holds = self.scalar(&holds)?;
            self.require(holds, otherwise);
            return Ok(());
        }
        let parts = memory::split(&mut self.emit, &subject);
        let wanted = memory::split(&mut self.emit, &constant);
        let mut positions = Vec::from_iter(0..parts.len());
        if let Kind::Enum(variants) = constant.ty.kind()
            && parts.len() > 1
        {
            let tag = self.scalar(&wanted[Ty::TAG])?;
            let tag = constant_bits(self.emit.ctx, tag).ok_or(
                "a constant in a pattern cannot have an array of enums with fields; write it out",
            )?;
            positions.retain(|at| *at == Ty::TAG || variants[tag as usize].fields.contains(at));
        }
        for at in positions {
            let part = Term::Value(parts[at].clone());
            let wanted = Term::Value(wanted[at].clone());
            self.test(&part, operator, &wanted, otherwise)?;
        }
        Ok(())
    }

    fn test_slice(&mut self, subject: &Term, constant: &Term, otherwise: Label) -> Outcome<()> {
        let subject = self.locate(subject, false)?;
        let constant = self.locate(constant, false)?;
        let len = self.length(&subject)?;
        let wanted = self.length(&constant)?;
        let count = constant_bits(self.emit.ctx, wanted).ok_or("this pattern is not a constant")?;
        let same_length = self.emit.compare(Comparison::Eq, len, wanted);
        self.require(same_length, otherwise);
        for index in 0..count {
            if !self.live {
                break;
            }
            let index = self.emit.index(index);
            let element = self.element(&subject, index)?;
            let wanted = self.element(&constant, index)?;
            self.test(&Term::Place(element), Operator::Eq, &Term::Place(wanted), otherwise)?;
        }
        Ok(())
    }
}
