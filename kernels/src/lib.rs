//! Tuned GPU kernels, written in safe Rust with warpweft's public API alone.
//!
//! Each function enqueues its work on a device or stream, and returns. It takes any sizes and
//! alignments, and gives [`Error::BadInput`] if its buffers' lengths do not agree.
//!
//! ```
//! use warpweft::prelude::*;
//! use warpweft_kernels::{Max, Sum, reduce, scan};
//!
//! let gpu = Device::auto()?;
//! let changes = gpu.upload(&[3, -1, 4, -5])?;
//! let mut balances = gpu.zeros(4)?;
//! let mut peak = gpu.zeros(1)?;
//! scan(&gpu, Sum, &changes, &mut balances)?;
//! reduce(&gpu, Max, &balances, &mut peak)?;
//! assert_eq!(peak.to_vec()?, [6]);
//! # Ok::<(), warpweft::Error>(())
//! ```
//!
//! | For | Functions |
//! |---|---|
//! | Each element | [`map`], [`zip`] |
//! | A whole buffer | [`reduce()`], [`scan()`], [`exclusive_scan`], [`histogram()`] |
//! | A matrix | [`transpose()`], [`softmax`], [`rms_norm`], [`layer_norm`] |
//! | The tensor cores | [`gemm()`], [`gemm_with`], [`gemm_fast`], [`attention()`] |

mod attention;
mod elementwise;
mod gemm;
mod histogram;
mod operator;
mod reduce;
mod repack;
mod rows;
mod scan;
mod transpose;
mod widening;

pub use attention::{Attention, attention};
pub use elementwise::{Map, Zip, map, zip};
#[doc(hidden)]
pub use gemm::planning;
pub use gemm::{Epilogue, GemmFactor, Reads, gemm, gemm_fast, gemm_fast_with, gemm_with};
pub use histogram::histogram;
pub use operator::{Max, Min, Operator, Product, Sum};
pub use reduce::reduce;
pub use rows::{layer_norm, rms_norm, softmax};
pub use scan::{exclusive_scan, scan};
pub use transpose::transpose;
use warpweft::{Error, WARP_SIZE};

/// The threads of a warpgroup, which issue a `wgmma` together.
const WARPGROUP_THREADS: usize = 4 * WARP_SIZE;
/// The rows of a `wgmma`, and so of the part of a tile that one consumer warpgroup computes.
const CONSUMER_ROWS: usize = 64;
/// The size of a line in L1 and L2.
const CACHE_LINE_BYTES: usize = 128;
/// The widest load or store of a thread, and the alignment that it needs.
const VECTOR_BYTES: usize = 16;

/// Fails unless the buffer called `name`, of `len` elements, has just as many as `shape`.
fn expect_len(name: &str, len: usize, shape: &[usize]) -> Result<(), Error> {
    let needed = shape.iter().fold(1u128, |volume, &size| volume.saturating_mul(size as u128));
    if len as u128 != needed {
        return Err(Error::bad_input(format!("`{name}` has {len} elements, but needs {needed}")));
    }
    Ok(())
}

/// The manual's page on this crate, so that its code is tested.
#[cfg(doctest)]
#[doc = include_str!("../../docs/kernels.md")]
mod manual {}
