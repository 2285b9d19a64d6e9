//! A kernel's file, and the words by which reports point into it.

use itertools::Itertools;
use pleach_kernel::Span;
use pleach_scope::{Action, Equation, Program};
use pleach_stree::Leaf;

/// The name and the text of a kernel's file. `Default` is for a kernel that came from no text.
#[derive(Clone, Debug, Default)]
pub struct Source<'a> {
    /// What to call the file.
    pub path: &'a str,
    /// What the kernel's spans point into.
    pub text: &'a str,
    /// The place of each line break.
    breaks: Vec<usize>,
}

impl<'a> Source<'a> {
    /// The file `path`, which holds `text`.
    pub fn new(path: &'a str, text: &'a str) -> Self {
        Self { path, text, breaks: text.match_indices('\n').map(|found| found.0).collect() }
    }

    /// The first and the last line of a span, from 1, if it lies in the text.
    pub fn lines(&self, span: Span) -> Option<(usize, usize)> {
        let line = |byte: u32| self.breaks.partition_point(|&at| at < byte as usize) + 1;
        (span.start < span.end && span.end as usize <= self.text.len()).then(|| (line(span.start), line(span.end - 1)))
    }

    /// The line at which a span starts.
    pub fn line(&self, span: Span) -> Option<usize> {
        Some(self.lines(span)?.0)
    }
}

/// What the user calls the target of an equation.
pub(crate) fn target_name<'a>(program: &'a Program, equation: &'a Equation) -> &'a str {
    let written = || equation.accesses.last().map_or("", |access| program.user_name(access.array));
    equation.name.as_deref().and_then(|name| name.split('#').next()).unwrap_or_else(written)
}

/// Whether an equation is a `let`, a condition or a bound.
pub(crate) fn is_let(program: &Program, equation: &Equation) -> bool {
    matches!(equation.action, Action::Test(_))
        || equation.accesses.last().is_some_and(|access| program.is_scalar(access.array))
}

/// Whether a leaf belongs to the tiled form of a time loop.
pub(crate) fn is_time_tiled(leaf: &Leaf) -> bool {
    leaf.part.as_deref() == Some("tiled")
}

/// Some equations, as in `u and v (lines 3, 4)`. A `let` is named only if all are.
pub(crate) fn subject(program: &Program, equations: &[&Equation], source: &Source) -> String {
    let (lets, stores): (Vec<_>, Vec<_>) = equations.iter().partition(|it| is_let(program, it));
    let names = if stores.is_empty() { lets } else { stores }.into_iter().map(|it| target_name(program, it));
    listed(names, 4) + &at_lines(equations.iter().filter_map(|it| source.line(it.span)))
}

/// `a, b and c`, or `a, b, c and 4 more` past `most` items.
pub(crate) fn listed(items: impl IntoIterator<Item = impl ToString>, most: usize) -> String {
    let mut items = items.into_iter().map(|item| item.to_string()).unique().collect_vec();
    if items.len() > most.saturating_add(1) {
        let more = items.split_off(most).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// ` (line 3)`, ` (lines 3, 7)` or, for more, ` (lines 3-9)`; nothing if there is no line.
pub(crate) fn at_lines(lines: impl Iterator<Item = usize>) -> String {
    match lines.sorted().dedup().collect_vec()[..] {
        [] => String::new(),
        [only] => format!(" (line {only})"),
        [first, second] => format!(" (lines {first}, {second})"),
        [first, .., last] => format!(" (lines {first}-{last})"),
    }
}
