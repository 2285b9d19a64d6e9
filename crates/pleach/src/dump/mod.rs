//! Each stage of a compilation, for people and for tools.
//!
//! A stage becomes an [`Outline`], which prints as text, JSON or DOT. [`html`] puts several stages on one page.
//!
//! ```
//! use pleach::dump::{Format, Stage, outline};
//!
//! let kernel = pleach::parse("kernel scan(n: i64, inout a: f64[n]) { for i in 1..n { a[i] += a[i-1] } }")?;
//! let text = outline(&kernel, &pleach::Options::default(), Stage::Deps)?.render(Format::Text);
//! assert!(text.contains("flow S1 a[i] -> S1 a[i - 1]  # distance (1); carried by i; proven"));
//! # Ok::<(), pleach::Error>(())
//! ```

mod cost;
mod equations;
mod extents;
mod flow;
mod html;
mod ir;
mod notation;
mod outline;
mod ranks;
mod schedule;
mod subsets;

pub use cost::cost;
pub(crate) use cost::shortened;
pub use equations::{accesses, accesses_at};
pub use flow::dependences;
pub use html::html;
pub use ir::loops;
pub use notation::Notation;
pub use outline::{Edge, Format, Outline};
pub use ranks::traffic;
pub use schedule::{clusters, tree};
pub use subsets::{subsets, tree_with_subsets};

use crate::{Compiled, Error, Options, compile};
use pleach_cluster::Cluster;
use pleach_kernel::Kernel;
use pleach_lower::c::CFile;
use pleach_scope::{Program, Scope};
use pleach_stree::ScheduleTree;

/// A stage of the compilation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Stage {
    /// What each equation reads and writes, and who uses each array.
    Accesses,
    /// The dependences, and the writes that each read sees.
    Deps,
    /// The equations that share loops, guards and syncs.
    Clusters,
    /// The rewrites that lead from source order to the tree, as a schedule file.
    Schedule,
    /// The final schedule tree.
    Tree,
    /// The loop IR.
    Loops,
    /// The C.
    C,
    /// What each node of the schedule tree costs.
    Cost,
}

/// Compiles as far as `stage` needs, and describes it. Accesses and dependences are those of the statements as written,
/// whatever the options.
///
/// # Errors
/// Those of [`compile`]. A tree that the checker or the loop generator rejects is still described, with the reason.
pub fn outline(kernel: &Kernel, options: &Options, stage: Stage) -> Result<Outline, Error> {
    let written = || crate::pipeline::equations(kernel, &Options { reorder_only: true, ..options.clone() });
    Ok(match stage {
        Stage::Accesses => accesses_at(kernel, &crate::Arguments::new())?,
        Stage::Deps => dependences(&Scope::new(&written()?)),
        Stage::Clusters => scheduled(kernel, options, |program, found, _| clusters(program, found))?,
        Stage::Schedule => steps(&compile(kernel, options)?.schedule),
        Stage::Tree => scheduled(kernel, options, |program, _, found| tree(program, found))?,
        Stage::Loops => loops(&compile(kernel, options)?.function),
        Stage::C => c(&compile(kernel, options)?.c),
        Stage::Cost => cost(&crate::cost::price(kernel, options, &crate::Arguments::new())?),
    })
}

/// Describes the schedule that the code is made from, or else the one that was rejected.
fn scheduled(
    kernel: &Kernel,
    options: &Options,
    describe: impl Fn(&Program, &[Cluster], &ScheduleTree) -> Outline,
) -> Result<Outline, Error> {
    match compile(kernel, options) {
        Ok(Compiled { program, clusters, tree, .. }) => Ok(describe(&program, &clusters, &tree)),
        Err(error @ (Error::Illegal(_) | Error::Unscannable(_))) => {
            let schedule = crate::pipeline::scheduled(kernel, options)?;
            let tree = pleach_schedule::finish(&schedule, &Scope::new(schedule.program()), options.target())?;
            Ok(describe(schedule.program(), schedule.clusters(), &tree).told(
                "rejected",
                "REJECTED:",
                Some(error.to_string()),
            ))
        }
        Err(error) => Err(error),
    }
}

/// A schedule file. Its label, and so its text, is the file.
pub fn steps(file: &str) -> Outline {
    Outline::new("schedule", file.trim_end()).field("lines", file.lines().skip(1).collect::<Vec<_>>())
}

/// The C. Its label, and so its text, is the source file.
pub fn c(file: &CFile) -> Outline {
    let outline = Outline::new("c", file.source.trim_end()).field("name", &file.name);
    outline.field("source", &file.source).field("header", &file.header).field("undefined", &file.undefined)
}
