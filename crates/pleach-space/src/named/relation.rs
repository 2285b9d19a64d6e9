//! The operations that move coordinates between tuples: images, compositions and projections.
//!
//! To follow `{ S[i] -> A[i + 1] }` by `{ A[x] -> T[x] }`, the coordinates of `A` become `Symbol::Aux` on both sides, the
//! two sets are intersected, and those symbols are projected out.

use super::{Result, Tuple, Union, UnionMap, UnionSet, budget, rename};
use crate::extremum::precedes;
use crate::set::KEEPING_STEPS;
use crate::solver::Budget;
use crate::{Conjunction, Constraint, Set};
use itertools::{Itertools, iproduct};
use pleach_expr::Symbol::{self, Aux, Index, Peer};
use pleach_expr::{Affine, Direction};
use std::borrow::Cow;
use std::ops::Range;

/// Makes the symbols of one family.
type Family = fn(u32) -> Symbol;

/// `set` with its first tuple's coordinates in the family `first`, and its second tuple's in `second`.
fn moved(set: &Set, first: Family, second: Family) -> Set {
    rename(set, |symbol| match symbol {
        Index(at) => first(at),
        Peer(at) => second(at),
        _ => symbol,
    })
}

fn without_aux(set: Set, budget: &Budget) -> Result<Set> {
    let is_aux = |symbol| matches!(symbol, Aux(_));
    Ok(if set.mentions(is_aux) { set.project_within(&is_aux, budget)? } else { set })
}

/// The points of `first` and `second` at which the second tuple of one is the first of the other.
///
/// Where either gives a coordinate of that tuple outright, as accesses do, its value stands in for a `Symbol::Aux`.
fn chained(first: &Conjunction, second: &Conjunction, arity: usize, budget: &Budget) -> Result<Conjunction> {
    budget.charge((KEEPING_STEPS + arity) * (1 + first.constraints().len() + second.constraints().len()))?;
    let value = |at: u32| {
        let given = first.definition(Peer(at), |symbol| !matches!(symbol, Peer(_)));
        given
            .or_else(|| second.definition(Index(at), |symbol| !matches!(symbol, Index(_))))
            .unwrap_or_else(|| Aux(at).into())
    };
    let values = (0..arity as u32).map(value).collect_vec();
    let changed = |symbol, at: u32| {
        Some(&values[at as usize]).filter(|value| value.as_shifted_symbol() != Some((symbol, 0))).cloned()
    };
    let first = first.substitute(&|symbol| if let Peer(at) = symbol { changed(symbol, at) } else { None });
    Ok(first.intersect(&second.substitute(&|symbol| if let Index(at) = symbol { changed(symbol, at) } else { None })))
}

/// A constraint for each coordinate of `tuple`.
fn for_each_coordinate(tuple: &Tuple, constraint: impl Fn(u32) -> Constraint) -> Set {
    (0..tuple.arity() as u32).map(constraint).collect::<Conjunction>().into()
}

impl<const N: usize> Union<N> {
    /// The union of what `change` makes of each part.
    fn map_parts<const M: usize>(
        &self,
        change: impl Fn(&[Tuple; N], &Set) -> Result<Option<([Tuple; M], Set)>>,
    ) -> Result<Union<M>> {
        Union::collect(
            self.params.clone(),
            self.parts.iter().filter_map(|(tuples, set)| change(tuples, set).transpose()),
        )
    }

    /// The union of what `join` makes of each pair of parts for which `tuples` gives a result's tuples.
    fn map_pairs<const M: usize, const R: usize>(
        &self,
        other: &Union<M>,
        tuples: impl Fn(&[Tuple; N], &[Tuple; M]) -> Option<[Tuple; R]>,
        join: impl Fn((&[Tuple; N], &Set), &Set, &Budget) -> Result<Set>,
    ) -> Result<Union<R>> {
        let ((params, other), budget) = (self.align(other)?, &budget());
        budget.charge(self.parts.len().saturating_mul(8 * other.parts.len()))?;
        let pairs = iproduct!(&self.parts, &other.parts).filter_map(|(ours, theirs)| {
            let tuples = tuples(ours.0, theirs.0)?;
            Some(budget.charge(1000).map_err(Into::into).and_then(|()| Ok((tuples, join(ours, theirs.1, budget)?))))
        });
        Union::collect(params, pairs)
    }
}

impl UnionSet {
    /// The points that `map` relates these to. A projection of each pair of pieces.
    pub fn apply(&self, map: &UnionMap) -> Result<Self> {
        map.intersect_domain(self)?.range()
    }

    /// The relation of each point to itself. No query.
    pub fn identity(&self) -> Result<UnionMap> {
        self.map_parts(|[tuple], set| {
            let same = for_each_coordinate(tuple, |at| Constraint::equal(Index(at), Peer(at)));
            Ok(Some(([tuple.clone(), tuple.clone()], set.intersect(&same))))
        })
    }

    /// The relation of each point to each point of `other`. No query; the pieces multiply.
    pub fn product(&self, other: &Self) -> Result<UnionMap> {
        let tuples = |[from]: &[Tuple; 1], [to]: &[Tuple; 1]| Some([from.clone(), to.clone()]);
        self.map_pairs(
            other,
            tuples,
            |(_, from), to, budget| Ok(from.intersect_within(&moved(to, Peer, Peer), budget)?),
        )
    }

    /// The points without the coordinates that they have in `range`. A projection of each piece.
    ///
    /// The tuples lose their names and their nesting.
    pub fn project_out(&self, range: Range<usize>) -> Result<Self> {
        let budget = &budget();
        let goes = |symbol| matches!(symbol, Index(at) if range.contains(&(at as usize)));
        let closed_up = |symbol| match symbol {
            Index(at) if at as usize >= range.end => Symbol::index(at as usize - range.len()),
            _ => symbol,
        };
        self.map_parts(|[tuple], set| {
            let labels = tuple.labels().enumerate().filter(|(at, _)| !range.contains(at)).map(|(_, label)| label);
            Ok(Some(([Tuple::labelled(labels)?], set.project_onto(&goes, &closed_up, budget)?)))
        })
    }

    /// The relation whose pairs are the points of the form `[from -> to]`. No query.
    pub fn unwrap_pairs(&self) -> Result<UnionMap> {
        self.map_parts(|[tuple], set| {
            let Some(pair) = tuple.pair() else { return Ok(None) };
            let first = pair[0].arity() as u32;
            let split = |symbol| match symbol {
                Index(at) if at >= first => Peer(at - first),
                _ => symbol,
            };
            Ok(Some((pair.clone(), rename(set, split))))
        })
    }
}

impl UnionMap {
    /// Each pair turned around. No query.
    pub fn inverse(&self) -> Self {
        let parts = self.parts.iter().map(|([from, to], set)| ([to.clone(), from.clone()], moved(set, Peer, Index)));
        Self { params: self.params.clone(), parts: parts.filter(|part| !part.1.pieces().is_empty()).collect() }
    }

    /// The first points of the pairs. A projection of each piece.
    pub fn domain(&self) -> Result<UnionSet> {
        let budget = &budget();
        self.map_parts(|[from, _], set| {
            Ok(Some(([from.clone()], set.project_within(&|symbol| matches!(symbol, Peer(_)), budget)?)))
        })
    }

    /// The second points of the pairs. A projection of each piece.
    pub fn range(&self) -> Result<UnionSet> {
        let budget = &budget();
        let first = |symbol| if let Peer(at) = symbol { Index(at) } else { symbol };
        self.map_parts(|[_, to], set| {
            Ok(Some(([to.clone()], set.project_onto(&|symbol| matches!(symbol, Index(_)), &first, budget)?)))
        })
    }

    /// The pairs whose first point is in `points`. No query; the pieces multiply.
    pub fn intersect_domain(&self, points: &UnionSet) -> Result<Self> {
        self.restrict(points, |[from, _]| [from.clone()], |set| Cow::Borrowed(set))
    }

    /// The pairs whose second point is in `points`. No query; the pieces multiply.
    pub fn intersect_range(&self, points: &UnionSet) -> Result<Self> {
        self.restrict(points, |[_, to]| [to.clone()], |set| Cow::Owned(moved(set, Peer, Peer)))
    }

    /// The composition: `a -> c` where this has `a -> b` and `next` has `b -> c`. A projection of each pair of pieces.
    pub fn then(&self, next: &Self) -> Result<Self> {
        let tuples = |[a, b]: &[Tuple; 2], [same, c]: &[Tuple; 2]| (b == same).then(|| [a.clone(), c.clone()]);
        self.map_pairs(next, tuples, |([_, middle], first), second, budget| {
            let joined = iproduct!(first.pieces(), second.pieces()).map(|(a, b)| chained(a, b, middle.arity(), budget));
            without_aux(joined.try_collect()?, budget)
        })
    }

    /// The pairs `a -> b` where an image of `a` is lexicographically less than an image of `b` under `other`, in the same
    /// tuple. For two schedules, that is "runs before". A projection of each pair of pieces, for each coordinate.
    pub fn lex_less(&self, other: &Self) -> Result<Self> {
        let tuples = |[a, time]: &[Tuple; 2], [b, same]: &[Tuple; 2]| (time == same).then(|| [a.clone(), b.clone()]);
        self.map_pairs(other, tuples, |([_, time], first), second, budget| {
            let times = |family: Family| (0..time.arity() as u32).map(|at| Affine::from(family(at))).collect_vec();
            let (early, late): (Family, Family) = (|at| Aux(2 * at), |at| Aux(2 * at + 1));
            let order = precedes(&times(early), &times(late), std::iter::repeat(Direction::Ascending), budget)?;
            let both = moved(first, Index, early).intersect_within(&moved(second, Peer, late), budget)?;
            without_aux(both.intersect_within(&order, budget)?, budget)
        })
    }

    /// The second point minus the first, of the pairs whose tuples are the same. A projection of each piece.
    pub fn deltas(&self) -> Result<UnionSet> {
        let budget = &budget();
        self.map_parts(|[from, to], set| {
            if from != to {
                return Ok(None);
            }
            let steps = for_each_coordinate(from, |at| Constraint::equal(Affine::from(Index(at)) + Aux(at), Peer(at)));
            let goes = |symbol| matches!(symbol, Index(_) | Peer(_));
            let first = |symbol| if let Aux(at) = symbol { Index(at) } else { symbol };
            Ok(Some(([from.clone()], set.intersect_within(&steps, budget)?.project_onto(&goes, &first, budget)?)))
        })
    }

    /// The set with a point `[from -> to]` for each pair. No query.
    pub fn wrap_pairs(&self) -> Result<UnionSet> {
        self.map_parts(|[from, to], set| {
            let joined =
                |symbol| if let Peer(at) = symbol { Symbol::index(from.arity() + at as usize) } else { symbol };
            Ok(Some(([Tuple::wrapping(from.clone(), to.clone())?], rename(set, joined))))
        })
    }
}
