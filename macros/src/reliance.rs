//! A generic `impl` of a user's trait holds its own twins, and so has the device's bounds on the
//! host too. Generic code that relies on it needs them as well. In a `#[device]` module, that code
//! is found by the names that it mentions. The rest stays open to any type.

use proc_macro2::Ident;
use quote::{ToTokens, quote};
use syn::{
    Attribute, FnArg, Generics, ImplItem, Item, ItemImpl, Signature, TraitItem, Type, parse_quote,
};

use crate::{
    bounds::{self, mentions},
    names::has_attribute,
};

/// The names of what has such bounds, or leads to it.
#[derive(Default)]
struct Names(Vec<Ident>);

impl Names {
    fn add(&mut self, name: &Ident) {
        if !self.0.contains(name) {
            self.0.push(name.clone());
        }
    }

    fn are_in(&self, syntax: impl ToTokens) -> bool {
        mentions(syntax, |word| self.0.contains(word))
    }

    /// Code can use an `impl` through its type, its trait or its methods.
    fn add_impl(&mut self, block: &ItemImpl) {
        let is_parameter = |name: &&Ident| block.generics.type_params().any(|p| p.ident == **name);
        if let Type::Path(ty) = &*block.self_ty {
            let name = ty.path.segments.last().map(|last| &last.ident);
            name.filter(|name| !is_parameter(name)).inspect(|name| self.add(name));
        }
        if let Some(name) = own_trait(block) {
            self.add(name);
            crate::items::methods(block).for_each(|method| self.add(&method.sig.ident));
        }
    }

    /// Whether a function in an item with the `outer` generics needs the bounds.
    fn covers(&mut self, outer: &Generics, signature: &Signature, body: impl ToTokens) -> bool {
        let is_generic = has_types(outer)
            || has_types(&signature.generics)
            || mentions(&signature.inputs, |word| word == "impl");
        let relies = is_generic && self.are_in(quote!(#signature #body));
        if relies {
            self.add(&signature.ident);
        }
        relies
    }
}

fn has_types(generics: &Generics) -> bool {
    generics.type_params().next().is_some()
}

/// The trait that `block` implements, unless that is a standard one.
fn own_trait(block: &ItemImpl) -> Option<&Ident> {
    let path = &block.trait_.as_ref()?.0;
    let is_standard = bounds::standard_name(path).is_some_and(bounds::is_known);
    path.segments.last().map(|last| &last.ident).filter(|_| !is_standard)
}

pub fn bound_users_of_generic_impls(items: &mut [Item]) {
    let mut names = Names::default();
    for item in &*items {
        if let Item::Impl(block) = item
            && has_types(&block.generics)
            && own_trait(block).is_some()
        {
            names.add_impl(block);
        }
    }
    let mut known = 0;
    while std::mem::replace(&mut known, names.0.len()) < known {
        items.iter_mut().for_each(|item| visit(item, &mut names, false));
    }
    if known > 0 {
        items.iter_mut().for_each(|item| visit(item, &mut names, true));
    }
}

/// Adds to `names` what in `item` relies on them. If it `edits`, that gets the bounds.
fn visit(item: &mut Item, names: &mut Names, edits: bool) {
    let none = &Generics::default();
    match item {
        // A kernel always has them.
        Item::Fn(function) if has_attribute(&function.attrs, &["kernel"]) => {}
        Item::Fn(function) => {
            let relies = names.covers(none, &function.sig, &function.block);
            if relies && edits {
                bound(none, &mut function.sig, &mut function.attrs);
            }
        }
        Item::Impl(block) if block.trait_.is_none() => {
            for member in &mut block.items {
                if let ImplItem::Fn(method) = member
                    && names.covers(&block.generics, &method.sig, &method.block)
                    && edits
                {
                    bound(&block.generics, &mut method.sig, &mut method.attrs);
                }
            }
        }
        // A method cannot ask for more than its trait's does.
        Item::Impl(block) if own_trait(block).is_none() && has_types(&block.generics) => {
            let members = &block.items;
            if names.are_in(quote!(#(#members)*)) {
                names.add_impl(block);
                if edits {
                    block.generics = bounds::for_device(&block.generics);
                    block.attrs.push(allow_repeated_bounds());
                }
            }
        }
        Item::Trait(definition) if names.0.contains(&definition.ident) => {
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
pub fn bound(outer: &Generics, signature: &mut Signature, attributes: &mut Vec<Attribute>) {
    attributes.push(allow_repeated_bounds());
    signature.generics = bounds::for_device(&signature.generics);
    bounds::repeat_for_device(outer, &mut signature.generics);
    for input in &mut signature.inputs {
        if let FnArg::Typed(typed) = input {
            *typed.ty = bounds::type_for_device(&typed.ty);
        }
    }
}
