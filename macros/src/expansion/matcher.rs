//! Matches the arguments of a call against a macro's rules.
//!
//! rustc follows every way through a matcher at once. It commits to a fragment by one token of
//! lookahead, and a fragment that then fails to parse is an error, as is any ambiguity. We follow
//! the same ways with the same lookahead, so a call that rustc accepts takes the same arm here. The
//! Rust Reference has the rules under "Macros By Example", and the lookahead is that of rustc's
//! `nonterminal_may_begin_with`.

use std::collections::HashMap;

use proc_macro2::{Delimiter, Span, TokenStream};
use syn::{
    Error, Result,
    parse::{ParseStream, Parser},
};

use super::{
    marks::{self, spelling},
    rules::{Node, Repetition, Rule},
    tokens::{self, Kind, Reader, Token, is_keyword},
};

/// What a variable matched, in one iteration of the repetitions around some part of a matcher.
#[derive(Clone)]
pub enum Capture {
    Token(Token),
    /// It is inside a further repetition, which had this many iterations.
    Count(usize),
}

/// Each capture, by its variable and those iterations.
pub struct Captures(HashMap<String, HashMap<Vec<usize>, Capture>>);

impl Captures {
    /// The capture of `name` at `indices`. A variable that repeats less deeply ignores the last.
    pub fn get(&self, name: &str, indices: &[usize]) -> Option<&Capture> {
        let captures = self.0.get(name)?;
        (0..=indices.len()).rev().find_map(|depth| captures.get(&indices[..depth]))
    }
}

/// The position of the first of `rules` that `arguments` match, and its captures.
pub fn choose(rules: &[Rule], arguments: &[Token], span: Span) -> Result<(usize, Captures)> {
    let mut matching = Matching::default();
    let chosen = matching.first_match(rules, arguments)?;
    if !matching.has_guessed {
        return chosen.ok_or_else(|| Error::new(span, "no rule of this macro matches this call"));
    }
    let other =
        Matching { prefers_types: true, ..Matching::default() }.first_match(rules, arguments);
    match (chosen, other.unwrap_or_default()) {
        (Some((first, _)), Some((second, _))) if first != second => Err(Error::new(
            span,
            "`#[device]` cannot tell whether the macro around it passed a type or an expression to \
             this one; pass it as a `tt` or an `ident`",
        )),
        (Some(chosen), _) | (_, Some(chosen)) => Ok(chosen),
        (None, None) => Err(Error::new(span, "no rule of this macro matches this call")),
    }
}

/// One way through a matcher, as far as it has come.
#[derive(Clone, Copy)]
struct Thread {
    /// How many tokens of the current group it has matched.
    position: usize,
    /// Its latest capture in the log.
    last: Option<usize>,
}

struct Logged {
    previous: Option<usize>,
    name: String,
    indices: Vec<usize>,
    capture: Capture,
}

#[derive(Default)]
struct Matching {
    /// The captures of all threads. Each is linked to its thread's previous one.
    log: Vec<Logged>,
    /// The iteration of each repetition around the current node.
    indices: Vec<usize>,
    /// What to take a fragment of unknown kind for, if it is both a type and an expression.
    prefers_types: bool,
    has_guessed: bool,
}

impl Matching {
    fn first_match(
        &mut self,
        rules: &[Rule],
        input: &[Token],
    ) -> Result<Option<(usize, Captures)>> {
        for (position, rule) in rules.iter().enumerate() {
            self.log.clear();
            let Some(mut last) = self.whole(&rule.matcher, input, None)? else { continue };
            let mut captures = HashMap::<_, HashMap<_, _>>::new();
            while let Some(Logged { previous, name, indices, capture }) =
                last.map(|at| &self.log[at])
            {
                captures.entry(name.clone()).or_default().insert(indices.clone(), capture.clone());
                last = *previous;
            }
            return Ok(Some((position, Captures(captures))));
        }
        Ok(None)
    }

    /// The latest capture of a thread that matches all of `input`, if one does.
    fn whole(
        &mut self,
        nodes: &[Node],
        input: &[Token],
        last: Option<usize>,
    ) -> Result<Option<Option<usize>>> {
        let threads = self.sequence(nodes, input, vec![Thread { position: 0, last }])?;
        Ok(threads.iter().find(|thread| thread.position == input.len()).map(|thread| thread.last))
    }

    /// What becomes of `threads` after `nodes`.
    fn sequence(
        &mut self,
        nodes: &[Node],
        input: &[Token],
        mut threads: Vec<Thread>,
    ) -> Result<Vec<Thread>> {
        for node in nodes {
            threads = match node {
                Node::Repetition(repetition) => self.repeat(repetition, input, threads)?,
                _ => {
                    let steps = threads.into_iter().map(|thread| self.step(node, input, thread));
                    steps.filter_map(Result::transpose).collect::<Result<_>>()?
                }
            };
        }
        Ok(threads)
    }

    fn repeat(
        &mut self,
        repetition: &Repetition,
        input: &[Token],
        mut threads: Vec<Thread>,
    ) -> Result<Vec<Thread>> {
        let mut finished = Vec::new();
        // Only a visibility can be empty, and would then repeat for ever.
        for count in 0..=input.len() + 1 {
            for mut thread in threads.iter().copied().filter(|_| repetition.counts.contains(&count))
            {
                for name in &repetition.variables {
                    self.capture(&mut thread, name.clone(), Capture::Count(count));
                }
                finished.push(thread);
            }
            if threads.is_empty() || count == *repetition.counts.end() {
                break;
            }
            if let Some(separator) = repetition.separator.as_ref().filter(|_| count > 0) {
                threads = self.sequence(&[Node::Token(separator.clone())], input, threads)?;
            }
            self.indices.push(count);
            threads = self.sequence(&repetition.body, input, threads)?;
            self.indices.pop();
        }
        Ok(finished)
    }

    fn step(&mut self, node: &Node, input: &[Token], mut thread: Thread) -> Result<Option<Thread>> {
        let rest = &input[thread.position..];
        let Some(next) = rest.first() else { return Ok(None) };
        let length = match node {
            Node::Token(expected) if is_same(expected, next) => 1,
            Node::Group(delimiter, _, nodes) if let Some(inner) = next.inside(*delimiter) => {
                let Some(last) = self.whole(nodes, inner, thread.last)? else { return Ok(None) };
                thread.last = last;
                1
            }
            Node::Variable { name, kind: Some(kind), .. } if self.may_begin(*kind, next) => {
                let length = fragment_length(*kind, rest)?;
                let token = match &rest[..length] {
                    [only] if matches!(kind, Kind::Tt | Kind::Ident | Kind::Lifetime) => {
                        only.clone()
                    }
                    [same @ Token::Fragment(inner, ..)] if inner == kind => same.clone(),
                    tokens => Token::Fragment(*kind, next.span(), tokens.into()),
                };
                self.capture(&mut thread, name.to_string(), Capture::Token(token));
                length
            }
            _ => return Ok(None),
        };
        thread.position += length;
        Ok(Some(thread))
    }

    fn capture(&mut self, thread: &mut Thread, name: String, capture: Capture) {
        self.log.push(Logged {
            previous: thread.last,
            name,
            indices: self.indices.clone(),
            capture,
        });
        thread.last = Some(self.log.len() - 1);
    }

    /// Whether rustc would parse a fragment of this `kind` from the token `next` on.
    fn may_begin(&mut self, kind: Kind, next: &Token) -> bool {
        let Token::Fragment(mut given, _, inner) = next.clone() else {
            return may_begin_plainly(kind, next);
        };
        if given == Kind::Unknown {
            given = self.guess(&inner, kind);
        }
        let is_expression = matches!(given, Kind::Expr | Kind::Expr2021 | Kind::Literal);
        let is_path = matches!(given, Kind::Path | Kind::Ty);
        let is_pattern = matches!(given, Kind::Pat | Kind::PatParam | Kind::Meta);
        match kind {
            Kind::Tt | Kind::Item | Kind::Stmt | Kind::Vis => true,
            Kind::Expr | Kind::Expr2021 => {
                is_expression || matches!(given, Kind::Block | Kind::Path)
            }
            Kind::Literal => is_expression && is_literal(&inner),
            Kind::Ty => is_path,
            Kind::Block => is_expression || matches!(given, Kind::Block | Kind::Stmt),
            Kind::Pat | Kind::PatParam => is_expression || is_path || is_pattern,
            Kind::Path | Kind::Meta => {
                is_expression || is_path || is_pattern || given == Kind::Stmt
            }
            Kind::Ident | Kind::Lifetime | Kind::Unknown => false,
        }
    }

    /// The kind of a fragment that rustc matched, going by its `tokens` and what is `wanted`.
    fn guess(&mut self, tokens: &[Token], wanted: Kind) -> Kind {
        let is = |kind| {
            tokens.first().is_some_and(|first| may_begin_plainly(kind, first))
                && fragment_length(kind, tokens).is_ok_and(|length| length == tokens.len())
        };
        match (is(Kind::Expr), is(Kind::Ty)) {
            (true, true) => {
                self.has_guessed = true;
                if self.prefers_types { Kind::Ty } else { Kind::Expr }
            }
            (true, false) => Kind::Expr,
            (false, true) => Kind::Ty,
            (false, false) if is(wanted) => wanted,
            (false, false) => Kind::Item,
        }
    }
}

fn is_same(a: &Token, b: &Token) -> bool {
    match (a, b) {
        (Token::Word(a), Token::Word(b)) | (Token::Lifetime(a), Token::Lifetime(b)) => {
            spelling(a) == spelling(b)
        }
        (Token::Operator(a, _), Token::Operator(b, _)) => a == b,
        (Token::Literal(a), Token::Literal(b)) => {
            marks::split(&a.to_string()).0 == marks::split(&b.to_string()).0
        }
        _ => false,
    }
}

fn is_literal(tokens: &[Token]) -> bool {
    match tokens {
        [Token::Literal(_)] => true,
        [Token::Fragment(.., inner)] => is_literal(inner),
        [word] => word.is_any(&["true", "false"]),
        [minus, rest] => minus.is("-") && is_literal(std::slice::from_ref(rest)),
        _ => false,
    }
}

/// Whether a fragment of this `kind` may begin with `next`, which is no fragment itself.
fn may_begin_plainly(kind: Kind, next: &Token) -> bool {
    let is_word = matches!(next, Token::Word(_));
    let is_literal = matches!(next, Token::Literal(_));
    let is_lifetime = matches!(next, Token::Lifetime(_));
    let is_brace = next.inside(Delimiter::Brace).is_some();
    let is_group = matches!(next, Token::Group(..));
    let is_path = matches!(next, Token::Word(word) if !is_keyword(&word.to_string()))
        || next.is_any(&["self", "Self", "super", "crate", "$crate", "::", "<", "<<"]);
    match kind {
        Kind::Tt | Kind::Item | Kind::Stmt => true,
        Kind::Ident => is_word && !next.is("_"),
        Kind::Lifetime => is_lifetime,
        Kind::Literal => is_literal || next.is_any(&["-", "true", "false"]),
        Kind::Block => is_brace,
        Kind::Path | Kind::Meta => is_word || next.is("::"),
        Kind::Expr => next.is_any(&["_", "const"]) || may_begin_plainly(Kind::Expr2021, next),
        Kind::Expr2021 => {
            let starts = [
                "!", "-", "*", "|", "||", "&", "&&", "..", "...", "..=", "#", "async", "do", "box",
                "break", "continue", "false", "for", "if", "loop", "match", "move", "return",
                "true", "try", "unsafe", "while", "yield", "static",
            ];
            is_path || is_group || is_literal || is_lifetime || next.is_any(&starts)
        }
        Kind::Ty => {
            let starts = [
                "!", "*", "&", "&&", "?", "_", "for", "impl", "fn", "unsafe", "extern", "typeof",
                "dyn",
            ];
            is_path || (is_group && !is_brace) || is_lifetime || next.is_any(&starts)
        }
        Kind::Vis => is_word || next.is(",") || may_begin_plainly(Kind::Ty, next),
        Kind::Pat => next.is("|") || may_begin_plainly(Kind::PatParam, next),
        Kind::PatParam => {
            let starts = ["&", "&&", "-", "..", "...", "..="];
            is_path || is_word || is_literal || (is_group && !is_brace) || next.is_any(&starts)
        }
        Kind::Unknown => false,
    }
}

/// How many of `tokens` the fragment of this `kind` at their start takes.
pub fn fragment_length(kind: Kind, tokens: &[Token]) -> Result<usize> {
    let ends = |token: &Token| token.is_any(&[",", ";", "=>"]);
    match (kind, tokens) {
        (Kind::Tt | Kind::Ident | Kind::Lifetime | Kind::Block, _) => return Ok(1),
        (Kind::Literal, [first, ..]) => {
            return Ok((1 + usize::from(first.is("-"))).min(tokens.len()));
        }
        (Kind::Vis, _) => return Ok(visibility_length(tokens)),
        (Kind::Stmt, [Token::Fragment(Kind::Stmt, ..), ..]) => return Ok(1),
        // Most fragments are one token, and need no parser.
        (Kind::Expr | Kind::Expr2021 | Kind::Ty, [_, rest @ ..])
            if rest.first().is_none_or(ends) =>
        {
            return Ok(1);
        }
        _ => {}
    }
    // Giving syn all the rest each time would be quadratic. A fragment that goes on past a comma,
    // as a closure's parameters do, fails to parse without what follows.
    let is_item = matches!(kind, Kind::Item | Kind::Stmt);
    let limits = (1..=tokens.len()).filter(|&end| match tokens.get(end) {
        None => true,
        Some(_) if is_item => tokens[end - 1].is(";"),
        Some(next) => ends(next),
    });
    let mut failure = None;
    for limit in limits {
        match parsed_length(kind, &tokens[..limit]) {
            Ok(length) => return Ok(length),
            Err(error) => _ = failure.get_or_insert(error),
        }
    }
    Err(failure.expect("there is a token"))
}

fn visibility_length(tokens: &[Token]) -> usize {
    let is_restriction = |token: &Token| match token.inside(Delimiter::Parenthesis).map(|t| &t[..])
    {
        Some([only]) => only.is_any(&["crate", "self", "super"]),
        Some([first, ..]) => first.is("in"),
        _ => false,
    };
    match tokens {
        [Token::Fragment(Kind::Vis, ..), ..] => 1,
        [Token::Fragment(Kind::Unknown, _, inner), ..] => {
            usize::from(visibility_length(inner) == inner.len())
        }
        [first, rest @ ..] if first.is("pub") => {
            1 + usize::from(rest.first().is_some_and(is_restriction))
        }
        _ => 0,
    }
}

/// How many of `tokens` syn takes for a fragment of this `kind`.
fn parsed_length(kind: Kind, tokens: &[Token]) -> Result<usize> {
    let parse = |input: ParseStream| {
        match kind {
            Kind::Ty => _ = input.parse::<syn::Type>()?,
            Kind::Path => _ = input.parse::<syn::TypePath>()?,
            Kind::Meta => _ = input.parse::<syn::Meta>()?,
            Kind::Item => _ = input.parse::<syn::Item>()?,
            Kind::Pat => _ = syn::Pat::parse_multi_with_leading_vert(input)?,
            Kind::PatParam => _ = syn::Pat::parse_single(input)?,
            Kind::Stmt => parse_statement(input)?,
            _ => _ = input.parse::<syn::Expr>()?,
        }
        Ok(input.parse::<TokenStream>()?.into_iter().count())
    };
    let written = tokens::write(tokens, Reader::Parser);
    let mut unread = parse.parse2(written)?;
    let mut length = tokens.len();
    // One of our tokens may be several of syn's.
    while unread > 0 && length > 0 {
        length -= 1;
        let trees = tokens::write(&tokens[length..=length], Reader::Parser).into_iter().count();
        unread = unread.checked_sub(trees).ok_or_else(|| {
            Error::new(
                tokens[length].span(),
                "`#[device]` cannot split this token; put a space in it",
            )
        })?;
    }
    Ok(length)
}

/// Parses a statement, less the semicolon of a `let` or an expression.
fn parse_statement(input: ParseStream) -> Result<()> {
    let item = input.fork().parse::<syn::Item>();
    if item.is_ok_and(|item| !matches!(item, syn::Item::Macro(syn::ItemMacro { ident: None, .. })))
    {
        return input.parse::<syn::Item>().map(drop);
    }
    input.call(syn::Attribute::parse_outer)?;
    if input.parse::<Option<syn::Token![let]>>()?.is_none() {
        return syn::Expr::parse_with_earlier_boundary_rule(input).map(drop);
    }
    syn::Pat::parse_single(input)?;
    if input.parse::<Option<syn::Token![:]>>()?.is_some() {
        input.parse::<syn::Type>()?;
    }
    if input.parse::<Option<syn::Token![=]>>()?.is_some() {
        input.parse::<syn::Expr>()?;
    }
    if input.parse::<Option<syn::Token![else]>>()?.is_some() {
        input.parse::<syn::Block>()?;
    }
    Ok(())
}
