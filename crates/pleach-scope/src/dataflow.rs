//! Which write each read sees.
//!
//! In `for t { for x { b[x] = a[x-1] }; for x { a[x] = b[x] } }` the read of `a` sees the write at `(t-1, x-1)`, and
//! the initial value where `t` or `x` is 0. Writes are taken in stages, the closest in time first. Each stage serves
//! the instances that no closer one surely did, and within a stage a write hides those that it surely follows.
//!
//! Maydan, Amarasinghe and Lam's last-write trees and Feautrier's "Dataflow analysis of array and scalar references"
//! compute the same relation by lexicographic maxima. Projection and subtraction also cope with masked writes.

use crate::relation::{Footprint, Touch, eliminate, meet, swap_instances, without_axes};
use crate::{AccessId, Action, EquationId, Level, Meeting, Program, Scope};
use itertools::Itertools;
use pleach_expr::{Affine, Symbol};
use pleach_space::{Conjunction, Extent, GaveUp, Set};
use std::cmp::Reverse;
use std::sync::Arc;

/// The most pieces that the instances still in search of a write may fall into.
const MAX_OPEN_PIECES: usize = 64;

/// How many times one read may test a write against a later one.
const MAX_KILLS: usize = 512;

/// A write that a read can see.
#[derive(Clone, Debug)]
pub struct Source {
    /// The write.
    pub write: AccessId,
    /// What puts the write before the read.
    pub level: Level,
    /// The reading instances (`Symbol::Index`), each with the writing instance (`Symbol::Peer`) that it can see.
    pub pairs: Set,
}

impl Source {
    /// The reading instances that can see this write.
    pub fn readers(&self) -> Result<Set, GaveUp> {
        readers(self.pairs.clone())
    }
}

/// Where the values of a read come from, at the sizes that the context allows.
#[derive(Clone, Debug)]
pub struct Sources {
    /// The writes that can be the last before the read, the closest in time first.
    pub writes: Vec<Source>,
    /// The reading instances that can see what the array held at entry.
    pub initial: Set,
    /// Whether these are just the sources. Otherwise data decide, or the solver gave up, and there may be fewer.
    pub exact: bool,
}

impl Scope<'_> {
    /// Which writes a read sees. A write that may not happen hides no other, unless the read has the same guards.
    pub fn sources(&self, read: AccessId) -> Arc<Sources> {
        let search = || Search::new(self, read)?.run();
        self.sources.get(read, || Arc::new(search().unwrap_or_else(|_| self.every_earlier_write(read))))
    }

    /// The writes that the closed form allows to touch an element before `read` does, from the last equation back.
    pub(crate) fn earlier_writes(&self, read: AccessId) -> impl Iterator<Item = (AccessId, Level)> {
        let program = self.program;
        self.writes(program[read].array).iter().rev().flat_map(move |&write| {
            let order = move |level| program.order(write.equation, read.equation, level);
            let levels = program.levels(write.equation, read.equation).rev();
            levels.filter(move |&level| self.gaps(write, read, order(level)).is_some()).map(move |level| (write, level))
        })
    }

    /// The answer that needs no solver.
    fn every_earlier_write(&self, read: AccessId) -> Sources {
        let initial = self.program.instances(read);
        let source = |(write, level)| {
            let pairs = initial.intersect(&self.program.written_before(write, read, level).into());
            Source { write, level, pairs }
        };
        Sources { writes: self.earlier_writes(read).map(source).collect(), initial, exact: false }
    }
}

/// A write at one level, with the pairs in which it surely happens.
struct Candidate {
    source: Source,
    sure: Set,
}

/// The search for the sources of one read.
struct Search<'s, 'p> {
    scope: &'s Scope<'p>,
    read: AccessId,
    /// What is read and has no sure write yet.
    open: Footprint,
    exact: bool,
    kills: usize,
}

impl<'s, 'p> Search<'s, 'p> {
    fn new(scope: &'s Scope<'p>, read: AccessId) -> Result<Self, GaveUp> {
        let program = scope.program;
        let mut open = program.footprint(read)?;
        open.points = open.points.intersect(&program.in_bounds(read).into());
        Ok(Self { scope, read, open, exact: program.is_exact(read), kills: 0 })
    }

    fn run(mut self) -> Result<Sources, GaveUp> {
        let mut writes = Vec::new();
        for stage in self.stages() {
            if self.open.points.pieces().is_empty() {
                break;
            }
            let candidates = stage.into_iter().map(|(write, level)| self.candidate(write, level));
            let candidates: Vec<_> = candidates.flatten_ok().try_collect()?;
            for candidate in &candidates {
                let pairs = without_axes(self.unhidden(candidate, &candidates))?;
                if !pairs.is_empty() {
                    self.exact &= self.scope.program.is_exact(candidate.source.write);
                    writes.push(Source { pairs, ..candidate.source });
                }
            }
            for candidate in candidates {
                match unserved(&self.open.points, candidate.sure) {
                    Ok(rest) => self.open.points = rest,
                    Err(_) => self.exact = false,
                }
            }
        }
        Ok(Sources { writes, initial: without_axes(self.open.points)?, exact: self.exact })
    }

    /// The earlier writes in groups, such that every instance of a group runs after those of the groups behind it.
    fn stages(&self) -> Vec<Vec<(AccessId, Level)>> {
        let program = self.scope.program;
        // How many indices equal the read's, and whether an earlier equation rather than an earlier iteration follows.
        let closeness = |&(write, level): &(AccessId, Level)| match level {
            Level::Carried(depth) => (depth, true),
            Level::Independent => (program.shared_loops(write.equation, self.read.equation), false),
        };
        let together = |a: &(AccessId, Level), b: &(AccessId, Level)| {
            let ((depth, carried), first, second) = (closeness(a), a.0.equation, b.0.equation);
            closeness(b) == (depth, carried)
                && (carried || first == second || program.shared_loops(first, second) > depth)
        };
        let writes = self.scope.earlier_writes(self.read).sorted_by_key(|write| Reverse(closeness(write)));
        writes.as_slice().chunk_by(together).map(<[_]>::to_vec).collect()
    }

    fn candidate(&self, write: AccessId, level: Level) -> Result<Option<Candidate>, GaveUp> {
        let program = self.scope.program;
        let pairs = program.feeding(write, level, self.read, &self.open, Touch::Maybe)?;
        if pairs.is_empty() {
            return Ok(None);
        }
        let sure = if program.is_exact(write) {
            pairs.clone()
        } else if let Some(meeting) = program.runs_with(write, self.read.equation) {
            program.feeding(write, level, self.read, &self.open, Touch::Surely)?.intersect(&meeting.pairs().into())
        } else {
            Set::empty()
        };
        Ok(Some(Candidate { source: Source { write, level, pairs }, sure }))
    }

    /// The pairs of `candidate` that no sure write of its stage follows.
    fn unhidden(&mut self, candidate: &Candidate, stage: &[Candidate]) -> Set {
        let (program, write) = (self.scope.program, candidate.source.write);
        let mut pairs = candidate.source.pairs.clone();
        for later in stage.iter().filter(|later| !later.sure.pieces().is_empty()) {
            for level in program.levels(write.equation, later.source.write.equation).rev() {
                let order = program.order(write.equation, later.source.write.equation, level);
                if pairs.pieces().is_empty() {
                    return pairs;
                } else if self.kills == MAX_KILLS {
                    self.exact = false;
                    return pairs;
                } else if self.scope.may_overlap(write, later.source.write, order) {
                    self.kills += 1;
                    match unfollowed(&pairs, &later.sure, order) {
                        Ok(rest) => pairs = rest,
                        // What is too hard once would be so again, each time at the cost of a whole budget.
                        Err(_) => (self.exact, self.kills) = (false, MAX_KILLS),
                    }
                }
            }
        }
        pairs
    }
}

impl Program {
    /// The pairs in which `write` (`Symbol::Peer`) runs before `read` (`Symbol::Index`) at `level`.
    fn written_before(&self, write: AccessId, read: AccessId, level: Level) -> Conjunction {
        self.order(write.equation, read.equation, level).reversed().pairs()
    }

    /// The pairs of a point of `wanted`, which `read` reads, and an instance of `write` that touched it before.
    pub(crate) fn feeding(
        &self,
        write: AccessId,
        level: Level,
        read: AccessId,
        wanted: &Footprint,
        touch: Touch,
    ) -> Result<Set, GaveUp> {
        let writers = self.touching(write, &wanted.coordinates, touch)?;
        meet(&wanted.points, &writers.intersect(&self.written_before(write, read, level).into()))
    }

    /// The pairs in which `write` happens whenever the instance of `reader` runs, because the same evaluations of masks
    /// and dynamic bounds decide both.
    pub(crate) fn runs_with(&self, write: AccessId, reader: EquationId) -> Option<Meeting> {
        let writer = &self[write.equation];
        let masks = writer.guards.iter().filter(|guard| guard.set.is_none());
        let masks = masks.map(|mask| self[reader].guards.iter().any(|guard| guard.id == mask.id).then_some(mask.depth));
        let dynamic = writer.space.intervals.iter().rposition(|loop_| !matches!(loop_.extent, Extent::Affine { .. }));
        let loops = dynamic.map(|depth| (depth < self.shared_loops(write.equation, reader)).then_some(depth + 1));
        let depth = masks.chain(loops).try_fold(0, |deepest, depth| Some(deepest.max(depth?)))?;
        let unconditional =
            self[write].certain || matches!(writer.action, Action::Assign { .. }) || self.is_scalar(self[write].array);
        unconditional.then_some(Meeting::within(depth))
    }
}

fn readers(pairs: Set) -> Result<Set, GaveUp> {
    eliminate(pairs, |symbol| matches!(symbol, Symbol::Peer(_)))
}

/// `a` without `b`, unless that falls into too many pieces.
fn remove(a: &Set, b: &Set) -> Result<Set, GaveUp> {
    let rest = a.subtract(b)?;
    let rest = if rest.pieces().len() > MAX_OPEN_PIECES / 8 { rest.coalesce() } else { rest };
    if rest.pieces().len() > MAX_OPEN_PIECES { Err(GaveUp::OutOfBudget) } else { Ok(rest) }
}

/// The points of `open` that have no writing instance in `pairs`.
pub(crate) fn unserved(open: &Set, pairs: Set) -> Result<Set, GaveUp> {
    remove(open, &readers(pairs)?)
}

/// The `pairs` whose write is not followed, in the given `order`, by a write that `later` has for the same read.
fn unfollowed(pairs: &Set, later: &Set, order: Meeting) -> Result<Set, GaveUp> {
    let third = |symbol| if let Symbol::Peer(depth) = symbol { Some(Affine::from(Symbol::Aux(depth))) } else { None };
    let order = order.pairs().substitute(&|symbol| third(symbol).or_else(|| swap_instances(symbol)));
    let followed = later.substitute(&third).intersect(&order.into());
    remove(pairs, &eliminate(followed, |symbol| matches!(symbol, Symbol::Aux(_)))?)
}
