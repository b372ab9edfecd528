//! Gives variables and labels the meaning that they would have if rustc had expanded their macros.
//!
//! A name means the innermost binding that has its spelling and its marks. If the macro that wrote
//! it is defined inside the function, it also sees the bindings before that definition, as a name
//! without its last mark would. Any other name is an item's.
//!
//! Once the marks are gone, a name would mean the innermost binding of its spelling. So each
//! binding that a name has to look past gets a spelling of its own. The rest keep theirs.

use std::collections::{HashMap, HashSet};

use proc_macro2::Ident;
use syn::{
    Block, Expr, Item, Label, Lifetime, Macro, Pat, Signature, Stmt, parse_quote,
    visit_mut::{self, VisitMut},
};

use super::{
    marks::{self, Mark, Unmark},
    standard::{self, Arguments, Standard},
    tokens::{self, Reader, Token},
};
use crate::{body::hygiene, names::is_capitalized, tidy};

/// Renames what needs it in `item`, and removes its marks. `origins` has the definition that each
/// expansion is of.
pub fn resolve(item: &mut Item, origins: &HashMap<Mark, Mark>) {
    tidy::group_expressions(item);
    let mut resolver = Resolver::new(origins, HashSet::new());
    // A binding may have been used before it turns out to need a new name, hence two passes.
    resolver.visit_item_mut(item);
    if !resolver.renamed.is_empty() {
        Resolver::new(origins, resolver.renamed).visit_item_mut(item);
    }
    Unmark.visit_item_mut(item);
}

#[derive(Clone)]
struct Binding {
    /// How many bindings come before it in the item.
    id: usize,
    /// Its spelling, with no `r#`. A label's starts with `'`.
    name: String,
    /// An item has none, and any name of its spelling can mean it.
    marks: Option<Vec<Mark>>,
    /// What tells it from a binding of another macro's, which rustc has expanded.
    context: String,
}

struct Resolver<'a> {
    origins: &'a HashMap<Mark, Mark>,
    /// The bindings in scope, with the innermost last.
    scope: Vec<Binding>,
    /// The positions there of the bindings with each spelling.
    positions: HashMap<String, Vec<usize>>,
    /// How many bindings were in scope at the definition of each local macro.
    definitions: HashMap<Mark, usize>,
    count: usize,
    renamed: HashSet<usize>,
    is_second_pass: bool,
    /// The spellings of this function's renamed bindings that might really be constants.
    doubtful: Vec<Ident>,
}

fn split(name: &Ident, prefix: &str) -> (String, Vec<Mark>) {
    let text = name.to_string();
    let (spelling, marks) = marks::split(&text);
    (format!("{prefix}{}", spelling.trim_start_matches("r#")), marks)
}

impl<'a> Resolver<'a> {
    fn new(origins: &'a HashMap<Mark, Mark>, renamed: HashSet<usize>) -> Self {
        Self {
            origins,
            scope: Vec::new(),
            positions: HashMap::new(),
            definitions: HashMap::new(),
            count: 0,
            is_second_pass: !renamed.is_empty(),
            renamed,
            doubtful: Vec::new(),
        }
    }

    fn new_binding(&mut self, name: &Ident, prefix: &str) -> Binding {
        let (spelling, marks) = split(name, prefix);
        self.count += 1;
        Binding { id: self.count, name: spelling, marks: Some(marks), context: hygiene(name) }
    }

    fn push(&mut self, binding: Binding) {
        self.positions.entry(binding.name.clone()).or_default().push(self.scope.len());
        self.scope.push(binding);
    }

    /// Runs `visit`, and forgets the bindings that it makes.
    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let outside = self.scope.len();
        visit(self);
        for binding in self.scope.drain(outside..) {
            self.positions.entry(binding.name).or_default().pop();
        }
    }

    /// Gives `name` the new spelling of its `binding`, if that has one. Tells whether it has.
    fn rename(&self, name: &mut Ident, binding: &Binding) -> bool {
        let is_renamed = self.is_second_pass && self.renamed.contains(&binding.id);
        if is_renamed {
            let spelling = binding.name.trim_start_matches('\'');
            *name = Ident::new(&format!("__{spelling}_{}", binding.id), name.span());
        }
        is_renamed
    }

    /// Resolves a use of `name`, and tells whether it is a variable or a label.
    fn use_name(&mut self, name: &mut Ident, prefix: &str) -> bool {
        let (spelling, mut marks) = split(name, prefix);
        let context = hygiene(name);
        let mut passed = Vec::new();
        let mut found = None;
        for &position in self.positions.get(&spelling).into_iter().flatten().rev() {
            let binding = &self.scope[position];
            let defined_at = |mark: &Mark| self.definitions.get(self.origins.get(mark)?);
            while marks.last().and_then(defined_at).is_some_and(|&defined| position < defined) {
                marks.pop();
            }
            match &binding.marks {
                Some(own) if *own != marks => passed.push(binding.id),
                // Unless a later one has its very context, rustc may still take this one.
                Some(_) if binding.context != context => {
                    found.get_or_insert((position, passed.len()));
                }
                _ => {
                    found = found
                        .filter(|_| binding.marks.is_none())
                        .or(Some((position, passed.len())));
                    break;
                }
            }
        }
        passed.truncate(found.map_or(passed.len(), |(_, passed)| passed));
        self.renamed.extend(passed);
        let variable =
            found.map(|(position, _)| &self.scope[position]).filter(|b| b.marks.is_some());
        variable.inspect(|binding| _ = self.rename(name, binding)).is_some()
    }

    /// Binds the variables of `patterns`, which may not have one name twice. Tells whether one of
    /// them is renamed.
    fn bind<'p>(
        &mut self,
        patterns: impl IntoIterator<Item = &'p mut Pat>,
        refutable: bool,
    ) -> bool {
        let mut binder =
            Binder { resolver: self, refutable, bound: Vec::new(), has_renamed: false };
        patterns.into_iter().for_each(|pattern| binder.visit_pat_mut(pattern));
        let Binder { bound, has_renamed, .. } = binder;
        bound.into_iter().for_each(|binding| self.push(binding));
        has_renamed
    }

    /// Visits a loop or block that may have a `label`.
    fn labelled(&mut self, label: &mut Option<Label>, visit: impl FnOnce(&mut Self)) {
        self.scoped(|this| {
            if let Some(label) = label {
                let binding = this.new_binding(&label.name.ident, "'");
                // rustc warns of a label that hides another.
                let mut outer = this.positions.get(&binding.name).into_iter().flatten();
                if outer.any(|&position| this.scope[position].marks != binding.marks) {
                    this.renamed.insert(binding.id);
                }
                this.rename(&mut label.name.ident, &binding);
                this.push(binding);
            }
            visit(this);
        });
    }

    fn use_label(&mut self, label: &mut Option<Lifetime>) {
        if let Some(label) = label {
            self.use_name(&mut label.ident, "'");
        }
    }

    fn function(&mut self, signature: &mut Signature, body: &mut Block) {
        let outer = std::mem::take(&mut self.doubtful);
        self.scoped(|this| {
            let patterns = signature.inputs.iter_mut().filter_map(|input| match input {
                syn::FnArg::Typed(typed) => Some(&mut *typed.pat),
                syn::FnArg::Receiver(_) => None,
            });
            if this.bind(patterns, false) {
                tidy::forget_host_body(body);
            }
            this.visit_block_mut(body);
        });
        // With `@`, a name that is really a constant is an error, as it is with no new spelling.
        let start = usize::from(tidy::has_host_body(body));
        for name in std::mem::replace(&mut self.doubtful, outer) {
            body.stmts.insert(start, parse_quote!({ #[allow(unused)] let #name @ _ = 0u8; }));
        }
    }

    /// The arguments of a macro that we do not know, where any name may be a variable.
    fn unparsed(&mut self, tokens: &[Token]) -> Vec<Token> {
        let resolve = |(position, token): (usize, &Token)| {
            let is_member = tokens[..position].last().is_some_and(|t| t.is_any(&[".", "::", "$"]));
            let is_prefix = tokens.get(position + 1).is_some_and(|t| t.is_any(&[":", "::", "!"]));
            let mut token = token.clone();
            match &mut token {
                Token::Word(name) if !is_member && !is_prefix => _ = self.use_name(name, ""),
                Token::Lifetime(name) => _ = self.use_name(name, "'"),
                Token::Group(.., inner) | Token::Fragment(.., inner) => {
                    *inner = self.unparsed(inner).into();
                }
                _ => {}
            }
            token
        };
        tokens.iter().enumerate().map(resolve).collect()
    }

    /// The named arguments that a format string needs for the renamed variables in it.
    fn captured(&mut self, text: &syn::LitStr, given: &[String]) -> Vec<Expr> {
        let mut names = standard::captured_names(&text.value());
        names.sort();
        names.dedup();
        names.retain(|name| !given.contains(name) && name != "self");
        let argument = |name: String| {
            let key = syn::parse_str::<Ident>(&name).ok()?;
            let mut value = marks::ident(&format!("{key}{}", text.suffix()), text.span());
            let written = value.clone();
            self.use_name(&mut value, "");
            (value != written).then(|| parse_quote!(#key = #value))
        };
        names.into_iter().filter_map(argument).collect()
    }
}

/// Finds the variables of a pattern.
struct Binder<'r, 'a> {
    resolver: &'r mut Resolver<'a>,
    refutable: bool,
    bound: Vec<Binding>,
    has_renamed: bool,
}

impl VisitMut for Binder<'_, '_> {
    fn visit_pat_ident_mut(&mut self, pattern: &mut syn::PatIdent) {
        if let Some((_, inner)) = &mut pattern.subpat {
            self.visit_pat_mut(inner);
        }
        let is_plain =
            pattern.by_ref.is_none() && pattern.mutability.is_none() && pattern.subpat.is_none();
        if self.refutable && is_plain && is_capitalized(&pattern.ident) {
            return;
        }
        let mut binding = self.resolver.new_binding(&pattern.ident, "");
        let alike = || self.bound.iter().filter(|other| other.name == binding.name);
        // Each alternative binds the same variables.
        if let Some(same) = alike().find(|other| other.marks == binding.marks) {
            binding = same.clone();
        } else {
            if alike().next().is_some() {
                self.resolver.renamed.insert(binding.id);
            }
            self.bound.push(binding.clone());
        }
        let written = marks::unmarked(&pattern.ident);
        if self.resolver.rename(&mut pattern.ident, &binding) {
            self.has_renamed = true;
            if self.refutable && is_plain {
                self.resolver.doubtful.push(written);
            }
        }
    }

    /// The expressions in a pattern or a type are constants.
    fn visit_expr_mut(&mut self, _: &mut Expr) {}
}

impl VisitMut for Resolver<'_> {
    fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
        self.function(&mut function.sig, &mut function.block);
    }

    fn visit_impl_item_fn_mut(&mut self, method: &mut syn::ImplItemFn) {
        self.function(&mut method.sig, &mut method.block);
    }

    fn visit_trait_item_fn_mut(&mut self, method: &mut syn::TraitItemFn) {
        if let Some(body) = &mut method.default {
            self.function(&mut method.sig, body);
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.scoped(|this| {
            // An item is in scope from the start of its block.
            for statement in &block.stmts {
                if let Stmt::Item(
                    Item::Fn(syn::ItemFn { sig: Signature { ident, .. }, .. })
                    | Item::Const(syn::ItemConst { ident, .. })
                    | Item::Static(syn::ItemStatic { ident, .. }),
                ) = statement
                {
                    let binding = this.new_binding(ident, "");
                    this.push(Binding { marks: None, ..binding });
                }
            }
            let start = usize::from(tidy::has_host_body(block));
            block.stmts[start..].iter_mut().for_each(|statement| this.visit_stmt_mut(statement));
        });
    }

    fn visit_item_macro_mut(&mut self, item: &mut syn::ItemMacro) {
        match item.ident.as_ref().and_then(|name| split(name, "").1.pop()) {
            Some(definition) => _ = self.definitions.insert(definition, self.scope.len()),
            None => self.visit_macro_mut(&mut item.mac),
        }
    }

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        if let Some(init) = &mut local.init {
            self.visit_local_init_mut(init);
        }
        let refutable = local.init.as_ref().is_some_and(|init| init.diverge.is_some());
        self.bind([&mut local.pat], refutable);
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        self.scoped(|this| {
            this.bind([&mut arm.pat], true);
            if let Pat::Guard(guarded) = &mut arm.pat {
                this.visit_expr_mut(&mut guarded.guard);
            }
            this.visit_expr_mut(&mut arm.body);
        });
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Path(path) if path.qself.is_none() && path.path.get_ident().is_some() => {
                self.use_name(&mut path.path.segments[0].ident, "");
            }
            // Its variables last to the end of the `if`, `while` or arm.
            Expr::Let(binding) => {
                self.visit_expr_mut(&mut binding.expr);
                self.bind([&mut *binding.pat], true);
            }
            Expr::If(conditional) => {
                self.scoped(|this| {
                    this.visit_expr_mut(&mut conditional.cond);
                    this.visit_block_mut(&mut conditional.then_branch);
                });
                if let Some((_, branch)) = &mut conditional.else_branch {
                    self.visit_expr_mut(branch);
                }
            }
            Expr::Closure(closure) => self.scoped(|this| {
                this.bind(&mut closure.inputs, false);
                this.visit_expr_mut(&mut closure.body);
            }),
            Expr::ForLoop(syn::ExprForLoop { label, pat, expr, body, .. }) => {
                self.visit_expr_mut(expr);
                self.labelled(label, |this| {
                    this.bind([&mut **pat], false);
                    this.visit_block_mut(body);
                });
            }
            Expr::While(syn::ExprWhile { label, cond, body, .. }) => self.labelled(label, |this| {
                this.visit_expr_mut(cond);
                this.visit_block_mut(body);
            }),
            Expr::Loop(syn::ExprLoop { label, body, .. })
            | Expr::Block(syn::ExprBlock { label, block: body, .. }) => {
                self.labelled(label, |this| this.visit_block_mut(body));
            }
            Expr::Break(syn::ExprBreak { label, expr, .. }) => {
                self.use_label(label);
                expr.iter_mut().for_each(|value| self.visit_expr_mut(value));
            }
            Expr::Continue(jump) => self.use_label(&mut jump.label),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        let standard = Standard::of(&call.path);
        if standard == Some(Standard::Constant) {
            return;
        }
        let Some(mut arguments) = Arguments::of(call) else {
            let resolved = self.unparsed(&tokens::read(call.tokens.clone()));
            if self.is_second_pass {
                call.tokens = tokens::write(&resolved, Reader::Matcher);
            }
            return;
        };
        let leading = if let Some(Standard::Formats(leading)) = standard { leading } else { 0 };
        let mut format = None;
        let mut given = Vec::new();
        for (position, argument) in arguments.0.iter_mut().enumerate() {
            match argument {
                Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. })
                    if format.is_none() && position >= leading =>
                {
                    format = Some(text.clone());
                }
                Expr::Assign(named)
                    if format.is_some()
                        && let Expr::Path(key) = &*named.left =>
                {
                    given.push(marks::spelling(&key.path.segments[0].ident));
                    self.visit_expr_mut(&mut named.right);
                }
                _ => self.visit_expr_mut(argument),
            }
        }
        let captured = format.map(|text| self.captured(&text, &given)).unwrap_or_default();
        if self.is_second_pass {
            arguments.0.extend(captured);
            arguments.0.iter_mut().for_each(|argument| Unmark.visit_expr_mut(argument));
            call.tokens = arguments.into_tokens(call);
        }
    }
}
