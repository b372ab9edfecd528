//! Which threads agree on the results of the matrix and tensor ops that are not pure.

use super::{LdMatrixRegistersOp, LoadElementOp, MmaOp, declare::prelude::*};

/// Each lane gets its own part of a matrix, or reads a buffer that may be its own memory.
macro_rules! per_thread {
    ($($op:ident),*) => {$(
        #[op_interface_impl]
        impl UniformOpInterface for $op {
            fn uniformity(&self, _: &Context, _: &[Uniformity]) -> Uniformity {
                Uniformity::Thread
            }
        }
    )*};
}

per_thread!(LdMatrixRegistersOp, LoadElementOp, MmaOp);
