//! Tokens as `macro_rules!` sees them, which differs in three ways from a procedural macro's view.
//!
//! An operator such as `>>=` is one token, and so is a lifetime. And what a variable such as
//! `$x:expr` has matched is a *fragment*: one opaque token, which keeps its precedence, and which
//! another macro can only match as a whole.
//!
//! syn keeps the arguments of a macro as plain tokens. There a fragment is *labelled*: it is in
//! parentheses, with its kind as the first word.

use std::rc::Rc;

use proc_macro2::{Delimiter, Group, Ident, Literal, Punct, Spacing, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{PathArguments, TypePath};

use super::marks::{self, spelling};

pub type Tokens = Rc<[Token]>;

#[derive(Clone)]
pub enum Token {
    Word(Ident),
    Literal(Literal),
    /// A lifetime or a label, by the name after its `'`.
    Lifetime(Ident),
    Operator(Rc<str>, Rc<[Span]>),
    Group(Delimiter, Span, Tokens),
    Fragment(Kind, Span, Tokens),
}

/// What a macro's variable matches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Block,
    Expr,
    Expr2021,
    Ident,
    Item,
    Lifetime,
    Literal,
    Meta,
    Pat,
    PatParam,
    Path,
    Stmt,
    Tt,
    Ty,
    Vis,
    /// A fragment of a macro that rustc has expanded. It does not tell us the kind.
    Unknown,
}

const KINDS: [(Kind, &str); 16] = [
    (Kind::Block, "block"),
    (Kind::Expr, "expr"),
    (Kind::Expr2021, "expr_2021"),
    (Kind::Ident, "ident"),
    (Kind::Item, "item"),
    (Kind::Lifetime, "lifetime"),
    (Kind::Literal, "literal"),
    (Kind::Meta, "meta"),
    (Kind::Pat, "pat"),
    (Kind::PatParam, "pat_param"),
    (Kind::Path, "path"),
    (Kind::Stmt, "stmt"),
    (Kind::Tt, "tt"),
    (Kind::Ty, "ty"),
    (Kind::Vis, "vis"),
    (Kind::Unknown, "unknown"),
];

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        KINDS.iter().find(|(_, known)| *known == name).map(|(kind, _)| *kind)
    }

    pub fn name(self) -> &'static str {
        KINDS.iter().find(|(kind, _)| *kind == self).expect("each kind is listed").1
    }
}

/// What the label of a fragment starts with.
const LABEL: &str = "__warpweft_fragment_";

const LONG_OPERATORS: [&str; 25] = [
    "==", "=>", "<=", "<<", "<<=", "<-", ">=", ">>", ">>=", "!=", "+=", "-=", "->", "*=", "/=",
    "%=", "^=", "&=", "&&", "|=", "||", "..", "...", "..=", "::",
];

pub fn is_keyword(word: &str) -> bool {
    const KEYWORDS: [&str; 53] = [
        "_", "$crate", "abstract", "as", "async", "await", "become", "box", "break", "const",
        "continue", "crate", "do", "dyn", "else", "enum", "extern", "false", "final", "fn", "for",
        "if", "impl", "in", "let", "loop", "macro", "match", "mod", "move", "mut", "override",
        "priv", "pub", "ref", "return", "self", "Self", "static", "struct", "super", "trait",
        "true", "try", "type", "typeof", "unsafe", "unsized", "use", "virtual", "where", "while",
        "yield",
    ];
    KEYWORDS.contains(&word)
}

impl Token {
    /// Whether it is this operator, or this word with any marks.
    pub fn is(&self, text: &str) -> bool {
        match self {
            Self::Word(word) => spelling(word) == text,
            Self::Operator(operator, _) => **operator == *text,
            _ => false,
        }
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        match self {
            Self::Word(word) => texts.contains(&spelling(word).as_str()),
            Self::Operator(operator, _) => texts.contains(&&**operator),
            _ => false,
        }
    }

    /// The tokens inside it, if it is a group with this delimiter.
    pub fn inside(&self, delimiter: Delimiter) -> Option<&Tokens> {
        match self {
            Self::Group(own, _, tokens) if *own == delimiter => Some(tokens),
            _ => None,
        }
    }

    pub fn span(&self) -> Span {
        match self {
            Self::Word(word) | Self::Lifetime(word) => word.span(),
            Self::Literal(literal) => literal.span(),
            Self::Operator(_, spans) => spans[0],
            Self::Group(_, span, _) | Self::Fragment(_, span, _) => *span,
        }
    }
}

pub fn read(stream: TokenStream) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut is_joint = false;
    for tree in stream {
        let follows_closely = std::mem::take(&mut is_joint);
        let token = match tree {
            TokenTree::Ident(name) if tokens.last().is_some_and(|last: &Token| last.is("'")) => {
                tokens.pop();
                Token::Lifetime(name)
            }
            TokenTree::Ident(word) => Token::Word(word),
            TokenTree::Literal(literal) => Token::Literal(literal),
            TokenTree::Group(group) => read_group(&group),
            TokenTree::Punct(punct) => {
                is_joint = punct.spacing() == Spacing::Joint;
                if let Some(Token::Operator(text, spans)) = tokens.last_mut()
                    && follows_closely
                    && let longer = format!("{text}{}", punct.as_char())
                    && LONG_OPERATORS.contains(&longer.as_str())
                {
                    *text = longer.into();
                    *spans = spans.iter().copied().chain([punct.span()]).collect();
                    continue;
                }
                Token::Operator(punct.as_char().to_string().into(), [punct.span()].into())
            }
        };
        tokens.push(token);
    }
    tokens
}

fn read_group(group: &Group) -> Token {
    let inner = read(group.stream());
    if let Some(Token::Word(label)) = inner.first()
        && let Some(kind) = label.to_string().strip_prefix(LABEL).and_then(Kind::named)
    {
        return Token::Fragment(kind, group.span(), inner[1..].into());
    }
    match (group.delimiter(), &inner[..]) {
        (Delimiter::None, [lifetime @ Token::Lifetime(_)]) => lifetime.clone(),
        (Delimiter::None, _) => Token::Fragment(Kind::Unknown, group.span(), inner.into()),
        (delimiter, _) => Token::Group(delimiter, group.span(), inner.into()),
    }
}

/// Who tokens are written for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    /// [`read`], which gets them back as they are.
    Matcher,
    /// syn. Each fragment parses as one unit, and stays labelled inside a macro's arguments.
    Parser,
    /// rustc, as the arguments of a macro. The marks go, and fragments get invisible delimiters.
    Compiler,
    /// Whatever reads an attribute. The marks go, and so do the fragments' delimiters.
    Attribute,
}

pub fn write(tokens: &[Token], reader: Reader) -> TokenStream {
    let mut trees = Vec::new();
    write_into(&mut trees, tokens, reader);
    trees.into_iter().collect()
}

fn group(delimiter: Delimiter, span: Span, stream: TokenStream) -> TokenTree {
    let mut group = Group::new(delimiter, stream);
    group.set_span(span);
    group.into()
}

fn punct(character: char, spacing: Spacing, span: Span) -> TokenTree {
    let mut punct = Punct::new(character, spacing);
    punct.set_span(span);
    punct.into()
}

fn write_into(trees: &mut Vec<TokenTree>, tokens: &[Token], reader: Reader) {
    let keeps_marks = matches!(reader, Reader::Matcher | Reader::Parser);
    let word = |word: &Ident| if keeps_marks { word.clone() } else { marks::unmarked(word) };
    for (position, token) in tokens.iter().enumerate() {
        match token {
            Token::Word(name) => trees.push(word(name).into()),
            Token::Literal(literal) if keeps_marks => trees.push(literal.clone().into()),
            Token::Literal(literal) => trees.push(marks::unmarked_literal(literal).into()),
            Token::Lifetime(name) => {
                trees.push(punct('\'', Spacing::Joint, name.span()));
                trees.push(word(name).into());
            }
            Token::Operator(text, spans) => {
                for (at, (character, span)) in text.chars().zip(spans.iter()).enumerate() {
                    let spacing =
                        if at + 1 < spans.len() { Spacing::Joint } else { Spacing::Alone };
                    trees.push(punct(character, spacing, *span));
                }
            }
            Token::Group(delimiter, span, inner) => {
                let reader = reader_inside(&tokens[..position], *delimiter, reader);
                trees.push(group(*delimiter, *span, write(inner, reader)));
            }
            Token::Fragment(kind, span, inner) => match reader {
                Reader::Matcher => {
                    let label = Ident::new(&format!("{LABEL}{}", kind.name()), *span);
                    let inner = write(inner, reader);
                    trees.push(group(Delimiter::Parenthesis, *span, quote!(#label #inner)));
                }
                Reader::Parser => {
                    trees.extend(for_parser(*kind, *span, inner, tokens.get(position + 1)));
                }
                Reader::Compiler => trees.push(group(Delimiter::None, *span, write(inner, reader))),
                Reader::Attribute => write_into(trees, inner, reader),
            },
        }
    }
}

/// The reader of the group that follows the tokens `before`.
fn reader_inside(before: &[Token], delimiter: Delimiter, reader: Reader) -> Reader {
    let is_name = |token: &Token| match token {
        Token::Word(word) => !is_keyword(&word.to_string()),
        other => matches!(other, Token::Fragment(Kind::Path | Kind::Unknown, ..)),
    };
    match before {
        _ if reader != Reader::Parser => reader,
        [.., name, bang] if bang.is("!") && is_name(name) => Reader::Matcher,
        [.., keyword, bang, _] if bang.is("!") && keyword.is("macro_rules") => Reader::Matcher,
        [.., pound] if delimiter == Delimiter::Bracket && pound.is("#") => Reader::Attribute,
        [.., pound, bang] if pound.is("#") && bang.is("!") => Reader::Attribute,
        _ => reader,
    }
}

/// A fragment that comes before the token `next`, in a form that syn parses as rustc would.
fn for_parser(kind: Kind, span: Span, inner: &[Token], next: Option<&Token>) -> TokenStream {
    let written = write(inner, Reader::Parser);
    let starts_with = |words: &[&str]| inner.first().is_some_and(|first| first.is_any(words));
    match kind {
        Kind::Expr | Kind::Expr2021 | Kind::Literal | Kind::Unknown if inner.len() > 1 => {
            let is_block_like = starts_with(&["if", "match", "for", "while", "loop", "unsafe"]);
            let is_statement = match next {
                Some(Token::Word(word)) => word != "as" && word != "else",
                other => matches!(other, Some(Token::Fragment(Kind::Expr, ..))),
            };
            if is_block_like && is_statement {
                return written;
            }
            group(Delimiter::None, span, written).into()
        }
        Kind::Ty => group(Delimiter::None, span, written).into(),
        // It can stand for a constructor, whose arguments need a `::`.
        Kind::Path => with_turbofish(written),
        Kind::Pat | Kind::PatParam => {
            let is_rest = inner.last().is_some_and(|last| last.is(".."))
                && (inner.len() == 1 || inner[inner.len() - 2].is("@"));
            let is_loose = inner.iter().any(|token| token.is_any(&["|", "..", "..="]));
            if (is_loose && !is_rest) || starts_with(&["mut"]) {
                return group(Delimiter::Parenthesis, span, written).into();
            }
            written
        }
        Kind::Stmt if next.map_or(starts_with(&["let"]), |next| !next.is(";")) => {
            quote_spanned!(span=> #written;)
        }
        _ => written,
    }
}

fn with_turbofish(ty: TokenStream) -> TokenStream {
    let Ok(mut path) = syn::parse2::<TypePath>(ty.clone()) else { return ty };
    for segment in &mut path.path.segments {
        if let PathArguments::AngleBracketed(arguments) = &mut segment.arguments {
            arguments.colon2_token = Some(syn::Token![::](arguments.lt_token.span));
        }
    }
    path.into_token_stream()
}
