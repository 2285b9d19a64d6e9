//! Separation: versions and pieces of an innermost loop, so that no test is left in its body.
//!
//! Under `j`, a leaf at `j == k` and one at `k < j < n` give a statement and then a loop (Quilleré, Rajopadhye and Wilde,
//! "Generation of efficient nested loops from polyhedra", 2000). Short loops count as part of the body around them. Under
//! `i//4 > j > unrolled i` the version for `4*(i//4) + 3 < n` has four copies of the body, and the other one a loop.

use super::{Generated, Generator, Placed};
use crate::ir::Stmt;
use itertools::Itertools;
use pleach_expr::{Affine, Direction, ExprId, Symbol};
use pleach_space::{Conjunction, Constraint, Set};
use pleach_stree::scan::{Window, is_inside, outer_part};
use pleach_stree::{Iteration, Kind, Mapping, Node};
use std::rc::Rc;

/// How many copies of a statement nested unrolled loops may make.
pub(super) const MOST_COPIES: i128 = 64;

/// A loop is cut at no more values than this, and otherwise only around its middle.
const MOST_CUTS: usize = 6;

/// Beside more accesses than this, a test that the loop does not change costs too little to pay for a second version.
const SMALL_BODY: usize = 48;

/// The windows of those `loops` around some points that are unrolled, or at most a few vectors long.
pub(super) fn short_loops(points: &Set, loops: &[&Iteration]) -> Vec<Window> {
    let window = |(depth, iteration): (usize, &&Iteration)| {
        let most = match iteration.mapping {
            Mapping::Unrolled => MOST_COPIES,
            Mapping::Vector(bytes) => bytes as i128,
            _ => return None,
        };
        let window = points.pieces().iter().map(|piece| Window::new(piece, depth)).all_equal_value().ok()?;
        window.filter(|window| window.length <= most && iteration.dynamic.is_none())
    };
    loops.iter().enumerate().filter_map(window).collect()
}

impl Placed {
    /// The windows of the short loops at `depth` and below.
    fn short_from(&self, depth: usize) -> impl DoubleEndedIterator<Item = &Window> {
        self.short.iter().filter(move |window| is_inside(depth)(window.variable))
    }

    /// What the outer `outer` loops must satisfy for the short loops from `depth` on to run through their whole windows.
    fn fullness(&self, depth: usize, outer: usize) -> Conjunction {
        let [piece] = self.placement.points.pieces() else { return Conjunction::universe() };
        let is_short = |symbol| self.short_from(depth).any(|window| window.variable == symbol);
        let own = piece.constraints().iter().filter(|constraint| constraint.form().mentions(is_short));
        let whole = own.filter_map(|constraint| {
            let alone = Conjunction::universe().with(constraint.clone());
            self.short_from(depth).rev().try_fold(alone, |piece, window| window.throughout(&piece))
        });
        outer_part(&whole.fold(Conjunction::universe(), |all, more| all.intersect(&more)), outer, |_| false)
    }
}

/// A value at which a loop's leaves change: the first of a range, or the one after its last.
struct Cut {
    value: Affine,
    opens: bool,
}

/// Conditions on `variable` that share out all its values, in ascending order whatever the order of the cuts.
fn pieces(variable: Symbol, mut cuts: Vec<Cut>) -> Vec<Conjunction> {
    // Where this guess at the order is wrong, a piece keeps a test.
    let typical = |symbol: Symbol| if symbol.is_param() { 1 << 30 } else { 1 << 15 };
    cuts.sort_by_key(|cut| (cut.value.evaluate(&typical), !cut.opens));
    cuts = cuts.into_iter().unique_by(|cut| cut.value.clone()).collect();
    let (mut left, mut right) = cuts.split_at(cuts.iter().rposition(|cut| cut.opens).map_or(0, |last| last + 1));
    if cuts.len() > MOST_CUTS {
        (left, right) = (&left[left.len().saturating_sub(1)..], &right[..right.len().min(1)]);
    }
    let between = |passed: &[&[Cut]], ahead: &[Cut]| {
        let above = passed.iter().copied().flatten().map(|cut| Constraint::at_most(&cut.value, variable));
        above.chain(ahead.iter().map(|cut| Constraint::less(variable, &cut.value))).collect()
    };
    let before = (0..left.len()).map(|cut| between(&[&left[..cut]], &left[cut..=cut]));
    before
        .chain((0..=right.len()).map(|cut| between(&[left, &right[cut.saturating_sub(1)..cut]], &right[cut..])))
        .collect()
}

impl Generator<'_> {
    /// The loop of `node`, in the versions that its leaves call for.
    pub(super) fn separated(&mut self, node: &Node, iteration: &Iteration) -> Generated {
        let (leaves, depth) = (self.leaves(node), self.loops.len());
        let is_apart = |node: &Node| match &node.kind {
            Kind::Iteration(iteration) => iteration.dynamic.is_some() || iteration.mapping == Mapping::Accumulated,
            kind => matches!(kind, Kind::Sync(_) | Kind::Team(_)),
        };
        let is_innermost = leaves.iter().all(|leaf| leaf.short_from(depth + 1).count() == leaf.loops - depth - 1);
        let is_short = |leaf: &Rc<Placed>| leaf.short.iter().any(|window| window.variable == Symbol::loop_at(depth));
        if self.lanes.is_some() || !is_innermost && !leaves.iter().any(is_short) || node.descendants().any(is_apart) {
            return self.whole(node, iteration);
        }
        if let Some((outer, common)) = factored(&leaves, depth).filter(|_| is_innermost) {
            let write = |this: &mut Self| this.separated(node, iteration);
            return self.restrict(&outer, |this| this.placed_at(node, |_, _| common.clone().into(), write));
        }
        let write = |this: &mut Self| match is_innermost && iteration.mapping != Mapping::Unrolled {
            true => this.in_pieces(node, iteration),
            false => this.whole(node, iteration),
        };
        let full = self.most_of(leaves.iter().map(|leaf| leaf.fullness(depth, depth)), Conjunction::universe());
        let accesses: usize = leaves.iter().map(|leaf| self.program[leaf.equation].accesses.len()).sum();
        let conditions = match is_innermost && accesses <= SMALL_BODY {
            true => uncommon(&leaves, |piece| outer_part(piece, depth, |_| false)),
            false => Vec::new(),
        };
        let usual = self.most_of(conditions.into_iter(), full.clone());
        if self.room == 0 || usual.constraints().is_empty() {
            return write(self);
        }
        let room = if full.constraints().is_empty() { self.room } else { 0 };
        self.either(&usual, |this| this.narrowed(node, &usual, write), |this| this.with_room(room, write))
    }

    /// Adds to `all` as many of the conditions as can hold together. Those with an equality seldom hold, and are left out.
    fn most_of(&self, conditions: impl Iterator<Item = Conjunction>, all: Conjunction) -> Conjunction {
        let is_open = |constraint: &Constraint| constraint.relation() == pleach_space::Relation::NonNegative;
        conditions.unique().filter(|condition| condition.constraints().iter().all(is_open)).fold(
            all,
            |all, condition| {
                let more = all.intersect(&condition);
                if more == all || self.known.excludes(&more) { all } else { more }
            },
        )
    }

    /// One loop for each run of values at which the same leaves have instances.
    fn in_pieces(&mut self, node: &Node, iteration: &Iteration) -> Generated {
        let (leaves, depth) = (self.leaves(node), self.loops.len());
        let (variable, is_vector) = (Symbol::loop_at(depth), matches!(iteration.mapping, Mapping::Vector(_)));
        let own = |piece: Conjunction| piece.filtered(|form| form.mentions(|symbol| symbol == variable));
        let whole_tiles = leaves.iter().filter(|_| self.room > 0).map(|leaf| own(leaf.fullness(depth + 1, depth + 1)));
        let full = self.most_of(whole_tiles, Conjunction::universe());
        let ranges = uncommon(&leaves, |piece| own(outer_part(piece, depth + 1, |symbol| symbol == variable)));
        let interiors = leaves.iter().map(|leaf| leaf.interior.points.clone()).filter(|_| is_vector);
        let (interior, mut cuts) = (self.most_of(interiors, Conjunction::universe()), Vec::new());
        for bounds in ranges.iter().chain([&full, &interior]).map(|range| range.bounds(variable)) {
            cuts.extend(bounds.lower.into_iter().map(|value| Cut { value, opens: true }));
            cuts.extend(bounds.upper.into_iter().map(|last| Cut { value: last + 1, opens: false }));
        }
        if cuts.is_empty() {
            return self.whole(node, iteration);
        }
        let mut pieces = pieces(variable, cuts);
        if iteration.direction == Direction::Descending {
            pieces.reverse();
        }
        pieces.iter().try_for_each(|piece| {
            let mut known = self.known.clone();
            known.assume(&piece.clone().into());
            let room =
                if full.constraints().iter().all(|constraint| known.implies(constraint)) { self.room } else { 0 };
            self.narrowed(node, piece, |this| this.with_room(room, |this| this.whole(node, iteration)))
        })
    }

    /// Has `write` make code for just those instances under `node` that satisfy `condition`.
    pub(super) fn narrowed(
        &mut self,
        node: &Node,
        condition: &Conjunction,
        write: impl FnOnce(&mut Self) -> Generated,
    ) -> Generated {
        let inside = |this: &Self, points: &Set| {
            let pieces = points.pieces().iter().map(|piece| piece.intersect(condition));
            pieces.filter(|piece| !this.known.excludes(piece)).collect()
        };
        self.placed_at(node, inside, write)
    }

    /// Has `write` make code for the leaves under `node` at the points that `change` gives for their own.
    fn placed_at(
        &mut self,
        node: &Node,
        change: impl Fn(&Self, &Set) -> Set,
        write: impl FnOnce(&mut Self) -> Generated,
    ) -> Generated {
        let (leaves, mut seen) = (self.leaves(node), rustc_hash::FxHashMap::default());
        for leaf in &leaves {
            let points: &Set =
                seen.entry(&leaf.placement.points).or_insert_with(|| change(self, &leaf.placement.points));
            let mut narrow = Placed::clone(leaf);
            narrow.placement.points = points.clone();
            match points.pieces() {
                [] => self.placed.remove(&leaf.key),
                _ => self.placed.insert(leaf.key, Rc::new(narrow)),
            };
        }
        write(self)?;
        self.placed.extend(leaves.iter().map(|leaf| (leaf.key, leaf.clone())));
        Ok(())
    }

    pub(super) fn with_room(&mut self, room: i128, write: impl FnOnce(&mut Self) -> Generated) -> Generated {
        let before = std::mem::replace(&mut self.room, room);
        write(self)?;
        self.room = before;
        Ok(())
    }

    /// Whether the loops around are at these points.
    pub(super) fn test(&mut self, points: &Conjunction) -> ExprId {
        match self.known.remainder(&points.clone().into()) {
            Some(test) => self.condition(&test),
            None => self.function.exprs.bool(true),
        }
    }

    /// Runs what `inside` makes at these points, and what `outside` makes at the others.
    pub(super) fn either(
        &mut self,
        points: &Conjunction,
        inside: impl FnOnce(&mut Self) -> Generated,
        outside: impl FnOnce(&mut Self) -> Generated,
    ) -> Generated {
        if self.known.excludes(points) {
            return outside(self);
        }
        let Some(test) = self.known.remainder(&points.clone().into()) else { return inside(self) };
        let then = self.nested(|this| {
            this.known.assume(&points.clone().into());
            inside(this)
        })?;
        let (condition, otherwise) = (self.condition(&test), self.nested(outside)?);
        self.block.push(Stmt::If { condition, then, otherwise });
        Ok(())
    }
}

/// If all leaves have the same several pieces, which differ only in the outer `depth` loops: the values of those at which
/// there are instances, and what the pieces have in common.
fn factored(leaves: &[Rc<Placed>], depth: usize) -> Option<(Set, Conjunction)> {
    let pieces = leaves.iter().map(|leaf| leaf.placement.points.pieces()).all_equal_value().ok()?;
    let own = uncommon(leaves, Conjunction::clone);
    (own.len() > 1 && own.iter().all(|piece| !piece.mentions(is_inside(depth)))).then(|| {
        let common = pieces[0].constraints().iter().filter(|it| !own[0].constraints().contains(it));
        let common = common.cloned().collect();
        (own.into_iter().collect(), common)
    })
}

/// For each piece of the leaves, the constraints of its `part` that not all the others have.
fn uncommon(leaves: &[Rc<Placed>], part: impl Fn(&Conjunction) -> Conjunction) -> Vec<Conjunction> {
    let pieces = leaves.iter().flat_map(|leaf| leaf.placement.points.pieces()).unique().collect_vec();
    if pieces.len() == 1 {
        return Vec::new();
    }
    let parts = pieces.into_iter().map(part).collect_vec();
    let is_uncommon = |constraint: &&Constraint| !parts.iter().all(|part| part.constraints().contains(constraint));
    parts.iter().map(|part| part.constraints().iter().filter(is_uncommon).cloned().collect()).collect()
}
