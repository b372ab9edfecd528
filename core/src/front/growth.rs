//! The limits on inlining, and the *dry run* that finds an excess without building it.
//!
//! Forty functions that each call the next twice inline to 2^40 ops. Building ops until the limit
//! takes many seconds and gigabytes. Nor can the calls be counted from the source, since a constant
//! condition may cut most of them off. So once a kernel has grown large, it is built again in a
//! scratch context, with memoisation: a call that is like earlier ones is skipped, and only adds
//! their size. That takes time in proportion to the number of *different* calls. The ops are
//! nonsense, and are dropped, but their count is close to the real one.
//!
//! Two calls are alike if they run the same instance of a function on the same types, with
//! constants in the same places ([`CallKey`]). The constants' values matter only if one decided a
//! branch. A call that is skipped in spite of other values may give a wrong constant, a *guess*.
//! That is harmless until a branch is decided, and then the dry run starts again with no guessing.
//!
//! A dry run must not refuse a kernel that would fit. So a skipped call counts as the smallest of
//! its samples, and a dry run that may have taken a wrong branch gives no verdict. The real build
//! checks the same limits, and has the last word.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    mem::discriminant,
    rc::Rc,
};

use super::{
    Data, Function, Handle, KernelBuilder, Kind, Operand, Outcome, Row, Ty, closures::ClosureBody,
    table::Calls, values::Term,
};
use crate::{
    ir::{base::*, *},
    transforms::MAX_OPS,
};

/// The most calls that a kernel may inline. This bounds those that emit no op.
const MAX_CALLS: usize = 4 * MAX_OPS;

/// How much work is done before the dry run. Each op and call counts once for every frame in its
/// location, and [`OP_COST`] times for itself.
const WORK_BEFORE_DRY_RUN: usize = 200_000;

/// About how many frames of a location cost as much to make as an op.
const OP_COST: usize = 4;

/// How many like calls are built before the rest are skipped. The first is often the largest,
/// since it emits the constants that the others share.
const SAMPLES: usize = 2;

/// How many parts of a type or a value tell calls apart. Closures share their captures, and so can
/// have exponentially many.
const MAX_HASHED_PARTS: usize = 1024;

/// How far inlining has gone, beyond the ops that the emitter has counted.
pub(super) struct Growth {
    calls: usize,
    /// The ops of the calls that a dry run has skipped.
    skipped_ops: usize,
    /// How many conditions have been constants.
    decisions: usize,
    stage: Stage,
}

enum Stage {
    /// The real ops are being built, of this kernel, which has had no dry run.
    Unestimated(Rc<Function>),
    /// The real ops are being built, and the dry run found no excess.
    Estimated,
    DryRun(DryRun),
}

#[derive(Default)]
struct DryRun {
    samples: HMap<u64, Sample>,
    may_guess: bool,
    has_guessed: bool,
    /// Whether it has stopped at a branch that a guess may have decided.
    is_abandoned: bool,
}

/// The least that some like calls have added, and what the last of them gave.
struct Sample {
    count: usize,
    ops: usize,
    calls: usize,
    result: Operand,
}

/// A call that a dry run is building, with the counts at its start.
pub(super) struct Measurement {
    key: CallKey,
    ops: usize,
    calls: usize,
    decisions: usize,
}

/// What to do with a call.
pub(super) enum Plan {
    /// Inline it, since this is the real build.
    Inline,
    /// Leave it out, and take this for its result.
    Skip(Operand),
    /// Inline it, and record its size.
    Measure(Measurement),
}

impl Growth {
    /// For building `kernel`.
    pub fn of(kernel: Rc<Function>) -> Self {
        Self { stage: Stage::Unestimated(kernel), ..Self::of_dry_run(false) }
    }

    /// For a dry run.
    pub fn of_dry_run(may_guess: bool) -> Self {
        let dry_run = DryRun { may_guess, ..DryRun::default() };
        Self { calls: 0, skipped_ops: 0, decisions: 0, stage: Stage::DryRun(dry_run) }
    }

    pub fn is_dry_run(&self) -> bool {
        matches!(self.stage, Stage::DryRun(_))
    }

    pub fn is_abandoned(&self) -> bool {
        matches!(self.stage, Stage::DryRun(DryRun { is_abandoned: true, .. }))
    }
}

impl KernelBuilder<'_> {
    fn ops(&self) -> usize {
        self.emit.emitted() + self.growth.skipped_ops
    }

    /// Whether the kernel has outgrown a limit.
    pub(super) fn is_too_large(&self) -> bool {
        self.check_growth().is_err()
    }

    /// Fails if the kernel has outgrown a limit.
    pub(super) fn check_growth(&self) -> Outcome<()> {
        if self.ops() > MAX_OPS {
            Err(format!("with its calls inlined, this kernel has over {MAX_OPS} operations"))
        } else if self.growth.calls > MAX_CALLS {
            Err(format!("this kernel has over {MAX_CALLS} calls, and every call is inlined"))
        } else {
            Ok(())
        }
    }

    /// Counts a call whose location has this many `frames`. Gives the kernel if it is time for its
    /// dry run.
    pub(super) fn count_call(&mut self, frames: usize) -> Option<Rc<Function>> {
        self.growth.calls += 1;
        let work = (self.ops() + self.growth.calls) * (frames + OP_COST);
        let Stage::Unestimated(kernel) = &self.growth.stage else { return None };
        if work < WORK_BEFORE_DRY_RUN {
            return None;
        }
        let kernel = kernel.clone();
        self.growth.stage = Stage::Estimated;
        Some(kernel)
    }

    /// Notes that a condition was a constant. If its value may be wrong, a dry run ends here with
    /// no verdict, since it could go on to count code that the kernel does not have.
    pub(super) fn note_decision(&mut self) {
        self.growth.decisions += 1;
        if let Stage::DryRun(dry_run) = &mut self.growth.stage
            && dry_run.has_guessed
        {
            dry_run.is_abandoned = true;
            // With no jump left to arrive by, nothing is reached again.
            self.labels.iter_mut().for_each(Vec::clear);
            self.live = false;
        }
    }

    /// What to do with a call of `calls`, which belong to `function`.
    pub(super) fn plan_call(
        &mut self,
        function: &Function,
        calls: Calls,
        arguments: &[Term],
    ) -> Plan {
        let ops = self.ops();
        let Growth { calls: call_count, skipped_ops, decisions, stage } = &mut self.growth;
        let Stage::DryRun(dry_run) = stage else { return Plan::Inline };
        let key = CallKey::of(self.emit.ctx, function, calls, arguments);
        let settled = |hash| dry_run.samples.get(&hash).filter(|sample| sample.count >= SAMPLES);
        let exact = settled(key.with_values());
        let Some(sample) = exact.or(settled(key.without_values())) else {
            let start = Measurement { key, ops, calls: *call_count, decisions: *decisions };
            return Plan::Measure(start);
        };
        *skipped_ops += sample.ops;
        *call_count += sample.calls;
        // Its caller depends on the values too.
        *decisions += usize::from(exact.is_some());
        let data = renewed(&mut self.emit, &sample.result.data);
        let result = Operand { ty: sample.result.ty.clone(), data };
        let is_guess = exact.is_none() && key.may_determine(self.emit.ctx, &result);
        dry_run.has_guessed |= is_guess;
        Plan::Skip(result)
    }

    /// Records the size of a call that has given `result`.
    pub(super) fn finish_measurement(&mut self, start: Measurement, result: Handle) {
        let ops = self.ops() - start.ops;
        let calls = self.growth.calls - start.calls;
        let Term::Value(result) = self.term(result) else { return };
        let Stage::DryRun(dry_run) = &mut self.growth.stage else { return };
        if !self.live {
            return;
        }
        let has_decided = self.growth.decisions != start.decisions;
        let is_exact = !dry_run.may_guess && start.key.may_determine(self.emit.ctx, &result);
        let hash = if has_decided || is_exact {
            start.key.with_values()
        } else {
            start.key.without_values()
        };
        let mut sample = Sample { count: 1, ops, calls, result };
        if let Some(earlier) = dry_run.samples.get(&hash) {
            sample.count += earlier.count;
            sample.ops = ops.min(earlier.ops);
            sample.calls = calls.min(earlier.calls);
        }
        dry_run.samples.insert(hash, sample);
    }
}

/// `data` with a new unknown for each number that is not a constant. Otherwise the results of two
/// skipped calls would be equal, and what is computed from them would fold away.
fn renewed(emit: &mut Emitter, data: &Data) -> Data {
    match *data {
        Data::Leaf(value)
            if Scalar::of(emit.ctx, value).is_some()
                && constant_bits(emit.ctx, value).is_none() =>
        {
            let block = emit.new_block(vec![value.get_type(emit.ctx)]);
            Data::Leaf(arguments(emit.ctx, block)[0])
        }
        Data::Parts(ref parts) => {
            Data::Parts(parts.iter().map(|part| renewed(emit, part)).collect())
        }
        _ => data.clone(),
    }
}

/// Tells apart the instances of a generic function, which may share their builder calls and differ
/// only in their tables.
pub(super) fn code_hash(function: &Function) -> u64 {
    let hasher = &mut DefaultHasher::new();
    function.site.hash(hasher);
    for row in &function.table {
        let identity = match *row {
            Row::Type(ty) => ty as usize,
            Row::Constant(_, value) => value as usize,
            Row::Callee(callee) | Row::Named(callee, _) => callee as usize,
            Row::Index(accessors) => accessors.map_or(0, |accessors| accessors.shared as usize),
            Row::Constructor(constructs) => constructs as usize,
            Row::Holds(holds) => holds.into(),
            Row::Formatter(_) | Row::Variant(..) => 0,
        };
        identity.hash(hasher);
    }
    hasher.finish()
}

/// Hashes of what makes calls alike.
#[derive(Default)]
struct CallKey {
    /// Of the function, the types, and the places of the constants.
    shape: DefaultHasher,
    /// Of the constants' values.
    values: DefaultHasher,
    has_constants: bool,
    parts_left: usize,
}

impl CallKey {
    fn of(ctx: &Context, function: &Function, calls: Calls, arguments: &[Term]) -> Self {
        let mut this = Self::default();
        this.add_code(function, calls);
        for argument in arguments {
            this.parts_left = MAX_HASHED_PARTS;
            this.add_type(argument.ty());
            this.parts_left = MAX_HASHED_PARTS;
            discriminant(argument).hash(&mut this.shape);
            match argument {
                Term::Value(value) => this.add_data(ctx, &value.data),
                Term::Place(place) => this.add_value(ctx, place.ptr),
                Term::Element(..) | Term::Declared(_) => {}
            }
        }
        this
    }

    fn without_values(&self) -> u64 {
        self.shape.finish()
    }

    fn with_values(&self) -> u64 {
        self.shape.finish() ^ self.values.finish()
    }

    /// Whether the call's constants may determine one in its `result`.
    fn may_determine(&self, ctx: &Context, result: &Operand) -> bool {
        let mut of_result = Self { parts_left: MAX_HASHED_PARTS, ..Self::default() };
        of_result.add_data(ctx, &result.data);
        self.has_constants && of_result.has_constants
    }

    /// Counts one more part, and tells whether it is still to be hashed.
    fn has_room(&mut self) -> bool {
        self.parts_left = self.parts_left.saturating_sub(1);
        self.parts_left > 0
    }

    fn add_code(&mut self, function: &Function, calls: Calls) {
        (calls as usize, code_hash(function)).hash(&mut self.shape);
    }

    fn add_type(&mut self, ty: &Ty) {
        if !self.has_room() {
            return;
        }
        (discriminant(ty.kind()), ty.extent()).hash(&mut self.shape);
        match ty.kind() {
            Kind::Closure(ClosureBody::Written(written)) => {
                self.add_code(&written.parent, written.calls)
            }
            Kind::Closure(ClosureBody::Function(function)) => {
                (*function as usize).hash(&mut self.shape)
            }
            _ => {}
        }
        let fields = ty.fields().iter().map(|field| &field.ty);
        fields.chain(ty.element()).chain(ty.target()).for_each(|inner| self.add_type(inner));
    }

    fn add_data(&mut self, ctx: &Context, data: &Data) {
        if !self.has_room() {
            return;
        }
        discriminant(data).hash(&mut self.shape);
        match data {
            Data::Leaf(value) | Data::Memory(value) => self.add_value(ctx, *value),
            Data::Parts(parts) => parts.iter().for_each(|part| self.add_data(ctx, part)),
            Data::Lazy(lazy) => self.add_data(ctx, &lazy.target.data),
            Data::Repeated(element) => self.add_data(ctx, &element.data),
            Data::Undefined => {}
        }
    }

    /// A load from a table is folded, so an address in one counts as a constant.
    fn add_value(&mut self, ctx: &Context, value: Value) {
        let bits = constant_bits(ctx, value);
        let (base, offset) = OffsetOp::split(ctx, value);
        let in_table = defined_by::<TableOp>(ctx, base).map(|_| (base, offset));
        let is_constant = bits.is_some() || in_table.is_some();
        is_constant.hash(&mut self.shape);
        (bits, in_table).hash(&mut self.values);
        self.has_constants |= is_constant;
    }
}
