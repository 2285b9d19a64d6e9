//! isl's text notation, in and out: `[n] -> { S[i] -> A[floor(i/2)] : 0 <= i < n }`.
//!
//! S. Verdoolaege, "isl: an integer set library for the polyhedral model", 2010.

mod grammar;
mod read;
mod write;

use crate::Union;
use grammar::{DEEPEST, notation};
use itertools::Itertools;
use std::cell::Cell;
use std::str::FromStr;

/// The most bytes of a text.
const LONGEST: usize = 1 << 20;

/// Why a text is not a set or a relation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}:{column}: {cause}; {remedy}")]
pub struct ParseError {
    /// The line, from 1.
    pub line: usize,
    /// The character in the line, from 1.
    pub column: usize,
    /// What is wrong there.
    pub cause: String,
    /// What to do about it.
    pub remedy: String,
}

/// A [`ParseError`] at a byte offset.
struct Fault {
    at: usize,
    cause: String,
    remedy: String,
}

impl Fault {
    fn new(at: usize, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { at, cause: cause.into(), remedy: remedy.into() }
    }
}

impl<const N: usize> FromStr for Union<N> {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        parse(text).and_then(|tree| read::union(&tree)).map_err(|Fault { at, cause, remedy }| {
            let place = peg::Parse::position_repr(text, at);
            ParseError { line: place.line, column: place.column, cause, remedy }
        })
    }
}

fn parse(text: &str) -> Result<grammar::Text<'_>, Fault> {
    if text.len() > LONGEST {
        return Err(Fault::new(0, "the text is longer than 1 MiB", "read it in parts and take their union"));
    }
    let too_deep = Cell::new(None);
    notation::text(text, &too_deep).map_err(|error| {
        if let Some(at) = too_deep.get() {
            return Fault::new(at, format!("this nests more than {DEEPEST} deep"), "write it with fewer brackets");
        }
        let at = error.location.offset;
        let word: String = text[at..].chars().take_while(|c| c.is_alphanumeric()).take(32).collect();
        let cause = match text[at..].chars().next() {
            None => "the text ends early".into(),
            Some(next) if word.is_empty() => format!("`{}` does not belong here", next.escape_debug()),
            Some(_) => format!("`{word}` does not belong here"),
        };
        let spelled = |token: &str| match token {
            "EOF" => "nothing more".into(),
            _ if token.contains(' ') => token.into(),
            _ => format!("`{}`", token.trim_matches('"')),
        };
        Fault::new(at, cause, format!("write one of: {}", error.expected.tokens().map(spelled).join(", ")))
    })
}
