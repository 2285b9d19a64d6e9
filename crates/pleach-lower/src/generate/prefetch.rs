//! Prefetches where a processor's own prefetchers fall short.
//!
//! They fetch a stream only while some loop walks it. Where several vector loops take turns along each row, the one that
//! first touches a row would wait for memory, and the others would leave memory idle. A single loop fares little better
//! if most of its rows are in the cache already. The loops with most work therefore ask for what the next trip needs:
//!
//! ```text
//! for j { for i { lap[j+1] = f(u[j+2]) }  for i { out[j] = g(lap, u); prefetch u[j+3], out[j+1] } }
//! ```
//!
//! Nor do they follow a few short columns that are walked side by side, one in each lane. Each step along those asks for a
//! line of the next few columns.

use super::copies::in_loops;
use super::storage::{Dimension, Storage};
use super::{Generator, Placed};
use crate::ir::{Fetch, Stmt};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Node as Expr, Symbol};
use pleach_kernel::Role;
use pleach_scope::Access;
use pleach_stree::{Iteration, Mapping, Node};
use std::rc::Rc;

/// A loop prefetches one row for every so many accesses of its own.
const ACCESSES_FOR_EACH: usize = 3;

/// An element of an argument, in terms of the loops around.
pub(super) type Ahead = (ArrayId, Vec<Affine>);

/// Accesses to an argument that differ only by constants along a serial loop and the vector loop in it.
struct Stream {
    /// Their element, without those constants.
    element: Ahead,
    /// The axes that the two loops move along, and whether the lanes are neighbours in memory.
    stepped: usize,
    laned: usize,
    is_row: bool,
    /// The greatest constant in the direction of the serial loop.
    reach: i128,
}

impl Generator<'_> {
    /// Decides what the vector loops in a serial loop prefetch.
    pub(super) fn plan_prefetches(&mut self, node: &Node, iteration: &Iteration) {
        let (depth, leaves, sign) = (self.loops.len(), self.leaves(node), iteration.direction.sign());
        if leaves.iter().any(|leaf| leaf.loops > depth + 2) {
            return;
        }
        let is_vector = |node: &&Node| node.iteration().is_some_and(|it| matches!(it.mapping, Mapping::Vector(_)));
        let plan = match node.descendants().skip(1).filter(is_vector).collect_vec()[..] {
            [] => return,
            [only] if !self.walks_rolling_rows(only) => vec![(only, self.next_columns(only))],
            ref loops => self.next_rows(loops, sign),
        };
        self.ahead.extend(plan.into_iter().map(|(node, elements)| (std::ptr::from_ref(node), elements)));
    }

    /// Whether a loop writes rows of a temp that rolls through a few.
    fn walks_rolling_rows(&self, node: &Node) -> bool {
        let written = node.equations().flat_map(|id| self.scope.writes_of(id)).map(|&write| self.program[write].array);
        let rolls = |shape: &[Dimension]| matches!(shape, [Dimension { first: None, .. }, _]);
        written
            .filter(|&array| self.program[array].role == Role::Temp)
            .any(|array| matches!(self.storage.of.get(&array), Some(Storage::Memory(_, shape)) if rolls(shape)))
    }

    /// For each stream along rows the row after its foremost, shared out among some vector loops.
    fn next_rows<'n>(&self, loops: &[&'n Node], sign: i128) -> Vec<(&'n Node, Vec<Ahead>)> {
        let accesses = |node| self.leaves(node).iter().map(|leaf| self.program[leaf.equation].accesses.len()).sum();
        let mut takers: Vec<(usize, _)> = loops.iter().map(|&node| (accesses(node), (node, Vec::new()))).collect();
        let leaves = loops.iter().flat_map(|node| self.leaves(node)).collect_vec();
        for Stream { mut element, stepped, reach, .. } in self.streams(&leaves, sign).filter(|it| it.is_row) {
            let Some((room, (_, rows))) =
                takers.iter_mut().filter(|it| it.0 >= ACCESSES_FOR_EACH).max_by_key(|it| it.0)
            else {
                break;
            };
            *room -= ACCESSES_FOR_EACH;
            element.1[stepped] = &element.1[stepped] + sign * (reach + 1);
            rows.push(element);
        }
        takers.into_iter().map(|(_, taker)| taker).collect()
    }

    /// For each stream along the columns of a short vector loop, a place in the next tile. It moves a vector's length
    /// at each step, so it runs on through as many columns as there are lanes, in the order of memory.
    fn next_columns(&self, node: &Node) -> Vec<Ahead> {
        let (leaves, [step, lane]) = (self.leaves(node), self.step_and_lane());
        let window = leaves.iter().flat_map(|leaf| &leaf.short).find(|window| window.variable == lane);
        let (Some(window), Some(Mapping::Vector(bytes))) = (window, node.iteration().map(|it| it.mapping)) else {
            return Vec::new();
        };
        let next = |Stream { element: (array, mut forms), stepped, laned, .. }| {
            let lanes = (bytes / self.program[array].ty.size()) as i128;
            (forms[stepped], forms[laned]) = (Affine::from(step) * lanes, &forms[laned] + window.length);
            (array, forms)
        };
        self.streams(&leaves, 1).filter(|it| !it.is_row).map(next).collect()
    }

    fn step_and_lane(&self) -> [Symbol; 2] {
        [0, 1].map(|level| Symbol::loop_at(self.loops.len() + level))
    }

    /// The streams of some leaves along which one of the two loops moves contiguously.
    fn streams(&self, leaves: &[Rc<Placed>], sign: i128) -> impl Iterator<Item = Stream> + use<> {
        let is_plain = |access: &&Access| {
            access.is_affine() && access.element.is_some() && self.program[access.array].role != Role::Temp
        };
        let stream = |leaf: &Placed, access: &Access| {
            let (mut forms, [step, lane]) = (in_loops(leaf, access), self.step_and_lane());
            let only_axis = |symbol| {
                let axis = forms.iter().positions(|form| form.mentions(|it| it == symbol)).exactly_one().ok()?;
                forms[axis].as_shifted_symbol().map(|_| axis)
            };
            let (stepped, laned, &fastest) =
                (only_axis(step)?, only_axis(lane)?, self.program[access.array].layout.order.last()?);
            let reach = sign * forms[stepped].offset();
            (forms[stepped], forms[laned]) = (step.into(), lane.into());
            let stream = Stream { element: (access.array, forms), stepped, laned, is_row: laned == fastest, reach };
            [stepped, laned].contains(&fastest).then_some(stream)
        };
        let mut found = IndexMap::<Ahead, Stream>::new();
        for leaf in leaves {
            for new in self.program[leaf.equation].accesses.iter().filter(is_plain).filter_map(|it| stream(leaf, it)) {
                let reach = new.reach;
                let known = found.entry(new.element.clone()).or_insert(new);
                known.reach = known.reach.max(reach);
            }
        }
        found.into_values()
    }

    /// The prefetches of a vector loop, whose body is being written.
    pub(super) fn prefetches(&mut self, node: &Node) -> Vec<Stmt> {
        let rows = self.ahead.get(&std::ptr::from_ref(node)).cloned().unwrap_or_default();
        let prefetch = |(array, forms): Ahead| {
            let subscripts = forms.iter().map(|form| self.affine(form)).collect_vec();
            let element = self.element(array, &subscripts, Fetch::One);
            let Expr::Load(buffer, operands) = &self.function.exprs[element] else { return None };
            Some(Stmt::Prefetch { buffer: *buffer, index: operands[0], is_near: false })
        };
        rows.into_iter().filter_map(prefetch).collect()
    }
}
