//! Walks every op that is registered, so that a new one cannot lack an interface, a sample in
//! `ops/` or a row in the reference.

use std::{any::TypeId, collections::BTreeSet, fs};

use warpweft::ir::{
    base::*,
    pliron::{
        builtin::{op_interfaces::OneResultInterface, ops as builtin},
        common_traits::Verify,
        op::{OP_INTERFACE_VERIFIERS_MAP, OpObj, op_impls},
    },
    *,
};

use crate::cases::{Case, card, files, path};

/// The op that instruction selection gives, and so the one that it cannot be given.
const LOWERED: &str = "ptx.instruction";

/// The name of each op in the source. A context does not list those that it has.
fn declared_ops() -> BTreeSet<String> {
    let sources = ["core/src", "backend/src"].map(|folder| files(&path(folder), "rs")).concat();
    let text: String = sources.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let name = |rest: &str| {
        Some(
            rest.split_once("name =")?
                .1
                .trim_start()
                .strip_prefix('"')?
                .split('"')
                .next()?
                .to_owned(),
        )
    };
    text.split("#[pliron_op(").skip(1).filter_map(name).collect()
}

/// Every op of every sample.
fn samples(ctx: &mut Context) -> Vec<OpObj> {
    let kernels = Vec::from_iter(Case::all_in("tests/ir/ops").iter().map(|case| case.parse(ctx)));
    let ops = kernels.iter().flat_map(|k| kernel_and_ops(ctx, *k));
    ops.map(|op| Operation::get_op_dyn(op, ctx)).collect()
}

fn kernel_and_ops(ctx: &Context, kernel: KernelOp) -> Vec<Ptr<Operation>> {
    [vec![kernel.get_operation()], kernel.ops(ctx)].concat()
}

fn name(op: &OpObj) -> String {
    op.get_opid().to_string()
}

#[track_caller]
fn assert_none(what: &str, ops: impl IntoIterator<Item = String>) {
    let ops = BTreeSet::from_iter(ops);
    assert!(ops.is_empty(), "these ops {what}: {ops:?}");
}

#[test]
fn every_op_has_a_sample() {
    let samples = samples(&mut Context::new());
    let sampled = BTreeSet::from_iter(samples.iter().map(name));
    assert_none("have no sample in tests/ir/ops", &declared_ops() - &sampled);

    // pliron's own register finds an op that a macro declares, though not its name.
    let mut known = BTreeSet::from([
        TypeId::of::<builtin::ModuleOp>(),
        TypeId::of::<builtin::FuncOp>(),
        TypeId::of::<builtin::ConstantOp>(),
        TypeId::of::<builtin::ForwardRefOp>(),
    ]);
    known.extend(samples.iter().map(|op| op.as_any().type_id()));
    known.retain(|op| OP_INTERFACE_VERIFIERS_MAP.contains_key(op));
    let unknown = OP_INTERFACE_VERIFIERS_MAP.len() - known.len();
    assert_eq!(unknown, 0, "so many registered ops have no sample in tests/ir/ops");
}

#[test]
fn every_op_declares_its_interfaces() {
    let ctx = &mut Context::new();
    let mut samples = samples(ctx);
    samples.retain(|op| !op.is::<KernelOp>());
    let lacking = |has: &dyn Fn(&dyn Op) -> bool| {
        Vec::from_iter(samples.iter().filter(|op| !has(op.op_ref())).map(name))
    };
    assert_none("lack MaterializableOp", lacking(&|op| op_impls::<dyn MaterializableOp>(op)));
    assert_none("lack SideEffects", lacking(&|op| op_impls::<dyn SideEffects>(op)));
    assert_none("lack MemoryEffectsOp", lacking(&|op| op_impls::<dyn MemoryEffectsOp>(op)));
    assert_none(
        "have results, and lack UniformOpInterface",
        lacking(&|op| {
            results(ctx, op.get_operation()).is_empty() || op_impls::<dyn UniformOpInterface>(op)
        }),
    );
}

#[test]
fn every_sample_survives_text_and_materializing() {
    // What is not in an op's format would be missing from both texts alike.
    let contents = |ctx: &Context, kernel| {
        let content = |op: Ptr<Operation>| {
            let op = op.deref(ctx);
            (op.attributes.clone_skip_outlined(ctx), Vec::from_iter(op.result_types()))
        };
        Vec::from_iter(kernel_and_ops(ctx, kernel).into_iter().map(content))
    };
    for case in Case::all_in("tests/ir/ops") {
        let ctx = &mut Context::new();
        let kernel = case.parse(ctx);
        let text = print_kernel(ctx, kernel);
        let again = parse_kernel(ctx, "printed", &text).unwrap_or_else(|e| panic!("{e}\n{text}"));
        assert_eq!(print_kernel(ctx, again), text);
        assert!(contents(ctx, again) == contents(ctx, kernel), "{text}");

        for op in kernel.ops(ctx) {
            let copy = copy_of(ctx, op, vec![]);
            copy.insert_before(ctx, op);
            for (old, new) in results(ctx, op).into_iter().zip(results(ctx, copy)) {
                old.replace_all_uses_with(ctx, &new);
            }
            Operation::erase(op, ctx);
        }
        assert_eq!(print_kernel(ctx, kernel), text);
    }
}

fn copy_of(ctx: &mut Context, op: Ptr<Operation>, more_operands: Vec<Value>) -> Ptr<Operation> {
    let (types, attributes) =
        (op.deref(ctx).result_types().collect(), op.deref(ctx).attributes.clone());
    let (object, operands) =
        (Operation::get_op_dyn(op, ctx), [operands(ctx, op), more_operands].concat());
    op_cast::<dyn MaterializableOp>(&*object).unwrap().materialize(ctx, types, operands, attributes)
}

#[test]
fn every_sample_can_be_lowered() {
    let mut lowered = BTreeSet::from([LOWERED.to_owned()]);
    for case in Case::all_in("tests/ir/ops") {
        let ctx = &mut Context::new();
        let kernel = case.parse(ctx);
        let names =
            |ops: Vec<_>| ops.into_iter().map(|op| Operation::get_opid(op, ctx).to_string());
        if names(kernel.ops(ctx)).any(|name| name == LOWERED) {
            continue;
        }
        // An op that the passes merely drop proves nothing.
        NamedPass::find("remove-dead-code").unwrap().run(ctx, kernel, card()).unwrap();
        let ops = kernel_and_ops(ctx, kernel).into_iter();
        lowered.extend(ops.map(|op| Operation::get_opid(op, ctx).to_string()));
        let ptx = compile_kernel(ctx, kernel, card()).unwrap();
        assert!(ptx.contains(".entry"), "{ptx}");
    }
    assert_none("are reached and used in no sample", &declared_ops() - &lowered);
}

#[test]
fn every_op_has_a_verifier_that_can_fail() {
    let mut unrefused = declared_ops();
    for case in Case::all_in("tests/ir/ops") {
        for error in case.mistakes.iter().filter_map(|mistake| case.refusal(mistake)) {
            unrefused.retain(|name| !error.message().starts_with(&format!("`{name}` ")));
        }
    }
    // Text cannot get an op wrong that is only a name and a flag, so that op is given an operand.
    let ctx = &mut Context::new();
    let value = ConstantOp::new(ctx, Scalar::I32, 0).get_result(ctx);
    for sample in samples(ctx) {
        let op = sample.get_operation();
        if !sample.is::<KernelOp>() && operands(ctx, op).is_empty() && results(ctx, op).is_empty() {
            let is_bare = op.deref(ctx).attributes.0.is_empty() || sample.is::<ClusterBarrierOp>();
            if copy_of(ctx, op, vec![value]).verify(ctx).is_err() && is_bare {
                unrefused.remove(&name(&sample));
            }
        }
    }
    assert_none("are refused by no `// error:` line in tests/ir/ops", unrefused);
}

#[test]
fn every_op_has_a_row_in_the_reference() {
    let reference = fs::read_to_string(path("docs/ir.md")).unwrap();
    let first_cells =
        reference.lines().filter_map(|line| line.strip_prefix("| ")?.split('|').next());
    let listed = first_cells.flat_map(|cell| cell.split([' ', '`'])).map(str::to_owned).collect();
    assert_none("have no row in docs/ir.md", &declared_ops() - &listed);
}
