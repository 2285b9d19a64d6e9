//! Parser and printer of the kernel language.

mod expr;
mod lexer;
mod parser;
mod statement;

use pleach_kernel::source::Source;
use pleach_kernel::{Diagnostic, Kernel};

type Result<T> = std::result::Result<T, Diagnostic>;

/// Parses and checks a kernel. Spans count bytes of `text`.
pub fn parse(text: &str) -> Result<Kernel> {
    Kernel::from_source(parse_source(text)?)
}

/// Parses a kernel without checking it.
pub fn parse_source(text: &str) -> Result<Source> {
    parser::Parser::new(text)?.kernel()
}
