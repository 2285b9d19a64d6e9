//! Teams and their barriers: one parallel region around as much as possible, with only the waits that dependences need.
//!
//! ```text
//! team { for t { threads { update u }; barrier; single { inject into u }; threads { sample u }; barrier } }
//! ```
//!
//! Sampling reads a level that injection does not write, so no barrier parts the two. Barriers are placed as late as
//! possible, which needs the fewest (O'Boyle and Stöhr, "Compile time barrier synchronization minimization", 2002).

use super::meet::Pairs;
use super::{Site, inside, sites};
use crate::{Iteration, Kind, Mapping, Node, ScheduleTree, Sync, Team};
use itertools::Itertools;
use pleach_scope::{AccessId, Action, Cell, Program, Scope};
use pleach_space::Extent;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Ordering;

/// A leaf that shares cells with more leaves since the last barrier just waits, which is cheaper than the proofs.
const MOST_RIVALS: usize = 256;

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
    let gaps = fewest_gaps(scope, &items, around, repeats);
    let barrier = |children| Node::new(Kind::Sync(Sync::Barrier), children);
    let last = gaps.contains(&count).then(|| barrier(Vec::new()));
    let guarded = items
        .into_iter()
        .enumerate()
        .map(|(g, item)| if gaps.binary_search(&g).is_ok() { barrier(vec![item]) } else { item });
    guarded.chain(last).collect()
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

/// The leaves that have run since the last barrier.
struct Unfinished<'a> {
    scope: &'a Scope<'a>,
    /// The accesses to storage that is allocated inside the items.
    private: FxHashSet<AccessId>,
    /// By cell, and by whether they write it.
    leaves: FxHashMap<(Cell, bool), Vec<&'a (Site<'a>, Place)>>,
}

impl<'a> Unfinished<'a> {
    /// The cells that a leaf shares with other threads, and whether it writes each.
    fn cells(&self, (leaf, _): &Site) -> Vec<(Cell, bool)> {
        let shared = self
            .scope
            .program()
            .accesses(leaf.equation)
            .filter(|(id, access)| !self.scope.writes(access.array).is_empty() && !self.private.contains(id));
        let cells: FxHashSet<_> = shared.map(|(id, access)| (self.scope.cell(id), access.mode.writes())).collect();
        cells.into_iter().collect()
    }

    fn add(&mut self, placed: &'a (Site<'a>, Place)) {
        self.cells(&placed.0).into_iter().for_each(|cell| self.leaves.entry(cell).or_default().push(placed));
    }

    /// Whether a leaf must wait for one of them, where both agree in `depth` loops and the `next` compares so.
    fn holds_up(&self, (second, to): &(Site, Place), depth: usize, next: Option<Ordering>) -> bool {
        let rivals = self.cells(second).into_iter().flat_map(|(cell, writes)| [(cell, true), (cell, !writes)]).dedup();
        let firsts =
            rivals.filter_map(|cell| self.leaves.get(&cell)).flatten().filter(|it| !(to.single && it.1.single));
        let firsts = firsts.copied().take(MOST_RIVALS + 1).collect_vec();
        let meets = |(first, _): &(Site, Place)| {
            let pairs = Pairs { first, second, depth, next };
            let mut conflicts = self.scope.conflicts(first.0.equation, second.0.equation, pairs.meeting().0);
            let is_shared = |access| !self.private.contains(&access);
            conflicts.any(|(a, b)| is_shared(a) && is_shared(b) && pairs.may_overlap(self.scope, a, b))
        };
        !to.opened && (firsts.len() > MOST_RIVALS || firsts.into_iter().any(meets))
    }
}

/// Where the barriers go, in ascending order. Gap `g` lies before item `g`, and one more after the last.
fn fewest_gaps(scope: &Scope, items: &[Node], around: &[Iteration], repeats: Option<Ordering>) -> Vec<usize> {
    if items.len() == 1 && repeats.is_none() {
        return Vec::new();
    }
    let (mut places, depth) = (Vec::new(), around.len());
    items.iter().enumerate().for_each(|(item, node)| note(node, Place { item, ..Place::default() }, &mut places));
    let placed = items.iter().flat_map(|item| sites(around, item)).zip(places).collect_vec();
    let mut unfinished = Unfinished { scope, private: private_accesses(scope, items), leaves: FxHashMap::default() };
    let mut gaps = Vec::new();
    for item in placed.chunk_by(|a, b| a.1.item == b.1.item) {
        if !unfinished.leaves.is_empty() && item.iter().any(|leaf| unfinished.holds_up(leaf, depth, None)) {
            gaps.push(item[0].1.item);
            unfinished.leaves = FxHashMap::default();
        }
        item.iter().filter(|leaf| !leaf.1.closed).for_each(|leaf| unfinished.add(leaf));
    }
    let mut next_trip = placed.iter().take_while(|leaf| gaps.first().is_none_or(|&gap| leaf.1.item < gap));
    if repeats.is_some() && next_trip.any(|leaf| unfinished.holds_up(leaf, depth - 1, repeats)) {
        gaps.push(items.len());
    }
    gaps
}

fn private_accesses(scope: &Scope, items: &[Node]) -> FxHashSet<AccessId> {
    let mut private = FxHashSet::default();
    for node in items.iter().flat_map(Node::descendants) {
        if let Kind::Allocation(buffers) = &node.kind {
            let accesses = node.equations().flat_map(|id| scope.program().accesses(id));
            let is_own = |array| buffers.iter().any(|buffer| buffer.array == array);
            private.extend(accesses.filter(|(_, access)| is_own(access.array)).map(|(id, _)| id));
        }
    }
    private
}
