//! The calls that the macro writes for closures.
//!
//! Without `move`, Rust captures only what a closure uses: `*r` for a reference `r`, or the value of
//! what it consumes. The variable itself is then free to change while the closure lives. So such a
//! closure holds both the variable's address and its value, and a call works on the value unless the
//! body turns out to change it, in which case nothing else can have.

use std::rc::Rc;

use super::{
    Builder, Handle, Kind, Lowering, Operand, Outcome, Place, Site, Ty,
    lowering::{Term, Watch},
    memory,
    table::{Calls, Function},
};

/// A closure's builder calls, which take its captures and then its parameters.
#[derive(Clone)]
pub struct ClosureBody {
    pub(super) calls: Calls,
    /// The function that it is written in, whose table it shares.
    parent: Rc<Function>,
    /// Without `move`, the watch that an enclosing closure keeps on each captured variable.
    borrowed: Option<Rc<[Option<Watch>]>>,
}

/// A captured value that a call works on for as long as the body has not been seen to change it.
struct Snapshot {
    /// The copy, as the body sees it: through a pointer that was loaded from `choice`.
    copy: Place,
    choice: Place,
    variable: Place,
}

impl Builder<'_, '_> {
    /// A closure. `calls` takes the `captures`, then the closure's own parameters.
    pub fn closure(&self, site: Site, moves: bool, captures: &[Handle], calls: Calls) -> Handle {
        self.step(site, |l| {
            let terms: Vec<_> = captures.iter().map(|&handle| l.term(handle)).collect();
            let capture = |term| if moves { l.read(term) } else { l.borrow_and_copy(term) };
            let captures = Operand::tuple(terms.iter().map(capture).collect::<Outcome<_>>()?);
            let watch =
                |term: &Term| if let Term::Place(place) = term { place.watch } else { None };
            let borrowed = (!moves).then(|| terms.iter().map(watch).collect());
            let body = ClosureBody { calls, parent: self.function.clone(), borrowed };
            let fields = captures.ty.fields().iter().map(|field| ("", field.ty.clone()));
            Ok(Operand { ty: Ty::record(Kind::Closure(body), fields), data: captures.data })
        })
    }

    /// Calls a closure.
    pub fn call_closure(&self, site: Site, closure: Handle, arguments: &[Handle]) -> Handle {
        let mut snapshots = Vec::new();
        let prepared = self.attempt(site, |l| {
            let closure = l.follow_to(&l.term(closure), 0)?;
            let Kind::Closure(body) = closure.ty().kind().clone() else {
                return Err("device code can only call a closure or a function by name".into());
            };
            let mut terms = Vec::new();
            if let Some(watches) = body.borrowed {
                for (position, &watch) in watches.iter().enumerate() {
                    let capture = l.project(&closure, position);
                    terms.push(Term::Place(l.open_capture(&capture, watch, &mut snapshots)?));
                }
            } else {
                // A closure that owns its captures may change them, even when it is a temporary.
                let closure = Term::Place(l.locate(&closure, true)?);
                terms.extend((0..closure.ty().fields().len()).map(|at| l.project(&closure, at)));
            }
            terms.extend(l.values(arguments)?.into_iter().map(Term::Value));
            Ok(((body.parent, body.calls, Ty::unknown()), terms))
        });
        let result = prepared.map_or(Handle::UNIT, |(body, terms)| self.enter(site, body, terms));
        snapshots.into_iter().for_each(|snapshot| self.lowering.borrow_mut().settle(snapshot));
        result
    }
}

impl Lowering<'_> {
    /// A tuple of the variable's address and, where the two could come to differ, its value.
    fn borrow_and_copy(&mut self, variable: &Term) -> Outcome<Operand> {
        let mut parts = vec![self.borrow(variable, false)?];
        let is_costly = variable.ty().contains(&|kind| matches!(kind, Kind::Array(..)));
        let is_borrowed_whole =
            matches!(variable.ty().kind(), Kind::Primitive(_) | Kind::Closure(_));
        if matches!(variable, Term::Place(_)) && !is_costly && !is_borrowed_whole {
            parts.push(self.read(variable)?);
        }
        Ok(Operand::tuple(parts))
    }

    /// The place that a call's body takes for the variable in `capture`.
    fn open_capture(
        &mut self,
        capture: &Term,
        watch: Option<Watch>,
        snapshots: &mut Vec<Snapshot>,
    ) -> Outcome<Place> {
        let capture = self.read(capture)?;
        let parts = self.parts(&capture);
        let variable = Place { watch, ..self.dereference(&parts[0])? };
        let Some(value) = parts.get(1) else { return Ok(variable) };
        let address = self.spill(value).reference(true);
        let choice = self.spill(&address);
        let chosen = self.load(&choice)?;
        let copy = Place { watch: Some(Watch(self.changed.len())), ..self.dereference(&chosen)? };
        self.changed.push(false);
        snapshots.push(Snapshot { copy: copy.clone(), choice, variable });
        Ok(copy)
    }

    /// If the body changed the copy, goes back to the start of the call and gives it the variable.
    fn settle(&mut self, Snapshot { copy, choice, variable }: Snapshot) {
        if copy.watch.is_some_and(|Watch(index)| self.changed[index]) {
            self.note_change(&variable);
            let end = self.emit.block();
            self.emit.before(copy.ptr.defining_op().expect("the pointer was loaded"));
            memory::store(&mut self.emit, choice.ptr, &variable.reference(true));
            self.emit.at_end(end);
        }
    }
}
