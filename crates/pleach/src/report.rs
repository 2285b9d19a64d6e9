//! A refusal with its source line underlined, as the command line and Python show it.

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Snippet};
use pleach_kernel::{Diagnostic, Span};
use pleach_stree::Refusal;

pub use annotate_snippets::Renderer;

/// Some lines of a file, with marks.
type Lines<'a> = Snippet<'a, Annotation<'a>>;

/// The report of a fault in the kernel `text`, which came from `path`. A [`Renderer`] prints it.
pub fn annotate<'a>(diagnostic: &'a Diagnostic, path: &'a str, text: &'a str) -> Group<'a> {
    report(diagnostic, path, text, None)
}

/// The report of a fault in a schedule, with the statements of the kernel that take part. Each is a path and a text.
pub fn annotate_schedule<'a>(
    refusal: &'a Refusal,
    schedule: (&'a str, &'a str),
    kernel: (&'a str, &'a str),
) -> Group<'a> {
    let ends = refusal.witness.iter().flat_map(|it| [(&it.earlier, "first"), (&it.later, "second")]);
    let marks = ends.filter_map(|(end, rank)| {
        Some(
            mark(AnnotationKind::Context, end.span, kernel.1)?
                .label(format!("`{}`, which must come {rank}", end.statement)),
        )
    });
    report(&refusal.diagnostic, schedule.0, schedule.1, lines(kernel.0, kernel.1, marks.collect()))
}

fn mark<'a>(kind: AnnotationKind, span: Span, text: &str) -> Option<Annotation<'a>> {
    // A fault at the very end is shown on the last line that has any text.
    let [start, end] = [span.start, span.end].map(|byte| text.trim_end().floor_char_boundary(byte as usize));
    (span != Span::default()).then(|| kind.span(start..end.max(start)))
}

fn lines<'a>(path: &'a str, text: &'a str, marks: Vec<Annotation<'a>>) -> Option<Lines<'a>> {
    (!marks.is_empty()).then(|| Snippet::source(text).path(path).annotations(marks))
}

fn report<'a>(diagnostic: &'a Diagnostic, path: &'a str, text: &'a str, elsewhere: Option<Lines<'a>>) -> Group<'a> {
    let related = diagnostic.related.iter();
    let related = related.filter_map(|(span, label)| Some(mark(AnnotationKind::Context, *span, text)?.label(label)));
    let marks = mark(AnnotationKind::Primary, diagnostic.span, text).into_iter().chain(related).collect();
    Level::ERROR
        .primary_title(&diagnostic.message)
        .elements(lines(path, text, marks).into_iter().chain(elsewhere))
        .elements(
            diagnostic.origin.iter().map(|origin| Level::NOTE.message(format!("the statement comes from {origin}"))),
        )
        .element(Level::HELP.message(&diagnostic.remedy))
}
