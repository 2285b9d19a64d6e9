//! Iteration spaces: the nest of directed intervals that an equation or a cluster runs over.
//!
//! The interval at depth `d` ranges over `Symbol::Index(d)`. A space says which loops there are, and which of them two
//! pieces of work can share; the exact points are a [`Set`](crate::Set).

use pleach_expr::{Direction, ExprId};

pleach_expr::id! {
    /// Tells apart loops that look alike but must not be shared.
    Stamp
}

/// How far an interval reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    /// `lo..hi step step`, with bounds that are piecewise affine in the parameters and outer indices.
    Affine {
        /// The first index.
        lo: ExprId,
        /// The bound, excluded.
        hi: ExprId,
        /// Positive.
        step: i64,
    },
    /// `lo..hi step step`, with a bound that only a run can tell.
    Dynamic {
        /// The first index.
        lo: ExprId,
        /// The bound, excluded.
        hi: ExprId,
        /// Positive.
        step: i64,
    },
    /// The trips of a `while`, counted from 0.
    While,
}

/// The slot `(index + offset) % modulus` of a ring, which follows a loop's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubIterator {
    /// The ring's length.
    pub modulus: i64,
    /// In `0..modulus`.
    pub offset: i64,
}

/// One loop of an iteration space.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interval {
    /// The name of the index in the source.
    pub name: String,
    /// Equal stamps mean one and the same loop.
    pub stamp: Stamp,
    /// The range as written.
    pub extent: Extent,
    /// What widening added to the lower and to the upper bound, where that is a constant.
    pub offsets: (i64, i64),
    /// The order of the indices.
    pub direction: Direction,
    /// The ring slots that follow the index, sorted.
    pub sub_iterators: Vec<SubIterator>,
}

impl Interval {
    /// Whether both visit the same range in the same order, offsets aside.
    pub fn is_compatible(&self, other: &Self) -> bool {
        self.extent == other.extent && self.direction == other.direction
    }

    /// The smallest interval that holds both, if they are compatible. It has the sub-iterators of both.
    pub fn union(&self, other: &Self) -> Option<Self> {
        self.merge(other, (self.offsets.0.min(other.offsets.0), self.offsets.1.max(other.offsets.1)))
    }

    /// The indices that both hold, if they are compatible. It has the sub-iterators of both.
    pub fn intersection(&self, other: &Self) -> Option<Self> {
        self.merge(other, (self.offsets.0.max(other.offsets.0), self.offsets.1.min(other.offsets.1)))
    }

    fn merge(&self, other: &Self, offsets: (i64, i64)) -> Option<Self> {
        let mut merged = self.is_compatible(other).then(|| Self { offsets, ..self.clone() })?;
        merged.add_sub_iterators(other.sub_iterators.iter().copied());
        Some(merged)
    }

    /// Adds the sub-iterators that are not there yet.
    pub fn add_sub_iterators(&mut self, more: impl IntoIterator<Item = SubIterator>) {
        self.sub_iterators.extend(more);
        self.sub_iterators.sort();
        self.sub_iterators.dedup();
    }
}

/// A nest of intervals, outermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IterationSpace {
    /// The intervals by depth.
    pub intervals: Vec<Interval>,
}

impl IterationSpace {
    /// The number of loops.
    pub fn depth(&self) -> usize {
        self.intervals.len()
    }

    /// How many outer loops are the very same loops in both spaces.
    pub fn shared_depth(&self, other: &Self) -> usize {
        self.intervals.iter().zip(&other.intervals).take_while(|(a, b)| a.stamp == b.stamp).count()
    }

    /// The projection onto the outer `depth` loops.
    pub fn project(&self, depth: usize) -> Self {
        Self { intervals: self.intervals.iter().take(depth).cloned().collect() }
    }

    /// The smallest space that holds both, if they are compatible at every depth.
    pub fn union(&self, other: &Self) -> Option<Self> {
        self.zip_with(other, Interval::union)
    }

    /// The points that both hold, if they are compatible at every depth.
    pub fn intersection(&self, other: &Self) -> Option<Self> {
        self.zip_with(other, Interval::intersection)
    }

    fn zip_with(&self, other: &Self, merge: fn(&Interval, &Interval) -> Option<Interval>) -> Option<Self> {
        let intervals = self.intervals.iter().zip(&other.intervals).map(|(a, b)| merge(a, b)).collect::<Option<_>>()?;
        (self.depth() == other.depth()).then_some(Self { intervals })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An ascending interval of its own stamp, with one slot of a ring of three.
    fn interval(stamp: u32, offsets: (i64, i64), slot: i64) -> Interval {
        Interval {
            name: "x".into(),
            stamp: Stamp(stamp),
            extent: Extent::Affine { lo: ExprId(0), hi: ExprId(1), step: 1 },
            offsets,
            direction: Direction::Ascending,
            sub_iterators: vec![SubIterator { modulus: 3, offset: slot }],
        }
    }

    fn space(stamps: &[u32], offsets: (i64, i64)) -> IterationSpace {
        IterationSpace { intervals: stamps.iter().map(|&stamp| interval(stamp, offsets, 0)).collect() }
    }

    #[test]
    fn merged_intervals_have_the_slots_of_both() {
        let (a, b) = (interval(0, (-2, 0), 2), interval(1, (-1, 3), 0));
        let (union, intersection) = (a.union(&b).unwrap(), a.intersection(&b).unwrap());
        assert_eq!((union.offsets, intersection.offsets), ((-2, 3), (-1, 0)));
        assert_eq!(union.sub_iterators, [b.sub_iterators[0], a.sub_iterators[0]]);
        assert_eq!(intersection.sub_iterators, union.sub_iterators);
        assert_eq!(a.union(&a), Some(a));
    }

    #[test]
    fn other_ranges_and_directions_do_not_merge() {
        let a = interval(0, (0, 0), 0);
        let descending = Interval { direction: Direction::Descending, ..a.clone() };
        for other in [descending, Interval { extent: Extent::While, ..a.clone() }] {
            assert_eq!((a.union(&other), a.intersection(&other)), (None, None));
        }
    }

    #[test]
    fn spaces_merge_at_equal_depth_only() {
        let (a, b) = (space(&[0, 1], (-1, 0)), space(&[0, 2], (0, 1)));
        assert_eq!(a.union(&b), Some(space(&[0, 1], (-1, 1))));
        assert_eq!(a.intersection(&b), Some(space(&[0, 1], (0, 0))));
        assert_eq!((a.union(&b.project(1)), a.project(1).intersection(&b)), (None, None));
    }

    #[test]
    fn projection_keeps_the_outer_loops() {
        let nest = space(&[0, 1, 2], (0, 0));
        assert_eq!(nest.project(2), space(&[0, 1], (0, 0)));
        assert_eq!((nest.project(0).depth(), nest.project(9).depth()), (0, 3));
        assert_eq!(nest.shared_depth(&space(&[0, 5, 2], (0, 0))), 1);
    }
}
