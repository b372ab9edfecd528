//! The pipeline from a kernel's builder calls to its PTX.

use std::{cell::Cell, thread};

use warpweft_core::{
    front::{BuiltKernel, Function, build_kernel},
    ir::{KernelOp, KernelShape, base::*, verify_kernel, verify_limits},
    messages::Messages,
    passes,
};

use crate::{
    Target,
    dump::Dump,
    host::{Error, Grid},
    lower,
    mailbox::Site,
    ptx::{self, Listing},
    tensor_map,
    user_passes::UserPasses,
};

/// Inlining and some passes recurse as deeply as a kernel nests. Only the pages that get used cost
/// anything.
const STACK_BYTES: usize = 512 << 20;

/// What a kernel's parameters and a thread's local memory may take, on every card and driver.
pub const MAX_PARAMETER_BYTES: usize = 4096;
const MAX_LOCAL_BYTES: u64 = 512 << 10;

/// Beyond any use, and well below what `ptxas` refuses.
const MAX_ALIGNMENT: u64 = 64 << 10;

/// Who made a kernel's ops. The macro's are well-formed and only their limits can be wrong, so just
/// those are checked, in SSA form, where a quarter of the ops are left.
#[derive(PartialEq)]
enum Origin {
    Macro,
    User,
}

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
        own: &UserPasses,
    ) -> Result<Self, Error> {
        on_large_stack(move || {
            let mut ctx = Context::new();
            let BuiltKernel { kernel, messages } = build_kernel(&mut ctx, function(), shape)?;
            let compiled = Self::compile(&mut ctx, kernel, Origin::Macro, target, own)?;
            Ok(Self { messages, ..compiled })
        })
    }

    /// Compiles a kernel's ops, which it changes on the way.
    pub fn from_ir(
        ctx: &mut Context,
        kernel: KernelOp,
        target: Target,
        own: &UserPasses,
    ) -> Result<Self, Error> {
        on_large_stack(move || Self::compile(ctx, kernel, Origin::User, target, own))
    }

    fn compile(
        ctx: &mut Context,
        kernel: KernelOp,
        origin: Origin,
        target: Target,
        own: &UserPasses,
    ) -> Result<Self, Error> {
        if origin == Origin::User {
            verify_kernel(ctx, kernel)?;
        }
        Grid::check_block(kernel.block_shape(ctx))?;
        let mut dump =
            Dump::new(ctx, kernel, (target.capability, own.names(), own.skips_optimization));
        dump.stage(ctx, kernel, "built")?;
        passes::mark_collectives(ctx, kernel);
        passes::build_ssa(ctx, kernel);
        if origin == Origin::Macro {
            verify_limits(ctx, kernel)?;
            debug_assert!(verify_kernel(ctx, kernel).is_ok(), "the macro's ops are malformed");
        }
        dump.stage(ctx, kernel, "ssa")?;
        own.run(ctx, kernel, &mut dump)?;
        lower::expand(ctx, kernel, target);
        dump.stage(ctx, kernel, "expanded")?;
        match own.skips_optimization {
            true => passes::legalize(ctx, kernel)?,
            false => passes::optimize(ctx, kernel)?,
        }
        dump.stage(ctx, kernel, "optimized")?;
        let lower::Selected { kernel, resources, sites } = lower::select(ctx, kernel, target)?;
        dump.stage(ctx, kernel, "lowered")?;
        let maps = resources.maps.len() as u64 * tensor_map::PARAMETER_BYTES;
        let (local, parameters) = (resources.local.size, resources.parameter_layout().1 + maps);
        Error::limit("bytes of local memory in a thread", local.into(), MAX_LOCAL_BYTES)?;
        let align = resources.local.align.max(resources.shared.align);
        Error::limit("bytes of alignment", align.into(), MAX_ALIGNMENT)?;
        Error::limit("bytes of kernel parameters", parameters.into(), MAX_PARAMETER_BYTES as u64)?;
        let listing = Listing::new(ctx, kernel, resources);
        let ptx = ptx::print(&listing);
        dump.write("ptx", &ptx)?;
        debug_assert_eq!(lower::premature_step(&listing), None, "{} waits too late", listing.name);
        Ok(Self { listing, ptx, sites, messages: Messages::default() })
    }
}

/// Runs `work` on a thread with a stack of [`STACK_BYTES`], unless this is one.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    thread_local!(static IS_LARGE: Cell<bool> = const { Cell::new(false) });
    if IS_LARGE.get() {
        return work();
    }
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
            IS_LARGE.set(true);
            work()
        });
        let thread = thread
            .map_err(|source| Error::Io { action: "start the compiler's thread".into(), source })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
