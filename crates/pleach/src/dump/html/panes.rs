//! The three linked panes.

use super::{escape, link};
use crate::dump::schedule::entries;
use crate::dump::{Outline, shortened};
use crate::{Compiled, Source};
use itertools::Itertools;
use pleach_kernel::Kernel;
use pleach_scope::Program;
use pleach_stree::{Kind, Nest, Node};

/// The characters of a label or a note in the tree.
const LONGEST: usize = 300;
/// In a tree with more leaves, loops start closed.
const MOST_OPEN: usize = 150;

/// Numbered lines. What follows `comment` on a line is dimmed.
fn listing<'a>(lines: impl Iterator<Item = (&'a str, Vec<usize>)>, comment: &str) -> String {
    let line = |(number, (text, leaves)): (usize, (&str, _))| {
        let (code, words) = text.split_at(text.find(comment).unwrap_or(text.len()));
        let words = if words.is_empty() { String::new() } else { format!("<i>{}</i>", escape(words)) };
        format!("<div class=\"line\" data-line=\"{number}\"{}>{}{words}</div>", link(leaves), escape(code))
    };
    (1..).zip(lines).map(line).join("")
}

/// The kernel's text. A line belongs to the statements that stand on it, or that use an access on it through a `def`.
pub(super) fn source(kernel: &Kernel, Compiled { program, tree, .. }: &Compiled, source: &Source) -> String {
    if source.text.is_empty() {
        return listing(crate::print(kernel).lines().map(|line| (line, Vec::new())), "#");
    }
    let mut owners = vec![Vec::new(); source.text.lines().count()];
    for (leaf, equation) in tree.root.equations().map(|id| &program[id]).enumerate() {
        let spans = equation.accesses.iter().map(|access| access.span).chain([equation.span]);
        for (first, last) in spans.filter_map(|span| source.lines(span)).unique() {
            owners[first - 1..last].iter_mut().for_each(|leaves| leaves.push(leaf));
        }
    }
    listing(source.text.lines().zip(owners), "#")
}

pub(super) fn c(Compiled { program, tree, function, .. }: &Compiled) -> String {
    let lines = pleach_lower::trace::lines(program, tree, function);
    listing(lines.iter().map(|(text, leaves)| (&**text, leaves.clone())), "/*")
}

pub(super) fn tree(Compiled { program, tree, .. }: &Compiled) -> String {
    let mut writer = Tree { program, is_open: tree.root.leaves().count() <= MOST_OPEN, leaves: 0 };
    writer.node(&Nest::new(program), &tree.root)
}

struct Tree<'a> {
    program: &'a Program,
    is_open: bool,
    /// The leaves so far.
    leaves: usize,
}

impl<'a> Tree<'a> {
    fn node(&mut self, nest: &Nest<'a>, node: &'a Node) -> String {
        let ((inner, range), first) = (nest.enter(node), self.leaves);
        let own = entries(self.program, &inner, range, node);
        if let Kind::Expressions(_) = node.kind {
            self.leaves += own.len();
            let leaf = |(leaf, entry): (usize, &Outline)| {
                let parts = entry.children.iter().map(|part| format!("<div class=\"part\">{}</div>", words(part)));
                branch(entry, &link([leaf]), &parts.collect::<String>(), false)
            };
            return (first..).zip(&own).map(leaf).collect();
        }
        let below: String = node.children.iter().map(|child| self.node(&inner, child)).collect();
        match &node.kind {
            Kind::Allocation(buffers) if buffers.is_empty() => below,
            _ => branch(&own[0], &link(first..self.leaves), &below, self.is_open || node.iteration().is_none()),
        }
    }
}

fn branch(entry: &Outline, link: &str, below: &str, is_open: bool) -> String {
    let (kind, words, open) = (entry.kind, words(entry), if is_open { " open" } else { "" });
    match below {
        "" => format!("<div class=\"node {kind}\"{link}>{words}</div>"),
        _ => format!("<details{open}><summary class=\"node {kind}\"{link}>{words}</summary>{below}</details>"),
    }
}

fn words(entry: &Outline) -> String {
    let text = |text: &String| escape(&shortened(text.clone(), LONGEST));
    let note = |note: &String| {
        let class = ["threads", "vector", "sequential"].into_iter().find(|&word| note.starts_with(word));
        format!(" <span class=\"note {}\">{}</span>", class.unwrap_or_default(), text(note))
    };
    format!("<b>{}</b>{}", text(&entry.label), entry.notes.iter().map(note).join(""))
}
