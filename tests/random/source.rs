//! Kernel text with a statement to a line, from which statements can be dropped.

use itertools::Itertools;
use pleach::kernel::Span;
use std::fmt;
use std::ops::Range;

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

    /// The text with each integer literal changed.
    pub fn with_numbers(&self, mut change: impl FnMut(i64) -> i64) -> String {
        let text = self.to_string().replace("..", " .. ");
        let words = text.chars().chunk_by(|&c| c.is_alphanumeric() || "._".contains(c));
        let words = words.into_iter().map(|(_, letters)| letters.collect::<String>());
        words.map(|word| word.parse().map_or(word, |number| change(number).to_string())).collect()
    }

    /// Drops statements, then parts of expressions, then arrays, for as long as what is left `fails`.
    pub fn shrink(mut self, fails: impl Fn(&Self) -> bool) -> Self {
        for line in (1..self.0.len()).rev() {
            self = self.without(line).filter(&fails).unwrap_or(self);
        }
        // The head of a `while` is what ends it.
        for line in (1..self.0.len()).filter(|&line| !self.0[line].contains("while")).collect_vec() {
            let mut column = 0;
            while column < self.0[line].len() {
                let smaller = operand(&self.0[line], column).map(|range| self.replaced(line, range, "1"));
                self = smaller.filter(&fails).unwrap_or(self);
                column += 1;
            }
        }
        let starts = self.0[0].match_indices(", ").map(|found| found.0);
        let arrays =
            starts.filter(|&at| [", in ", ", inout ", ", out "].iter().any(|it| self.0[0][at..].starts_with(it)));
        for start in arrays.collect_vec().into_iter().rev() {
            let end = start + 2 + level_length(&self.0[0][start + 2..]);
            self = Some(self.replaced(0, start..end, "")).filter(&fails).unwrap_or(self);
        }
        self
    }

    fn replaced(&self, line: usize, range: Range<usize>, text: &str) -> Self {
        let mut copy = self.clone();
        copy.0[line].replace_range(range, text);
        copy
    }
}

/// The call, element or parenthesis whose bracket is at `column`.
fn operand(line: &str, column: usize) -> Option<Range<usize>> {
    line[column..].starts_with(['(', '[']).then_some(())?;
    let (start, mut end) = (line[..column].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len(), column);
    while !line[end..].starts_with([')', ']']) {
        end += 1 + level_length(&line[end + 1..]);
    }
    Some(start..end + 1)
}

/// How far it is to a comma or a closing bracket that is inside no brackets.
fn level_length(text: &str) -> usize {
    let mut depth = 0;
    let ends = |c| {
        depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
        depth < 0 || depth == 0 && c == ','
    };
    text.find(ends).expect("brackets are balanced")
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
