//! Eliminating symbols from a conjunction: exactly, by its shadow, or all of them to find the range of a form.
//!
//! Without `j`, the points `3*j <= i <= 3*j + 1` are exactly those with `i % 3 != 2`; their shadow is every `i`.

use crate::solver::{Budget, Problem, Projection};
use crate::{Conjunction, Constraint, GaveUp, Set};
use itertools::Itertools;
use pleach_expr::{Affine, Symbol};

/// A shadow derives at most this many constraints, since each is then checked against all the others.
const MOST_DERIVED: usize = 96;

impl Conjunction {
    /// Eliminates the symbols that `drop` picks. Exact.
    pub fn project_out(&self, drop: impl Fn(Symbol) -> bool) -> Result<Set, GaveUp> {
        let (involved, untouched) = self.split(&drop);
        let budget = Budget::new();
        let mut projection = Projection::new(&budget);
        involved.iter().try_for_each(|constraint| projection.require(constraint, &drop))?;
        let pieces = projection.exact()?;
        let split = pieces.len() > 1;
        Ok(pieces
            .iter()
            .map(|piece| piece.intersect(&untouched))
            .filter(|piece| !(split && piece.is_empty()))
            .collect())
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
        Problem::of(self.constraints(), &Budget::new()).and_then(|problem| problem.range_of(form)).unwrap_or_default()
    }

    fn shadow_of(&self, drop: &dyn Fn(Symbol) -> bool) -> Self {
        let (involved, untouched) = self.split(drop);
        if involved.is_empty() {
            return untouched;
        }
        let budget = Budget::new();
        let mut projection = Projection::new(&budget);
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
    fn split(&self, drop: &dyn Fn(Symbol) -> bool) -> (Vec<&Constraint>, Self) {
        let (involved, others): (Vec<_>, Vec<_>) = self.constraints().iter().partition(|c| c.form().mentions(drop));
        (involved, others.into_iter().cloned().collect())
    }
}
