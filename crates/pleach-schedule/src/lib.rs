//! The automatic scheduler. It changes a [`Schedule`] through rewrites only, so what it does can be saved and replayed.

mod affine;
mod blocking;
mod inlining;
mod mapping;
mod teams;
mod thinning;
mod time;

use mapping::{Mapper, Whose};
use pleach_cost::Machine;
use pleach_expr::Symbol;
use pleach_scope::Scope;
use pleach_space::{Conjunction, Constraint, Set};
use pleach_stree::{Illegal, Schedule, ScheduleTree};

pub use affine::reschedule;
pub use inlining::inline_temps;
pub use time::tile_time;

/// A loop with a constant number of trips below this is left to one thread, and to scalars.
const SHORT_LOOP: i128 = 8;

/// A chain of temps that walks no more rows than this runs best as one loop.
const MOST_SLIM_ROWS: u32 = 12;

/// What to schedule for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target {
    /// The machine.
    pub machine: Machine,
    /// Take the paths meant for large problems at any size, with tiny, unequal tiles.
    pub stress: bool,
}

impl Target {
    /// Whether a loop with this constant number of trips is too short for threads and vectors.
    fn is_short(self, trips: Option<i128>) -> bool {
        !self.stress && trips.is_some_and(|trips| trips < SHORT_LOOP)
    }
}

/// Whether a domain bounds `index` and one of some `others` by each other, as a triangle does.
fn is_uneven(domain: &Set, index: usize, others: impl Fn(usize) -> bool) -> bool {
    let is_other = |symbol| matches!(symbol, Symbol::Index(other) if other as usize != index && others(other as usize));
    domain.pieces().iter().flat_map(Conjunction::constraints).map(Constraint::form).any(|form| {
        form.coefficient(Symbol::index(index)) != 0
            && form.mentions(is_other)
            && !form.mentions_in_floor(|symbol| !symbol.is_param())
    })
}

/// Tiles, threads and vectorizes the clusters that [`reschedule`] has left alone. The steps are drafts, which are yet to be checked.
///
/// # Errors
/// A fault of the scheduler.
pub fn plan(schedule: &mut Schedule, target: Target) -> Result<(), Illegal> {
    Mapper { schedule, target, whose: Whose::Source }.run()
}

/// The tree to be checked and lowered. Loops that hold no source statement get the default mapping, and teams the
/// sizes from which on they start. `scope` is that of the schedule's program.
///
/// # Errors
/// A fault of the scheduler.
pub fn finish(schedule: &Schedule, scope: &Scope, target: Target) -> Result<ScheduleTree, Illegal> {
    let mut tree = if schedule.program().equations.iter().all(|equation| equation.name.is_some()) {
        schedule.finish(scope)
    } else {
        let mut mapped = schedule.clone();
        Mapper { schedule: &mut mapped, target, whose: Whose::Added }.run()?;
        mapped.finish(scope)
    };
    if !target.stress {
        teams::weigh(schedule.program(), &mut tree.root, &mut Vec::new());
    }
    Ok(tree)
}
