//! Tests the masks that a rewrite has taken out, each as far out as the loops settle the indices around its `if`.
//!
//! ```text
//! for i { if m[i] > 0 { for j { a } } }     interchanged:     for j { for i { if m[i] > 0 { a } } }
//! ```

use super::{inside, settled, sites};
use crate::rewrite::sequence;
use crate::{Iteration, Kind, Leaf, Node, ScheduleTree, Sync};
use itertools::Itertools;
use pleach_expr::ExprId;
use pleach_scope::{Guard, Program};

impl ScheduleTree {
    pub(super) fn place_masks(&mut self, program: &Program) {
        Masks { program, tested: Vec::new() }.place(&mut self.root, &mut Vec::new());
    }
}

struct Masks<'a> {
    program: &'a Program,
    /// By the conditionals above, outermost first.
    tested: Vec<ExprId>,
}

impl<'a> Masks<'a> {
    /// The first mask of a leaf that is yet to be tested.
    fn next(&self, leaf: &Leaf) -> Option<&'a Guard> {
        let mut in_order = self.tested.iter();
        let mut is_tested = |mask| match self.program.exprs.is_pure(mask) {
            true => self.tested.contains(&mask),
            false => in_order.contains(&mask),
        };
        self.program[leaf.equation].guards.iter().find(|guard| guard.set.is_none() && !is_tested(guard.condition))
    }

    fn place(&mut self, node: &mut Node, around: &mut Vec<Iteration>) {
        let above = self.tested.len();
        if let Kind::Conditional(Guard { condition, set: None, .. }) = node.kind {
            self.tested.push(condition);
        }
        if node.leaves().any(|leaf| self.next(leaf).is_some()) {
            inside(node, around, |node, around| {
                if !is_link(node) {
                    node.children = self.guard(std::mem::take(&mut node.children), around);
                }
                node.children.iter_mut().for_each(|child| self.place(child, around));
            });
        }
        self.tested.truncate(above);
    }

    /// Puts each run of nodes that can test the same mask here under one conditional.
    fn guard(&self, nodes: Vec<Node>, around: &[Iteration]) -> Vec<Node> {
        let due = |node: &Node| {
            // Tests that were never taken out stand outside those that were.
            if node.descendants().any(|below| matches!(below.kind, Kind::Conditional(Guard { set: None, .. }))) {
                return None;
            }
            let tests = sites(around, node).into_iter().map(|site| {
                let mask = self.next(site.0)?;
                Some((mask, settled(self.program, &site, around.len()).get(..mask.depth)?.to_vec()))
            });
            tests.into_iter().all_equal_value().ok().flatten()
        };
        let runs = nodes.into_iter().flat_map(Node::pieces).chunk_by(due);
        sequence(runs.into_iter().flat_map(|(due, run)| match due {
            Some((mask, _)) => vec![Node::new(Kind::Conditional(mask.clone()), sequence(run))],
            None => run.collect(),
        }))
    }
}

/// Whether nothing may come between a node and its child: threaded loops that are shared out as one, or a pipeline.
fn is_link(node: &Node) -> bool {
    let follows = |child: &Node| {
        node.is_threaded() && child.is_threaded()
            || node.iteration().is_some_and(Iteration::is_pipelined)
            || matches!(child.kind, Kind::Sync(Sync::Neighbours))
    };
    node.only_child().is_some_and(follows)
}
