//! Clusterization: from the outermost depth inward, distribute loops as far as dependences allow, then fuse them again
//! wherever that is legal and costs no parallelism.
//!
//! ```text
//! forall x { a[x] = u[x]; c[x] = a[x+1]; b[x] = 2*u[x] }     =>     for x { a; b }   for x { c }
//! ```
//!
//! `b` moves up to join `a`, and `c` gets a loop of its own because it reads what `a` writes one point later. This is
//! greedy typed fusion (Kennedy and McKinley, "Typed fusion with applications to parallel and sequential code
//! generation", 1993). No equation's domain changes.

use crate::graph::{Unit, earlier, units};
use crate::{Cluster, Properties};
use itertools::Itertools;
use pleach_expr::{ExprId, Node, Symbol};
use pleach_kernel::Role;
use pleach_scope::{EquationId, Guard, Meeting, Program, Scope};
use pleach_space::{Extent, Interval, IterationSpace, Stamp};
use std::cmp::Ordering;
use std::collections::BTreeSet;

/// Fusion stops at this many equations in a loop: past it the C compiler slows down and registers run out.
const MOST_FUSED: usize = 48;

/// A run of equations is rearranged as a whole only if each has at most about this many others to be compared with.
const MOST_RIVALS: usize = 128;

/// What clusterization may do beyond keeping the source's loops.
#[derive(Clone, Copy, Debug)]
pub struct Freedom {
    /// Distribute, reorder and fuse loops.
    pub reorder: bool,
    /// Take float sums and the like as reductions.
    pub reassociate: bool,
    /// Count on private copies of temps.
    pub privatize: bool,
}

impl Default for Freedom {
    fn default() -> Self {
        Self { reorder: true, reassociate: true, privatize: true }
    }
}

/// Groups a program's equations into clusters, in the order in which they are to run.
pub fn clusterize(scope: &Scope, freedom: Freedom) -> Vec<Cluster> {
    let program = scope.program();
    let mut state = Clusterizer { scope, program, freedom, stamps: 0, clusters: Vec::new() };
    state.arrange(&program.equation_ids().collect_vec(), &Nest::default());
    state.clusters
}

/// The loops and guards that are settled around some equations.
#[derive(Clone, Default)]
struct Nest {
    loops: Vec<(Stamp, Properties)>,
    guards: Vec<Guard>,
}

/// Equations that are to share the guards and the loop, if any, at one depth.
struct Group {
    equations: Vec<EquationId>,
    guards: Vec<Guard>,
    /// None where the equations have no more loops.
    properties: Option<Properties>,
    spreads: bool,
}

struct Clusterizer<'a> {
    scope: &'a Scope<'a>,
    program: &'a Program,
    freedom: Freedom,
    stamps: usize,
    clusters: Vec<Cluster>,
}

impl Clusterizer<'_> {
    fn arrange(&mut self, equations: &[EquationId], nest: &Nest) {
        let groups =
            if self.freedom.reorder { self.regroup(equations, nest) } else { self.as_written(equations, nest) };
        for Group { mut equations, guards, properties, .. } in groups {
            let mut inner = nest.clone();
            inner.guards.extend(guards);
            match properties {
                Some(properties) => {
                    inner.loops.push((Stamp::new(self.stamps), properties));
                    self.stamps += 1;
                    equations.sort();
                    self.arrange(&equations, &inner);
                }
                None => self.emit(equations, inner),
            }
        }
    }

    fn emit(&mut self, equations: Vec<EquationId>, nest: Nest) {
        let (stamps, properties): (Vec<_>, _) = nest.loops.into_iter().unzip();
        let spaces = equations.iter().map(|&id| self.program[id].space.clone());
        let united = spaces.reduce(|a, b| a.union(&b).unwrap_or(a)).expect("a group is not empty");
        let intervals = united.intervals.into_iter().zip(stamps).map(|(old, stamp)| Interval { stamp, ..old });
        let space = IterationSpace { intervals: intervals.collect() };
        self.clusters.push(Cluster { equations, space, guards: nest.guards, syncs: Vec::new(), properties });
    }

    fn as_written(&self, equations: &[EquationId], nest: &Nest) -> Vec<Group> {
        let depth = nest.loops.len();
        let place = |&id: &EquationId| match self.program[id].space.intervals.get(depth) {
            Some(interval) => Ok(interval.stamp),
            None => Err(self.program[id].guards.iter().map(|guard| guard.id).collect_vec()),
        };
        equations.chunk_by(|a, b| place(a) == place(b)).map(|run| self.group(run.to_vec(), nest)).collect()
    }

    /// Distributes and fuses. A run with too many dependences is first cut in two between the source's loops, whose order
    /// is always legal. One such loop stays whole.
    fn regroup(&self, equations: &[EquationId], nest: &Nest) -> Vec<Group> {
        if equations.len() <= MOST_FUSED || self.scope.count_rivals(equations) <= MOST_RIVALS * equations.len() {
            return self.fuse(equations, nest);
        }
        let is_gap = |&at: &usize| self.program.shared_loops(equations[at - 1], equations[at]) <= nest.loops.len();
        let middle = (equations.len() / 2).next_multiple_of(MOST_FUSED);
        match (1..equations.len()).filter(is_gap).min_by_key(|at| at.abs_diff(middle)) {
            Some(at) => [&equations[..at], &equations[at..]].iter().flat_map(|half| self.regroup(half, nest)).collect(),
            None => self.as_written(equations, nest),
        }
    }

    /// Orders the units along their dependences, taking next one that joins the last group, or else the earliest.
    fn fuse(&self, equations: &[EquationId], nest: &Nest) -> Vec<Group> {
        let depth = nest.loops.len();
        let units: Vec<Unit> = units(self.scope, equations, depth);
        let mut alone = units.iter().map(|unit| Some(self.group(unit.equations.clone(), nest))).collect_vec();
        let mut waiting = units.iter().map(|unit| unit.predecessors.len()).collect_vec();
        let mut ready: BTreeSet<usize> = waiting.iter().positions(|&count| count == 0).collect();
        let mut groups: Vec<Group> = Vec::new();
        while let Some(&earliest) = ready.first() {
            let joins = |&unit: &usize| match (groups.last(), &alone[unit], &alone[earliest]) {
                (Some(last), Some(next), Some(waiting)) => {
                    // A unit does not jump the queue to share an outer loop if by waiting it can share them all.
                    let gains_by_waiting = || {
                        self.must_part_inside(last, next, depth)
                            && self.can_join(waiting, next, depth)
                            && !self.must_part_inside(waiting, next, depth)
                    };
                    self.can_join(last, next, depth) && (unit == earliest || !gains_by_waiting())
                }
                _ => false,
            };
            let joining = ready.iter().take(MOST_FUSED).copied().find(joins);
            let unit = joining.unwrap_or(earliest);
            let next = alone[unit].take().expect("a unit is ready once");
            match groups.last_mut().filter(|_| joining.is_some()) {
                Some(last) => {
                    last.equations.extend(next.equations);
                    last.properties = self.joint_properties(last, next.properties, depth);
                }
                None => groups.push(next),
            }
            ready.remove(&unit);
            for &successor in &units[unit].successors {
                waiting[successor] -= 1;
                ready.extend((waiting[successor] == 0).then_some(successor));
            }
        }
        groups
    }

    /// Groups that spread were joined because nothing is carried between them. Between others anything may be.
    fn joint_properties(&self, joined: &Group, added: Option<Properties>, depth: usize) -> Option<Properties> {
        let (mut properties, added) = joined.properties.clone().zip(added)?;
        properties.merge(&added);
        if !joined.spreads && properties != Properties::sequential() {
            let equations = joined.equations.iter().copied().sorted().collect_vec();
            properties = Properties::of(self.scope, &equations, depth, self.freedom);
        }
        Some(properties)
    }

    /// A group of equations that share a loop in the source, or have none left.
    fn group(&self, equations: Vec<EquationId>, nest: &Nest) -> Group {
        let (depth, first) = (nest.loops.len(), &self.program[equations[0]]);
        let is_due = |guard: &&Guard| {
            let common = |&id: &EquationId| self.program[id].guards.iter().any(|other| other.id == guard.id);
            !nest.guards.iter().any(|placed| self.same_guard(placed, guard))
                && (guard.depth <= depth || self.freedom.reorder && self.is_fixed_at(guard.condition, depth))
                && equations.iter().all(common)
        };
        let guards = first.guards.iter().filter(is_due).map(|guard| Guard { depth, ..guard.clone() }).collect();
        let properties = (depth < first.depth()).then(|| Properties::of(self.scope, &equations, depth, self.freedom));
        let spreads = properties.as_ref().is_some_and(|properties| properties.can_spread(self.program, depth));
        Group { equations, guards, properties, spreads }
    }

    /// Whether the outer `depth` indices settle a condition, so that it can be tested outside the other loops.
    fn is_fixed_at(&self, condition: ExprId, depth: usize) -> bool {
        let inner_index = |node: &Node| matches!(node, Node::Var(Symbol::Index(d)) if *d as usize >= depth);
        self.program.exprs.is_pure(condition) && !self.program.exprs.any(condition, inner_index)
    }

    fn same_guard(&self, a: &Guard, b: &Guard) -> bool {
        a.id == b.id || a.is_like(b) && self.program.exprs.is_pure(a.condition)
    }

    fn can_join(&self, group: &Group, next: &Group, depth: usize) -> bool {
        if group.guards.len() != next.guards.len()
            || !group.guards.iter().zip(&next.guards).all(|(a, b)| self.same_guard(a, b))
        {
            return false;
        }
        match (&group.properties, &next.properties) {
            (None, None) => true,
            (Some(_), Some(_)) => {
                group.spreads == next.spreads
                    && self.is_worth_fusing(group, next, depth)
                    && self.may_fuse(group, next, depth)
            }
            _ => false,
        }
    }

    /// Whether a loop inside that at `depth` would carry a conflict between two groups.
    fn must_part_inside(&self, group: &Group, next: &Group, depth: usize) -> bool {
        group.equations.iter().cartesian_product(&next.equations).any(|(&a, &b)| {
            let inner = depth + 1..self.program[a].depth().min(self.program[b].depth());
            inner
                .cartesian_product([Ordering::Less, Ordering::Greater])
                .any(|(depth, next)| self.scope.conflicts(a, b, Meeting { depth, next: Some(next) }).next().is_some())
        })
    }

    fn is_worth_fusing(&self, group: &Group, next: &Group, depth: usize) -> bool {
        let (a, b) = (&self.program[group.equations[0]], &self.program[next.equations[0]]);
        let (loop_a, loop_b) = (&a.space.intervals[depth], &b.space.intervals[depth]);
        let deepest = |group: &Group| group.equations.iter().map(|&id| self.program[id].depth()).max();
        // A region along the innermost loop runs best as a loop of its own, whose bounds make the test.
        let regions = |guards: &[Guard]| {
            let is_region = |guard: &&Guard| guard.set.is_some() && !self.is_fixed_at(guard.condition, depth);
            guards.iter().filter(is_region).map(|guard| guard.condition).collect_vec()
        };
        let reads_scalar_of_group = || {
            let mut accesses = next.equations.iter().flat_map(|&id| &self.program[id].accesses);
            let is_ours = |array| self.scope.writes(array).iter().any(|w| group.equations.contains(&w.equation));
            accesses.any(|access| self.program.is_scalar(access.array) && is_ours(access.array))
        };
        let alike = || {
            group.equations.len() + next.equations.len() <= MOST_FUSED
                && loop_a.offsets == loop_b.offsets
                && (loop_a.stamp == loop_b.stamp || deepest(group) == deepest(next))
                && (deepest(next) > Some(depth + 1) || regions(&a.guards) == regions(&b.guards))
        };
        loop_a.is_compatible(loop_b) && (alike() || reads_scalar_of_group())
    }

    /// Whether one loop can hold both, without reversing a dependence or losing what either has of parallelism.
    fn may_fuse(&self, group: &Group, next: &Group, depth: usize) -> bool {
        let interval = |group: &Group| &self.program[group.equations[0]].space.intervals[depth];
        let may_change = |node: &Node| matches!(*node, Node::Load(array, _) if self.program[array].role != Role::In && !self.program.is_scalar(array));
        let same_trips = match interval(group).extent {
            _ if interval(group).stamp == interval(next).stamp => true,
            Extent::Affine { .. } => true,
            Extent::Dynamic { lo, hi, .. } => ![lo, hi].iter().any(|&bound| self.program.exprs.any(bound, may_change)),
            Extent::While => false,
        };
        let forward = earlier(interval(group).direction);
        let special = [group, next].into_iter().filter(|_| group.spreads).flat_map(|group| &group.properties);
        let (private, gathered): (Vec<_>, Vec<_>) = special.map(|p| (p.private(), p.reductions())).unzip();
        let (private, gathered) = (private.concat(), gathered.concat());
        let touches = |group: &Group, array| {
            group.equations.iter().flat_map(|&id| &self.program[id].accesses).any(|access| access.array == array)
        };
        let clash = |(&a, &b): (&EquationId, &EquationId)| {
            let meet = |next| self.scope.conflicts(a, b, Meeting { depth, next });
            meet(Some(forward.reverse())).next().is_some()
                || group.spreads && meet(Some(forward)).next().is_some()
                || !gathered.is_empty() && meet(None).any(|(a, b)| gathered.contains(&a) || gathered.contains(&b))
        };
        let has_sync = |group: &Group| group.equations.iter().any(|&id| self.program[id].is_sync());
        same_trips
            && !has_sync(group)
            && !has_sync(next)
            && !private.iter().any(|&array| touches(group, array) && touches(next, array))
            && !group.equations.iter().cartesian_product(&next.equations).any(clash)
    }
}
