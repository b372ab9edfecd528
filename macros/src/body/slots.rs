//! The variables that carry types from the shadow to the table.
//!
//! A function has thousands of them, and the obvious `let slot = slot();` does not scale. Until the
//! shadow has given such a slot its type, rustc has a pending obligation for it, and it goes
//! through all of those at every call. And each `let` opens a scope in the debug information, where
//! LLVM overflows its stack at a depth of about 2,500.
//!
//! So only the first few hundred are made before the shadow, which is the least code. Of the rest,
//! a `let` declares many, as pairs `(_, ())`, which are `Sized` whatever their first field is, and
//! leave nothing pending. They are only initialised after the shadow. That is in time,
//! since the shadow is dead code.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};

use crate::names::plumbing;

/// rustc's check of a pattern takes time and memory that are quadratic in its width.
const SLOTS_IN_LET: usize = 128;

/// How many slots are made before the shadow.
const EARLY_SLOTS: usize = 256;

/// The most slots that one of the library's `new_slots` makes.
const SLOTS_IN_CALL: usize = 8;

/// As tokens, an expression for the slot.
#[derive(Clone)]
pub struct Slot {
    name: Ident,
    is_early: bool,
    /// Whether its type can have bounds that do not hold, as a twin's can.
    pub(super) has_bounds: bool,
}

impl Slot {
    /// The slot with this number. An error about what it holds points at `span`.
    pub(super) fn new(number: usize, span: Span) -> Self {
        Self {
            name: Ident::new(&format!("__slot{number}"), span),
            is_early: number < EARLY_SLOTS,
            has_bounds: false,
        }
    }

    /// This slot, for a use whose errors point at `span`.
    pub(super) fn at(mut self, span: Span) -> Self {
        self.name.set_span(span.resolved_at(self.name.span()));
        self
    }

    pub(super) fn span(&self) -> Span {
        self.name.span()
    }

    /// The statements that go before the shadow. rustc reports an unmet bound once for each span,
    /// so a slot that can have one is made with the span of its use.
    pub fn declare(slots: &[Self]) -> TokenStream {
        let lib = plumbing(Span::call_site());
        let make = |slots: &[&Self]| {
            let maker = format_ident!("of{}", slots.len());
            quote!(let (#(#slots,)*) = #lib::new_slots::#maker();)
        };
        let declare = |slots: &[Self]| {
            let names = slots.iter().map(|slot| &slot.name);
            quote!(let (#(#names @ (_, ()),)*);)
        };
        let (early, late) = slots.split_at(slots.len().min(EARLY_SLOTS));
        let (bounded, plain): (Vec<_>, Vec<_>) = early.iter().partition(|slot| slot.has_bounds);
        let alone = bounded.into_iter().map(|slot| {
            let lib = plumbing(slot.span());
            quote_spanned!(slot.span()=> let #slot = #lib::slot();)
        });
        alone
            .chain(plain.chunks(SLOTS_IN_CALL).map(make))
            .chain(late.chunks(SLOTS_IN_LET).map(declare))
            .collect()
    }

    /// The statement that goes after it, if it needs one.
    pub fn initialize(&self) -> Option<TokenStream> {
        let name = &self.name;
        (!self.is_early).then(|| {
            let lib = plumbing(name.span());
            quote_spanned!(name.span()=> #name = (#lib::slot(), ());)
        })
    }
}

impl ToTokens for Slot {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let name = &self.name;
        if self.is_early {
            return name.to_tokens(tokens);
        }
        let mut first = proc_macro2::Literal::usize_unsuffixed(0);
        first.set_span(name.span());
        tokens.extend(quote_spanned!(name.span()=> #name.#first));
    }
}
