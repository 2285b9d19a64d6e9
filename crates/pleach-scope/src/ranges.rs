//! The bounding box of an equation's domain: for `i in 0..n, j in 0..i`, `j` lies between 0 and `n - 2`.

use crate::Equation;
use pleach_expr::{Affine, Symbol};
use pleach_space::Conjunction;

impl Equation {
    /// For each piece of the domain, a first and a last value, in the parameters, between which the index at `depth`
    /// stays. None if a piece leaves it unbounded, as a dynamic bound does.
    pub fn index_ranges(&self, depth: usize) -> Option<Vec<(Affine, Affine)>> {
        let index = Symbol::index(depth);
        let is_other = |symbol: Symbol| !symbol.is_param() && symbol != index;
        let range = |piece: &Conjunction| {
            let bounds = piece.bounds(index);
            let fixed = |forms: Vec<Affine>| forms.into_iter().find(|form| !form.mentions(is_other));
            fixed(bounds.lower).zip(fixed(bounds.upper))
        };
        self.domain.pieces().iter().map(|piece| range(piece).or_else(|| range(&piece.shadow(is_other)))).collect()
    }
}
