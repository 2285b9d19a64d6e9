//! The integer solver: the Omega test, on rows of machine integers and under a budget of steps.
//!
//! W. Pugh, "The Omega test: a fast and practical integer programming algorithm for dependence analysis", 1991.
//!
//! A [`Problem`] gives each symbol and each floor division a column of a [`System`](system::System). Columns are then
//! eliminated one by one: all of them to decide whether there is a solution, or some of them in a [`Projection`].

mod eliminate;
mod problem;
mod projection;
mod search;
mod split;
mod system;

pub use problem::Problem;
pub use projection::Projection;
use std::cell::Cell;

/// An exact operation stopped without an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GaveUp {
    /// It used up its fixed number of steps.
    #[error("the integer solver ran out of steps")]
    OutOfBudget,
    /// A coefficient grew too large.
    #[error("a coefficient overflowed in the integer solver")]
    Overflow,
}

type Result<T> = std::result::Result<T, GaveUp>;

/// The steps left to one query. A step is one look at a row or a term, and takes a nanosecond or two.
pub struct Budget(Cell<usize>);

impl Budget {
    /// The allowance of one query.
    pub fn new() -> Self {
        Self(Cell::new(2_000_000))
    }

    /// Runs `shortcut` on a small share of the steps, so that its failure leaves enough for the long way.
    fn try_out<T>(&self, shortcut: impl FnOnce() -> Result<T>) -> Option<T> {
        let reserve = self.0.get() - self.0.get() / 64;
        self.0.update(|left| left - reserve);
        let answer = shortcut().ok();
        self.0.update(|left| left + reserve);
        answer
    }

    fn spend(&self, steps: usize) -> Result<()> {
        let left = self.0.get().checked_sub(steps);
        self.0.set(left.unwrap_or(0));
        left.map(drop).ok_or(GaveUp::OutOfBudget)
    }
}
