//! Writes a function's twin: its signature, and the closure with its shadow, table and calls.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Block, Error, FnArg, GenericParam, Pat, ReceiverKind, Result, ReturnType, Safety, Signature,
    Stmt, Type, parse_quote, spanned::Spanned, visit_mut::VisitMut,
};

use crate::{
    body::Translator,
    bounds::{self, is_anonymous},
    items::Mode,
    names::{hidden, runtime},
    tidy::StripUnroll,
};

/// A function that gets a twin.
pub struct Source<'a> {
    pub signature: &'a Signature,
    /// A trait's required method has none.
    pub body: Option<&'a Block>,
    pub mode: Mode,
    /// The closure parameters of the `impl` or trait that it is in.
    pub outer_closures: &'a [Ident],
}

impl Source<'_> {
    fn output(&self) -> Type {
        match &self.signature.output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, ty) if matches!(**ty, Type::Never(_)) => {
                let runtime = runtime(ty.span());
                parse_quote!(#runtime::Never)
            }
            ReturnType::Type(_, ty) => (**ty).clone(),
        }
    }

    /// Each parameter's pattern and type, with `self` as an ordinary one.
    fn parameters(&self) -> Vec<(Pat, Type)> {
        let parameter = |input: &FnArg| match input {
            FnArg::Typed(typed) => ((*typed.pat).clone(), (*typed.ty).clone()),
            FnArg::Receiver(receiver) => {
                let (mutability, name) = (receiver.mutability, hidden("this"));
                let ty = match &receiver.kind {
                    ReceiverKind::Reference(_, _, mutability) => parse_quote!(&#mutability Self),
                    ReceiverKind::Typed(_, ty) => (**ty).clone(),
                    _ => parse_quote!(Self),
                };
                (parse_quote!(#mutability #name), ty)
            }
        };
        self.signature.inputs.iter().map(parameter).collect()
    }

    /// The twin's signature, under `name`.
    pub fn signature(&self, name: &Ident) -> Signature {
        let runtime = runtime(Span::call_site());
        let mut signature = self.signature.clone();
        (signature.constness, signature.asyncness, signature.abi) = (None, None, None);
        (signature.safety, signature.ident) = (Safety::Default, name.clone());
        signature.generics = bounds::for_device(&signature.generics);
        for (position, input) in signature.inputs.iter_mut().enumerate() {
            match input {
                FnArg::Receiver(receiver) => receiver.mutability = None,
                FnArg::Typed(typed) => {
                    let name = argument_name(position);
                    (*typed.pat, *typed.ty) =
                        (parse_quote!(#name), bounds::type_for_device(&typed.ty));
                }
            }
        }
        let output = bounds::type_for_device(&self.output());
        let link = is_anonymous(&output).then(|| quote!(#runtime::Opaque));
        signature.output = parse_quote!(-> #runtime::Call<#output, impl #runtime::DeviceFn, #link>);
        signature
    }

    /// Whether a [`checker`](Self::checker) can stand for this function.
    pub fn can_be_gated(&self) -> bool {
        let is_borrowed = |ty: &Type| ty.to_token_stream().to_string().contains(['&', '\'']);
        // The checker has a reference parameter of its own, which must not upset lifetime elision.
        let elision_changes = is_borrowed(&self.output())
            && self.parameters().iter().any(|(_, ty)| is_anonymous(ty) && is_borrowed(ty));
        self.mode == Mode::User
            && self.body.is_some()
            && matches!(self.signature.safety, Safety::Default)
            && self.signature.asyncness.is_none()
            && !elision_changes
            && !self.misuses_question_mark()
    }

    /// Whether it has a `?` and returns a number or nothing. rustc words that error differently in a
    /// copy, so such a function gets none.
    fn misuses_question_mark(&self) -> bool {
        struct Search(bool);
        impl syn::visit::Visit<'_> for Search {
            fn visit_expr_try(&mut self, _: &syn::ExprTry) {
                self.0 = true;
            }

            fn visit_expr_closure(&mut self, _: &syn::ExprClosure) {}

            fn visit_item(&mut self, _: &syn::Item) {}
        }
        let mut search = Search(false);
        self.body.inspect(|body| syn::visit::visit_block(&mut search, body));
        search.0
            && match self.output() {
                Type::Path(ty) => ty.path.get_ident().is_some_and(crate::names::is_primitive),
                ty => matches!(ty, Type::Tuple(_)),
            }
    }

    /// The checker's signature. Only parameters that a `let` cannot declare stay parameters, since
    /// an `async fn` would refuse `Window` written for `Window<'_>`.
    pub fn checker_signature(&self, name: &Ident) -> Signature {
        let mut signature = self.signature.clone();
        (signature.constness, signature.abi) = (None, None);
        (signature.asyncness, signature.ident) = (Some(Default::default()), name.clone());
        let stays =
            |input: &FnArg| !matches!(input, FnArg::Typed(typed) if !is_anonymous(&typed.ty));
        let (staying, declared): (Vec<_>, Vec<_>) = signature.inputs.into_iter().partition(stays);
        // Those types still imply bounds, such as `T: 'a` for `&'a T`.
        let implied = declared.iter().filter_map(|input| match input {
            FnArg::Typed(typed) if quote!(#typed).to_string().contains('\'') => Some(&typed.ty),
            _ => None,
        });
        signature.inputs = staying.into_iter().collect();
        signature.inputs.push(parse_quote!(_: ::core::marker::PhantomData<fn(#(#implied),*)>));
        signature.inputs.push(parse_quote!(_: &impl ::core::marker::Sized));
        signature
    }

    /// A copy of the function for the gate to watch. `warpweft_core::front::probe::gate` says why.
    pub fn checker(&self, name: &Ident) -> TokenStream {
        let (runtime, signature) = (runtime(Span::call_site()), self.checker_signature(name));
        let declarations = self.signature.inputs.iter().filter_map(|input| match input {
            FnArg::Typed(typed) if !is_anonymous(&typed.ty) => {
                Some(quote!(let #typed = #runtime::any();))
            }
            _ => None,
        });
        let mut body = self.body.expect("only a function with a body is gated").clone();
        StripUnroll.visit_block_mut(&mut body);
        let opening: Vec<Stmt> = parse_quote!(let _: () = loop {}; #(#declarations)*);
        body.stmts.splice(0..0, opening);
        if !has_result(&body) {
            // As in the shadow, a missing result is left to the function itself.
            body.stmts.push(Stmt::Expr(parse_quote!(loop {}), None));
        }
        quote!(#signature #body)
    }

    /// The function's own type and const parameters, as arguments.
    pub fn generic_arguments(&self) -> TokenStream {
        let names = self.signature.generics.params.iter().filter_map(|parameter| match parameter {
            GenericParam::Type(parameter) => Some(&parameter.ident),
            GenericParam::Const(parameter) => Some(&parameter.ident),
            GenericParam::Lifetime(_) => None,
        });
        quote!(::<#(#names),*>)
    }

    /// The twin's body. `checker` is the path of its checker, if it has one.
    /// What cannot be translated leaves an error in a body that still type-checks.
    pub fn body(&self, is_free: bool, checker: Option<TokenStream>) -> TokenStream {
        self.translate(is_free, checker).unwrap_or_else(|error| {
            let (runtime, error) = (runtime(Span::call_site()), error.into_compile_error());
            quote!({ #error #runtime::Call::pending().define(|| #runtime::any()) })
        })
    }

    fn translate(&self, is_free: bool, checker: Option<TokenStream>) -> Result<TokenStream> {
        let signature = self.signature;
        if let Some(asyncness) = signature.asyncness {
            return Err(Error::new(
                asyncness.span,
                "device code cannot be `async`; every call waits",
            ));
        }
        let body = self.body.expect("only a function with a body has a twin with one");
        let runtime = runtime(Span::call_site());
        if self.misuses_question_mark() {
            return Ok(quote!({ #runtime::Call::pending().define(|| #runtime::any()) }));
        }
        let [probe, call, output_slot, builder, arguments] =
            ["probe", "call", "output", "b", "arguments"].map(hidden);
        let closures =
            [self.outer_closures, &bounds::closure_parameters(&signature.generics)].concat();
        let mut translator = Translator::new(signature, closures, self.mode, is_free);
        let (parameters, output) = (self.parameters(), self.output());
        for (position, (_, ty)) in parameters.iter().enumerate() {
            translator.signature_row(ty, Some(&argument_name(position)));
        }
        translator.signature_row(
            match &signature.output {
                ReturnType::Type(_, written) => written,
                ReturnType::Default => &output,
            },
            None,
        );

        // A parameter whose type has no name reaches the shadow through a slot.
        let (mut outer_slots, mut values, mut checked) = (Vec::new(), Vec::new(), Vec::new());
        for (position, (_, ty)) in parameters.iter().enumerate() {
            let name = argument_name(position);
            let value = match is_anonymous(ty) {
                true => quote!(#name.value()),
                false => quote!(#runtime::any::<#ty>()),
            };
            if is_anonymous(ty) {
                outer_slots.push(quote!(let #name = #runtime::slot_of(&#name);));
            }
            if is_anonymous(ty) || (position == 0 && signature.receiver().is_some()) {
                checked.push(value.clone());
            }
            values.push(value);
        }

        let (shadow, calls) = match intrinsic(body) {
            Some(lower) => (None, quote!(#runtime::Body::Intrinsic(#lower))),
            None => {
                let patterns: Vec<_> = parameters.iter().map(|(pattern, _)| pattern).collect();
                let (shadow, calls) = translator.function(&patterns, body)?;
                let open = checker.map_or(quote!(#runtime::Probe), |checker| {
                    let generics = self.generic_arguments();
                    quote!((&#runtime::Watch(#checker #generics(#(#checked,)* ::core::marker::PhantomData, &#runtime::NOT_SEND))).verdict().open())
                });
                let inside = quote!({
                    let _: () = loop {};
                    let #probe = #open;
                    #(let #patterns = #probe.id(#values);)*
                    #shadow
                });
                let shadow = match is_anonymous(&output) {
                    true => quote!(#runtime::Probe.returns(#output_slot, || #inside);),
                    false => quote!(let _ = || -> #output #inside;),
                };
                // Code after `loop {}` is type-checked, but not borrow-checked.
                let shadow = quote!(if false { let _: () = loop {}; #shadow });
                (Some(shadow), quote!(#runtime::Body::Calls(|#builder, #arguments| #calls)))
            }
        };
        // Returning early gives the slot the bounds of `impl Trait`, which closures infer from.
        let tie_output = is_anonymous(&output)
            .then(|| quote!(if false { return #call; } let #output_slot = #call.output();));
        let (inputs, site) = (parameters.len(), translator.site(signature.ident.span()));
        let file = match self.mode {
            Mode::User => {
                let file = signature.ident.span().unwrap().file();
                quote!(::core::option::Option::Some(#file))
            }
            _ => quote!(::core::option::Option::None),
        };
        let name = if is_free { quote!(::core::any::type_name::<Self>()) } else { quote!("") };
        let (slots, rows) = translator.table();
        Ok(quote!({
            use #runtime::methods::*;
            let #call = #runtime::Call::pending();
            #tie_output
            #(#outer_slots)*
            #call.define(move || {
                #(let #slots = #runtime::slot();)*
                #shadow
                #runtime::Function {
                    name: #name,
                    file: #file,
                    site: #site,
                    inputs: #inputs,
                    table: ::std::vec![#(#rows),*],
                    body: #calls,
                }
            })
        }))
    }

    /// The enum that has a free function's name, and so is imported with it, and the twin in it.
    pub fn beside_function(
        &self,
        visibility: &syn::Visibility,
        attributes: &TokenStream,
    ) -> TokenStream {
        let name = &self.signature.ident;
        let checker_name = format_ident!("{name}_checked");
        let checker = self.can_be_gated().then(|| self.checker(&checker_name));
        let path = checker.as_ref().map(|_| quote!(Self::#checker_name));
        let signature = self.signature(&format_ident!("twin"));
        let body = self.body(true, path);
        quote_spanned! {Span::call_site()=>
            #attributes #[doc(hidden)] #visibility enum #name {}
            #attributes impl #name { #checker pub #signature #body }
        }
    }
}

/// Whether `body` ends in an expression.
pub fn has_result(body: &Block) -> bool {
    matches!(
        body.stmts.last(),
        Some(Stmt::Expr(_, None) | Stmt::Macro(syn::StmtMacro { semi_token: None, .. }))
    )
}

fn argument_name(position: usize) -> Ident {
    hidden(&format!("argument{position}"))
}

/// The closure in a library function whose whole body is `intrinsic!(closure)`.
pub fn intrinsic(body: &Block) -> Option<&TokenStream> {
    match &body.stmts[..] {
        [
            Stmt::Expr(syn::Expr::Macro(syn::ExprMacro { mac, .. }), _)
            | Stmt::Macro(syn::StmtMacro { mac, .. }),
        ] => mac.path.is_ident("intrinsic").then_some(&mac.tokens),
        _ => None,
    }
}
