//! The outline that every stage is described in, and its three renderings.
//!
//! Text indents children under their parent, and JSON nests them. DOT draws a tree of boxes, with a run of childless
//! entries as one box; or, for an outline whose entries have ids, just those and the [`Edge`]s between them.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value, json};

/// How an outline is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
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
    /// A few words. Like edges are drawn as one arrow, with a line for each label.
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
                let mut lines =
                    ["node [shape=box, fontname=monospace];", "edge [fontname=monospace];"].map(String::from).into();
                self.draw_relations(&mut lines);
                if self.entries().all(|entry| entry.id.is_none()) {
                    lines.push("ordering=out;".into());
                    draw_tree(std::slice::from_ref(self), &mut lines);
                }
                format!("digraph {{\n  {}\n}}\n", lines.join("\n  "))
            }
        }
    }

    /// This entry and all below it, each before its children.
    pub fn entries(&self) -> impl Iterator<Item = &Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || stack.pop().inspect(|entry| stack.extend(entry.children.iter().rev())))
    }

    fn line(&self) -> String {
        if self.notes.is_empty() { self.label.clone() } else { format!("{}  # {}", self.label, self.notes.join("; ")) }
    }

    fn write_text(&self, depth: usize, text: &mut String) {
        text.extend(["  ".repeat(depth), self.line(), "\n".into()]);
        self.children.iter().for_each(|child| child.write_text(depth + 1, text));
    }

    fn draw_relations(&self, lines: &mut Vec<String>) {
        lines
            .extend(self.entries().filter_map(|entry| Some(draw_box(entry.id.as_ref()?, &entry.render(Format::Text)))));
        let edges = self.entries().filter_map(|entry| entry.edge.as_ref()).unique();
        let edges = edges.sorted_by_key(|edge| (&edge.from, &edge.to, edge.certain)).collect_vec();
        lines.extend(edges.chunk_by(|a, b| (&a.from, &a.to, a.certain) == (&b.from, &b.to, b.certain)).map(arrow));
    }
}

/// Draws one entry and what is under it, or several childless ones, and gives the name of the box.
fn draw_tree(run: &[Outline], lines: &mut Vec<String>) -> String {
    let is_childless = |entry: &Outline| entry.children.is_empty();
    let (name, first) = (lines.len().to_string(), &run[0]);
    if first.children.iter().all(is_childless) {
        lines.push(draw_box(&name, &run.iter().map(|entry| entry.render(Format::Text)).join("")));
        return name;
    }
    lines.push(draw_box(&name, &first.line()));
    for children in first.children.chunk_by(|a, b| is_childless(a) && is_childless(b)) {
        let child = draw_tree(children, lines);
        lines.push(format!("{name} -> {child};"));
    }
    name
}

fn draw_box(name: &str, text: &str) -> String {
    format!("{} [label={}];", quote(name), label(text.lines()))
}

fn arrow(edges: &[&Edge]) -> String {
    let Edge { from, to, certain, .. } = edges[0];
    let style = if *certain { "" } else { ", style=dashed" };
    format!("{} -> {} [label={}{style}];", quote(from), quote(to), label(edges.iter().map(|edge| &*edge.label)))
}

/// Left-aligned lines. Each is a string of its own, because Graphviz limits their length.
fn label<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.map(|line| format!("\"{}\\l\"", escape(line))).join(" + ")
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
