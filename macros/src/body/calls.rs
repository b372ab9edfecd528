//! Calls, and closures.
//!
//! The macro cannot resolve a path, so it goes by letter case. Each guess is emitted in a form that
//! fails to compile if it was wrong.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Expr, ExprCall, ExprClosure, ExprMethodCall, ExprPath, Path, PathArguments, Result, ReturnType,
    Type, parse_quote, spanned::Spanned,
};

use super::{Binding, Closure, Translation, Translator, patterns::split_type, unsupported};
use crate::{
    bounds,
    items::Mode,
    names::{hidden, is_capitalized, is_primitive, runtime, sibling},
    numbers,
};

/// The standard functions that the library has twins for, each with its module.
const STD_FUNCTIONS: [(&str, &str); 11] = [
    ("atomic", "fence"),
    ("mem", "swap"),
    ("mem", "replace"),
    ("mem", "take"),
    ("mem", "drop"),
    ("mem", "size_of"),
    ("mem", "align_of"),
    ("cmp", "min"),
    ("cmp", "max"),
    ("array", "from_fn"),
    ("convert", "identity"),
];

const HEAP_TYPES: [&str; 10] =
    ["Box", "Vec", "String", "Rc", "Arc", "VecDeque", "HashMap", "HashSet", "BTreeMap", "BTreeSet"];

pub const NO_HEAP: &str = "kernels have no heap; use an array, shared memory or a buffer";

/// The most arguments that the library can link a free function to its twin for.
const MAX_ARGUMENTS: usize = 16;

impl Translator {
    pub(super) fn call(&mut self, call: &ExprCall) -> Result<Translation> {
        let named = match &*call.func {
            Expr::Path(path)
                if path.path.get_ident().and_then(|name| self.variable(name)).is_none() =>
            {
                path
            }
            closure => {
                let (callee_shadow, callee) = self.expression(closure)?;
                let ((shadows, calls), b) = (self.values(&call.args)?, &self.b);
                let site = self.site(call.paren_token.span.open());
                let calls = quote!(#b.call_closure(#site, #callee, &[#(#calls),*]));
                return Ok((quote!(#callee_shadow(#(#shadows),*)), calls));
            }
        };
        let (shadows, calls) = self.values(&call.args)?;
        let mut segments = named.path.segments.iter().rev().map(|segment| &segment.ident);
        let (name, owner) = (segments.next().expect("a path has a segment"), segments.next());
        if owner.is_some_and(|owner| HEAP_TYPES.iter().any(|heap| owner == heap)) {
            return unsupported(named, NO_HEAP);
        }
        if is_capitalized(name) {
            let members: Vec<_> = (0..calls.len()).map(syn::Index::from).collect();
            let fields = (0..).map(|position: u32| position.to_string()).zip(calls).collect();
            return Ok(self.construct(
                name,
                quote!(#named { #(#members: #shadows),* }),
                fields,
                None,
            ));
        }

        let (p, b, span) = (self.p.clone(), self.b.clone(), name.span());
        let (slot, site) = (self.slot(span), self.site(span));
        let arguments = quote_spanned!(call.paren_token.span=> (#(#shadows),*));
        let is_associated =
            named.qself.is_some() || owner.is_some_and(|o| is_capitalized(o) || is_primitive(o));
        let (shadow, row) = if is_associated {
            let own = owner.and_then(|owner| numbers::own_function(owner, name));
            let twin = own.unwrap_or_else(|| associated_twin(named));
            (quote!(#p.call(#slot, #twin #arguments).get()), self.row(span, "callee", &[&slot]))
        } else {
            if self.name == *name && owner.is_none() && self.is_free {
                return unsupported(
                    name,
                    "device code cannot recurse, since every call is inlined; use a loop",
                );
            }
            if call.args.len() > MAX_ARGUMENTS {
                return unsupported(
                    call,
                    "a device function takes at most 16 arguments; group some in a struct",
                );
            }
            let (real, twin) = (self.slot(span), self.slot(span));
            let lookup = self.find_twin(&named.path, call.args.len(), &real, &twin);
            let shadow = quote!(#p.call(#slot, { #lookup #p.id(#twin.value()) #arguments }).get());
            (shadow, self.row(span, "named", &[&slot, &real]))
        };
        Ok((shadow, quote!(#b.call(#site, #row, &[#(#calls),*]))))
    }

    /// Statements that put the free function at `path` in the slot `real`, and its twin in `twin`.
    fn find_twin(
        &self,
        path: &Path,
        arity: usize,
        real: &syn::Ident,
        twin: &syn::Ident,
    ) -> TokenStream {
        let mut import = path.clone();
        let last = import.segments.last_mut().expect("a path has a segment");
        let generics = std::mem::replace(&mut last.arguments, PathArguments::None);
        let (name, span) = (last.ident.clone(), last.ident.span());
        let (p, rt) = (&self.p, runtime(span));
        let fallback = match STD_FUNCTIONS.iter().find(|(_, function)| name == function) {
            Some((module, _)) => {
                let module = format_ident!("{module}");
                quote!(std_functions::#module::#name)
            }
            None => format_ident!("Missing{arity}").into_token_stream(),
        };
        let (link, callee) = (format_ident!("link{arity}"), format_ident!("__Callee", span = span));
        // The import brings the function and, if it has one, the enum of the same name. Otherwise
        // the name in the type namespace stays the fallback.
        quote_spanned! {span=>
            {
                type #callee = #rt::#fallback;
                {
                    use #import as #callee;
                    #p.tap(#real, #callee #generics);
                    #p.tap(#twin, #callee::twin #generics);
                }
            }
            #rt::#link(#p.id(#real.value()), #p.id(#twin.value()));
        }
    }

    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> Result<Translation> {
        let (p, b, span) = (self.p.clone(), self.b.clone(), call.method.span());
        let (receiver_shadow, receiver) = self.expression(&call.receiver)?;
        let receiver_shadow = match self.mode == Mode::User && numbers::is_method(&call.method) {
            true => quote!(#p.receiver(&#receiver_shadow)),
            false => receiver_shadow,
        };
        let (shadows, calls) = self.values(&call.args)?;
        let (slot, site) = (self.slot(span), self.site(span));
        let row = self.row(span, "callee", &[&slot]);
        let (twin, generics) = (sibling(&call.method), &call.turbofish);
        let arguments = quote_spanned!(call.paren_token.span=> (#(#shadows),*));
        Ok((
            quote!(#p.call(#slot, #receiver_shadow.#twin #generics #arguments).get()),
            quote!(#b.call(#site, #row, &[#b.receiver(#site, #row, #receiver), #(#calls),*])),
        ))
    }

    pub(super) fn closure(&mut self, closure: &ExprClosure) -> Result<Translation> {
        if let Some(asyncness) = closure.asyncness {
            return unsupported(asyncness, "device code cannot be `async`; every call waits");
        }
        let (b, arguments, own) = (self.b.clone(), hidden("arguments"), hidden("own"));
        let site = self.site(closure.span());
        let outer_pending = std::mem::take(&mut self.pending);
        self.closures.push(Closure { outside: self.scope.len(), captures: Vec::new() });
        let (bindings, (shadow, mut calls)) = self.scoped(|this| {
            let mut bindings = Vec::new();
            for (position, input) in closure.inputs.iter().enumerate() {
                let (pattern, ty) = split_type(input);
                let argument = this.annotated(ty, &site, quote!(#own[#position]));
                bindings.push(this.irrefutable(pattern, argument)?);
            }
            Ok((bindings, this.value(&closure.body)?))
        })?;
        let captures = self.closures.pop().expect("this closure is the innermost").captures;
        let probes = std::mem::replace(&mut self.pending, outer_pending);

        let ExprClosure { lifetimes, capture, inputs, output, .. } = closure;
        let shadow = quote!(#lifetimes #capture |#inputs| #output { let _: () = loop {}; #(#probes)* #shadow });
        if let ReturnType::Type(_, ty) = output {
            calls = self.annotated(Some(ty), &site, calls);
        }
        let (moves, count, positions) = (capture.is_some(), captures.len(), 0..captures.len());
        let calls = quote!(#b.closure(#site, #moves, &[#(#captures),*], |#b, #arguments| {
            #(let #captures = #arguments[#positions];)*
            let #own = &#arguments[#count..];
            #(#bindings)*
            #calls
        }));
        Ok((shadow, calls))
    }

    /// `value`, coerced to a closure's annotation if it has one that is written out in full.
    fn annotated(
        &mut self,
        ty: Option<&Type>,
        site: &TokenStream,
        value: TokenStream,
    ) -> TokenStream {
        let is_complete = |ty: &&Type| !bounds::mentions(ty, |word| word == "_");
        let Some(ty) = ty.filter(|ty| self.may_coerce(ty)).filter(is_complete) else {
            return value;
        };
        let runtime = runtime(Span::call_site());
        let ((probe, row), b) = (self.typed(ty.span(), quote!(#runtime::any::<#ty>())), &self.b);
        self.pending.push(quote!(#probe;));
        quote!(#b.expect(#site, #row, #value))
    }

    /// Binds a name that the macro made up for a desugaring.
    pub(super) fn bind_temporary(&mut self, purpose: &str) -> syn::Ident {
        let name = self.temporary(purpose);
        self.scope.push(Binding { name: name.clone(), is_variable: true });
        name
    }
}

/// The path of an associated function's twin. A standard trait in it becomes its mirror.
fn associated_twin(path: &ExprPath) -> TokenStream {
    let mut twin = path.clone();
    let last = twin.path.segments.last_mut().expect("a path has a segment");
    last.ident = sibling(&last.ident);
    let last = last.clone();
    let owner = twin.path.segments.iter().take(twin.path.segments.len() - 1);
    let owner: Option<Path> = (twin.path.segments.len() > 1).then(|| parse_quote!(#(#owner)::*));
    // Users call their own types `Add` and `Sum`, so without `as` only the other traits count.
    let is_trait = twin.qself.is_some() || owner.as_ref().is_some_and(bounds::is_never_a_type);
    match (owner.as_ref().and_then(bounds::mirror).filter(|_| is_trait), &twin.qself) {
        (Some(mirror), Some(syn::QSelf { ty, .. })) => quote!(<#ty as #mirror>::#last),
        (Some(mirror), None) => quote!(#mirror::#last),
        (None, _) => twin.into_token_stream(),
    }
}
