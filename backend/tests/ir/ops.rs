//! Every op can be lowered, in each version of the text, and after any pass.

use std::collections::BTreeSet;

use warpweft::ir::{base::*, *};

use crate::{
    HOPPER,
    cases::{Case, files, path},
    compile, own_passes, run_pass,
};

#[test]
fn every_op_is_lowered_in_some_sample() {
    let mut missing = BTreeSet::from_iter(AnyOp::names().iter().map(ToString::to_string));
    for case in Case::all_in("core/tests/ir/ops") {
        let ctx = &mut Context::new();
        let kernel = case.parse(ctx);
        if case.text.contains("tile.apply") {
            let error = compile(&case.text, HOPPER).unwrap_err().to_string();
            assert!(error.contains("only the compiler can make a `tile.apply`"), "{error}");
            missing.remove("tile.apply");
            continue;
        }
        // An op that the passes merely drop proves nothing.
        run_pass("remove-dead-code", ctx, kernel).unwrap();
        for op in kernel.ops(ctx).into_iter().chain([kernel.get_operation()]) {
            missing.remove(&Operation::get_opid(op, ctx).to_string());
        }
        let ptx = compile_kernel(ctx, kernel, HOPPER.parse().unwrap()).unwrap();
        assert!(ptx.contains(".entry"), "{ptx}");
    }
    assert!(missing.is_empty(), "these ops are reached and used in no sample: {missing:?}");
}

#[test]
fn every_op_of_version_1_compiles() {
    let mut frozen = files(&path("core/tests/ir/version-1"), "txt");
    // That one only shows the syntax, and has a loop that cannot be unrolled.
    frozen.retain(|file| !file.ends_with("printed.txt"));
    assert_eq!(frozen.len(), 5);
    for case in frozen.iter().flat_map(|file| Case::read(file)) {
        assert!(compile(&case.text, HOPPER).unwrap().contains(".entry"));
    }
}

#[test]
fn the_ptx_dialect_survives_text_but_is_not_compiled() {
    let case = Case::read(&path("backend/tests/ir/ptx.ir")).remove(0);
    let printed = case.run(&case.text).unwrap();
    assert!(printed.contains("ptx.instruction Compute(Add, U32) (%one, %one)"), "{printed}");
    assert_eq!(case.run(&printed).unwrap(), printed);
    let error = compile(&printed, HOPPER).unwrap_err().to_string();
    assert!(error.contains("`ptx.instruction` cannot be lowered to PTX"), "{error}");
}

#[test]
fn expansion_can_run_before_and_after_any_other_pass() {
    let all = Vec::from_iter(NamedPass::ALL.iter().map(NamedPass::name));
    for (number, case) in Case::all_in("core/tests/ir").iter().enumerate() {
        for own in own_passes() {
            // Each kernel takes a quarter of the pairs.
            for &other in all.iter().cycle().skip(number).take(all.len() / 4) {
                for pair in [[own, other], [other, own]] {
                    let ctx = &mut Context::new();
                    let kernel = case.parse(ctx);
                    if let Err(error) = pair.iter().try_for_each(|pass| run_pass(pass, ctx, kernel))
                    {
                        panic!("{pair:?} on {}: {error}", case.file);
                    }
                }
            }
        }
    }
}
