//! What device code lacks and syntax alone shows, so that it gets one error and not one for each
//! use.

use syn::{
    Block, Error, Expr, Result, Type,
    visit::{self, Visit},
};

use crate::{host_items::NO_MUTABLE_STATICS, names::is_all_caps};

/// The error for a construct that device code does not have.
pub fn unsupported<T>(syntax: impl quote::ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(syntax, message))
}

/// Finds the first type that device code does not have.
pub struct TypeSearch(Option<Error>);

impl Visit<'_> for TypeSearch {
    fn visit_type(&mut self, ty: &Type) {
        if !matches!(ty, Type::TraitObject(_)) {
            return visit::visit_type(self, ty);
        }
        let message = "device code has no `dyn`; use a type parameter, `impl Trait` or an enum";
        self.0.get_or_insert(Error::new_spanned(ty, message));
    }

    /// The host evaluates an array's length.
    fn visit_expr(&mut self, _: &Expr) {}
}

/// The error for the first type that `search` visits and device code does not have.
pub fn refuse_types(search: impl FnOnce(&mut TypeSearch)) -> Result<()> {
    let mut found = TypeSearch(None);
    search(&mut found);
    found.0.map_or(Ok(()), Err)
}

/// Refuses an `unsafe` block that names a static, and neither calls nor dereferences. That must be
/// a mutable one. Others meet rustc's own error in the shadow.
pub fn refuse_mutable_static(block: &Block) -> Result<()> {
    #[derive(Default)]
    struct Search<'a> {
        first: Option<&'a syn::Path>,
        has_reason: bool,
    }
    impl<'a> Visit<'a> for Search<'a> {
        fn visit_expr(&mut self, expr: &'a Expr) {
            match expr {
                Expr::Call(_)
                | Expr::MethodCall(_)
                | Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), .. }) => {
                    self.has_reason = true
                }
                Expr::Path(path) if is_all_caps(&path.path) => {
                    self.first.get_or_insert(&path.path);
                }
                _ => visit::visit_expr(self, expr),
            }
        }

        fn visit_macro(&mut self, _: &syn::Macro) {
            self.has_reason = true;
        }
    }
    let mut search = Search::default();
    search.visit_block(block);
    match search.first {
        Some(path) if !search.has_reason => unsupported(path, NO_MUTABLE_STATICS),
        _ => Ok(()),
    }
}
