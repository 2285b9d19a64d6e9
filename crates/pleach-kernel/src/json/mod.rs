//! The JSON form of a kernel: its source form under a version number. `docs/language.md` describes it.
//!
//! This is stored data. A file of any version up to [`VERSION`] must always open, and mean what it meant.

mod expr;
#[cfg(test)]
pub(crate) mod schema;
mod statement;

pub(crate) use statement::update;

use crate::diagnostic::{Result, refuse};
use crate::limits::{MAX_BLOCK_DEPTH, MAX_EXPRESSION_DEPTH};
use crate::source::{Declaration, Name, Source, Statement};
use crate::{Diagnostic, Kernel, Span};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

const VERSION: u64 = 1;

/// A block takes three levels of JSON and an operation two. The rest is what lies above and between them.
const MAX_NESTING: usize = 3 * MAX_BLOCK_DEPTH + 2 * MAX_EXPRESSION_DEPTH + 16;

/// A kernel. A valid document can still fail the checks of names and types.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "Pleach kernel"))]
#[serde(deny_unknown_fields)]
struct Document<'a> {
    #[cfg_attr(test, schemars(schema_with = "schema::version"))]
    version: u64,
    name: Cow<'a, Name>,
    arguments: Cow<'a, [Declaration]>,
    body: Cow<'a, [Statement]>,
}

/// What is read first, since the rest of a newer file need not make sense.
#[derive(Deserialize)]
#[serde(expecting = "a kernel")]
struct Header {
    version: u64,
}

impl Kernel {
    /// The kernel as JSON, with each expression on one line.
    pub fn to_json(&self) -> String {
        let Source { name, arguments, body } = self.source();
        let document =
            Document { version: VERSION, name: Cow::Borrowed(name), arguments: arguments.into(), body: body.into() };
        serde_json::to_string_pretty(&document).expect("every key is a string") + "\n"
    }

    /// Reads and checks a kernel. A fault of the JSON itself has a span in `text`; a fault of the kernel has none, but
    /// has the origin of its statement.
    pub fn from_json(text: &str) -> Result<Self> {
        let json = text.strip_prefix('\u{feff}').unwrap_or(text);
        let malformed = |error| malformed(&error, json, text.len() - json.len());
        let Header { version } = serde_json::from_str(json).map_err(malformed)?;
        let nowhere = Span::default();
        if version != VERSION {
            refuse!(
                nowhere,
                "the kernel is in JSON version {version}, and this Pleach reads version {VERSION}",
                "upgrade Pleach, or correct `version`"
            );
        }
        if nesting(json) > MAX_NESTING {
            refuse!(
                nowhere,
                "the JSON nests deeper than the limit of {MAX_NESTING} levels",
                "write a long sum as one list, and name parts with `let`"
            );
        }
        let mut reader = serde_json::Deserializer::from_str(json);
        reader.disable_recursion_limit();
        let Document { name, arguments, body, .. } = Document::deserialize(&mut reader).map_err(malformed)?;
        Self::from_source(Source { name: name.into_owned(), arguments: arguments.into(), body: body.into() })
    }
}

/// How deeply well-formed JSON nests. The reader's own limit is fixed, and too low.
fn nesting(json: &str) -> usize {
    let (mut rest, mut depth, mut deepest) = (json, 0_usize, 0);
    while let Some(start) = rest.find(['"', '[', ']', '{', '}']) {
        let mut length = 1;
        match rest.as_bytes()[start] {
            b'"' => {
                let mut strings = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<IgnoredAny>();
                strings.next();
                length = strings.byte_offset().max(1);
            }
            b'[' | b'{' => depth += 1,
            _ => depth = depth.saturating_sub(1),
        }
        (rest, deepest) = (&rest[start + length..], deepest.max(depth));
    }
    deepest
}

/// The refusal of `json`, which starts `offset` bytes into the text.
fn malformed(error: &serde_json::Error, json: &str, offset: usize) -> Diagnostic {
    let line_start: usize = json.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let end = json.ceil_char_boundary(line_start + error.column());
    let start = json.floor_char_boundary(end.saturating_sub(1));
    let span = Span { start: (offset + start) as u32, end: (offset + end) as u32 };
    let remedy = if error.is_data() { "follow the JSON form in docs/language.md" } else { "repair the JSON there" };
    Diagnostic::new(span, format!("the JSON is no kernel: {error}"), remedy)
}
