//! Nothing analyses the `ptx` dialect, so each instruction claims the worst.

use warpweft_core::ir::declare::prelude::*;

use crate::ptx::InstructionOp;

#[op_interface_impl]
impl UniformOpInterface for InstructionOp {
    fn uniformity(&self, _: &Context, _: &[Uniformity]) -> Uniformity {
        Uniformity::Thread
    }
}
