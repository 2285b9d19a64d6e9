//! The case split for a system in which no column can be eliminated exactly.
//!
//! A solution outside the dark shadow lies close to a lower bound of the column, on one of a few planes that Pugh calls
//! splinters. Two opposite rows, such as `0 <= 3*x - y <= 1`, may leave fewer planes still, and those hold every solution.

use super::Result;
use super::system::{Column, Row, System};
use crate::Relation;
use itertools::Itertools;

/// Planes that hold every solution outside the dark shadow of a column.
pub struct Split {
    /// That column, unless the planes hold every solution.
    pub column: Option<Column>,
    /// Each row equals one of the numbers from 0 up to the count, which is excluded.
    planes: Vec<(Row, i128)>,
}

impl Split {
    fn size(&self) -> i128 {
        self.planes.iter().fold(0, |sum, plane| sum.saturating_add(plane.1))
    }
}

impl<'b> System<'b> {
    /// The split with the fewest planes. No equality may mention a free column.
    pub fn split(&self, free: &impl Fn(Column) -> bool) -> Result<Split> {
        self.budget.spend(self.rows.len() * (self.rows.len() + 8 * self.columns))?;
        let involved = self.rows.iter().filter(|row| self.terms(row).iter().any(|term| free(term.0)));
        let slabs = involved.tuple_combinations().filter(|(a, b)| self.parallel(a, b) == Some(-1));
        let slabs = slabs.map(|(a, b)| Split { column: None, planes: vec![(*a, a.constant + b.constant + 1)] });
        let sides = (0..self.columns).filter(|&column| free(column)).cartesian_product([1, -1]);
        let splits = slabs.chain(sides.filter_map(|(column, side)| self.splinters(column, side)));
        Ok(splits.min_by_key(Split::size).expect("a free column is bounded on both sides"))
    }

    /// A copy of the system on each plane of `split`.
    pub fn cases(&self, split: &Split) -> impl Iterator<Item = Result<System<'b>>> {
        split.planes.iter().flat_map(|(row, count)| (0..*count).map(move |value| (*row, value))).map(
            |(mut row, value)| {
                (row.constant, row.relation) = (row.constant - value, Relation::Zero);
                let mut case = self.fork()?;
                case.insert(row).map(|()| case)
            },
        )
    }

    /// The splinters along the bounds of `column` whose coefficients have the sign `side`.
    fn splinters(&self, column: Column, side: i64) -> Option<Split> {
        let bounds = self.occurrences(column).map(|(row, times)| (row, i128::from(times * side)));
        let steepest = bounds.clone().map(|bound| -bound.1).max().filter(|&steepest| steepest > 0)?;
        let count = |a: i128| (a * steepest - a - steepest).div_euclid(steepest) + 1;
        let planes = bounds.filter(|bound| bound.1 > 1).map(|(row, a)| (row, count(a))).collect();
        Some(Split { column: Some(column), planes })
    }
}
