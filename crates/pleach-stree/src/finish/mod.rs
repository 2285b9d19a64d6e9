//! Finishing: what follows from the shape of a bare tree, whichever rewrites gave it that shape.
//!
//! None of it is trusted. The checker sees the finished tree.

mod consume;
mod masks;
mod meet;
mod reductions;
mod scalars;
mod team;
mod unused;

pub use meet::Pairs;

use crate::placement::invert;
use crate::{Iteration, Kind, Leaf, Node, ScheduleTree, Sync};
use pleach_expr::{Affine, Symbol};
use pleach_scope::{Program, Scope};

impl ScheduleTree {
    /// With `reassociate`, float updates may commute.
    pub(crate) fn finish(mut self, scope: &Scope, reassociate: bool) -> Self {
        self.root.edit(&mut add_wait);
        self.drop_unused_storage(scope.program());
        self.place_masks(scope.program());
        self.place_scalars(scope.program());
        self.place_consumers(scope.program());
        self.declare_reductions(scope, reassociate);
        self.form_teams(scope);
        self
    }
}

/// Makes the loop under the tasks of a pipeline its loop of stages.
fn add_wait(node: &mut Node) {
    if node.iteration().is_some_and(Iteration::is_pipelined)
        && let [stages] = &mut node.children[..]
        && stages.iteration().is_some_and(|iteration| !iteration.is_pipelined())
    {
        stages.interpose(Kind::Sync(Sync::Neighbours));
    }
}

/// A leaf, with its value in each loop around it.
type Site<'a> = (&'a Leaf, Vec<Affine>);

/// The leaves under a node that stands in the loops `around`.
fn sites<'a>(around: &[Iteration], node: &'a Node) -> Vec<Site<'a>> {
    let whole = |(leaf, below): Site<'a>| {
        (leaf, around.iter().map(|outer| outer.schedule[&leaf.equation].clone()).chain(below).collect())
    };
    node.schedules().into_iter().map(whole).collect()
}

/// The leading source indices of a site that the outer `depth` loops settle, in terms of those loops.
fn settled(program: &Program, (leaf, forms): &Site, depth: usize) -> Vec<Affine> {
    let is_inner = |symbol| matches!(symbol, Symbol::Loop(level) if level as usize >= depth);
    let indices = invert(forms, program[leaf.equation].depth()).unwrap_or_default();
    indices.into_iter().take_while(|index| !index.mentions(is_inner)).collect()
}

/// Has `visit` work under `node`, with the node among the loops `around` if it is a loop.
fn inside<T>(
    node: &mut Node,
    around: &mut Vec<Iteration>,
    visit: impl FnOnce(&mut Node, &mut Vec<Iteration>) -> T,
) -> T {
    let depth = around.len();
    around.extend(node.iteration().cloned());
    let result = visit(node, around);
    around.truncate(depth);
    result
}
