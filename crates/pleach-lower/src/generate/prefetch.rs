//! Prefetches the next rows where several vector loops take turns along each row.
//!
//! A processor fetches a stream only while some loop walks it, so the loop that first touches a row would wait for memory
//! and the others would leave memory idle. The loops with most work therefore ask for what the next trip needs:
//!
//! ```text
//! for j { for i { lap[j+1] = f(u[j+2]) }  for i { out[j] = g(lap, u); prefetch u[j+3], out[j+1] } }
//! ```

use super::copies::in_loops;
use super::{Generator, Placed};
use crate::ir::{Fetch, Stmt};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Node as Expr, Symbol};
use pleach_kernel::Role;
use pleach_scope::{Access, Subscript};
use pleach_stree::{Iteration, Mapping, Node};
use std::rc::Rc;

/// A loop prefetches one row for every so many accesses of its own.
const ACCESSES_FOR_EACH: usize = 3;

/// An element of an argument, in terms of the loops around.
pub(super) type Ahead = (ArrayId, Vec<Affine>);

impl Generator<'_> {
    /// Shares out the rows that the next trip of a serial loop starts on among the vector loops in it.
    pub(super) fn plan_prefetches(&mut self, node: &Node, iteration: &Iteration) {
        let depth = self.loops.len();
        if self.leaves(node).iter().any(|leaf| leaf.loops > depth + 2) {
            return;
        }
        let is_vector = |node: &&Node| node.iteration().is_some_and(|it| matches!(it.mapping, Mapping::Vector(_)));
        let loops = node.descendants().skip(1).filter(is_vector).map(|node| (node, self.leaves(node))).collect_vec();
        if loops.len() < 2 {
            return;
        }
        let room = |leaves: &[Rc<Placed>]| leaves.iter().map(|leaf| self.program[leaf.equation].accesses.len()).sum();
        let mut takers: Vec<(_, usize, _)> =
            loops.iter().map(|(node, leaves)| (*node, room(leaves), Vec::new())).collect();
        for row in self.next_rows(loops.iter().flat_map(|(_, leaves)| leaves), iteration) {
            if let Some((_, room, rows)) =
                takers.iter_mut().filter(|it| it.1 >= ACCESSES_FOR_EACH).max_by_key(|it| it.1)
            {
                *room -= ACCESSES_FOR_EACH;
                rows.push(row);
            }
        }
        self.ahead.extend(takers.into_iter().map(|(node, _, rows)| (std::ptr::from_ref(node), rows)));
    }

    /// For each stream through an argument, the row after the foremost one that some leaves walk.
    fn next_rows<'l>(&self, leaves: impl Iterator<Item = &'l Rc<Placed>>, rows: &Iteration) -> Vec<Ahead> {
        let (sign, [row, lane]) =
            (rows.direction.sign(), [0, 1].map(|level| Symbol::loop_at(self.loops.len() + level)));
        let is_plain = |access: &&Access| {
            let is_affine = access.subscripts.iter().all(|subscript| matches!(subscript, Subscript::Affine(_)));
            is_affine && access.element.is_some() && self.program[access.array].role != Role::Temp
        };
        let mut foremost = IndexMap::<Ahead, (usize, i128)>::new();
        for leaf in leaves {
            for access in self.program[leaf.equation].accesses.iter().filter(is_plain) {
                let mut forms = in_loops(leaf, access);
                let only_axis = |symbol| {
                    let axis = forms.iter().positions(|form| form.mentions(|it| it == symbol)).exactly_one().ok()?;
                    (forms[axis].as_shifted_symbol().is_some()).then_some(axis)
                };
                let Some((across, along)) = only_axis(row).zip(only_axis(lane)) else { continue };
                if self.program[access.array].layout.order.last() == Some(&along) {
                    let reach = sign * forms[across].offset();
                    (forms[across], forms[along]) = (row.into(), lane.into());
                    let known = foremost.entry((access.array, forms)).or_insert((across, reach));
                    known.1 = known.1.max(reach);
                }
            }
        }
        let next = |((array, mut forms), (across, reach)): (Ahead, (usize, i128))| {
            forms[across] = &forms[across] + sign * (reach + 1);
            (array, forms)
        };
        foremost.into_iter().map(next).collect()
    }

    /// The prefetches of a vector loop, whose body is being written.
    pub(super) fn prefetches(&mut self, node: &Node) -> Vec<Stmt> {
        let rows = self.ahead.get(&std::ptr::from_ref(node)).cloned().unwrap_or_default();
        let prefetch = |(array, forms): Ahead| {
            let subscripts = forms.iter().map(|form| self.affine(form)).collect_vec();
            let element = self.element(array, &subscripts, Fetch::One);
            let Expr::Load(buffer, operands) = &self.function.exprs[element] else { return None };
            Some(Stmt::Prefetch(*buffer, operands[0]))
        };
        rows.into_iter().filter_map(prefetch).collect()
    }
}
