//! The outline that every stage is described in, and its three renderings.
//!
//! Text indents children under their parent, and JSON nests them. DOT draws a box for each entry that has children or an
//! id, gathers the other entries into boxes of several lines, and draws an entry that is an [`Edge`] as an arrow.

use indexmap::IndexSet;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value, json};

/// How an outline is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Format {
    /// Indented lines.
    Text,
    /// Nested objects with typed fields.
    Json,
    /// A graph for Graphviz.
    Dot,
}

/// One entry of a description, with those under it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Outline {
    /// What it is, such as `iteration` or `dependence`. That settles which fields it has.
    pub kind: &'static str,
    /// The name that edges know it by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The entry in words.
    pub label: String,
    /// Remarks for readers. The fields say the same.
    #[serde(skip)]
    pub notes: Vec<String>,
    /// The entry as data.
    #[serde(flatten)]
    pub fields: Map<String, Value>,
    /// The two entries that it connects, if it is a relation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edge: Option<Edge>,
    /// The entries under it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Outline>,
}

/// An arrow between two entries.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Edge {
    /// The id of its tail.
    pub from: String,
    /// The id of its head.
    pub to: String,
    /// A few words. Equal edges are drawn once.
    pub label: String,
    /// Whether it surely exists. Other edges are dashed.
    pub certain: bool,
}

impl Outline {
    pub(super) fn new(kind: &'static str, label: impl Into<String>) -> Self {
        Self { kind, label: label.into(), ..Self::default() }
    }

    pub(super) fn field(mut self, name: &str, value: impl Serialize) -> Self {
        self.fields.insert(name.into(), json!(value));
        self
    }

    pub(super) fn note(mut self, notes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.notes.extend(notes.into_iter().map(Into::into));
        self
    }

    /// Adds a field, and a note that starts with `words` if there is a value.
    pub(super) fn told(self, name: &str, words: &str, value: Option<String>) -> Self {
        self.field(name, &value).note(value.map(|value| format!("{words} {value}")))
    }

    /// Adds a field that is a list, and a note that starts with `words` unless it is empty.
    pub(super) fn listed(self, name: &str, words: &str, items: impl IntoIterator<Item = String>) -> Self {
        let items = items.into_iter().collect_vec();
        self.field(name, &items).note((!items.is_empty()).then(|| format!("{words} {}", items.join(", "))))
    }

    pub(super) fn with(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    /// The outline in `format`, ending in a line break.
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Text => {
                let mut text = String::new();
                self.write_text(0, &mut text);
                text
            }
            Format::Json => format!("{:#}\n", json!(self)),
            Format::Dot => {
                let mut graph = Graph::default();
                graph.add(std::slice::from_ref(self));
                let lines = graph.lines.into_iter().chain(graph.edges.iter().map(|edge| arrow(edge)));
                let style = "node [shape=box, fontname=monospace];\n  edge [fontname=monospace];";
                format!("digraph {{\n  {style}\n  {}\n}}\n", lines.format("\n  "))
            }
        }
    }

    fn line(&self) -> String {
        if self.notes.is_empty() { self.label.clone() } else { format!("{}  # {}", self.label, self.notes.join("; ")) }
    }

    fn write_text(&self, depth: usize, text: &mut String) {
        text.extend(["  ".repeat(depth), self.line(), "\n".into()]);
        self.children.iter().for_each(|child| child.write_text(depth + 1, text));
    }

    /// Whether it is no more than a line in a box.
    fn is_plain(&self) -> bool {
        self.children.is_empty() && self.id.is_none() && self.edge.is_none()
    }
}

/// A DOT graph under construction.
#[derive(Default)]
struct Graph<'a> {
    lines: Vec<String>,
    edges: IndexSet<&'a Edge>,
}

impl<'a> Graph<'a> {
    /// Draws siblings, and gives the names of those boxes that need an arrow from their parent.
    fn add(&mut self, entries: &'a [Outline]) -> Vec<String> {
        let runs = entries.chunk_by(|a, b| a.is_plain() && b.is_plain());
        runs.filter_map(|run| self.add_run(run)).collect()
    }

    /// Draws one entry, or several plain ones.
    fn add_run(&mut self, run: &'a [Outline]) -> Option<String> {
        let first = &run[0];
        if let Some(edge) = &first.edge {
            self.edges.insert(edge);
            return None;
        }
        let all_plain = first.children.iter().all(Outline::is_plain);
        let (inside, below) = first.children.split_at(if all_plain { first.children.len() } else { 0 });
        let children = self.add(below);
        // A heading of entries that have edges of their own would only be in the way.
        if !below.is_empty() && children.is_empty() && first.id.is_none() {
            return None;
        }
        let name = quote(&first.id.clone().unwrap_or_else(|| format!("#{}", self.lines.len())));
        let mut texts = run.iter().map(Outline::line).chain(inside.iter().map(|child| format!("  {}", child.line())));
        let label = texts.join("\n").lines().map(|line| format!("\"{}\\l\"", escape(line))).join(" + ");
        self.lines.push(format!("{name} [label={label}];"));
        self.lines.extend(children.iter().map(|child| format!("{name} -> {child} [arrowhead=none];")));
        first.id.is_none().then_some(name)
    }
}

fn arrow(Edge { from, to, label, certain }: &Edge) -> String {
    let style = if *certain { "" } else { ", style=dashed" };
    format!("{} -> {} [label={}{style}];", quote(from), quote(to), quote(label))
}

fn quote(text: &str) -> String {
    format!("\"{}\"", escape(text))
}

/// Graphviz reads backslashes and HTML entities even in a quoted string.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text_in_dot() {
        let dot = Outline::new("equation", r#"\N"]; x -> y &lt;"#).render(Format::Dot);
        assert!(dot.contains(r#"[label="\\N\"]; x -> y &amp;lt;\l"];"#), "{dot}");
    }
}
