//! Refuses a host-only method that hides a device trait's method of the same name.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{ItemImpl, Type};

use crate::{
    bounds, items,
    names::{companion_attributes, is_primitive, runtime, sibling},
};

/// The standard types whose own methods have their twins in the library's traits.
const STANDARD_TYPES: [&str; 5] = ["Option", "Result", "Ordering", "Range", "RangeInclusive"];

/// The methods that a standard trait provides, which can be hidden like those that an `impl` writes.
const PROVIDED: [(&str, &[&str]); 3] = [
    ("PartialEq", &["ne"]),
    ("PartialOrd", &["lt", "le", "gt", "ge"]),
    ("Ord", &["min", "max", "clamp"]),
];

/// Code that compiles unless a method of this trait `impl` is hidden.
///
/// It looks each name up on the type from a module where no trait is in scope but its own fallback, so
/// it finds the type's own method or nothing. Generic ones cannot be named so, and are left out.
pub fn guard_impl(block: &ItemImpl) -> Option<TokenStream> {
    let Type::Path(path) = &*block.self_ty else { return None };
    let name = &path.path.segments.last()?.ident;
    let is_standard = is_primitive(name) || STANDARD_TYPES.iter().any(|standard| name == standard);
    let borrows =
        path.path.segments.iter().any(|last| quote!(#last).to_string().contains(['\'', '&']));
    if block.trait_.is_none() || !block.generics.params.is_empty() || is_standard || borrows {
        return None;
    }
    let methods = items::methods(block).map(|method| &method.sig).filter(|signature| {
        signature.generics.params.is_empty()
            && !bounds::mentions(&signature.inputs, |word| word == "impl")
    });
    let mut names: Vec<_> = methods.map(|signature| signature.ident.clone()).collect();
    let implemented = &block.trait_.as_ref()?.0.segments.last()?.ident;
    for (_, provided) in PROVIDED.iter().filter(|(standard, _)| implemented == standard) {
        let missing =
            Vec::from_iter(provided.iter().filter(|new| names.iter().all(|name| name != new)));
        names.extend(missing.into_iter().map(|name| Ident::new(name, implemented.span())));
    }
    let twins: Vec<_> = names.iter().map(sibling).collect();
    let tests = names.iter().zip(&twins).map(|(name, twin)| {
        let rt = runtime(name.span());
        quote_spanned!(name.span()=> #rt::hiding::not_hidden((Subject::#name.presence(), Subject::#twin.presence()));)
    });
    let (rt, attributes) = (runtime(Span::call_site()), companion_attributes(&block.attrs));
    Some(quote! {
        #attributes
        const _: () = {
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
        };
    })
}
