//! Iteration spaces, and the exact parametric integer sets under them.
//!
//! A [`UnionSet`] holds points of named tuples under named parameters, and a [`UnionMap`] relates two of them. Both are
//! read and printed in isl's notation. Every operation is exact or fails with an [`Error`].
//!
//! ```
//! use pleach_space::UnionMap;
//!
//! let writes: UnionMap = "[n] -> { S[i, j] -> A[i + j] : 0 <= i, j < n }".parse()?;
//! let last = writes.inverse().lexmax()?;
//! let expected = "[n] -> { A[k] -> S[i, k - i] : i = min(k, n - 1) and 0 <= k <= 2n - 2 }".parse()?;
//! assert!(last.is_equal(&expected)?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Under them lie sets over numbered symbols, which a compiler can use directly.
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
mod extremum;
mod form;
mod interval;
mod named;
mod print;
mod project;
mod query;
mod set;
mod sides;
mod solver;
mod text;

pub use bounds::Bounds;
pub use conjunction::Conjunction;
pub use constraint::{Constraint, Relation};
pub use count::{Count, Uncounted};
pub use extremum::{Cell, NoExtremum};
pub use interval::{Extent, Interval, IterationSpace, Stamp, SubIterator};
pub use named::{Error, ParamSet, Piecewise, Tuple, Union, UnionMap, UnionSet, Witness};
pub use query::Point;
pub use set::Set;
pub use solver::GaveUp;
pub use text::ParseError;
