//! The API that a program uses: devices, buffers and launches.

mod buffer;
mod callers;
mod device;
mod embedded;
mod error;
mod grid;
mod ir;
mod launch;
mod reports;
mod tensor;

pub use buffer::{Buffer, DeviceSlice, View, ViewMut};
pub use device::Device;
pub use embedded::{EmbeddedKernels, Kernels, check, ptx};
pub use error::{Error, Fault};
pub use grid::{Grid, Shape};
pub use ir::{Arguments, LoadedKernel};
pub use launch::{Kernel, KernelCall, Parameters, kernel_call};
pub use tensor::{DeviceTensor, DeviceTensorMut, Host};

pub use crate::simulator::Simulation;
