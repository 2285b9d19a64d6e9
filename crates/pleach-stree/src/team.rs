//! Teams and their barriers: one parallel region around as much as possible, with only the waits that dependences need.
//!
//! ```text
//! team { for t { threads { update u }; barrier; single { inject into u }; threads { sample u }; barrier } }
//! ```
//!
//! Sampling reads a level that injection does not write, so no barrier parts the two. Barriers are placed as late as
//! possible, which needs the fewest (O'Boyle and Stöhr, "Compile time barrier synchronization minimization", 2002).

use crate::{Kind, Node, ScheduleTree, Sync, Team};
use itertools::Itertools;
use pleach_scope::{Action, EquationId, Meeting, Program, Scope};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Ordering;

impl ScheduleTree {
    /// Puts each loop that is mapped to threads under a team, and places the barriers. `worth` is given the nodes of
    /// each team, and says when starting it pays.
    pub fn form_teams(&mut self, scope: &Scope, worth: &impl Fn(&[Node]) -> Team) {
        enclose(scope, &mut self.root, 0, worth);
    }
}

fn has_threads(node: &Node) -> bool {
    node.descendants().any(Node::is_threaded)
}

/// `depth` counts the source loops around `node`, all of whose indices are equal within one run of it.
fn enclose(scope: &Scope, node: &mut Node, depth: usize, worth: &impl Fn(&[Node]) -> Team) {
    let depth = depth + usize::from(node.iteration().is_some_and(|it| it.source_depth() == Some(depth)));
    let runs =
        std::mem::take(&mut node.children).into_iter().chunk_by(|child| fits_team(scope.program(), child, depth));
    for (fits, run) in &runs {
        let mut run = run.collect_vec();
        match run.iter().positions(has_threads).minmax().into_option() {
            Some((first, last)) if fits => {
                let members = run.drain(first..=last).collect_vec();
                let team = Kind::Team(worth(&members));
                run.insert(first, Node::new(team, synchronize(scope, members, depth, None)));
            }
            _ => {
                run.iter_mut().filter(|child| has_threads(child)).for_each(|child| enclose(scope, child, depth, worth))
            }
        }
        node.children.extend(run);
    }
}

/// Whether all threads can run `node` together: it has no sync of the caller's, and whatever stands above its threaded
/// loops is decided by sizes alone.
fn fits_team(program: &Program, node: &Node, depth: usize) -> bool {
    let children_fit = |depth| node.children.iter().all(|child| fits_team(program, child, depth));
    let stays_outside = |node: &Node| match &node.kind {
        Kind::Sync(Sync::Barrier | Sync::Opaque(_)) | Kind::Team(_) => true,
        Kind::Expressions(leaves) => leaves.iter().any(|leaf| program[leaf.equation].is_sync()),
        _ => false,
    };
    // The test of a `while` leaves its loop, which must therefore be in the team as a whole.
    let leaves_loop =
        node.equations().any(|id| matches!(program[id].action, Action::Test(_)) && program[id].depth() <= depth);
    match &node.kind {
        _ if node.is_threaded() || !has_threads(node) => !leaves_loop && !node.descendants().any(stays_outside),
        Kind::Iteration(it) => it.dynamic.is_none() && it.source_depth() == Some(depth) && children_fit(depth + 1),
        // Outside all loops a team of its own costs little, and can be worthwhile or not by itself.
        Kind::Conditional(guard) => depth > 0 && program.exprs.is_pure(guard.condition) && children_fit(depth),
        _ => false,
    }
}

/// Places barriers in a sequence that all threads run, and in those under it. `repeats` is how an earlier trip's index
/// compares with a later one's, if the sequence is the body of the loop at `depth - 1`.
fn synchronize(scope: &Scope, nodes: Vec<Node>, depth: usize, repeats: Option<Ordering>) -> Vec<Node> {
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
            let children = std::mem::take(&mut node.children);
            node.children = synchronize(scope, children, depth + usize::from(inner.is_some()), inner);
        }
        items.push(node);
    }

    let count = items.len();
    let gaps = fewest_gaps(&needs(scope, &items, depth, repeats), count);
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

/// Where an equation stands in a sequence.
#[derive(Clone, Copy, Default)]
struct Place {
    item: usize,
    single: bool,
    /// Whether a barrier of its own item surely comes before it.
    opened: bool,
    /// Whether one surely comes after it.
    closed: bool,
}

fn note(node: &Node, place: Place, places: &mut FxHashMap<EquationId, Place>) {
    if let Kind::Expressions(leaves) = &node.kind {
        places.extend(leaves.iter().map(|leaf| (leaf.equation, place)));
    }
    let barriers = node.children.iter().positions(|child| matches!(child.kind, Kind::Sync(Sync::Barrier)));
    let (first, last) = barriers.minmax().into_option().unwrap_or((usize::MAX, 0));
    let single = place.single || matches!(node.kind, Kind::Single);
    for (position, child) in node.children.iter().enumerate() {
        let (opened, closed) = (place.opened || first <= position, place.closed || position < last);
        note(child, Place { single, opened, closed, ..place }, places);
    }
}

/// The pairs of items that a barrier must part. An item of the next trip counts on from the last of this one.
fn needs(scope: &Scope, items: &[Node], depth: usize, repeats: Option<Ordering>) -> Vec<(usize, usize)> {
    let mut places = FxHashMap::default();
    items.iter().enumerate().for_each(|(item, node)| note(node, Place { item, ..Place::default() }, &mut places));

    let mut private = FxHashSet::default();
    for node in items.iter().flat_map(Node::descendants) {
        if let Kind::Allocation(buffers) = &node.kind {
            let accesses = node.equations().flat_map(|id| scope.program().accesses(id));
            let is_own = |array| buffers.iter().any(|buffer| buffer.array == array);
            private.extend(accesses.filter(|(_, access)| is_own(access.array)).map(|(id, _)| id));
        }
    }
    let is_shared = |(a, b)| !private.contains(&a) && !private.contains(&b);

    let mut needs = FxHashSet::default();
    for (&a, from) in places.iter().filter(|(_, from)| !from.closed) {
        for b in scope.neighbours(a) {
            let Some(to) = places.get(&b).filter(|to| !(to.opened || to.single && from.single)) else { continue };
            let meet = |depth, next| scope.conflicts(a, b, Meeting { depth, next }).any(is_shared);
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
