//! Iteration spaces, and the exact parametric integer sets under them.
//!
//! A [`Set`] is a union of [`Conjunction`]s of quasi-affine [`Constraint`]s. Every symbol, a parameter too, ranges over
//! all integers. Floor divisions are part of the constraints, so a set hides no existential variable.
//!
//! ```
//! use pleach_expr::{Affine, Symbol};
//! use pleach_space::{Conjunction, Constraint};
//!
//! let (n, i, j) = (Symbol::Param(0), Symbol::Index(0), Symbol::Index(1));
//! let doubled = Conjunction::from_iter([Constraint::less(j, n), Constraint::equal(i, Affine::from(j) * 2)]);
//! let image = doubled.project_out(|symbol| symbol == j)?;
//! assert_eq!(image.show(&|symbol| symbol.to_string()), "i0 < 2*p0 - 1 and i0 % 2 == 0");
//! # Ok::<(), pleach_space::GaveUp>(())
//! ```

mod bounds;
mod coalesce;
mod conjunction;
mod constraint;
mod count;
mod form;
mod interval;
mod print;
mod project;
mod query;
mod set;
mod solver;

pub use bounds::Bounds;
pub use conjunction::Conjunction;
pub use constraint::{Constraint, Relation};
pub use count::{Count, Uncounted};
pub use interval::{Extent, Interval, IterationSpace, Stamp, SubIterator};
pub use query::Point;
pub use set::Set;
pub use solver::GaveUp;
