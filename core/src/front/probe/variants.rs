//! Checks that an imported variant goes by its own name, since the builder finds a variant by name.
//!
//! `use Turn::{Left as Right, Right as Left}` gives each variant the name of the other. So for a
//! variant that is written without its enum, the builder finds out which one the path means:
//!
//! | Written as | The evidence |
//! |---|---|
//! | `Name(a, b)` | The `type_name` of its constructor |
//! | `Name`, `Name(..)` or `Name { .. }` | A *matcher*, which the builder runs on the host |
//! | A pattern that cannot fail | None is needed: the variant must be the only inhabited one |
//!
//! A matcher is a closure that matches the path as it is written. It is given a value of the
//! variant of that name, with zeros for fields. The host cannot make one that holds a matrix, say,
//! so then it is given each other variant instead. If two are left that the path could mean, the
//! builder asks for the enum's name.
//!
//! `Enum::Name` needs less: that `Enum` is the value's own type, and not a module or another type
//! with a constant. Then a variant of that name comes before anything else. See [`VariantOwner`].

use std::{marker::PhantomData, ops::Deref};

use super::{Probe, Slot, any, lookup::way, slots::Conjured};
use crate::{
    front::{Builder, DeviceType, Kind, Outcome, Row, Site, Ty},
    messages::Words,
};

/// The most scalars in a value that is made for a matcher, on the stack.
const MAX_WORDS: usize = 1 << 12;

impl Probe {
    /// Records the closure that tells whether a `T` matches a path.
    pub fn matcher<T: ?Sized, F: Fn(&T) -> bool>(self, _: Slot<F>, _: Slot<T>, _: F) {}

    /// The type that a path in a pattern belongs to, whose generic arguments are still open.
    pub fn owner<E>(self, _: Slot<E>) -> Owner<E> {
        any()
    }
}

/// The enum or struct `E` of a path. Method lookup tries this and then [`OtherOwner`].
pub struct Owner<E>(PhantomData<E>);

impl Owner<Option<()>> {
    /// Settles on `Option<()>`, whatever is matched. Any instance tells its variants apart, and
    /// this one puts none of the user's references in a slot.
    pub fn settle<Subject: ?Sized>(&self, _: &Subject) {}
}

/// An [`Owner`] that is not `Option`.
pub struct OtherOwner<E>(PhantomData<E>);

impl<E> OtherOwner<E> {
    /// Takes the generic arguments from what is matched.
    pub fn settle<Subject: Behind<E, Way> + ?Sized, Way>(&self, _: &Subject) {}
}

impl<E> Deref for Owner<E> {
    type Target = OtherOwner<E>;

    fn deref(&self) -> &OtherOwner<E> {
        any()
    }
}

/// Has rustc check the `Enum` in `Enum::Variant`. Every type has these functions, and no module.
pub trait VariantOwner: Sized {
    /// Compiles only if what is matched is of this type.
    fn is_the_enum_of_this_pattern<Subject: Behind<Self, Way> + ?Sized, Way>(_: &Subject) {}

    /// Compiles only if the struct literal is of this type.
    fn is_the_enum_of_this_literal(literal: Self) -> Self {
        literal
    }
}

impl<T> VariantOwner for T {}

/// An `E` behind any number of references, as a pattern sees through them. rustc infers `Way`.
#[diagnostic::on_unimplemented(
    message = "this pattern is not a variant of `{E}`",
    note = "device code needs constants in capitals"
)]
pub trait Behind<E, Way> {}
impl<E> Behind<E, way::Value> for E {}
impl<T: Behind<E, Way> + ?Sized, E, Way> Behind<E, way::Later<Way>> for &T {}
impl<T: Behind<E, Way> + ?Sized, E, Way> Behind<E, way::Later<Way>> for &mut T {}

/// The row for the matcher of a path that may be a variant of `T`.
pub fn variant<T: DeviceType, F: Fn(&T) -> bool + Copy>(_: Slot<F>, _: Slot<T>) -> Row {
    Row::Variant(T::device_type, T::WORDS, |words| Conjured::<F>::CLOSURE(&T::from_words(words)))
}

/// Whether the host can make a `ty` from words that are all zero.
fn has_zero(ty: &Ty) -> bool {
    match ty.kind() {
        _ if ty.is_uninhabited() => false,
        Kind::Primitive(_) | Kind::RawPointer(_) | Kind::Slice(_) => true,
        Kind::Reference { target: inner, .. } | Kind::Array(inner, _) => has_zero(inner),
        // A field with no name is in a type that only a device has.
        Kind::Tuple | Kind::Struct | Kind::Cell => {
            ty.fields().iter().all(|field| !field.name.is_empty() && has_zero(&field.ty))
        }
        // An enum with a closure in any variant has no words at all.
        Kind::Enum(_) => {
            !ty.contains(&|kind| matches!(kind, Kind::Unknown)) && has_zero_variant(ty, 0)
        }
        Kind::Opaque(_) | Kind::Shared(_) | Kind::Closure(_) | Kind::Unknown => false,
    }
}

/// Whether the host can make each field of the variant at `position` of `ty` from zeros.
fn has_zero_variant(ty: &Ty, position: usize) -> bool {
    ty.variant_fields(position).iter().all(|field| has_zero(&field.ty))
}

fn renamed(name: &str) -> String {
    format!(
        "`{name}` is not the variant of that name here; device code needs variants unrenamed, and \
         constants in capitals"
    )
}

/// Fails unless `matcher` is for the variant `name` of `ty`, whose values have `count` words.
/// `fields` are those that the path is written with.
fn confirm_by_matcher(
    ty: &Ty,
    count: usize,
    matcher: fn(&mut Words) -> bool,
    name: &str,
    fields: &[&str],
) -> Outcome<()> {
    // A struct needs no check, and a name that is no variant's is refused where it is used.
    let Kind::Enum(variants) = ty.kind() else { return Ok(()) };
    let Some((named, _)) = ty.variant(name) else { return Ok(()) };
    let matches = |position: usize| {
        if !(1..=MAX_WORDS).contains(&count) || !has_zero_variant(ty, position) {
            return None;
        }
        let mut values = vec![0; count];
        values[Ty::TAG] = position as u64;
        Some(matcher(&mut Words::new(&values, &[String::new()])))
    };
    if let Some(is_named) = matches(named) {
        return if is_named { Ok(()) } else { Err(renamed(name)) };
    }
    let has_fields = |position| {
        fields.iter().all(|&name| ty.variant_fields(position).iter().any(|own| own.name == name))
    };
    for other in (0..variants.len()).filter(|&other| other != named && has_fields(other)) {
        match matches(other) {
            Some(false) => {}
            Some(true) => return Err(renamed(name)),
            None => {
                return Err(format!(
                    "device code cannot tell the imported `{name}` from `{}`; write it with its \
                     enum, as in `Enum::{name}`",
                    variants[other].name
                ));
            }
        }
    }
    Ok(())
}

impl Builder<'_, '_> {
    /// Refuses the path in `row`, which ends in `name`, if it is not the variant of that name.
    /// `fields` are those that it is written with.
    pub fn confirm_variant(&self, site: Site, row: usize, name: &str, fields: &[&str]) {
        self.attempt(site, |_| match self.function.table[row] {
            Row::Variant(ty, count, matcher) => {
                confirm_by_matcher(ty().innermost(), count, matcher, name, fields)
            }
            Row::Constructor(find) => match find() {
                Some((ty, actual)) if actual == name || ty.variant(name).is_none() => Ok(()),
                _ => Err(renamed(name)),
            },
            _ => unreachable!("the macro named a row that holds no variant"),
        });
    }
}
