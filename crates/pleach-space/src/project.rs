//! Eliminating symbols from a conjunction: exactly, by its shadow, or all of them to find the range of a form.
//!
//! Without `j`, the points `3*j <= i <= 3*j + 1` are exactly those with `i % 3 != 2`; their shadow is every `i`.

use crate::form::renaming;
use crate::sides::{Essence, Sides};
use crate::solver::{Budget, Problem, Projection};
use crate::{Conjunction, Constraint, GaveUp, Set};
use itertools::Itertools;
use pleach_expr::{Affine, Symbol};
use std::convert::identity;

/// A shadow derives at most this many constraints, since each is then checked against all the others.
const MOST_DERIVED: usize = 96;

impl Conjunction {
    /// Eliminates the symbols that `drop` picks. Exact.
    pub fn project_out(&self, drop: impl Fn(Symbol) -> bool) -> Result<Set, GaveUp> {
        self.project_onto(&drop, &identity, &Budget::new())
    }

    /// Eliminates the symbols that `drop` picks, and renames the others by `to` as their constraints are made.
    pub(crate) fn project_onto(
        &self,
        drop: &dyn Fn(Symbol) -> bool,
        to: &dyn Fn(Symbol) -> Symbol,
        budget: &Budget,
    ) -> Result<Set, GaveUp> {
        let (involved, mut untouched) = self.split(drop);
        if untouched.mentions(|symbol| to(symbol) != symbol) {
            untouched = untouched.substitute(&renaming(to));
        }
        budget.charge(32 * self.constraints().len())?;
        if involved.is_empty() {
            return Ok(untouched.into());
        }
        let mut projection = Projection::new(involved.len(), budget);
        involved.iter().try_for_each(|constraint| projection.require(constraint, drop))?;
        projection.rename(to);
        let pieces = projection.exact()?;
        let split = pieces.len() > 1;
        let pieces = pieces
            .into_iter()
            .map(|piece| if untouched.constraints().is_empty() { piece } else { piece.intersect(&untouched) });
        Ok(pieces.filter(|piece| !split || piece.has_point(budget) != Ok(false)).collect())
    }

    /// A conjunction without the symbols that `drop` picks, which holds the exact projection and every constraint that
    /// does not mention them. It may hold more points, and never gives up.
    pub fn shadow(&self, drop: impl Fn(Symbol) -> bool) -> Self {
        self.shadow_of(&drop)
    }

    /// The least and the greatest value of `form` over all points, `None` where no bound is proved.
    ///
    /// A conjunction that is proved empty has neither. If the solver gives up, a bound may lie beyond the last value.
    pub fn range_of(&self, form: &Affine) -> (Option<i128>, Option<i128>) {
        range_of(&Essence::of(self.constraints(), Sides::of(form).both()), form, &Budget::new())
    }

    /// The first half of [`range_of`](Self::range_of), which often needs no solver to see that there is no bound.
    pub(crate) fn least(&self, form: &Affine, budget: &Budget) -> Option<i128> {
        let essence = Essence::of(self.constraints(), Sides::of(form).times(-1));
        essence.has_goal.then(|| range_of(&essence, form, budget).0)?
    }

    fn shadow_of(&self, drop: &dyn Fn(Symbol) -> bool) -> Self {
        let (involved, untouched) = self.split(drop);
        if involved.is_empty() {
            return untouched;
        }
        let budget = Budget::new();
        let mut projection = Projection::new(involved.len(), &budget);
        // A constraint that overflows is left out, which only adds points.
        involved.iter().for_each(|constraint| _ = projection.require(constraint, drop));
        let (mut derived, finished) = projection.shadow();
        if !finished || derived.constraints().len() > MOST_DERIVED {
            let dropped = self.symbols().into_iter().filter(|&symbol| drop(symbol)).collect_vec();
            if dropped.len() > 1 {
                return dropped.iter().rev().fold(self.clone(), |rest, &symbol| rest.shadow_of(&|s| s == symbol));
            }
            derived =
                derived.constraints().iter().sorted_by_key(|c| c.complexity()).take(MOST_DERIVED).cloned().collect();
        }
        let needed = derived.gist(&untouched);
        let shadow = needed.intersect(&untouched);
        // A contradiction implies every bound, and a loop over what is left would then have none.
        if needed != derived && shadow.is_empty() { Self::empty() } else { shadow }
    }

    /// The constraints that mention a symbol that `drop` picks, and the others.
    pub(crate) fn split(&self, drop: &dyn Fn(Symbol) -> bool) -> (Vec<&Constraint>, Self) {
        let mut involved = Vec::with_capacity(self.constraints().len());
        involved.extend(self.constraints().iter().filter(|constraint| constraint.form().mentions(drop)));
        let mut next = involved.iter().peekable();
        let others = self.filter(|constraint| next.next_if(|&&taken| std::ptr::eq(taken, constraint)).is_none());
        (involved, others)
    }
}

fn range_of(essence: &Essence, form: &Affine, budget: &Budget) -> (Option<i128>, Option<i128>) {
    let problem = Problem::of(essence.constraints.iter().copied(), budget);
    problem.and_then(|problem| problem.range_of(form)).unwrap_or_default()
}
