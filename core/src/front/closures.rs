//! The calls that the macro writes for closures.
//!
//! A closure is a record of its captures, and its type has its builder calls, so every call of one
//! is inlined. The macro lists the *variables* that a closure mentions, but cannot know how rustc
//! captures them.
//!
//! Without `move`, Rust captures only what a closure uses: one field of a struct, `*r` for a
//! reference `r`, or the value of what it consumes. The rest of the variable is then free to change
//! while the closure lives. So such a closure holds both the variable's address and a *snapshot* of
//! its value:
//!
//! - A part that the closure only reads comes from the snapshot. If Rust borrowed it, it cannot
//!   have changed since, and if Rust moved it, the snapshot is the right value.
//! - A part that some call changes is used in place, since nothing else can have it meanwhile.
//!
//! Which parts those are is only known when every call has been built. Until then a call reaches
//! each part through a *view*, a pointer that `settle_captures` fills in at the end. If the closure
//! has consumed a part that is used in place, [`consumed`](super::consumed) checks that the
//! variable is not assigned before the call.

use std::{ops::Range, rc::Rc};

use super::{
    Builder, Data, Handle, KernelBuilder, Kind, Operand, Outcome, Place, Site, Ty,
    builder::Callee,
    growth::code_hash,
    memory,
    table::{Calls, Function},
    ty::position_name,
    values::Term,
};
use crate::ir::base::Value;

/// What calling a value does.
#[derive(Clone)]
pub enum ClosureBody {
    /// Runs a closure.
    Written(Written),
    /// Calls a function.
    Function(fn() -> Function),
    /// Constructs a tuple struct, or the variant with this name.
    Constructor(Ty, &'static str),
    /// Calls one of these, as a [`fn` pointer](super::function_pointers) does.
    Choice(Rc<[ClosureBody]>),
}

/// A closure's builder calls, which take its captures and then its parameters.
#[derive(Clone)]
pub struct Written {
    pub(super) calls: Calls,
    /// The function that it is written in, whose table it shares.
    pub(super) parent: Rc<Function>,
    /// Without `move`, how it holds each variable.
    borrowed: Option<Rc<[Hold]>>,
    /// Its number among the [`Borrowers`](super::consumed::Borrowers), if it holds an address.
    borrower: Option<usize>,
}

impl ClosureBody {
    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            // A closure that holds an address must not outlive the iteration that made it, since
            // the next one reuses the variable. To do so, it would have to replace another.
            (Self::Written(a), Self::Written(b)) => {
                // The instances of a generic function share their builder calls.
                std::ptr::fn_addr_eq(a.calls, b.calls)
                    && a.borrower == b.borrower
                    && (Rc::ptr_eq(&a.parent, &b.parent)
                        || code_hash(&a.parent) == code_hash(&b.parent))
            }
            (Self::Function(a), Self::Function(b)) => std::ptr::fn_addr_eq(*a, *b),
            (Self::Constructor(_, a), Self::Constructor(_, b)) => a == b,
            (Self::Choice(a), Self::Choice(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.is_same(b))
            }
            _ => false,
        }
    }
}

impl From<ClosureBody> for Operand {
    /// A value that captures nothing.
    fn from(body: ClosureBody) -> Self {
        Self { ty: Ty::record(Kind::Closure(body), []), ..Self::unit() }
    }
}

/// How a closure holds a variable that it mentions.
#[derive(Clone, Copy)]
pub(super) enum Hold {
    /// The value of a variable that cannot change.
    Value,
    /// The address, which may be in an enclosing closure's view.
    Address(Option<ViewId>),
    /// The address and a snapshot, with a position in [`KernelBuilder::changed`].
    Both(usize),
}

/// Names a [`View`].
#[derive(Clone, Copy)]
pub(super) struct ViewId {
    /// The position of the captured variable in [`KernelBuilder::changed`].
    variable: usize,
    /// The position among that variable's views.
    view: usize,
}

/// A part of a captured variable, as one call sees it: through a pointer that is loaded from
/// `choice`.
struct View {
    bytes: Range<u64>,
    original: Place,
    snapshot: Data,
    /// Holds the address of `original` or of `snapshot`, once that is settled.
    choice: Place,
    /// The pointer that was loaded from `choice`.
    seen: Value,
}

/// What a closure changes of a variable that it holds a snapshot of, and the uses that depend on
/// that.
pub(super) struct Changes {
    /// The bytes that it assigns or borrows mutably.
    bytes: Vec<Range<u64>>,
    /// The bytes that it uses of parts that stay in place.
    unsaved: Vec<Range<u64>>,
    views: Vec<View>,
    /// The enclosing closure's view that the variable is.
    within: Option<ViewId>,
}

/// Whether a snapshot leaves this out, since it is costly and Rust captures it whole, or since it
/// can change while it is borrowed.
fn stays_in_place(kind: &Kind) -> bool {
    matches!(kind, Kind::Array(..) | Kind::Closure(_) | Kind::Cell)
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Builder<'_, '_> {
    /// A closure. `calls` takes the `captures`, then the closure's own parameters.
    pub fn closure(&self, site: Site, moves: bool, captures: &[Handle], calls: Calls) -> Handle {
        self.step(site, |k| {
            let capture = |&handle| {
                let variable = k.term(handle);
                if moves { Ok((Hold::Value, k.moved(&variable)?)) } else { k.hold(&variable) }
            };
            let (holds, values): (Vec<_>, _) =
                captures.iter().map(capture).collect::<Outcome<_>>()?;
            let variables = captures.iter().zip(&holds).filter_map(|(&handle, &hold)| {
                match (k.term(handle), hold) {
                    (Term::Place(place), Hold::Address(_) | Hold::Both(_)) => {
                        Some((place.ptr, hold))
                    }
                    _ => None,
                }
            });
            let variables = variables.collect();
            let holds_address = holds.iter().any(|hold| !matches!(hold, Hold::Value));
            let borrower = holds_address.then(|| k.note_borrower(self.exit, variables));
            let borrowed = (!moves).then(|| holds.into());
            let parent = self.function.clone();
            let body = ClosureBody::Written(Written { calls, parent, borrowed, borrower });
            let captures = Operand::tuple(values);
            let fields = captures.ty.fields().iter().map(|field| ("", field.ty.clone()));
            Ok(Operand { ty: Ty::record(Kind::Closure(body), fields), data: captures.data })
        })
    }

    /// What `closure(..)` calls. The rows tell whether its type in the source is `FnMut`, and
    /// whether it is a reference.
    ///
    /// Unless it is `FnMut`, the call takes by value what is behind those references. If that is
    /// `Copy` it can be called again, and must not see what this call changes. But it may be a
    /// parameter `F` that stands for `&mut G`, and then only that reference is copied.
    pub fn called(&self, site: Site, rows: [usize; 2], closure: Handle) -> Handle {
        let [is_fn_mut, is_reference] = rows.map(|row| self.function.holds(row));
        if is_fn_mut {
            return closure;
        }
        // If it is moved out from behind a reference, it is `Copy`, and so is no `&mut G`.
        let callee = if is_reference { self.indexed(site, closure) } else { closure };
        self.step(site, |k| k.value(callee))
    }

    /// Calls a closure, or a function that is a value.
    pub fn call_closure(&self, site: Site, closure: Handle, arguments: &[Handle]) -> Handle {
        let found = self.attempt(site, |k| {
            let closure = k.follow_to(&k.term(closure), 0)?;
            match closure.ty().kind().clone() {
                Kind::Closure(body) => Ok((closure, body)),
                _ => Err("device code can only call a closure or a function by name".into()),
            }
        });
        match found {
            None => Handle::UNIT,
            Some((_, ClosureBody::Function(function))) => self.inline(site, function(), arguments),
            Some((_, ClosureBody::Constructor(ty, variant))) => self.step(site, |k| {
                let fields = (0..).map(position_name).zip(k.values(arguments)?);
                k.construct(&ty, variant, fields.collect(), None)
            }),
            Some((choice, ClosureBody::Choice(targets))) => {
                self.call_choice(site, &choice, &targets, arguments)
            }
            Some((target, ClosureBody::Written(Written { calls, parent, borrowed, borrower }))) => {
                let terms = self.attempt(site, |k| {
                    if let Some(borrower) = borrower {
                        k.note_call(borrower);
                    }
                    let is_shared = matches!(
                        k.term(closure).ty().kind(),
                        Kind::Reference { mutable: false, .. }
                    );
                    let mut terms = k.open_captures(&target, is_shared, borrowed.as_deref())?;
                    terms.extend(k.values(arguments)?.into_iter().map(Term::Value));
                    Ok(terms)
                });
                terms.map_or(Handle::UNIT, |terms| {
                    let callee =
                        Callee { function: parent, calls, output: Ty::unknown(), loops: false };
                    self.enter(site, callee, terms)
                })
            }
        }
    }
}

impl KernelBuilder<'_> {
    /// What a `move` closure keeps of `variable`.
    ///
    /// It may use only some fields. So from an enclosing closure's view they are read one by one,
    /// which leaves the enclosing closure's owner free to assign those that are in the snapshot.
    fn moved(&mut self, variable: &Term) -> Outcome<Operand> {
        let ty = variable.ty().clone();
        let is_view = matches!(variable, Term::Place(place) if place.view.is_some());
        let is_record = matches!(ty.kind(), Kind::Tuple | Kind::Struct);
        if !(is_view && is_record && ty.contains(&stays_in_place)) {
            return self.read(variable);
        }
        let field = |position| {
            let field = self.project(variable, position);
            self.moved(&field)
        };
        let fields = (0..ty.fields().len()).map(field).collect::<Outcome<_>>()?;
        Ok(Operand { ty, data: Operand::tuple(fields).data })
    }

    /// What a closure without `move` keeps of `variable`.
    fn hold(&mut self, variable: &Term) -> Outcome<(Hold, Operand)> {
        let within = match variable {
            Term::Value(value)
                if !value.ty.needs_address()
                    && !value.ty.contains(&|kind| matches!(kind, Kind::Closure(_))) =>
            {
                return Ok((Hold::Value, value.clone()));
            }
            Term::Place(place) => place.view,
            Term::Value(_) | Term::Element(..) | Term::Declared(_) => None,
        };
        let ty = variable.ty();
        if ty.as_primitive().is_some()
            || stays_in_place(ty.kind())
            || matches!(variable, Term::Declared(_))
        {
            return Ok((Hold::Address(within), self.borrow(variable, false)?));
        }
        // A call may change a closure in it, so a value gets a copy that no other reference shares.
        let address = match variable {
            // This is no use of the variable, should an enclosing closure have captured it.
            Term::Place(place) => place.clone(),
            _ => self.locate(variable, false)?,
        };
        let address = address.reference(false);
        let hold = Hold::Both(self.changed.len());
        self.changed.push(Changes {
            bytes: Vec::new(),
            unsaved: Vec::new(),
            views: Vec::new(),
            within,
        });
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

    /// What a call's body takes for each variable that `closure` has captured.
    fn open_captures(
        &mut self,
        closure: &Term,
        is_shared: bool,
        borrowed: Option<&[Hold]>,
    ) -> Outcome<Vec<Term>> {
        let Some(holds) = borrowed else {
            // A closure that owns its captures may change them, even when it is a temporary,
            // unless it is called through a shared reference.
            let closure =
                if is_shared { closure.clone() } else { Term::Place(self.locate(closure, true)?) };
            return Ok((0..closure.ty().fields().len())
                .map(|at| self.project(&closure, at))
                .collect());
        };
        let open = |(position, &hold)| {
            let capture = self.project(closure, position);
            let capture = self.read(&capture)?;
            Ok(match hold {
                Hold::Value => Term::Value(capture),
                Hold::Address(view) => match self.follow(&Term::Value(capture))? {
                    Term::Place(place) => Term::Place(Place { view, ..place }),
                    value => value,
                },
                Hold::Both(variable) => {
                    let [address, snapshot] = &self.parts(&capture)[..] else {
                        unreachable!("it is held as an address and a snapshot")
                    };
                    let original = self.dereference(address)?;
                    Term::Place(self.view(variable, 0, original, snapshot.data.clone()))
                }
            })
        };
        holds.iter().enumerate().map(open).collect()
    }

    /// How many views there have been so far.
    pub(super) fn view_count(&self) -> usize {
        self.changed.iter().map(|changes| changes.views.len()).sum()
    }

    /// A new view of the part of a captured `variable` that starts at `offset`.
    fn view(&mut self, variable: usize, offset: u64, original: Place, snapshot: Data) -> Place {
        let choice = self.variable(&Ty::reference(original.ty.clone(), true));
        let Data::Leaf(seen) = memory::load(&mut self.emit, choice.ptr, &choice.ty).data else {
            unreachable!("a variable is sized, so its address is one value")
        };
        let views = &mut self.changed[variable].views;
        let bytes = offset..offset + original.ty.extent().size;
        let place = Place {
            ptr: seen,
            view: Some(ViewId { variable, view: views.len() }),
            ..original.clone()
        };
        views.push(View { bytes, original, snapshot, choice, seen });
        place
    }

    /// The field at `position` of `place`, if that is a view whose fields have views of their own.
    pub(super) fn view_field(&mut self, place: &Place, position: usize) -> Option<Place> {
        let ViewId { variable, view } = place.view?;
        let View { bytes, original, snapshot, .. } = &self.changed[variable].views[view];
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
        Some(self.view(variable, bytes.start + field.offset, original, snapshot))
    }

    /// Notes that `place` is about to be used, and whether that `changes` it.
    pub(super) fn note_use(&mut self, place: &Place, changes: bool) {
        let Some(ViewId { mut variable, view }) = place.view else { return };
        let View { bytes, original, .. } = &self.changed[variable].views[view];
        if !changes && !original.ty.contains(&stays_in_place) {
            return;
        }
        let mut bytes = bytes.clone();
        // It is a use by each enclosing closure too.
        loop {
            let Changes { bytes: changed, unsaved, .. } = &mut self.changed[variable];
            let uses = if changes { changed } else { unsaved };
            uses.push(bytes.clone());
            let Some(ViewId { variable: outer, view }) = self.changed[variable].within else {
                return;
            };
            let offset = self.changed[outer].views[view].bytes.start;
            variable = outer;
            bytes = offset + bytes.start..offset + bytes.end;
        }
    }

    /// Whether a closure that has this `hold` on a variable uses any of its `bytes` where they are,
    /// and not in a snapshot.
    pub(super) fn is_left_in_place(&self, hold: Hold, bytes: &Range<u64>) -> bool {
        let Hold::Both(variable) = hold else { return matches!(hold, Hold::Address(_)) };
        let Changes { bytes: changed, unsaved, .. } = &self.changed[variable];
        changed.iter().chain(unsaved).any(|other| overlap(bytes, other))
    }

    /// Goes back to each view and chooses what it sees, once every call has shown what it changes.
    pub(super) fn settle_captures(&mut self) {
        let end = self.emit.block();
        for Changes { bytes: changed, views, .. } in std::mem::take(&mut self.changed) {
            for View { bytes, original, snapshot, choice, seen } in views {
                self.emit.before(seen.defining_op().expect("the pointer was loaded"));
                let overlaps = |other| overlap(&bytes, other);
                let is_in_place =
                    original.ty.contains(&stays_in_place) || changed.iter().any(overlaps);
                let chosen = if is_in_place {
                    original
                } else {
                    self.spill(&Operand { ty: original.ty, data: snapshot })
                };
                memory::store(&mut self.emit, choice.ptr, &chosen.reference(true));
            }
        }
        self.emit.at_end(end);
    }
}
