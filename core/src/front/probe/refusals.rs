//! The traits and macros that exist only so that rustc refuses what device code lacks, in our
//! words and on the user's line.

use std::collections;

/// Nothing implements this. It words the error for a method that has no twin.
#[diagnostic::on_unimplemented(
    message = "this method of `{Self}` cannot be called from device code",
    label = "it has no device version",
    note = "put `#[device]` on its `impl`, or write it out in a `#[device]` function"
)]
pub trait HasDeviceMethod {}

/// The standard types that the macro refuses by name, because they allocate.
pub trait OnHeap {}
impl OnHeap for String {}
impl<T: ?Sized> OnHeap for Box<T> {}
impl<T: ?Sized> OnHeap for std::rc::Rc<T> {}
impl<T: ?Sized> OnHeap for std::sync::Arc<T> {}
impl<T> OnHeap for Vec<T> {}
impl<T> OnHeap for collections::VecDeque<T> {}
impl<T> OnHeap for collections::BTreeSet<T> {}
impl<T, S> OnHeap for collections::HashSet<T, S> {}
impl<K, V> OnHeap for collections::BTreeMap<K, V> {}
impl<K, V, S> OnHeap for collections::HashMap<K, V, S> {}

/// Expands to the first of two blocks, the error, where a name such as `Vec` is the standard one.
#[doc(hidden)]
#[macro_export]
macro_rules! keep_first {
    ($first:tt $second:tt) => {
        $first
    };
}

/// Expands to the second of two blocks. A device type that is named like a heap type exports this
/// under its own name, which takes precedence over [`keep_first`].
#[doc(hidden)]
#[macro_export]
macro_rules! keep_second {
    ($first:tt $second:tt) => {
        $second
    };
}

/// Implemented for each device type, which conflicts with this blanket if the type has `Drop`.
pub trait DeviceTypesCannotImplementDropSoCleanUpInAMethod {}
#[allow(drop_bounds, reason = "only an explicit `Drop` is in question")]
impl<T: Drop> DeviceTypesCannotImplementDropSoCleanUpInAMethod for T {}
