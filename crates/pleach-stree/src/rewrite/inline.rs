//! Inlines a temp: its reads become the expressions that were stored, and its writers leave the tree.
//!
//! ```text
//! for i { t[i] = a[i]*a[i] }  for i { b[i] = t[i+1] }     =>     for i { b[i] = a[i+1]*a[i+1] }
//! ```

use super::expand::follow;
use super::{Result, Schedule, sequence};
use crate::{Kind, Leaf, Node};
use pleach_cluster::Properties;
use pleach_expr::ArrayId;
use pleach_scope::{EquationId, Scope};
use std::sync::Arc;

impl Schedule {
    pub(super) fn inline(&mut self, name: &str) -> Result {
        let temps = self.temps_in(self.program.equation_ids(), name)?;
        // A temp is refused before anything changes, but not before the others of its name have.
        let before = (temps.len() > 1).then(|| self.clone());
        let outcome = temps.into_iter().try_for_each(|temp| self.inline_one(temp));
        if let Some(before) = before.filter(|_| outcome.is_err()) {
            *self = before;
        }
        outcome
    }

    fn inline_one(&mut self, temp: ArrayId) -> Result {
        let plan = Scope::new(&self.program).inlining(temp)?;
        let edits = Arc::make_mut(&mut self.program).inline(&plan);
        let renumber = |id: EquationId| EquationId::new(id.index() - plan.writers().partition_point(|&w| w < id));
        self.tree.root.retain(&|leaf| !plan.writers().contains(&leaf.equation));
        self.tree.root.edit(&mut |node| {
            follow(node, &edits);
            if let Some(iteration) = node.iteration_mut() {
                iteration.properties = Properties::sequential();
                iteration.packs.retain(|read| !edits.contains_key(&read.equation));
            }
            node.renumber(renumber);
        });
        self.forget_clusters();
        Ok(())
    }
}

impl Node {
    /// Follows the equations that this node mentions to their new positions.
    pub(super) fn renumber(&mut self, new: impl Fn(EquationId) -> EquationId) {
        match &mut self.kind {
            Kind::Expressions(leaves) => leaves.iter_mut().for_each(|leaf| leaf.equation = new(leaf.equation)),
            Kind::Iteration(iteration) => {
                if iteration.schedule.keys().any(|&id| new(id) != id) {
                    iteration.schedule = iteration.schedule.drain(..).map(|(id, form)| (new(id), form)).collect();
                }
                iteration.properties.renumber(&new);
                iteration.packs.iter_mut().for_each(|read| read.equation = new(read.equation));
            }
            _ => {}
        }
    }

    /// Removes the other leaves below this node, and the nodes that hold nothing else. Tells whether there were any.
    pub(super) fn retain(&mut self, keep: &impl Fn(&Leaf) -> bool) -> bool {
        if let Kind::Expressions(leaves) = &mut self.kind {
            return leaves.extract_if(.., |leaf| !keep(leaf)).count() > 0;
        }
        if !self.children.iter_mut().fold(false, |changed, child| child.retain(keep) | changed) {
            return false;
        }
        let acts = |node: &Node| match &node.kind {
            Kind::Expressions(leaves) => !leaves.is_empty(),
            kind => !node.children.is_empty() || matches!(kind, Kind::Sync(_)),
        };
        self.children = sequence(std::mem::take(&mut self.children).into_iter().filter(acts));
        self.prune();
        true
    }
}
