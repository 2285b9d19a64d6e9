//! Parser and printer of the kernel language, which `docs/language.md` describes.
//!
//! ```
//! let kernel = pleach_syntax::parse("kernel twice(n: i64, inout a: f32[n]) { forall i in 0..n { a[i] *= (2) } }")?;
//! assert!(pleach_syntax::print(&kernel).contains("    a[i] *= 2\n"));
//! # Ok::<(), pleach_kernel::Diagnostic>(())
//! ```

mod expr;
mod lexer;
mod parser;
mod printer;
mod statement;

pub use lexer::Kind as TokenKind;
pub use parser::Parser;

use pleach_kernel::source::Source;
use pleach_kernel::{Diagnostic, Kernel};

type Result<T> = std::result::Result<T, Diagnostic>;

/// Parses and checks a kernel. Spans count bytes of `text`.
pub fn parse(text: &str) -> Result<Kernel> {
    Kernel::from_source(parse_source(text)?)
}

/// Parses a kernel without checking it.
pub fn parse_source(text: &str) -> Result<Source> {
    Parser::new(text, false)?.kernel()
}

/// The text of a kernel from any door, without comments. It parses back to the same source form.
pub fn print(kernel: &Kernel) -> String {
    printer::kernel(kernel.source())
}
