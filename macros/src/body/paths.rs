//! Paths: the twins of the functions that they name, and their values.
//!
//! The macro cannot resolve a path, so it goes by letter case. Each guess is emitted in a form that
//! fails to compile if it was wrong.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Expr, ExprPath, Path, PathArguments, Result, parse_quote, spanned::Spanned};

use super::{Translation, Translator, patterns::is_shouted};
use crate::{
    bounds,
    items::Mode,
    names::{is_capitalized, is_crate, is_heap_type, is_primitive, is_relative, runtime, sibling},
    numbers,
};

/// The standard functions that the library has twins for, by module.
const STD_FUNCTIONS: [(&str, &[&str]); 5] = [
    ("mem", &["swap", "replace", "take", "drop", "size_of", "align_of"]),
    ("cmp", &["min", "max"]),
    ("array", &["from_fn"]),
    ("convert", &["identity"]),
    ("iter", &["from_fn", "once", "repeat", "successors", "zip"]),
];

pub const NO_HEAP: &str = "kernels have no heap; use an array, shared memory or a buffer";

/// The last name in `path`, and the one before it.
pub fn name_and_owner(path: &Path) -> (&Ident, Option<&Ident>) {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    (names.next().expect("a path has a segment"), names.next())
}

/// All but the last segment of `path`, if there is more than one.
fn prefix(path: &Path) -> Option<Path> {
    let (colons, segments) =
        (path.leading_colon, path.segments.iter().take(path.segments.len() - 1));
    (path.segments.len() > 1).then(|| parse_quote!(#colons #(#segments)::*))
}

/// The library's stand-in for the standard function that `path` may name.
pub fn std_function(path: &Path) -> Option<TokenStream> {
    let (name, owner) = name_and_owner(path);
    let modules = STD_FUNCTIONS.iter().filter(|(_, names)| names.iter().any(|known| name == known));
    let (module, _) =
        modules.min_by_key(|(module, _)| owner.is_none_or(|owner| owner != module))?;
    let module = format_ident!("{module}");
    Some(quote!(std_functions::#module::#name))
}

/// The path of the twin of the associated function at `path`, if that is what it names. A standard
/// trait in it becomes its mirror.
pub fn associated_twin(path: &ExprPath) -> Option<TokenStream> {
    let (name, owner) = name_and_owner(&path.path);
    if path.qself.is_none()
        && !owner.is_some_and(|owner| is_capitalized(owner) || is_primitive(owner))
    {
        return None;
    }
    if let Some(own) = owner.and_then(|owner| numbers::own_function(owner, name)) {
        return Some(own);
    }
    let mut twin = path.clone();
    let last = twin.path.segments.last_mut()?;
    last.ident = sibling(name);
    let last = last.clone();
    let owner =
        prefix(&path.path).filter(|owner| path.qself.is_some() || bounds::is_trait_of(owner, name));
    Some(match (owner.as_ref().and_then(bounds::mirror), &path.qself) {
        (Some(mirror), Some(syn::QSelf { ty, .. })) => quote!(<#ty as #mirror>::#last),
        (Some(mirror), None) => quote!(#mirror::#last),
        (None, _) => quote!(#twin),
    })
}

impl Translator {
    /// Code that puts the twin of the free function at `path` in `slot`. That is in the enum of the
    /// same name, or else in the library's `fallback`.
    ///
    /// It compiles even if there is no such function, since rustc has reported that already.
    pub(super) fn find_twin(
        &self,
        path: &Path,
        fallback: TokenStream,
        slot: &Ident,
    ) -> TokenStream {
        let mut import = path.clone();
        let last = import.segments.last_mut().expect("a path has a segment");
        let generics = std::mem::replace(&mut last.arguments, PathArguments::None);
        let (name, span) = (last.ident.clone(), last.ident.span());
        let (p, rt) = (&self.p, runtime(span));
        match prefix(path) {
            // A glob import brings the enum if there is one. It would hide the names in `generics`.
            Some(module) if generics.is_none() && self.mode == Mode::User => {
                let is_keyword =
                    module.segments.last().is_some_and(|last| is_relative(&last.ident));
                let alias = (!is_keyword).then(|| quote_spanned!(span=> use #module as __module;));
                let module =
                    if is_keyword { quote!(#module) } else { quote_spanned!(span=> __module) };
                quote_spanned!(span=> { #alias { type #name = #rt::#fallback; { use #module::*; #p.tap(#slot, #name::twin); } } })
            }
            // An import could not choose between the enum and the crate.
            None if is_crate(&name) => quote!(#p.tap(#slot, #name::twin #generics);),
            // The import brings the enum if there is one, and at worst this empty function.
            _ => quote_spanned!(span=> {
                type __Callee = #rt::#fallback;
                { fn #name() {} use #import as __Callee; #p.tap(#slot, __Callee::twin #generics); }
            }),
        }
    }

    /// A path that is no variable. In lower case it may be a function as well as a constant.
    pub(super) fn path_value(&mut self, path: &ExprPath) -> Translation {
        let ((name, owner), p) = (name_and_owner(&path.path), self.p.clone());
        if owner.is_none() && self.patterns.contains(name) {
            // Should it be a variable after all, the pattern has the error for that.
            return self.constant(name.span(), quote!(#path));
        }
        if is_capitalized(name) {
            return self.constant(path.span(), quote!(const { #path }));
        }
        let twin = self.slot(name.span());
        let lookup = match associated_twin(path) {
            Some(associated) => quote!(#p.tap(#twin, #associated);),
            None => {
                let fallback = std_function(&path.path).filter(|_| owner.is_some());
                self.find_twin(&path.path, fallback.unwrap_or(quote!(values::NoFunction)), &twin)
            }
        };
        let (shadow, calls) = self.ambiguous(path, "value", Some(&twin));
        (quote!(#p.id({ #lookup #shadow })), calls)
    }

    /// A call's arguments. There a capitalized path may be a constructor as well as a constant.
    pub(super) fn arguments<'a>(
        &mut self,
        arguments: impl IntoIterator<Item = &'a Expr>,
    ) -> Result<(Vec<TokenStream>, Vec<TokenStream>)> {
        let argument = |expr: &Expr| match expr {
            Expr::Path(path)
                if is_capitalized(name_and_owner(&path.path).0)
                    && !is_shouted(&path.path)
                    && !path.path.get_ident().is_some_and(|name| {
                        name == "None"
                            || self.variable(name).is_some()
                            || self.patterns.contains(name)
                    }) =>
            {
                Ok(self.ambiguous(path, "capitalized", None))
            }
            _ => self.value(expr),
        };
        arguments.into_iter().map(argument).collect()
    }

    /// The value of `path`, whose type decides what the library's `maker` makes of it.
    fn ambiguous(&mut self, path: &ExprPath, maker: &str, twin: Option<&Ident>) -> Translation {
        let span = name_and_owner(&path.path).0.span();
        let slot = self.slot(span);
        let row = self.row(span, maker, &Vec::from_iter([&slot].into_iter().chain(twin)));
        let (p, b, site) = (&self.p, &self.b, self.site(span));
        (quote!(#p.constant(#slot, || const { #path })), quote!(#b.constant(#site, #row)))
    }

    /// Refuses the type at `path` if it is a standard one that allocates, and silences what follows.
    ///
    /// A device type with such a name has a macro beside it, which the import prefers to ours.
    pub(super) fn refuse_heap(&mut self, path: &Path) {
        let mut import = path.clone();
        let Some(end) = path.segments.iter().position(|segment| is_heap_type(&segment.ident))
        else {
            return;
        };
        if is_relative(&path.segments[0].ident) || std::mem::replace(&mut self.has_named_heap, true)
        {
            return;
        }
        import.segments = import.segments.into_iter().take(end + 1).collect();
        import.segments[end].arguments = PathArguments::None;
        let error = syn::Error::new_spanned(&import, NO_HEAP).into_compile_error();
        let (p, rt) = (&self.p, runtime(path.span()));
        // An import could not choose between a device type and the prelude's, so this hides both.
        let cover = import.get_ident().map(|name| quote!(enum #name {}));
        self.pending.push(quote!(let #p = {
            use #rt::keep_first as __choose;
            { #cover use #import as __choose; __choose!({ #error } { #p }) }
        };));
    }
}
