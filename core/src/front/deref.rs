//! A user's own `Deref`, which Rust calls with no word of it in the source.
//!
//! Field access, indexing, method calls and coercions all dereference implicitly, and a probe on
//! each would slow every function down. So the type says it instead: a [`Ty`] that has `Deref`
//! holds its twins, as a [`Pointer`]. The builder then repeats rustc's autoderef. It knows where to
//! stop from the type that is wanted, or from the name and the privacy of a field.
//!
//! A type describes itself once for all its generic arguments. So if its `Deref` has bounds that
//! the type has not, or has no `#[device]`, it is only known to *have* one. Each use of that is
//! refused when the kernel is built.

use std::iter::successors;

use super::{Function, KernelBuilder, Kind, Operand, Outcome, Ty, values::Term};
use crate::ir::base::HSet;

/// The longest chain of `Deref`s that is followed. One can lead back to its own type.
const MAX_STEPS: usize = 32;

/// The twins of `deref` and `deref_mut`, or of `index` and `index_mut`.
#[derive(Clone, Copy)]
pub struct Accessors {
    /// The one that takes `&self`.
    pub shared: fn() -> Function,
    /// The one that takes `&mut self`, if it has a twin.
    pub mutable: Option<fn() -> Function>,
}

impl Accessors {
    /// The function for this kind of use. `name` is the trait that a `mutable` one needs.
    pub(super) fn choose(self, mutable: bool, name: &str) -> Outcome<Function> {
        if !mutable {
            return Ok((self.shared)());
        }
        let function = self.mutable.ok_or_else(|| missing(name))?;
        Ok(function())
    }

    pub(super) fn functions(self) -> impl Iterator<Item = fn() -> Function> {
        [self.shared].into_iter().chain(self.mutable)
    }
}

fn missing(name: &str) -> String {
    format!(
        "this calls a `{name}` that has no device version; put `#[device]` on its `impl`, and give \
         that no bound which the type itself lacks"
    )
}

/// What the builder needs of a struct or enum that has `Deref`.
pub struct Pointer {
    /// Its `type_name`, which tells it from its target.
    pub(super) name: &'static str,
    /// The twins, if they hold for every instance of the type.
    pub(super) accessors: Option<Accessors>,
    /// The module that declares it.
    pub(super) module: &'static str,
    /// For each field, with spaces between: `pub`, or the path in a `pub(in ..)` that means the
    /// same as its visibility.
    pub(super) visibilities: &'static str,
}

impl Pointer {
    fn target(&self) -> Option<Ty> {
        (self.accessors?.shared)().output().target().cloned()
    }

    /// Whether code in `module` can name the field at `position`.
    fn is_visible(&self, position: usize, module: &str) -> bool {
        let visibility = self.visibilities.split(' ').nth(position).expect("each field has one");
        if visibility == "pub" {
            return true;
        }
        let mut path = Vec::from_iter(self.module.split("::"));
        for segment in visibility.split("::") {
            match segment {
                "self" => {}
                "super" => _ = path.pop(),
                "crate" | "$crate" => path.truncate(1),
                name => path.push(name),
            }
        }
        Vec::from_iter(module.split("::")).starts_with(&path)
    }
}

/// What the source code is sure to know of the type in front of a `.field`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sight {
    /// All of it, since it is that of `self`.
    Whole,
    /// All of it, unless it came out of an `impl Trait`.
    Concrete,
    /// It may be a type parameter, and then Rust sees only the fields of its target.
    Generic,
}

/// What a kernel has done with its users' `Deref`s so far.
#[derive(Default)]
pub(super) struct Derefs {
    /// Whether the last call was of `deref_mut`, if there has been one since this was cleared.
    pub last_call: Option<bool>,
    /// The names of the types with `Deref` that a function has returned as an `impl Trait`.
    opaque: HSet<&'static str>,
}

impl Derefs {
    /// Notes that a function has returned a `ty` as an `impl Trait`.
    pub fn note_opaque(&mut self, ty: &Ty) {
        self.opaque.extend(ty.pointer().map(|pointer| pointer.name));
        // The captures of a closure cannot be reached from outside.
        if !matches!(ty.kind(), Kind::Closure(_)) {
            let fields = ty.fields().iter().map(|field| &field.ty);
            fields.chain(ty.element()).chain(ty.target()).for_each(|inner| self.note_opaque(inner));
        }
    }
}

/// `ty`, and the target of each `Deref` from there on.
fn chain(ty: &Ty) -> impl Iterator<Item = Ty> {
    successors(Some(ty.clone()), |ty| ty.innermost().pointer()?.target()).take(MAX_STEPS)
}

/// Whether `a` and `b` lead, by references alone, to one type that has `Deref`.
fn is_same_pointer(a: &Ty, b: &Ty) -> bool {
    let name = |ty: &Ty| ty.innermost().pointer().map(|pointer| pointer.name);
    name(a).is_some() && name(a) == name(b)
}

/// What `a` and `b` are dereferenced to, when references to them are coerced to one type.
pub(super) fn meeting_point(a: &Ty, b: &Ty) -> [Ty; 2] {
    let meets = |x: Ty| chain(b).find(|y| is_same_pointer(&x, y)).map(|y| [x, y]);
    chain(a).find_map(meets).unwrap_or_else(|| {
        let mut ends = [a, b].map(|ty| chain(ty).last().expect("a chain has its start"));
        // A chain that is cut short must not give the type. Its coercion then reports the cause.
        ends.sort_by_key(|end| end.innermost().pointer().is_some());
        ends
    })
}

/// Whether a `Cell` is in a `ty`, or behind one of its references.
fn reaches_cell(ty: &Ty) -> bool {
    let fields = ty.fields().iter().map(|field| &field.ty);
    matches!(ty.kind(), Kind::Cell)
        || fields.chain(ty.element()).chain(ty.target()).any(reaches_cell)
}

fn field_position(ty: &Ty, name: &str) -> Option<usize> {
    let is_record = matches!(ty.kind(), Kind::Struct | Kind::Tuple);
    ty.fields().iter().position(|field| is_record && field.name == name)
}

/// Whether something that `ty` dereferences to may have the field `name`.
fn may_lead_to_field(ty: &Ty, name: &str) -> bool {
    let is_unknown = |ty: &Ty| ty.pointer().is_some_and(|pointer| pointer.accessors.is_none());
    let may_have = |ty: Ty| {
        let ty = ty.innermost();
        is_unknown(ty) || field_position(ty, name).is_some()
    };
    is_unknown(ty) || chain(ty).skip(1).any(may_have)
}

impl KernelBuilder<'_> {
    /// `*term`, through the type's own `Deref` or `DerefMut` if it has one.
    pub(super) fn deref(&mut self, term: &Term, mutable: bool) -> Outcome<Term> {
        let Some(pointer) = term.ty().pointer() else { return self.follow(term) };
        let accessors = pointer.accessors.ok_or_else(|| missing("Deref"))?;
        let function = accessors.choose(mutable, "DerefMut")?;
        let this = self.borrow(term, mutable)?;
        let target: Operand = self.call_implicitly(function, this)?;
        self.derefs.last_call = Some(mutable);
        self.follow(&Term::Value(target))
    }

    /// `value` where a `ty` is expected. It is one of a list, such as a call's arguments, and
    /// unless it `is_last`, Rust would have coerced it before it evaluated the rest.
    pub(super) fn coerce_listed(
        &mut self,
        value: Operand,
        ty: &Ty,
        is_last: bool,
    ) -> Outcome<Operand> {
        let owner = value.ty.innermost();
        let is_known = !matches!(ty.innermost().kind(), Kind::Unknown);
        let calls_deref = owner.pointer().is_some() && is_known && !is_same_pointer(owner, ty);
        if calls_deref && !is_last && reaches_cell(owner) {
            return Err(
                "device code calls this `Deref` after the values that follow it, which its \
                        `Cell` could show; write `&*` before it"
                    .into(),
            );
        }
        self.coerce(value, ty)
    }

    /// Dereferences `term` until it is a `wanted`, or an array where that is a slice.
    pub(super) fn reach(&mut self, term: &Term, wanted: &Ty, mutable: bool) -> Outcome<Term> {
        let is_unknown = matches!(wanted.innermost().kind(), Kind::Unknown);
        let mut term = term.clone();
        for _ in 0..MAX_STEPS {
            let has_deref = term.ty().innermost().pointer().is_some();
            if !has_deref || is_unknown || is_same_pointer(term.ty(), wanted) {
                return self.follow_to(&term, wanted.depth());
            }
            term = self.follow_to(&term, 0)?;
            term = self.deref(&term, mutable)?;
        }
        Err(too_many_steps())
    }

    /// Dereferences `base` until it has a field `name` that code in `module` can see.
    pub(super) fn owner_of_field(
        &mut self,
        base: &Term,
        name: &str,
        module: &str,
        mut sight: Sight,
        mutable: bool,
    ) -> Outcome<Term> {
        let mut base = base.clone();
        for _ in 0..MAX_STEPS {
            base = self.follow_to(&base, 0)?;
            let Some(pointer) = base.ty().pointer() else { return Ok(base) };
            if field_position(base.ty(), name).is_some_and(|at| pointer.is_visible(at, module)) {
                let may_be_unseen = match sight {
                    Sight::Whole => false,
                    Sight::Concrete => self.derefs.opaque.contains(pointer.name),
                    Sight::Generic => true,
                };
                if may_be_unseen && may_lead_to_field(base.ty(), name) {
                    return Err(format!(
                        "device code cannot tell whether this is the field `{name}` of `{}` or of \
                         what it dereferences to; write the `*`, or take the field with a pattern",
                        pointer.name
                    ));
                }
                return Ok(base);
            }
            base = self.deref(&base, mutable)?;
            // The target of `self` can be a type parameter.
            if sight == Sight::Whole {
                sight = Sight::Generic;
            }
        }
        Err(too_many_steps())
    }
}

fn too_many_steps() -> String {
    format!("device code follows at most {MAX_STEPS} `Deref`s in a row; write some `*`s")
}
