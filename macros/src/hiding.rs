//! Refuses a host-only method that hides a device trait's method of the same name.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{ConstParam, ItemImpl, Signature, Type, TypePath, parse_quote};

use crate::{
    bounds, items,
    names::{companion_attributes, hidden, is_primitive, runtime, sibling},
};

/// The standard types whose own methods have their twins in the library's traits.
const STANDARD_TYPES: [&str; 5] = ["Option", "Result", "Ordering", "Range", "RangeInclusive"];

/// The methods that a standard trait provides, which can be hidden like those that an `impl`
/// writes.
const PROVIDED: [(&str, &[&str]); 3] = [
    ("PartialEq", &["ne"]),
    ("PartialOrd", &["lt", "le", "gt", "ge"]),
    ("Ord", &["min", "max", "clamp"]),
];

/// Code that compiles unless a method of this trait `impl` is hidden.
///
/// It looks each name up on the type from a module where no trait is in scope but its own fallback,
/// so it finds the type's own method or nothing.
pub fn guard_impl(block: &ItemImpl) -> Option<TokenStream> {
    let Type::Path(path @ TypePath { qself: None, .. }) = &*block.self_ty else { return None };
    let (first, name) = (&path.path.segments.first()?.ident, &path.path.segments.last()?.ident);
    let is_standard = is_primitive(name) || STANDARD_TYPES.iter().any(|standard| name == standard);
    let is_blanket = block.generics.type_params().any(|parameter| parameter.ident == *first);
    let implemented = &block.trait_.as_ref()?.0.segments.last()?.ident;
    if is_standard || is_blanket {
        return None;
    }
    let mut methods = Vec::from_iter(items::methods(block).map(|method| method.sig.clone()));
    for (_, provided) in PROVIDED.iter().filter(|(standard, _)| implemented == standard) {
        for name in provided.iter().map(|name| Ident::new(name, implemented.span())) {
            let third = (name == "clamp").then(|| quote!(_: Self));
            if methods.iter().all(|method| method.ident != name) {
                methods.push(parse_quote!(fn #name(self, _: Self, #third)));
            }
        }
    }
    let is_concrete =
        block.generics.params.is_empty() && !quote!(#path).to_string().contains(['\'', '&']);
    let (plain, generic): (Vec<_>, Vec<_>) = methods.iter().partition(|method| {
        is_concrete
            && method.generics.params.is_empty()
            && !bounds::mentions(&method.inputs, |word| word == "impl")
    });
    let (by_path, by_call) = (by_path(path, &plain), by_call(block, &generic));
    let attributes = companion_attributes(&block.attrs);
    let guards = [by_path, by_call].into_iter().flatten();
    Some(quote!(#(#attributes const _: () = { #guards };)*))
}

/// The method that shows [`by_call`] that the inherent method `signature` has a twin.
pub fn mark(signature: &Signature) -> Option<TokenStream> {
    let (rt, name) = (runtime(Span::call_site()), mark_name(&signature.ident));
    signature
        .receiver()
        .map(|_| quote!(fn #name(&self) -> #rt::hiding::Present { #rt::hiding::Present }))
}

fn mark_name(method: &Ident) -> Ident {
    format_ident!("warpweft_has_twin_{}", method)
}

/// The guard for generic methods and `impl`s, which a path cannot name without their arguments. It
/// calls each on a sample of the type: the first that has one number type for every parameter and
/// meets the bounds.
fn by_call(block: &ItemImpl, methods: &[&Signature]) -> Option<TokenStream> {
    let methods = Vec::from_iter(methods.iter().filter(|method| method.receiver().is_some()));
    let mut generics = block.generics.clone();
    generics.params.push(parse_quote!(WarpweftNext));
    let (generics, _, where_clause) = generics.split_for_impl();
    let subject = &block.self_ty;
    let is_size = |parameter: &ConstParam| matches!(&parameter.ty, Type::Path(ty) if ty.path.is_ident("usize"));
    if methods.is_empty()
        || !block.generics.const_params().all(is_size)
        || bounds::mentions(quote!(#generics #where_clause), |word| word == "Self")
        || quote!(#generics #subject).to_string().contains(['\'', '&', '?'])
    {
        return None;
    }
    let (rt, candidates) = (runtime(Span::call_site()), hidden("candidates"));
    let types = Vec::from_iter(block.generics.type_params().map(|parameter| &parameter.ident));
    let sizes = Vec::from_iter(block.generics.const_params().map(|parameter| &parameter.ident));
    let samples =
        ["i32", "u32", "f32"].into_iter().fold(quote!(#rt::hiding::NoSample), |next, number| {
            let number = format_ident!("{number}");
            let (types, sizes) = (
                types.iter().map(|_| quote!(*const #number)),
                sizes.iter().map(|_| quote!([(); 4])),
            );
            quote!(#rt::hiding::Candidate<(#(#types,)* #(#sizes,)*), #next>)
        });
    let names = methods.iter().map(|method| &method.ident);
    let marks = Vec::from_iter(names.clone().map(mark_name));
    let inputs = methods.iter().map(|method| {
        method.inputs.iter().skip(1).map(|_| quote!(, _: ())).collect::<TokenStream>()
    });
    let tests = methods.iter().zip(&marks).map(|(method, mark)| {
        let (name, rt) = (&method.ident, runtime(method.ident.span()));
        let arguments = method.inputs.iter().skip(1).map(|_| quote!(#rt::any()));
        quote_spanned!(name.span()=> #rt::hiding::not_hidden((
            (*(*#candidates.sample()).#mark().unless_present(#candidates.sample())).#name(#(#arguments),*).presence(),
            Absent,
        ));)
    });
    Some(quote! {
        impl #generics __guard::Sample for #rt::hiding::Candidate<(#(*const #types,)* #([(); #sizes],)*), WarpweftNext> #where_clause {
            type Subject = #subject;
        }

        #[no_implicit_prelude]
        mod __guard {
            use #rt::hiding::{Absent, Presence as _};

            pub(super) trait Sample {
                type Subject: ?::core::marker::Sized;
                fn sample(&self) -> &mut Self::Subject { loop {} }
            }

            trait Fallback {
                #(fn #names(&mut self #inputs) -> Absent { Absent } fn #marks(&mut self) -> Absent { Absent })*
            }

            impl<T: ?::core::marker::Sized> Fallback for T {}

            fn check(#candidates: #samples) {
                let _: () = loop {};
                #(#tests)*
            }
        }
    })
}

/// The guard for the methods that a path can name.
fn by_path(path: &TypePath, methods: &[&Signature]) -> Option<TokenStream> {
    methods.first()?;
    let names = Vec::from_iter(methods.iter().map(|method| method.ident.clone()));
    let twins: Vec<_> = names.iter().map(sibling).collect();
    let tests = names.iter().zip(&twins).map(|(name, twin)| {
        let rt = runtime(name.span());
        quote_spanned!(name.span()=> #rt::hiding::not_hidden((Subject::#name.presence(), Subject::#twin.presence()));)
    });
    let rt = runtime(Span::call_site());
    Some(quote! {
        impl __guard::Names for () {
            type Subject = #path;
        }

        #[no_implicit_prelude]
        mod __guard {
            use #rt::hiding::{Absent, Presence as _};

            pub(super) trait Names {
                type Subject;
            }

            trait Fallback {
                #(const #names: Absent = Absent; const #twins: Absent = Absent;)*
            }

            impl<T> Fallback for T {}

            fn check() {
                type Subject = <() as Names>::Subject;
                #(#tests)*
            }
        }
    })
}
