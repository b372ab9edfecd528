//! Device code for the `num-traits` and `num-complex` crates, behind the features of those names.
//!
//! Kernels use those crates' own types and traits. As for `core`, the host calls the crate, and
//! these are only twins. Each gives the crate's result, down to the order of float operations.

#![allow(missing_docs, reason = "each is documented by what it stands for")]

mod casts;
#[cfg(feature = "num-complex")]
mod complex;
mod floats;
mod integers;
mod traits;

/// The mirrors of `num-traits`, which the macro knows by name.
pub mod mirror {
    pub use super::{casts::*, floats::*, integers::*, traits::*};
}

/// The extension traits that every shadow imports.
#[cfg(feature = "num-complex")]
pub mod methods {
    pub use super::complex::{
        ComplexConstructor as _, ComplexFloatMethods as _, ComplexMethods as _,
        ComplexNegationMethods as _, ComplexSignedMethods as _,
    };
}
