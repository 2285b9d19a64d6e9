//! A system of linear constraints over numbered columns.
//!
//! Rows of a loop nest have two or three terms among dozens of columns, so a row lists only those, in one arena that
//! never changes under it. Rows are reduced as they are made, and parallel ones meet as they are inserted:
//! `2*x - 3 >= 0` becomes `x - 2 >= 0`, and with `2 - x >= 0` it becomes `x - 2 == 0`.

use super::{Budget, GaveUp, Result};
use crate::Relation;
use num_integer::Integer;
use smallvec::SmallVec;
use std::ops::Range;

/// A variable of a system.
pub type Column = usize;

/// A column and its coefficient, which is neither 0 nor `i64::MIN`.
pub type Term = (Column, i64);

/// A few rows, each with its coefficient of one column.
pub type Occurrences = SmallVec<[(Row, i64); 8]>;

/// The steps that making a row costs, beside the search for parallel ones.
const ROW_STEPS: usize = 32;

/// The steps that each term of a new row costs, in wide arithmetic and in later scans.
const TERM_STEPS: usize = 16;

/// Checks that `value` can be a coefficient.
pub fn coefficient(value: i128) -> Result<i64> {
    i64::try_from(value).ok().filter(|&value| value != i64::MIN).ok_or(GaveUp::Overflow)
}

/// A sum of terms and a constant, compared with 0.
// The functions that pass a fresh row along are inlined: copying one that was just written field by field stalls.
#[derive(Clone, Copy)]
pub struct Row {
    /// Far enough inside `i128` that two of them can be added.
    pub constant: i128,
    /// How the sum compares with 0.
    pub relation: Relation,
    /// A hash of the terms that is linear in them, so opposite rows have opposite keys.
    key: i64,
    /// A bit for each column, modulo 64.
    mask: u64,
    start: u32,
    end: u32,
}

impl Row {
    fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Constraints that must all hold.
#[derive(Clone)]
pub struct System<'b> {
    /// The constraints. Each has a term, and its terms are sorted by column.
    pub rows: Vec<Row>,
    /// How many columns there are.
    pub columns: usize,
    /// Whether a contradiction has turned up.
    pub contradicted: bool,
    /// If a solution is wanted, each eliminated column with the rows that bounded it, in the order of elimination.
    pub trail: Option<Vec<(Column, Row)>>,
    /// Shared with the copies that a case split makes.
    pub budget: &'b Budget,
    arena: Vec<Term>,
}

impl<'b> System<'b> {
    /// No constraints, with room for about `rows`.
    pub fn new(rows: usize, budget: &'b Budget) -> Self {
        let (rows, arena) = (Vec::with_capacity(rows + 8), Vec::with_capacity(4 * rows + 32));
        Self { rows, columns: 0, contradicted: false, trail: None, budget, arena }
    }

    /// A copy for one case of a split.
    pub fn fork(&self) -> Result<Self> {
        self.budget.spend(4 * ROW_STEPS + self.arena.len()).map(|()| self.clone())
    }

    /// A column that no row mentions.
    pub fn new_column(&mut self) -> Column {
        self.columns += 1;
        self.columns - 1
    }

    /// The terms of `row`.
    pub fn terms(&self, row: &Row) -> &[Term] {
        &self.arena[row.range()]
    }

    /// The coefficient of `column` in `row`, unless that is 0.
    pub fn coefficient(&self, row: &Row, column: Column) -> Option<i64> {
        if row.mask & 1 << (column % 64) == 0 {
            return None;
        }
        self.terms(row).iter().find(|term| term.0 == column).map(|term| term.1)
    }

    /// The rows that mention `column`.
    pub fn occurrences(&self, column: Column) -> impl Iterator<Item = (Row, i64)> + Clone {
        self.rows.iter().filter_map(move |row| self.coefficient(row, column).map(|times| (*row, times)))
    }

    /// Moves the rows that mention `column` to `taken`.
    pub fn take(&mut self, column: Column, taken: &mut Occurrences) {
        for at in (0..self.rows.len()).rev() {
            if let Some(times) = self.coefficient(&self.rows[at], column) {
                taken.push((self.rows.swap_remove(at), times));
            }
        }
    }

    /// Notes that `row` bounded `column` when that was eliminated.
    pub fn record(&mut self, column: Column, row: Row) {
        if let Some(trail) = &mut self.trail {
            trail.push((column, row));
        }
    }

    /// Makes a row of terms in distinct columns. It is not yet part of the system.
    #[inline(always)]
    pub fn row(&mut self, terms: impl IntoIterator<Item = Term>, constant: i128, relation: Relation) -> Result<Row> {
        let start = self.arena.len();
        self.arena.extend(terms);
        match &mut self.arena[start..] {
            [] | [_] => {}
            [a, b] => (*a, *b) = if a.0 < b.0 { (*a, *b) } else { (*b, *a) },
            terms => terms.sort_unstable_by_key(|term| term.0),
        }
        self.seal(start, constant, relation)
    }

    /// Makes the row `p*a + q*b + shift`, which compares with 0 as `a` does.
    #[inline(always)]
    pub fn combine(&mut self, (p, a): (i64, &Row), (q, b): (i64, &Row), shift: i128) -> Result<Row> {
        let start = self.arena.len();
        let (mut left, mut right) = (a.start as usize, b.start as usize);
        loop {
            let head = |at: usize, row: &Row| if at < row.end as usize { self.arena[at] } else { (Column::MAX, 0) };
            let (x, y) = (head(left, a), head(right, b));
            let column = x.0.min(y.0);
            if column == Column::MAX {
                break;
            }
            let part =
                |term: Term, times: i64| i128::from(if term.0 == column { term.1 } else { 0 }) * i128::from(times);
            let sum = part(x, p) + part(y, q);
            (left, right) = (left + usize::from(x.0 == column), right + usize::from(y.0 == column));
            if sum != 0 {
                self.arena.push((column, coefficient(sum)?));
            }
        }
        let add = |sum: i128, times: i64, row: &Row| match i64::try_from(row.constant) {
            Ok(narrow) => sum.checked_add(i128::from(narrow) * i128::from(times)),
            Err(_) => sum.checked_add(row.constant.checked_mul(times.into())?),
        };
        let constant = add(shift, p, a).and_then(|sum| add(sum, q, b)).ok_or(GaveUp::Overflow)?;
        self.seal(start, constant, a.relation)
    }

    /// Makes a reduced row of the terms from `start` on.
    #[inline(always)]
    fn seal(&mut self, start: usize, mut constant: i128, relation: Relation) -> Result<Row> {
        if constant.unsigned_abs() >> 124 != 0 {
            return Err(GaveUp::Overflow);
        }
        let terms = &mut self.arena[start..];
        if terms.iter().all(|term| term.1.abs() != 1)
            && let common @ 2.. = terms.iter().fold(0, |common, term| term.1.gcd(&common))
        {
            terms.iter_mut().for_each(|term| term.1 /= common);
            let (quotient, remainder) = constant.div_mod_floor(&common.into());
            self.contradicted |= relation == Relation::Zero && remainder != 0;
            constant = quotient;
        }
        let (mut key, mut mask) = (0i64, 0);
        for &(column, times) in &*terms {
            let spread = (column as i64 + 1).wrapping_mul(0x2545_f491_4f6c_dd1d);
            key = key.wrapping_add((spread ^ spread >> 29).wrapping_mul(times));
            mask |= 1 << (column % 64);
        }
        Ok(Row { constant, relation, key, mask, start: start as u32, end: self.arena.len() as u32 })
    }

    /// 1 if the rows have the same terms, -1 if they have opposite ones.
    pub fn parallel(&self, a: &Row, b: &Row) -> Option<i128> {
        if a.key.wrapping_abs() != b.key.wrapping_abs() {
            return None;
        }
        let alike = |sign: i64| self.terms(a).iter().copied().eq(self.terms(b).iter().map(|&(at, c)| (at, sign * c)));
        [1, -1].into_iter().find(|&sign| alike(sign)).map(i128::from)
    }

    /// Adds a row without looking for parallel ones.
    #[inline(always)]
    pub fn push(&mut self, row: Row) {
        if row.mask == 0 {
            self.contradicted |= !row.relation.holds(row.constant);
        } else {
            self.rows.push(row);
        }
    }

    /// Adds a row, merged with those that are parallel to it.
    #[inline(always)]
    pub fn insert(&mut self, mut row: Row) -> Result<()> {
        self.budget.spend(ROW_STEPS + TERM_STEPS * row.range().len() + self.rows.len())?;
        let mut end = if row.mask == 0 { 0 } else { self.rows.len() };
        while let Some(at) = self.rows[..end].iter().rposition(|other| other.mask == row.mask) {
            end = at;
            let other = self.rows[at];
            let Some(sign) = self.parallel(&row, &other) else { continue };
            // The value of `row` where `other` is 0.
            let value = row.constant - sign * other.constant;
            match (row.relation, other.relation) {
                (_, Relation::Zero) => {
                    self.contradicted |= !row.relation.holds(value);
                    return Ok(());
                }
                (Relation::Zero, _) => self.contradicted |= sign * value > 0,
                _ if sign > 0 && value >= 0 => return Ok(()),
                _ if sign > 0 => {}
                _ if value > 0 => continue,
                _ if value == 0 => row.relation = Relation::Zero,
                _ => self.contradicted = true,
            }
            self.rows.swap_remove(at);
        }
        self.push(row);
        Ok(())
    }
}
