//! The first tree: each cluster reuses the longest prefix of nodes that it has in common with the cluster before it.
//!
//! At each level the nodes nest as Iteration, Conditional, Sync, Expressions. Two clusters with different guards or syncs
//! therefore share the loop above those, and nothing below.

use crate::{Buffer, Iteration, Kind, Leaf, Node, ScheduleTree, Sync};
use indexmap::IndexMap;
use pleach_cluster::Cluster;
use pleach_expr::{ArrayId, Node as Expr, Symbol};
use pleach_kernel::{Effect, Opaque, Role};
use pleach_scope::{Guard, Program};
use pleach_space::{Extent, Interval};

/// One node on the way from the root to a cluster's equations.
#[derive(Clone, Copy)]
enum Step<'a> {
    Loop(usize, &'a Interval),
    Guard(&'a Guard),
    Sync(&'a Opaque),
}

fn steps(cluster: &Cluster) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for depth in 0..=cluster.space.depth() {
        steps.extend(cluster.guards.iter().filter(|guard| guard.depth == depth).map(Step::Guard));
        steps.extend(cluster.syncs.iter().filter(|sync| sync.depth == depth).map(|sync| Step::Sync(&sync.call)));
        steps.extend(cluster.space.intervals.get(depth).map(|interval| Step::Loop(depth, interval)));
    }
    steps
}

impl ScheduleTree {
    /// The tree that runs `clusters` in order, on one thread.
    pub fn from_clusters(program: &Program, clusters: &[Cluster]) -> Self {
        let mut tree = Self::unfinished(program, clusters);
        tree.place_scalars(program);
        tree.place_consumers(program);
        tree
    }

    /// The same, with no storage for scalars yet.
    pub(crate) fn unfinished(program: &Program, clusters: &[Cluster]) -> Self {
        let temps = (0..program.arrays.len()).map(ArrayId::new);
        let temps = temps.filter(|&array| program[array].role == Role::Temp && !program.is_scalar(array));
        let temps = temps.map(|array| Buffer { zeroed: true, ..Buffer::whole(array) });
        let mut root = Node::new(Kind::Allocation(temps.collect()), Vec::new());
        let mut previous = Vec::new();
        for cluster in clusters {
            let steps = steps(cluster);
            let mut node = &mut root;
            let mut sharing = true;
            for (position, &step) in steps.iter().enumerate() {
                let open = previous.get(position).zip(node.children.last());
                sharing &= open.is_some_and(|(&before, open)| can_share(program, before, step, open));
                if !sharing {
                    node.children.push(Node::new(start(cluster, step), Vec::new()));
                }
                node = node.children.last_mut().expect("shared or just made");
                if let (Kind::Iteration(iteration), Step::Loop(depth, interval)) = (&mut node.kind, step) {
                    iteration.schedule.extend(cluster.equations.iter().map(|&id| (id, Symbol::index(depth).into())));
                    iteration.properties.merge(&cluster.properties[depth]);
                    let mut merged = interval.clone();
                    merged.add_sub_iterators(iteration.sub_iterators.drain(..));
                    iteration.sub_iterators = merged.sub_iterators;
                }
            }
            let leaves = cluster.equations.iter().map(|&id| Leaf {
                equation: id,
                domain: program[id].domain.clone(),
                part: None,
                atomic: false,
            });
            match node.children.last_mut() {
                Some(Node { kind: Kind::Expressions(open), .. }) => open.extend(leaves),
                _ => node.children.push(Node::new(Kind::Expressions(leaves.collect()), Vec::new())),
            }
            previous = steps;
        }
        name_apart(&mut root, &mut Vec::new());
        Self { root }
    }
}

fn start(cluster: &Cluster, step: Step) -> Kind {
    match step {
        Step::Guard(guard) => Kind::Conditional(guard.clone()),
        Step::Sync(call) => Kind::Sync(Sync::Opaque(call.clone())),
        Step::Loop(depth, interval) => Kind::Iteration(Iteration {
            dynamic: Some(interval.extent).filter(|extent| !matches!(extent, Extent::Affine { .. })),
            properties: cluster.properties[depth].clone(),
            ..Iteration::new(interval.name.clone(), IndexMap::new(), interval.direction)
        }),
    }
}

/// Whether the node `open`, which the previous cluster reached by `before`, can serve for `step` too.
fn can_share(program: &Program, before: Step, step: Step, open: &Node) -> bool {
    match (before, step, &open.kind) {
        (Step::Loop(_, a), Step::Loop(_, b), _) => a.stamp == b.stamp && a.is_compatible(b),
        (Step::Sync(a), Step::Sync(b), _) => a == b,
        (_, Step::Guard(b), Kind::Conditional(a)) => {
            let is_stale = |node: &Expr| matches!(*node, Expr::Load(array, _) if writes(program, open, array));
            a.id == b.id || a.is_like(b) && !program.exprs.any(a.condition, is_stale)
        }
        _ => false,
    }
}

fn writes(program: &Program, node: &Node, array: ArrayId) -> bool {
    let by_sync = |node: &Node| {
        matches!(&node.kind, Kind::Sync(Sync::Opaque(call))
            if call.regions.iter().any(|region| region.array == array && region.effect != Effect::Reads))
    };
    let mut accesses = node.equations().flat_map(|id| &program[id].accesses);
    accesses.any(|access| access.array == array && access.mode.writes()) || node.descendants().any(by_sync)
}

/// Renames the loops that have the name of one around them, as fusion can bring about.
pub(crate) fn name_apart(node: &mut Node, around: &mut Vec<String>) {
    let depth = around.len();
    if let Some(iteration) = node.iteration_mut() {
        iteration.name = fresh_name(&iteration.name, |name| around.iter().any(|outer| outer == name));
        around.push(iteration.name.clone());
    }
    node.children.iter_mut().for_each(|child| name_apart(child, around));
    around.truncate(depth);
}

/// The first of `stem`, `stem2`, `stem3`, … that is not taken.
pub fn fresh_name(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut names = std::iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}{number}")));
    names.find(|name| !is_taken(name)).expect("names abound")
}
