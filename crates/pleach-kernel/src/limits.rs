//! The sizes past which a kernel is refused, so that no input exhausts the stack or runs for long.
//!
//! The length of a sum or a product and the number of statements have no limit.

use crate::{Diagnostic, Span};

/// How deeply operators, calls and subscripts nest in one expression. A run such as `a + b - c` is one level.
pub const MAX_EXPRESSION_DEPTH: usize = 256;

/// How deeply an expression nests once its `def`s are expanded.
pub const MAX_EXPANDED_DEPTH: usize = 512;

/// How many operations the `def`s of one kernel expand to. Within a statement, equal calls count once.
pub const MAX_EXPANSION: usize = 2_000_000;

/// How deeply blocks nest. Each `else if` is one level more.
pub const MAX_BLOCK_DEPTH: usize = 128;

/// How many loop indices are in scope at once.
pub const MAX_LOOP_DEPTH: usize = 32;

/// How many axes an array has.
pub const MAX_RANK: usize = 16;

/// How many bits a real constant takes, as a fraction, before it is rounded to `f64`.
pub const MAX_CONSTANT_BITS: u64 = 1536;

/// The refusal of an expression past [`MAX_EXPRESSION_DEPTH`].
pub fn expression_too_deep(span: Span) -> Diagnostic {
    let message = format!("the expression nests deeper than the limit of {MAX_EXPRESSION_DEPTH} levels");
    Diagnostic::new(span, message, "name some of its parts with `let`")
}

/// The refusal of a block past [`MAX_BLOCK_DEPTH`].
pub fn block_too_deep(span: Span) -> Diagnostic {
    let message = format!("blocks and `else if`s nest deeper than the limit of {MAX_BLOCK_DEPTH} levels");
    Diagnostic::new(span, message, "join conditions with `and`, or write `if`s that follow one another")
}
