//! Kernels that a build script compiles, and that the program carries.

use std::{env, fmt, fs, path::Path};

use serde::{Deserialize, Serialize};
use warpweft_core::{
    front::{Fingerprint, Function},
    ir::KernelShape,
    messages::StoredMessages,
};

use super::{Error, Grid, Kernel};
use crate::{
    Target,
    compile::{Compiled, on_large_stack},
    mailbox::Site,
    ptx::Listing,
    tools::Card,
    user_passes::UserPasses,
};

/// The file starts with this. Only the version that wrote the rest can read it.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The name in `OUT_DIR`, which `embedded_kernels!` has too.
const FILE: &str = "warpweft-kernels.bin";

/// One instance for one card.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry<'a> {
    fingerprint: u64,
    shape: KernelShape,
    /// The capability that it was compiled for, and the last that can run it.
    cards: [u32; 2],
    needs: Target,
    /// A [`Code`], which is read only if it is launched.
    code: &'a [u8],
}

type Code = (Listing, String, Vec<Site>, StoredMessages);

/// Compiles `kernel` for a card such as `"sm_90"`, with no device, as a launch on `grid` would.
///
/// # Errors
/// Those that the launch would give before it runs anything, such as a divergent barrier.
pub fn check<A>(card: &str, grid: Grid, kernel: impl Kernel<A>) -> Result<(), Error> {
    compile(card.parse()?, grid, kernel.function()).map(drop)
}

/// The PTX that a launch of `kernel` on `grid` would give the driver of such a card.
///
/// # Errors
/// Those of [`check`].
pub fn ptx<A>(card: &str, grid: Grid, kernel: impl Kernel<A>) -> Result<String, Error> {
    Ok(compile(card.parse()?, grid, kernel.function())?.ptx)
}

fn compile(card: Card, grid: Grid, function: fn() -> Function) -> Result<Compiled, Error> {
    let grid = grid.checked()?.ok_or_else(|| Error::Embedding {
        problem: "a kernel cannot be compiled for an empty grid".into(),
    })?;
    let compiled = Compiled::from_function(function, grid.shape, card.0, &UserPasses::default())?;
    card.check_shared(&compiled, grid.shared_bytes)?;
    Ok(compiled)
}

/// The kernels that a build script compiles, for [`Device::use_embedded`](super::Device::use_embedded).
#[derive(Debug)]
#[must_use = "nothing is compiled until `embed` is called"]
pub struct Kernels {
    cards: Vec<String>,
    instances: Vec<(Grid, fn() -> Function)>,
}

impl Kernels {
    /// An empty list, for cards such as `"sm_80"`. A device takes the newest that it can run.
    pub fn for_cards(cards: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { cards: cards.into_iter().map(Into::into).collect(), instances: Vec::new() }
    }

    /// Adds an instance, such as `saxpy::<f32>`, for all grids with the same blocks and clusters.
    pub fn with<A>(mut self, grid: Grid, kernel: impl Kernel<A>) -> Self {
        self.instances.push((grid, kernel.function()));
        self
    }

    /// Compiles each for each card, and leaves them for `embedded_kernels!`. A package has one list.
    ///
    /// # Errors
    /// The first that [`check`] would give. Return it from the build script's `main`.
    pub fn embed(self) -> Result<(), Error> {
        let refusal = |problem: &str| Error::Embedding { problem: problem.into() };
        let folder =
            env::var_os("OUT_DIR").ok_or_else(|| refusal("`embed` is for build scripts alone"))?;
        if self.cards.is_empty() {
            return Err(refusal("there is no card to compile for"));
        }
        let (path, bytes) = (Path::new(&folder).join(FILE), self.to_bytes()?);
        fs::write(&path, bytes)
            .map_err(|source| Error::Io { action: format!("write {}", path.display()), source })
    }

    /// What [`embed`](Self::embed) writes.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = encode(&VERSION)?;
        for &(grid, function) in &self.instances {
            let fingerprint = on_large_stack(|| Ok(Fingerprint::of(function)))?;
            for card in &self.cards {
                let card: Card = card.parse()?;
                let Compiled { listing, ptx, sites, messages } = compile(card, grid, function)?;
                let first = card.0.capability;
                bytes.extend(encode(&Entry {
                    fingerprint: fingerprint.hash,
                    shape: KernelShape {
                        block: listing.block_shape,
                        cluster: listing.cluster_shape,
                    },
                    cards: [first, if listing.is_for_one_card() { first } else { u32::MAX }],
                    needs: listing.resources.target,
                    code: &encode::<Code>(&(listing, ptx, sites, messages.store(&fingerprint)))?,
                })?);
            }
        }
        Ok(bytes)
    }
}

fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, Error> {
    postcard::to_allocvec(value).map_err(damaged)
}

fn damaged(error: postcard::Error) -> Error {
    Error::Embedding { problem: format!("their file is damaged ({error}); run `cargo clean`") }
}

/// The kernels that this package's build script compiled, which `embedded_kernels!()` gives.
#[derive(Clone, Copy)]
pub struct EmbeddedKernels(&'static [u8]);

impl EmbeddedKernels {
    /// # Safety
    /// `bytes` must be what [`Kernels::embed`] wrote, since safe code will launch the PTX in them.
    #[doc(hidden)]
    pub const unsafe fn new(bytes: &'static [u8]) -> Self {
        Self(bytes)
    }

    pub(super) fn entries(self) -> Result<Vec<Entry<'static>>, Error> {
        let (version, mut rest): (&str, _) = postcard::take_from_bytes(self.0).map_err(damaged)?;
        if version != VERSION {
            let problem = format!(
                "the build script has warpweft {version} and the program {VERSION}; use one version"
            );
            return Err(Error::Embedding { problem });
        }
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let (entry, after) = postcard::take_from_bytes(rest).map_err(damaged)?;
            entries.push(entry);
            rest = after;
        }
        Ok(entries)
    }
}

impl fmt::Debug for EmbeddedKernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EmbeddedKernels({} bytes)", self.0.len())
    }
}

/// The best of `entries` for this launch on `device`, if one fits.
pub(super) fn find(
    entries: &[Entry],
    function: fn() -> Function,
    shape: KernelShape,
    device: Target,
) -> Result<Option<Compiled>, Error> {
    let fitting =
        Vec::from_iter(entries.iter().filter(|Entry { cards: [first, last], needs, .. }| {
            (first..=last).contains(&&device.capability) && device.covers(*needs)
        }));
    if !fitting.iter().any(|entry| entry.shape == shape) {
        return Ok(None);
    }
    let fingerprint = on_large_stack(|| Ok(Fingerprint::of(function)))?;
    let same = |entry: &&Entry| (entry.fingerprint, entry.shape) == (fingerprint.hash, shape);
    let Some(entry) = fitting.into_iter().filter(same).max_by_key(|entry| entry.cards[0]) else {
        return Ok(None);
    };
    let (listing, ptx, sites, messages): Code =
        postcard::from_bytes(entry.code).map_err(damaged)?;
    Ok(Some(Compiled { listing, ptx, sites, messages: messages.restore(&fingerprint) }))
}
