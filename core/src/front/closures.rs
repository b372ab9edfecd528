//! The calls that the macro writes for closures.
//!
//! Without `move`, Rust captures only what a closure uses: one field of a struct, `*r` for a reference
//! `r`, or the value of what it consumes. The rest of the variable is then free to change while the
//! closure lives. So such a closure holds both the variable's address and a snapshot of its value. A
//! call works on the snapshot, but for the parts that some call changes, which nothing else can have.

use std::{ops::Range, rc::Rc};

use super::{
    Builder, Data, Handle, Kind, Lowering, Operand, Outcome, Place, Site, Ty,
    lowering::Term,
    memory,
    table::{Calls, Function},
};

/// A closure's builder calls, which take its captures and then its parameters.
#[derive(Clone)]
pub struct ClosureBody {
    pub(super) calls: Calls,
    /// The function that it is written in, whose table it shares.
    parent: Rc<Function>,
    /// Without `move`, how it holds each variable.
    borrowed: Option<Rc<[Hold]>>,
}

#[derive(Clone, Copy)]
enum Hold {
    /// The value of a variable that cannot change.
    Value,
    /// The address, which may be in an enclosing closure's view.
    Address(Option<ViewId>),
    /// The address and a snapshot, with a position in [`Captures::variables`].
    Both(usize),
}

/// A position in [`Captures::views`].
#[derive(Clone, Copy)]
pub(super) struct ViewId(usize);

/// A part of a captured variable, as one call sees it: through a pointer that is loaded from `choice`.
struct View {
    variable: usize,
    offset: u64,
    original: Place,
    snapshot: Data,
    choice: Place,
    seen: Place,
}

impl View {
    fn bytes(&self) -> Range<u64> {
        self.offset..self.offset + self.original.ty.extent().size
    }
}

struct Variable {
    /// The bytes that the closure assigns or borrows mutably.
    changed: Vec<Range<u64>>,
    /// The enclosing closure's view that it is.
    within: Option<ViewId>,
}

/// The variables that closures hold snapshots of, and each use of them.
#[derive(Default)]
pub(super) struct Captures {
    variables: Vec<Variable>,
    views: Vec<View>,
}

impl Captures {
    /// Notes that `place` is about to be changed.
    pub(super) fn note_change(&mut self, place: &Place) {
        let Some(ViewId(view)) = place.view else { return };
        let (mut variable, mut bytes) = (self.views[view].variable, self.views[view].bytes());
        loop {
            self.variables[variable].changed.push(bytes.clone());
            let Some(ViewId(outer)) = self.variables[variable].within else { return };
            let View { variable: next, offset, .. } = self.views[outer];
            (variable, bytes) = (next, offset + bytes.start..offset + bytes.end);
        }
    }
}

/// Whether a snapshot leaves this out, since it is costly and Rust captures it whole.
fn stays_in_place(kind: &Kind) -> bool {
    matches!(kind, Kind::Array(..) | Kind::Closure(_))
}

impl Builder<'_, '_> {
    /// A closure. `calls` takes the `captures`, then the closure's own parameters.
    pub fn closure(&self, site: Site, moves: bool, captures: &[Handle], calls: Calls) -> Handle {
        self.step(site, |l| {
            let capture = |&handle| match moves {
                true => Ok((Hold::Value, l.value(handle)?)),
                false => l.hold(&l.term(handle)),
            };
            let (holds, values): (Vec<_>, _) =
                captures.iter().map(capture).collect::<Outcome<_>>()?;
            let (borrowed, captures) = ((!moves).then(|| holds.into()), Operand::tuple(values));
            let body = ClosureBody { calls, parent: self.function.clone(), borrowed };
            let fields = captures.ty.fields().iter().map(|field| ("", field.ty.clone()));
            Ok(Operand { ty: Ty::record(Kind::Closure(body), fields), data: captures.data })
        })
    }

    /// Calls a closure.
    pub fn call_closure(&self, site: Site, closure: Handle, arguments: &[Handle]) -> Handle {
        let prepared = self.attempt(site, |l| {
            let closure = l.follow_to(&l.term(closure), 0)?;
            let Kind::Closure(body) = closure.ty().kind().clone() else {
                return Err("device code can only call a closure or a function by name".into());
            };
            let mut terms = Vec::new();
            if let Some(holds) = body.borrowed {
                for (position, &hold) in holds.iter().enumerate() {
                    let capture = l.project(&closure, position);
                    terms.push(l.open_capture(&capture, hold)?);
                }
            } else {
                // A closure that owns its captures may change them, even when it is a temporary.
                let closure = Term::Place(l.locate(&closure, true)?);
                terms.extend((0..closure.ty().fields().len()).map(|at| l.project(&closure, at)));
            }
            terms.extend(l.values(arguments)?.into_iter().map(Term::Value));
            Ok(((body.parent, body.calls, Ty::unknown()), terms))
        });
        prepared.map_or(Handle::UNIT, |(body, terms)| self.enter(site, body, terms))
    }
}

impl Lowering<'_> {
    /// What a closure without `move` keeps of `variable`.
    fn hold(&mut self, variable: &Term) -> Outcome<(Hold, Operand)> {
        let within = match variable {
            Term::Value(value) if !value.ty.contains(&stays_in_place) => {
                return Ok((Hold::Value, value.clone()));
            }
            Term::Place(place) => place.view,
            Term::Value(_) | Term::Declared(_) => None,
        };
        let (address, ty) = (self.borrow(variable, false)?, variable.ty());
        if ty.as_primitive().is_some()
            || stays_in_place(ty.kind())
            || matches!(variable, Term::Declared(_))
        {
            return Ok((Hold::Address(within), address));
        }
        let hold = Hold::Both(self.captures.variables.len());
        self.captures.variables.push(Variable { changed: Vec::new(), within });
        Ok((hold, Operand::tuple(vec![address, self.snapshot(variable)?])))
    }

    /// The value of `term`, with `()` for each part that stays in place.
    fn snapshot(&mut self, term: &Term) -> Outcome<Operand> {
        match term.ty().kind() {
            kind if stays_in_place(kind) => Ok(Operand::unit()),
            Kind::Tuple | Kind::Struct | Kind::Enum(_) => {
                let field = |position| {
                    let field = self.project(term, position);
                    self.snapshot(&field)
                };
                (0..term.ty().fields().len()).map(field).collect::<Outcome<_>>().map(Operand::tuple)
            }
            _ => self.read(term),
        }
    }

    /// What a call's body takes for the variable in `capture`.
    fn open_capture(&mut self, capture: &Term, hold: Hold) -> Outcome<Term> {
        let capture = self.read(capture)?;
        Ok(match hold {
            Hold::Value => Term::Value(capture),
            Hold::Address(view) => Term::Place(Place { view, ..self.dereference(&capture)? }),
            Hold::Both(variable) => {
                let parts = self.parts(&capture);
                let original = self.dereference(&parts[0])?;
                Term::Place(self.view(variable, 0, original, parts[1].data.clone()))
            }
        })
    }

    fn view(&mut self, variable: usize, offset: u64, original: Place, snapshot: Data) -> Place {
        let choice = self.variable(&Ty::reference(original.ty.clone(), true));
        let Data::Leaf(ptr) = memory::load(&mut self.emit, choice.ptr, &choice.ty).data else {
            unreachable!("a variable is sized, so its address is one value")
        };
        let seen = Place { ptr, view: Some(ViewId(self.captures.views.len())), ..original.clone() };
        let view = View { variable, offset, original, snapshot, choice, seen: seen.clone() };
        self.captures.views.push(view);
        seen
    }

    /// The field at `position` of `place`, if that is a view whose fields have views of their own.
    pub(super) fn view_field(&mut self, place: &Place, position: usize) -> Option<Place> {
        let View { variable, offset, original, snapshot, .. } = &self.captures.views[place.view?.0];
        if stays_in_place(original.ty.kind()) {
            return None;
        }
        let snapshot = match snapshot {
            Data::Parts(parts) => parts[position].clone(),
            _ => Data::Undefined,
        };
        let field = &original.ty.fields()[position];
        let ptr = self.emit.offset_by(original.ptr, field.offset);
        let original = Place { ty: field.ty.clone(), ptr, ..original.clone() };
        Some(self.view(*variable, offset + field.offset, original, snapshot))
    }

    /// Goes back to each view and chooses what it sees, once every call has shown what it changes.
    pub(super) fn settle_captures(&mut self) {
        let (Captures { variables, views }, end) =
            (std::mem::take(&mut self.captures), self.emit.block());
        for view in views {
            let bytes = view.bytes();
            let overlaps = |other: &Range<u64>| other.start < bytes.end && bytes.start < other.end;
            let View { variable, original, snapshot, choice, seen, .. } = view;
            self.emit.before(seen.ptr.defining_op().expect("the pointer was loaded"));
            let is_original = seen.ty.contains(&stays_in_place)
                || variables[variable].changed.iter().any(overlaps);
            let chosen = match is_original {
                true => original,
                false => self.spill(&Operand { ty: seen.ty, data: snapshot }),
            };
            memory::store(&mut self.emit, choice.ptr, &chosen.reference(true));
        }
        self.emit.at_end(end);
    }
}
