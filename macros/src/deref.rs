//! What tells the builder of a type's own `Deref`. `warpweft_core::front::deref` has the idea.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{
    Expr, GenericParam, Generics, ImplItem, Item, ItemImpl, Stmt, Type, UnOp, Visibility,
    parse_quote,
};

use crate::{
    bounds,
    data::Data,
    items::{self, Mode},
    names::{companion_attributes, hidden, plumbing, twin_name},
};

fn implements(block: &ItemImpl, name: &str) -> bool {
    let owner = block.trait_.as_ref().and_then(|(path, _)| bounds::standard_name(path));
    owner.is_some_and(|owner| owner == name)
}

/// If `block` is an `impl Deref`, what lets a method call go through its type. `generics` are its
/// own, with device code's bounds.
pub fn opening(block: &ItemImpl, generics: &Generics) -> Option<TokenStream> {
    let lib = plumbing(Span::call_site());
    let attributes = companion_attributes(&block.attrs);
    let (generics, _, where_clause) = generics.split_for_impl();
    let ty = &block.self_ty;
    implements(block, "Deref").then(
        || quote!(#attributes impl #generics #lib::lookup::Opens<(), ()> for #ty #where_clause {}),
    )
}

/// A visibility as `Pointer::visibilities` has it.
fn visibility(field: &syn::Field) -> String {
    match &field.vis {
        Visibility::Public(_) => "pub".into(),
        Visibility::Restricted(within) => {
            within.path.to_token_stream().to_string().replace(' ', "")
        }
        Visibility::Inherited => "self".into(),
    }
}

/// `description`, the `Ty` of `data`, with that type's `Deref`. `neighbours` are the items of its
/// `#[device]` module.
pub fn described(data: &Data, neighbours: &[Item], description: TokenStream) -> TokenStream {
    let lib = plumbing(Span::call_site());
    let name = data.name;
    let fields = data.variants.iter().flat_map(|variant| variant.fields);
    let visibilities = Vec::from_iter(fields.map(visibility)).join(" ");
    let derefs = unbounded(data, neighbours).unwrap_or_else(|| {
        // The question is about any instance, so the arguments are only settled after it.
        let parameters = data.generics.params.iter();
        let open =
            parameters.filter(|p| !matches!(p, GenericParam::Lifetime(_))).map(|_| quote!(_));
        let slot = hidden("slot");
        quote!({
            use #lib::places::derefs::*;
            let #slot = #lib::slot::<#name<#(#open),*>>();
            #lib::places::Dereferencing::<Self, _>(
                #slot,
                #lib::maybe::ask(#lib::places::IsDeref(#slot), 0).escape_ascii(),
            )
            .warpweft_derefs()
        })
    });
    quote!(#lib::places::with_derefs::<Self>(#description, #derefs, ::core::module_path!(), #visibilities))
}

/// Whether `expr` only selects a part of `self`, and so needs no bound.
fn is_selection(expr: &Expr) -> bool {
    match expr {
        Expr::Path(path) => path.path.get_ident().is_some(),
        Expr::Lit(_) => true,
        Expr::Reference(syn::ExprReference { expr, .. })
        | Expr::Paren(syn::ExprParen { expr, .. })
        | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. })
        | Expr::Field(syn::ExprField { base: expr, .. }) => is_selection(expr),
        Expr::Index(index) => is_selection(&index.expr) && is_selection(&index.index),
        Expr::Range(range) => range.start.iter().chain(&range.end).all(|bound| is_selection(bound)),
        _ => false,
    }
}

/// The `Derefs` of `data`, if a neighbour gives it a `Deref` with bounds that its body can do
/// without. The type could not show that those hold, so it gets twins of its own.
fn unbounded(data: &Data, neighbours: &[Item]) -> Option<TokenStream> {
    let name = data.name;
    let (generics, arguments, where_clause) = data.generics.split_for_impl();
    let own: Type = parse_quote!(#name #arguments);
    let find = |owner: &str| {
        neighbours.iter().find_map(|item| match item {
            Item::Impl(block) if implements(block, owner) => {
                let is_own =
                    block.self_ty.to_token_stream().to_string() == quote!(#own).to_string();
                (is_own && block.attrs.iter().all(|a| a.path().is_ident("doc"))).then_some(block)
            }
            _ => None,
        })
    };
    let has_bounds = |block: &ItemImpl| {
        block.generics.where_clause.is_some()
            || block.generics.type_params().any(|parameter| !parameter.bounds.is_empty())
    };
    let shared = find("Deref")?;
    let mutable = find("DerefMut");
    let target = shared.items.iter().find_map(|item| match item {
        ImplItem::Type(target) => Some(&target.ty),
        _ => None,
    })?;
    let is_projection = quote!(#target).to_string().contains("::");
    if is_projection || !(has_bounds(shared) || mutable.is_some_and(has_bounds)) {
        return None;
    }

    let lib = plumbing(Span::call_site());
    let mut methods = Vec::new();
    let mut functions = Vec::new();
    for (block, mutability) in [(Some(shared), quote!()), (mutable, quote!(mut))] {
        let Some(block) = block else { continue };
        let method = items::methods(block).next()?;
        let [Stmt::Expr(body, None)] = &method.block.stmts[..] else { return None };
        if !is_selection(body) {
            return None;
        }
        let copy = format_ident!("warpweft_{}", method.sig.ident);
        let twin = twin_name(&copy);
        methods.push(quote!(fn #copy(&#mutability self) -> &#mutability #target { #body }));
        functions.push(quote!(#lib::function_of!(Self::#twin(#lib::any()))));
    }
    let holder = parse_quote!(impl #generics #own #where_clause { #(#methods)* });
    let twins = items::expand(Item::Impl(holder), Mode::Twins);
    let shared = &functions[0];
    let mutable = functions.get(1).map_or(quote!(None), |function| quote!(Some(#function)));
    Some(quote!({
        #twins
        #lib::places::Derefs::With(#lib::places::Accessors {
            shared: #shared,
            mutable: ::core::option::Option::#mutable,
        })
    }))
}
