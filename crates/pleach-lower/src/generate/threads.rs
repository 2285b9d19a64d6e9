//! Teams, and each thread's share of a loop.
//!
//! Shares are fixed by the thread's number, so a thread meets the same data in every time step, and partial results are
//! combined in the threads' order, so a given number of threads always gives the same bits.

use super::storage::Storage;
use super::{Generated, Generator, Placed, Visits};
use crate::ir::{BufferKind, Builtin, Fetch, Stmt, Trips, VariableKind};
use itertools::Itertools;
use pleach_expr::{Affine, BinaryOp, ExprId, Symbol, Type};
use pleach_stree::scan::{Range, is_inside};
use pleach_stree::{Iteration, Mapping, Node, Sharing, Team, Work};
use std::rc::Rc;

/// The halos of a slab with fewer planes would outweigh it.
const THINNEST_SLAB: i128 = 8;

impl Generator<'_> {
    pub(super) fn team(&mut self, node: &Node, team: &Team) -> Generated {
        let worthwhile =
            if self.shares_table(node) { self.function.exprs.bool(false) } else { self.is_worthwhile(team) };
        self.storage.in_team = true;
        let body = self.nested(|this| this.children(node))?;
        self.storage.in_team = false;
        self.block.push(Stmt::Team { worthwhile, body });
        Ok(())
    }

    /// Whether something under `node` uses a table from outside, which is for one thread only.
    pub(super) fn shares_table(&self, node: &Node) -> bool {
        let mut arrays = node.equations().flat_map(|id| &self.program[id].accesses).map(|access| access.array);
        arrays.any(|array| matches!(self.storage.of.get(&array), Some(Storage::Table(..))))
    }

    /// Whether the loops that are open settle the element of an update among `leaves`, and it is known to exist.
    pub(super) fn has_fixed_target(&self, leaf: &Placed, leaves: &[Rc<Placed>]) -> bool {
        if !self.written(leaf).is_affine() {
            return false;
        }
        let (update, target) = (self.scope.writes_of(leaf.equation)[0], self.target(leaf));
        let is_sure = |axis: usize| {
            !target[axis].mentions(is_inside(self.loops.len())) && !self.program.needs_check(update, axis)
        };
        (0..target.len()).all(is_sure)
            && leaves.iter().all(|other| other.equation != leaf.equation || self.target(other) == target)
    }

    pub(super) fn is_worthwhile(&mut self, team: &Team) -> ExprId {
        let [work, threshold] = [&team.work, &team.threshold].map(|sum| {
            let in_variables = |trips: &Affine| trips.substitute(&|symbol| self.variable_of(symbol));
            let terms = sum.iter().map(|term| Work { trips: term.trips.iter().map(in_variables).collect(), ..*term });
            let terms = terms.collect_vec().iter().map(|term| term.to_expr(&mut self.function.exprs)).collect_vec();
            self.function.exprs.fold(BinaryOp::Add, terms)
        });
        match work.zip(threshold) {
            Some((work, threshold)) => self.binary(BinaryOp::Ge, work, threshold),
            None => self.function.exprs.bool(threshold.is_none()),
        }
    }

    pub(super) fn single(&mut self, node: &Node) -> Generated {
        let (thread, first) = (self.builtin("thread", Type::I64, Builtin::Thread), self.int(0));
        let then = self.nested(|this| this.section(node, |this| this.children(node)))?;
        let is_first = self.binary(BinaryOp::Eq, thread, first);
        self.block.push(Stmt::when(is_first, then));
        Ok(())
    }

    /// The leaves of a loop whose updates are its reductions, one for each equation.
    pub(super) fn reductions(&self, node: &Node) -> Vec<Rc<Placed>> {
        let updates = node.iteration().map_or(&[][..], |iteration| iteration.properties.reductions());
        let reduces = |leaf: &Rc<Placed>| updates.iter().any(|update| update.equation == leaf.equation);
        self.leaves(node).into_iter().filter(reduces).unique_by(|leaf| leaf.equation).collect()
    }

    pub(super) fn threaded(&mut self, node: &Node) -> Generated {
        let (iteration, leaves) = (node.iteration().expect("a loop"), self.leaves(node));
        // The inner loop of a band that could not be shared out as one.
        if self.section.is_some() {
            return self.iteration(node, iteration, &leaves);
        }
        let (mut partials, detours) = (Vec::new(), self.detours.clone());
        let is_fixed = |leaf: &Rc<Placed>| self.has_fixed_target(leaf, &leaves);
        let (fixed, moving): (Vec<_>, Vec<_>) = self.reductions(node).into_iter().partition(is_fixed);
        for leaf in fixed {
            let (identity, first) = (self.identity(&leaf).1, self.int(0));
            let buffer = self.buffer("partial", self.function.exprs.ty(identity), false, BufferKind::Memory);
            let partial = self.function.load(buffer, first, Fetch::One);
            self.block.extend([Stmt::Local(buffer), Stmt::Store { target: partial, value: identity }]);
            self.partials.insert(leaf.equation, partial);
            partials.push((leaf, partial));
        }
        let is_moving = |leaf: &&Rc<Placed>| moving.iter().any(|update| update.equation == leaf.equation);
        let mut turn = self.partial_arrays(&leaves.iter().filter(is_moving).cloned().collect_vec())?;
        self.section(node, |this| {
            this.with_packs(node, |this| {
                this.with_span(iteration, &leaves, |this, span| this.share(node, iteration, &span))
            })
        })?;
        self.partials.clear();
        self.detours = detours;
        turn.extend(self.nested(|this| partials.iter().try_for_each(|(leaf, partial)| this.gather(leaf, *partial)))?);
        if !turn.is_empty() {
            self.block.push(Stmt::InTurn(turn));
        }
        Ok(())
    }

    /// The values of the threaded loop directly under `node`, if they do not depend on `node`'s own.
    fn rectangular_inner<'n>(&mut self, node: &'n Node, span: &Visits) -> Generated<Option<(&'n Node, Visits)>> {
        let is_static = |node: &Node| {
            node.iteration()
                .is_some_and(|it| it.dynamic.is_none() && it.properties.reductions().is_empty() && it.packs.is_empty())
        };
        let Some(inner) = node.only_child().filter(|inner| inner.is_threaded() && is_static(inner)) else {
            return Ok(None);
        };
        let (leaves, depth) = (self.leaves(inner), self.loops.len());
        let mut known = self.known.clone();
        known.assume(&span.holds.clone().into());
        let range = Range::new(leaves.iter().map(|leaf| &leaf.placement.points), depth + 1, &known);
        let mut range = range.ok_or(super::Unscannable)?;
        let outer = std::mem::take(&mut range.outer);
        let is_rectangular = !range.mentions(Symbol::loop_at(depth)) && known.remainder(&outer.into()).is_none();
        Ok(is_rectangular.then(|| (inner, self.visits(range))))
    }

    fn trip_count(&mut self, name: &str, span: &Visits) -> ExprId {
        let (length, step, zero) = (self.difference(span.last, span.first), self.int(span.step), self.int(0));
        let steps = self.binary(BinaryOp::FloorDiv, length, step);
        let trips = self.offset(steps, 1);
        let trips = self.binary(BinaryOp::Max, trips, zero);
        self.bind(&format!("{name}_trips"), trips)
    }

    /// Numbers the points of one or two loops, and visits this thread's numbers.
    fn share(&mut self, node: &Node, iteration: &Iteration, span: &Visits) -> Generated {
        let inner = self.rectangular_inner(node, span)?;
        let inner = inner.as_ref().map(|(node, span)| (*node, node.iteration().expect("a loop"), span));
        let trips = self.trip_count(&iteration.name, span);
        let inner_trips = inner.map(|(_, iteration, span)| self.trip_count(&iteration.name, span));
        let total = self.product([trips].into_iter().chain(inner_trips).collect());
        let thread = self.builtin("thread", Type::I64, Builtin::Thread);
        let (first, end, step) = if iteration.mapping == Mapping::Threads(Sharing::Cyclic) {
            (thread, total, self.builtin("threads", Type::I64, Builtin::Threads))
        } else {
            let next = self.offset(thread, 1);
            let first = self.builtin("first", Type::I64, Builtin::Share { total, part: thread });
            (first, self.builtin("end", Type::I64, Builtin::Share { total, part: next }), self.int(1))
        };
        if let Some(((inner, inner_iteration, inner_span), inner_trips)) = inner.zip(inner_trips)
            && iteration.mapping == Mapping::Threads(Sharing::Blocks)
            && iteration.schedule.values().all(|form| form.mentions_in_floor(|_| true))
        {
            return self.in_slabs([first, end], [trips, inner_trips], |this, tile, plane| {
                this.enter_trip(iteration, span, tile, |this| {
                    this.enter_trip(inner_iteration, inner_span, plane, |this| this.children(inner))
                })
            });
        }
        let (variable, number) = self.function.declare("share", Type::I64, 1, VariableKind::Constant);
        let body = self.nested(|this| match inner.zip(inner_trips) {
            None => this.enter_trip(iteration, span, number, |this| this.children(node)),
            Some(((inner, inner_iteration, inner_span), inner_trips)) => {
                let [outer_trip, inner_trip] =
                    [BinaryOp::FloorDiv, BinaryOp::Mod].map(|op| this.binary(op, number, inner_trips));
                // This changes no value, and shows the printer that arithmetic on the result cannot overflow.
                let outer_trip = this.binary(BinaryOp::Mod, outer_trip, trips);
                this.enter_trip(iteration, span, outer_trip, |this| {
                    this.enter_trip(inner_iteration, inner_span, inner_trip, |this| this.children(inner))
                })
            }
        })?;
        let last = self.offset(end, -1);
        self.block.push(Stmt::ascending(variable, [first, last], step, Trips::Any, body));
        Ok(())
    }

    /// Visits a thread's share of some tiles times some planes, tile by tile. Where there are planes enough, the share is
    /// a slab through all tiles. The last tile may be small, and threads that meet at the ends of rows would have each
    /// other's lines taken by their prefetchers.
    fn in_slabs(
        &mut self,
        share: [ExprId; 2],
        [tiles, planes]: [ExprId; 2],
        write: impl FnOnce(&mut Self, ExprId, ExprId) -> Generated,
    ) -> Generated {
        let (threads, zero) = (self.builtin("threads", Type::I64, Builtin::Threads), self.int(0));
        let enough = self.function.exprs.add_multiple(zero, THINNEST_SLAB, threads);
        let (has_slabs, last) = (self.binary(BinaryOp::Ge, planes, enough), self.offset(tiles, -1));
        self.ascending("tile", [zero, last], 1, Trips::Any, |this, tile| {
            // How many planes of this tile have a lower number, counting plane by plane or else tile by tile.
            let [from, to] = share.map(|number| {
                let (later, passed) =
                    (this.binary(BinaryOp::Sub, last, tile), this.binary(BinaryOp::Mul, tile, planes));
                let (up, left) =
                    (this.binary(BinaryOp::Add, number, later), this.binary(BinaryOp::Sub, number, passed));
                let by_plane = this.binary(BinaryOp::FloorDiv, up, tiles);
                let below = this.function.exprs.select(has_slabs, by_plane, left);
                let below = this.binary(BinaryOp::Max, below, zero);
                this.binary(BinaryOp::Min, below, planes)
            });
            let last = this.offset(to, -1);
            this.ascending("plane", [from, last], 1, Trips::Any, |this, plane| write(this, tile, plane))
        })
    }

    fn enter_trip(
        &mut self,
        iteration: &Iteration,
        span: &Visits,
        trip: ExprId,
        write: impl FnOnce(&mut Self) -> Generated,
    ) -> Generated {
        let value = self.function.exprs.add_multiple(span.first, span.step.into(), trip);
        let variable = self.define(iteration, value);
        self.enter(variable, span, write)
    }
}
