//! A schedule is a program, its tree, and the rewrites that led from source order to that tree.
//!
//! A rewrite only reshapes. Whether the result is legal is for the checker to say, which knows nothing of rewrites. The
//! tree in between is bare: teams, barriers, the tests of masks, the storage of scalars and the reductions of mapped
//! loops follow from its shape, and are added when it is [finished](Schedule::finish).

mod band;
mod compute_at;
mod contract;
mod expand;
mod find;
mod footprint;
mod illegal;
mod inline;
mod map;
mod nest;
mod passes;
mod sequence;
mod step;
mod text;
mod thin;

pub use contract::MOST_SLOTS;
pub(crate) use find::sequence;
pub use illegal::Illegal;
pub use passes::{LIST_SHARE, fewest_steps};
pub use step::{Item, Loop, Rewrite, Statement, Temps, Threshold, TimeTile};
pub use text::Refusal;

use crate::{Mapping, Path, ScheduleTree, check};
use illegal::refuse;
use pleach_cluster::{Cluster, Freedom, Skew};
use pleach_scope::{Program, Scope};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

type Result<T = ()> = std::result::Result<T, Illegal>;

/// A program with a schedule that rewrites change.
#[derive(Clone, Debug)]
pub struct Schedule {
    program: Arc<Program>,
    /// If not set, each equation is alone.
    clusters: OnceLock<Arc<[Cluster]>>,
    /// The ways to tile the time loops of the clusters.
    skews: OnceLock<Vec<Skew>>,
    tree: ScheduleTree,
    steps: Vec<Rewrite>,
    /// The lines of the steps. Each is written when it is made, since later ones can change what its names mean.
    text: String,
    freedom: Freedom,
    /// Where the last search for a statement ended. The next starts there, since steps tend to follow the tree.
    last_found: Arc<Mutex<Path>>,
    /// The parts of each statement, by its name, if splits have asked and no step has changed the statements since.
    parts: Option<HashMap<String, Vec<Option<String>>>>,
}

impl Schedule {
    /// The program in source order, on one thread. `freedom` says whether float updates commute, and what
    /// [`Rewrite::Cluster`] may count on.
    pub fn new(program: Program, freedom: Freedom) -> Self {
        let clusters = passes::as_written(&program);
        Self::from_clusters(program, clusters, freedom)
    }

    /// The program in the order of some clusters of the caller's, which no step records.
    pub fn from_clusters(program: Program, clusters: Vec<Cluster>, freedom: Freedom) -> Self {
        let tree = ScheduleTree::unfinished(&program, &clusters);
        let (program, clusters) = (Arc::new(program), OnceLock::from(Arc::from(clusters)));
        let (skews, steps, text, last_found) = Default::default();
        Self { program, clusters, skews, tree, steps, text, freedom, last_found, parts: None }
    }

    /// The equations, which some rewrites change.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The same as a value that outlasts further steps.
    pub fn snapshot(&self) -> Arc<Program> {
        self.program.clone()
    }

    /// The clusters that the tree was first built from.
    pub fn clusters(&self) -> &[Cluster] {
        self.clusters.get_or_init(|| passes::as_written(&self.program).into())
    }

    /// The bare tree.
    pub fn tree(&self) -> &ScheduleTree {
        &self.tree
    }

    /// The rewrites made so far.
    pub fn steps(&self) -> &[Rewrite] {
        &self.steps
    }

    /// What the schedule was given at its start.
    pub fn freedom(&self) -> Freedom {
        self.freedom
    }

    /// The equations and their first clusters.
    pub fn into_parts(self) -> (Program, Vec<Cluster>) {
        let clusters = self.clusters().to_vec();
        (Arc::unwrap_or_clone(self.program), clusters)
    }

    /// Makes a rewrite if the checker proves the result legal.
    ///
    /// # Errors
    /// Those of [`Schedule::draft`] and [`Schedule::check`]. Nothing has changed then.
    pub fn apply(&mut self, step: Rewrite) -> Result {
        let mut next = self.clone();
        next.draft(step)?;
        next.check()?;
        *self = next;
        Ok(())
    }

    /// Makes a rewrite without proving it legal, so that one [`Schedule::check`] can serve for many, and so that a
    /// step may mend what the one before has broken.
    ///
    /// # Errors
    /// If it names something that is not there, or does not fit the shape of the tree. No instance has moved then.
    pub fn draft(&mut self, step: Rewrite) -> Result {
        use Rewrite::{Cluster, ComputeAt, Expand, Inline, Simplify, Thin, TileTime};
        if matches!(
            step,
            Simplify(_) | Cluster | TileTime(_) | Thin(..) | Expand { .. } | Inline { .. } | ComputeAt { .. }
        ) {
            self.parts = None;
        }
        match &step {
            Rewrite::Simplify(temps) => self.simplify(*temps),
            Rewrite::Cluster => self.cluster(),
            Rewrite::TileTime(tiles) => self.tile_time(tiles),
            Rewrite::Nest(items) => self.nest(items),
            Rewrite::Split { statement, condition, part } => self.split(statement, condition, part),
            Rewrite::Fuse(first, second) => self.fuse(first, second),
            Rewrite::Distribute(at) => self.distribute(at),
            Rewrite::Thin(at, rows) => self.thin(at, *rows),
            Rewrite::Interchange(around, names) => self.interchange(around, names),
            Rewrite::Reverse(at) => self.reverse(at),
            Rewrite::Skew { at, by, factor } => self.skew(at, by, *factor),
            Rewrite::Shift(at, by) => self.shift(at, by),
            Rewrite::Tile(around, sizes) => self.tile(around, sizes),
            Rewrite::Wavefront(around, names) => self.wavefront(around, names),
            Rewrite::UnrollAndJam(at, size) => self.unroll_and_jam(at, *size),
            Rewrite::Unroll(at) => self.map(at, Mapping::Unrolled),
            Rewrite::Unfold(at) => self.map(at, Mapping::Unfolded),
            Rewrite::Vectorize(at, bytes) => self.map(at, Mapping::Vector(*bytes)),
            Rewrite::Parallelize(at, sharing) => self.map(at, Mapping::Threads(*sharing)),
            Rewrite::Accumulate(at) => self.map(at, Mapping::Accumulated),
            Rewrite::Pack { at, array, read } => self.pack(at, array, *read),
            Rewrite::Privatize { at, temp } => self.privatize(at, temp),
            Rewrite::Expand { at, temp } => self.expand(at, temp),
            Rewrite::Contract { at, temp } => self.contract(at, temp),
            Rewrite::Inline { temp } => self.inline(temp),
            Rewrite::ComputeAt { at, temp } => self.compute_at(at, temp),
        }?;
        self.text += &(self.show(&step) + "\n");
        self.steps.push(step);
        Ok(())
    }

    /// The whole tree, ready for the checker and for lowering. Its teams always start. `scope` is that of the program.
    pub fn finish(&self, scope: &Scope) -> ScheduleTree {
        self.tree.clone().finish(scope, self.freedom.reassociate)
    }

    /// Proves the schedule legal.
    ///
    /// # Errors
    /// [`Illegal::Violates`], with the dependence that forbids it if there is one.
    pub fn check(&self) -> Result {
        let scope = Scope::new(&self.program);
        check(&scope, &self.finish(&scope), self.freedom.reassociate).map_err(|found| Illegal::of(&self.program, found))
    }
}
