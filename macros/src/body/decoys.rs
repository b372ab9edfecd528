//! Tests at each method call that the host's lookup finds nothing before the twin's method.
//! `warpweft_core::front::probe::lookup` says how.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{ExprMethodCall, ext::IdentExt};

use super::Slot;
use crate::{
    hiding::decoy,
    names::{hidden, plumbing},
    numbers,
};

/// The length of `lookup::Tried::steps`.
const STEPS: u32 = 5;

/// The length of `lookup::Tried::borrows`.
const BORROWS: u32 = 4;

/// The methods that a function calls, each with its number of arguments.
///
/// A trait cannot have a name twice, so there is another set of decoys for a name that is called
/// with another number.
#[derive(Default)]
pub struct Decoys(Vec<Vec<Method>>);

struct Method {
    name: Ident,
    arity: usize,
    /// Whether a call of it may pass a step, as one on a number cannot.
    has_steps: bool,
}

/// The module with a set's traits, and the slot of the type that stands in for no receiver.
fn names(set: usize) -> (Ident, Ident) {
    (format_ident!("__decoys{set}"), hidden(&format!("untested{set}")))
}

impl Decoys {
    /// The set that has `method`.
    fn add(&mut self, method: Method) -> usize {
        for (set, methods) in self.0.iter_mut().enumerate() {
            match methods.iter_mut().find(|known| known.name.unraw() == method.name.unraw()) {
                Some(known) if known.arity != method.arity => continue,
                Some(known) => known.has_steps |= method.has_steps,
                None => methods.push(method),
            }
            return set;
        }
        self.0.push(vec![method]);
        self.0.len() - 1
    }

    /// The result of `call`, which is the user's `written` call with the twin for its method.
    /// `probe` puts that in the slot `twin`. The slot `receiver` has the type that it is called on.
    pub fn tested(
        &mut self,
        probe: &Ident,
        written: &ExprMethodCall,
        [twin, receiver]: [&Slot; 2],
        is_on_number: bool,
        call: TokenStream,
    ) -> TokenStream {
        let name = &written.method;
        let arity = written.args.len();
        let (module, untested) =
            names(self.add(Method { name: name.clone(), arity, has_steps: !is_on_number }));
        // An error about the twin points at this.
        let method = Ident::new("__method", name.span());
        // These fit any parameters, so a method that hides the decoy gets no error about them.
        let arguments = (0..arity).map(|_| quote!(loop {}));
        let test = quote_spanned!(name.span()=> #name(#(#arguments),*));
        let span = name.span();
        let lib = plumbing(span);
        let of_number = numbers::needed_trait(name).map(|owner| {
            let inputs = (0..arity).map(|_| quote!(_: ()));
            let pick = format_ident!("warpweft_{}", owner.to_lowercase(), span = span);
            let owner = Ident::new(owner, span);
            let number = quote_spanned!(span=> #method.found().#pick().#test);
            quote_spanned! {span=>
                {
                    trait DeviceCodeWouldCallItsOwn {
                        fn #name(&self #(, #inputs)*) -> #lib::lookup::TooLate { loop {} }
                    }
                    impl<T> DeviceCodeWouldCallItsOwn for T {}
                    (#probe).taken_by_value(#number);
                }
                { use #lib::lookup::#owner as _; let _ = #number; }
            }
        });
        let receivers = |kind, count| {
            Vec::from_iter((0..count).map(|at| format_ident!("__{kind}{at}", span = span)))
        };
        // rustc's work for an expression grows with its type, so the receivers are taken apart
        // once.
        let tests = if is_on_number {
            quote_spanned! {span=>
                use #module::DeviceCodeWouldBorrowInstead;
                let (__value, __borrowed) = #method.tried_directly();
                (__value.#test, __borrowed.#test)
            }
        } else {
            let steps = receivers("step", STEPS);
            let borrows = receivers("borrow", BORROWS);
            quote_spanned! {span=>
                let #lib::lookup::Tried {
                    steps: (#(#steps),*), borrows: (#(#borrows),*), value: __value, borrowed: __borrowed
                } = #method.tried();
                (
                    { use #module::DeviceCodeWouldLookFurther; (#(#steps.#test),*) },
                    {
                        use #module::DeviceCodeWouldBorrowInstead;
                        (#(#borrows.#test,)* __value.warpweft_sized().#test, __borrowed.#test)
                    },
                )
            }
        };
        quote_spanned!(span=> (match (#probe).method(#twin, #receiver, #untested, #call) {
            #method => { #of_number #method.get({ #tests }) }
        }))
    }

    /// The statements that the tests rely on. `pointers` are the slots of the generic types that
    /// have `Deref`.
    pub fn declarations(&self, pointers: &[TokenStream]) -> TokenStream {
        let lib = plumbing(Span::call_site());
        let pointers = pointers.iter().fold(quote!(()), |rest, slot| quote!((#slot, #rest)));
        let declare = |(set, methods): (usize, &Vec<Method>)| {
            let (module, untested) = names(set);
            let by_value =
                methods.iter().map(|method| decoy(&method.name, quote!(self), method.arity));
            let by_value = Vec::from_iter(by_value);
            let with_steps = methods.iter().filter(|method| method.has_steps);
            let by_borrow =
                with_steps.map(|method| decoy(&method.name, quote!(&mut self), method.arity));
            quote! {
                mod #module {
                    pub struct Untested;
                    impl Untested { #(pub #by_value)* }
                    pub trait DeviceCodeWouldBorrowInstead: ::core::marker::Sized { #(#by_value)* }
                    impl<T> DeviceCodeWouldBorrowInstead for T {}
                    pub trait DeviceCodeWouldLookFurther { #(#by_borrow)* }
                    impl<T> DeviceCodeWouldLookFurther for T {}
                }
                let #untested = (#lib::slot::<#module::Untested>(), #pointers);
            }
        };
        self.0.iter().enumerate().map(declare).collect()
    }
}
