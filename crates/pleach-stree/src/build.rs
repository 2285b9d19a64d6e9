//! The first tree: each cluster reuses the longest prefix of nodes that it has in common with the cluster before it.
//!
//! At each level the nodes nest as Iteration, Conditional, Sync, Expressions. Two clusters with different guards or syncs
//! therefore share the loop above those, and nothing below.

use crate::{Buffer, Iteration, Kind, Leaf, Mapping, Node, ScheduleTree, Stored, Sync};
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
        let mut root = Node::new(Kind::Allocation(Vec::new()), Vec::new());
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
                atomic: false,
            });
            match node.children.last_mut() {
                Some(Node { kind: Kind::Expressions(open), .. }) => open.extend(leaves),
                _ => node.children.push(Node::new(Kind::Expressions(leaves.collect()), Vec::new())),
            }
            previous = steps;
        }
        allocate(program, &mut root);
        Self { root }
    }
}

fn start(cluster: &Cluster, step: Step) -> Kind {
    match step {
        Step::Guard(guard) => Kind::Conditional(guard.clone()),
        Step::Sync(call) => Kind::Sync(Sync::Opaque(call.clone())),
        Step::Loop(depth, interval) => Kind::Iteration(Iteration {
            name: interval.name.clone(),
            schedule: IndexMap::new(),
            direction: interval.direction,
            dynamic: Some(interval.extent).filter(|extent| !matches!(extent, Extent::Affine { .. })),
            sub_iterators: Vec::new(),
            properties: cluster.properties[depth].clone(),
            mapping: Mapping::Serial,
            packs: Vec::new(),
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

/// Puts the declared temps at the root, and each scalar in the innermost loop that holds all its uses.
fn allocate(program: &Program, root: &mut Node) {
    let mut unplaced = IndexMap::<ArrayId, usize>::new();
    for access in root.equations().flat_map(|id| &program[id].accesses).filter(|a| program.is_scalar(a.array)) {
        *unplaced.entry(access.array).or_default() += 1;
    }
    let outermost = place_scalars(program, root, 0, &unplaced);
    let temps = (0..program.arrays.len()).map(ArrayId::new);
    let temps = temps.filter(|&array| program[array].role == Role::Temp && !program.is_scalar(array));
    let temps = temps.map(|array| Buffer { zeroed: true, ..Buffer::whole(array) });
    let scalars = outermost.into_keys().map(Buffer::whole);
    root.kind = Kind::Allocation(temps.chain(scalars).collect());
}

/// Returns how often `node` uses each scalar that it leaves to a node above.
fn place_scalars(
    program: &Program,
    node: &mut Node,
    depth: usize,
    total: &IndexMap<ArrayId, usize>,
) -> IndexMap<ArrayId, usize> {
    let depth = depth + usize::from(node.iteration().is_some());
    let mut uses = IndexMap::new();
    if let Kind::Expressions(leaves) = &node.kind {
        let accesses = leaves.iter().flat_map(|leaf| &program[leaf.equation].accesses);
        accesses.filter(|a| total.contains_key(&a.array)).for_each(|a| *uses.entry(a.array).or_default() += 1);
    }
    for child in &mut node.children {
        for (array, count) in place_scalars(program, child, depth, total) {
            *uses.entry(array).or_default() += count;
        }
    }
    if node.iteration().is_some() {
        let here = uses.extract_if(.., |array, count| *count == total[array] && program[*array].axes.len() >= depth);
        let buffers: Vec<_> =
            here.map(|(array, _)| Buffer { axes: vec![Stored::Fixed; depth], ..Buffer::whole(array) }).collect();
        if !buffers.is_empty() {
            node.children = vec![Node::new(Kind::Allocation(buffers), std::mem::take(&mut node.children))];
        }
    }
    uses
}
