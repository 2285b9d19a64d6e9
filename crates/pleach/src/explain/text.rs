//! An explanation as text: a heading for each topic, a sentence for each finding, and two lines for each dependence.

use super::{Cause, End, Explanation, Finding, Statement, Topic};
use crate::source::{at_lines, listed};
use itertools::Itertools;
use std::fmt;

/// A screenful.
const MOST_LINES: usize = 44;
const WIDTH: usize = 116;
/// The columns of a heading.
const INDENT: usize = 12;
/// The names that a sentence spells out, and the characters of an access.
const MOST_NAMES: usize = 4;
const LONGEST_ACCESS: usize = 40;

impl Explanation {
    /// The text with every finding and every name. `Display` leaves out what does not fit a screen.
    pub fn in_full(&self) -> String {
        self.lines(usize::MAX, usize::MAX).join("\n") + "\n"
    }

    /// At most `most` findings for each topic, those with a dependence first.
    fn lines(&self, most: usize, names: usize) -> Vec<String> {
        let mut lines = vec![format!("kernel {}", self.kernel)];
        for findings in self.findings.chunk_by(|a, b| a.topic == b.topic) {
            let mut shown = findings.iter().sorted_by_key(|it| it.cause.is_none()).collect_vec();
            let rest = shown.split_off(most.min(shown.len()));
            let mut own = shown.iter().flat_map(|finding| self.finding(finding, names)).collect_vec();
            if !rest.is_empty() {
                let places = at_lines(rest.iter().flat_map(|it| &it.statements).filter_map(|it| it.line));
                own.push(format!("and {} more{places}, which --all shows", rest.len()));
            }
            let headings = [format!("{:?}", findings[0].topic)].into_iter().chain(std::iter::repeat(String::new()));
            lines.extend(headings.zip(own).map(|(heading, line)| format!("{heading:INDENT$}{line}")));
        }
        let missing = [(Topic::Threaded, "threads"), (Topic::Vectorized, "vectors")];
        let missing = missing.into_iter().filter(|it| self.about(it.0).next().is_none()).map(|it| it.1).join(" or ");
        lines.extend((!missing.is_empty()).then(|| format!("No loop has {missing}.")));
        lines.extend(self.about(Topic::Threaded).next().map(|_| "Threads start only at sizes that repay them.".into()));
        lines
    }

    fn finding(&self, finding: &Finding, names: usize) -> Vec<String> {
        let nests = [&finding.statements, &finding.apart_from].into_iter().filter(|nest| !nest.is_empty());
        let subject = nests.map(|nest| subject(nest, names)).join(", then ");
        let mut lines = wrapped(&format!("{subject}{}{}.", if subject.is_empty() { "" } else { ": " }, finding.text));
        lines.extend(finding.cause.iter().filter(|_| finding.topic != Topic::Serial).flat_map(|it| self.cause(it)));
        lines
    }

    fn cause(&self, Cause { first, second, proven, .. }: &Cause) -> [String; 2] {
        let place = |end: &End| match (end.line, &end.origin) {
            (Some(line), _) => format!("{}:{line}", self.path),
            (None, origin) => origin.as_deref().unwrap_or_default().replace(char::is_control, " "),
        };
        let access = |end: &End| crate::dump::shortened(end.access.clone(), LONGEST_ACCESS);
        let width = |text: &dyn Fn(&End) -> String| text(first).chars().count().max(text(second).chars().count());
        let (places, accesses) = (width(&place), width(&access));
        let line = |end: &End, does: String| {
            let indices = end.indices.iter().map(|(name, value)| format!("{name}={value}")).join(" ");
            let at = if indices.is_empty() { "" } else { "at " };
            format!("  {:places$}  {:accesses$}  {at}{indices} {does}", place(end), access(end))
        };
        let follows =
            if *proven { format!("then {} it", second.does) } else { format!("then {} it, perhaps", second.does) };
        [line(first, format!("{} an element", first.does)), line(second, follows)]
    }
}

/// `u and v (lines 3-9)`. Scalars are named only if there is no store, and terms only if there is nothing else.
fn subject(statements: &[Statement], most: usize) -> String {
    let named = statements.iter().min_set_by_key(|it| (it.term, it.scalar));
    let part = if named.iter().any(|it| it.term) { "terms of " } else { "" };
    let names = format!("{part}{}", listed(named.iter().map(|it| &it.name), most));
    let form = if statements.iter().all(|it| it.time_tiled) { " in time tiles" } else { "" };
    format!("{names}{}{form}", at_lines(statements.iter().filter_map(|it| it.line)))
}

fn wrapped(sentence: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in sentence.split(' ') {
        match lines.last_mut() {
            Some(line) if INDENT + line.chars().count() + word.chars().count() < WIDTH => line.extend([" ", word]),
            Some(_) => lines.push(format!("    {word}")),
            None => lines.push(word.into()),
        }
    }
    lines
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts = (1..=MOST_LINES / 2).rev().map(|most| self.lines(most, MOST_NAMES));
        texts.find_or_last(|lines| lines.len() <= MOST_LINES).iter().flatten().try_for_each(|it| writeln!(f, "{it}"))
    }
}
