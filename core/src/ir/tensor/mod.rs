//! The `tensor` dialect: layouts that map a tile's elements to places in a buffer.
//!
//! The meaning is that of the Khronos extensions SPV_NV_tensor_addressing and
//! SPV_NV_cooperative_matrix2. Every size, stride and offset is an `i64`, counted in elements.

mod access;
mod clamping;
mod layout;

pub use access::*;
pub use layout::*;

use super::dialect::dialect;

dialect! {
    /// Each op of the `tensor` dialect.
    enum TensorOp in AnyOp::Tensor {
        CheckFits(CheckFitsOp),
        CreateBuffer(CreateBufferOp),
        CreateLayout(CreateLayoutOp),
        CreateView(CreateViewOp),
        Load(LoadTensorOp),
        LoadElement(LoadElementOp),
        Locate(LocateOp),
        Query(QueryLayoutOp),
        SetClamp(SetClampOp),
        Slice(SliceOp),
        Store(StoreTensorOp),
        StoreElement(StoreElementOp),
    }
}
