//! Refusals as data: a place, a cause and a remedy.

use serde::{Deserialize, Serialize};

/// A range of bytes in the kernel's text. Kernels that came from no text have empty spans.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    /// The first byte.
    pub start: u32,
    /// The byte after the last.
    pub end: u32,
}

impl Span {
    /// Whether the span points at nothing.
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }
}

/// Why a kernel or its input is refused. The message alone names what is at fault, so it reads well without the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}; {remedy}", origin.as_ref().map(|origin| format!("{origin}: ")).unwrap_or_default())]
pub struct Diagnostic {
    /// The cause, in lower case and without a full stop.
    pub message: String,
    /// What the user can do about it.
    pub remedy: String,
    /// Where in the text.
    pub span: Span,
    /// Where in the caller's own source, if the statement said.
    pub origin: Option<Box<str>>,
    /// Other places that take part, each with a label.
    pub related: Vec<(Span, String)>,
}

impl Diagnostic {
    /// A refusal at `span`.
    pub fn new(span: Span, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { message: message.into(), remedy: remedy.into(), span, origin: None, related: Vec::new() }
    }

    /// Adds another place that takes part.
    pub fn with_related(mut self, span: Span, label: impl Into<String>) -> Self {
        self.related.push((span, label.into()));
        self
    }

    /// Adds the caller's source location, unless there is one already.
    pub fn with_origin(mut self, origin: Option<&str>) -> Self {
        self.origin = self.origin.or(origin.map(Into::into));
        self
    }
}

/// The result of a step that may refuse the kernel.
pub(crate) type Result<T> = std::result::Result<T, Diagnostic>;

/// Returns a [`Diagnostic`] made of a span and two format strings.
macro_rules! refuse {
    ($span:expr, $message:literal, $remedy:literal $(,)?) => {
        return Err($crate::Diagnostic::new($span, format!($message), format!($remedy)))
    };
}
pub(crate) use refuse;

/// `1 axis`, `2 axes` and the like.
pub(crate) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
