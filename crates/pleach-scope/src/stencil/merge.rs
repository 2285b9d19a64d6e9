//! Whether two neighbouring blocks may run in one nest, and the conflict that forbids it.
//!
//! After `t[i] = a[i]`, the statement `b[i] = t[i+1]` may not join its loop: at `i = 0` it would read what is only
//! written at `i = 1`. With `t[i-1]` it may, but the loop is then no longer parallel.

use super::{Block, Part};
use crate::relation::meet;
use crate::witness::value_at;
use crate::{AccessId, DependenceKind, Meeting, Scope, swap_instances};
use itertools::{Itertools, iproduct};
use pleach_expr::{Affine, ArrayId, Symbol};
use pleach_space::{Conjunction, Constraint, Point, Set};
use std::fmt;
use std::ops::Range;

/// How the merged loops are to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// In any order, as horizontal loops do: the blocks may share an element only at one and the same point.
    Parallel,
    /// In their own order: the second block may also use what the first is done with at an earlier point.
    InOrder,
}

/// Why two blocks may not merge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unmergeable {
    /// Two accesses could change places.
    Conflict(Box<Conflict>),
    /// The loops at this depth run in opposite directions, or only a run can tell the trips of one.
    UnlikeLoops(usize),
    /// A block has a sync, which no work may pass.
    Sync,
}

/// An access of each block to one element, whose order a merge would not keep.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// `Flow` is a read after a write, and `Anti` a write after a read.
    pub kind: DependenceKind,
    /// The array.
    pub array: ArrayId,
    /// The access of the first block.
    pub first: AccessId,
    /// The access of the second block.
    pub second: AccessId,
    /// For each merged loop, its value at the write minus that at the other access: in a stencil, the offset of the read.
    /// Empty without a point.
    pub offset: Vec<i128>,
    /// Sizes, an instance of `first` (`Symbol::Index`) and one of `second` (`Symbol::Peer`) that may touch one element.
    /// None if the solver gave up.
    pub point: Option<Point>,
    /// All this in the user's names.
    pub text: String,
}

impl fmt::Display for Unmergeable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict(conflict) => f.write_str(&conflict.text),
            Self::UnlikeLoops(depth) => {
                write!(f, "the loops at depth {depth} run in opposite directions, or data decide the trips of one")
            }
            Self::Sync => f.write_str("no work may pass a sync"),
        }
    }
}

impl std::error::Error for Unmergeable {}

impl Scope<'_> {
    /// Proves that `second`, which runs right after `first`, may run in its loops instead. The loops that the two do not
    /// share yet are paired by depth, as far as both have any, and each statement keeps its widened domain.
    ///
    /// # Errors
    /// What forbids it. A conflict with a read is preferred to one between two writes.
    pub fn may_merge<B: Block + ?Sized>(&self, first: &B, second: &B, merge: Merge) -> Result<(), Unmergeable> {
        let (first, second) = (first.parts(self.program), second.parts(self.program));
        let all = || first.iter().chain(&second);
        let depth = all().map(|part| part.loops.len()).min().unwrap_or(0);
        let merged = (0..depth).find(|&at| !all().map(|part| part.loops[at].id).all_equal()).unwrap_or(depth)..depth;
        let is_unlike = |&at: &usize| {
            all().any(|part| part.loops[at].is_dynamic) || !all().map(|part| part.loops[at].direction).all_equal()
        };
        if let Some(depth) = merged.clone().find(is_unlike) {
            return Err(Unmergeable::UnlikeLoops(depth));
        }
        if !merged.is_empty() && all().any(|part| self.program[part.equation].is_sync()) {
            return Err(Unmergeable::Sync);
        }
        let candidates = iproduct!(&first, &second).flat_map(|(a, b)| {
            self.conflicts(a.equation, b.equation, Meeting::within(0)).map(move |accesses| ([a, b], accesses))
        });
        let has_read = |(a, b): (AccessId, AccessId)| self.program[a].mode.reads() || self.program[b].mode.reads();
        let mut candidates = candidates.sorted_by_key(|&(_, accesses)| !has_read(accesses));
        let conflict = candidates.find_map(|(parts, accesses)| self.conflict(parts, accesses, merged.clone(), merge));
        conflict.map_or(Ok(()), |conflict| Err(Unmergeable::Conflict(conflict.into())))
    }

    fn conflict(
        &self,
        [a, b]: [&Part; 2],
        (first, second): (AccessId, AccessId),
        merged: Range<usize>,
        merge: Merge,
    ) -> Option<Conflict> {
        let program = self.program;
        let lead = |at: usize| &a.loops[at].value - b.loops[at].value.substitute(&swap_instances);
        let apart_at = |at: usize| {
            let tied: Conjunction = (0..at).map(|outer| Constraint::equal(lead(outer), 0)).collect();
            let late = lead(at) * a.loops[at].direction.sign();
            let early = (merge == Merge::Parallel).then(|| -&late);
            [Some(late), early].into_iter().flatten().map(move |gap: Affine| tied.with(Constraint::less(0, gap)))
        };
        let limits = [a.domain.clone(), b.domain.substitute(&swap_instances)];
        let limits = limits.into_iter().zip([a, b]).filter(|(_, part)| *part.domain != program[part.equation].domain);
        let mut sets = limits.map(|it| it.0).chain([merged.clone().flat_map(apart_at).collect::<Set>()]);
        let pairs = program.overlap(first, second).and_then(|pairs| sets.try_fold(pairs, |all, set| meet(&all, &set)));
        let point = pairs.and_then(|pairs| pairs.sample()).transpose()?.ok();

        let kind = DependenceKind::between(program[first].mode, program[second].mode).next()?;
        let sign = if kind == DependenceKind::Anti { -1 } else { 1 };
        let offsets = |point| merged.map(|at| (lead(at) * sign).evaluate(&|it| value_at(point, it))).collect();
        let offset: Vec<_> = point.as_ref().and_then(offsets).unwrap_or_default();
        let mut conflict =
            Conflict { kind, array: program[first].array, first, second, offset, point, text: "".into() };
        conflict.text = self.describe(&conflict);
        Some(conflict)
    }

    fn describe(&self, conflict: &Conflict) -> String {
        let (program, Conflict { kind, array, first, second, offset, point, .. }) = (self.program, conflict);
        let (later, earlier) = match kind {
            DependenceKind::Flow => ("read", "write"),
            DependenceKind::Anti => ("write", "read"),
            DependenceKind::Output | DependenceKind::Reduction(_) => ("write", "write"),
        };
        let head = format!("{later} after {earlier} of `{}`", program.user_name(*array));
        let [a, b] = [first, second].map(|access| program.statement_name(access.equation));
        let Some(point) = point else { return format!("{head} in `{a}` and `{b}` cannot be ruled out") };
        format!(
            "{head} at offset ({}): `{b}` at {} {later}s what `{a}` {earlier}s at {}{}",
            offset.iter().format(", "),
            program.show_instance(second.equation, point, Symbol::peer),
            program.show_instance(first.equation, point, Symbol::index),
            program.show_sizes(point)
        )
    }
}
