//! `fn` pointers, whose targets are all known when the kernel is built.
//!
//! A pointer to one function is like a closure that captures nothing: its type has the code. Where
//! two different ones meet, in the arms of an `if` or in an array, they become a *choice*. Its type
//! lists the targets, its value is a position in that list, and a call of it inlines each target
//! under a test of the position. This is defunctionalisation.

use std::rc::Rc;

use super::{
    Builder, Data, DeviceType, Handle, KernelBuilder, Kind, Operand, Outcome, Sink, Site, Ty,
    closures::ClosureBody, values::Term,
};
use crate::{ir::*, messages::Words};

/// What a value of type `ty` can call, unless it is a closure that captures something.
fn targets(ty: &Ty) -> Option<&[ClosureBody]> {
    match ty.kind() {
        Kind::Closure(ClosureBody::Choice(targets)) => Some(targets),
        Kind::Closure(only) if ty.fields().is_empty() => Some(std::slice::from_ref(only)),
        _ => None,
    }
}

pub(super) fn is_choice(kind: &Kind) -> bool {
    matches!(kind, Kind::Closure(ClosureBody::Choice(_)))
}

/// The type that can hold a function of either type, if there is one.
pub(super) fn either(a: &Ty, b: &Ty) -> Option<Ty> {
    let mut all = targets(a)?.to_vec();
    for target in targets(b)? {
        if !all.iter().any(|known| known.is_same(target)) {
            all.push(target.clone());
        }
    }
    if all.len() == 1 {
        return Some(a.clone());
    }
    Some(Ty::record(Kind::Closure(ClosureBody::Choice(all.into())), [("", u32::device_type())]))
}

impl KernelBuilder<'_> {
    /// `value` as the choice `ty`, if that has all its targets.
    pub(super) fn widen_choice(&mut self, value: Operand, ty: &Ty) -> Outcome<Operand> {
        let position = |own| targets(ty)?.iter().position(|target| target.is_same(own));
        let positions = targets(&value.ty).and_then(|own| own.iter().map(position).collect());
        let Some(positions): Option<Vec<usize>> = positions else { return Ok(value) };
        let mut chosen = self.emit.constant(Scalar::I32, positions[0] as u64);
        for (old, &new) in positions.iter().enumerate().skip(1) {
            let current = self.leaf(&value);
            let is_it = self.emit.compare_with(Comparison::Eq, current, old as u64);
            let new = self.emit.constant(Scalar::I32, new as u64);
            chosen = self.emit.select(is_it, new, chosen);
        }
        Ok(Operand { ty: ty.clone(), data: Data::Parts(Rc::new([Data::Leaf(chosen)])) })
    }
}

impl Builder<'_, '_> {
    /// Calls the one of the `targets` that `choice` holds.
    pub(super) fn call_choice(
        &self,
        site: Site,
        choice: &Term,
        targets: &[ClosureBody],
        arguments: &[Handle],
    ) -> Handle {
        let position = self.attempt(site, |k| k.read(choice).map(|choice| k.leaf(&choice)));
        let Some(position) = position else { return Handle::UNIT };
        let done = self.label();
        for (own, target) in targets.iter().enumerate() {
            let next = self.label();
            let callee = self.step(site, |k| {
                if own + 1 < targets.len() {
                    let is_it = k.emit.compare_with(Comparison::Eq, position, own as u64);
                    k.require(is_it, next);
                }
                Ok(Operand::from(target.clone()))
            });
            self.jump(site, done, self.call_closure(site, callee, arguments));
            self.arrive(site, next);
        }
        self.arrive(site, done)
    }
}

macro_rules! arities {
    ($($pointer:ident ($($arg:ident)*))*) => {
        $(
            // SAFETY: It has no words. As for a closure, each value brings its own type.
            unsafe impl<$($arg,)* R> DeviceType for fn($($arg),*) -> R {
                const WORDS: usize = 0;

                fn device_type() -> Ty {
                    Ty::unknown()
                }

                /// The builder refuses a constant of this type.
                fn to_words(&self, _: &mut dyn Sink) {}

                fn from_words(_: &mut Words) -> Box<Self> {
                    unreachable!("the builder refuses to send a value of this type")
                }
            }
        )*

        /// A closure of a shadow as a `fn` pointer. Rust would not coerce it, since it captures its
        /// slots. The first argument takes on the type that is expected, before the closure is
        /// checked.
        #[allow(missing_docs, reason = "they differ only in the number of parameters")]
        pub mod as_pointer {$(
            pub fn $pointer<P, $($arg,)* R>(pointer: P, _: impl Fn($($arg),*) -> R) -> P
            where
                P: Fn($($arg),*) -> R,
            {
                pointer
            }
        )*}
    };
}

arities! {
    of0 () of1 (A) of2 (A B) of3 (A B C) of4 (A B C D) of5 (A B C D E) of6 (A B C D E F)
    of7 (A B C D E F G) of8 (A B C D E F G H)
}
