//! The pipeline from a kernel's builder calls to its PTX.

use std::{
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::PathBuf,
};

use pliron::{common_traits::Verify, operation::verify_operation, printable::Printable};
use warpweft_core::{
    error::CompileError,
    front::{BuiltKernel, Function, build_kernel},
    ir::{KernelOp, KernelShape, base::*},
    messages::Messages,
    passes,
};

use crate::{
    Target,
    host::Error,
    lower,
    mailbox::Site,
    ptx::{self, Listing},
};

/// Inlining and pliron's graph walks recurse as deeply as a kernel nests. Only the pages that get
/// used cost anything.
const STACK_BYTES: usize = 512 << 20;

/// What a kernel's parameters and a thread's local memory may take, on every card and driver.
pub const MAX_PARAMETER_BYTES: usize = 4096;
const MAX_LOCAL_BYTES: u64 = 512 << 10;

/// A kernel that is ready for either device.
pub struct Compiled {
    pub listing: Listing,
    pub ptx: String,
    pub sites: Vec<Site>,
    pub messages: Messages,
}

impl Compiled {
    /// Runs a `#[kernel]`'s builder calls, and compiles the result.
    pub fn from_function(
        function: fn() -> Function,
        shape: KernelShape,
        target: Target,
    ) -> Result<Self, Error> {
        let compile = move || {
            let ctx = &mut Context::new();
            let BuiltKernel { kernel, messages } = build_kernel(ctx, function(), shape)?;
            Ok(Self { messages, ..Self::from_ir(ctx, kernel, target)? })
        };
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(compile);
        let thread = thread
            .map_err(|source| Error::Io { action: "start the compiler's thread".into(), source })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Compiles a kernel's ops, which it changes on the way.
    pub fn from_ir(ctx: &mut Context, kernel: KernelOp, target: Target) -> Result<Self, Error> {
        let mut dump = Dump::new(ctx, kernel);
        dump.stage(ctx, kernel, "built")?;
        verify(ctx, kernel)?;
        passes::build_ssa(ctx, kernel);
        dump.stage(ctx, kernel, "ssa")?;
        lower::expand(ctx, kernel, target);
        dump.stage(ctx, kernel, "expanded")?;
        passes::optimize(ctx, kernel)?;
        dump.stage(ctx, kernel, "optimized")?;
        let lower::Selected { kernel, resources, sites } = lower::select(ctx, kernel, target)?;
        dump.stage(ctx, kernel, "lowered")?;
        let (local, parameters) = (resources.local.size, resources.parameter_layout().1);
        Error::limit("bytes of local memory in a thread", local.into(), MAX_LOCAL_BYTES)?;
        Error::limit("bytes of kernel parameters", parameters.into(), MAX_PARAMETER_BYTES as u64)?;
        let listing = Listing::new(ctx, kernel, resources);
        let ptx = ptx::print(&listing);
        dump.write("ptx", &ptx)?;
        Ok(Self { listing, ptx, sites, messages: Messages::default() })
    }
}

/// Checks every op, but not dominance, which takes pliron quadratic time.
fn verify(ctx: &Context, kernel: KernelOp) -> Result<(), CompileError> {
    kernel.get_operation().verify(ctx).map_err(|error| CompileError::from_pliron(ctx, &error))
}

/// Writes a kernel's stages to the folder that `WARPWEFT_DUMP` names, and verifies each in full.
struct Dump {
    /// The folder and the files' stem, which has a hash of the kernel's code.
    stem: Option<PathBuf>,
    stages: usize,
}

impl Dump {
    fn new(ctx: &Context, kernel: KernelOp) -> Self {
        let folder = std::env::var_os("WARPWEFT_DUMP").filter(|folder| !folder.is_empty());
        let stem = folder.map(|folder| {
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(text(ctx, kernel));
            let name =
                kernel.get_attr_gpu_kernel_name(ctx).map(|name| ptx::entry_name(name.as_str()));
            PathBuf::from(folder).join(format!("{}-{hash:016x}", name.unwrap_or_default()))
        });
        Self { stem, stages: 0 }
    }

    fn stage(&mut self, ctx: &Context, kernel: KernelOp, name: &str) -> Result<(), Error> {
        if self.stem.is_none() {
            return Ok(());
        }
        self.stages += 1;
        self.write(&format!("{}-{name}.ir", self.stages), &text(ctx, kernel))?;
        Ok(verify_operation(kernel.get_operation(), ctx)
            .map_err(|error| CompileError::from_pliron(ctx, &error))?)
    }

    fn write(&self, extension: &str, text: &str) -> Result<(), Error> {
        let Some(path) = self.stem.as_ref().map(|stem| stem.with_extension(extension)) else {
            return Ok(());
        };
        (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::write(&path, text))
            .map_err(|source| Error::Io {
                action: format!("write {} for WARPWEFT_DUMP", path.display()),
                source,
            })
    }
}

fn text(ctx: &Context, kernel: KernelOp) -> String {
    kernel.get_operation().disp(ctx).to_string()
}
