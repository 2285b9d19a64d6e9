//! The one question that the rules ask: do two uses touch one element at a pair of instances that are tied in some way?
//!
//! The answer comes from the gaps if it can, then from the solver on the two boxes of offsets, and only then from the
//! exact relations of the single accesses.

use super::gaps::{Gaps, Span, Tie, Ties};
use super::outline::{Outline, Site};
use super::uses::Use;
use super::{Result, Violation, Witness};
use itertools::iproduct;
use pleach_expr::ArrayId;
use pleach_scope::{Mode, Program};
use pleach_space::{Conjunction, GaveUp, Set};
use std::cell::OnceCell;
use std::cmp::Ordering;

/// An instance of one leaf and an instance of another, which use one array.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub program: &'a Program,
    pub array: ArrayId,
    pub first: &'a Site<'a>,
    pub second: &'a Site<'a>,
}

impl<'a> Pair<'a> {
    /// The value of the common loop at `depth` is the same for both, or for the first comes earlier or later.
    pub fn along(&self, depth: usize, order: Ordering) -> Tie<'a> {
        let (first, second) = (&self.first.loops[depth], &self.second.loops[depth]);
        let apart = match order {
            Ordering::Equal => Span::ZERO,
            _ => Span::signed(-(order as i128) * first.iteration.direction.sign()),
        };
        Tie::new(first.form, second.form, apart)
    }

    /// Both run in one iteration of the outer `depth` loops.
    pub fn within(&self, depth: usize) -> Ties<'a> {
        (0..depth).map(|depth| self.along(depth, Ordering::Equal)).collect()
    }

    /// The loop at `depth` is the outermost whose values differ, and they come in this `order`.
    pub fn carried(&self, depth: usize, order: Ordering) -> Ties<'a> {
        (0..=depth).map(|d| self.along(d, if d == depth { order } else { Ordering::Equal })).collect()
    }

    /// The part of a relation between the two equations that lies in the two leaves.
    pub fn in_leaves(&self, mut relation: Set) -> Set {
        let is_part = |site: &Site| site.leaf.domain != self.program[site.id()].domain;
        if is_part(self.first) || is_part(self.second) {
            relation = relation.intersect(&self.domains());
        }
        relation
    }

    fn domains(&self) -> Set {
        self.first.leaf.domain.intersect(self.second.peers())
    }

    /// A pair of `relation` for which the ties hold. `modes` are what the two do to the array.
    pub fn sample(&self, relation: &Set, ties: &[Tie], modes: [Mode; 2]) -> Result<Option<Box<Witness>>> {
        let point = tied(relation, ties).sample().map_err(|_| self.unproved())?;
        let accesses = [(self.first.id(), modes[0]), (self.second.id(), modes[1])];
        Ok(point.map(|point| Box::new(Witness::new(self.program, self.array, accesses, &point))))
    }

    pub fn unproved(&self) -> Violation {
        Violation::Unproved(self.first.id(), self.second.id())
    }
}

fn tied(relation: &Set, ties: &[Tie]) -> Set {
    relation.intersect(&ties.iter().flat_map(Tie::constraints).collect::<Conjunction>().into())
}

/// The pairs of instances at which two uses touch one element. Its parts are computed on demand.
pub(super) struct Overlap<'a> {
    pub outline: &'a Outline<'a>,
    pub pair: Pair<'a>,
    pub first: &'a Use<'a>,
    pub second: &'a Use<'a>,
    /// How many of the tree's loops hold both.
    pub common: usize,
    /// A rolling axis, along which the second element lies this far from the first instead of being the same.
    turn: Option<(usize, Span)>,
    subscripts: OnceCell<(Ties<'a>, Option<Gaps>)>,
    /// Exact for two single accesses, and otherwise the relation of the boxes.
    relation: OnceCell<std::result::Result<Set, GaveUp>>,
}

impl<'a> Overlap<'a> {
    pub fn new(outline: &'a Outline<'a>, first: &'a Use<'a>, second: &'a Use<'a>) -> Self {
        let pair = Pair { program: outline.program, array: first.access.array, first: first.site, second: second.site };
        let common = first.site.common_loops(second.site);
        Self {
            outline,
            pair,
            first,
            second,
            common,
            turn: None,
            subscripts: OnceCell::new(),
            relation: OnceCell::new(),
        }
    }

    /// The pairs at which the second use's element lies `apart` from the first's along `axis`, and no other way.
    pub fn turned(self, axis: usize, apart: Span) -> Self {
        Self { turn: Some((axis, apart)), ..self }
    }

    /// How many outer loops give each iteration storage of its own.
    pub fn private(&self) -> usize {
        self.first.storage.map_or(0, |storage| storage.depth)
    }

    /// Whether the two are updates that give the same in either order.
    pub fn commutes(&self) -> bool {
        let operation = self.outline.gathers_by(self.first.access);
        self.turn.is_none() && operation.is_some() && operation == self.outline.gathers_by(self.second.access)
    }

    /// Whether the gaps leave room for a pair with these ties.
    pub fn may_have(&self, ties: &[Tie]) -> bool {
        let (subscripts, gaps) = self.subscripts();
        // A ring or a sum of indices says more once the ties have fixed some gaps.
        let open = subscripts.iter().filter(|tie| tie.ring.is_some() || tie.first.terms().len() > 1);
        gaps.clone().and_then(|gaps| gaps.given(ties)?.given(open)).is_some()
    }

    /// Fails, with `violation` of a witness, if there is a pair with these ties.
    pub fn forbid(&self, ties: &[Tie], violation: &impl Fn(Box<Witness>) -> Violation) -> Result {
        if !self.may_have(ties) {
            return Ok(());
        }
        if self.is_exact() && !self.first.near.is_empty() && tied(&self.boxes(), ties).is_empty() {
            return Ok(());
        }
        let relation = self.relation().as_ref().map_err(|_| self.pair.unproved())?;
        if self.is_exact() {
            let found = self.pair.sample(relation, ties, [self.first.mode, self.second.mode])?;
            return found.map_or(Ok(()), |witness| Err(violation(witness)));
        }
        if !tied(relation, ties).is_empty() {
            let program = self.pair.program;
            for first in self.first.split(program) {
                for second in self.second.split(program) {
                    Overlap { turn: self.turn, ..Overlap::new(self.outline, &first, &second) }
                        .forbid(ties, violation)?;
                }
            }
        }
        Ok(())
    }

    /// Forbids the pairs with these ties that agree in the outer `depth` loops, and that the tree runs in this `order`.
    pub fn forbid_order(
        &self,
        mut ties: Ties<'a>,
        depth: usize,
        order: Ordering,
        violation: &impl Fn(Box<Witness>) -> Violation,
    ) -> Result {
        ties.extend((0..depth).map(|depth| self.pair.along(depth, Ordering::Equal)));
        for depth in depth..self.common {
            if !self.may_have(&ties) {
                return Ok(());
            }
            ties.push(self.pair.along(depth, order));
            self.forbid(&ties, violation)?;
            ties.pop();
            ties.push(self.pair.along(depth, Ordering::Equal));
        }
        if self.pair.first.number.cmp(&self.pair.second.number) == order {
            self.forbid(&ties, violation)
        } else {
            Ok(())
        }
    }

    fn is_exact(&self) -> bool {
        self.first.members.len() == 1 && self.second.members.len() == 1
    }

    fn subscripts(&self) -> &(Ties<'a>, Option<Gaps>) {
        self.subscripts.get_or_init(|| {
            let (Pair { program, array, .. }, first, second) = (self.pair, self.first, self.second);
            let along = |axis: usize| {
                let forms =
                    first.access.subscripts[axis].as_affine().zip(second.access.subscripts[axis].as_affine())?;
                let apart = first.offsets[axis] + second.offsets[axis].times(-1);
                let apart = self.turn.filter(|turn| turn.0 == axis).map_or(apart, |turn| apart + turn.1);
                Some(Tie { ring: program.ring_length(array, axis), ..Tie::new(forms.0, forms.1, apart) })
            };
            // One element has one rank.
            let by_rank = iproduct!(&first.near, &second.near).filter_map(|(&(a, from_a), &(b, from_b))| {
                let is_alike = a.axis == b.axis && a.ranking == b.ranking && self.turn.is_none();
                is_alike.then(|| Tie::new(&a.rank, &b.rank, from_a + from_b.times(-1)))
            });
            let ties: Ties = (0..first.offsets.len()).filter_map(along).chain(by_rank).collect();
            let gaps = Gaps::new(program[first.site.id()].depth()).given(&ties);
            (ties, gaps)
        })
    }

    fn relation(&self) -> &std::result::Result<Set, GaveUp> {
        self.relation.get_or_init(|| {
            if self.is_exact() && self.turn.is_none() {
                Ok(self.pair.in_leaves(self.outline.overlap(self.first.members[0], self.second.members[0])?))
            } else {
                Ok(self.boxes())
            }
        })
    }

    /// The pairs that the boxes of offsets and the landmarks leave.
    fn boxes(&self) -> Set {
        tied(&self.pair.domains(), &self.subscripts().0).intersect(&self.pair.program.context.clone().into())
    }
}
