//! The *marks* that say which expansions wrote a name.
//!
//! rustc keeps them in a token's span, and a procedural macro cannot make new ones. So ours are
//! suffixes, which syn carries along: `x` from expansion 7 is `x__warpweft_7`. If that expansion
//! defined a macro, and expansion 9 of that one wrote it, it is `x__warpweft_7__warpweft_9`. A
//! format string can name variables, and so has marks too.

use std::sync::atomic::{AtomicUsize, Ordering};

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::ToTokens;
use syn::{
    Item, LitStr,
    visit_mut::{self, VisitMut},
};

use super::tokens::{self, Reader};
use crate::tidy;

const MARK: &str = "__warpweft_";

pub type Mark = usize;

/// A mark that no name has yet, even in an item that an earlier attribute left to this one.
pub fn fresh() -> Mark {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    COUNT.fetch_add(1, Ordering::Relaxed)
}

/// A token's text less its marks, and those marks, with the latest last.
pub fn split(mut text: &str) -> (&str, Vec<Mark>) {
    let mut marks = Vec::new();
    while let Some((before, suffix)) = text.rsplit_once(MARK)
        && let Ok(mark) = suffix.parse()
    {
        marks.insert(0, mark);
        text = before;
    }
    (text, marks)
}

/// `name` as it was written.
pub fn spelling(name: &Ident) -> String {
    let mut text = name.to_string();
    text.truncate(split(&text).0.len());
    text
}

/// The identifier with this `text`, which may start with `r#`.
pub fn ident(text: &str, span: Span) -> Ident {
    text.strip_prefix("r#").map_or_else(|| Ident::new(text, span), |raw| Ident::new_raw(raw, span))
}

pub fn marked(name: &Ident, mark: Mark) -> Ident {
    ident(&format!("{name}{MARK}{mark}"), name.span())
}

pub fn unmarked(name: &Ident) -> Ident {
    let text = name.to_string();
    match split(&text) {
        (_, marks) if marks.is_empty() => name.clone(),
        (text, _) => ident(text, name.span()),
    }
}

fn literal(text: &str, span: Span) -> Literal {
    let mut literal: Literal = text.parse().expect("a string may have any suffix");
    literal.set_span(span);
    literal
}

/// `written` with the mark, if it may be a format string that names a variable.
pub fn marked_literal(written: &Literal, mark: Mark) -> Literal {
    let text = written.to_string();
    if text.starts_with(['"', 'r']) && text.contains('{') {
        return literal(&format!("{text}{MARK}{mark}"), written.span());
    }
    written.clone()
}

pub fn unmarked_literal(written: &Literal) -> Literal {
    match split(&written.to_string()) {
        (_, marks) if marks.is_empty() => written.clone(),
        (text, _) => literal(text, written.span()),
    }
}

/// Whether `syntax` may have a mark or a labelled fragment in it.
pub fn are_in(syntax: impl ToTokens) -> bool {
    syntax.into_token_stream().to_string().contains(MARK)
}

/// Labels the fragments that rustc gave us in macros' arguments. It would drop their invisible
/// delimiters on a round trip.
pub fn label_fragments(item: &mut Item) {
    struct Label;
    impl VisitMut for Label {
        fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
            if tidy::has_invisible_group(call.tokens.clone()) {
                call.tokens = tokens::write(&tokens::read(call.tokens.clone()), Reader::Matcher);
            }
        }
    }
    Label.visit_item_mut(item);
    tidy::group_expressions(item);
}

/// Removes all marks and labels.
pub struct Unmark;

impl VisitMut for Unmark {
    fn visit_ident_mut(&mut self, name: &mut Ident) {
        *name = unmarked(name);
    }

    fn visit_lit_str_mut(&mut self, text: &mut LitStr) {
        if !text.suffix().is_empty()
            && let syn::Lit::Str(plain) = syn::Lit::new(unmarked_literal(&text.token()))
        {
            *text = plain;
        }
    }

    fn visit_token_stream_mut(&mut self, stream: &mut TokenStream) {
        if are_in(&*stream) {
            *stream = tokens::write(&tokens::read(stream.clone()), Reader::Compiler);
        }
    }

    /// syn tells `S { x }` from `S { x: y }` by the colon alone.
    fn visit_field_value_mut(&mut self, field: &mut syn::FieldValue) {
        visit_mut::visit_field_value_mut(self, field);
        if let (syn::Member::Named(member), syn::Expr::Path(value)) = (&field.member, &field.expr)
            && !value.path.is_ident(member)
        {
            field.colon_token.get_or_insert_default();
        }
    }

    fn visit_field_pat_mut(&mut self, field: &mut syn::FieldPat) {
        visit_mut::visit_field_pat_mut(self, field);
        if let (syn::Member::Named(member), syn::Pat::Ident(binding)) = (&field.member, &*field.pat)
            && *member != binding.ident
        {
            field.colon_token.get_or_insert_default();
        }
    }
}
