//! `#[cfg]`, `#[cfg_attr]`, `cfg_select!` and `cfg_if!`, once rustc has said which predicates hold.

use proc_macro2::{Delimiter, TokenStream};
use syn::{
    Arm, Attribute, Expr, Field, FieldPat, FieldValue, FnArg, GenericParam, ImplItem, Item, Meta,
    Pat, Stmt, TraitItem, Variant, punctuated::Punctuated,
};

use super::{
    matcher::fragment_length,
    questions::Questions,
    tokens::{self, Kind, Reader, Token},
};

/// Syntax that a `#[cfg]` can remove.
pub trait Conditional {
    /// Its attributes, unless it is syntax that syn keeps as tokens.
    fn attributes(&mut self) -> Option<&mut Vec<Attribute>>;
}

macro_rules! conditional {
    ($($ty:ident $(($($variant:ident)*))?),*) => {
        $(impl Conditional for $ty {
            fn attributes(&mut self) -> Option<&mut Vec<Attribute>> {
                conditional!(@of self $($($variant)*)?)
            }
        })*
    };
    (@of $node:ident) => { Some(&mut $node.attrs) };
    (@of $node:ident $($variant:ident)+) => {{
        $(if let Self::$variant(inner) = $node { return Some(&mut inner.attrs); })+
        None
    }};
}

conditional! {
    Arm, Field, FieldPat, FieldValue, Variant,
    FnArg(Receiver Typed),
    GenericParam(Lifetime Type Const),
    ImplItem(Const Fn Type Macro),
    TraitItem(Const Fn Type Macro),
    Item(Const Enum ExternCrate Fn ForeignMod Impl Macro Mod Static Struct Trait Type Union Use),
    Pat(Ident Paren Reference Slice Struct Tuple TupleStruct Type Wild),
    Expr(Array Assign Async Await Binary Block Break Call Cast Closure Const Continue Field ForLoop
        Group If Index Lit Loop Macro Match MethodCall Paren Path Range RawAddr Reference Repeat
        Return Struct Try Tuple Unary Unsafe While)
}

impl Conditional for Stmt {
    fn attributes(&mut self) -> Option<&mut Vec<Attribute>> {
        match self {
            Stmt::Local(local) => Some(&mut local.attrs),
            Stmt::Item(item) => item.attributes(),
            Stmt::Macro(call) => Some(&mut call.attrs),
            Stmt::Expr(expr, _) => leftmost(expr).attributes(),
        }
    }
}

/// The attributes of `item`, unless syn keeps it as tokens.
pub fn attributes_of(item: &mut Item) -> Option<&mut Vec<Attribute>> {
    item.attributes()
}

/// The operand that syn gives the attributes of a statement to.
fn leftmost(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::Assign(syn::ExprAssign { left, .. })
        | Expr::Binary(syn::ExprBinary { left, .. })
        | Expr::Cast(syn::ExprCast { expr: left, .. }) => leftmost(left),
        other => other,
    }
}

pub fn is_condition(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg") || attribute.path().is_ident("cfg_attr")
}

impl Questions<'_> {
    /// Applies the conditions on `node`, and tells whether it stays.
    pub fn keeps(&mut self, node: &mut impl Conditional) -> bool {
        node.attributes().is_none_or(|attributes| self.apply(attributes))
    }

    /// Removes from `list` what its conditions leave out.
    pub fn retain<T: Conditional, P: Default>(&mut self, list: &mut Punctuated<T, P>) {
        let has_conditions =
            |node: &mut T| node.attributes().is_some_and(|all| all.iter().any(is_condition));
        if !list.iter_mut().any(has_conditions) {
            return;
        }
        for mut node in std::mem::take(list) {
            if self.keeps(&mut node) {
                list.push_value(node);
                list.push_punct(P::default());
            }
        }
    }

    /// Replaces each `cfg_attr` with what it gives, and removes each `cfg`. Tells whether all hold.
    pub fn apply(&mut self, attributes: &mut Vec<Attribute>) -> bool {
        while let Some(position) = attributes.iter().position(is_condition) {
            let attribute = attributes.remove(position);
            let written = attribute.meta.require_list().map(|list| list.tokens.clone());
            let written = tokens::read(written.unwrap_or_default());
            let end = written.iter().position(|token| token.is(",")).unwrap_or(written.len());
            let holds = self.holds(&written[..end]);
            if attribute.path().is_ident("cfg") && !holds {
                return false;
            }
            let given = written[end..]
                .split(|token| token.is(","))
                .filter(|meta| holds && !meta.is_empty());
            let given = given.map(|meta| tokens::write(meta, Reader::Attribute));
            let given = given.map(|meta| Attribute { meta: parse_meta(meta), ..attribute.clone() });
            attributes.splice(position..position, Vec::from_iter(given));
        }
        true
    }

    /// What a call of `cfg_select!` with these `arms` expands to.
    pub fn select(&mut self, mut arms: &[Token]) -> Option<Vec<Token>> {
        loop {
            let arrow = arms.iter().position(|token| token.is("=>"))?;
            let predicate = &arms[..arrow];
            let rest = &arms[arrow + 1..];
            let (body, length) = match rest.first()?.inside(Delimiter::Brace) {
                Some(inner) => (&inner[..], 1),
                None => {
                    let length = fragment_length(Kind::Expr, rest).ok()?;
                    (&rest[..length], length)
                }
            };
            if matches!(predicate, [only] if only.is("_")) || self.holds(predicate) {
                return Some(body.to_vec());
            }
            let has_comma = rest.get(length).is_some_and(|token| token.is(","));
            arms = &rest[length + usize::from(has_comma)..];
        }
    }

    /// What a call of the `cfg-if` crate's macro with these `branches` expands to.
    pub fn branch(&mut self, branches: &[Token]) -> Option<Vec<Token>> {
        for branch in branches.split(|token| token.is("else")) {
            if let [_, _, attribute, _] = branch {
                let condition = attribute.inside(Delimiter::Bracket)?;
                if !self.holds(condition.get(1)?.inside(Delimiter::Parenthesis)?) {
                    continue;
                }
            }
            return Some(branch.last()?.inside(Delimiter::Brace)?.to_vec());
        }
        Some(Vec::new())
    }
}

/// An attribute's contents. Those that do not parse go in an `allow`, for rustc to report.
fn parse_meta(tokens: TokenStream) -> Meta {
    syn::parse2(tokens.clone()).unwrap_or_else(|_| syn::parse_quote!(allow(#tokens)))
}
