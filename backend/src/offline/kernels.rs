//! Compiles `#[kernel]` functions ahead of time.

use std::{env, fs, path::Path};

use warpweft_core::{
    front::{Fingerprint, Function},
    ir::KernelShape,
};

use crate::{
    compile::{Artifact, UserPasses, compile_function, embedded, on_large_stack},
    error::Error,
    open::Card,
    runtime::{Grid, Kernel},
};

/// The name in `OUT_DIR`, which `embedded_kernels!` has too.
const FILE: &str = "warpweft-kernels.bin";

/// Compiles `kernel` for an architecture such as `"sm_90"`, with no device, as a launch on `grid`
/// would.
///
/// ```
/// # use warpweft::prelude::*;
/// #[kernel]
/// fn half_barrier() {
///     if thread_idx().x < 32 {
///         sync_block();
///     }
/// }
///
/// // In a block of 32 threads they all reach the barrier. In one of 64 they do not.
/// warpweft::build::check("sm_80", Grid::new(1, 32), half_barrier)?;
/// let error = warpweft::build::check("sm_80", Grid::new(1, 64), half_barrier).unwrap_err();
/// assert!(error.to_string().contains("only some threads of a block may reach this barrier"));
/// # Ok::<(), warpweft::Error>(())
/// ```
///
/// # Errors
/// Those that the launch would give before it runs anything, such as a divergent barrier.
pub fn check<A>(card: &str, grid: Grid, kernel: impl Kernel<A>) -> Result<(), Error> {
    compile(card.parse()?, grid, kernel.function()).map(drop)
}

/// The PTX that a launch of `kernel` on `grid` would give the driver, on an architecture such as
/// `"sm_90"`.
///
/// ```
/// # use warpweft::prelude::*;
/// #[kernel]
/// fn root(x: &mut [f32]) {
///     x[0] = x[0].sqrt();
/// }
///
/// let ptx = warpweft::build::ptx("sm_80", Grid::new(1, 1), root)?;
/// assert!(ptx.contains("sqrt.rn.f32"));
/// # Ok::<(), warpweft::Error>(())
/// ```
///
/// # Errors
/// Those of [`check`].
pub fn ptx<A>(card: &str, grid: Grid, kernel: impl Kernel<A>) -> Result<String, Error> {
    Ok(compile(card.parse()?, grid, kernel.function())?.0.payload.assembly().to_owned())
}

fn compile(
    card: Card,
    grid: Grid,
    function: fn() -> Function,
) -> Result<(Artifact, KernelShape), Error> {
    let grid = grid.checked()?.ok_or_else(|| Error::Embedding {
        problem: "a kernel cannot be compiled for an empty grid".into(),
    })?;
    let target = card.target();
    let artifact = compile_function(function, grid.shape, target, &UserPasses::default())?;
    let limit = target.limits().shared_bytes_per_block;
    artifact.interface.total_shared_bytes(grid.shared_bytes, limit)?;
    Ok((artifact, grid.shape))
}

/// The kernels that a build script compiles ahead of time.
///
/// A mistake in one of them then fails `cargo build`, and its first launch builds no IR. The
/// program passes `embedded_kernels!()` to
/// [`Device::use_embedded`](crate::runtime::Device::use_embedded). `examples/embedded` in the
/// repository is a whole crate.
///
/// ```
/// # use warpweft::prelude::*;
/// # let folder = std::env::temp_dir().join(format!("warpweft-docs-{}", std::process::id()));
/// # std::fs::create_dir_all(&folder).unwrap();
/// # // SAFETY: the process has no other thread that reads the environment.
/// # unsafe { std::env::set_var("OUT_DIR", &folder) };
/// // In a module that both `build.rs` and the program have:
/// #[kernel]
/// fn double<T: Float>(x: &mut [T]) {
///     let old = x[thread_idx().x];
///     x[thread_idx().x] = old + old;
/// }
///
/// // In `build.rs`:
/// let grid = Grid::new(1, 32);
/// warpweft::build::Kernels::for_cards(["sm_80", "sm_90"]).with(grid, double::<f32>).embed()?;
///
/// // In the program, where `embedded` is `warpweft::embedded_kernels!()`:
/// # let bytes = std::fs::read(folder.join("warpweft-kernels.bin")).unwrap();
/// # std::fs::remove_dir_all(&folder).unwrap();
/// # // SAFETY: `embed` wrote them.
/// # let embedded = unsafe { warpweft::build::EmbeddedKernels::new(bytes.leak()) };
/// let gpu = Device::auto()?;
/// gpu.use_embedded(embedded)?;
/// let mut x = gpu.upload(&[1.5f32; 32])?;
/// gpu.launch(grid, double(&mut x))?;
/// assert_eq!(x.to_vec()?, [3.0; 32]);
/// assert_eq!(gpu.compilations(), 0);
/// # Ok::<(), warpweft::Error>(())
/// ```
#[doc(alias("AOT", "nvcc", "precompile"))]
#[derive(Debug)]
#[must_use = "nothing is compiled until `embed` is called"]
pub struct Kernels {
    /// They are parsed in `embed`, so that the builder has one place to fail.
    architectures: Vec<String>,
    instances: Vec<(Grid, fn() -> Function)>,
}

impl Kernels {
    /// An empty list, for architectures such as `"sm_80"`. A device takes the code for the newest
    /// that it can run.
    #[doc(alias = "gencode")]
    pub fn for_cards(cards: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { architectures: cards.into_iter().map(Into::into).collect(), instances: Vec::new() }
    }

    /// Adds an instance, such as `saxpy::<f32>`, for all grids with the same blocks and clusters.
    pub fn with<A>(mut self, grid: Grid, kernel: impl Kernel<A>) -> Self {
        self.instances.push((grid, kernel.function()));
        self
    }

    /// Compiles each instance for each architecture, and leaves them for `embedded_kernels!`. A
    /// package has one list.
    ///
    /// # Errors
    /// The first that [`check`] would give. Return it from the build script's `main`.
    pub fn embed(self) -> Result<(), Error> {
        let refusal = |problem: &str| Error::Embedding { problem: problem.into() };
        let folder =
            env::var_os("OUT_DIR").ok_or_else(|| refusal("`embed` is for build scripts alone"))?;
        if self.architectures.is_empty() {
            return Err(refusal("there is no card to compile for"));
        }
        let path = Path::new(&folder).join(FILE);
        let bytes = self.to_bytes()?;
        fs::write(&path, bytes)
            .map_err(|source| Error::Io { action: format!("write {}", path.display()), source })
    }

    /// What [`embed`](Self::embed) writes.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = embedded::header()?;
        for &(grid, function) in &self.instances {
            let fingerprint = on_large_stack(|| Ok(Fingerprint::of(function)))?;
            for name in &self.architectures {
                let card: Card = name.parse()?;
                let (artifact, shape) = compile(card, grid, function)?;
                bytes.extend(embedded::entry(artifact, &fingerprint, shape, card.target())?);
            }
        }
        Ok(bytes)
    }
}
