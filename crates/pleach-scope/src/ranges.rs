//! The bounding box of an equation's domain: for `i in 0..n, j in 0..i`, `j` lies between 0 and `n - 2`.

use crate::Equation;
use pleach_expr::{Affine, Symbol};
use pleach_space::{Conjunction, Constraint};
use std::borrow::Cow;

impl Equation {
    /// The most values that the index at `depth` takes, in the parameters, if the domain bounds it.
    pub fn trips(&self, depth: usize) -> Option<Affine> {
        let (first, last) = self.index_ranges(depth)?.into_iter().next()?;
        Some(last - first + 1)
    }

    /// For each piece of the domain, a first and a last value, in the parameters, between which the index at `depth`
    /// stays. None if a piece leaves it unbounded, as a dynamic bound does.
    pub fn index_ranges(&self, depth: usize) -> Option<Vec<(Affine, Affine)>> {
        self.ranges_of(&Symbol::index(depth).into())
    }

    /// The same for any form in the indices.
    pub fn ranges_of(&self, form: &Affine) -> Option<Vec<(Affine, Affine)>> {
        let (index, domain) = match form.as_shifted_symbol() {
            Some((index @ Symbol::Index(_), 0)) => (index, Cow::Borrowed(&self.domain)),
            _ => (Symbol::Aux(0), Cow::Owned(self.domain.with(Constraint::equal(Symbol::Aux(0), form)))),
        };
        let is_other = |symbol: Symbol| !symbol.is_param() && symbol != index;
        let range = |piece: &Conjunction| {
            let bounds = piece.bounds(index);
            let fixed = |forms: Vec<Affine>| forms.into_iter().find(|form| !form.mentions(is_other));
            fixed(bounds.lower).zip(fixed(bounds.upper))
        };
        domain.pieces().iter().map(|piece| range(piece).or_else(|| range(&piece.shadow(is_other)))).collect()
    }
}
