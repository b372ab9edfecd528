//! The part of warpweft that knows nothing of CUDA. Use it through the `warpweft` crate.
//!
//! The modules follow a kernel's way: [`front`] turns the macros' output into ops of the [`ir`],
//! which [`passes`] improve. [`library`] is what kernels call, written as device code itself.

// The macros name `::warpweft`, and the library uses them too.
extern crate self as warpweft;

pub mod error;
pub mod front;
pub mod ir;
pub mod library;
pub mod messages;
pub mod passes;

/// Everything that the macros' output names.
#[doc(hidden)]
pub mod plumbing {
    pub use crate::{
        device_only_items,
        front::{
            Argument, Body, DeviceType, Function, Handle, Operator, Sink, Ty, build_kernel,
            probe::{gate::*, order::*, *},
        },
        function_of, keep_first, keep_second,
        library::{atomic::AtomicElement, mirror, std_functions, tensor::TensorParameter},
        messages::Words,
    };

    pub mod row {
        pub use crate::{front::probe::row::*, library::mirror::row::*};
    }

    /// The traits that every shadow has in scope.
    pub mod methods {
        pub use crate::{
            front::probe::{
                gate::{Broken as _, Healthy as _},
                order::{Builtin as _, Overloaded as _},
            },
            library::{atomic::standard::StandardAtomicMethods as _, std_methods::traits::*},
        };
    }

    pub mod std_macros {
        pub use std::{
            assert, assert_eq, assert_ne, debug_assert, debug_assert_eq, debug_assert_ne, matches,
            panic, print, println, todo, unimplemented, unreachable,
        };
    }
}
