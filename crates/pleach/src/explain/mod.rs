//! What the optimizer did with a kernel, and what kept it from doing more, in the user's names.
//!
//! ```
//! use pleach::explain::Topic;
//!
//! let text = "kernel scan(n: i64, inout a: f64[n]) {\n  for i in 1..n { a[i] += a[i-1] }\n}";
//! let source = pleach::Source::new("scan.pleach", text);
//! let explanation = pleach::explain(&pleach::parse(text)?, &pleach::Options::default(), &source)?;
//! let sequential = explanation.about(Topic::Sequential).next().unwrap();
//! assert_eq!(sequential.text, "a flow dependence on a orders i");
//! assert_eq!(sequential.cause.as_ref().unwrap().second.access, "a[i - 1]");
//! # Ok::<(), pleach::Error>(())
//! ```
//!
//! The findings come from the finished tree and from what the loop generator made of it, not from the scheduler's notes, so
//! they hold for any schedule.

mod cause;
mod survey;
mod text;

pub(crate) use survey::{tile_words, tiles};

use crate::pipeline::equations;
use crate::{Compiled, Error, Options, Source, compile};
use pleach_kernel::Kernel;
use pleach_scope::Program;
use serde::Serialize;

/// The findings about one compilation. It displays as a screenful.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Explanation {
    /// The kernel's name.
    pub kernel: String,
    /// Its file.
    pub path: String,
    /// By topic, and then in the order of the tree.
    pub findings: Vec<Finding>,
}

/// One thing that holds of some statements.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// What kind of thing.
    pub topic: Topic,
    /// The statements.
    pub statements: Vec<Statement>,
    /// Where a dependence keeps two nests apart, those of the second.
    pub apart_from: Vec<Statement>,
    /// The loops that it is about.
    pub loops: Vec<String>,
    /// The thing, as a clause.
    pub text: String,
    /// The dependence behind it. Where a finding stands for several loops, that of the first.
    pub cause: Option<Cause>,
}

/// What a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Topic {
    /// Terms are computed ahead, into temps.
    Simplified,
    /// A temp is computed where it is read.
    Inlined,
    /// Loops of the source have become one.
    Fused,
    /// Loops run tile by tile.
    Tiled,
    /// An array is copied into the order of its reading.
    Packed,
    /// A temp has less storage than it was declared with, or a copy for each iteration.
    Contracted,
    /// Threads share a loop.
    Threaded,
    /// The code of a loop has vectors.
    Vectorized,
    /// The schedule asks for vectors, and the code has none.
    Scalar,
    /// A dependence keeps a loop in order.
    Sequential,
    /// A loop runs in order although no dependence demands that.
    Serial,
    /// Two neighbouring nests have loops of their own.
    Unfused,
}

/// A statement of the source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Statement {
    /// What it writes.
    pub name: String,
    /// Its first line.
    pub line: Option<usize>,
    /// Whether it is a `let`, a condition or a bound.
    pub scalar: bool,
    /// Whether only a term of it is meant, which is computed ahead.
    pub term: bool,
    /// Whether its form in time tiles is meant.
    pub time_tiled: bool,
}

/// A dependence, at one pair of iterations.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cause {
    /// `flow`, `anti`, `output` or `reduction`.
    pub kind: String,
    /// The array.
    pub array: String,
    /// Whether it surely occurs. If not, data decide or the solver gave up.
    pub proven: bool,
    /// The access that runs first.
    pub first: End,
    /// The one that must follow it.
    pub second: End,
}

/// One end of a dependence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct End {
    /// The element.
    pub access: String,
    /// `reads`, `writes`, `updates`, `pushes` or `takes`.
    pub does: &'static str,
    /// Its line.
    pub line: Option<usize>,
    /// Its statement's place in the caller's own source.
    pub origin: Option<String>,
    /// The iteration, outermost index first. Empty if the solver found none.
    pub indices: Vec<(String, i64)>,
}

impl Explanation {
    /// The findings on one topic.
    pub fn about(&self, topic: Topic) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.topic == topic)
    }
}

/// Compiles a kernel, and explains the result. `source` gives the lines.
///
/// # Errors
/// Those of [`compile`].
pub fn explain(kernel: &Kernel, options: &Options, source: &Source) -> Result<Explanation, Error> {
    Ok(of(&equations(kernel, options)?, &compile(kernel, options)?, options, source))
}

/// The explanation of how the equations `written` were compiled.
pub(crate) fn of(written: &Program, compiled: &Compiled, options: &Options, source: &Source) -> Explanation {
    let findings = survey::findings(written, compiled, options, source);
    Explanation { kernel: written.name.clone(), path: source.path.into(), findings }
}
