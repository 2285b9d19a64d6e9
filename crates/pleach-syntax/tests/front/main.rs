//! The front end as its users meet it: text, JSON and the builder in, a typed kernel or a refusal out.

mod doors;
mod grammar;
mod limits;
mod mutation;
mod refusals;
mod streams;
mod typing;

use pleach_kernel::{Diagnostic, Kernel};
use pleach_syntax::{parse, print};

/// A kernel that uses every construct, as the printer writes it.
const TOUR: &str = include_str!("data/tour.pleach");

/// [`TOUR`] as version 1 wrote it. Stored files must keep opening, so this one is never edited.
const TOUR_JSON: &str = include_str!("data/tour-v1.json");

/// A kernel around `body`, with an argument of each kind.
fn around(body: &str) -> String {
    let arrays =
        "in src: f32[n], inout a: f32[n], inout b: f64[n], inout k: i32[n], inout m: f64[n, n], out total: i64";
    format!("kernel test(n: i64, j: i32, x: f32, y: f64, {arrays}) {{\n{body}\n}}")
}

/// Checks that a kernel comes back from its text and from its JSON.
#[track_caller]
fn assert_round_trips(kernel: &Kernel) {
    let (text, json) = (print(kernel), kernel.to_json());
    assert_eq!(parse(&text).unwrap().to_json(), json);
    assert_eq!(print(&Kernel::from_json(&json).unwrap()), text);
}

#[track_caller]
fn accepted(text: &str) -> Kernel {
    let kernel = parse(text).unwrap_or_else(|error| panic!("{error}"));
    assert_round_trips(&kernel);
    kernel
}

/// The refusal that `result` must be, which must say `words`.
#[track_caller]
fn refused(result: Result<Kernel, Diagnostic>, words: &str) -> Diagnostic {
    let Err(error) = result else { panic!("accepted instead of: {words}") };
    assert!(error.to_string().contains(words), "`{error}` does not say: {words}");
    error
}

fn underlined(text: &str, span: pleach_kernel::Span) -> &str {
    &text[span.start as usize..span.end as usize]
}
