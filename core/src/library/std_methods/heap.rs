//! A twin for `collect`, which exists only to say that a kernel cannot allocate.

use crate::front::probe::{Call, DeviceFn, any};

/// Nothing implements this.
#[diagnostic::on_unimplemented(
    message = "kernels have no heap; use an array, shared memory or a buffer",
    label = "this allocates"
)]
pub trait WithoutHeap {}

#[allow(missing_docs)]
pub trait Collects: Sized {
    fn collect_on_device<R: WithoutHeap>(self) -> Call<R, impl DeviceFn> {
        Call::pending().define(any)
    }
}

impl<I: Iterator> Collects for I {}
