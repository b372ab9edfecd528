//! Recursion, in a compiler that inlines every call.
//!
//! Inlining is all that it takes if constants decide the depth, since a branch on a constant is
//! never built. Otherwise inlining would not end, but a *tail call* can become a jump: back to the
//! start of a call of the same function, from which only tail calls have led here.
//!
//! A loop is not always the better choice. Its parameters are no longer constants, which another
//! recursion in its body may need. And each iteration reuses the variables of the last, so no
//! argument may refer to one. So a function is inlined at first. If that goes on for long, the
//! kernel is built again, with the function as a loop. If the loop cannot work, the kernel is built
//! a last time with the function inlined, as far as the limit on depth.

use std::{cell::Cell, iter::successors};

use super::{
    Builder, Function, Handle, KernelBuilder, Label, Outcome, Place, Site, coerce::completed,
    growth::code_hash, table::Calls,
};
use crate::ir::{base::*, *};

/// How deeply calls may nest.
const MAX_CALL_DEPTH: usize = 128;

/// How often a call's tail calls may come back to its function before that becomes a loop.
const MAX_INLINED_REENTRIES: usize = 32;

/// The depth at which the next of them makes it a loop, however few there have been.
const LOOP_DEPTH: usize = MAX_CALL_DEPTH * 3 / 4;

/// How a function that tail-calls itself is built. One that has no choice yet is inlined.
#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Loop,
    /// A loop has been tried, and does not work.
    Inline,
}

/// The choices so far, by a function's tokens and site. They outlive an attempt at a kernel.
#[derive(Clone, Default)]
pub(super) struct Choices {
    made: HMap<(u64, Site), Choice>,
    /// Whether this attempt has been given up, for another with a new choice.
    pub has_changed: bool,
}

impl Choices {
    fn of(&self, function: &Function) -> Option<Choice> {
        self.made.get(&(function.tokens, function.site)).copied()
    }

    /// Whether `function` is built as a loop.
    pub fn loops(&self, function: &Function) -> bool {
        self.of(function) == Some(Choice::Loop)
    }

    /// Makes a choice, and fails, which ends this attempt.
    fn change<T>(&mut self, function: &Function, choice: Choice) -> Outcome<T> {
        self.made.insert((function.tokens, function.site), choice);
        self.has_changed = true;
        Err("the kernel must be built again".into())
    }
}

/// What one inlined call knows of its tail calls.
#[derive(Default)]
pub(super) struct Tails {
    /// Whether the call that it is inlining now is one.
    is_in_one: Cell<bool>,
    /// How often they have come back to its function.
    reentries: Cell<usize>,
    /// If it is a loop: the variables that hold its parameters, and where an iteration ends.
    repetition: std::cell::OnceCell<(Vec<Place>, Label)>,
}

impl Builder<'_, '_> {
    /// Calls the function in `row`, as the last thing that this function does.
    pub fn tail_call(&self, site: Site, row: usize, arguments: &[Handle]) -> Handle {
        let Some(function) = self.attempt(site, |_| self.callee(row)) else { return Handle::UNIT };
        let tail_callers = successors(Some(self), |callee| {
            callee.caller_frame().filter(|caller| caller.tails.is_in_one.get())
        });
        let is_same = |frame: &&Self| {
            frame.function.tokens == function.tokens
                && code_hash(&frame.function) == code_hash(&function)
        };
        if let Some(first) = tail_callers.filter(is_same).last() {
            if let Some((parameters, again)) = first.tails.repetition.get() {
                self.attempt(site, |k| k.pass_on(&function, arguments, parameters));
                return self.jump(site, *again, Handle::UNIT);
            }
            first.tails.reentries.update(|count| count + 1);
            let is_long = first.tails.reentries.get() > MAX_INLINED_REENTRIES;
            self.attempt(site, |k| match k.choices.of(&function) {
                None if is_long || self.depth >= LOOP_DEPTH => {
                    k.choices.change(&function, Choice::Loop)
                }
                _ => Ok(()),
            });
        }
        self.tails.is_in_one.set(true);
        let result = self.inline(site, function, arguments);
        self.tails.is_in_one.set(false);
        result
    }

    /// Runs this function's `calls` as the body of a loop, which its tail calls repeat.
    pub(super) fn run_as_loop(&self, calls: Calls, arguments: &[Handle]) {
        let site = self.function.site;
        let Some((parameters, outer, views)) = self.attempt(site, |k| {
            let values = k.values(arguments)?;
            let parameters = Vec::from_iter(values.iter().map(|value| k.spill(value)));
            Ok((parameters, HSet::from_iter(k.allocations()), k.view_count()))
        }) else {
            return;
        };
        let head = self.enter_loop(site);
        let current = parameters.iter().map(|parameter| self.step(site, |k| k.load(parameter)));
        let current = Vec::from_iter(current);
        let again = self.label();
        self.tails.repetition.get_or_init(|| (parameters, again));
        self.return_(site, calls(self, &current));
        self.arrive(site, again);
        self.attempt(site, |k| {
            let locals = k.allocations().into_iter().filter(|ptr| !outer.contains(ptr)).collect();
            // A closure's view is an address that is only stored once the kernel is complete.
            if escapes(k.emit.ctx, locals, k.view_count() != views) {
                return k.choices.change(&self.function, Choice::Inline);
            }
            Ok(())
        });
        self.repeat_loop(site, head, false);
    }

    /// Fails if this function cannot inline another call.
    pub(super) fn check_depth(&self, k: &mut KernelBuilder) -> Outcome<()> {
        let mut frames = successors(Some(self), |callee| callee.caller_frame());
        if self.depth >= MAX_CALL_DEPTH
            && let Some(looping) = frames.find(|frame| frame.tails.repetition.get().is_some())
        {
            return k.choices.change(&looping.function, Choice::Inline);
        }
        check_depth(self.depth)
    }
}

/// Fails if a function at this `depth` cannot inline another call.
pub(super) fn check_depth(depth: usize) -> Outcome<()> {
    if depth < MAX_CALL_DEPTH {
        return Ok(());
    }
    Err(format!(
        "calls nest over {MAX_CALL_DEPTH} deep here; device code can only recurse to a depth that \
         constants decide, or in a tail call that borrows none of the caller's variables, so use \
         a loop, with an array if it needs a stack"
    ))
}

impl KernelBuilder<'_> {
    /// Stores the `arguments` of a tail call of `function` in its `parameters`.
    fn pass_on(
        &mut self,
        function: &Function,
        arguments: &[Handle],
        parameters: &[Place],
    ) -> Outcome<()> {
        for (value, parameter) in self.arguments(function, arguments)?.into_iter().zip(parameters) {
            let value = completed(value, &parameter.ty);
            // It may be another closure.
            if !value.ty.agrees_with(&parameter.ty) {
                return self.choices.change(function, Choice::Inline);
            }
            self.store(parameter.ptr, &value);
        }
        Ok(())
    }

    /// The addresses of all local variables so far.
    fn allocations(&self) -> Vec<Value> {
        let ctx = &*self.emit.ctx;
        let ops = self.emit.kernel().entry(ctx).iter(ctx);
        let allocations = ops.filter(|&op| Operation::get_op::<AllocateOp>(op, ctx).is_some());
        let addresses = allocations.flat_map(|op| results(ctx, op));
        addresses.filter(|&ptr| AddressSpace::of(ctx, ptr) == Some(AddressSpace::Local)).collect()
    }
}

/// Whether an address in one of the `locals` may be stored anywhere but in one of them. They may
/// hold such an address already if `is_held`.
///
/// This is a flow-insensitive escape analysis, which takes all the `locals` for one object.
fn escapes(ctx: &Context, locals: Vec<Value>, mut is_held: bool) -> bool {
    let mut inside = HSet::default();
    let mut pending = locals;
    // The values that are loaded from the locals, and where their addresses are stored.
    let mut loaded = Vec::new();
    let mut targets = Vec::new();
    while let Some(ptr) = pending.pop() {
        if AddressSpace::of(ctx, ptr).is_some() && inside.insert(ptr) {
            for user in ptr.uses(ctx).iter().map(|used| used.user_op()) {
                if let Some(store) = Operation::get_op::<StoreOp>(user, ctx) {
                    if store.value(ctx) == ptr {
                        targets.push(store.ptr(ctx));
                        is_held = true;
                    }
                } else if let Some(jump) = Operation::get_op::<JumpOp>(user, ctx) {
                    let passed = operands(ctx, user).into_iter();
                    let passed = passed.zip(arguments(ctx, jump.target(ctx)));
                    pending.extend(passed.filter(|&(given, _)| given == ptr).map(|(_, to)| to));
                } else if Operation::get_op::<PointerToIntegerOp>(user, ctx).is_some() {
                    return true;
                } else if Operation::get_op::<LoadOp>(user, ctx).is_some() {
                    loaded.extend(results(ctx, user));
                } else {
                    pending.extend(results(ctx, user));
                }
            }
        }
        if is_held {
            pending.append(&mut loaded);
        }
    }
    targets.iter().any(|target| !inside.contains(target))
}
