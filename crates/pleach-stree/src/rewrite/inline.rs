//! Inlines a temp: its reads become the expressions that were stored, and its writers leave the tree.
//!
//! ```text
//! for i { t[i] = a[i]*a[i] }  for i { b[i] = t[i+1] }     =>     for i { b[i] = a[i+1]*a[i+1] }
//! ```

use super::expand::follow;
use super::{Result, Schedule, sequence};
use crate::{Kind, Leaf, Node};
use pleach_cluster::Properties;
use pleach_scope::{EquationId, Scope};
use std::sync::Arc;

impl Schedule {
    pub(super) fn inline(&mut self, name: &str) -> Result {
        let mut next = self.clone();
        for temp in self.temps_in(self.program.equation_ids(), name)? {
            let plan = Scope::new(&next.program).inlining(temp)?;
            let edits = Arc::make_mut(&mut next.program).inline(&plan);
            let renumber = |id: EquationId| EquationId::new(id.index() - plan.writers().partition_point(|&w| w < id));
            next.tree.root.retain(&|leaf| !plan.writers().contains(&leaf.equation));
            next.tree.root.edit(&mut |node| {
                follow(node, &edits);
                if let Some(iteration) = node.iteration_mut() {
                    iteration.properties = Properties::sequential();
                    iteration.packs.retain(|read| !edits.contains_key(&read.equation));
                }
                node.renumber(renumber);
            });
        }
        next.forget_clusters();
        *self = next;
        Ok(())
    }
}

impl Node {
    /// Follows the equations that this node mentions to their new positions.
    pub(super) fn renumber(&mut self, new: impl Fn(EquationId) -> EquationId) {
        match &mut self.kind {
            Kind::Expressions(leaves) => leaves.iter_mut().for_each(|leaf| leaf.equation = new(leaf.equation)),
            Kind::Iteration(iteration) => {
                iteration.schedule = iteration.schedule.drain(..).map(|(id, form)| (new(id), form)).collect();
                iteration.properties.renumber(&new);
                iteration.packs.iter_mut().for_each(|read| read.equation = new(read.equation));
            }
            _ => {}
        }
    }

    /// Removes the other leaves below this node, and the nodes that hold nothing else.
    pub(super) fn retain(&mut self, keep: &impl Fn(&Leaf) -> bool) {
        if let Kind::Expressions(leaves) = &mut self.kind {
            leaves.retain(keep);
        }
        self.children.iter_mut().for_each(|child| child.retain(keep));
        let acts = |node: &Node| match &node.kind {
            Kind::Expressions(leaves) => !leaves.is_empty(),
            kind => !node.children.is_empty() || matches!(kind, Kind::Sync(_)),
        };
        self.children = sequence(std::mem::take(&mut self.children).into_iter().filter(acts));
        self.prune();
    }
}
