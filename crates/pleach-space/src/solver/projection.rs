//! Eliminating some columns of a system, and reading what is left back as constraints.
//!
//! An equality `2*j == i` leaves the stride `i % 2 == 0`. A bound `3*j >= i` over kept symbols is rounded to
//! `j >= (i + 2)//3`, whose unit coefficient makes eliminating `j` exact. Only what remains is split into cases.

use super::eliminate::{Shadow, Stride};
use super::system::{Column, Row, System, coefficient};
use super::{Budget, GaveUp, Problem, Result};
use crate::form::{renaming, tame};
use crate::{Conjunction, Constraint, Relation};
use itertools::Itertools;
use pleach_expr::{Affine, Atom, Symbol};
use std::rc::Rc;

/// The steps that each piece of an exact projection costs, for the work that it makes for the caller.
const PIECE_STEPS: usize = 4000;

/// Constraints from which some symbols are to be eliminated.
pub struct Projection<'b> {
    problem: Problem<'b>,
    /// By column, what the kept ones stand for.
    kept: Vec<Option<Meaning>>,
}

/// A sum of terms that a column stands for.
#[derive(Clone)]
enum Meaning {
    Atom(Atom),
    Form(Rc<Affine>),
}

/// One case of a projection under way.
struct Case<'b> {
    system: System<'b>,
    kept: Vec<Option<Meaning>>,
    strides: Vec<Stride>,
}

impl<'b> Projection<'b> {
    /// No constraints yet, with room for about `rows`.
    pub fn new(rows: usize, budget: &'b Budget) -> Self {
        Self { problem: Problem::new(rows, budget), kept: Vec::with_capacity(rows + 8) }
    }

    /// Adds `constraint`, of which the symbols that `drop` picks are to go.
    pub fn require(&mut self, constraint: &Constraint, drop: impl Fn(Symbol) -> bool) -> Result<()> {
        let goes = |atom: &Atom| atom.mentions(&drop);
        let added = self.problem.require(constraint, &goes);
        let new_atoms = &self.problem.atoms[self.kept.len()..];
        self.kept.extend(new_atoms.iter().map(|atom| (!goes(atom)).then(|| Meaning::Atom(atom.clone()))));
        added
    }

    /// Has the result use `to(symbol)` for each symbol that is kept.
    pub fn rename(&mut self, to: &dyn Fn(Symbol) -> Symbol) {
        for meaning in self.kept.iter_mut().flatten() {
            match meaning {
                Meaning::Atom(Atom::Symbol(symbol)) => *symbol = to(*symbol),
                Meaning::Atom(floor) => {
                    if let Some(form) = Affine::from(floor.clone()).substituted(&renaming(to)) {
                        *meaning = Meaning::Form(Rc::new(form));
                    }
                }
                Meaning::Form(_) => {}
            }
        }
    }

    /// Pieces whose union is the projection.
    pub fn exact(self) -> Result<Vec<Conjunction>> {
        let mut pieces = Vec::new();
        self.into_case().project(&mut pieces).map(|()| pieces)
    }

    /// A conjunction that holds the projection, and whether the elimination ran to its end.
    pub fn shadow(self) -> (Conjunction, bool) {
        let mut case = self.into_case();
        let finished = case.system.relax(&is_free(&case.kept), &mut case.strides).is_ok();
        (case.constraints().flatten().collect(), finished)
    }

    fn into_case(self) -> Case<'b> {
        Case { system: self.problem.system, kept: self.kept, strides: Vec::new() }
    }
}

fn is_free(kept: &[Option<Meaning>]) -> impl Fn(Column) -> bool {
    |column| kept.get(column).is_none_or(Option::is_none)
}

impl Case<'_> {
    fn project(mut self, pieces: &mut Vec<Conjunction>) -> Result<()> {
        loop {
            if self.system.simplify(&is_free(&self.kept), &mut self.strides)?.is_none() {
                break;
            }
            if self.round_bounds()? {
                continue;
            }
            if self.system.fork()?.has_solution() == Ok(false) {
                return Ok(());
            }
            let split = self.system.split(&is_free(&self.kept))?;
            for system in self.system.cases(&split) {
                Case { system: system?, kept: self.kept.clone(), strides: self.strides.clone() }.project(pieces)?;
            }
            let Some(column) = split.column else { return Ok(()) };
            self.system.eliminate(column, Shadow::Dark)?;
        }
        if !self.system.contradicted {
            self.system.budget.spend(PIECE_STEPS)?;
            let mut piece = Conjunction::with_capacity(self.system.rows.len() + self.strides.len());
            self.constraints().try_for_each(|constraint| constraint.map(|constraint| piece.add(constraint)))?;
            pieces.push(piece);
        }
        Ok(())
    }

    /// Gives a free column unit coefficients on one side, if those bounds mention no other free column.
    fn round_bounds(&mut self) -> Result<bool> {
        self.system.budget.spend(4 * self.system.rows.len() * self.system.columns)?;
        let (system, free) = (&self.system, is_free(&self.kept));
        let sides = (0..system.columns).filter(|&column| free(column)).cartesian_product([1, -1]);
        let steep = sides.map(|(column, side)| {
            let is_steep = |&at: &usize| system.coefficient(&system.rows[at], column).is_some_and(|c| c * side > 1);
            (column, side, (0..system.rows.len()).filter(is_steep).collect_vec())
        });
        let alone = |&at: &usize| system.terms(&system.rows[at]).iter().filter(|term| free(term.0)).count() == 1;
        let best =
            steep.filter(|(.., rows)| !rows.is_empty() && rows.iter().all(alone)).min_by_key(|side| side.2.len());
        drop(free);
        let Some((column, side, rows)) = best else { return Ok(false) };
        for at in rows {
            let row = self.system.rows[at];
            let times = self.system.coefficient(&row, column).map_or(1, i64::abs);
            let (rounded, limit) = (self.form(&row)?.floor_div(times.into()), self.system.new_column());
            if tame(&rounded) == Err(GaveUp::OutOfBudget) {
                return Err(GaveUp::OutOfBudget);
            }
            self.kept.resize(limit, None);
            self.kept.push(Some(Meaning::Form(Rc::new(rounded))));
            self.system.rows[at] = self.system.row([(column, side), (limit, 1)], 0, Relation::NonNegative)?;
        }
        Ok(true)
    }

    /// The strides, and the rows that mention no free column.
    fn constraints(&self) -> impl Iterator<Item = Result<Constraint>> {
        let free = is_free(&self.kept);
        let rows = self.system.rows.iter().filter(move |row| !self.system.terms(row).iter().any(|term| free(term.0)));
        let rows = rows.map(|row| Ok(Constraint::new(self.form(row)?, row.relation)));
        let strides =
            self.strides.iter().map(|(row, modulus)| Ok(Constraint::multiple_of(self.form(row)?, (*modulus).into())));
        rows.chain(strides).chain(self.system.contradicted.then(|| Ok(Constraint::constant(false))))
    }

    /// The constant of `row` and its terms in kept columns.
    fn form(&self, row: &Row) -> Result<Affine> {
        let mut sum = Affine::constant(coefficient(row.constant)?.into());
        for &(column, times) in self.system.terms(row) {
            match self.kept.get(column) {
                Some(Some(Meaning::Atom(atom))) => sum.add_term(atom, times.into()),
                Some(Some(Meaning::Form(form))) => {
                    sum.add_scaled(form, times.into());
                    sum.terms().iter().try_fold(coefficient(sum.offset())?, |_, term| coefficient(term.1))?;
                }
                _ => {}
            }
        }
        Ok(sum)
    }
}
