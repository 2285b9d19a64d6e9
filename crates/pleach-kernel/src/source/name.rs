//! Identifiers. One rule serves every door, so a name from the builder or from JSON always prints as text that parses.

use crate::Span;
use crate::diagnostic::{Result, refuse};
use std::fmt;
use unicode_ident::{is_xid_continue, is_xid_start};

/// An identifier that is not a reserved word, and where it stands.
#[derive(Clone, Debug)]
pub struct Name {
    text: Box<str>,
    span: Span,
}

impl Name {
    /// Checks that `text` can be a name.
    pub fn new(text: &str, span: Span) -> Result<Self> {
        if text.is_empty() || Self::prefix_of(text) != text {
            refuse!(
                span,
                "{text:?} is not a name",
                "start with a letter or `_`, and go on with letters, digits and `_`"
            );
        }
        if Self::is_reserved(text) {
            refuse!(span, "`{text}` is a reserved word and cannot be a name", "choose another, such as `{text}_`");
        }
        Ok(Self { text: text.into(), span })
    }

    /// The longest identifier that `text` starts with, which may be empty.
    pub fn prefix_of(text: &str) -> &str {
        let starts = text.starts_with(|c| c == '_' || is_xid_start(c));
        &text[..if starts { text.find(|c| !is_xid_continue(c)).unwrap_or(text.len()) } else { 0 }]
    }

    /// Whether `word` is a keyword wherever it stands.
    pub fn is_reserved(word: &str) -> bool {
        matches!(word, "kernel" | "inout" | "temp" | "let" | "def" | "if" | "else" | "and" | "or" | "not")
            || matches!(word, "for" | "forall" | "sweep" | "reverse" | "while" | "stream" | "push" | "consume")
    }

    /// The identifier.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Its place.
    pub fn span(&self) -> Span {
        self.span
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
