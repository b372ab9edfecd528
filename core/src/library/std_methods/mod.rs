//! Twins of the methods of `core`'s types.
//!
//! These have no host side: the host calls `core` itself. Their bodies are type-checked but never
//! borrow-checked, and mean what they would in a release build, so that `a + b` wraps.

mod adapters;
mod compare;
mod convert;
mod floats;
mod heap;
mod integers;
pub(super) mod iterator;
mod option;
mod ranges;
mod slice_iterators;
mod slices;

/// The traits that hold them, which every shadow imports.
pub mod traits {
    pub use super::{
        compare::OrderingMethods as _,
        convert::{BoolMethods as _, CloneMethods as _},
        floats::{FloatMethods, PreferredFloatMethods as _, WideFloatMethods as _},
        heap::Collects as _,
        integers::{
            IntegerMethods, PreferredIntegerMethods as _, PreferredSignedMethods as _,
            SignedMethods, UnsignedMethods as _,
        },
        option::{
            NestedOptionMethods as _, OptionMethods as _, OptionOfMutMethods as _,
            OptionOfReferenceMethods as _, ResultMethods as _,
        },
        ranges::{InclusiveRangeMethods as _, RangeMethods as _},
        slice_iterators::{ChunksExactMethods as _, ChunksExactMutMethods as _},
        slices::{ArrayMethods as _, SliceMethods as _},
    };
    pub use crate::library::mirror::{
        DeviceDefault as _, DeviceDoubleEndedIterator as _, DeviceExactSizeIterator as _,
        DeviceFrom as _, DeviceInto as _, DeviceIntoIterator as _, DeviceIterator as _,
        DeviceOrd as _, DevicePartialEq as _, DevicePartialOrd as _,
    };
}
