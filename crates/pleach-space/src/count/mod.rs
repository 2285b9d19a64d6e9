//! How many points a set has, as a closed form in its other symbols.
//!
//! ```
//! use pleach_expr::Symbol;
//! use pleach_space::{Conjunction, Constraint, Set};
//!
//! let (n, i, j) = (Symbol::Param(0), Symbol::Index(0), Symbol::Index(1));
//! let triangle = [Constraint::at_most(0, j), Constraint::at_most(j, i), Constraint::less(i, n)];
//! let count = Set::from(Conjunction::from_iter(triangle)).count(&[i, j])?;
//! assert_eq!(count.show(&|_| "n".into()), "select(n >= 1, n*(n + 1)/2, 0)");
//! assert_eq!(count.evaluate(&|_| 10).to_string(), "55");
//! # Ok::<(), pleach_space::Uncounted>(())
//! ```

mod sum;

use crate::{Conjunction, Constraint, GaveUp, Relation, Set};
use indexmap::IndexMap;
use itertools::Itertools;
use num_bigint::BigInt;
use pleach_expr::{Affine, Atom, Polynomial, Symbol};
use rustc_hash::FxBuildHasher;
use std::iter::Sum;
use std::ops::{AddAssign, Mul};

/// Why a set has no count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Uncounted {
    /// A counted symbol lacks a bound, in a piece that is not proved empty.
    #[error("the set is unbounded")]
    Unbounded,
    /// The closed form takes too many steps, or too large a coefficient.
    #[error(transparent)]
    GaveUp(#[from] GaveUp),
}

/// A piecewise quasi-polynomial, as a sum of terms that each count only under a condition. `Default` is 0.
///
/// The conditions may overlap, so adding two counts never multiplies their terms.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Count {
    terms: IndexMap<Conjunction, Polynomial, FxBuildHasher>,
}

impl Set {
    /// How many values `symbols` take together, in terms of all other symbols. Exact.
    ///
    /// The time does not depend on the number of points.
    pub fn count(&self, symbols: &[Symbol]) -> Result<Count, Uncounted> {
        self.count_in(symbols, Count::STEPS)
    }

    /// Like [`Set::count`], with a budget of its own. A closed form has at most one condition for each step.
    pub fn count_in(&self, symbols: &[Symbol], steps: usize) -> Result<Count, Uncounted> {
        let mut counter = sum::Counter::new(steps);
        for (at, piece) in self.pieces().iter().enumerate() {
            let mut fresh = Self::from(piece.clone());
            for earlier in &self.pieces()[..at] {
                counter.spend(fresh.pieces().len().div_ceil(4))?;
                fresh = fresh.subtract(&earlier.clone().into())?;
            }
            fresh.pieces().iter().try_for_each(|piece| counter.add(piece, symbols))?;
        }
        Ok(counter.total.gist(&Conjunction::universe()))
    }
}

impl Count {
    /// The usual budget of a count. A step visits one conjunction.
    pub const STEPS: usize = 2000;

    /// The terms with their conditions. None is 0, and no two conditions are equal.
    pub fn terms(&self) -> impl ExactSizeIterator<Item = (&Conjunction, &Polynomial)> {
        self.terms.iter()
    }

    /// The sum of the terms that count at a point.
    pub fn near(&self, value: &impl Fn(Symbol) -> i128) -> Polynomial {
        self.terms().filter(|term| term.0.contains(value)).map(|term| term.1.clone()).sum()
    }

    /// The value at a point, to the nearest integer.
    pub fn evaluate(&self, value: &impl Fn(Symbol) -> i128) -> BigInt {
        self.near(value).evaluate(value).round().to_integer()
    }

    /// The value, if no symbol is mentioned.
    pub fn as_constant(&self) -> Option<BigInt> {
        let is_constant = self.terms().all(|term| term.0.constraints().is_empty() && term.1.as_constant().is_some());
        is_constant.then(|| self.evaluate(&|_| 0))
    }

    /// Replaces symbols, all at once.
    pub fn substitute(&self, value: &impl Fn(Symbol) -> Option<Affine>) -> Self {
        self.terms().map(|(condition, term)| (condition.substitute(value), term.substitute(value))).collect()
    }

    /// A simpler count with the same values inside `context`. For `n >= 0`, `select(n >= 1, n, 0)` is `n`.
    pub fn gist(&self, context: &Conjunction) -> Self {
        let simplified = |(condition, term): (&Conjunction, &Polynomial)| {
            let is_needed = |bound: &&Constraint| {
                let Some((symbol, edge)) = below(bound) else { return true };
                !(context.plainly_implies(&Constraint::at_most(edge, symbol))
                    && term.substitute(&|other| (other == symbol).then(|| edge.into())).is_zero())
            };
            let condition = condition.gist(context);
            (condition.constraints().iter().filter(is_needed).cloned().collect(), term.clone())
        };
        self.terms().filter(|term| !term.0.is_disjoint(context)).map(simplified).collect()
    }

    /// The count in the kernel language, with `name` for its symbols.
    pub fn show(&self, name: &impl Fn(Symbol) -> String) -> String {
        let term = |(condition, term): (&Conjunction, &Polynomial)| match condition.constraints() {
            [] => term.show(name),
            _ => format!("select({}, {}, 0)", condition.show(name), term.show(name)),
        };
        let terms = self.terms().sorted_by_key(|term| term.0.constraints().len());
        if self.terms.is_empty() { "0".into() } else { terms.map(term).join(" + ") }
    }
}

/// For a constant lower bound on a symbol, that symbol and the greatest value that fails.
fn below(bound: &Constraint) -> Option<(Symbol, i128)> {
    match (bound.relation(), bound.form().terms()) {
        (Relation::NonNegative, &[(Atom::Symbol(symbol), 1)]) => Some((symbol, -bound.form().offset() - 1)),
        _ => None,
    }
}

impl Extend<(Conjunction, Polynomial)> for Count {
    fn extend<T: IntoIterator<Item = (Conjunction, Polynomial)>>(&mut self, terms: T) {
        for (condition, term) in terms.into_iter().filter(|term| !term.0.is_plainly_empty()) {
            let sum = self.terms.entry(condition).or_default();
            *sum = &*sum + &term;
        }
        self.terms.retain(|_, term| !term.is_zero());
    }
}

impl FromIterator<(Conjunction, Polynomial)> for Count {
    fn from_iter<T: IntoIterator<Item = (Conjunction, Polynomial)>>(terms: T) -> Self {
        let mut count = Self::default();
        count.extend(terms);
        count
    }
}

impl From<Polynomial> for Count {
    fn from(term: Polynomial) -> Self {
        Self::from_iter([(Conjunction::universe(), term)])
    }
}

impl AddAssign<&Count> for Count {
    fn add_assign(&mut self, other: &Self) {
        self.extend(other.terms.clone());
    }
}

impl<'a> Sum<&'a Count> for Count {
    fn sum<I: Iterator<Item = &'a Self>>(counts: I) -> Self {
        counts.flat_map(|count| count.terms.clone()).collect()
    }
}

impl Mul<&Polynomial> for &Count {
    type Output = Count;

    fn mul(self, factor: &Polynomial) -> Count {
        self.terms().map(|(condition, term)| (condition.clone(), term * factor)).collect()
    }
}
