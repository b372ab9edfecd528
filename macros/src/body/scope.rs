//! The names that are in scope at a point in a body.

use std::collections::HashMap;

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::ext::IdentExt;

/// A name that is in scope.
pub struct Binding {
    pub name: Ident,
    /// Otherwise it is an item, which hides any variable of that name.
    pub is_variable: bool,
}

/// A stack of bindings, with the innermost last.
#[derive(Default)]
pub struct Scope {
    bindings: Vec<Binding>,
    /// The positions of the bindings with each spelling.
    positions: HashMap<String, Vec<usize>>,
    /// The positions of those that a `let` binds to a closure expression, in order.
    closures: Vec<usize>,
    /// The positions of those that are sure to be numbers, in order.
    numbers: Vec<usize>,
}

fn spelling(name: &Ident) -> String {
    name.unraw().to_string()
}

/// What tells apart two variables of one name, when a macro wrote one of them. Only a span's debug
/// text has it. Were that to change, one variable would count as two, which is harmless.
pub fn hygiene(name: &Ident) -> String {
    format!("{:?}", name.span()).split(" bytes").next().unwrap_or_default().to_owned()
}

impl Scope {
    pub fn len(&self) -> usize {
        self.bindings.len()
    }

    pub fn push(&mut self, binding: Binding) {
        self.positions.entry(spelling(&binding.name)).or_default().push(self.bindings.len());
        self.bindings.push(binding);
    }

    /// Notes that the last binding is of a closure expression.
    pub fn note_closure(&mut self) {
        self.closures.push(self.bindings.len() - 1);
    }

    /// Notes that the last binding is of a number.
    pub fn note_number(&mut self) {
        self.numbers.push(self.bindings.len() - 1);
    }

    /// Whether `name` is sure to mean a variable that is bound to a closure expression.
    pub fn is_closure(&self, name: &Ident) -> bool {
        self.is_among(&self.closures, name)
    }

    /// Whether `name` is sure to mean a variable that is a number.
    pub fn is_number(&self, name: &Ident) -> bool {
        self.is_among(&self.numbers, name)
    }

    fn is_among(&self, positions: &[usize], name: &Ident) -> bool {
        self.find(name).is_some_and(|(position, binding)| {
            positions.binary_search(&position).is_ok() && hygiene(&binding.name) == hygiene(name)
        })
    }

    /// Forgets all but the first `len` bindings.
    pub fn truncate(&mut self, len: usize) {
        self.closures.truncate(self.closures.partition_point(|&position| position < len));
        self.numbers.truncate(self.numbers.partition_point(|&position| position < len));
        for binding in self.bindings.drain(len..) {
            self.positions.entry(spelling(&binding.name)).or_default().pop();
        }
    }

    /// The innermost binding that is spelt as `name`, and its position.
    pub fn find(&self, name: &Ident) -> Option<(usize, &Binding)> {
        let position = *self.positions.get(&spelling(name))?.last()?;
        Some((position, &self.bindings[position]))
    }

    /// The names of the bindings from position `start` on.
    pub fn names_from(&self, start: usize) -> Vec<Ident> {
        self.bindings[start..].iter().map(|binding| binding.name.clone()).collect()
    }

    /// One `let` in place of the `statements` that made the bindings from position `start` on.
    ///
    /// Each `let` opens a scope in the debug information, and LLVM overflows its stack at a depth
    /// of about 2,500.
    pub fn as_one_let(&self, start: usize, statements: TokenStream) -> TokenStream {
        let mut hygienes = HashMap::new();
        let mut names = Vec::new();
        for Binding { name, .. } in &self.bindings[start..] {
            match hygienes.insert(spelling(name), hygiene(name)) {
                None => names.push(name),
                Some(earlier) if earlier == hygiene(name) => {}
                // Only rustc knows whether these can be in one pattern.
                Some(_) => return statements,
            }
        }
        quote!(let (#(#names @ _,)*) = { #statements (#(#names,)*) };)
    }
}
