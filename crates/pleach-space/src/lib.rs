//! Iteration spaces, and the exact parametric integer sets under them.

mod interval;
mod set;

pub use interval::{Extent, Interval, IterationSpace, Stamp, SubIterator};
pub use set::{Bounds, Conjunction, Constraint, GaveUp, Point, Relation, Set};
