//! Teams and their barriers: one parallel region around as much as possible, with only the waits that dependences need.
//!
//! ```text
//! team { for t { threads { update u }; barrier; single { inject into u }; threads { sample u }; barrier } }
//! ```
//!
//! Sampling reads a level that injection does not write, so no barrier parts the two. Barriers are placed as late as
//! possible, which needs the fewest (O'Boyle and Stöhr, "Compile time barrier synchronization minimization", 2002).

use super::meet::Pairs;
use super::{inside, sites};
use crate::{Iteration, Kind, Mapping, Node, ScheduleTree, Sync, Team};
use itertools::Itertools;
use pleach_scope::{Action, Program, Scope};
use pleach_space::Extent;
use rustc_hash::FxHashSet;
use std::cmp::Ordering;

impl ScheduleTree {
    /// Puts each loop that is mapped to threads under a team, and places the barriers.
    pub(super) fn form_teams(&mut self, scope: &Scope) {
        enclose(scope, &mut self.root, &mut Vec::new());
    }
}

fn has_threads(node: &Node) -> bool {
    node.descendants().any(Node::is_threaded)
}

/// Forms the teams under `node`, which is the last of the loops `around` if it is one.
fn enclose(scope: &Scope, node: &mut Node, around: &mut Vec<Iteration>) {
    let in_loop = !around.is_empty();
    let runs = std::mem::take(&mut node.children).into_iter().chunk_by(|it| fits_team(scope.program(), it, in_loop));
    for (fits, run) in &runs {
        let mut run = run.collect_vec();
        match run.iter().positions(has_threads).minmax().into_option() {
            Some((first, last)) if fits => {
                let members = synchronize(scope, run.drain(first..=last).collect(), around, None);
                run.insert(first, Node::new(Kind::Team(Team::default()), members));
            }
            _ => {
                for child in run.iter_mut().filter(|child| has_threads(child)) {
                    inside(child, around, |child, around| enclose(scope, child, around));
                }
            }
        }
        node.children.extend(run);
    }
}

/// Whether all threads can run `node` together: it has no `consume` or sync of the caller's, and whatever stands above its threaded
/// loops is decided by sizes alone.
fn fits_team(program: &Program, node: &Node, in_loop: bool) -> bool {
    let children_fit = || node.children.iter().all(|child| fits_team(program, child, true));
    let stays_outside = |node: &Node| match &node.kind {
        Kind::Sync(Sync::Barrier | Sync::Opaque(_)) | Kind::Team(_) | Kind::Consume(_) => true,
        Kind::Expressions(leaves) => leaves.iter().any(|leaf| program[leaf.equation].is_sync()),
        _ => false,
    };
    match &node.kind {
        _ if node.is_threaded() || !has_threads(node) => {
            !leaves_loop(program, node) && !node.descendants().any(stays_outside)
        }
        Kind::Iteration(it) => it.dynamic.is_none() && it.mapping == Mapping::Serial && children_fit(),
        // Outside all loops a team of its own costs little, and can be worthwhile or not by itself.
        Kind::Conditional(guard) => in_loop && program.exprs.is_pure(guard.condition) && children_fit(),
        _ => false,
    }
}

/// Whether a node holds the test of a `while` that stands above it. That loop must be in a team as a whole.
fn leaves_loop(program: &Program, node: &Node) -> bool {
    match &node.kind {
        Kind::Expressions(_) => node.equations().any(|id| matches!(program[id].action, Action::Test(_))),
        Kind::Iteration(Iteration { dynamic: Some(Extent::While), .. }) => false,
        _ => node.children.iter().any(|child| leaves_loop(program, child)),
    }
}

/// Places barriers in a sequence that all threads run, and in those under it. `repeats` is how an earlier trip's value
/// compares with a later one's, if the sequence is the body of the last loop `around`.
fn synchronize(scope: &Scope, nodes: Vec<Node>, around: &mut Vec<Iteration>, repeats: Option<Ordering>) -> Vec<Node> {
    let mut items: Vec<Node> = Vec::new();
    for mut node in nodes {
        if !has_threads(&node) {
            match items.last_mut() {
                Some(Node { kind: Kind::Single, children }) => children.push(node),
                _ => items.push(Node::new(Kind::Single, vec![node])),
            }
            continue;
        }
        if !node.is_threaded() {
            let inner = node.iteration().map(|iteration| 0.cmp(&iteration.direction.sign()));
            inside(&mut node, around, |node, around| {
                node.children = synchronize(scope, std::mem::take(&mut node.children), around, inner);
            });
        }
        items.push(node);
    }

    let count = items.len();
    let gaps = fewest_gaps(&needs(scope, &items, around, repeats), count);
    let barrier = |children| Node::new(Kind::Sync(Sync::Barrier), children);
    let last = gaps.contains(&count).then(|| barrier(Vec::new()));
    let guarded =
        items.into_iter().enumerate().map(|(g, item)| if gaps.contains(&g) { barrier(vec![item]) } else { item });
    guarded.chain(last).collect()
}

/// Gaps that part each pair. Gap `g` lies before item `g`, and gap `count` after the last.
fn fewest_gaps(needs: &[(usize, usize)], count: usize) -> Vec<usize> {
    let parts = |gaps: &[usize], &(from, to): &(usize, usize)| {
        gaps.iter().flat_map(|&gap| [gap, gap + count]).any(|gap| from < gap && gap <= to)
    };
    let mut gaps = Vec::new();
    for need in needs.iter().sorted_by_key(|(_, to)| to) {
        if !parts(&gaps, need) {
            gaps.push(need.1.min(count));
        }
    }
    gaps
}

/// Where a leaf stands in a sequence.
#[derive(Clone, Copy, Default)]
struct Place {
    item: usize,
    single: bool,
    /// Whether a barrier of its own item surely comes before it.
    opened: bool,
    /// Whether one surely comes after it.
    closed: bool,
}

/// Adds the place of each leaf under `node`, in order.
fn note(node: &Node, place: Place, places: &mut Vec<Place>) {
    let start = places.len();
    if let Kind::Expressions(leaves) = &node.kind {
        places.extend(leaves.iter().map(|_| place));
    }
    let barriers = node.children.iter().positions(|child| matches!(child.kind, Kind::Sync(Sync::Barrier)));
    let (first, last) = barriers.minmax().into_option().unwrap_or((usize::MAX, 0));
    let single = place.single || matches!(node.kind, Kind::Single);
    for (position, child) in node.children.iter().enumerate() {
        let (opened, closed) = (place.opened || first <= position, place.closed || position < last);
        note(child, Place { single, opened, closed, ..place }, places);
    }
    // A packed read is made when its loop starts.
    if node.iteration().is_some_and(|iteration| !iteration.packs.is_empty()) {
        places[start..].iter_mut().for_each(|below| below.opened = place.opened);
    }
}

/// The pairs of items that a barrier must part. An item of the next trip counts on from the last of this one.
fn needs(scope: &Scope, items: &[Node], around: &[Iteration], repeats: Option<Ordering>) -> Vec<(usize, usize)> {
    let (mut places, depth) = (Vec::new(), around.len());
    items.iter().enumerate().for_each(|(item, node)| note(node, Place { item, ..Place::default() }, &mut places));
    let placed = items.iter().flat_map(|item| sites(around, item)).zip(places).collect_vec();
    let by_equation = placed.iter().into_group_map_by(|((leaf, _), _)| leaf.equation);

    let mut private = FxHashSet::default();
    for node in items.iter().flat_map(Node::descendants) {
        if let Kind::Allocation(buffers) = &node.kind {
            let accesses = node.equations().flat_map(|id| scope.program().accesses(id));
            let is_own = |array| buffers.iter().any(|buffer| buffer.array == array);
            private.extend(accesses.filter(|(_, access)| is_own(access.array)).map(|(id, _)| id));
        }
    }

    let mut needs = FxHashSet::default();
    for (first, from) in placed.iter().filter(|(_, from)| !from.closed) {
        let neighbours = scope.neighbours(first.0.equation).into_iter().filter_map(|id| by_equation.get(&id)).flatten();
        for (second, to) in neighbours.filter(|(_, to)| !(to.opened || to.single && from.single)) {
            let meet = |depth, next| {
                let pairs = Pairs { first, second, depth, next };
                let mut conflicts = scope.conflicts(first.0.equation, second.0.equation, pairs.meeting().0);
                conflicts.any(|(a, b)| !private.contains(&a) && !private.contains(&b) && pairs.may_overlap(scope, a, b))
            };
            let (now, next_trip) = ((from.item, to.item), (from.item, to.item + items.len()));
            if from.item < to.item && (needs.contains(&now) || meet(depth, None)) {
                needs.insert(now);
            } else if repeats.is_some() && !needs.contains(&next_trip) && meet(depth - 1, repeats) {
                needs.insert(next_trip);
            }
        }
    }
    needs.into_iter().sorted().collect()
}
