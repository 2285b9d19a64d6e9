//! From constraints over symbols to a system over columns.
//!
//! Each distinct atom gets a column. The column `q` of `e//d` comes with the rows `d*q <= e <= d*q + d - 1`.

use super::search::Limits;
use super::system::{Column, System, Term, coefficient};
use super::{Budget, Result};
use crate::form::as_floor;
use crate::{Constraint, Point, Relation};
use pleach_expr::{Affine, Atom};
use smallvec::SmallVec;

/// A system, and the atoms that its columns stand for.
pub struct Problem<'b> {
    /// The constraints so far.
    pub system: System<'b>,
    /// By column.
    pub(super) atoms: Vec<Atom>,
}

impl<'b> Problem<'b> {
    /// No constraints, with room for about `rows`.
    pub(super) fn new(rows: usize, budget: &'b Budget) -> Self {
        Self { system: System::new(rows, budget), atoms: Vec::with_capacity(rows) }
    }

    /// The problem of satisfying all of `constraints`.
    pub fn of<'a>(constraints: impl IntoIterator<Item = &'a Constraint>, budget: &'b Budget) -> Result<Self> {
        let mut constraints = constraints.into_iter();
        let mut problem = Self::new(constraints.size_hint().0, budget);
        constraints.try_for_each(|constraint| problem.require(constraint, &|_| true)).map(|()| problem)
    }

    /// Adds `constraint`. A floor division that `define` does not pick is just another variable.
    pub(super) fn require(&mut self, constraint: &Constraint, define: &impl Fn(&Atom) -> bool) -> Result<()> {
        let terms = self.terms(constraint.form(), define)?;
        let row = self.system.row(terms.iter().copied(), constraint.form().offset(), constraint.relation())?;
        self.system.push(row);
        Ok(())
    }

    /// Adds `sign * form < 0`.
    pub fn require_negative(&mut self, form: &Affine, sign: i64) -> Result<()> {
        let terms = self.terms(form, &|_| true)?;
        let constant = form.offset().saturating_mul((-sign).into()).saturating_sub(1);
        let row = self.system.row(terms.iter().map(|&(at, c)| (at, -sign * c)), constant, Relation::NonNegative)?;
        self.system.insert(row)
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
        let mut terms = self.terms(form, &|_| true)?;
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

    #[inline(always)]
    fn terms(&mut self, form: &Affine, define: &impl Fn(&Atom) -> bool) -> Result<SmallVec<[Term; 6]>> {
        let mut terms = SmallVec::new();
        for (atom, times) in form.terms() {
            let column = match self.atoms.iter().rposition(|known| known == atom) {
                Some(column) => column,
                None => self.new_column(atom, define)?,
            };
            terms.push((column, coefficient(*times)?));
        }
        Ok(terms)
    }

    fn new_column(&mut self, atom: &Atom, define: &impl Fn(&Atom) -> bool) -> Result<Column> {
        self.system.budget.spend(self.atoms.len() / 4)?;
        let column = self.system.new_column();
        self.atoms.push(atom.clone());
        if let Some((dividend, divisor)) = as_floor(atom).filter(|_| define(atom)) {
            let mut terms = self.terms(dividend, define)?;
            terms.push((column, -coefficient(divisor)?));
            for (sign, constant) in [(1, dividend.offset()), (-1, divisor - 1 - dividend.offset())] {
                let signed = terms.iter().map(|&(at, c)| (at, sign * c));
                let row = self.system.row(signed, constant, Relation::NonNegative)?;
                self.system.push(row);
            }
        }
        Ok(column)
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
