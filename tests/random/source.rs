//! Kernel text with a statement to a line, from which statements can be dropped.

use pleach::kernel::Span;
use std::fmt;

/// The lines of a kernel. One that opens a block has a `{`, and the block ends at a line `}`.
#[derive(Clone)]
pub struct Source(pub Vec<String>);

impl Source {
    /// The number of the line on which a span of the text starts.
    pub fn line_of(&self, span: Span) -> usize {
        self.to_string()[..span.start as usize].matches('\n').count()
    }

    /// The kernel without the statement that starts on a line, if one does. An `else` goes with its `if`.
    pub fn without(&self, line: usize) -> Option<Self> {
        let mut depth = 0;
        let last = (line..self.0.len() - 1).find(|&k| {
            depth += i32::from(self.0[k].contains('{')) - i32::from(self.0[k] == "}");
            depth <= 0 && !self.0[k + 1].starts_with("else")
        })?;
        (line > 0 && self.0[line] != "}").then(|| Self([&self.0[..line], &self.0[last + 1..]].concat()))
    }

    /// Drops statements for as long as what is left `fails`.
    pub fn shrink(mut self, fails: impl Fn(&Self) -> bool) -> Self {
        for line in (1..self.0.len()).rev() {
            self = self.without(line).filter(&fails).unwrap_or(self);
        }
        self
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut depth = 0;
        for line in &self.0 {
            depth -= usize::from(line == "}");
            writeln!(f, "{}{line}", "  ".repeat(depth))?;
            depth += usize::from(line.contains('{'));
        }
        Ok(())
    }
}
