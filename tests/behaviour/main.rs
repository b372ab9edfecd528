//! What kernels do, on the device that `WARPWEFT_DEVICE` names: the simulator unless there is a
//! GPU.
//!
//! It is one program with its data built in, so that it can be copied to a machine with no
//! toolchain. Each folder is a subject, and `cargo test --test behaviour faults::` runs one.

#[macro_use]
mod support;

mod compiler;
mod diagnostics;
mod faults;
mod kernels;
mod language;
mod library;
mod mirrors;
mod runtime;
mod sanitizer;
mod tiles;

use support::{
    fault_of, gpu, in_new_process, marked_line, on_older, oracle, samples, without_excerpts,
};
