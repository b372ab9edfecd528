//! What syntax alone shows to be a number, which then needs fewer probes.
//!
//! Most operators in device code are on numbers, and the probes of their operands and the row of
//! their trait's method are much of what rustc has to check. An alias could give a primitive's name
//! to another type. The builder refuses an operator that this has misled.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::quote;
use syn::{Expr, Lit, Pat, Result, Type, UnOp};

use super::{
    Slot, Translation, Translator, expressions::operator, literals::as_literal, paths::type_word,
};
use crate::names::{is_primitive, plumbing};

/// How far into an expression the search goes. Each operator of a chain repeats it.
const MAX_DEPTH: usize = 40;

/// The name of the primitive that `ty` is. The 16-bit floats are structs, which must be imported.
pub fn primitive(ty: &Type) -> Option<&Ident> {
    type_word(ty).filter(|name| is_primitive(name) && *name != "f16" && *name != "bf16")
}

/// Whether a number's own method of this name gives a number.
fn gives_number(method: &Ident) -> bool {
    let name = method.to_string();
    matches!(
        &*name,
        "wrapping_add"
            | "wrapping_sub"
            | "wrapping_mul"
            | "rotate_left"
            | "rotate_right"
            | "count_ones"
            | "leading_zeros"
            | "trailing_zeros"
            | "min"
            | "max"
            | "to_bits"
    )
}

impl Translator {
    /// Whether `expr` is a range whose items are sure to be numbers.
    pub(super) fn is_range_of_numbers(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Range(range) if range.start.as_ref().is_some_and(|start| self.is_number(start)))
    }

    /// Whether `expr` is sure to be a number, `bool` or `char`.
    pub(super) fn is_number(&self, expr: &Expr) -> bool {
        self.is_number_within(expr, MAX_DEPTH)
    }

    fn is_number_within(&self, expr: &Expr, depth: usize) -> bool {
        let is_number = |inner| depth > 0 && self.is_number_within(inner, depth - 1);
        match expr {
            Expr::Lit(literal) => matches!(literal.lit, Lit::Int(_) | Lit::Float(_)),
            Expr::Cast(cast) => primitive(&cast.ty).is_some(),
            Expr::Path(path) => {
                path.path.get_ident().is_some_and(|name| self.scope.is_number(name))
            }
            Expr::MethodCall(call) => gives_number(&call.method) && is_number(&call.receiver),
            Expr::Paren(inner) => is_number(&inner.expr),
            Expr::Unary(unary) => !matches!(unary.op, UnOp::Deref(_)) && is_number(&unary.expr),
            Expr::Binary(binary) => {
                operator(&binary.op).is_some_and(|(_, assigns)| !assigns)
                    && is_number(&binary.right)
                    && is_number(&binary.left)
            }
            _ => false,
        }
    }

    /// Notes that `pattern`, which has just been bound, is a variable that holds a number.
    pub(super) fn note_if_number(&mut self, pattern: &Pat, is_number: bool) {
        if is_number
            && matches!(pattern, Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none())
        {
            self.scope.note_number();
        }
    }

    /// The one row that the function has for the primitive type `name`.
    pub(super) fn primitive_row(&mut self, name: &str) -> Literal {
        if let Some((_, row)) = self.primitive_rows.iter().find(|(known, _)| known == name) {
            return row.clone();
        }
        let lib = plumbing(Span::call_site());
        let ty = Ident::new(name, Span::call_site());
        let row = self.push_row(quote!(#lib::row::of::<::core::primitive::#ty>()));
        self.primitive_rows.push((name.to_owned(), row.clone()));
        row
    }

    /// A value, and a slot with its type. An error about that points at `span`.
    pub(super) fn tapped(&mut self, expr: &Expr, span: Span) -> Result<(Translation, Slot)> {
        self.last_tap = None;
        let (shadow, calls) = self.value(expr)?;
        // A literal may have a slot already.
        if let Some(slot) = self.last_tap.take().filter(|_| as_literal(expr).is_some()) {
            return Ok(((shadow, calls), slot.at(span)));
        }
        let slot = self.slot(span);
        let p = &self.p;
        let shadow: TokenStream = quote!(#p.tap(#slot, #shadow));
        Ok(((shadow, calls), slot))
    }
}
