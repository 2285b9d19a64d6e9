//! The dependence graph over equations at one depth, condensed into the units that no loop fission can part.
//!
//! With the outer indices equal, an edge says that some instance of one equation must run before some instance of
//! another. Equations on a cycle have to stay in one loop (Allen and Kennedy, "Automatic translation of FORTRAN programs
//! to vector form", 1987); any order of the units that follows the edges is legal.

use itertools::Itertools;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use pleach_expr::Direction;
use pleach_scope::{Action, EquationId, Meeting, Scope};
use pleach_space::Extent;
use std::cmp::Ordering;

/// A strongly connected component of the graph.
#[derive(Debug, Default)]
pub(crate) struct Unit {
    /// In source order.
    pub equations: Vec<EquationId>,
    /// The units that must run after this one.
    pub successors: Vec<usize>,
    /// The units that must run before it.
    pub predecessors: Vec<usize>,
}

/// How the index of an earlier iteration compares with that of a later one.
pub(crate) fn earlier(direction: Direction) -> Ordering {
    0.cmp(&direction.sign())
}

/// The units of `equations`, which are in source order and share `depth` loops, ordered by their first equations.
pub(crate) fn units(scope: &Scope, equations: &[EquationId], depth: usize) -> Vec<Unit> {
    if let [_] = equations {
        return vec![Unit { equations: equations.to_vec(), ..Unit::default() }];
    }
    let position = |id| equations.binary_search(&id).expect("edges join the given equations") as u32;
    let mut graph = DiGraph::<(), ()>::new();
    for _ in equations {
        graph.add_node(());
    }
    let edges = data_edges(scope, equations, depth).into_iter().chain(control_edges(scope, equations, depth));
    graph.extend_with_edges(edges.map(|(a, b)| (position(a), position(b))));

    let mut components = kosaraju_scc(&graph);
    components.iter_mut().for_each(|component| component.sort());
    components.sort();
    let mut unit_of = vec![0; equations.len()];
    let mut units = Vec::new();
    for component in components {
        component.iter().for_each(|node| unit_of[node.index()] = units.len());
        units.push(Unit { equations: component.iter().map(|n| equations[n.index()]).collect(), ..Unit::default() });
    }
    let between = graph.raw_edges().iter().map(|edge| (unit_of[edge.source().index()], unit_of[edge.target().index()]));
    for (from, to) in between.filter(|(from, to)| from != to).sorted().dedup() {
        units[from].successors.push(to);
        units[to].predecessors.push(from);
    }
    units
}

fn data_edges(scope: &Scope, equations: &[EquationId], depth: usize) -> Vec<(EquationId, EquationId)> {
    let program = scope.program();
    let mut edges = Vec::new();
    for (a, b) in scope.rivals(equations).into_iter().filter(|(a, b)| a != b) {
        let meet = |depth, next| scope.conflicts(a, b, Meeting { depth, next });
        if meet(depth, None).next().is_none() {
            continue;
        }
        let shared = program[a].space.shared_depth(&program[b].space).max(depth);
        let carried = |order: fn(Ordering) -> Ordering| {
            let at = |level: usize| Some(order(earlier(program[a].space.intervals[level].direction)));
            (depth..shared).any(|level| meet(level, at(level)).next().is_some())
        };
        if meet(shared, None).next().is_some() || carried(|order| order) {
            edges.push((a, b));
        }
        // Parting a scalar from its users would turn it into an array.
        let shares_scalar = || meet(depth, None).any(|(access, _)| program.is_scalar(program[access].array));
        if shared > depth && (carried(Ordering::reverse) || shares_scalar()) {
            edges.push((b, a));
        }
    }
    edges
}

/// A `while` holds its body together behind its test, and nothing passes a sync or leaves its loops.
fn control_edges(scope: &Scope, equations: &[EquationId], depth: usize) -> Vec<(EquationId, EquationId)> {
    let program = scope.program();
    let mut edges = Vec::new();
    for &pivot in equations {
        let equation = &program[pivot];
        let is_test = matches!(equation.action, Action::Test(_));
        // What an exchange does not touch may leave its loop, as it must for the rest to be tiled.
        let is_round = program.transfer(equation).is_some_and(|transfer| transfer.round.is_some());
        if !is_test && (!equation.is_sync() || is_round) {
            continue;
        }
        debug_assert!(!is_test || equation.space.intervals.last().is_some_and(|last| last.extent == Extent::While));
        for &other in equations.iter().filter(|&&other| other != pivot) {
            let shared = equation.space.shared_depth(&program[other].space);
            if !is_test || shared == equation.depth() {
                let (first, second) = (pivot.min(other), pivot.max(other));
                edges.push((first, second));
                edges.extend((shared > depth).then_some((second, first)));
            }
        }
    }
    edges
}
