//! Lets a number's own method win over a user's trait method of the same name.
//!
//! On the host it does, because it is inherent. Its twin can only be in a trait, so for the names
//! that users give their own numeric traits, the shadow spells out which twin it wants.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::{FnArg, Generics, ItemImpl, Path, parse_quote};

use crate::{
    items::{self, Mode},
    names::{companion_attributes, is_primitive, plumbing, twin_name},
    twin::{Outer, Source},
};

/// One of the library's traits of numeric twins.
struct NumericTrait {
    name: &'static str,
    /// The first letters of the primitives that it is for.
    initials: &'static [char],
    /// Its *contested* methods: those whose names users give to methods of their own traits.
    contested: &'static str,
}

const FLOATS: NumericTrait = NumericTrait {
    name: "FloatMethods",
    initials: &['f'],
    contested: "abs signum copysign min max clamp recip sqrt cbrt hypot mul_add powi powf exp exp2 \
                exp_m1 ln log log2 log10 ln_1p sin cos tan sin_cos asin acos atan atan2 sinh cosh \
                tanh asinh acosh atanh floor ceil round round_ties_even trunc fract is_nan \
                is_finite is_infinite is_normal is_subnormal is_sign_negative is_sign_positive \
                to_bits from_bits rem_euclid div_euclid to_le_bytes to_be_bytes to_ne_bytes \
                from_le_bytes from_be_bytes from_ne_bytes",
};

const WIDE_FLOATS: NumericTrait =
    NumericTrait { name: "WideFloatMethods", initials: &['f'], contested: "to_degrees to_radians" };

const INTEGERS: NumericTrait = NumericTrait {
    name: "IntegerMethods",
    initials: &['i', 'u'],
    contested: "pow abs_diff isqrt ilog2 rem_euclid div_euclid count_ones count_zeros \
                leading_zeros leading_ones trailing_zeros trailing_ones rotate_left rotate_right \
                swap_bytes reverse_bits to_le to_be from_le from_be to_le_bytes to_be_bytes \
                to_ne_bytes from_le_bytes from_be_bytes from_ne_bytes wrapping_add wrapping_sub \
                wrapping_mul wrapping_div wrapping_rem wrapping_neg wrapping_shl wrapping_shr \
                wrapping_pow checked_add checked_sub checked_mul checked_div checked_rem \
                checked_neg checked_shl checked_shr checked_pow checked_div_euclid \
                checked_rem_euclid saturating_add saturating_sub saturating_mul overflowing_add \
                overflowing_sub overflowing_mul",
};

const SIGNED_INTEGERS: NumericTrait = NumericTrait {
    name: "SignedMethods",
    initials: &['i'],
    contested: "abs wrapping_abs unsigned_abs signum is_negative is_positive",
};

const UNSIGNED_INTEGERS: NumericTrait = NumericTrait {
    name: "UnsignedMethods",
    initials: &['u'],
    contested: "div_ceil is_multiple_of next_multiple_of is_power_of_two next_power_of_two \
                carrying_add borrowing_sub carrying_mul carrying_mul_add",
};

const TRAITS: [NumericTrait; 5] =
    [FLOATS, WIDE_FLOATS, INTEGERS, SIGNED_INTEGERS, UNSIGNED_INTEGERS];

fn covers(names: &str, name: &Ident) -> bool {
    // Comparing with an `Ident` would make its text each time.
    let name = name.to_string();
    names.contains(&name) && names.split(' ').any(|covered| name == covered)
}

/// Whether `name` is a contested method of some number.
pub fn is_contested(name: &Ident) -> bool {
    TRAITS.iter().any(|numeric| covers(numeric.contested, name))
}

/// The trait through which alone some number has the method `name`, while its twin is always in
/// scope.
pub fn needed_trait(name: &Ident) -> Option<&'static str> {
    if name == "to_i64" {
        return Some("Integer");
    }
    let inherent = "min max clamp is_nan is_finite is_infinite is_normal is_subnormal is_sign_negative \
                    is_sign_positive to_bits to_le_bytes to_be_bytes to_ne_bytes signum copysign";
    let others = "to_f32 to_f64 erf erfc to_degrees to_radians";
    let is_needed =
        (covers(FLOATS.contested, name) && !covers(inherent, name)) || covers(others, name);
    is_needed.then_some("Float")
}

/// The twin of `owner::name`, if `owner` is a number and `name` a contested function of its own.
pub fn own_function(owner: &Ident, name: &Ident) -> Option<TokenStream> {
    // `f16` has most of these only through a trait.
    if !is_primitive(owner) || owner == "f16" {
        return None;
    }
    let numeric = TRAITS.iter().find(|numeric| {
        owner.to_string().starts_with(numeric.initials) && covers(numeric.contested, name)
    })?;
    let lib = plumbing(name.span());
    let trait_name = format_ident!("{}", numeric.name);
    let twin = twin_name(name);
    Some(quote!(<#owner as #lib::methods::#trait_name<#owner>>::#twin))
}

/// If `block` is one of the library's traits of numeric twins, the same twins on a `Receiver` and
/// on references.
pub fn preferred_twins(block: &ItemImpl, name: &Path, generics: &Generics) -> Option<TokenStream> {
    let NumericTrait { name: trait_name, contested: names, .. } =
        TRAITS.iter().find(|numeric| name.is_ident(numeric.name))?;
    let lib = plumbing(Span::call_site());
    let preferred = format_ident!("Preferred{trait_name}");
    let contested = Vec::from_iter(
        items::methods(block)
            .filter(|method| method.sig.receiver().is_some() && covers(names, &method.sig.ident)),
    );
    let twins = |receiver: FnArg| {
        let twin = |method: &&syn::ImplItemFn| {
            let source = Source {
                signature: &method.sig,
                body: None,
                mode: Mode::Methods,
                outer: &Outer::default(),
                neighbours: &[],
            };
            let twin = twin_name(&method.sig.ident);
            let mut signature = source.signature(&twin);
            signature.inputs[0] = receiver.clone();
            // Lookup finds the number's own method with a `T` for `self`, whatever this one takes.
            let output = source.output();
            signature.output =
                parse_quote!(-> #lib::Call<#output, impl #lib::DeviceFn, #lib::Same, T>);
            let arguments = signature.inputs.iter().map(|_| quote!(#lib::any()));
            quote!(#signature { <T as #name<T>>::#twin(#(#arguments),*) })
        };
        contested.iter().map(twin).collect::<TokenStream>()
    };
    let by_value = twins(parse_quote!(self));
    let by_borrow = twins(parse_quote!(&mut self));
    let attributes = companion_attributes(&[]);
    let parameters = &generics.params;
    let indirect = format_ident!("Indirect{trait_name}");
    // On a reference, these come after a user's method that takes it as it is, as the number's own
    // do.
    Some(quote! {
        #attributes pub trait #preferred #generics: Sized { #by_value }
        #attributes impl<#parameters> #preferred<T> for #lib::Receiver<T> where T: #lib::Native {}
        #attributes pub trait #indirect #generics { #by_borrow }
        #attributes impl<#parameters> #indirect<T> for &T where T: #lib::Native {}
        #attributes impl<#parameters> #indirect<T> for &mut T where T: #lib::Native {}
    })
}
