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
                match &mut node.kind {
                    Kind::Expressions(leaves) => leaves.iter_mut().for_each(|it| it.equation = renumber(it.equation)),
                    Kind::Iteration(iteration) => {
                        iteration.properties = Properties::sequential();
                        iteration.schedule = iteration.schedule.drain(..).map(|it| (renumber(it.0), it.1)).collect();
                        iteration.packs.retain(|read| !edits.contains_key(&read.equation));
                        iteration.packs.iter_mut().for_each(|read| read.equation = renumber(read.equation));
                    }
                    _ => {}
                }
            });
        }
        next.forget_clusters();
        *self = next;
        Ok(())
    }
}

impl Node {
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
