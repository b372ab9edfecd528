//! The names that generated code uses, and what the macro reads into the user's.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Attribute, ext::IdentExt};

/// The module that holds everything generated code needs. Errors about it point at `span`.
pub fn runtime(span: Span) -> TokenStream {
    quote_spanned!(span=> ::warpweft::plumbing)
}

/// A local variable that no name of the user's can capture or be captured by.
pub fn hidden(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// The twin of the method `name`.
pub fn sibling(name: &Ident) -> Ident {
    format_ident!("{}_on_device", name, span = name.span())
}

/// Whether `name` is written as a type, variant or constant is.
pub fn is_capitalized(name: &Ident) -> bool {
    name.unraw().to_string().trim_start_matches('_').starts_with(char::is_uppercase)
}

/// Whether `name` is one of the types whose names are in lower case.
pub fn is_primitive(name: &Ident) -> bool {
    const PRIMITIVES: [&str; 16] = [
        "bool", "char", "u8", "u16", "u32", "u64", "usize", "i8", "i16", "i32", "i64", "isize",
        "f16", "bf16", "f32", "f64",
    ];
    PRIMITIVES.iter().any(|primitive| name == primitive)
}

/// A field's name as lowering knows it.
pub fn member_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => name.unraw().to_string(),
        syn::Member::Unnamed(position) => position.index.to_string(),
    }
}

/// Whether one of `attributes` ends in one of `names`.
pub fn has_attribute(attributes: &[Attribute], names: &[&str]) -> bool {
    let last = attributes.iter().filter_map(|attribute| attribute.path().segments.last());
    last.into_iter().any(|segment| names.iter().any(|name| segment.ident == name))
}

/// The attributes for what is generated beside an item: its `cfg`s, and no lints.
pub fn companion_attributes(attributes: &[Attribute]) -> TokenStream {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    quote! {
        #(#conditions)*
        #[allow(warnings, unused, nonstandard_style, missing_docs, private_bounds, private_interfaces)]
        #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
    }
}
