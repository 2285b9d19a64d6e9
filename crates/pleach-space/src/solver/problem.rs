//! From constraints over symbols to a system over columns.
//!
//! Each distinct atom gets a column. The column `q` of `e//d` comes with the rows `d*q <= e <= d*q + d - 1`. To decide
//! whether there is a solution, a `q` that only helps by being large needs just the first row, and one that only helps by
//! being small just the second. So `i//64 > k//64` is `q > r`, `64*q <= i` and `k <= 64*r + 63`, which is exact to eliminate.

use super::search::Limits;
use super::system::{Column, System, Term, coefficient};
use super::{Budget, Result};
use crate::form::as_floor;
use crate::sides::slot;
use crate::{Constraint, Point, Relation};
use pleach_expr::{Affine, Atom};
use smallvec::SmallVec;

/// A system, and the atoms that its columns stand for.
pub struct Problem<'b> {
    /// The constraints so far.
    pub system: System<'b>,
    /// By column.
    pub(super) atoms: Vec<Atom>,
    /// By [`slot`], the column that was last found for a symbol there.
    recent: [u8; 64],
    /// A bit for each slot that a symbol has used.
    used: u64,
    /// Whether every floor division gets both of its rows.
    is_tight: bool,
    /// The rows that floor divisions have so far: 1 stops the column from rising, and -1 from falling.
    defined: SmallVec<[(Column, i128); 8]>,
}

impl<'b> Problem<'b> {
    /// No constraints, with room for about `rows`.
    pub(super) fn new(rows: usize, budget: &'b Budget) -> Self {
        Self {
            system: System::new(rows, budget),
            atoms: Vec::with_capacity(rows + 8),
            recent: [0; 64],
            used: 0,
            is_tight: true,
            defined: SmallVec::new(),
        }
    }

    /// The problem of satisfying all of `constraints`.
    pub fn of<'a>(constraints: impl IntoIterator<Item = &'a Constraint>, budget: &'b Budget) -> Result<Self> {
        Self::with_floors(true, constraints, budget)
    }

    /// Whether `constraints` have a solution, at which `sign * form < 0` if `negative` gives those.
    pub fn decide(constraints: &[&Constraint], negative: Option<(&Affine, i128)>, budget: &'b Budget) -> Result<bool> {
        let mut problem = Self::with_floors(false, constraints.iter().copied(), budget)?;
        if let Some((form, sign)) = negative {
            let terms = problem.terms(form, if sign > 0 { &[-1] } else { &[1] }, &|_| true)?;
            let constant = form.offset().saturating_mul(-sign).saturating_sub(1);
            let terms = terms.iter().map(|&(column, times)| (column, -sign as i64 * times));
            let row = problem.system.row(terms, constant, Relation::NonNegative)?;
            problem.system.insert(row)?;
        }
        problem.system.has_solution()
    }

    fn with_floors<'a>(
        is_tight: bool,
        constraints: impl IntoIterator<Item = &'a Constraint>,
        budget: &'b Budget,
    ) -> Result<Self> {
        let mut constraints = constraints.into_iter();
        budget.charge(200 + 32 * constraints.size_hint().0)?;
        let mut problem = Self::new(constraints.size_hint().0, budget);
        problem.is_tight = is_tight;
        constraints.try_for_each(|constraint| problem.require(constraint, &|_| true)).map(|()| problem)
    }

    /// Adds `constraint`. A floor division that `define` does not pick is just another variable.
    pub(super) fn require(&mut self, constraint: &Constraint, define: &impl Fn(&Atom) -> bool) -> Result<()> {
        let form = constraint.form();
        let row = if constraint.is_plain() {
            let mut terms = [(0, 0); 4];
            for (term, (atom, times)) in terms.iter_mut().zip(form.terms()) {
                *term = (self.column(atom)?, *times as i64);
            }
            self.system.row(terms[..form.terms().len()].iter().copied(), form.offset(), constraint.relation())?
        } else {
            let terms =
                self.terms(form, if self.is_tight { &[1, -1] } else { constraint.relation().signs() }, define)?;
            self.system.row(terms.iter().copied(), form.offset(), constraint.relation())?
        };
        self.system.push(row);
        Ok(())
    }

    /// A solution, if there is one.
    pub fn sample(self) -> Result<Option<Point>> {
        let Some(values) = self.system.solution()? else { return Ok(None) };
        let named = self.atoms.iter().zip(values).filter_map(|(atom, value)| match atom {
            Atom::Symbol(symbol) => Some((*symbol, value)),
            Atom::Floor(_) => None,
        });
        let mut point: Point = named.collect();
        point.sort_keys();
        Ok(Some(point))
    }

    /// The least and the greatest value of `form`; neither if there is no solution.
    pub fn range_of(mut self, form: &Affine) -> Result<Limits> {
        let mut terms = self.terms(form, &[1, -1], &|_| true)?;
        let (mut system, mut strides) = (self.system, Vec::new());
        let value = system.new_column();
        terms.push((value, -1));
        let row = system.row(terms, form.offset(), Relation::Zero)?;
        system.push(row);

        let mut shadow = system.fork()?;
        let exact = shadow.relax(&|column| column != value, &mut strides)? && strides.is_empty();
        if shadow.contradicted || (!exact && system.fork().and_then(System::has_solution) == Ok(false)) {
            return Ok((None, None));
        }
        let (least, greatest) = shadow.limits(value, shadow.rows.iter(), &[])?;
        let tightened = |sign: i64, bound: i128| if exact { bound } else { tighten(&system, (value, sign), bound) };
        Ok((least.map(|least| tightened(1, least)), greatest.map(|greatest| -tightened(-1, -greatest))))
    }

    /// The terms of `form`, which is to be at least 0 when multiplied by each of `signs`.
    fn terms(&mut self, form: &Affine, signs: &[i128], define: &impl Fn(&Atom) -> bool) -> Result<SmallVec<[Term; 6]>> {
        let mut terms = SmallVec::new();
        for (atom, times) in form.terms() {
            let column = self.column(atom)?;
            terms.push((column, coefficient(*times)?));
            if let Some(floor) = as_floor(atom).filter(|_| define(atom)) {
                let sides: &[i128] = match signs {
                    [sign] if (*sign > 0) == (*times > 0) => &[1],
                    [_] => &[-1],
                    both => both,
                };
                self.define(column, floor, sides, define)?;
            }
        }
        Ok(terms)
    }

    /// Adds those of a floor division's rows on `sides` that it lacks.
    fn define(
        &mut self,
        column: Column,
        (dividend, divisor): (&Affine, i128),
        sides: &[i128],
        define: &impl Fn(&Atom) -> bool,
    ) -> Result<()> {
        self.system.budget.spend(self.defined.len())?;
        let missing: SmallVec<[_; 2]> =
            sides.iter().copied().filter(|&side| !self.defined.contains(&(column, side))).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let mut terms = self.terms(dividend, &missing, define)?;
        terms.push((column, -coefficient(divisor)?));
        for side in missing {
            let constant = if side > 0 { dividend.offset() } else { divisor - 1 - dividend.offset() };
            let signed = terms.iter().map(|&(at, times)| (at, side as i64 * times));
            let row = self.system.row(signed, constant, Relation::NonNegative)?;
            self.system.push(row);
            self.defined.push((column, side));
        }
        Ok(())
    }

    #[inline(always)]
    fn column(&mut self, atom: &Atom) -> Result<Column> {
        let &Atom::Symbol(symbol) = atom else { return self.find_column(atom) };
        let slot = slot(symbol);
        let recent = usize::from(self.recent[slot]);
        if matches!(self.atoms.get(recent), Some(&Atom::Symbol(known)) if known == symbol) {
            return Ok(recent);
        }
        let column = if self.used & 1 << slot == 0 { self.new_column(atom)? } else { self.find_column(atom)? };
        (self.used, self.recent[slot]) = (self.used | 1 << slot, column as u8);
        Ok(column)
    }

    fn find_column(&mut self, atom: &Atom) -> Result<Column> {
        self.atoms.iter().rposition(|known| known == atom).map_or_else(|| self.new_column(atom), Ok)
    }

    #[inline]
    fn new_column(&mut self, atom: &Atom) -> Result<Column> {
        self.atoms.push(atom.clone());
        self.system.budget.spend(self.atoms.len() / 4).map(|()| self.system.new_column())
    }
}

/// Raises `bound`, which `term` is never below, past the values that are proved out of reach.
fn tighten(system: &System, (column, sign): Term, mut bound: i128) -> i128 {
    let reaches = |limit: i128| {
        let mut below = system.fork()?;
        let row = below.row([(column, -sign)], limit, Relation::NonNegative)?;
        below.insert(row)?;
        below.has_solution()
    };
    let mut step = 1;
    while step > 0 {
        match reaches(bound + step - 1) {
            Ok(false) => (bound, step) = (bound + step, step * 2),
            Ok(true) => step /= 2,
            Err(_) => break,
        }
    }
    bound
}
