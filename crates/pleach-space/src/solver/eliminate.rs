//! Eliminating one column: by an equality, or by combining its lower with its upper bounds.
//!
//! From `a*x >= l` and `b*x <= u` follows the real shadow `a*u - b*l >= 0`. An integer `x` is sure to exist in the dark
//! shadow, `a*u - b*l >= (a - 1)*(b - 1)`. Where the two agree, the elimination is exact.

use super::Result;
use super::system::{Column, Occurrences, Row, System, Term};
use crate::Relation;
use smallvec::SmallVec;

/// Which points an elimination keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shadow {
    /// At least those of the projection.
    Real,
    /// At most those of the projection.
    Dark,
}

/// `(row, modulus)`: the row without its one free term is a multiple of the modulus.
pub type Stride = (Row, i64);

/// How the rows bound one column, from above at 0 and from below at 1.
#[derive(Clone, Copy, Default)]
struct Tally {
    count: [u32; 2],
    /// Whether some coefficient is not a unit.
    steep: [bool; 2],
}

/// By column.
type Tallies = SmallVec<[Tally; 32]>;

impl Tally {
    fn is_one_sided(self) -> bool {
        (self.count[0] == 0) != (self.count[1] == 0)
    }

    /// How many rows an elimination adds.
    fn growth(self) -> i64 {
        (i64::from(self.count[0]) - 1) * (i64::from(self.count[1]) - 1) - 1
    }
}

impl System<'_> {
    /// Eliminates the columns that `free` picks for as long as that is exact, adding to `strides` what the others must
    /// then satisfy. Returns a cheap column to go on with, unless none is left or the system is contradicted.
    pub fn simplify(&mut self, free: &impl Fn(Column) -> bool, strides: &mut Vec<Stride>) -> Result<Option<Column>> {
        let mut tallies = Tallies::new();
        while !self.contradicted && !self.rows.is_empty() {
            self.budget.spend(4 * self.rows.len() + self.columns)?;
            if let Some(at) = self.best_equality(free) {
                let equality = self.rows.swap_remove(at);
                strides.extend(self.solve(equality, free)?);
                continue;
            }
            self.tally(free, &mut tallies);
            let tallies = &tallies[..];
            if tallies.iter().any(|tally| tally.is_one_sided()) {
                self.drop_one_sided(tallies);
                continue;
            }
            let used = (0..self.columns).filter(|&column| tallies[column].count[0] > 0);
            let growth = |&column: &Column| tallies[column].growth();
            let exact = (used.clone().filter(|&column| tallies[column].steep != [true; 2]).min_by_key(growth))
                .or_else(|| used.clone().filter(|&column| self.has_exact_pairs(column)).min_by_key(growth));
            match exact {
                Some(column) => self.eliminate(column, Shadow::Real)?,
                None => return Ok(used.min_by_key(growth)),
            }
        }
        Ok(None)
    }

    /// Eliminates all the columns that `free` picks, by real shadows. Tells whether every step was exact.
    pub fn relax(&mut self, free: &impl Fn(Column) -> bool, strides: &mut Vec<Stride>) -> Result<bool> {
        let mut exact = true;
        while let Some(column) = self.simplify(free, strides)? {
            exact = false;
            self.eliminate(column, Shadow::Real)?;
        }
        Ok(exact)
    }

    /// Replaces the inequalities that mention `column`, which no equality may, by a shadow of them.
    pub fn eliminate(&mut self, column: Column, shadow: Shadow) -> Result<()> {
        let mut bounds = Occurrences::new();
        self.take(column, &mut bounds);
        bounds.iter().for_each(|bound| self.record(column, bound.0));
        for (lower, a) in bounds.iter().filter(|bound| bound.1 > 0) {
            for (upper, b) in bounds.iter().filter(|bound| bound.1 < 0) {
                let margin = if shadow == Shadow::Dark { i128::from(a - 1) * i128::from(-b - 1) } else { 0 };
                let row = self.combine((-b, lower), (*a, upper), -margin)?;
                self.insert(row)?;
            }
        }
        Ok(())
    }

    /// The free term of `row` with the smallest coefficient. Later columns win ties: they are the inner loops, which
    /// fewer rows mention.
    fn pivot(&self, row: &Row, free: &impl Fn(Column) -> bool) -> Option<Term> {
        let terms = self.terms(row).iter().rev().copied().filter(|term| free(term.0));
        terms.clone().find(|term| term.1.abs() == 1).or_else(|| terms.min_by_key(|term| term.1.abs()))
    }

    /// An equality with a free column, if possible one whose coefficient is a unit.
    fn best_equality(&self, free: &impl Fn(Column) -> bool) -> Option<usize> {
        let mut first = None;
        for (at, row) in self.rows.iter().enumerate().filter(|(_, row)| row.relation == Relation::Zero) {
            for term in self.terms(row).iter().filter(|term| free(term.0)) {
                if term.1.abs() == 1 {
                    return Some(at);
                }
                first = first.or(Some(at));
            }
        }
        first
    }

    /// Eliminates a free column by `equality`. Until one has a unit coefficient or stands alone, changes of variables
    /// run Euclid's algorithm on the coefficients.
    fn solve(&mut self, mut equality: Row, free: &impl Fn(Column) -> bool) -> Result<Option<Stride>> {
        while let Some((column, times)) = self.pivot(&equality, free) {
            let free_terms = self.terms(&equality).iter().filter(|term| free(term.0));
            if times.abs() == 1 || free_terms.clone().count() == 1 {
                self.substitute((column, times), &equality)?;
                return Ok((times.abs() > 1).then_some((equality, times.abs())));
            }
            let nearest = |c: i64| {
                c / times + (c % times).signum() * times.signum() * i64::from((c % times).abs() > times.abs() / 2)
            };
            let mut terms: SmallVec<[Term; 8]> = free_terms.map(|&(column, c)| (column, nearest(c))).collect();
            terms.push((self.new_column(), -1));
            let change = self.row(terms, 0, Relation::Zero)?;
            self.substitute((column, 1), &change)?;
            equality = self.combine((1, &equality), (-times, &change), 0)?;
        }
        Ok(None)
    }

    /// Cancels `column` in every row with a multiple of `equality`.
    fn substitute(&mut self, (column, times): Term, equality: &Row) -> Result<()> {
        self.budget.spend(self.rows.len())?;
        self.record(column, *equality);
        let mut rows = Occurrences::new();
        self.take(column, &mut rows);
        rows.iter().try_for_each(|(row, c)| {
            let row = self.combine((times.abs(), row), (-times.signum() * c, equality), 0)?;
            self.insert(row)
        })
    }

    fn tally(&self, free: &impl Fn(Column) -> bool, tallies: &mut Tallies) {
        tallies.clear();
        tallies.resize(self.columns, Tally::default());
        let tallies = &mut tallies[..];
        for row in &self.rows {
            for &(column, times) in self.terms(row).iter().filter(|term| free(term.0)) {
                let (tally, side) = (&mut tallies[column], usize::from(times > 0));
                tally.count[side] += 1;
                tally.steep[side] |= times.abs() > 1;
            }
        }
    }

    /// Drops the rows that some column can satisfy by going far enough.
    fn drop_one_sided(&mut self, tallies: &[Tally]) {
        let start = self.trail.as_ref().map_or(0, Vec::len);
        for at in (0..self.rows.len()).rev() {
            if let Some(&(column, _)) = self.terms(&self.rows[at]).iter().find(|term| tallies[term.0].is_one_sided()) {
                let row = self.rows.swap_remove(at);
                self.record(column, row);
            }
        }
        // Each row went with the first such column that it has, as if they had been eliminated in order.
        if let Some(trail) = &mut self.trail {
            trail[start..].sort_by_key(|entry| entry.0);
        }
    }

    /// Whether, wherever two bounds of `column` both lack a unit coefficient, they are parallel with room for an integer
    /// between them, as the two that define a floor division are.
    fn has_exact_pairs(&self, column: Column) -> bool {
        let bounds = self.occurrences(column);
        bounds.clone().filter(|bound| bound.1 > 1).all(|(lower, a)| {
            let roomy = |upper: &Row| lower.constant + upper.constant >= i128::from(a - 1);
            bounds.clone().all(|(upper, b)| b >= -1 || (roomy(&upper) && self.parallel(&lower, &upper).is_some()))
        })
    }
}
