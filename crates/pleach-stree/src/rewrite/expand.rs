//! Expands a temp along a source loop, and keeps the tree in step with a program whose temps have changed.
//!
//! ```text
//! for i { s = 0; for k { s += a[i, k] } }     =>     for i { s[i] = 0; for k { s[i] += a[i, k] } }
//! ```

use super::{Loop, Result, Schedule, refuse};
use crate::{Buffer, Kind, Node, Stored};
use itertools::Itertools;
use pleach_cluster::Properties;
use pleach_expr::{ArrayId, ExprId};
use pleach_kernel::Role;
use pleach_scope::{Edits, EquationId, Expansion, Scope};
use pleach_space::Extent;
use std::sync::Arc;

impl Schedule {
    pub(super) fn expand(&mut self, at: &Loop, name: &str) -> Result {
        let (statement, index) = (&at.around, &at.name);
        let equation = self.equation(statement)?;
        let intervals = &self.program[equation].space.intervals;
        let Some(depth) = intervals.iter().rposition(|interval| interval.name == *index) else {
            refuse!("`{statement}` has no index `{index}`", "name a loop that the kernel has around it");
        };
        let (body, scope) = (self.program.loop_body(equation, depth), Scope::new(&self.program));
        let temps = self.temps_in(body.iter().copied(), name)?;
        let plans: Vec<_> = temps.into_iter().map(|temp| scope.expansion(temp, &body, depth)).try_collect()?;
        plans.iter().try_for_each(|plan| self.carry_out(plan).map(drop))
    }

    /// The temps of one name that some equations use. Expansion makes several of one.
    pub(super) fn temps_in(&self, equations: impl Iterator<Item = EquationId>, name: &str) -> Result<Vec<ArrayId>> {
        let program = &self.program;
        let used = equations.flat_map(|id| &program[id].accesses).map(|access| access.array);
        let named = used.filter(|&array| program.user_name(array) == name || program[array].name == name);
        let named = named.sorted_unstable().dedup().collect_vec();
        if named.is_empty() {
            self.find_array(name)?;
            refuse!("`{name}` is not used there", "name a temp that these statements read or write");
        }
        if named.iter().any(|&array| program[array].role != Role::Temp || program.is_scalar(array)) {
            refuse!("`{name}` is not a `temp`", "only the storage of temps can change");
        }
        Ok(named)
    }

    /// Moves some uses of a temp to a new one, which is stored wherever the old one is.
    pub(super) fn carry_out(&mut self, plan: &Expansion) -> Result<ArrayId> {
        let (new, edits) = Arc::make_mut(&mut self.program).expand(plan)?;
        self.tree.root.edit(&mut |node| {
            follow(node, &edits);
            match &mut node.kind {
                Kind::Allocation(buffers) => {
                    let old = buffers.iter().find(|buffer| buffer.array == plan.temp);
                    buffers.extend(old.map(|old| expanded(old, new, plan)));
                }
                Kind::Iteration(iteration)
                    if iteration.properties.private().contains(&plan.temp)
                        && edits.keys().any(|id| iteration.schedule.contains_key(id)) =>
                {
                    iteration.properties = Properties::sequential();
                }
                _ => {}
            }
        });
        Ok(new)
    }
}

/// Storage for the new temp that holds as little of the old axes as the old one's does.
fn expanded(old: &Buffer, array: ArrayId, plan: &Expansion) -> Buffer {
    let (mut new, added) = (Buffer { array, ..old.clone() }, plan.added_axes());
    if added > 0 {
        let position = plan.position.min(new.axes.len());
        new.axes.splice(position..position, vec![Stored::Whole; if old.axes.is_empty() { 0 } else { added }]);
        new.order = None;
    }
    new
}

/// Gives a node the condition or the bounds that the equations under it have now.
pub(super) fn follow(node: &mut Node, edits: &Edits) {
    let roots = |kind: &mut Kind, visit: &mut dyn FnMut(&mut ExprId)| match kind {
        Kind::Conditional(guard) => visit(&mut guard.condition),
        Kind::Iteration(iteration) => {
            if let Some(Extent::Dynamic { lo, hi, .. }) = &mut iteration.dynamic {
                visit(lo);
                visit(hi);
            }
        }
        _ => {}
    };
    let children = &node.children;
    roots(&mut node.kind, &mut |root| {
        let first = children.iter().flat_map(Node::equations).next();
        *root = first.and_then(|id| edits.get(&id)?.get(root)).copied().unwrap_or(*root);
    });
}
