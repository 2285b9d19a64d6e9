//! Questions about a conjunction that come down to whether some constraints have an integer solution.
//!
//! `0 <= i < n` implies `n > 0` because together with `n <= 0` it has none.

use crate::form::symbols;
use crate::solver::{Budget, Problem};
use crate::{Conjunction, Constraint, GaveUp, Relation};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Atom, Symbol};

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
        match self.constraints() {
            [] => false,
            constraints => self.is_plainly_empty() || contradict(constraints),
        }
    }

    /// Whether it is proved to share no point with `other`.
    pub fn is_disjoint(&self, other: &Self) -> bool {
        self.is_plainly_apart(other, 0) || contradict(self.constraints().iter().chain(other.constraints()))
    }

    /// Whether every point is proved to satisfy `constraint`.
    pub fn implies(&self, constraint: &Constraint) -> bool {
        self.plainly_implies(constraint) || entail(self.constraints().iter(), constraint, &Budget::new())
    }

    /// Whether every point is proved to lie in `other`.
    pub fn is_subset(&self, other: &Self) -> bool {
        other.constraints().iter().all(|constraint| self.implies(constraint))
    }

    /// Leaves out the constraints that follow from `context` and those that stay.
    ///
    /// The most complex go first. All the proofs share the budget of one query; what it does not reach stays.
    pub fn gist(&self, context: &Self) -> Self {
        let mut kept =
            self.constraints().iter().filter(|constraint| !context.plainly_implies(constraint)).collect_vec();
        kept.sort_by_key(|constraint| constraint.complexity());
        let budget = Budget::new();
        for at in (0..kept.len()).rev() {
            let others = kept[..at].iter().chain(&kept[at + 1..]).copied().chain(context.constraints());
            if !is_sole_bound(kept[at], others.clone()) && entail(others, kept[at], &budget) {
                kept.remove(at);
            }
        }
        kept.into_iter().cloned().collect()
    }
}

fn contradict<'a>(constraints: impl IntoIterator<Item = &'a Constraint>) -> bool {
    Problem::of(constraints, &Budget::new()).and_then(|problem| problem.system.has_solution()) == Ok(false)
}

fn entail<'a>(premises: impl Iterator<Item = &'a Constraint> + Clone, goal: &Constraint, budget: &Budget) -> bool {
    let can_fail = |sign: i128| {
        let mut problem = Problem::of(premises.clone(), budget)?;
        problem.require_negative(goal.form(), sign as i64)?;
        problem.system.has_solution()
    };
    goal.relation().signs().iter().all(|&sign| can_fail(sign) == Ok(false))
}

/// Whether `constraint` stops a symbol on a side where `others` do not, so that it cannot follow from them.
fn is_sole_bound<'a>(constraint: &Constraint, others: impl Iterator<Item = &'a Constraint> + Clone) -> bool {
    constraint.form().terms().iter().any(|(atom, coefficient)| {
        let &Atom::Symbol(symbol) = atom else { return false };
        let stops = |other: &Constraint| {
            other.form().terms().iter().any(|term| match term.0 {
                Atom::Symbol(s) => {
                    s == symbol && (other.relation() == Relation::Zero || (term.1 > 0) == (*coefficient > 0))
                }
                Atom::Floor(_) => term.0.mentions(&|s| s == symbol),
            })
        };
        !constraint.form().mentions_in_floor(|s| s == symbol) && !others.clone().any(stops)
    })
}
