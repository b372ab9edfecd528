//! What device code lacks and syntax alone shows, so that it gets one error and not one for each
//! use.

use syn::{
    Block, Error, Expr, Result, Type,
    visit::{self, Visit},
};

use super::operator;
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

/// The name in capitals that `place` is a part of, if there is one.
fn static_of(place: &Expr) -> Option<&syn::Path> {
    match place {
        Expr::Path(path) if is_all_caps(&path.path) => Some(&path.path),
        Expr::Field(syn::ExprField { base: inner, .. })
        | Expr::Index(syn::ExprIndex { expr: inner, .. })
        | Expr::Paren(syn::ExprParen { expr: inner, .. }) => static_of(inner),
        _ => None,
    }
}

/// Refuses an `unsafe` block that assigns to a static, or that names one and neither calls nor
/// dereferences. That must be a mutable one. Others meet rustc's own error in the shadow.
pub fn refuse_mutable_static(
    block: &Block,
    is_variable: impl Fn(&syn::Ident) -> bool,
) -> Result<()> {
    #[derive(Default)]
    struct Search<'a> {
        first: Option<&'a syn::Path>,
        has_reason: bool,
        written: Vec<&'a syn::Path>,
        /// The variables that the block binds.
        bound: Vec<&'a syn::Ident>,
    }
    impl<'a> Visit<'a> for Search<'a> {
        fn visit_expr(&mut self, expr: &'a Expr) {
            let target = match expr {
                Expr::Assign(assign) => Some(&assign.left),
                Expr::Binary(binary) if matches!(operator(&binary.op), Some((_, true))) => {
                    Some(&binary.left)
                }
                Expr::RawAddr(address)
                    if matches!(address.mutability, syn::PointerMutability::Mut(_)) =>
                {
                    Some(&address.expr)
                }
                _ => None,
            };
            self.written.extend(target.and_then(|target| static_of(target)));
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

        fn visit_pat_ident(&mut self, binding: &'a syn::PatIdent) {
            self.bound.push(&binding.ident);
        }

        fn visit_macro(&mut self, _: &syn::Macro) {
            self.has_reason = true;
        }
    }
    let mut search = Search::default();
    search.visit_block(block);
    let is_static = |path: &&syn::Path| {
        !path.get_ident().is_some_and(|name| is_variable(name) || search.bound.contains(&name))
    };
    let named = search.first.filter(|_| !search.has_reason);
    let found = search.written.iter().copied().chain(named).find(is_static);
    found.map_or(Ok(()), |path| unsupported(path, NO_MUTABLE_STATICS))
}
