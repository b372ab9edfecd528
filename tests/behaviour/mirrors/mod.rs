//! The twins of `core`'s methods, against `core` itself.
//!
//! Each test is a table of expressions, which run on the host and in one kernel for every case.
//! Operands and sequences of calls are run-time data, so there are few kernels to compile.

#[macro_use]
mod table;

mod coverage;
mod floats;
mod integers;
mod iterators;
mod options;
mod slices;
mod unsafe_code;
mod values;
