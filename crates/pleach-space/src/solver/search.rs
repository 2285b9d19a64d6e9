//! Deciding whether a system has an integer solution, and finding one.
//!
//! Once every column is eliminated, the rows that bounded each give it a value, the last column first.

use super::eliminate::Shadow;
use super::system::{Column, Row, System};
use super::{GaveUp, Result};
use num_integer::Integer;

/// The least and the greatest value of a column, where it has one.
pub type Limits = (Option<i128>, Option<i128>);

impl System<'_> {
    /// Whether there is an integer solution.
    pub fn has_solution(mut self) -> Result<bool> {
        self.trail = None;
        self.search()
    }

    /// A solution with values near 0, by column.
    pub fn solution(mut self) -> Result<Option<Vec<i128>>> {
        self.trail = Some(Vec::new());
        if !self.search()? {
            return Ok(None);
        }
        let mut values = vec![0; self.columns];
        for group in self.trail.take().unwrap_or_default().chunk_by(|a, b| a.0 == b.0).rev() {
            let column = group[0].0;
            let (least, greatest) = self.limits(column, group.iter().map(|entry| &entry.1), &values)?;
            values[column] = least.unwrap_or(0).max(0).min(greatest.unwrap_or(i128::MAX));
        }
        Ok(Some(values))
    }

    /// What `rows` allow `column` to be when the other columns have `values`.
    pub fn limits<'a>(&self, column: Column, rows: impl Iterator<Item = &'a Row>, values: &[i128]) -> Result<Limits> {
        let (mut least, mut greatest): Limits = (None, None);
        for row in rows {
            let Some(times) = self.coefficient(row, column).map(i128::from) else { continue };
            let mut others = self.terms(row).iter().filter(|term| term.0 != column);
            let rest =
                others.try_fold(row.constant, |sum, &(at, c)| sum.checked_add(values[at].checked_mul(c.into())?));
            let target = rest.and_then(i128::checked_neg).ok_or(GaveUp::Overflow)?;
            for sign in row.relation.signs() {
                if sign * times > 0 {
                    least = least.max(Some(Integer::div_ceil(&target, &times)));
                } else {
                    greatest = greatest.into_iter().chain([Integer::div_floor(&target, &times)]).min();
                }
            }
        }
        Ok((least, greatest))
    }

    /// Whether there is a solution. If so, the system is left with the trail that leads to it.
    fn search(&mut self) -> Result<bool> {
        let any = |_| true;
        let Some(cheapest) = self.simplify(&any, &mut Vec::new())? else { return Ok(!self.contradicted) };
        // Most systems without a solution have no rational one either, which takes no case split to see.
        let mut relaxed = self.fork()?;
        if self.budget.try_out(|| relaxed.relax(&any, &mut Vec::new())).is_some() && relaxed.contradicted {
            return Ok(false);
        }
        let split = self.split(&any)?;
        let dark = |column| self.shadow(column, Shadow::Dark)?.solved();
        let mut found = match split.column {
            Some(column) => dark(column)?,
            None => self.budget.try_out(|| dark(cheapest)).flatten(),
        };
        let is_refuted =
            |column| self.budget.try_out(|| self.shadow(column, Shadow::Real)?.has_solution()) == Some(false);
        if found.is_none() && !split.column.is_some_and(is_refuted) {
            found = self.cases(&split).find_map(|case| case.and_then(Self::solved).transpose()).transpose()?;
        }
        Ok(found.map(|solved| *self = solved).is_some())
    }

    fn solved(mut self) -> Result<Option<Self>> {
        Ok(self.search()?.then_some(self))
    }

    fn shadow(&self, column: Column, shadow: Shadow) -> Result<Self> {
        let mut copy = self.fork()?;
        copy.eliminate(column, shadow).map(|()| copy)
    }
}
