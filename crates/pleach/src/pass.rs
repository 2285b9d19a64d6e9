//! The passes that choose a schedule, and the caller's own between them.

use crate::{Error, Options};
use pleach_stree::Schedule;
use std::fmt;
use std::sync::Arc;

/// A standard pass of [`automatic`](crate::pipeline::automatic). It keeps its place where the options turn it off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Hoists invariants, keeps shifted subexpressions in temps and factors sums.
    Simplify,
    /// Replaces the reads of cheap temps by their expressions.
    Inline,
    /// Distributes and fuses loops.
    Cluster,
    /// Gives time loops a second, tiled form.
    TileTime,
    /// Gives affine nests to the polyhedral scheduler.
    Reschedule,
    /// Blocks, threads and vectorizes the other nests.
    Map,
}

impl Phase {
    /// All of them, in the order in which they run.
    pub const ALL: [Self; 6] =
        [Self::Simplify, Self::Inline, Self::Cluster, Self::TileTime, Self::Reschedule, Self::Map];
}

type Body = dyn Fn(&mut Schedule, &Options) -> Result<(), Error> + Send + Sync;

/// A pass of the caller's, for [`Options::passes`]. The checker judges its work with all the rest.
///
/// ```
/// use pleach::pipeline::{Pass, Phase};
/// use pleach::{Loop, Options, Rewrite};
///
/// let kernel = pleach::parse("kernel scan(n: i64, inout a: f64[n]) { for i in 1..n { a[i] += a[i-1] } }")?;
/// let by_fours = Pass::after(Phase::Map, |schedule, _| Ok(schedule.apply(Rewrite::UnrollAndJam(Loop::new("a", "i"), 4))?));
/// let compiled = pleach::compile(&kernel, &Options { passes: vec![by_fours], ..Options::default() })?;
/// assert!(compiled.schedule.ends_with("unroll-and-jam a: i 4\n"));
/// # Ok::<(), pleach::Error>(())
/// ```
#[derive(Clone)]
pub struct Pass {
    /// The standard pass that it follows, if any.
    after: Option<Phase>,
    body: Arc<Body>,
}

impl Pass {
    /// Runs `body` on the schedule in source order, before all standard passes.
    pub fn first(body: impl Fn(&mut Schedule, &Options) -> Result<(), Error> + Send + Sync + 'static) -> Self {
        Self { after: None, body: Arc::new(body) }
    }

    /// Runs `body` between `phase` and the next standard pass.
    pub fn after(
        phase: Phase,
        body: impl Fn(&mut Schedule, &Options) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Self { after: Some(phase), ..Self::first(body) }
    }

    /// Runs those of [`Options::passes`] that have this place, in their order.
    pub(crate) fn run_all(after: Option<Phase>, schedule: &mut Schedule, options: &Options) -> Result<(), Error> {
        options.passes.iter().filter(|pass| pass.after == after).try_for_each(|pass| (pass.body)(schedule, options))
    }
}

impl fmt::Debug for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pass").field("after", &self.after).finish_non_exhaustive()
    }
}
