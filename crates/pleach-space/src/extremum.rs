//! The lexicographically first point of a set, as a piecewise function of its other symbols.
//!
//! The greatest `j` with `0 <= 2*j <= i` and `j < n` is `i//2` where `0 <= i < 2*n`, and `n - 1` where `i >= 2*n > 0`.
//! Each piece of the set is solved alone, and where the answers of two pieces overlap, the earlier one wins.

use crate::set::SET_QUERIES;
use crate::solver::{Budget, first_points};
use crate::{Conjunction, Constraint, GaveUp, Set};
use itertools::{EitherOrBoth, Itertools};
use pleach_expr::{Affine, Direction, Symbol};

/// One case of a piecewise quasi-affine function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    /// Where it applies.
    pub domain: Set,
    /// The function's values there.
    pub values: Vec<Affine>,
}

impl Cell {
    /// The points of the domain, with `symbols` at the values.
    pub fn graph(&self, symbols: impl IntoIterator<Item = Symbol>) -> Set {
        let equalities = symbols.into_iter().zip(&self.values).map(|(symbol, value)| Constraint::equal(symbol, value));
        self.domain.intersect(&equalities.collect::<Conjunction>().into())
    }
}

/// Why a set has no first point to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoExtremum {
    /// For some values of the other symbols, this one goes on without end.
    #[error("{0} has no bound")]
    Unbounded(Symbol),
    /// The solver stopped.
    #[error(transparent)]
    GaveUp(#[from] GaveUp),
}

impl Set {
    /// The point that loops in this `order` would visit first, for each value of the other symbols that has one. Exact.
    ///
    /// All `Ascending` gives the lexicographic minimum, and all `Descending` the maximum. The cells are disjoint. It costs
    /// a parametric simplex for each piece, and a subtraction for each pair of cells that overlap.
    ///
    /// # Panics
    /// If `order` names a symbol twice.
    pub fn first(&self, order: &[(Symbol, Direction)]) -> Result<Vec<Cell>, NoExtremum> {
        assert!(order.iter().map(|entry| entry.0).all_unique(), "an order names each symbol once");
        self.first_within(order, &Budget::of(SET_QUERIES))
    }

    pub(crate) fn first_within(&self, order: &[(Symbol, Direction)], budget: &Budget) -> Result<Vec<Cell>, NoExtremum> {
        let mut cells = Vec::<Cell>::new();
        for piece in self.pieces() {
            let rivals = cells.len();
            for (domain, values) in first_points(piece, order, budget)? {
                let mut cell = Cell { domain: domain.into(), values };
                cells[..rivals].iter_mut().try_for_each(|rival| contest(rival, &mut cell, order, budget))?;
                cells.push(cell);
            }
            cells.retain(|cell| !cell.domain.pieces().is_empty());
        }
        let mut merged = Vec::<Cell>::new();
        for cell in cells {
            budget.charge(16 * merged.len())?;
            if let Some(&(symbol, _)) = order.get(cell.values.len()) {
                if cell.domain.has_point(budget)? {
                    return Err(NoExtremum::Unbounded(symbol));
                }
            } else if let Some(same) = merged.iter_mut().find(|other| other.values == cell.values) {
                same.domain.append(cell.domain);
            } else {
                merged.push(cell);
            }
        }
        Ok(merged)
    }
}

/// Takes each point that both cells have away from the one whose values come later there.
fn contest(old: &mut Cell, new: &mut Cell, order: &[(Symbol, Direction)], budget: &Budget) -> Result<(), GaveUp> {
    let shared: Set = old.domain.intersect_within(&new.domain, budget)?.inhabited(budget).cloned().collect();
    if shared.pieces().is_empty() {
        return Ok(());
    }
    let where_first = |a: &Cell, b: &Cell| -> Result<Set, GaveUp> {
        let earlier = precedes(&a.values, &b.values, order.iter().map(|entry| entry.1), budget)?;
        let wins = |level: &&Conjunction| shared.pieces().iter().any(|piece| piece.meets(level, budget) != Ok(false));
        Ok(earlier.pieces().iter().filter(wins).cloned().collect())
    };
    let gained = where_first(new, old)?;
    if !gained.pieces().is_empty() {
        if where_first(old, new)?.pieces().is_empty() {
            old.domain = old.domain.subtract_within(&new.domain, budget)?;
            return Ok(());
        }
        old.domain = old.domain.subtract_within(&new.domain.intersect_within(&gained, budget)?, budget)?;
    }
    new.domain = new.domain.subtract_within(&old.domain, budget)?;
    Ok(())
}

/// Where the values `a` come before the values `b`. A value that is missing has no bound, and so comes first.
pub(crate) fn precedes(
    a: &[Affine],
    b: &[Affine],
    directions: impl Iterator<Item = Direction>,
    budget: &Budget,
) -> Result<Set, GaveUp> {
    budget.charge(100 * a.len() * a.len())?;
    let (mut tied, mut levels) = (Conjunction::universe(), Vec::new());
    for (values, direction) in a.iter().zip_longest(b).zip(directions) {
        let EitherOrBoth::Both(a, b) = values else {
            levels.extend(values.has_right().then_some(tied));
            break;
        };
        let lead = (b - a) * direction.sign();
        levels.push(tied.with(Constraint::less(0, &lead)));
        tied.add(Constraint::equal(lead, 0));
    }
    Ok(levels.into_iter().collect())
}
