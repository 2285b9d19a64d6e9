//! Whether a temp carries no value into, out of or across the iterations of a loop, so that each can have its own.
//!
//! In `for t { forall x { buf[x] = a[t, x] }; forall x { b[t, x] = buf[n-1-x] } }` the iterations of `t` conflict on
//! `buf` only because they reuse it. This is the test of Maydan, Amarasinghe and Lam, "Array data-flow analysis and its
//! use in array privatization".

use crate::{AccessId, EquationId, Level, Meeting, Obstacle, Recent, Scope, Source};
use itertools::{Itertools, iproduct};
use pleach_expr::ArrayId;
use pleach_kernel::Role;
use std::cmp::Ordering;

impl Scope<'_> {
    /// Whether each iteration of a loop could have its own copy of the temp `array`. The loop holds `equations`, has
    /// equal indices above `depth`, and runs over the index at `depth`. True if every read in it surely sees a write of
    /// its own iteration, and no read outside it can see a write in it.
    pub fn is_private(&self, array: ArrayId, equations: &[EquationId], depth: usize) -> bool {
        if self.program[array].role != Role::Temp {
            return false;
        }
        let body = Body { scope: self, equations: equations.iter().copied().sorted_unstable().collect(), depth };
        let (inside, outside): (Vec<_>, Vec<_>) = self.reads(array).iter().partition(|&&read| body.holds(read));
        inside.iter().all(|&read| body.may_feed(read))
            && inside.iter().all(|&read| body.plainly_feeds(read) || body.recently_feeds(read) || body.feeds(read))
            && !outside.iter().any(|&read| body.reaches(read))
    }

    /// Whether two iterations of such a loop may touch one element of `array`, one of them to write it.
    pub fn is_shared(&self, array: ArrayId, equations: &[EquationId], depth: usize) -> bool {
        let inside = |access: &&AccessId| equations.contains(&access.equation);
        let (writes, all) = (self.writes(array).iter().filter(inside), self.accesses(array).iter().filter(inside));
        iproduct!(writes, all, [Ordering::Less, Ordering::Greater])
            .any(|(&write, &other, next)| self.may_overlap(write, other, Meeting { depth, next: Some(next) }))
    }

    /// Whether the iterations of such a loop conflict on the temp `array` only because they reuse it, so that
    /// [expansion](Self::expansion) frees them.
    pub fn is_reused(&self, array: ArrayId, equations: &[EquationId], depth: usize) -> bool {
        self.program[array].role == Role::Temp
            && self.is_shared(array, equations, depth)
            && self.is_private(array, equations, depth)
    }

    /// Like [`Self::is_private`], with a value that enters, crosses or leaves the loop as the reason.
    pub(crate) fn require_private(
        &self,
        temp: ArrayId,
        equations: &[EquationId],
        depth: usize,
    ) -> Result<(), Obstacle> {
        if self.is_private(temp, equations, depth) {
            return Ok(());
        }
        let program = self.program;
        let holds = |access: AccessId| equations.contains(&access.equation);
        for &read in self.reads(temp) {
            let sources = self.sources(read);
            for Source { write, level, pairs } in &sources.writes {
                let why = match (holds(*write), holds(read)) {
                    (false, true) => "may carry a value into the loop",
                    (true, false) => "may carry a value out of the loop",
                    (true, true) if *level <= Level::Carried(depth) => {
                        "may carry a value from one iteration to another"
                    }
                    _ => continue,
                };
                program.forbid(pairs, read, Some(*write), why)?;
            }
            if holds(read) {
                program.forbid(&sources.initial, read, None, "may be read in the loop before it is written")?;
            }
        }
        Err(program.obstacle(temp, "is not known to be private to the loop"))
    }
}

/// The equations of a loop, which need not be one loop in the source.
struct Body<'s, 'p> {
    scope: &'s Scope<'p>,
    equations: Vec<EquationId>,
    depth: usize,
}

impl Body<'_, '_> {
    fn holds(&self, access: AccessId) -> bool {
        self.equations.binary_search(&access.equation).is_ok()
    }

    fn iteration(&self) -> Meeting {
        Meeting::within(self.depth + 1)
    }

    fn writes(&self, read: AccessId) -> impl DoubleEndedIterator<Item = AccessId> {
        self.scope.writes(self.scope.program[read].array).iter().copied()
    }

    /// The body's writes of the array in equations before that of `read`, from the last back.
    fn writes_before(&self, read: AccessId) -> impl Iterator<Item = AccessId> {
        self.writes(read).rev().filter(move |&write| write.equation < read.equation && self.holds(write))
    }

    /// A cheap condition that [`Self::feeds`] needs.
    fn may_feed(&self, read: AccessId) -> bool {
        self.writes_before(read).any(|write| self.scope.may_overlap(write, read, self.iteration()))
    }

    /// A cheap condition that implies [`Self::feeds`]: a sure write covers the read, and no write that can come between
    /// them belongs to another iteration.
    fn plainly_feeds(&self, read: AccessId) -> bool {
        let (scope, program) = (self.scope, self.scope.program);
        let shared_with = |write: AccessId| program.shared_loops(write.equation, read.equation);
        let cover = self.writes_before(read).find(|&write| program.is_exact(write) && scope.covers(write, read));
        cover.map(shared_with).is_some_and(|shared| {
            let apart = (shared..=self.depth).cartesian_product([Ordering::Less, Ordering::Greater]);
            let strays = |write| {
                apart.clone().any(|(depth, next)| scope.may_overlap(write, read, Meeting { depth, next: Some(next) }))
            };
            self.writes(read).all(|write| shared_with(write) < shared || self.holds(write) && !strays(write))
        })
    }

    /// A cheap condition that implies [`Self::feeds`], for a read that several writes serve.
    fn recently_feeds(&self, read: AccessId) -> bool {
        let is_local = |recent: &Recent| self.holds(recent.write) && recent.equal > self.depth;
        self.scope.recent_writes(read).is_some_and(|recent| recent.iter().all(is_local))
    }

    /// Whether a read in the body sees only writes of its own iteration.
    fn feeds(&self, read: AccessId) -> bool {
        let (sources, iteration) = (self.scope.sources(read), self.iteration().pairs().into());
        let is_local = |source: &Source| self.holds(source.write) && source.pairs.is_subset(&iteration);
        sources.initial.is_empty() && sources.writes.iter().all(is_local)
    }

    /// Whether a read outside the body can see one of its writes.
    fn reaches(&self, read: AccessId) -> bool {
        self.scope.earlier_writes(read).any(|(write, _)| self.holds(write))
            && self.scope.recent_writes(read).is_none_or(|recent| recent.iter().any(|it| self.holds(it.write)))
            && self.scope.sources(read).writes.iter().any(|source| self.holds(source.write))
    }
}
