//! Conflicting instances keep their source order.
//!
//! For each loop that can put the first instance before the second in the source, no loop of the tree, and not the
//! sequence inside those loops, may put it after.

use super::gaps::{Span, Tie};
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
    let apart = |depth: usize, span| Tie::new(&overlap.outline.indices[depth], &overlap.outline.indices[depth], span);
    let forbid = |ties| overlap.forbid_order(ties, kept.max(overlap.private()), Ordering::Greater, &Violation::Order);
    for depth in kept..shared {
        let later = Span::signed(program[first.id()].space.intervals[depth].direction.sign());
        forbid((kept..depth).map(|outer| apart(outer, Span::ZERO)).chain([apart(depth, later)]).collect())?;
    }
    if first.id() < second.id() {
        forbid((kept..shared).map(|depth| apart(depth, Span::ZERO)).collect())?;
    }
    Ok(())
}
