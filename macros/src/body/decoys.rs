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
pub struct Decoys(Vec<Vec<(Ident, usize)>>);

/// The module with a set's traits, and the slot of the type that stands in for no receiver.
fn names(set: usize) -> (Ident, Ident) {
    (format_ident!("__decoys{set}"), hidden(&format!("untested{set}")))
}

impl Decoys {
    /// The set that has `name` with `arity` arguments.
    fn add(&mut self, name: &Ident, arity: usize) -> usize {
        for (set, methods) in self.0.iter_mut().enumerate() {
            match methods.iter().find(|(known, _)| known.unraw() == name.unraw()) {
                Some((_, known)) if *known != arity => continue,
                Some(_) => {}
                None => methods.push((name.clone(), arity)),
            }
            return set;
        }
        self.0.push(vec![(name.clone(), arity)]);
        self.0.len() - 1
    }

    /// The result of `call`, which is the user's `written` call with the twin for its method.
    /// `probe` puts that in the slot `twin`. The slot `receiver` has the type that it is called on.
    pub fn tested(
        &mut self,
        probe: &Ident,
        written: &ExprMethodCall,
        twin: &Slot,
        receiver: &Slot,
        call: TokenStream,
    ) -> TokenStream {
        let name = &written.method;
        let arity = written.args.len();
        let (module, untested) = names(self.add(name, arity));
        // An error about the twin points at this.
        let method = Ident::new("__method", name.span());
        // These fit any parameters, so a method that hides the decoy gets no error about them.
        let arguments = (0..arity).map(|_| quote!(loop {}));
        let test = quote_spanned!(name.span()=> #name(#(#arguments),*));
        let of_float = numbers::needs_float_trait(name).then(|| {
            let lib = plumbing(name.span());
            let inputs = (0..arity).map(|_| quote!(_: ()));
            let float = quote_spanned!(name.span()=> #method.float.warpweft_float().#test);
            quote_spanned! {name.span()=>
                {
                    trait DeviceCodeWouldCallFloat {
                        fn #name(&self #(, #inputs)*) -> #lib::lookup::TooLate { loop {} }
                    }
                    impl<T> DeviceCodeWouldCallFloat for T {}
                    (#probe).taken_by_value(#float);
                }
                { use #lib::lookup::Float as _; let _ = #float; }
            }
        });
        let tried = quote_spanned!(name.span()=> #method.tried);
        // rustc's work for an expression grows with its type, so the tuples are taken apart once.
        let receivers =
            |count| (0..count).map(|at| format_ident!("__tried{at}", span = name.span()));
        let passed = Vec::from_iter(receivers(STEPS));
        let steps = quote_spanned!(name.span()=> {
            use #module::DeviceCodeWouldLookFurther;
            let (#(#passed),*) = #tried.steps;
            (#(#passed.#test),*)
        });
        let passed = Vec::from_iter(receivers(BORROWS));
        let borrows = quote_spanned!(name.span()=> {
            use #module::DeviceCodeWouldBorrowInstead;
            let (#(#passed),*) = #tried.borrows;
            (#(#passed.#test,)* #tried.value.warpweft_sized().#test, #tried.borrowed.#test)
        });
        quote_spanned!(name.span()=> (match (#probe).method(#twin, #receiver, #untested, #call) {
            #method => { #of_float #method.get((#steps, #borrows)) }
        }))
    }

    /// The statements that the tests rely on. `pointers` are the slots of the generic types that
    /// have `Deref`.
    pub fn declarations(&self, pointers: &[TokenStream]) -> TokenStream {
        let lib = plumbing(Span::call_site());
        let pointers = pointers.iter().fold(quote!(()), |rest, slot| quote!((#slot, #rest)));
        let declare = |(set, methods): (usize, &Vec<(Ident, usize)>)| {
            let (module, untested) = names(set);
            let by_value = methods.iter().map(|(name, arity)| decoy(name, quote!(self), *arity));
            let by_borrow =
                methods.iter().map(|(name, arity)| decoy(name, quote!(&mut self), *arity));
            quote! {
                mod #module {
                    pub trait DeviceCodeWouldBorrowInstead: ::core::marker::Sized { #(#by_value)* }
                    impl<T> DeviceCodeWouldBorrowInstead for T {}
                    pub trait DeviceCodeWouldLookFurther { #(#by_borrow)* }
                    impl<T> DeviceCodeWouldLookFurther for T {}
                }
                let #untested = (#lib::slot::<&mut dyn #module::DeviceCodeWouldLookFurther>(), #pointers);
            }
        };
        self.0.iter().enumerate().map(declare).collect()
    }
}
