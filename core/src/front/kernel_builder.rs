//! The state of one kernel's construction, and the moves between values and places.

use super::{
    Data, Kind, Operand, Place, Ty,
    addresses::Addresses,
    closures::Changes,
    consumed::Borrowers,
    control::Edge,
    deref::Derefs,
    growth::Growth,
    lazy_references::LazyReferences,
    memory,
    moves::Moves,
    recursion::Choices,
    values::{Entry, Term},
};
use crate::{
    error::CompileError,
    ir::{base::*, *},
    messages::Messages,
    target::Features,
};

/// A result, or what is wrong with the code being built.
pub type Outcome<T> = Result<T, String>;

/// One kernel under construction. An intrinsic gets this to emit its ops.
pub struct KernelBuilder<'c> {
    /// Where the ops go.
    pub emit: Emitter<'c>,
    /// What each [`Handle`](super::Handle) stands for.
    pub(super) entries: Vec<Entry>,
    /// The jumps that wait for each [`Label`](super::Label) to be reached.
    pub(super) labels: Vec<Vec<Edge>>,
    /// Whether the code being built can be reached. If not, builder calls do nothing.
    pub(super) live: bool,
    /// The first error, after which nothing is live again.
    pub(super) error: Option<CompileError>,
    pub(super) messages: Messages,
    /// One for each variable that a closure holds a snapshot of.
    pub(super) changed: Vec<Changes>,
    pub(super) borrowers: Borrowers,
    pub(super) references: LazyReferences,
    pub(super) addresses: Addresses,
    /// How many `&raw`s are around the code being built.
    pub(super) raw_borrows: usize,
    pub(super) moves: Moves,
    pub(super) growth: Growth,
    pub(super) choices: Choices,
    pub(super) derefs: Derefs,
    /// How many calls are around the step that is being built.
    pub(super) depth: usize,
    /// What the target has.
    pub(super) features: Features,
    /// The features that the kernel has asked for, whether or not the target has them.
    pub(super) queried: Features,
}

impl<'c> KernelBuilder<'c> {
    /// A builder for the kernel that `emit` is at the start of.
    pub(super) fn new(emit: Emitter<'c>, features: Features, growth: Growth) -> Self {
        Self {
            emit,
            // The first entry is what `Handle::UNIT` stands for.
            entries: vec![Operand::unit().into()],
            labels: Vec::new(),
            live: true,
            error: None,
            messages: Messages::default(),
            changed: Vec::new(),
            borrowers: Borrowers::default(),
            references: LazyReferences::default(),
            addresses: Addresses::default(),
            raw_borrows: 0,
            moves: Moves::default(),
            growth,
            choices: Choices::default(),
            derefs: Derefs::default(),
            depth: 0,
            features,
            queried: Features::default(),
        }
    }

    /// The IR value of an operand that is held as one.
    pub fn scalar(&mut self, operand: &Operand) -> Outcome<Value> {
        match (&operand.data, operand.ty.ir_type(self.emit.ctx)) {
            (Data::Leaf(value), _) => Ok(*value),
            (Data::Lazy(lazy), _) => Ok(lazy.address(&mut self.emit)),
            (Data::Undefined, Some(ty)) => Ok(self.emit.undefined(ty)),
            _ => Err("expected a number or a reference here".into()),
        }
    }

    /// The IR value of each part of an array, tuple or struct of scalars.
    pub fn scalars(&mut self, operand: &Operand) -> Outcome<Vec<Value>> {
        memory::split(&mut self.emit, operand).iter().map(|part| self.scalar(part)).collect()
    }

    /// The fields or elements of `operand`.
    pub fn parts(&mut self, operand: &Operand) -> Vec<Operand> {
        memory::split(&mut self.emit, operand)
    }

    /// The bits of an operand that the library passes as a constant.
    pub fn known(&mut self, operand: &Operand) -> Outcome<u64> {
        let value = self.scalar(operand)?;
        constant_bits(self.emit.ctx, value).ok_or_else(|| "expected a constant here".into())
    }

    /// `value` with each number in it replaced by what `map` makes of it.
    pub fn map_scalars(
        &mut self,
        value: &Operand,
        map: &mut dyn FnMut(&mut Emitter, Value) -> Value,
    ) -> Outcome<Operand> {
        let data = match value.ty.kind() {
            Kind::Primitive(_) => {
                let scalar = self.scalar(value)?;
                Data::Leaf(map(&mut self.emit, scalar))
            }
            Kind::Array(..) | Kind::Tuple | Kind::Struct | Kind::Enum(_) => {
                let parts = self.parts(value);
                let parts = parts.iter().map(|part| Ok(self.map_scalars(part, map)?.data));
                Data::Parts(parts.collect::<Outcome<_>>()?)
            }
            _ => return Err("threads can only exchange plain data, with no reference in it".into()),
        };
        Ok(Operand { ty: value.ty.clone(), data })
    }

    /// A new local variable.
    pub fn variable(&mut self, ty: &Ty) -> Place {
        Place::new(ty, self.emit.allocate(AddressSpace::Local, ty.extent()))
    }

    /// A new local variable that holds `value`.
    pub fn spill(&mut self, value: &Operand) -> Place {
        Place::new(&value.ty, memory::spill(&mut self.emit, value))
    }

    /// The value that is in `place` now.
    pub fn load(&mut self, place: &Place) -> Outcome<Operand> {
        self.note_use(place, false);
        match place.ty.kind() {
            Kind::Slice(_) => Err("a slice can only be used through a reference".into()),
            _ if place.frozen
                && let Some(value) = Operand::in_memory(&place.ty, place.ptr) =>
            {
                Ok(value)
            }
            _ if let Some(value) = self.recall(place) => Ok(value),
            _ if place.ty.is_large() => Ok(self.move_out(place)),
            _ => Ok(memory::load(&mut self.emit, place.ptr, &place.ty)),
        }
    }

    /// What a reference, raw pointer or `Shared` points to.
    pub fn dereference(&mut self, pointer: &Operand) -> Outcome<Place> {
        if pointer.ty.raw_target().is_some() {
            return self.dereference_raw(pointer);
        }
        let ty = pointer.ty.target().ok_or("device code can only dereference a reference")?.clone();
        if !ty.is_slice() {
            return Ok(Place::new(&ty, self.scalar(pointer)?));
        }
        let [ptr, len] = self.scalars(pointer)?[..] else {
            unreachable!("a reference to a slice is a pointer and a length")
        };
        Ok(Place { len: Some(len), ..Place::new(&ty, ptr) })
    }

    /// The value that `term` has now.
    pub(super) fn read(&mut self, term: &Term) -> Outcome<Operand> {
        match term {
            Term::Value(value) => Ok(value.clone()),
            Term::Place(place) => self.load(place),
            Term::Element(array, index) => self.choose(array, *index),
            // Only a closure that mentions the variable without using it gets here.
            Term::Declared(_) => Ok(Operand::unit()),
        }
    }

    /// `term` as a place, which is a temporary if it had none.
    pub(super) fn locate(&mut self, term: &Term, mutable: bool) -> Outcome<Place> {
        if let Term::Place(place) = term {
            // A closure's snapshot has another address than the variable.
            self.note_use(place, mutable || self.addresses.are_visible);
        }
        Ok(match term {
            Term::Place(place) if !(mutable && place.frozen) => place.clone(),
            // A temporary or a constant is changed in a copy, which must be of the whole array.
            Term::Place(Place { ty, len, origin: Some(origin), .. })
                if let Kind::Slice(element) = ty.kind() =>
            {
                let whole = Ty::array(element.clone(), origin.len);
                let copy = self.spill(&Operand { ty: whole, data: Data::Memory(origin.array) });
                Place { ty: ty.clone(), len: *len, ..self.element(&copy, origin.start)? }
            }
            Term::Value(value) if !mutable && let Some(ptr) = value.address() => {
                Place { frozen: true, ..Place::new(&value.ty, ptr) }
            }
            // A reference may outlive the iteration that took it, so each element needs an address.
            Term::Element(array, index) => {
                let array = self.spill(array);
                self.element(&array, *index)?
            }
            _ => {
                let value = self.read(term)?;
                self.spill(&value)
            }
        })
    }

    /// `&term` or `&mut term`.
    pub(super) fn borrow(&mut self, term: &Term, mutable: bool) -> Outcome<Operand> {
        Ok(match term {
            Term::Value(value) if !mutable && let Some(lazy) = self.references.borrow(value) => {
                lazy
            }
            _ => self.locate(term, mutable)?.reference(mutable),
        })
    }

    /// `*term`.
    pub(super) fn follow(&mut self, term: &Term) -> Outcome<Term> {
        let pointer = self.read(term)?;
        match &pointer.data {
            Data::Lazy(lazy) => Ok(Term::Value(lazy.target.clone())),
            _ => self.dereference(&pointer).map(Term::Place),
        }
    }

    /// Dereferences `term` until it is `depth` pointers away from its target.
    pub(super) fn follow_to(&mut self, term: &Term, depth: usize) -> Outcome<Term> {
        (depth..term.ty().depth()).try_fold(term.clone(), |term, _| self.follow(&term))
    }
}
