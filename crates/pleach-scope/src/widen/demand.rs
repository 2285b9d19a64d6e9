//! The graph along which widening spreads: from each equation to those that must have run for it.

use crate::dataflow::unserved;
use crate::relation::{Touch, without_axes};
use crate::{AccessId, Action, Level, Program, Scope, Source, Subscript};
use itertools::Itertools;
use petgraph::graph::{DiGraph, NodeIndex};
use pleach_kernel::{Axis, Role};
use pleach_space::{Conjunction, Constraint, Extent, Set};
use rustc_hash::FxHashMap;

/// What one equation needs of another.
pub(super) enum Demand {
    /// A scalar, at the same indices.
    Scalar,
    /// The test of a `while` around it, at the same outer indices and on every trip.
    Test,
    /// Elements of an `auto` temp.
    Elements {
        /// What puts the write before the read.
        level: Level,
        /// The reading instances (`Symbol::Index`), each with a writing one (`Symbol::Peer`) that it can see.
        pairs: Set,
    },
}

/// A node for each equation, in source order.
pub(super) type Demands = DiGraph<(), Demand>;

/// The demands on scalars and tests. Each of those gets the widened `loops` of its users.
pub(super) fn on_scalars(program: &Program, loops: &mut [Vec<usize>]) -> Demands {
    let (mut demands, mut scalars, mut tests) = (Demands::new(), FxHashMap::default(), FxHashMap::default());
    for equation in &program.equations {
        let node = demands.add_node(());
        match (&equation.action, equation.accesses.last(), equation.space.intervals.last()) {
            (Action::Test(_), _, Some(trips)) => _ = tests.insert(trips.stamp, node),
            (_, Some(target), _) if program.is_scalar(target.array) && target.mode.writes() => {
                scalars.insert(target.array, node);
            }
            _ => {}
        }
    }
    for (at, equation) in program.equations.iter().enumerate().rev() {
        let used = equation.accesses.iter().filter_map(|access| Some((*scalars.get(&access.array)?, Demand::Scalar)));
        let whiles = equation.space.intervals.iter().filter(|interval| interval.extent == Extent::While);
        for (node, demand) in used.chain(whiles.map(|trips| (tests[&trips.stamp], Demand::Test))) {
            let depth = program.equations[node.index()].depth();
            let shared = loops[at].iter().copied().filter(|&widened| widened < depth).collect_vec();
            if node.index() != at && !shared.is_empty() {
                loops[node.index()] = loops[node.index()].iter().copied().merge(shared).dedup().collect();
                demands.add_edge(NodeIndex::new(at), node, demand);
            }
        }
    }
    demands
}

/// Adds the demands of each read of an `auto` temp on the writes that it can see. Returns, for each widened equation,
/// the instances that would read an element of a `temp` or an `out` array that nothing can have written.
pub(super) fn add_on_writers(program: &Program, loops: &[Vec<usize>], demands: &mut Demands) -> Vec<Set> {
    let (scope, mut unfed) = (Scope::new(program), vec![Set::empty(); loops.len()]);
    let accesses = program.equation_ids().flat_map(|equation| program.accesses(equation));
    for (read, access) in accesses.filter(|(_, access)| access.mode.reads() && !program.is_scalar(access.array)) {
        let (array, at) = (&program[access.array], read.equation.index());
        if array.axes.contains(&Axis::Auto) {
            for (write, level, pairs) in visible(&scope, read, loops) {
                let pairs = pairs.intersect(&same_column(program, read, write).into());
                demands.add_edge(
                    NodeIndex::new(at),
                    NodeIndex::new(write.equation.index()),
                    Demand::Elements { level, pairs },
                );
            }
        }
        if matches!(array.role, Role::Temp | Role::Out) && !loops[at].is_empty() {
            let sources = scope.sources(read);
            let without = |open: Set, source: &Source| {
                if open.pieces().is_empty() { open } else { unserved(&open, source.pairs.clone()).unwrap_or(open) }
            };
            unfed[at] = unfed[at].union(&sources.writes.iter().fold(sources.initial.clone(), without));
        }
    }
    unfed
}

/// The writes that are widened for a read. A `forall` statement is never widened for its own reads at other points, so
/// where it would be, it hides nothing.
fn visible(scope: &Scope, read: AccessId, loops: &[Vec<usize>]) -> Vec<(AccessId, Level, Set)> {
    let (program, sources) = (scope.program(), scope.sources(read));
    let is_own =
        |write: AccessId, level| matches!(level, Level::Carried(d) if loops[write.equation.index()].contains(&d));
    if !sources.writes.iter().any(|source| is_own(source.write, source.level)) {
        return sources.writes.iter().map(|source| (source.write, source.level, source.pairs.clone())).collect();
    }
    let feeding = |(write, level)| {
        let pairs =
            program.footprint(read).and_then(|wanted| program.feeding(write, level, read, &wanted, Touch::Maybe));
        let anywhere = |_| program[write.equation].domain.substitute(&crate::swap_instances);
        (write, level, pairs.and_then(without_axes).unwrap_or_else(anywhere))
    };
    scope.earlier_writes(read).filter(|&(write, level)| !is_own(write, level)).map(feeding).collect()
}

/// Says that both accesses agree along the `auto` axes, which keeps a need finite even where the solver gave up.
fn same_column(program: &Program, read: AccessId, write: AccessId) -> Conjunction {
    let (read, write) = (&program[read], &program[write]);
    let axes = program[read.array].axes.iter().zip(read.subscripts.iter().zip(&write.subscripts));
    axes.filter_map(|along| match along {
        (Axis::Auto, (Subscript::Affine(read), Subscript::Affine(write))) => {
            Some(Constraint::equal(read, write.substitute(&crate::swap_instances)))
        }
        _ => None,
    })
    .collect()
}
