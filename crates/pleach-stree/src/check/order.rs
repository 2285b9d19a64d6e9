//! Conflicting instances keep their source order.
//!
//! For each loop that can put the first instance before the second in the source, no loop of the tree, and not the
//! sequence inside those loops, may put it after.

use super::gaps::{Span, Tie, Ties};
use super::outline::shared_loops;
use super::overlap::Overlap;
use super::{Result, Violation};
use std::cmp::Ordering;

/// No pair has its first instance earlier in the source and later in the tree, unless the two commute.
pub(super) fn check(overlap: &Overlap) -> Result {
    let (program, first, second) = (overlap.pair.program, overlap.pair.first, overlap.pair.second);
    let shared = shared_loops(program, first, second);
    // Whatever these loops carry, the tree carries in the same way.
    let kept = shared.min(overlap.common).min(first.own_loops).min(second.own_loops);
    let may_lead = kept < shared || first.id() < second.id();
    let may_trail = kept < overlap.common || first.number > second.number;
    if !may_lead || !may_trail || overlap.commutes() {
        return Ok(());
    }
    let forbid = |ties| overlap.forbid_order(ties, kept.max(overlap.private()), Ordering::Greater, &Violation::Order);
    leads(overlap, kept).try_for_each(forbid)
}

/// The ways in which the first instance comes before the second in the source, from the loop at `depth` inward.
pub(super) fn leads<'a>(overlap: &Overlap<'a>, depth: usize) -> impl Iterator<Item = Ties<'a>> + use<'a> {
    let (outline, first, second) = (overlap.outline, overlap.pair.first, overlap.pair.second);
    let shared = shared_loops(outline.program, first, second);
    let apart = move |level: usize, span| Tie::new(&outline.indices[level], &outline.indices[level], span);
    let equal = move |end: usize| (depth..end).map(move |outer| apart(outer, Span::ZERO));
    let carried = (depth..shared).map(move |level| {
        let later = Span::signed(outline.program[first.id()].space.intervals[level].direction.sign());
        equal(level).chain([apart(level, later)]).collect()
    });
    carried.chain((first.id() < second.id()).then(|| equal(shared).collect()))
}
