//! Rust's implicit conversions: autoref, dereferencing and unsizing.
//!
//! rustc has accepted the program, so these never decide whether two types agree. They only look at
//! how many pointers lead to a value, at whether it is a slice, and at a user's own
//! [`Deref`](super::deref).

use super::{
    Data, KernelBuilder, Kind, Operand, Outcome, Ty,
    deref::meeting_point,
    function_pointers::{either, is_choice},
    memory,
    values::Term,
};

fn is_unknown(kind: &Kind) -> bool {
    matches!(kind, Kind::Unknown)
}

/// Whether a value of another type can be coerced to this kind.
fn is_pointer(kind: &Kind) -> bool {
    matches!(kind, Kind::Reference { .. } | Kind::RawPointer(_)) || is_choice(kind)
}

impl KernelBuilder<'_> {
    /// `value` where a `ty` is expected.
    pub(super) fn coerce(&mut self, value: Operand, ty: &Ty) -> Outcome<Operand> {
        match (value.ty.kind(), ty.kind()) {
            (Kind::Reference { .. }, Kind::Reference { target, .. })
                if !matches!(target.innermost().kind(), Kind::Unknown) =>
            {
                self.adjust(&Term::Value(value), ty)
            }
            (Kind::Closure(_), kind) if is_choice(kind) => self.widen_choice(value, ty),
            (Kind::Reference { .. } | Kind::RawPointer(_), Kind::RawPointer(_)) => {
                self.make_raw(value, ty)
            }
            // The expected type reaches into a tuple or array expression.
            (Kind::Tuple, Kind::Tuple) | (Kind::Array(..), Kind::Array(..))
                if ty.contains(&is_pointer) && !ty.is_large() =>
            {
                let parts = memory::split(&mut self.emit, &value).into_iter().zip(ty.parts());
                let parts = parts.map(|(part, (_, ty))| self.coerce_listed(part, &ty, false));
                let parts = parts.collect::<Outcome<Vec<_>>>()?;
                Ok(match ty.element() {
                    Some(element) => array_of(element, parts),
                    None => Operand::tuple(parts),
                })
            }
            _ => Ok(value),
        }
    }

    /// `term` as the receiver of a method whose `self` is a `ty`.
    pub(super) fn adjust(&mut self, term: &Term, ty: &Ty) -> Outcome<Operand> {
        let term = &self.with_raw_pointer(term, ty.innermost())?;
        let Kind::Reference { target, mutable } = ty.kind() else {
            let term = self.reach(term, ty, false)?;
            return self.read(&term);
        };
        let term = self.reach(term, target, *mutable)?;
        let reference = self.borrow(&term, *mutable)?;
        match (term.ty().kind(), target.kind()) {
            (Kind::Array(element, len), Kind::Slice(_)) => {
                let ty = Ty::reference(Ty::slice(element.clone()), *mutable);
                Ok(Operand::of_leaves(&ty, [self.scalar(&reference)?, self.emit.index(*len)]))
            }
            _ => Ok(reference),
        }
    }
}

/// The array of `elements`. `fallback` is their type if there are none.
pub(super) fn array_of(fallback: &Ty, elements: Vec<Operand>) -> Operand {
    let element = elements.first().map_or(fallback, |first| &first.ty).clone();
    let ty = Ty::array(element, elements.len() as u64);
    Operand { ty, data: Data::Parts(elements.into_iter().map(|element| element.data).collect()) }
}

/// The type that values of types `a` and `b` both coerce to, as the arms of an `if` do.
pub(super) fn common_type(a: &Ty, b: &Ty) -> Ty {
    match (a.kind(), b.kind()) {
        (Kind::Reference { target: x, mutable }, Kind::Reference { target: y, mutable: also }) => {
            let met = meeting_point(x, y);
            let [mut x, mut y] = met.each_ref();
            while x.depth() != y.depth() {
                let deeper = if x.depth() > y.depth() { &mut x } else { &mut y };
                *deeper = deeper.target().expect("the deeper type is a pointer");
            }
            // Arrays of different lengths meet as slices.
            let target = match (x.kind(), y.kind()) {
                (Kind::Array(_, m), Kind::Array(_, n)) if m == n => x.clone(),
                _ => x.element().map_or(x.clone(), |element| Ty::slice(element.clone())),
            };
            Ty::reference(target, *mutable && *also)
        }
        (Kind::Closure(_), Kind::Closure(_)) => either(a, b).unwrap_or_else(|| a.clone()),
        (Kind::Reference { .. }, Kind::RawPointer(_)) => b.clone(),
        (Kind::RawPointer(_), Kind::RawPointer(target)) if target.is_slice() => b.clone(),
        (Kind::Tuple, Kind::Tuple) => {
            Ty::tuple(a.fields().iter().zip(b.fields()).map(|(x, y)| common_type(&x.ty, &y.ty)))
        }
        (Kind::Array(x, len), Kind::Array(y, _)) => Ty::array(common_type(x, y), *len),
        _ => a.clone(),
    }
}

/// `value`, with the closure types that `other` has and it lacks. It lacks those of the variants
/// that it is not, as `None` does.
pub(super) fn completed(value: Operand, other: &Ty) -> Operand {
    match (value.ty.kind(), &value.data) {
        _ if value.ty.agrees_with(other) => value,
        (Kind::Unknown, _) => Operand { ty: other.clone(), data: Data::Undefined },
        (Kind::Tuple | Kind::Struct | Kind::Enum(_), Data::Parts(_) | Data::Undefined)
            if value.ty.fields().len() == other.fields().len() =>
        {
            let fields = value.ty.fields().iter().zip(other.fields()).enumerate();
            let mut types = Vec::new();
            let mut data = Vec::new();
            for (position, (own, other)) in fields {
                let part = match &value.data {
                    Data::Parts(parts) => parts[position].clone(),
                    _ => Data::Undefined,
                };
                let field = completed(Operand { ty: own.ty.clone(), data: part }, &other.ty);
                types.push(field.ty);
                data.push(field.data);
            }
            Operand { ty: value.ty.with_field_types(types), data: Data::Parts(data.into()) }
        }
        // What a real reference points to keeps the layout that it has.
        (Kind::Reference { target, .. }, Data::Undefined) if target.contains(&is_unknown) => {
            Operand { ty: other.clone(), ..value }
        }
        _ => value,
    }
}
