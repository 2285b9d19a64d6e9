//! Sets and relations over named tuples and named parameters.
//!
//! `[n] -> { S[i] : 0 <= i < n; T[] }` keeps one [`Set`] for each tuple. In it, the parameters are `Symbol::Param` by
//! position, the first tuple's coordinates are `Symbol::Index`, and a second tuple's are `Symbol::Peer`. An operation on
//! two unions matches parameters by name, and parts by their tuples.

mod function;
mod relation;
mod tuple;

use crate::form::renaming;
use crate::query::any;
use crate::solver::{Budget, Problem};
use crate::{Conjunction, GaveUp, Set};
pub use function::Piecewise;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use pleach_expr::Symbol;
use rustc_hash::FxBuildHasher;
use std::borrow::Cow;
use std::sync::Arc;
pub use tuple::Tuple;
pub(crate) use tuple::{MOST_NAMES, is_reserved};

/// The steps that one operation may take, which is about a second's work.
pub(crate) fn budget() -> Budget {
    Budget::of(256)
}

/// The symbol of coordinate `at` in the first or the second tuple of a part.
pub(crate) fn coordinate(tuple: usize, at: usize) -> Symbol {
    if tuple == 0 { Symbol::index(at) } else { Symbol::peer(at) }
}

/// Why an operation has no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It ran out of steps, or a number grew beyond 2^62.
    #[error(transparent)]
    GaveUp(#[from] GaveUp),
    /// There is no extremum for some values of the parameters and of the domain.
    #[error("coordinate {coordinate} of {tuple} has no bound; restrict it first")]
    Unbounded {
        /// The tuple that was searched.
        tuple: Tuple,
        /// The first coordinate without a bound, from 0.
        coordinate: usize,
    },
    /// A name is not a word of isl's notation, or two parameters have it.
    #[error("`{0}` cannot be a name here; use letters, digits and `_`, no reserved word, and each parameter once")]
    BadName(String),
    /// A set mentions a symbol that is no parameter and no coordinate.
    #[error("{0} is neither a parameter nor a coordinate; project it out first")]
    StraySymbol(Symbol),
    /// There are too many parameters, coordinates or nested pairs.
    #[error("there are more than 1024 parameters, or a tuple has more than 1024 coordinates or 32 pairs; use fewer")]
    TooLarge,
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// The names of `Symbol::Param`, by position.
type Params = Arc<[Arc<str>]>;

/// A union of parts, each over `N` tuples: a [`ParamSet`], a [`UnionSet`] or a [`UnionMap`]. `Default` is empty.
///
/// Every operation is exact. One that returns a `Result` may give up, after about a second at most. The costs below
/// count pieces, which are the conjunctions of a part, and queries, which ask the solver whether a piece has a point.
#[derive(Clone, Default)]
pub struct Union<const N: usize> {
    params: Params,
    /// Each has a piece.
    parts: IndexMap<[Tuple; N], Set, FxBuildHasher>,
}

/// A set of values of the parameters: `[n] -> { : n > 0 }`.
pub type ParamSet = Union<0>;

/// A set of points of any tuples: `[n] -> { S[i] : 0 <= i < n; T[] }`.
pub type UnionSet = Union<1>;

/// A relation between points of any tuples: `{ S[i, j] -> A[i + j] }`.
pub type UnionMap = Union<2>;

/// One element of a [`Union`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Witness<const N: usize> {
    /// The value of each parameter.
    pub params: IndexMap<String, i128>,
    /// Each tuple with its coordinates.
    pub points: [(Tuple, Vec<i128>); N],
}

impl<const N: usize> Union<N> {
    /// The union of `parts`. In their sets, `Symbol::Param` counts through `params`, `Symbol::Index` through the first
    /// tuple and `Symbol::Peer` through the second.
    pub fn new(params: &[&str], parts: impl IntoIterator<Item = ([Tuple; N], Set)>) -> Result<Self> {
        const { assert!(N <= 2, "a part has at most two tuples") };
        if let Some(&twice) = params.iter().duplicates().next() {
            return Err(Error::BadName(twice.into()));
        }
        let names = params.iter().map(|name| tuple::checked_name(name)).try_collect()?;
        let union = Self::collect(names, parts.into_iter().map(Ok))?;
        for (tuples, set) in &union.parts {
            let fits = |tuple: usize, at: u32| tuples.get(tuple).is_some_and(|tuple| tuple.arity() > at as usize);
            let is_known = |symbol: &Symbol| match *symbol {
                Symbol::Param(at) => params.len() > at as usize,
                Symbol::Index(at) => fits(0, at),
                Symbol::Peer(at) => fits(1, at),
                _ => false,
            };
            if let Some(stray) = set.pieces().iter().flat_map(Conjunction::symbols).find(|symbol| !is_known(symbol)) {
                return Err(Error::StraySymbol(stray));
            }
        }
        Ok(union)
    }

    /// The names of the parameters.
    pub fn params(&self) -> impl ExactSizeIterator<Item = &str> {
        self.params.iter().map(|name| &**name)
    }

    /// The parts, as [`new`](Self::new) takes them. No two have the same tuples.
    pub fn parts(&self) -> impl ExactSizeIterator<Item = (&[Tuple; N], &Set)> {
        self.parts.iter()
    }

    /// The elements of either. No query.
    pub fn union(&self, other: &Self) -> Result<Self> {
        let (params, other) = self.align(other)?;
        let parts = self.parts.iter().chain(&other.parts);
        Self::collect(params, parts.map(|(tuples, set)| Ok((tuples.clone(), set.clone()))))
    }

    /// The elements of both. No query; the pieces multiply.
    pub fn intersect(&self, other: &Self) -> Result<Self> {
        self.restrict(other, |tuples| tuples.clone(), |set| Cow::Borrowed(set))
    }

    /// The elements at the values of the parameters that `values` holds. No query; the pieces multiply.
    pub fn intersect_params(&self, values: &ParamSet) -> Result<Self> {
        self.restrict(values, |_| [], |set| Cow::Borrowed(set))
    }

    /// The elements that `other` lacks. A query for each constraint of `other` and each piece cut so far; it gives up
    /// once one piece has fallen into more than 512.
    pub fn subtract(&self, other: &Self) -> Result<Self> {
        let ((params, other), budget) = (self.align(other)?, &budget());
        self.map_sets(params, |tuples, set| set.subtract_within(&other.part(tuples), budget))
    }

    /// Whether there is no element, at any value of the parameters. A query for each piece.
    pub fn is_empty(&self) -> Result<bool> {
        let budget = &budget();
        Ok(!any(self.parts.values(), |set| set.has_point(budget))?)
    }

    /// An element with small numbers, or `None` if there is none. A query for each piece.
    pub fn sample(&self) -> Result<Option<Witness<N>>> {
        let budget = &budget();
        for (tuples, set) in &self.parts {
            for piece in set.pieces() {
                if let Some(point) = Problem::of(piece.constraints(), budget)?.sample()? {
                    return Ok(Some(self.witness(tuples, |symbol| point.get(&symbol).copied().unwrap_or(0))));
                }
            }
        }
        Ok(None)
    }

    /// Whether `other` has every element. At most the queries of a subtraction, as it stops at the first that is missing.
    pub fn is_subset(&self, other: &Self) -> Result<bool> {
        let (other, budget) = (self.align(other)?.1, &budget());
        Ok(!any(&self.parts, |(tuples, set)| set.escapes(&other.part(tuples), budget))?)
    }

    /// Whether both have the same elements. Two subset tests.
    pub fn is_equal(&self, other: &Self) -> Result<bool> {
        Ok(self.is_subset(other)? && other.is_subset(self)?)
    }

    /// The same elements in fewer pieces, though not always the fewest. Some queries for each pair of pieces that touch.
    pub fn coalesce(&self) -> Result<Self> {
        let budget = &budget();
        self.map_sets(self.params.clone(), |_, set| Ok(set.coalesce_within(budget)))
    }

    /// A simpler union that has the same elements inside `context`. A query for each constraint.
    pub fn gist(&self, context: &Self) -> Result<Self> {
        let ((params, context), budget) = (self.align(context)?, &budget());
        self.map_sets(params, |tuples, set| Ok(set.gist_within(&context.part(tuples).hull_within(budget), budget)))
    }

    /// The values of the parameters at which there is an element. A projection of each piece.
    pub fn param_values(&self) -> Result<ParamSet> {
        let budget = &budget();
        let values = |set: &Set| Ok(([], set.project_within(&|symbol| !symbol.is_param(), budget)?));
        Union::collect(self.params.clone(), self.parts.values().map(values))
    }

    /// The elements that there are at some value of the parameter `name`, which goes. A projection of each piece.
    pub fn project_out_param(&self, name: &str) -> Result<Self> {
        let Some(gone) = self.params().position(|other| other == name) else { return Ok(self.clone()) };
        let params = self.params.iter().filter(|other| ***other != *name).cloned().collect();
        let (gone, budget) = (gone as u32, &budget());
        let closed_up = |symbol| match symbol {
            Symbol::Param(at) if at > gone => Symbol::Param(at - 1),
            _ => symbol,
        };
        self.map_sets(params, |_, set| set.project_onto(&|symbol| symbol == Symbol::Param(gone), &closed_up, budget))
    }

    /// Gathers parts, and checks the limits that keep later arithmetic from overflowing.
    fn collect(params: Params, parts: impl Iterator<Item = Result<([Tuple; N], Set)>>) -> Result<Self> {
        if params.len() > MOST_NAMES {
            return Err(Error::TooLarge);
        }
        let (mut union, mut has_joined) = (Self { params, parts: IndexMap::default() }, false);
        for part in parts {
            let (tuples, set) = part?;
            set.check_tame()?;
            if let Some(known) = union.parts.get_mut(&tuples) {
                known.append(set);
                has_joined = true;
            } else if !set.pieces().is_empty() {
                union.parts.insert(tuples, set);
            }
        }
        if has_joined {
            union.parts.values_mut().for_each(|set| *set = set.pieces().iter().cloned().collect());
        }
        Ok(union)
    }

    fn map_sets(&self, params: Params, change: impl Fn(&[Tuple; N], &Set) -> Result<Set, GaveUp>) -> Result<Self> {
        Self::collect(params, self.parts.iter().map(|(tuples, set)| Ok((tuples.clone(), change(tuples, set)?))))
    }

    /// Intersects each part with the part of `other` at `key`, once `adapt` has put that in the same symbols.
    fn restrict<const M: usize>(
        &self,
        other: &Union<M>,
        key: impl Fn(&[Tuple; N]) -> [Tuple; M],
        adapt: impl Fn(&Set) -> Cow<'_, Set>,
    ) -> Result<Self> {
        let ((params, other), budget) = (self.align(other)?, &budget());
        self.map_sets(params, |tuples, set| set.intersect_within(&adapt(&other.part(&key(tuples))), budget))
    }

    fn part(&self, tuples: &[Tuple; N]) -> Cow<'_, Set> {
        self.parts.get(tuples).map(Cow::Borrowed).unwrap_or_default()
    }

    /// The parameters of both with ours first, and `other` in terms of those.
    fn align<'o, const M: usize>(&self, other: &'o Union<M>) -> Result<(Params, Cow<'o, Union<M>>)> {
        if self.params.iter().zip(&*other.params).all(|(ours, theirs)| ours == theirs) {
            let longer = if self.params.len() < other.params.len() { &other.params } else { &self.params };
            return Ok((longer.clone(), Cow::Borrowed(other)));
        }
        let mut names: IndexSet<_, FxBuildHasher> = self.params.iter().collect();
        let places = other.params.iter().map(|name| names.insert_full(name).0 as u32).collect_vec();
        let params: Params = names.into_iter().cloned().collect();
        let moved = |symbol| if let Symbol::Param(at) = symbol { Symbol::Param(places[at as usize]) } else { symbol };
        Ok((params.clone(), Cow::Owned(other.map_sets(params, |_, set| Ok(rename(set, moved)))?)))
    }

    fn witness(&self, tuples: &[Tuple; N], value: impl Fn(Symbol) -> i128) -> Witness<N> {
        let params = self.params().zip(0..).map(|(name, at)| (name.into(), value(Symbol::Param(at)))).collect();
        let values = |tuple: usize| (0..tuples[tuple].arity()).map(|at| value(coordinate(tuple, at))).collect();
        Witness { params, points: std::array::from_fn(|tuple| (tuples[tuple].clone(), values(tuple))) }
    }
}

fn rename(set: &Set, to: impl Fn(Symbol) -> Symbol) -> Set {
    set.substitute(&renaming(to))
}
