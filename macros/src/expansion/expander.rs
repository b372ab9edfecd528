//! Walks an item, and replaces each call of a macro with its expansion.
//!
//! The macros that the item defines are in *textual scope*, as in rustc: from their definition to
//! the end of their block or module, or past it with `#[macro_use]`. Any other is rustc's to find.
//! It must be asked from where the call is, so a module leaves each member that needs such a macro
//! to an attribute of its own.
//!
//! Where an item is expected, a macro from elsewhere is left for rustc to expand. If that macro has
//! `#[device]`, it marks the items that it writes.

use std::{collections::HashMap, rc::Rc};

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{
    Attribute, Block, Error, Expr, ImplItem, Item, ItemMacro, ItemMod, Macro, Pat, Path, Result,
    Signature, Stmt, TraitItem, Type,
    parse::{Parse, ParseStream, Parser},
    parse_quote,
    visit::{self, Visit},
    visit_mut::{self, VisitMut},
};

use super::{
    conditions::{Conditional, is_condition},
    hygiene,
    marks::{self, Mark, Unmark, spelling},
    questions::{Answers, Questions, mark_macro},
    rules::{Call, Definition, MAX_TOKENS, current_edition},
    standard::{self, Arguments, Standard},
    tokens::{self, Reader, Token},
};
use crate::{
    host_items::{self, is_mark},
    modules::imports,
    names::{has_attribute, plumbing},
    tidy,
};

/// How deeply calls may nest. rustc's own limit is 128, unless the crate raises it.
const MAX_DEPTH: usize = 512;

/// Whether `item` may have anything to expand. Most have not, and are left as they are.
pub fn has_work(item: &Item) -> bool {
    struct Search(bool);
    impl Visit<'_> for Search {
        fn visit_attribute(&mut self, attribute: &Attribute) {
            self.0 |= is_condition(attribute);
        }

        fn visit_ident(&mut self, name: &syn::Ident) {
            self.0 |= !marks::split(&name.to_string()).1.is_empty();
        }

        fn visit_macro(&mut self, call: &Macro) {
            visit::visit_macro(self, call);
            self.0 |= Standard::of(&call.path).is_none() || may_expand(call);
        }

        fn visit_lit_str(&mut self, text: &syn::LitStr) {
            self.0 |= !text.suffix().is_empty();
        }
    }
    let mut search = Search(false);
    search.visit_item(item);
    search.0
}

/// Whether the arguments of `call` may have a further call, a condition or a mark in them.
fn may_expand(call: &Macro) -> bool {
    fn has_call(tokens: &[Token]) -> bool {
        let is_call = |three: &[Token]| match three {
            [Token::Word(_), bang, Token::Group(..)] => bang.is("!"),
            _ => false,
        };
        tokens.windows(3).any(is_call)
            || tokens.iter().any(|token| match token {
                Token::Group(.., inner) | Token::Fragment(.., inner) => has_call(inner),
                _ => token.is("#"),
            })
    }
    has_call(&tokens::read(call.tokens.clone())) || marks::are_in(&call.tokens)
}

/// Expands `item`. That is only complete if there are no questions left.
pub fn run<'a>(item: &mut Item, answers: &'a Answers) -> Questions<'a> {
    let mut expander = Expander {
        questions: Questions::new(answers),
        scope: Vec::new(),
        exported: HashMap::new(),
        fetched: HashMap::new(),
        imports: Vec::new(),
        origins: HashMap::new(),
        depth: 0,
        outermost: Span::call_site(),
        budget: MAX_TOKENS,
        is_on_host: false,
        function: None,
    };
    match item {
        Item::Mod(module) => expander.module(module),
        other => expander.unit(other),
    }
    expander.questions
}

struct Expander<'a> {
    questions: Questions<'a>,
    /// The macros in textual scope, with the latest last. One with `#[host]` has no definition.
    scope: Vec<(String, Option<Rc<Definition>>)>,
    /// Those so far that have `#[macro_export]`, and so are `crate::name`.
    exported: HashMap<String, Rc<Definition>>,
    /// Those that rustc has found, by their keys.
    fetched: HashMap<String, Rc<Definition>>,
    /// What the blocks around this point import.
    imports: Vec<(String, Path)>,
    /// The definition that each expansion is of.
    origins: HashMap<Mark, Mark>,
    depth: usize,
    outermost: Span,
    budget: usize,
    /// Whether only the host runs this code, so that rustc can expand what we do not know.
    is_on_host: bool,
    function: Option<Function>,
}

/// What has happened to the function that is being expanded.
#[derive(Default)]
struct Function {
    /// Whether rustc would refuse the body as it was written.
    host_needs_expansion: bool,
    error: Option<Error>,
}

fn parse_all<T: Parse>(input: ParseStream) -> Result<Vec<T>> {
    std::iter::from_fn(|| (!input.is_empty()).then(|| input.parse())).collect()
}

/// An expansion in the place of an expression. rustc lets it end in a semicolon.
fn parse_expression(input: ParseStream) -> Result<Expr> {
    let expr = input.parse()?;
    input.parse::<Option<syn::Token![;]>>()?;
    Ok(expr)
}

/// rustc does not lint what a macro writes as it does the source, and cannot tell that one did.
fn allow_lints() -> Attribute {
    parse_quote!(#[allow(unused_parens, unused_braces, clippy::all, clippy::pedantic)])
}

impl Expander<'_> {
    fn module(&mut self, module: &mut ItemMod) {
        self.questions.apply(&mut module.attrs);
        Unmark.visit_ident_mut(&mut module.ident);
        Unmark.visit_visibility_mut(&mut module.vis);
        let Some((_, items)) = &mut module.content else { return };
        let outside = self.scope.len();
        let was_on_host = self.is_on_host;
        self.is_on_host |= host_items::is_left(&module.attrs);
        for item in std::mem::take(items) {
            self.member(item, items);
        }
        self.is_on_host = was_on_host;
        if !has_attribute(&module.attrs, &["macro_use"]) {
            self.scope.truncate(outside);
        }
    }

    /// Appends what a module's `item` expands to.
    fn member(&mut self, mut item: Item, output: &mut Vec<Item>) {
        if !self.questions.keeps(&mut item) {
            return;
        }
        let attributes = item.attributes().map_or(&[][..], |attributes| attributes);
        let expands_itself = has_attribute(attributes, &["device", "kernel"]);
        match &mut item {
            Item::Macro(definition) if definition.ident.is_some() => {
                let is_for_device = self.define(definition).is_some();
                definition.attrs.retain(|attribute| !is_mark(attribute));
                Unmark.visit_path_mut(&mut definition.mac.path);
                definition.ident = definition.ident.as_ref().map(marks::unmarked);
                if is_for_device {
                    *definition = mark_macro(definition.clone());
                } else {
                    Unmark.visit_item_macro_mut(definition);
                }
            }
            Item::Macro(call) => {
                let on_host = call.attrs.iter().find(|attribute| is_mark(attribute)).cloned();
                let is_expanded =
                    self.expand(&call.mac, Need::IfKnown, parse_all, |this, items| {
                        for mut item in items {
                            if let Some(attributes) = Item::attributes(&mut item) {
                                attributes
                                    .splice(0..0, on_host.iter().cloned().chain([allow_lints()]));
                            }
                            this.member(item, output);
                        }
                    });
                if is_expanded.is_some() {
                    return;
                }
                // rustc warns of attributes on a call.
                call.attrs.retain(|attribute| !attribute.path().is_ident("allow"));
                Unmark.visit_item_macro_mut(call);
            }
            // Its own attribute goes on from the marks that it has.
            _ if expands_itself => {}
            Item::Mod(module) => self.module(module),
            _ => self.unit_or_later(&mut item),
        }
        output.push(item);
    }

    /// Expands a module's `item`, unless it needs a macro from elsewhere.
    fn unit_or_later(&mut self, item: &mut Item) {
        if !has_work(item) && !self.scope.iter().any(|(name, _)| is_standard(name)) {
            return;
        }
        let written = item.clone();
        self.unit(item);
        if self.questions.missing_macro.take().is_some() {
            let lib = plumbing(Span::call_site());
            *item = written;
            if let Some(attributes) = item.attributes() {
                attributes.insert(0, parse_quote!(#[#lib::member::device]));
            }
        }
    }

    /// Expands an item that is no module, and removes its marks.
    fn unit(&mut self, item: &mut Item) {
        self.visit_item_mut(item);
        if self.questions.is_empty() {
            hygiene::resolve(item, &self.origins);
        }
    }

    /// Brings a macro into scope. Gives its definition if device code may call it.
    fn define(&mut self, item: &mut ItemMacro) -> Option<Rc<Definition>> {
        let name = spelling(item.ident.as_ref()?);
        let rules = tokens::read(item.mac.tokens.clone());
        let definition = Definition::parse(&rules, current_edition()).map(Rc::new);
        let definition = definition.filter(|_| !host_items::is_left(&item.attrs));
        if let Some(definition) = &definition
            && has_attribute(&item.attrs, &["macro_export"])
        {
            self.exported.insert(name.clone(), definition.clone());
        }
        // rustc may see none of its calls.
        item.attrs.push(parse_quote!(#[allow(unused_macros)]));
        self.scope.push((name, definition.clone()));
        definition
    }

    /// The definition of the macro at `path`, if we have it.
    fn find(&mut self, path: &Path, need: Need) -> Option<Rc<Definition>> {
        let mut path = path.clone();
        Unmark.visit_path_mut(&mut path);
        if let Some(name) = path.get_ident()
            && let Some((_, definition)) = self.scope.iter().rfind(|(known, _)| name == known)
        {
            return definition.clone();
        }
        let first = &path.segments[0].ident;
        if let Some((_, imported)) = self.imports.iter().rfind(|(name, _)| first == name) {
            let rest = path.segments.iter().skip(1);
            path = parse_quote!(#imported #(::#rest)*);
        }
        if path.segments.len() == 2
            && path.segments[0].ident == "crate"
            && let Some(definition) = self.exported.get(&path.segments[1].ident.to_string())
        {
            // rustc refuses such a path to a macro that has been through an attribute.
            self.function.iter_mut().for_each(|function| function.host_needs_expansion = true);
            return Some(definition.clone());
        }
        if Standard::of(&path).is_some() || selection(&path).is_some() {
            return None;
        }
        let key = Questions::key(&path);
        if !self.fetched.contains_key(&key) {
            let Some(definition) = self.questions.definition(&key) else {
                if need == Need::Always && !self.is_on_host {
                    self.questions.missing_macro.get_or_insert((key, path));
                }
                return None;
            };
            self.fetched.insert(key.clone(), Rc::new(definition));
        }
        Some(self.fetched[&key].clone())
    }

    /// The tokens that `call` expands to, if we know its macro.
    fn transcribe(&mut self, call: &Macro, need: Need) -> Option<Result<Vec<Token>>> {
        let span = call.path.segments[call.path.segments.len() - 1].ident.span();
        // rustc expands the host's code itself, unless it has our marks or it could not.
        let is_plain = || self.exported.is_empty() && !marks::are_in(call);
        if self.is_on_host && need == Need::Always && is_plain() {
            return None;
        }
        let Some(definition) = self.find(&call.path, need) else {
            let arguments = || tokens::read(call.tokens.clone());
            return match selection(&call.path)? {
                Selection::Select => self.questions.select(&arguments()).map(Ok),
                Selection::If => self.questions.branch(&arguments()).map(Ok),
            };
        };
        if self.depth == 0 {
            self.outermost = call.path.segments[0].ident.span();
            self.budget = MAX_TOKENS;
        }
        if self.depth == MAX_DEPTH {
            self.budget = 0;
            let message = format!("device code nests calls of macros at most {MAX_DEPTH} deep");
            return Some(Err(Error::new(self.outermost, message)));
        }
        let mark = marks::fresh();
        self.origins.insert(mark, definition.id);
        let mut expansion =
            Call { mark, span, outermost: self.outermost, budget: &mut self.budget };
        Some(definition.expand(&tokens::read(call.tokens.clone()), &mut expansion))
    }

    /// What `inside` makes of the expansion of `call`, once `parse` has read that.
    ///
    /// A call that fails stays as it is, for rustc to report, and is its function's error.
    fn expand<T, R>(
        &mut self,
        call: &Macro,
        need: Need,
        parse: fn(ParseStream) -> Result<T>,
        inside: impl FnOnce(&mut Self, T) -> R,
    ) -> Option<R> {
        let tokens = self.transcribe(call, need)?;
        let parse = |tokens: Vec<Token>| {
            parse.parse2(tokens::write(&tokens, Reader::Parser)).map_err(|error| {
                let message = format!("`#[device]` cannot parse what this macro writes: {error}");
                Error::new_spanned(&call.path, message)
            })
        };
        match tokens.and_then(parse) {
            Ok(syntax) => {
                self.depth += 1;
                let result = inside(self, syntax);
                self.depth -= 1;
                Some(result)
            }
            Err(error) => {
                if let Some(function) = &mut self.function {
                    function.error.get_or_insert(error);
                }
                None
            }
        }
    }

    /// Runs `visit`, on code that only the host runs if `is_on_host`.
    fn within(&mut self, is_on_host: bool, visit: impl FnOnce(&mut Self)) {
        let was_on_host = self.is_on_host;
        self.is_on_host |= is_on_host;
        visit(self);
        self.is_on_host = was_on_host;
    }

    fn function(
        &mut self,
        attributes: &mut Vec<Attribute>,
        signature: &mut Signature,
        body: &mut Block,
    ) {
        self.questions.apply(attributes);
        self.visit_signature_mut(signature);
        if self.function.is_some() {
            return self.visit_block_mut(body);
        }
        let written = body.clone();
        let is_by_hand = !marks::are_in(quote!(#signature #body));
        let is_on_host = self.is_on_host || host_items::is_left(attributes);
        if is_by_hand && is_on_host && self.exported.is_empty() {
            return;
        }
        self.function = Some(Function::default());
        self.within(is_on_host, |this| this.visit_block_mut(body));
        let function = self.function.take().expect("it was set above");
        if let Some(error) = function.error {
            *body = written.clone();
            body.stmts.insert(0, tidy::refusal(&error));
        }
        if is_by_hand && !function.host_needs_expansion {
            tidy::keep_for_host(body, &written);
        } else {
            attributes.insert(0, allow_lints());
        }
    }

    /// Appends what `statement` expands to. `is_last` tells whether it may be its block's value.
    fn statement(&mut self, mut statement: Stmt, is_last: bool, output: &mut Vec<Stmt>) {
        if !self.questions.keeps(&mut statement) {
            return;
        }
        let (call, semicolon) = match &mut statement {
            Stmt::Item(Item::Macro(item)) if item.ident.is_some() => {
                // The mark tells `hygiene` which variables are in scope at the definition.
                let id = self.define(item).map(|definition| definition.id);
                item.ident = item
                    .ident
                    .take()
                    .map(|name| marks::marked(&name, id.unwrap_or_else(marks::fresh)));
                item.attrs.retain(|attribute| !is_mark(attribute));
                return output.push(statement);
            }
            Stmt::Expr(Expr::Verbatim(nothing), _) if nothing.is_empty() => return,
            Stmt::Macro(call) => (&call.mac, call.semi_token),
            Stmt::Expr(Expr::Macro(call), semicolon) => (&call.mac, *semicolon),
            _ => {
                self.visit_stmt_mut(&mut statement);
                return output.push(statement);
            }
        };
        let is_value = is_last && semicolon.is_none();
        let expanded = self.expand(call, Need::Always, Block::parse_within, |this, statements| {
            let start = output.len();
            this.statements(statements, is_value, output);
            if let Some(
                Stmt::Expr(_, end @ None)
                | Stmt::Macro(syn::StmtMacro { semi_token: end @ None, .. }),
            ) = output[start..].last_mut().filter(|_| !is_value)
            {
                *end = Some(semicolon.unwrap_or_default());
            }
        });
        if expanded.is_none() {
            match &mut statement {
                Stmt::Expr(Expr::Macro(call), _) => self.visit_macro_mut(&mut call.mac),
                other => self.visit_stmt_mut(other),
            }
            output.push(statement);
        }
    }

    /// Appends what `statements` expand to. `ends_block` tells whether nothing follows them.
    fn statements(&mut self, mut statements: Vec<Stmt>, ends_block: bool, output: &mut Vec<Stmt>) {
        statements.retain_mut(|statement| self.questions.keeps(statement));
        for statement in &statements {
            if let Stmt::Item(Item::Use(import)) = statement {
                let mut import = import.clone();
                Unmark.visit_item_use_mut(&mut import);
                self.imports.extend(imports(&import));
            }
        }
        let count = statements.len();
        for (position, statement) in statements.into_iter().enumerate() {
            self.statement(statement, ends_block && position + 1 == count, output);
        }
    }

    /// Expands the members of an `impl` or a trait. `as_call` tells which are calls of macros.
    ///
    /// Only an inherent `impl` `may_be_partial`, with members that we do not see. In any other,
    /// one could override a provided method for the host alone.
    fn members<T: Parse + Conditional>(
        &mut self,
        members: Vec<T>,
        may_be_partial: bool,
        as_call: fn(&T) -> Option<&Macro>,
        visit: fn(&mut Self, &mut T),
    ) -> Vec<T> {
        let mut output = Vec::new();
        for mut member in members {
            if !self.questions.keeps(&mut member) {
                continue;
            }
            let Some(call) = as_call(&member).cloned() else {
                visit(self, &mut member);
                output.push(member);
                continue;
            };
            let attributes = member.attributes().expect("a call has attributes");
            let on_host = attributes.extract_if(.., |attribute| is_mark(attribute)).last();
            let is_optional = self.is_on_host || (on_host.is_some() && may_be_partial);
            let need = if is_optional { Need::IfKnown } else { Need::Always };
            let expanded = self.expand(&call, need, parse_all::<T>, |this, mut members| {
                for attributes in members.iter_mut().filter_map(T::attributes) {
                    attributes.extend(on_host.clone());
                }
                output.extend(this.members(members, may_be_partial, as_call, visit));
            });
            if expanded.is_none() {
                output.push(member);
            }
            if expanded.is_none() && !is_optional {
                let message = "`#[device]` cannot expand this macro; write its items out";
                let error = Error::new_spanned(&call.path, message).into_compile_error();
                output.push(parse_quote!(#error));
            }
        }
        output
    }
}

/// Whether to ask rustc for a macro that the item does not define.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Always,
    /// No: rustc can expand the call in each copy, as it can in a type.
    IfKnown,
}

/// A macro that chooses among its arguments by `cfg`s.
enum Selection {
    Select,
    If,
}

fn selection(path: &Path) -> Option<Selection> {
    if standard::name(path).is_some_and(|name| name == "cfg_select") {
        return Some(Selection::Select);
    }
    path.segments.iter().all(|part| spelling(&part.ident) == "cfg_if").then_some(Selection::If)
}

fn is_standard(name: &str) -> bool {
    Standard::of(&marks::ident(name, Span::call_site()).into()).is_some()
}

/// Overrides the visit of each kind of syntax to first apply the conditions in one of its lists.
macro_rules! conditional_lists {
    ($($visit:ident $ty:ident.$list:ident)*) => {$(
        fn $visit(&mut self, node: &mut syn::$ty) {
            self.questions.retain(&mut node.$list);
            visit_mut::$visit(self, node);
        }
    )*};
}

impl VisitMut for Expander<'_> {
    conditional_lists! {
        visit_expr_array_mut ExprArray.elems
        visit_expr_call_mut ExprCall.args
        visit_expr_closure_mut ExprClosure.inputs
        visit_expr_method_call_mut ExprMethodCall.args
        visit_expr_struct_mut ExprStruct.fields
        visit_expr_tuple_mut ExprTuple.elems
        visit_fields_named_mut FieldsNamed.named
        visit_fields_unnamed_mut FieldsUnnamed.unnamed
        visit_generics_mut Generics.params
        visit_item_enum_mut ItemEnum.variants
        visit_pat_struct_mut PatStruct.fields
        visit_signature_mut Signature.inputs
    }

    /// Where nothing can be removed, only a `cfg_attr` is allowed.
    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        let mut applied = attributes.clone();
        if self.questions.apply(&mut applied) {
            *attributes = applied;
        }
    }

    fn visit_expr_match_mut(&mut self, matching: &mut syn::ExprMatch) {
        matching.arms.retain_mut(|arm| self.questions.keeps(arm));
        visit_mut::visit_expr_match_mut(self, matching);
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        let macros_outside = self.scope.len();
        let imports_outside = self.imports.len();
        let mut statements = std::mem::take(&mut block.stmts);
        statements.retain_mut(|statement| self.questions.keeps(statement));
        // rustc expands a call that ends a block as an expression, unless it has braces.
        let tail = statements.pop_if(|last| matches!(last, Stmt::Expr(Expr::Macro(_), None)));
        self.statements(statements, tail.is_none(), &mut block.stmts);
        if let Some(mut tail) = tail {
            self.visit_stmt_mut(&mut tail);
            block.stmts.push(tail);
        }
        self.scope.truncate(macros_outside);
        self.imports.truncate(imports_outside);
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        let is_constant = matches!(item, Item::Const(_) | Item::Static(_));
        let is_left = item.attributes().is_some_and(|all| host_items::is_left(all));
        let is_for_host = matches!(item, Item::Impl(block) if host_items::is_host_impl(block));
        match item {
            // Its members have a scope of their own, and those that need a macro ask for it later.
            Item::Mod(module) => {
                let function = self.function.take();
                let missing = self.questions.missing_macro.take();
                self.module(module);
                self.function = function;
                self.questions.missing_macro = missing;
            }
            _ => self.within(is_constant || is_left || is_for_host, |this| {
                visit_mut::visit_item_mut(this, item);
            }),
        }
    }

    fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
        self.function(&mut function.attrs, &mut function.sig, &mut function.block);
    }

    fn visit_impl_item_fn_mut(&mut self, method: &mut syn::ImplItemFn) {
        self.function(&mut method.attrs, &mut method.sig, &mut method.block);
    }

    fn visit_trait_item_fn_mut(&mut self, method: &mut syn::TraitItemFn) {
        match &mut method.default {
            Some(body) => self.function(&mut method.attrs, &mut method.sig, body),
            None => visit_mut::visit_trait_item_fn_mut(self, method),
        }
    }

    fn visit_item_impl_mut(&mut self, block: &mut syn::ItemImpl) {
        let members = std::mem::take(&mut block.items);
        visit_mut::visit_item_impl_mut(self, block);
        block.items = self.members(
            members,
            block.trait_.is_none(),
            |member| if let ImplItem::Macro(call) = member { Some(&call.mac) } else { None },
            |this, member| {
                let is_constant = matches!(member, ImplItem::Const(_));
                this.within(is_constant, |this| this.visit_impl_item_mut(member));
            },
        );
    }

    fn visit_item_trait_mut(&mut self, definition: &mut syn::ItemTrait) {
        let members = std::mem::take(&mut definition.items);
        visit_mut::visit_item_trait_mut(self, definition);
        definition.items = self.members(
            members,
            false,
            |member| if let TraitItem::Macro(call) = member { Some(&call.mac) } else { None },
            |this, member| {
                let is_constant = matches!(member, TraitItem::Const(_));
                this.within(is_constant, |this| this.visit_trait_item_mut(member));
            },
        );
    }

    fn visit_variant_mut(&mut self, variant: &mut syn::Variant) {
        self.within(true, |this| visit_mut::visit_variant_mut(this, variant));
    }

    fn visit_expr_const_mut(&mut self, block: &mut syn::ExprConst) {
        self.within(true, |this| visit_mut::visit_expr_const_mut(this, block));
    }

    fn visit_expr_repeat_mut(&mut self, repeat: &mut syn::ExprRepeat) {
        self.visit_expr_mut(&mut repeat.expr);
        self.within(true, |this| this.visit_expr_mut(&mut repeat.len));
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        let Expr::Macro(call) = expr else { return visit_mut::visit_expr_mut(self, expr) };
        let span = call.mac.path.segments[0].ident.span();
        let expanded = self.expand(&call.mac, Need::Always, parse_expression, |this, mut inner| {
            this.visit_expr_mut(&mut inner);
            inner
        });
        match expanded {
            Some(inner) => {
                let group_token = syn::token::Group(span);
                *expr = Expr::Group(syn::ExprGroup {
                    attrs: Vec::new(),
                    group_token,
                    expr: inner.into(),
                });
            }
            None => self.visit_macro_mut(&mut call.mac),
        }
    }

    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        let Pat::Macro(call) = pattern else { return visit_mut::visit_pat_mut(self, pattern) };
        let parse = Pat::parse_multi_with_leading_vert;
        let expanded = self.expand(&call.mac, Need::Always, parse, |this, mut inner| {
            this.visit_pat_mut(&mut inner);
            match inner {
                Pat::Or(_) | Pat::Range(_) => parse_quote!((#inner)),
                _ => inner,
            }
        });
        if let Some(expanded) = expanded {
            *pattern = expanded;
        }
    }

    fn visit_type_mut(&mut self, ty: &mut Type) {
        let Type::Macro(call) = ty else {
            self.within(true, |this| visit_mut::visit_type_mut(this, ty));
            if let Type::Group(group) = ty {
                *ty = ungrouped((*group.elem).clone());
            }
            return;
        };
        let expanded = self.expand(&call.mac, Need::IfKnown, Type::parse, |this, mut inner| {
            this.visit_type_mut(&mut inner);
            ungrouped(inner)
        });
        if let Some(expanded) = expanded {
            *ty = expanded;
        }
    }

    /// A standard macro, whose arguments are code like any other.
    fn visit_macro_mut(&mut self, call: &mut Macro) {
        let is_hidden = self.scope.iter().any(|(name, _)| is_standard(name));
        let arguments = (may_expand(call) || is_hidden).then(|| Arguments::of(call));
        let Some(mut arguments) = arguments.flatten() else { return };
        let name = standard::name(&call.path).unwrap_or_default();
        // The message shows the condition as it is written.
        if matches!(name.as_str(), "assert" | "debug_assert") && arguments.0.len() == 1 {
            let written = tokens::write(&tokens::read(call.tokens.clone()), Reader::Attribute);
            let text = format!("assertion failed: {}", shown(written));
            let text = text.replace('{', "{{").replace('}', "}}");
            let text = syn::LitStr::new(&text, call.bang_token.span);
            arguments.0.push(parse_quote!(#text));
        }
        arguments.0.iter_mut().for_each(|argument| self.visit_expr_mut(argument));
        call.tokens = arguments.into_tokens(call);
    }
}

/// A condition as `assert!` shows it.
fn shown(condition: TokenStream) -> String {
    tidy::without_unroll(condition).to_string().trim_end_matches(',').to_owned()
}

/// `ty`, in parentheses if its bounds could run on into what follows.
fn ungrouped(ty: Type) -> Type {
    match &ty {
        Type::ImplTrait(syn::TypeImplTrait { bounds, .. })
        | Type::TraitObject(syn::TypeTraitObject { bounds, .. })
            if bounds.len() > 1 =>
        {
            let tokens = ty.to_token_stream();
            parse_quote!((#tokens))
        }
        _ => ty,
    }
}
