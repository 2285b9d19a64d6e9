//! Declares as the reductions of a mapped loop the commuting updates that two of its iterations may make to one element.
//!
//! In `y[i] += a[i, j]*x[j]` the loop of `j` has one, and that of `i` has none. That nothing else meets them is for the
//! checker to prove.

use super::meet::Pairs;
use super::{Site, inside, sites};
use crate::{Iteration, Kind, Mapping, Node, ScheduleTree};
use itertools::Itertools;
use pleach_cluster::{Properties, gathers_by};
use pleach_scope::{AccessId, Scope};
use std::cmp::Ordering;

impl ScheduleTree {
    pub(super) fn declare_reductions(&mut self, scope: &Scope, reassociate: bool) {
        declare(scope, &mut self.root, &mut Vec::new(), reassociate);
    }
}

fn declare(scope: &Scope, node: &mut Node, around: &mut Vec<Iteration>, reassociate: bool) {
    let properties = node.iteration().and_then(|iteration| match iteration.mapping {
        Mapping::Serial => None,
        Mapping::Unfolded => Some(Properties::parallel()),
        _ if iteration.mapping == Mapping::Unrolled || iteration.is_pipelined() => Some(Properties::sequential()),
        _ => Some(Properties::reducing(reductions(scope, node, around, reassociate))),
    });
    if let Some((iteration, properties)) = node.iteration_mut().zip(properties) {
        iteration.properties = properties;
    }
    inside(node, around, |node, around| {
        node.children.iter_mut().for_each(|child| declare(scope, child, around, reassociate));
    });
}

fn reductions(scope: &Scope, node: &Node, around: &[Iteration], reassociate: bool) -> Vec<AccessId> {
    let program = scope.program();
    let is_private = |update: AccessId| {
        node.descendants().any(|below| {
            matches!(&below.kind, Kind::Allocation(buffers) if buffers.iter().any(|it| it.array == program[update].array))
                && below.equations().contains(&update.equation)
        })
    };
    let sites = sites(around, node);
    let writes = sites.iter().flat_map(|site| scope.writes_of(site.0.equation).iter().map(move |&write| (site, write)));
    let updates = writes.filter(|&(_, write)| gathers_by(program, write, reassociate).is_some() && !is_private(write));
    let meet = |&(first, a): &(&Site, AccessId), &(second, b): &(&Site, AccessId)| {
        let apart = |order| Pairs { first, second, depth: around.len(), next: Some(order) }.may_overlap(scope, a, b);
        apart(Ordering::Less) || !std::ptr::eq(first, second) && apart(Ordering::Greater)
    };
    let mut found = Vec::new();
    for updates in updates.into_group_map_by(|&(_, update)| program[update].array).into_values() {
        let is_shared = |one: &&_| meet(one, one) || updates.iter().any(|other| meet(one, other));
        found.extend(updates.iter().filter(is_shared).map(|&(_, update)| update));
    }
    found
}
