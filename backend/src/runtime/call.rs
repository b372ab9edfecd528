//! What a `#[kernel]` function is to the host.
//!
//! The macro replaces it with a function of the same name that returns a [`KernelCall`]. That has
//! the arguments as its value, and the kernel's code in its type. So the code can also be had with
//! no arguments, from the function's return type, which is what [`Kernel`] does.

use std::marker::PhantomData;

use warpweft_core::front::{Function, probe::DeviceFn};

use super::Parameters;

mod sealed {
    use super::{Function, Parameters};

    pub trait Call {
        const FUNCTION: fn() -> Function;

        fn pass(&self, parameters: &mut Parameters);
    }

    pub trait Instance<A> {
        fn function(self) -> fn() -> Function;
    }
}

/// A kernel with its arguments, which calling a `#[kernel]` function gives. Nothing runs until it
/// is passed to [`Device::launch`](super::Device::launch).
#[must_use = "a kernel only runs when it is passed to `Device::launch`"]
pub trait KernelCall: sealed::Call {}

struct Call<K, F> {
    kernel: PhantomData<K>,
    arguments: F,
}

impl<K: DeviceFn, F: Fn(&mut Parameters)> sealed::Call for Call<K, F> {
    const FUNCTION: fn() -> Function = K::function;

    fn pass(&self, parameters: &mut Parameters) {
        (self.arguments)(parameters);
    }
}

impl<K: DeviceFn, F: Fn(&mut Parameters)> KernelCall for Call<K, F> {}

/// What a `#[kernel]` function returns on the host. `arguments` passes one argument for each of the
/// kernel's parameters.
#[doc(hidden)]
pub fn kernel_call(
    kernel: impl Fn() -> Function + Copy,
    arguments: impl Fn(&mut Parameters),
) -> impl KernelCall {
    // An `impl Trait` parameter has no name to put in `Call`, until this gives it one.
    fn typed<K, F>(_: K, arguments: F) -> Call<K, F> {
        Call { kernel: PhantomData, arguments }
    }
    typed(kernel, arguments)
}

/// An instance of a `#[kernel]` function with no arguments, such as `saxpy::<f32>`.
///
/// Where that cannot name it, as with an `impl Trait` parameter or more than 16 parameters, write a
/// closure that calls it: `|op: Sum, x, y| reduce(op, x, y)`. The closure is never run.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a `#[kernel]` function")]
pub trait Kernel<Arguments>: sealed::Instance<Arguments> {}

impl<A, K: sealed::Instance<A>> Kernel<A> for K {}

/// Implements [`Kernel`] for functions with so many parameters, and for each smaller number.
macro_rules! instances {
    ($($first:ident $($rest:ident)*)?) => {
        impl<K, Call: KernelCall $(, $first $(, $rest)*)?>
            sealed::Instance<($($first, $($rest),*)?)> for K
        where
            K: FnOnce($($first, $($rest),*)?) -> Call,
        {
            fn function(self) -> fn() -> Function {
                Call::FUNCTION
            }
        }
        $(instances!($($rest)*);)?
    };
}

instances!(A B C D E F G H I J L M N O P Q);
