//! The standard library's macros. Their definitions are out of reach, so they are known by name.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{
    Expr, Macro, Pat, Path, Token,
    parse::{ParseStream, Parser},
    parse_quote,
    punctuated::Punctuated,
    visit_mut::VisitMut,
};

use super::{
    marks::Unmark,
    tokens::{self, Reader},
};

use crate::bounds;

/// What a standard macro is to device code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standard {
    /// It takes this many expressions, and then a format string and its arguments.
    Formats(usize),
    /// `matches!`.
    Matches,
    /// It takes one place, and gives its address.
    Address,
    /// It gives a constant.
    Constant,
    /// `vec!` and `format!`.
    Allocates,
    /// Any other.
    HostOnly,
}

/// The name of the standard macro that `path` may be.
pub fn name(path: &Path) -> Option<String> {
    let mut path = path.clone();
    Unmark.visit_path_mut(&mut path);
    let first = &path.segments.first()?.ident;
    let is_rooted = ["std", "core", "alloc", "ptr", "mem"].iter().any(|root| first == root);
    let is_standard = is_rooted || path.segments.len() == 1 || bounds::is_reexported(&path, 2);
    Some(path.segments.last().filter(|_| is_standard)?.ident.to_string())
}

impl Standard {
    pub fn of(path: &Path) -> Option<Self> {
        Some(match name(path)?.as_str() {
            "panic" | "unreachable" | "unimplemented" | "todo" | "print" | "println" => {
                Self::Formats(0)
            }
            "assert" | "debug_assert" => Self::Formats(1),
            "assert_eq" | "assert_ne" | "debug_assert_eq" | "debug_assert_ne" => Self::Formats(2),
            "matches" => Self::Matches,
            "addr_of" | "addr_of_mut" => Self::Address,
            "cfg" | "line" | "column" | "file" | "module_path" | "stringify" | "concat" | "env"
            | "option_env" | "include_bytes" | "include_str" | "offset_of" => Self::Constant,
            "vec" | "format" => Self::Allocates,
            "write"
            | "writeln"
            | "eprint"
            | "eprintln"
            | "dbg"
            | "format_args"
            | "include"
            | "thread_local"
            | "compile_error"
            | "asm"
            | "is_x86_feature_detected" => Self::HostOnly,
            _ => return None,
        })
    }
}

/// The arguments of a standard macro, as expressions. Those of `matches!` are one `match`.
pub struct Arguments(pub Vec<Expr>);

impl Arguments {
    /// The arguments of `call`, if they are code that runs, and they parse.
    pub fn of(call: &Macro) -> Option<Self> {
        let parse = match Standard::of(&call.path)? {
            Standard::Constant => return None,
            Standard::Matches => |input: ParseStream| Ok(vec![parse_as_match(input)?]),
            _ => |input: ParseStream| {
                Ok(Vec::from_iter(Punctuated::<Expr, Token![,]>::parse_terminated(input)?))
            },
        };
        let tokens = tokens::write(&tokens::read(call.tokens.clone()), Reader::Parser);
        parse.parse2(tokens).ok().map(Self)
    }

    /// The tokens that pass them to `call`.
    pub fn into_tokens(self, call: &Macro) -> TokenStream {
        match &self.0[..] {
            [Expr::Match(matching)] if Standard::of(&call.path) == Some(Standard::Matches) => {
                let subject = &matching.expr;
                let pattern = &matching.arms[0].pat;
                quote!(#subject, #pattern)
            }
            arguments => quote!(#(#arguments),*),
        }
    }
}

fn parse_as_match(input: ParseStream) -> syn::Result<Expr> {
    let subject: Expr = input.parse()?;
    input.parse::<Token![,]>()?;
    let pattern = Pat::parse_multi_with_leading_vert(input)?;
    let keyword: Option<Token![if]> = input.parse()?;
    let guard = keyword.map(|_| input.parse::<Expr>()).transpose()?;
    input.parse::<Option<Token![,]>>()?;
    let mut matching: syn::ExprMatch = parse_quote!(match () { #pattern #keyword #guard => true });
    *matching.expr = subject;
    Ok(Expr::Match(matching))
}

/// The names that a format string mentions, as in `{name}` and `{:name$}`.
pub fn captured_names(text: &str) -> Vec<String> {
    let is_part = |c: char| c == '_' || c.is_alphanumeric();
    let text = text.replace("{{", "");
    let placeholders = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let names = placeholders.flat_map(|placeholder| {
        let (argument, format) = placeholder.split_once(':').unwrap_or((placeholder, ""));
        let counts = format.split_inclusive('$').filter_map(|before| before.strip_suffix('$'));
        let counts = counts.filter_map(|before| before.rsplit(|c| !is_part(c)).next());
        [argument.trim()].into_iter().chain(counts.map(|count| count.trim_start_matches('0')))
    });
    names
        .filter(|name| name.starts_with(|c: char| is_part(c) && !c.is_ascii_digit()))
        .map(str::to_owned)
        .collect()
}
