//! The part of warpweft that knows about NVIDIA's GPUs. Use it through the `warpweft` crate.
//!
//! `compile` takes a kernel through `lower` to the `ptx` dialect. Its listing is then printed for
//! the driver in `cuda`, or run as it is by the `simulator`. [`host`] puts both behind one API.

mod compile;
mod cuda;
mod dump;
mod executor;
pub mod host;
mod lower;
mod mailbox;
mod ptx;
mod simulator;
mod target;
mod tensor_map;
pub mod tools;
mod user_passes;

pub use cudarc;
pub use target::{Target, UnknownTarget};

/// Nothing that a lock here guards is left half changed by a panic.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// The last arm of a `match` on one of the IR's enums. Those can grow, but only together with this
/// crate, which names every variant.
#[track_caller]
fn no_case_for(variant: impl std::fmt::Debug) -> ! {
    unreachable!("the back end has no case for {variant:?}")
}
