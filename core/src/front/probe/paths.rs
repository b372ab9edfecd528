//! Tells by its type whether a path is a constant, a function or a constructor.
//!
//! The `Kind` parameters keep the `impl`s apart. rustc infers each, since only one `impl` can
//! apply.

use std::any::type_name;

use super::{Call, DeviceFn, Links, Slot, identity::Names, row, slot};
use crate::front::{DeviceType, Row};

/// Stands in for the enum that a function with a twin has beside it.
pub struct NoFunction {}

impl NoFunction {
    /// Stands in for the twin.
    #[allow(non_upper_case_globals, reason = "a twin is a function")]
    pub const twin: Self = Self {};
}

/// Stands in for a function that a path fails to name, so that an import of it is no error.
pub fn no_function() {}

/// Stands in for a module that a path fails to name, so that an import of it is no error.
pub mod no_module {}

/// The twin of a path of type `T` that is in lower case.
#[diagnostic::on_unimplemented(
    message = "`{T}` cannot be used in device code",
    label = "it has no device version",
    note = "put `#[device]` on your own functions, structs and enums",
    note = "wrap a standard function, or one with over four parameters, in a closure"
)]
pub trait Value<T, Kind> {
    /// The row for the path, which `F` evaluates.
    fn row<F: Fn() -> T + Copy>() -> Row;
}

#[diagnostic::do_not_recommend]
impl<T: DeviceType> Value<T, ()> for NoFunction {
    fn row<F: Fn() -> T + Copy>() -> Row {
        row::constant(slot::<F>())
    }
}

/// The type of a path that is capitalized.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used in device code",
    label = "not a device type",
    note = "put `#[device]` on your own structs and enums"
)]
pub trait Capitalized<Kind>: Sized {
    /// The row for the path, which `F` evaluates.
    fn row<F: Fn() -> Self + Copy>() -> Row;
}

#[diagnostic::do_not_recommend]
impl<T: DeviceType> Capitalized<()> for T {
    fn row<F: Fn() -> T + Copy>() -> Row {
        row::constant(slot::<F>())
    }
}

macro_rules! arities {
    ($(($($arg:ident)*))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T, Twin, $($arg,)* R, S, G, L, Via, This>
            Value<T, fn($($arg),*) -> (R, S, G, L, Via, This)> for Twin
        where
            T: FnOnce($($arg),*) -> R,
            Twin: FnOnce($($arg),*) -> Call<S, G, L, This>,
            G: DeviceFn,
            L: Links<R, S, Via>,
        {
            fn row<F>() -> Row {
                Row::Named(G::function, Names { real: type_name::<T>(), twin: type_name::<Twin>() })
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T, $($arg,)* R: DeviceType> Capitalized<fn($($arg),*) -> R> for T
        where
            T: FnOnce($($arg),*) -> R,
        {
            fn row<F>() -> Row {
                constructor(slot::<T>(), slot::<R>())
            }
        }
    )*};
}

arities!(() (A) (A B) (A B C) (A B C D));

/// The row for a capitalized function `F`, which returns an `R`.
pub fn constructor<F, R: DeviceType>(_: Slot<F>, _: Slot<R>) -> Row {
    Row::Constructor(|| Some((R::device_type(), variant_of(type_name::<F>(), type_name::<R>())?)))
}

/// The variant that the function `name` constructs, or `""` for a struct, if it is a constructor of
/// the type `result`.
fn variant_of(name: &'static str, result: &str) -> Option<&'static str> {
    match name.trim_end_matches("::{{constructor}}").strip_prefix(result)? {
        "" => Some(""),
        rest => rest.strip_prefix("::"),
    }
}

/// The row for a path in lower case.
pub fn value<T, F: Fn() -> T + Copy, Twin: Value<T, Kind>, Kind>(_: Slot<F>, _: Slot<Twin>) -> Row {
    Twin::row::<F>()
}

/// The row for a capitalized path.
pub fn capitalized<T: Capitalized<Kind>, F: Fn() -> T + Copy, Kind>(_: Slot<F>) -> Row {
    T::row::<F>()
}
