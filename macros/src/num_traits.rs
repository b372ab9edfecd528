//! The traits of `num-traits` that have mirrors, if the feature of that name is on.
//!
//! Their names are common ones, and another crate may have turned the feature on. So a name means
//! one of them only in a path from the crate, or in a `#[device]` module that imports it from there.

use proc_macro2::{Ident, Span};
use quote::format_ident;
use syn::{
    Item, Path, UseTree, parse_quote, parse_quote_spanned,
    visit_mut::{self, VisitMut},
};

use crate::{modules, names::plumbing};

const TRAITS: &str = "Zero One ConstZero ConstOne Num NumOps NumAssign NumAssignOps Signed Unsigned \
                      Bounded Inv MulAdd ToPrimitive FromPrimitive NumCast AsPrimitive Float \
                      FloatConst PrimInt WrappingAdd WrappingSub WrappingMul CheckedAdd CheckedSub \
                      CheckedMul CheckedDiv";

/// The methods that have no twin, since they need text or a type that device code lacks.
const HOST_METHODS: [&str; 3] = ["from_str_radix", "classify", "integer_decode"];

const CONSTANTS: &str = "E FRAC_1_PI FRAC_1_SQRT_2 FRAC_2_PI FRAC_2_SQRT_PI FRAC_PI_2 FRAC_PI_3 \
                         FRAC_PI_4 FRAC_PI_6 FRAC_PI_8 LN_10 LN_2 LOG10_E LOG2_E PI SQRT_2 TAU \
                         LOG10_2 LOG2_10";

const IS_ON: bool = cfg!(feature = "num-traits");

fn is_crate(name: &Ident) -> bool {
    IS_ON && (name == "num_traits" || name == "num")
}

/// The trait's name, if `path` leads from the crate to one with a mirror.
pub fn name(path: &Path) -> Option<&Ident> {
    let last = &path.segments.last()?.ident;
    let is_known = is_crate(&path.segments[0].ident) && TRAITS.split(' ').any(|own| last == own);
    is_known.then_some(last)
}

/// Whether `path` leads from the crate to a trait that has no mirror, even with the feature on.
pub fn is_missing(path: &Path) -> bool {
    let is_known = |last: &syn::PathSegment| TRAITS.split(' ').any(|own| last.ident == own);
    path.segments.len() > 1
        && path.segments[0].ident == "num_traits"
        && !path.segments.last().is_some_and(is_known)
}

/// Whether `method`, in an `impl` of the trait at `owner`, is for the host alone.
pub fn is_for_host(owner: &Path, method: &Ident) -> bool {
    name(owner).is_some() && HOST_METHODS.iter().any(|host| method == host)
}

/// Whether a call of `path` with no argument is one of `FloatConst`'s, and so no constructor.
pub fn is_constant(path: &Path) -> bool {
    let last = &path.segments[path.segments.len() - 1].ident;
    IS_ON && path.segments.len() > 1 && CONSTANTS.split(' ').any(|own| last == own)
}

fn has_glob(tree: &UseTree) -> bool {
    matches!(tree, UseTree::Path(root) if is_crate(&root.ident) && matches!(*root.tree, UseTree::Glob(_)))
}

/// Spells out the traits that `items`, which are a module's, import from the crate. It imports
/// their mirrors too.
pub fn qualify(items: &mut Vec<Item>) {
    let mut found = Vec::new();
    let mut has_all = false;
    for item in &mut *items {
        let Item::Use(import) = item else { continue };
        let before = found.len();
        found.extend(modules::imports(import).into_iter().filter(|(_, path)| name(path).is_some()));
        has_all |= has_glob(&import.tree);
        if found.len() > before || has_glob(&import.tree) {
            import.attrs.push(parse_quote!(#[allow(unused_imports)]));
        }
    }
    // A glob gives way to whatever else has the name.
    for name in TRAITS.split(' ').filter(|_| has_all).map(|name| format_ident!("{name}")) {
        if modules::declarations(items, &name) == 0 {
            found.push((name.to_string(), parse_quote!(num_traits::#name)));
        }
    }
    if found.is_empty() {
        return;
    }
    items.iter_mut().for_each(|item| Qualify(&found).visit_item_mut(item));
    let lib = plumbing(Span::call_site());
    // A built-in number has the methods of these two of its own, and those twins are in scope.
    let names = found.iter().filter_map(|(_, path)| name(path));
    for name in names.filter(|name| *name != "Float" && *name != "PrimInt") {
        let mirror = format_ident!("Device{name}");
        items.push(parse_quote!(#[allow(unused_imports)] use #lib::num_traits::#mirror as _;));
    }
}

/// Each imported name, and its path.
struct Qualify<'a>(&'a [(String, Path)]);

impl Qualify<'_> {
    /// Spells out the start of `path`, and tells by how many segments that has grown.
    fn qualify(&self, path: &mut Path) -> usize {
        let first = path.segments[0].clone();
        let known =
            self.0.iter().find(|(name, _)| first.ident == name && path.leading_colon.is_none());
        let Some((_, full)) = known else { return 0 };
        let span = first.ident.span();
        let names = full.segments.iter().map(|part| Ident::new(&part.ident.to_string(), span));
        let arguments = &first.arguments;
        let rest = path.segments.iter().skip(1);
        *path = parse_quote_spanned!(span=> #(#names)::* #arguments #(:: #rest)*);
        full.segments.len() - 1
    }
}

impl VisitMut for Qualify<'_> {
    fn visit_trait_bound_mut(&mut self, bound: &mut syn::TraitBound) {
        self.qualify(&mut bound.path);
        visit_mut::visit_trait_bound_mut(self, bound);
    }

    fn visit_item_impl_mut(&mut self, block: &mut syn::ItemImpl) {
        if let Some((path, _)) = &mut block.trait_ {
            self.qualify(path);
        }
        visit_mut::visit_item_impl_mut(self, block);
    }

    fn visit_expr_path_mut(&mut self, expr: &mut syn::ExprPath) {
        if expr.path.segments.len() > 1 {
            let added = self.qualify(&mut expr.path);
            expr.qself.iter_mut().for_each(|qself| qself.position += added);
        }
        visit_mut::visit_expr_path_mut(self, expr);
    }

    fn visit_item_mod_mut(&mut self, module: &mut syn::ItemMod) {
        if modules::sees_outer_names(module) {
            visit_mut::visit_item_mod_mut(self, module);
        }
    }
}
