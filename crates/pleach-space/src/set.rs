//! Sets of integer points: unions of conjunctions of quasi-affine constraints over named symbols.
//!
//! Floor divisions are atoms of the constraints, so subtraction only has to negate them: `0 <= i < n` without
//! `i % 3 == 0` is `0 <= i < n and i % 3 != 0`.

use crate::query::any;
use crate::solver::Budget;
use crate::{Conjunction, Constraint, GaveUp, Point};
use indexmap::IndexSet;
use itertools::{Itertools, iproduct};
use pleach_expr::{Affine, Symbol};
use std::convert::identity;

/// A subtraction gives up once it has cut one piece into more than this many.
const MOST_FRAGMENTS: usize = 512;

/// An operation on sets may take as long as this many hard queries.
pub(crate) const SET_QUERIES: usize = 32;

/// The steps that keeping a constraint of a new piece costs, which bounds the memory that a result can take.
pub(crate) const KEEPING_STEPS: usize = 100;

/// A union of conjunctions. `Default` is the empty set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Set {
    pieces: Vec<Conjunction>,
}

impl From<Conjunction> for Set {
    fn from(piece: Conjunction) -> Self {
        Self::from_iter([piece])
    }
}

impl From<Constraint> for Set {
    fn from(constraint: Constraint) -> Self {
        Conjunction::from_iter([constraint]).into()
    }
}

impl FromIterator<Conjunction> for Set {
    fn from_iter<T: IntoIterator<Item = Conjunction>>(pieces: T) -> Self {
        let mut pieces = pieces.into_iter().filter(|piece| !piece.is_plainly_empty()).collect_vec();
        if pieces.iter().any(|piece| piece.constraints().is_empty()) {
            return Self::universe();
        }
        // Comparing a few pieces is cheaper than hashing them.
        if pieces.len() > 8 || pieces.iter().tuple_combinations().any(|(a, b)| a == b) {
            pieces = pieces.into_iter().collect::<IndexSet<_, rustc_hash::FxBuildHasher>>().into_iter().collect();
        }
        Self { pieces }
    }
}

impl Set {
    /// No point.
    pub fn empty() -> Self {
        Self::default()
    }

    /// Every point.
    pub fn universe() -> Self {
        Self { pieces: vec![Conjunction::universe()] }
    }

    /// The pieces, which may overlap. Those that are empty at a glance are left out.
    pub fn pieces(&self) -> &[Conjunction] {
        &self.pieces
    }

    /// Whether a piece has no constraints.
    pub fn is_universe(&self) -> bool {
        self.pieces.iter().any(|piece| piece.constraints().is_empty())
    }

    /// Whether `test` holds for a symbol of the set.
    pub fn mentions(&self, test: impl Fn(Symbol) -> bool) -> bool {
        self.pieces.iter().any(|piece| piece.mentions(&test))
    }

    /// Whether a point belongs to the set.
    pub fn contains(&self, value: &impl Fn(Symbol) -> i128) -> bool {
        self.pieces.iter().any(|piece| piece.contains(value))
    }

    /// A copy with one more constraint on each piece.
    pub fn with(&self, constraint: Constraint) -> Self {
        self.pieces.iter().map(|piece| piece.with(constraint.clone())).collect()
    }

    /// The points of either. Asks no solver.
    pub fn union(&self, other: &Self) -> Self {
        self.pieces.iter().chain(&other.pieces).cloned().collect()
    }

    /// The points of both. Asks no solver; the pieces multiply.
    pub fn intersect(&self, other: &Self) -> Self {
        iproduct!(&self.pieces, &other.pieces).map(|(a, b)| a.intersect(b)).collect()
    }

    /// Replaces symbols, all at once.
    pub fn substitute(&self, value: &impl Fn(Symbol) -> Option<Affine>) -> Self {
        self.pieces.iter().map(|piece| piece.substitute(value)).collect()
    }

    /// The points of `self` that are not in `other`, with no piece that is proved empty. Exact.
    pub fn subtract(&self, other: &Self) -> Result<Self, GaveUp> {
        self.subtract_within(other, &Budget::of(SET_QUERIES))
    }

    /// A point, or `None` if there is none. Exact.
    pub fn sample(&self) -> Result<Option<Point>, GaveUp> {
        let answer = self.pieces.iter().filter_map(|piece| piece.sample().transpose()).find_or_first(Result::is_ok);
        let mut point = answer.transpose()?;
        if let Some(point) = &mut point {
            for symbol in self.pieces.iter().flat_map(Conjunction::symbols) {
                point.entry(symbol).or_insert(0);
            }
            point.sort_keys();
        }
        Ok(point)
    }

    /// Whether it is proved to have no point.
    pub fn is_empty(&self) -> bool {
        self.pieces.iter().all(Conjunction::is_empty)
    }

    /// Whether every point is proved to lie in `other`.
    pub fn is_subset(&self, other: &Self) -> bool {
        self.escapes(other, &Budget::of(SET_QUERIES)) == Ok(false)
    }

    /// Eliminates the symbols that `drop` picks. Exact.
    pub fn project_out(&self, drop: impl Fn(Symbol) -> bool) -> Result<Self, GaveUp> {
        self.project_within(&drop, &Budget::of(SET_QUERIES))
    }

    /// Passes a set whose forms are all [tame](crate::form::tame).
    pub(crate) fn check_tame(&self) -> Result<(), GaveUp> {
        self.pieces.iter().flat_map(Conjunction::constraints).try_for_each(Constraint::check_tame)
    }

    /// Adds the pieces of `other`, without looking for repeated ones.
    pub(crate) fn append(&mut self, other: Self) {
        self.pieces.extend(other.pieces);
    }

    pub(crate) fn intersect_within(&self, other: &Self, budget: &Budget) -> Result<Self, GaveUp> {
        let pair = |(a, b): (&Conjunction, &Conjunction)| {
            budget.charge(KEEPING_STEPS * (1 + a.constraints().len() + b.constraints().len())).map(|()| a.intersect(b))
        };
        iproduct!(&self.pieces, &other.pieces).map(pair).collect()
    }

    pub(crate) fn subtract_within(&self, other: &Self, budget: &Budget) -> Result<Self, GaveUp> {
        self.pieces.iter().map(|piece| piece.outside(&other.pieces, budget)).flatten_ok().collect()
    }

    pub(crate) fn project_within(&self, drop: &dyn Fn(Symbol) -> bool, budget: &Budget) -> Result<Self, GaveUp> {
        self.project_onto(drop, &identity, budget)
    }

    /// Eliminates the symbols that `drop` picks, and renames the others by `to`.
    pub(crate) fn project_onto(
        &self,
        drop: &dyn Fn(Symbol) -> bool,
        to: &dyn Fn(Symbol) -> Symbol,
        budget: &Budget,
    ) -> Result<Self, GaveUp> {
        self.pieces
            .iter()
            .map(|piece| piece.project_onto(drop, to, budget).map(|set| set.pieces))
            .flatten_ok()
            .collect()
    }

    pub(crate) fn has_point(&self, budget: &Budget) -> Result<bool, GaveUp> {
        any(&self.pieces, |piece| piece.has_point(budget))
    }

    /// Whether a point lies outside `other`.
    pub(crate) fn escapes(&self, other: &Self, budget: &Budget) -> Result<bool, GaveUp> {
        any(&self.pieces, |piece| piece.escapes(&other.pieces, budget))
    }
}

impl Conjunction {
    /// Whether a point lies in none of `covers`. The search is depth first, and ends at the first such point.
    pub(crate) fn escapes(&self, covers: &[Self], budget: &Budget) -> Result<bool, GaveUp> {
        let Some((last, others)) = covers.split_last() else { return self.has_point(budget) };
        budget.charge(covers.len() * self.constraints().len())?;
        if covers.iter().any(|cover| cover.constraints().iter().all(|c| self.plainly_implies(c))) {
            return Ok(false);
        }
        let mut open = vec![(self.clone(), others)];
        while let Some((piece, covers)) = open.pop() {
            match covers.split_first() {
                Some((cover, rest)) => open.extend(piece.cut(cover, budget)?.into_iter().map(|part| (part, rest))),
                None if piece.can_leave(last, budget)? => return Ok(true),
                None => {}
            }
        }
        Ok(false)
    }

    /// The points in none of `holes`, in disjoint pieces that are not proved empty.
    fn outside(&self, holes: &[Self], budget: &Budget) -> Result<Vec<Self>, GaveUp> {
        let mut fragments = vec![self.clone()];
        for hole in holes {
            let parts = fragments.into_iter().map(|piece| piece.cut(hole, budget)).flatten_ok();
            fragments = parts.take(MOST_FRAGMENTS + 1).try_collect()?;
            match fragments.len() {
                0 => break,
                count if count > MOST_FRAGMENTS => return Err(GaveUp::OutOfBudget),
                _ => {}
            }
        }
        // Each cut has looked at the fragments that it made, but not at a piece that it left whole.
        if matches!(&fragments[..], [whole] if whole == self) && self.has_point(budget) == Ok(false) {
            fragments.clear();
        }
        Ok(fragments)
    }

    /// Splits the points outside `hole` by the first of its constraints that they fail.
    fn cut(mut self, hole: &Self, budget: &Budget) -> Result<Vec<Self>, GaveUp> {
        budget.charge(KEEPING_STEPS + 16 * hole.constraints().len())?;
        if self.meets(hole, budget) == Ok(false) {
            return Ok(vec![self]);
        }
        let mut fragments = Vec::new();
        for constraint in hole.constraints() {
            let count = fragments.len();
            if !self.plainly_implies(constraint) {
                budget.charge(KEEPING_STEPS * self.constraints().len())?;
                let parts = constraint.negations().map(|fails| self.with(fails));
                fragments.extend(parts.filter(|part| part.has_point(budget) != Ok(false)));
            }
            if fragments.len() > count {
                self.add(constraint.clone());
            }
        }
        Ok(fragments)
    }
}
