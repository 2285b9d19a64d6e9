//! The loops on a way down a tree, for callers that print loops of their own.
//!
//! Over the domain `0 <= j < i < n`, entering the loop of `i` gives `1..=n-1` and entering that of `j` gives `0..=c0-1`.
//! A range is that of the convex hull of the instances below, so a leaf may have something left to test.

use crate::scan::{Known, Range};
use crate::{Iteration, Kind, Leaf, Node, Placement};
use itertools::Itertools;
use pleach_expr::{Affine, Direction, Symbol};
use pleach_scope::Program;
use pleach_space::{Conjunction, Constraint, Extent, Set};

/// A place in a tree: the loops around it, whose variables are `Symbol::Loop(0)`, `Symbol::Loop(1)`, …, and what their
/// ranges and the conditionals passed make true.
#[derive(Clone, Debug)]
pub struct Nest<'a> {
    program: &'a Program,
    loops: Vec<&'a Iteration>,
    known: Known,
}

/// The values of a loop, in the parameters and the loops around it. They hold every one at which an instance runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoopRange {
    /// The least value is the greatest of these.
    pub lower: Vec<Affine>,
    /// No value exceeds the least of these, at which a descending loop starts.
    pub upper: Vec<Affine>,
    /// The distance between values.
    pub step: i128,
}

impl<'a> Nest<'a> {
    /// The place above the root.
    pub fn new(program: &'a Program) -> Self {
        Self { program, loops: Vec::new(), known: Known::new(program.context.clone()) }
    }

    /// The loops around this place, outermost first.
    pub fn loops(&self) -> &[&'a Iteration] {
        &self.loops
    }

    /// The place of the children of `node`, which stands here; and its range if it is a loop. A loop has none if it is
    /// [dynamic](Iteration::dynamic), or if its leaves have no bound in common.
    pub fn enter(&self, node: &'a Node) -> (Self, Option<LoopRange>) {
        let (mut inner, mut range) = (self.clone(), None);
        match &node.kind {
            Kind::Iteration(iteration) => {
                inner.loops.push(iteration);
                match iteration.dynamic {
                    None => range = self.range(node, iteration.direction, &mut inner.known),
                    Some(Extent::While) => {
                        inner.known.assume(&Constraint::at_most(0, Symbol::loop_at(self.loops.len())).into())
                    }
                    Some(_) => {}
                }
            }
            Kind::Conditional(guard) => {
                if let (Some(set), Some(placement)) = (&guard.set, self.placements(node).next().flatten()) {
                    inner.known.assume(&set.substitute(&|symbol| placement.index(symbol)));
                }
            }
            _ => {}
        }
        (inner, range)
    }

    /// The way back to the source indices of a leaf that stands here. Its points are only what is left to test.
    pub fn place(&self, leaf: &Leaf) -> Option<Placement> {
        let Placement { indices, points } = self.placement(leaf, Vec::new())?;
        Some(Placement { indices, points: self.known.remainder(&points).unwrap_or_else(Set::universe) })
    }

    /// A simpler set that has the same points at this place, wherever `given` holds too.
    pub fn simplify(&self, set: &Set, given: &Conjunction) -> Set {
        let mut known = self.known.clone();
        known.assume(&given.clone().into());
        known.remainder(set).unwrap_or_else(Set::universe)
    }

    fn placement(&self, leaf: &Leaf, below: Vec<Affine>) -> Option<Placement> {
        let around = self.loops.iter().filter_map(|iteration| iteration.schedule.get(&leaf.equation)).cloned();
        Placement::new(self.program, leaf, &around.chain(below).collect::<Vec<_>>())
    }

    fn placements(&self, node: &Node) -> impl Iterator<Item = Option<Placement>> {
        node.schedules().into_iter().map(|(leaf, below)| self.placement(leaf, below))
    }

    /// The range of the loop `node`. Adds what it makes true to `known`.
    fn range(&self, node: &Node, direction: Direction, known: &mut Known) -> Option<LoopRange> {
        let placements = self.placements(node).collect::<Option<Vec<_>>>()?;
        let sets = placements.iter().map(|placement| &placement.points);
        if sets.clone().all(Set::is_empty) {
            return Some(LoopRange { lower: vec![0.into()], upper: vec![(-1).into()], step: 1 });
        }
        let Range { lower, upper, step, holds, .. } = Range::new(sets, self.loops.len(), known)?;
        let (lower, mut upper) = (lower.into_iter().exactly_one().ok()?, upper.into_iter().exactly_one().ok()?);
        if direction == Direction::Descending {
            upper.iter_mut().for_each(|bound| *bound = &*bound - (&*bound - &lower[0]).modulo(step));
        }
        known.assume(&holds.into());
        Some(LoopRange { lower, upper, step })
    }
}
