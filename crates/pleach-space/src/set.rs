//! Sets of integer points: unions of conjunctions of quasi-affine constraints over named symbols.
//!
//! Floor divisions are atoms of the constraints, so subtraction only has to negate them: `0 <= i < n` without
//! `i % 3 == 0` is `0 <= i < n and i % 3 != 0`.

use crate::{Conjunction, Constraint, GaveUp, Point};
use indexmap::IndexSet;
use itertools::{Itertools, iproduct};
use pleach_expr::{Affine, Symbol};

/// A subtraction gives up once it has cut one piece into more than this many.
const MOST_FRAGMENTS: usize = 512;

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
        if pieces.len() > 1 {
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
        self.pieces.iter().map(|piece| piece.outside(&other.pieces)).flatten_ok().collect()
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
        self.pieces.iter().all(|piece| piece.is_covered_by(&other.pieces))
    }

    /// Eliminates the symbols that `drop` picks. Exact.
    pub fn project_out(&self, drop: impl Fn(Symbol) -> bool) -> Result<Self, GaveUp> {
        self.pieces.iter().map(|piece| piece.project_out(&drop).map(|set| set.pieces)).flatten_ok().collect()
    }
}

impl Conjunction {
    /// Whether every point is proved to lie in one of `covers`.
    pub(crate) fn is_covered_by(&self, covers: &[Self]) -> bool {
        match covers {
            [cover] => self.is_subset(cover),
            _ => {
                covers.iter().any(|cover| cover.constraints().iter().all(|c| self.plainly_implies(c)))
                    || self.outside(covers).is_ok_and(|fragments| fragments.is_empty())
            }
        }
    }

    /// The points in none of `holes`, in disjoint pieces that are not proved empty.
    fn outside(&self, holes: &[Self]) -> Result<Vec<Self>, GaveUp> {
        let whole = if self.is_empty() { Vec::new() } else { vec![self.clone()] };
        holes.iter().try_fold(whole, |fragments, hole| {
            let fragments =
                fragments.into_iter().flat_map(|piece| piece.cut(hole)).take(MOST_FRAGMENTS + 1).collect_vec();
            if fragments.len() > MOST_FRAGMENTS { Err(GaveUp::OutOfBudget) } else { Ok(fragments) }
        })
    }

    /// Splits the points outside `hole` by the first of its constraints that they fail.
    fn cut(mut self, hole: &Self) -> Vec<Self> {
        if self.is_disjoint(hole) {
            return vec![self];
        }
        let mut fragments = Vec::new();
        for constraint in hole.constraints() {
            let count = fragments.len();
            if !self.plainly_implies(constraint) {
                fragments.extend(constraint.negations().map(|fails| self.with(fails)).filter(|part| !part.is_empty()));
            }
            if fragments.len() > count {
                self.add(constraint.clone());
            }
        }
        fragments
    }
}
