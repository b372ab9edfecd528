//! The IR's text, verifier and passes, tested by the `.ir` files beside this one. No device is
//! used.
//!
//! `docs/architecture.md` says how to write the files.

mod cases;
mod damage;
mod ops;
mod passes;
mod text;
