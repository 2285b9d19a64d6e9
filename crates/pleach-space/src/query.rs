//! Questions about a conjunction that come down to whether some constraints have an integer solution.
//!
//! `0 <= i < n` implies `n > 0` because together with `n <= 0` it has none.

use crate::form::symbols;
use crate::sides::{Essence, Sides};
use crate::solver::{Budget, Problem};
use crate::{Conjunction, Constraint, GaveUp};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, Symbol};

/// A value for each symbol of a set.
pub type Point = IndexMap<Symbol, i128>;

impl Conjunction {
    /// The symbols that it mentions, sorted.
    pub fn symbols(&self) -> Vec<Symbol> {
        self.constraints().iter().flat_map(|constraint| symbols(constraint.form())).sorted().dedup().collect()
    }

    /// A point, or `None` if there is none. Exact.
    pub fn sample(&self) -> Result<Option<Point>, GaveUp> {
        Problem::of(self.constraints(), &Budget::new())?.sample()
    }

    /// Whether it is proved to have no point. Giving up counts as `false`.
    pub fn is_empty(&self) -> bool {
        self.has_point(&Budget::new()) == Ok(false)
    }

    /// Whether it is proved to share no point with `other`.
    pub fn is_disjoint(&self, other: &Self) -> bool {
        self.meets(other, &Budget::new()) == Ok(false)
    }

    /// Whether every point is proved to satisfy `constraint`.
    pub fn implies(&self, constraint: &Constraint) -> bool {
        self.can_break(constraint, &Budget::new()) == Ok(false)
    }

    /// Whether every point is proved to lie in `other`.
    pub fn is_subset(&self, other: &Self) -> bool {
        other.constraints().iter().all(|constraint| self.implies(constraint))
    }

    /// Leaves out the constraints that follow from `context` and those that stay.
    ///
    /// The most complex go first. All the proofs share the budget of one query; what it does not reach stays.
    pub fn gist(&self, context: &Self) -> Self {
        self.gist_within(context, &Budget::new())
    }

    pub(crate) fn gist_within(&self, context: &Self, budget: &Budget) -> Self {
        let mut kept =
            self.constraints().iter().filter(|constraint| !context.plainly_implies(constraint)).collect_vec();
        kept.sort_by_cached_key(|constraint| constraint.complexity());
        for at in (0..kept.len()).rev() {
            if budget.charge(kept.len() + context.constraints().len()).is_err() {
                break;
            }
            let others = kept[..at].iter().chain(&kept[at + 1..]).copied().chain(context.constraints());
            // A constraint that alone stops a symbol on one side cannot follow from the others.
            let stopped = others.clone().fold(Sides::default(), |all, other| all | other.sides());
            let is_sole_bound = Sides::of(kept[at].form()).outruns(stopped);
            if !is_sole_bound && can_break(others, kept[at], budget) == Ok(false) {
                kept.remove(at);
            }
        }
        kept.into_iter().cloned().collect()
    }

    pub(crate) fn has_point(&self, budget: &Budget) -> Result<bool, GaveUp> {
        Ok(!self.is_plainly_empty() && is_solvable(self.constraints(), None, budget)?)
    }

    /// Whether it shares a point with `other`.
    pub(crate) fn meets(&self, other: &Self, budget: &Budget) -> Result<bool, GaveUp> {
        let both = self.constraints().iter().chain(other.constraints());
        Ok(!self.is_plainly_apart(other, 0) && is_solvable(both, None, budget)?)
    }

    /// Whether a point fails `constraint`.
    pub(crate) fn can_break(&self, constraint: &Constraint, budget: &Budget) -> Result<bool, GaveUp> {
        Ok(!self.plainly_implies(constraint) && can_break(self.constraints().iter(), constraint, budget)?)
    }

    /// Whether a point lies outside `other`.
    pub(crate) fn can_leave(&self, other: &Self, budget: &Budget) -> Result<bool, GaveUp> {
        any(other.constraints(), |constraint| self.can_break(constraint, budget))
    }
}

/// Whether `test` holds for an item. It stops at the first that passes or fails with an error.
pub(crate) fn any<T, E>(items: impl IntoIterator<Item = T>, test: impl FnMut(T) -> Result<bool, E>) -> Result<bool, E> {
    items.into_iter().map(test).find(|answer| !matches!(answer, Ok(false))).unwrap_or(Ok(false))
}

fn can_break<'a>(
    premises: impl Iterator<Item = &'a Constraint> + Clone,
    goal: &Constraint,
    budget: &Budget,
) -> Result<bool, GaveUp> {
    any(goal.relation().signs(), |&sign| is_solvable(premises.clone(), Some((goal.form(), sign)), budget))
}

/// Whether `constraints` have a solution, at which `sign * form < 0` if `negative` gives those.
fn is_solvable<'a>(
    constraints: impl IntoIterator<Item = &'a Constraint>,
    negative: Option<(&Affine, i128)>,
    budget: &Budget,
) -> Result<bool, GaveUp> {
    let essence =
        Essence::of(constraints, negative.map(|(form, sign)| Sides::of(form).times(-sign)).unwrap_or_default());
    let negative = negative.filter(|_| essence.has_goal);
    if essence.constraints.is_empty() && negative.is_none() {
        // No verdict is lost for want of steps here, but the operation that asks must still come to an end.
        _ = budget.charge(100);
        return Ok(true);
    }
    Problem::decide(&essence.constraints, negative, budget)
}
