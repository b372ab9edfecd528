//! The `matrix` dialect: matrices that a warp or a warpgroup holds and multiplies together.
//!
//! A matrix lives in its threads' memory, and ops take it by pointer. [`MatrixType`] says how it is
//! spread over them.

mod elements;
mod instructions;
mod pending;
mod ty;
mod whole;

pub use elements::*;
pub use instructions::*;
pub use pending::*;
pub(super) use ty::verify_matrix;
pub use ty::*;
pub use whole::*;
