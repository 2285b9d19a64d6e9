//! A cursor over tokens, and the small pieces that every rule of the grammar uses.

use crate::Result;
use crate::lexer::{Kind, Token, tokens};
use pleach_kernel::source::Name;
use pleach_kernel::{Diagnostic, Span};
use std::str::FromStr;

/// A recursive-descent parser. Other formats can use it for the tokens and the expressions that they share with kernels.
pub struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token>,
    position: usize,
    /// How many blocks are open.
    pub(crate) block_depth: usize,
    /// How many expressions are open.
    pub(crate) expr_depth: usize,
}

impl<'a> Parser<'a> {
    pub(crate) fn new(text: &'a str, ranks: bool) -> Result<Self> {
        Ok(Self { text, tokens: tokens(text, ranks)?, position: 0, block_depth: 0, expr_depth: 0 })
    }

    /// A parser at the start of a text in which a `#` between a name and a digit starts no comment: `C#2` is one word.
    pub fn with_ranks(text: &'a str) -> Result<Self> {
        Self::new(text, true)
    }

    /// The kind and text of the token that is `distance` past the next. Every line end reads as `\n`.
    pub fn ahead(&self, distance: usize) -> (Kind, &'a str) {
        let Token { kind, span } = self.tokens[(self.position + distance).min(self.tokens.len() - 1)];
        (kind, if kind == Kind::LineEnd { "\n" } else { &self.text[span.start as usize..span.end as usize] })
    }

    /// The kind of the next token.
    pub fn kind(&self) -> Kind {
        self.tokens[self.position].kind
    }

    /// Its text.
    pub fn text(&self) -> &'a str {
        self.ahead(0).1
    }

    /// Its place.
    pub fn span(&self) -> Span {
        self.tokens[self.position].span
    }

    /// From `start` to the end of the token just taken.
    pub fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.position - 1].span)
    }

    /// Takes the next token, which is not the end.
    pub fn advance(&mut self) -> Span {
        self.position += 1;
        self.tokens[self.position - 1].span
    }

    /// Takes the next token if it is spelt `text`.
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.text() == text;
        self.position += usize::from(found);
        found
    }

    /// Like [`Parser::eat`], looking past the end of the line.
    pub(crate) fn eat_below(&mut self, text: &str) -> bool {
        self.position += usize::from(self.kind() == Kind::LineEnd && self.ahead(1).1 == text);
        self.eat(text)
    }

    /// Takes the token `text`; `example` shows the construct that it belongs to.
    pub fn expect(&mut self, text: &str, example: &str) -> Result<()> {
        if self.eat(text) {
            Ok(())
        } else {
            Err(self.unexpected(&format!("`{text}`"), format!("write it like `{example}`")))
        }
    }

    /// The refusal of the next token.
    pub fn unexpected(&self, wanted: &str, remedy: impl Into<String>) -> Diagnostic {
        let (found, span) = match self.kind() {
            Kind::LineEnd => ("the end of the line".to_owned(), self.last_span()),
            Kind::End => ("the end of the text".to_owned(), self.last_span()),
            _ => (format!("`{}`", self.text()), self.span()),
        };
        Diagnostic::new(span, format!("expected {wanted} but found {found}"), remedy)
    }

    /// The place of the last visible token taken, which stands for an end that cannot be underlined.
    fn last_span(&self) -> Span {
        let taken = self.tokens[..self.position].iter();
        taken.rev().find(|token| token.kind != Kind::LineEnd).map_or(self.span(), |token| token.span)
    }

    /// Takes the bracket `close`, which matches the one at `open`.
    pub(crate) fn close(&mut self, close: &str, open: Span) -> Result<()> {
        if self.eat(close) {
            return Ok(());
        }
        let remedy = match self.kind() {
            Kind::Word | Kind::Number => "put an operator or a comma before it, or close the bracket",
            _ if self.text() == ".." => "a range stands only in a loop, an axis or a region",
            _ => "close the bracket",
        };
        Err(self.unexpected(&format!("`{close}`"), remedy).with_related(open, "opened here"))
    }

    /// The items, separated by commas, between the bracket just taken and `close`. Only `()` may be empty.
    pub(crate) fn list<T>(&mut self, close: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let (open, mut items) = (self.last_span(), Vec::new());
        while self.text() != close || items.is_empty() && close != ")" {
            items.push(item(self)?);
            if !self.eat(",") {
                break;
            }
        }
        self.close(close, open).map(|()| items)
    }

    /// The items of `[a, b]`, or none if no bracket follows.
    pub(crate) fn bracketed<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.eat("[") { self.list("]", item) } else { Ok(Vec::new()) }
    }

    pub(crate) fn name(&mut self) -> Result<Name> {
        let text = self.text();
        if self.kind() != Kind::Word && !Name::is_reserved(text) {
            return Err(self.unexpected("a name", "start it with a letter or `_`"));
        }
        Name::new(text, self.advance())
    }

    /// A literal that counts something.
    pub fn count<T: FromStr>(&mut self) -> Result<T> {
        let count =
            self.text().parse().map_err(|_| self.unexpected("a whole number", "write a small one, in digits"))?;
        self.advance();
        Ok(count)
    }
}
