//! Vertical loops in sections: some levels, an order, and horizontal statements for each level.

use super::{KernelBuilder, List, Range};
use serde::Serialize;
use std::fmt;

/// The order in which a section of a vertical loop visits its levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// Each statement runs on all levels before the next begins.
    Parallel,
    /// All statements run on one level, and then on the next higher index.
    Forward,
    /// All statements run on one level, and then on the next lower index.
    Backward,
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Parallel => "parallel",
            Self::Forward => "forward",
            Self::Backward => "backward",
        })
    }
}

impl KernelBuilder {
    /// One section of a vertical loop: `forall levels, plane { body }` if it is parallel, and else
    /// `for levels { forall plane { body } }`, with `reverse` if it is backward.
    pub fn section(&mut self, order: Order, levels: Range, plane: impl List<Range>, body: impl FnOnce(&mut Self)) {
        match order {
            Order::Parallel => self.forall([vec![levels], plane.into_vec()].concat(), body),
            Order::Forward => self.for_loop([levels], |k| k.forall(plane, body)),
            Order::Backward => self.for_loop([levels.reverse()], |k| k.forall(plane, body)),
        }
    }
}
