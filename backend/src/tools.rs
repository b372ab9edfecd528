//! The compiler with no device: its passes by name, and PTX for any card.

use std::{fmt, str::FromStr};

use warpweft_core::{
    error::CompileError,
    ir::{KernelOp, base::Context, verify_kernel},
    passes::{self, graph},
};

use crate::{
    compile::{Compiled, on_large_stack},
    host::Error,
    lower,
    target::{CARDS, Target, UnknownTarget},
    user_passes::UserPasses,
};

/// A kind of GPU to compile for. It is parsed from a name such as `sm_90`, and the default is
/// `sm_80`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Card(pub(crate) Target);

impl Card {
    /// Fails if a block of `kernel`, with `extra` bytes that are sized at launch, does not fit.
    pub(crate) fn check_shared(self, kernel: &Compiled, extra: usize) -> Result<(), Error> {
        let bytes = u128::from(kernel.listing.resources.shared.size) + extra as u128;
        let mut cards = CARDS.into_iter().filter(|&(card, _)| card == self.0.capability);
        cards.try_for_each(|(_, kib)| {
            Error::limit("bytes of shared memory in a block", bytes, kib << 10)
        })
    }
}

impl FromStr for Card {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let unknown = |_| Error::UnknownCard { name: name.into(), cards: UnknownTarget::cards() };
        name.parse().map(Self).map_err(unknown)
    }
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Runs the whole pipeline on `kernel`, which it changes on the way, and gives its PTX.
///
/// # Errors
/// If the kernel is not valid, cannot be compiled, or needs more than `card` has.
pub fn compile_kernel(ctx: &mut Context, kernel: KernelOp, card: Card) -> Result<String, Error> {
    let compiled = Compiled::from_ir(ctx, kernel, card.0, &UserPasses::default())?;
    card.check_shared(&compiled, 0)?;
    Ok(compiled.ptx)
}

type Run = fn(&mut Context, KernelOp, Target) -> Result<(), CompileError>;

/// One of the compiler's own passes, or a sequence of them.
#[derive(Clone, Copy, Debug)]
pub struct NamedPass {
    name: &'static str,
    summary: &'static str,
    run: Run,
}

/// A pass of `core` that cannot fail.
macro_rules! plain {
    ($name:literal, $pass:ident, $summary:literal) => {
        NamedPass {
            name: $name,
            summary: $summary,
            run: |ctx, kernel, _| {
                passes::$pass(ctx, kernel);
                Ok(())
            },
        }
    };
}

impl NamedPass {
    /// Every pass.
    pub const ALL: &[Self] = &[
        plain!("fold", fold, "Folds constants and identities, and the branches that they decide"),
        plain!(
            "simplify-branches",
            simplify_branches,
            "Merges blocks, and turns a branch to a fault into a check"
        ),
        plain!("thread-jumps", thread_jumps, "Lets a jump skip the test of a constant it passes"),
        plain!("promote-locals", promote_locals, "Turns local memory into values"),
        plain!("remove-dead-code", remove_dead_code, "Removes what no side effect depends on"),
        plain!(
            "infer-address-spaces",
            infer_address_spaces,
            "Finds the address spaces of generic pointers"
        ),
        plain!("unroll-loops", unroll_loops, "Unrolls one level of small or marked counted loops"),
        plain!(
            "share-common-values",
            share_common_values,
            "Replaces a pure op with an equal one before it"
        ),
        plain!(
            "use-intervals",
            use_intervals,
            "Decides checks and branches, and narrows divisions, by integers' ranges"
        ),
        plain!(
            "expand-constant-division",
            expand_constant_division,
            "Divides by a constant by multiplying"
        ),
        plain!("select-branches", select_branches, "Turns short branches into selects"),
        plain!(
            "mark-read-only-loads",
            mark_read_only_loads,
            "Marks the loads from parameters that are never written"
        ),
        plain!(
            "forward-stores",
            forward_stores,
            "Replaces a load with what was just stored or loaded there"
        ),
        plain!(
            "hoist-invariants",
            hoist_invariants,
            "Moves what never changes out of innermost loops"
        ),
        plain!("hoist-checks", hoist_checks, "Gives a counted loop a version without its checks"),
        plain!("group-checks", group_checks, "Moves checks up past loads, to one another"),
        plain!(
            "reduce-strength",
            reduce_strength,
            "Advances pointers instead of computing addresses"
        ),
        plain!("narrow-integers", narrow_integers, "Computes in 32 bits what fits in them"),
        plain!("unroll-partly", unroll_partly, "Runs short counted loops several rounds at a time"),
        plain!("merge-accesses", merge_accesses, "Merges aligned, neighbouring loads or stores"),
        plain!("build-ssa", build_ssa, "Promotes variables and tidies up, until nothing changes"),
        Self {
            name: "expand",
            summary: "Runs build-ssa, then rewrites matrix and tensor ops on scalars and registers",
            run: expand,
        },
        Self {
            name: "optimize",
            summary: "Runs every pass but expand, until nothing is left to gain",
            run: |ctx, kernel, _| passes::optimize(ctx, kernel),
        },
        Self {
            name: "pipeline",
            summary: "Runs expand and optimize, which is all that precedes instruction selection",
            run: |ctx, kernel, target| {
                expand(ctx, kernel, target).and_then(|()| passes::optimize(ctx, kernel))
            },
        },
    ];

    /// The pass of this name.
    pub fn find(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|pass| pass.name == name)
    }

    /// Its name, such as `remove-dead-code`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it does, in a line.
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// Runs it on `kernel`, whose unreachable blocks are removed as well.
    ///
    /// # Errors
    /// If the kernel is not valid, or the pass cannot do what the kernel demands.
    pub fn run(&self, ctx: &mut Context, kernel: KernelOp, card: Card) -> Result<(), Error> {
        verify_kernel(ctx, kernel)?;
        on_large_stack(move || {
            // Only reachable code is sure to define its values before it uses them.
            graph::remove_unreachable(ctx, kernel);
            (self.run)(ctx, kernel, card.0)?;
            graph::remove_unreachable(ctx, kernel);
            verify_kernel(ctx, kernel)
                .map_err(|source| Error::Pass { name: self.name.to_owned(), source })
        })
    }
}

fn expand(ctx: &mut Context, kernel: KernelOp, target: Target) -> Result<(), CompileError> {
    passes::mark_collectives(ctx, kernel);
    passes::build_ssa(ctx, kernel);
    lower::expand(ctx, kernel, target);
    Ok(())
}
