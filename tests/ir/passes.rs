//! What each pass makes of the kernels in `passes/`. `WARPWEFT_BLESS=1` rewrites the `.out` files.

use std::fs;

use warpweft::ir::{base::Context, *};

use crate::cases::{Case, card, files, path};

#[test]
fn each_pass_gives_its_expected_output() {
    for file in files(&path("tests/ir/passes"), "ir") {
        let mut outputs = String::new();
        for case in Case::read(&file) {
            let ctx = &mut Context::new();
            let kernel = case.parse(ctx);
            // An emitter gathers the constants at the start, which is not a change worth the name.
            Emitter::new(ctx, kernel);
            let before = print_kernel(ctx, kernel);
            let after = case.run(&before).unwrap();
            if case.is_marked_unchanged {
                assert!(after == before, "{} should keep\n{before}\nbut gives\n{after}", case.file);
            } else {
                assert!(after != before, "{} should change\n{before}", case.file);
                outputs += after.split_once('\n').unwrap().1;
            }
        }
        let (expected, outputs) = (file.with_extension("out"), outputs.trim_start());
        if std::env::var_os("WARPWEFT_BLESS").is_some() {
            fs::write(&expected, outputs).unwrap();
        }
        assert!(
            fs::read_to_string(&expected)
                .is_ok_and(|expected| expected.lines().eq(outputs.lines())),
            "{} differs from this; if this is right, run with WARPWEFT_BLESS=1\n{outputs}",
            expected.display()
        );
    }
}

#[test]
fn each_pass_has_a_kernel_to_change_one_to_keep_and_a_row_in_the_reference() {
    let cases = Case::all_in("tests/ir/passes");
    let reference = fs::read_to_string(path("docs/ir.md")).unwrap();
    for name in NamedPass::ALL.iter().map(NamedPass::name) {
        let own = cases.iter().filter(|case| case.passes[0].name() == name);
        let marks = Vec::from_iter(own.map(|case| case.is_marked_unchanged));
        assert!(marks.contains(&false), "no kernel in tests/ir/passes is changed by {name}");
        assert!(marks.contains(&true), "no kernel in tests/ir/passes is kept by {name}");
        assert!(reference.contains(&format!("\n| `{name}` |")), "docs/ir.md lacks {name}");
    }
}

#[test]
fn every_pass_can_run_on_every_kernel_and_after_any_other() {
    let count = NamedPass::ALL.len();
    for (number, case) in Case::all_in("tests/ir").iter().enumerate() {
        for (position, first) in NamedPass::ALL.iter().enumerate() {
            let ctx = &mut Context::new();
            let kernel = case.parse(ctx);
            first.run(ctx, kernel, card()).unwrap();
            let between = print_kernel(ctx, kernel);
            // Each kernel takes a quarter of the pairs.
            for second in (number + position..).take(count / 4).map(|i| &NamedPass::ALL[i % count])
            {
                let kernel = parse_kernel(ctx, "between", &between).unwrap();
                if let Err(error) = second.run(ctx, kernel, card()) {
                    panic!("after {}, {error}\n{between}", first.name());
                }
            }
        }
    }
}
