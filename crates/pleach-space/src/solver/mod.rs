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
mod simplex;
mod split;
mod system;

pub use problem::Problem;
pub use projection::Projection;
pub use simplex::first_points;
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

/// The steps that one query may take. A step is one look at a row or a term, and takes a nanosecond or two.
const QUERY_STEPS: usize = 2_000_000;

/// The steps left to an operation, which may ask many queries.
pub struct Budget {
    /// What the current query may still take.
    left: Cell<usize>,
    /// What is kept for later queries.
    reserve: Cell<usize>,
}

impl Budget {
    /// The allowance of one query.
    pub fn new() -> Self {
        Self::of(1)
    }

    /// The allowance of that many hard queries, or of thousands of times as many easy ones.
    pub fn of(queries: usize) -> Self {
        Self { left: Cell::new(QUERY_STEPS), reserve: Cell::new((queries - 1) * QUERY_STEPS) }
    }

    /// Starts the next query, and takes `steps` for the work that leads up to it.
    pub fn charge(&self, steps: usize) -> Result<()> {
        let rest = (self.left.get() + self.reserve.get()).checked_sub(steps);
        self.left.set(rest.unwrap_or(0).min(QUERY_STEPS));
        self.reserve.set(rest.unwrap_or(0) - self.left.get());
        rest.map(drop).ok_or(GaveUp::OutOfBudget)
    }

    /// Runs `shortcut` on a small share of the steps, so that its failure leaves enough for the long way.
    fn try_out<T>(&self, shortcut: impl FnOnce() -> Result<T>) -> Option<T> {
        let spared = self.left.get() - self.left.get() / 64;
        self.left.update(|left| left - spared);
        let answer = shortcut().ok();
        self.left.update(|left| left + spared);
        answer
    }

    fn spend(&self, steps: usize) -> Result<()> {
        let left = self.left.get().checked_sub(steps);
        self.left.set(left.unwrap_or(0));
        left.map(drop).ok_or(GaveUp::OutOfBudget)
    }
}
