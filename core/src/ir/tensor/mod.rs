//! The `tensor` dialect: layouts that map a tile's elements to places in a buffer.
//!
//! The meaning is that of the Khronos extensions SPV_NV_tensor_addressing and
//! SPV_NV_cooperative_matrix2. Every size, stride and offset is an `i64`, counted in elements.

mod access;
mod bulk;
mod layout;

pub use access::*;
pub use bulk::*;
pub use layout::*;
