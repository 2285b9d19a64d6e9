//! A refusal with its source line underlined, as the command line and Python show it.

use annotate_snippets::{AnnotationKind, Group, Level, Snippet};
use pleach_kernel::{Diagnostic, Span};

pub use annotate_snippets::Renderer;

/// The report of a fault in the kernel `text`, which came from `path`. A [`Renderer`] prints it.
pub fn annotate<'a>(diagnostic: &'a Diagnostic, path: &'a str, text: &'a str) -> Group<'a> {
    let mark = |kind: AnnotationKind, span: Span| {
        // A fault at the very end is shown on the last line that has any text.
        let [start, end] = [span.start, span.end].map(|byte| text.trim_end().floor_char_boundary(byte as usize));
        (span != Span::default()).then(|| kind.span(start..end.max(start)))
    };
    let related =
        diagnostic.related.iter().filter_map(|(span, label)| Some(mark(AnnotationKind::Context, *span)?.label(label)));
    let marks: Vec<_> = mark(AnnotationKind::Primary, diagnostic.span).into_iter().chain(related).collect();
    let snippet = (!marks.is_empty()).then(|| Snippet::source(text).path(path).annotations(marks));
    Level::ERROR
        .primary_title(&diagnostic.message)
        .elements(snippet)
        .elements(
            diagnostic.origin.iter().map(|origin| Level::NOTE.message(format!("the statement comes from {origin}"))),
        )
        .element(Level::HELP.message(&diagnostic.remedy))
}
