//! Plain Rust in device code means what rustc makes of it on the host.

mod conformance;
mod constructs;
mod lookalikes;
mod macros;
mod names;
mod operators;
mod pitfalls;
mod references;
mod standard_library;
mod whole_programs;
mod wide_integers;
