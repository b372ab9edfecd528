//! The compile errors that users see. `TRYBUILD=overwrite` rewrites the expected ones.

#[test]
fn mistakes_have_clear_errors() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
