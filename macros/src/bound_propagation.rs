//! Passes device code's bounds on to the generic code that needs them on the host.
//!
//! Usually only a twin has the extra bounds, and its function stays open to any type. But an `impl`
//! of a user's trait holds its own twins, so the whole `impl` has them:
//!
//! ```text
//! impl<T: DeviceType> Count for Bag<T> { .. }          // was `impl<T>`
//! fn total<T>(bag: &Bag<T>) -> usize { bag.count() }   // now needs `T: DeviceType` too
//! ```
//!
//! So does whatever calls `total`, and so on. The macro cannot resolve names, so within a
//! `#[device]` module it goes by spelling. It starts with the names of such an `impl`'s type, trait
//! and methods. A generic function that mentions one gets the bounds, and its own name joins the
//! set, until a fixed point. That may bound a function needlessly, and it misses code outside the
//! module, where rustc's error names the bound to add.

use std::collections::HashSet;

use proc_macro2::Ident;
use quote::{ToTokens, quote};
use syn::{
    Attribute, Expr, FnArg, Generics, ImplItem, ImplItemFn, Item, ItemImpl, Signature, TraitItem,
    Type, UnOp, parse_quote,
    visit::{self, Visit},
};

use crate::{
    body::operator,
    bounds::{self, mentions},
    host_items,
    names::has_attribute,
};

/// The names of the items that have device code's bounds on the host.
#[derive(Default)]
struct Names {
    all: Vec<Ident>,
    /// Each type for which a standard trait's `impl` has them, with a method of that. Code can use
    /// it through `self`, and so not mention the type.
    implicit: Vec<(Ident, Ident)>,
}

impl Names {
    fn add(&mut self, name: &Ident) {
        if !self.all.contains(name) {
            self.all.push(name.clone());
        }
    }

    fn are_in(&self, syntax: impl ToTokens) -> bool {
        mentions(syntax, |word| self.all.contains(word))
    }

    /// Whether `method`, which is in `block`, may use a standard trait's `impl` that has the
    /// bounds.
    fn are_implicit_in(&self, block: &ItemImpl, method: &ImplItemFn) -> bool {
        let owner = block.trait_.as_ref().map(|(path, _)| path);
        let self_type = &block.self_ty;
        let mut called = Called::default();
        called.visit_block(&method.block);
        self.implicit.iter().any(|(ty, method)| {
            called.0.contains(&method.to_string())
                && mentions(quote!(#owner #self_type), |word| word == ty)
        })
    }

    /// Code can use an `impl` through its type, its trait or its methods.
    fn add_impl(&mut self, block: &ItemImpl) {
        let is_parameter = |name: &Ident| block.generics.type_params().any(|p| p.ident == *name);
        if let Type::Path(ty) = &*block.self_ty
            && let Some(last) = ty.path.segments.last()
            && !is_parameter(&last.ident)
        {
            self.add(&last.ident);
            for method in crate::items::methods(block).filter(|_| own_trait(block).is_none()) {
                let pair = (last.ident.clone(), method.sig.ident.clone());
                if !self.implicit.contains(&pair) {
                    self.implicit.push(pair);
                }
            }
        }
        if let Some(name) = own_trait(block) {
            self.add(name);
            crate::items::methods(block).for_each(|method| self.add(&method.sig.ident));
        }
    }

    /// Whether a function in an item with the `outer` generics needs the bounds. If so, its name is
    /// added.
    fn add_if_dependent(
        &mut self,
        outer: &Generics,
        signature: &Signature,
        body: impl ToTokens,
    ) -> bool {
        let is_generic = has_types(outer)
            || has_types(&signature.generics)
            || mentions(&signature.inputs, |word| word == "impl");
        let depends = is_generic && self.are_in(quote!(#signature #body));
        if depends {
            self.add(&signature.ident);
        }
        depends
    }
}

/// The names of the standard methods that some code may call, even by an operator.
#[derive(Default)]
struct Called(HashSet<String>);

impl Visit<'_> for Called {
    fn visit_ident(&mut self, name: &Ident) {
        self.0.extend([name.to_string(), name.to_string().replace("into", "from")]);
    }

    fn visit_expr(&mut self, expr: &Expr) {
        let name = match expr {
            Expr::Binary(binary) => operator(&binary.op).map(|(name, assigns)| match name {
                "Eq" | "Ne" => "eq".into(),
                "Lt" | "Le" | "Gt" | "Ge" => "partial_cmp".into(),
                _ => name.to_lowercase() + if assigns { "_assign" } else { "" },
            }),
            Expr::Unary(unary) => Some(match unary.op {
                UnOp::Neg(_) => "neg".into(),
                UnOp::Not(_) => "not".into(),
                _ => "deref".into(),
            }),
            Expr::Index(_) => Some("index".into()),
            _ => None,
        };
        self.0.extend(name);
        visit::visit_expr(self, expr);
    }
}

fn has_types(generics: &Generics) -> bool {
    generics.type_params().next().is_some()
}

/// The trait that `block` implements, unless that is a standard one.
fn own_trait(block: &ItemImpl) -> Option<&Ident> {
    let path = &block.trait_.as_ref()?.0;
    let is_standard =
        bounds::standard_name(path).is_some_and(bounds::is_known) || bounds::mirror(path).is_some();
    path.segments.last().map(|last| &last.ident).filter(|_| !is_standard)
}

/// Adds the bounds to those `items` of a module that depend on a generic `impl` among them.
pub fn propagate(items: &mut [Item]) {
    let mut names = Names::default();
    for item in &*items {
        if let Item::Impl(block) = item
            && has_types(&block.generics)
            && own_trait(block).is_some()
            && !host_items::is_left(&block.attrs)
        {
            names.add_impl(block);
        }
    }
    if names.all.is_empty() {
        return;
    }
    loop {
        let known = names.all.len() + names.implicit.len();
        items.iter_mut().for_each(|item| visit(item, &mut names, Pass::Collect));
        if names.all.len() + names.implicit.len() == known {
            break;
        }
    }
    items.iter_mut().for_each(|item| visit(item, &mut names, Pass::Edit));
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// Only finds names. It runs many times.
    Collect,
    /// Also adds the bounds, which must happen once.
    Edit,
}

/// Adds to `names` what in `item` depends on them.
fn visit(item: &mut Item, names: &mut Names, pass: Pass) {
    let edits = pass == Pass::Edit;
    let none = &Generics::default();
    match item {
        // A kernel always has them.
        Item::Fn(function) if has_attribute(&function.attrs, &["kernel"]) => {}
        Item::Fn(function) => {
            let depends = names.add_if_dependent(none, &function.sig, &function.block);
            if depends && edits {
                add_bounds(none, &mut function.sig, &mut function.attrs);
            }
        }
        Item::Impl(block) if block.trait_.is_none() => {
            let uses = |member: &ImplItem| matches!(member, ImplItem::Fn(method) if names.are_implicit_in(block, method));
            let are_implicit = Vec::from_iter(block.items.iter().map(uses));
            for (member, is_implicit) in block.items.iter_mut().zip(are_implicit) {
                let self_type = is_implicit.then_some(&block.self_ty);
                if let ImplItem::Fn(method) = member
                    && let body = &method.block
                    && names.add_if_dependent(
                        &block.generics,
                        &method.sig,
                        quote!(#self_type #body),
                    )
                    && edits
                {
                    add_bounds(&block.generics, &mut method.sig, &mut method.attrs);
                }
            }
        }
        // A method cannot ask for more than its trait's does.
        Item::Impl(block) if own_trait(block).is_none() && has_types(&block.generics) => {
            let members = &block.items;
            let is_implicit = |method| names.are_implicit_in(block, method);
            if names.are_in(quote!(#(#members)*)) || crate::items::methods(block).any(is_implicit) {
                names.add_impl(block);
                if edits {
                    block.generics = bounds::for_device(&block.generics);
                    block.attrs.push(allow_repeated_bounds());
                }
            }
        }
        Item::Trait(definition) if names.all.contains(&definition.ident) => {
            for member in &definition.items {
                if let TraitItem::Fn(method) = member {
                    names.add(&method.sig.ident);
                }
            }
        }
        _ => {}
    }
}

fn allow_repeated_bounds() -> Attribute {
    parse_quote!(#[allow(
        clippy::implied_bounds_in_impls,
        clippy::multiple_bound_locations,
        clippy::trait_duplication_in_bounds,
        clippy::type_repetition_in_bounds
    )])
}

/// Gives a function the device's bounds on its own generics, and on the `outer` ones.
pub fn add_bounds(outer: &Generics, signature: &mut Signature, attributes: &mut Vec<Attribute>) {
    attributes.push(allow_repeated_bounds());
    signature.generics = bounds::for_device(&signature.generics);
    bounds::repeat_for_device(outer, &mut signature.generics);
    for input in &mut signature.inputs {
        if let FnArg::Typed(typed) = input {
            *typed.ty = bounds::type_for_device(&typed.ty);
        }
    }
}
