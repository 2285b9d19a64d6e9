//! The question that passes ask about dependences: can two accesses touch one element at such a pair of instances?
//!
//! `u[t+1, x]` and `u[t, x+1]` on a ring of 2 never meet at equal `t`, so no loop inside `t` carries a dependence
//! between them. The closed form answers most pairs, a trial at one size most others, and the solver the rest.

use crate::{AccessId, EquationId, Scope};
use pleach_expr::Symbol;
use pleach_space::{Conjunction, Constraint, GaveUp, Set};
use std::cmp::Ordering;

/// Which pairs of instances a question is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Meeting {
    /// The outer indices up to this depth are equal in both instances, whether or not the loops are shared.
    pub depth: usize,
    /// How the first instance's index at `depth` compares with the second's; none for any way.
    pub next: Option<Ordering>,
}

impl Meeting {
    /// The pairs whose outer `depth` indices are equal.
    pub fn within(depth: usize) -> Self {
        Self { depth, next: None }
    }

    /// The same pairs, with the two instances exchanged.
    pub fn reversed(self) -> Self {
        Self { next: self.next.map(Ordering::reverse), ..self }
    }

    /// The pairs, with the first instance as `Symbol::Index` and the second as `Symbol::Peer`.
    pub fn pairs(self) -> Conjunction {
        let compare = |(depth, ordering)| match ordering {
            Ordering::Less => Constraint::less(Symbol::index(depth), Symbol::peer(depth)),
            Ordering::Equal => Constraint::equal(Symbol::index(depth), Symbol::peer(depth)),
            Ordering::Greater => Constraint::less(Symbol::peer(depth), Symbol::index(depth)),
        };
        self.orderings().map(compare).collect()
    }

    /// Each depth that it speaks of, and how the first instance's index compares there with the second's.
    pub(crate) fn orderings(self) -> impl Iterator<Item = (usize, Ordering)> {
        std::iter::repeat_n(Ordering::Equal, self.depth).chain(self.next).enumerate()
    }
}

impl Scope<'_> {
    /// Whether two accesses may touch one stored element at such a pair of instances. `false` is a proof.
    pub fn may_overlap(&self, a: AccessId, b: AccessId, meeting: Meeting) -> bool {
        let solve = || !self.overlap_at(a, b, meeting).is_ok_and(|pairs| pairs.is_empty());
        self.gaps(a, b, meeting).is_some_and(|gaps| {
            gaps.settled || self.meet_at_trial_size(a, b, &gaps) || self.solved.get((a, b, meeting), solve)
        })
    }

    /// The pairs of an access of `a` and an access of `b`, at least one a write, that may overlap. Lazy.
    pub fn conflicts(
        &self,
        a: EquationId,
        b: EquationId,
        meeting: Meeting,
    ) -> impl Iterator<Item = (AccessId, AccessId)> {
        let against = move |writer, other| {
            self.writes_of(writer).iter().flat_map(move |&write| {
                self.accesses_in(self.program[write].array, other).iter().map(move |&access| (write, access))
            })
        };
        let backward = against(b, a).filter(|&(_, access)| !self.program[access].mode.writes());
        let pairs = against(a, b).chain(backward.map(|(write, read)| (read, write)));
        pairs.filter(move |&(x, y)| {
            self.program[x].mode.conflicts_with(self.program[y].mode) && self.may_overlap(x, y, meeting)
        })
    }

    /// The part of [`Program::overlap`](crate::Program::overlap) that lies in `meeting`.
    pub(crate) fn overlap_at(&self, a: AccessId, b: AccessId, meeting: Meeting) -> Result<Set, GaveUp> {
        Ok(self.program.overlap(a, b)?.intersect(&meeting.pairs().into()))
    }
}
