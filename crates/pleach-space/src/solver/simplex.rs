//! Parametric integer programming: the first point of a conjunction, as a function of its other symbols.
//!
//! P. Feautrier, "Parametric integer programming", 1988. A lexicographic dual simplex keeps each row's constant as a
//! form in the parameters. Where the sign of that form depends on them, the search splits; where an unknown comes out
//! fractional, a Gomory cut brings in a floor division. The least `x` with `2*x >= n` and `x >= 0` is `(n + 1)//2` where
//! `n >= 0`, and 0 elsewhere.
//!
//! The simplex needs unknowns that are not negative, so it solves for `x + M`, where `M` is larger than any other number
//! and a multiple of them all. An unknown whose value depends on `M` has no bound.

use super::system::coefficient;
use super::{Budget, GaveUp, Result};
use crate::form::{as_floor, common_factor, map_numbers, tame};
use crate::{Conjunction, Constraint, Relation};
use indexmap::IndexMap;
use itertools::Itertools;
use num_integer::Integer;
use pleach_expr::{Affine, Atom, Direction, Symbol};
use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};

/// The steps that changing a row costs, beside its columns.
const ROW_STEPS: usize = 100;

/// A tableau gives up after this many cuts, since each makes the forms in it larger.
const MOST_CUTS: usize = 64;

/// Disjoint regions of the other symbols, each with the first values of the symbols of `order` there.
///
/// The values stop short of a symbol that has no bound. A region is left out only if it is proved empty.
pub fn first_points(
    piece: &Conjunction,
    order: &[(Symbol, Direction)],
    budget: &Budget,
) -> Result<Vec<(Conjunction, Vec<Affine>)>> {
    let (mut open, mut found) = (vec![Tableau::new(piece, order, budget)?], Vec::new());
    while let Some(mut tableau) = open.pop() {
        if tableau.solve(&mut open)? && tableau.context.has_point(budget) != Ok(false) {
            let value = |(row, (_, direction)): (&Row, &(Symbol, Direction))| {
                (row.big == row.denominator).then(|| row.constant.floor_div(row.denominator.into()) * direction.sign())
            };
            let values = tableau.rows.iter().zip(order).map_while(value).collect();
            found.push((tableau.context, values));
        }
    }
    Ok(found)
}

/// `(columns . t + big * M + constant) / denominator`, which must not be negative. The current point has every `t` at 0.
#[derive(Clone)]
struct Row {
    columns: SmallVec<[i64; 8]>,
    big: i64,
    constant: Affine,
    denominator: i64,
    /// Whether it is known to hold at the current point, throughout the context.
    holds: bool,
}

impl Row {
    fn zero(columns: usize) -> Self {
        Self { columns: smallvec![0; columns], big: 0, constant: Affine::default(), denominator: 1, holds: false }
    }

    fn negated(&self) -> Self {
        let columns = self.columns.iter().map(|times| -times).collect();
        Self { columns, big: -self.big, constant: -&self.constant, ..*self }
    }

    /// Whether it fails at the current point, whatever the parameters are.
    fn plainly_fails(&self) -> bool {
        self.big < 0 || (self.big == 0 && self.constant.as_constant().is_some_and(|value| value < 0))
    }

    fn is_in_doubt(&self) -> bool {
        !self.holds && self.big == 0 && !self.constant.terms().is_empty()
    }

    fn can_rise(&self) -> bool {
        self.columns.iter().any(|&times| times > 0)
    }

    fn requirement(&self) -> Constraint {
        Constraint::new(self.constant.clone(), Relation::NonNegative)
    }

    /// Makes the value of `pivot` the variable of `column`, in which `pivot` is positive.
    fn exchange(&mut self, column: usize, pivot: &Self) -> Result<()> {
        let (p, q) = (i128::from(pivot.columns[column]), i128::from(self.columns[column]));
        let mix = |ours: i64, theirs: i64| coefficient(p * i128::from(ours) - q * i128::from(theirs));
        for (ours, theirs) in self.columns.iter_mut().zip(&pivot.columns) {
            *ours = mix(*ours, *theirs)?;
        }
        self.columns[column] = mix(0, -pivot.denominator)?;
        (self.big, self.denominator) = (mix(self.big, pivot.big)?, mix(self.denominator, 0)?);
        self.constant = std::mem::take(&mut self.constant) * p;
        self.constant.add_scaled(&pivot.constant, -q);
        // The old variable of the column grows from 0.
        self.holds &= q > 0 && pivot.big == 0;
        self.reduce();
        tame(&self.constant).map(drop)
    }

    fn reduce(&mut self) {
        if self.denominator == 1 {
            return;
        }
        let common = self.columns.iter().fold(self.denominator.gcd(&self.big), |common, times| common.gcd(times));
        let common = common_factor(&self.constant, self.constant.offset().gcd(&common.into()));
        if common > 1 {
            self.constant = map_numbers(&self.constant, |number| number / common);
            let numbers = self.columns.iter_mut().chain([&mut self.big, &mut self.denominator]);
            numbers.for_each(|number| *number /= common as i64);
        }
    }
}

/// The atoms that are solved for, each with its direction's sign.
struct Unknowns(IndexMap<Atom, i64, FxBuildHasher>);

impl Unknowns {
    /// Adds the floor divisions in `form` that mention an unknown. They come last in the order, as the others fix them.
    fn add_floors(&mut self, form: &Affine) {
        for (atom, _) in form.terms() {
            if let Some((dividend, _)) = as_floor(atom)
                && atom.mentions(&|symbol| self.has(symbol))
                && self.0.insert(atom.clone(), 1).is_none()
            {
                self.add_floors(dividend);
            }
        }
    }

    fn has(&self, symbol: Symbol) -> bool {
        self.0.contains_key(&Atom::Symbol(symbol))
    }

    fn row(&self, form: &Affine) -> Result<Row> {
        tame(form)?;
        let (mut row, mut big) = (Row::zero(self.0.len()), 0);
        let known = form.terms().iter().filter(|(atom, times)| {
            let Some((column, _, sign)) = self.0.get_full(atom) else { return true };
            row.columns[column] = *times as i64 * sign;
            big -= i128::from(row.columns[column]);
            false
        });
        row.constant = Affine::from_terms(known.cloned(), form.offset());
        coefficient(big).map(|big| Row { big, ..row })
    }
}

/// One branch of the search.
#[derive(Clone)]
struct Tableau<'b> {
    /// The unknowns in order, and then the constraints. Down the unknowns, each column starts with a positive number.
    rows: Vec<Row>,
    unknowns: usize,
    cuts: usize,
    /// The values of the parameters that this branch is for.
    context: Conjunction,
    budget: &'b Budget,
}

impl<'b> Tableau<'b> {
    fn new(piece: &Conjunction, order: &[(Symbol, Direction)], budget: &'b Budget) -> Result<Self> {
        let signs = order.iter().map(|&(symbol, direction)| (Atom::Symbol(symbol), direction.sign() as i64));
        let mut unknowns = Unknowns(signs.collect());
        let (involved, context) = piece.split(&|symbol| unknowns.has(symbol));
        involved.iter().for_each(|constraint| unknowns.add_floors(constraint.form()));
        let count = unknowns.0.len();
        budget.charge((ROW_STEPS + 8 * count) * (3 * count + involved.len()))?;

        let mut rows = Vec::with_capacity(count + involved.len() + 4);
        rows.resize(count, Row::zero(count));
        rows.iter_mut().enumerate().for_each(|(at, row)| row.columns[at] = 1);
        for atom in unknowns.0.keys() {
            if let Some((dividend, divisor)) = as_floor(atom) {
                let remainder = dividend - Affine::from(atom.clone()) * divisor;
                rows.extend([unknowns.row(&remainder)?, unknowns.row(&(-remainder + (divisor - 1)))?]);
            }
        }
        // Equalities come last, to be taken off the end.
        for constraint in involved.iter().sorted_by_key(|constraint| constraint.relation() == Relation::Zero) {
            rows.push(unknowns.row(constraint.form())?);
        }
        let mut tableau = Self { rows, unknowns: count, cuts: 0, context, budget };
        let equalities = involved.iter().filter(|constraint| constraint.relation() == Relation::Zero);
        equalities.map(|_| tableau.solve_last_row()).try_collect().map(|()| tableau)
    }

    /// Takes the last row as an equality, and removes the last column that it has.
    fn solve_last_row(&mut self) -> Result<()> {
        let row = self.rows.pop().expect("each equality has a row");
        let Some(column) = row.columns.iter().rposition(|&times| times != 0) else {
            self.context.add(Constraint::new(row.constant, Relation::Zero));
            return Ok(());
        };
        self.exchange(column, &if row.columns[column] < 0 { row.negated() } else { row })?;
        self.rows.iter_mut().for_each(|row| row.columns[column] = 0);
        Ok(())
    }

    /// Moves to the first integer point, and tells whether there is one. Branches that split off go to `open`.
    fn solve(&mut self, open: &mut Vec<Self>) -> Result<bool> {
        while !self.context.is_plainly_empty() {
            let at = match self.failing_row(open)? {
                Some(at) => at,
                None if self.add_cut()? => self.rows.len() - 1,
                None => return Ok(true),
            };
            let row = self.rows[at].clone();
            match self.best_column(&row) {
                Some(column) => self.exchange(column, &row)?,
                None if row.plainly_fails() => break,
                None => self.assume(at),
            }
        }
        Ok(false)
    }

    /// A row that is nowhere positive in the context and may be negative, if need be after a split.
    fn failing_row(&mut self, open: &mut Vec<Self>) -> Result<Option<usize>> {
        if let Some(at) = self.rows.iter().position(Row::plainly_fails) {
            return Ok(Some(at));
        }
        // Where a row fails that cannot rise, there is no point.
        for at in 0..self.rows.len() {
            if self.rows[at].is_in_doubt() && !self.rows[at].can_rise() {
                self.assume(at);
            }
        }
        let mut mixed = None;
        for (at, row) in self.rows.iter_mut().enumerate().filter(|(_, row)| row.is_in_doubt()) {
            if !self.context.can_break(&row.requirement(), self.budget)? {
                row.holds = true;
            } else if !self.context.can_break(&Constraint::at_most(&row.constant, 0), self.budget)? {
                return Ok(Some(at));
            } else {
                mixed = mixed.or(Some(at));
            }
        }
        if let Some(at) = mixed {
            self.budget.charge((ROW_STEPS + 8 * self.unknowns) * self.rows.len())?;
            let mut other = self.clone();
            other.assume(at);
            open.push(other);
            self.context.add(Constraint::less(&self.rows[at].constant, 0));
        }
        Ok(mixed)
    }

    /// Narrows the context to where a row holds.
    fn assume(&mut self, at: usize) {
        self.context.add(self.rows[at].requirement());
        self.rows[at].holds = true;
    }

    /// Adds a row that cuts off the current point, if an unknown can be fractional there.
    fn add_cut(&mut self) -> Result<bool> {
        for row in self.rows[..self.unknowns].iter().filter(|row| row.denominator > 1) {
            let denominator = i128::from(row.denominator);
            if self.context.can_break(&Constraint::multiple_of(&row.constant, denominator), self.budget)? {
                let columns = row.columns.iter().map(|times| times.rem_euclid(row.denominator)).collect();
                let constant = -(-&row.constant).modulo(denominator);
                tame(&constant)?;
                self.rows.push(Row { columns, big: 0, constant, denominator: row.denominator, holds: false });
                self.cuts += 1;
                return if self.cuts > MOST_CUTS { Err(GaveUp::OutOfBudget) } else { Ok(true) };
            }
        }
        Ok(false)
    }

    /// Of the columns that raise `row`, the one that moves the unknowns least in doing so.
    fn best_column(&self, row: &Row) -> Option<usize> {
        let step = |column: usize, other: usize| {
            let scale = i128::from(row.columns[other]);
            self.rows[..self.unknowns].iter().map(move |unknown| i128::from(unknown.columns[column]) * scale)
        };
        row.columns.iter().positions(|&times| times > 0).min_by(|&a, &b| step(a, b).cmp(step(b, a)))
    }

    fn exchange(&mut self, column: usize, pivot: &Row) -> Result<()> {
        self.budget.charge((ROW_STEPS + self.unknowns) * self.rows.len())?;
        self.rows.iter_mut().filter(|row| row.columns[column] != 0).try_for_each(|row| row.exchange(column, pivot))
    }
}
