//! Finds the skew under which a time loop can be tiled together with the grid.
//!
//! In `u[t+1, x, y] = u[t, x-2, y] + u[t, x+2, y]`, a point needs points up to 2 ahead of it from the step before. Along
//! `x + 2*t` no dependence points backward, so tiles of that and of `t` can run one after the other (Wonnacott, "Using
//! time skewing to eliminate idle time due to memory bandwidth and network limitations", 2000). Each nest of the step gets
//! a shift besides. The contiguous axis is left whole.
//!
//! A statement on an edge of the grid lies where it writes. A sparse one lies in the row that its data choose. A periodic
//! axis is folded first: see [`Chart`].

use crate::chart::{Chart, Survey};
use crate::graph::earlier;
use crate::inspector::{Sparse, stay_apart};
use crate::properties::gathers_by;
use crate::{Cluster, Parallelism};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, Node, Symbol};
use pleach_scope::{AccessId, Action, Equation, EquationId, Meeting, Program, Scope, Spread, Subscript};
use pleach_space::{Extent, Stamp};
use std::ops::Range;

/// A loop that needs a steeper skew, or has more nests, is not worth tiling.
const STEEPEST: i128 = 32;
const MOST_NESTS: usize = 32;
/// Each pair of equations that may conflict costs the checker several proofs about tiles.
const MOST_PAIRS: usize = 1024;
/// A long loop may have this many for each of its equations.
const PAIRS_EACH: usize = 8;

/// Proof that a time loop can be tiled, and how.
#[derive(Clone, Debug)]
pub struct Skew {
    /// The positions of the loop's clusters.
    pub(crate) clusters: Range<usize>,
    /// The number of the step, from 0, in `Symbol::Index(0)`.
    pub(crate) step: Affine,
    pub(crate) slopes: Vec<i128>,
    pub(crate) charts: Vec<Chart>,
    pub(crate) nests: Vec<Nest>,
    /// The updates that may meet across tiles, and so must be atomic.
    pub(crate) atomic: Vec<EquationId>,
    /// The exchange between ranks that starts each round of this many steps. No tile spans two rounds.
    pub(crate) round: Option<(EquationId, u32)>,
    main: EquationId,
}

/// The equations under one loop of the step.
#[derive(Clone, Debug)]
pub(crate) struct Nest {
    pub equations: Vec<EquationId>,
    pub position: Position,
    /// Along each tiled axis.
    pub shifts: Vec<i128>,
}

/// Where on the grid the instances of a nest lie.
#[derive(Clone, Debug)]
pub(crate) enum Position {
    /// For each equation, a form along each tiled axis.
    Affine(Vec<Vec<Affine>>),
    /// Where data say.
    Sparse(Sparse),
}

/// For each array that the loop writes on the grid, its axis along each tiled one.
pub(crate) type Grid = IndexMap<ArrayId, Vec<usize>>;

impl Skew {
    /// The skew of each outermost loop that has one.
    pub fn find(scope: &Scope, clusters: &[Cluster], reassociate: bool) -> Vec<Self> {
        let mut start = 0;
        let loops = clusters.chunk_by(|a, b| a.space.shared_depth(&b.space) > 0).map(|run| {
            start += run.len();
            start - run.len()..start
        });
        loops.filter_map(|range| Self::of(scope, clusters, range, reassociate)).collect()
    }

    /// By how much each tiled axis leans in one step.
    pub fn slopes(&self) -> &[i128] {
        &self.slopes
    }

    /// An equation that sweeps the whole grid.
    pub fn main(&self) -> EquationId {
        self.main
    }

    /// The steps between two exchanges, if the loop has deep halos.
    pub fn round(&self) -> Option<u32> {
        self.round.map(|round| round.1)
    }

    /// The parallel loops whose iterations the tiled form runs in another order.
    pub fn folded_loops(&self) -> impl Iterator<Item = Stamp> {
        self.charts.iter().flat_map(Chart::folded_loops)
    }

    /// Whether the outermost axis is folded, so that each tile has half of its planes at either end.
    pub fn folds_planes(&self) -> bool {
        self.charts[0].folded_loops().next().is_some()
    }

    /// The equations that are not sparse.
    pub fn dense(&self) -> impl Iterator<Item = EquationId> {
        let dense = self.nests.iter().filter(|nest| matches!(nest.position, Position::Affine(_)));
        dense.flat_map(|nest| nest.equations.iter().copied())
    }

    /// An equation of each nest that needs a list of its instances.
    pub fn sparse(&self) -> impl Iterator<Item = EquationId> {
        self.nests.iter().filter(|nest| matches!(nest.position, Position::Sparse(_))).map(|nest| nest.equations[0])
    }

    fn of(scope: &Scope, all: &[Cluster], range: Range<usize>, reassociate: bool) -> Option<Self> {
        let (program, clusters) = (scope.program(), &all[range.clone()]);
        let (round, clusters) = without_round(program, clusters);
        let clusters = &clusters[..];
        let time = clusters.first()?.space.intervals.first()?;
        let Extent::Affine { lo, hi, step: 1 } = time.extent else { return None };
        let is_sweep = |cluster: &&Cluster| {
            cluster.properties[1..].iter().all(|loop_| loop_.parallelism() == Parallelism::Parallel)
                && cluster.space.intervals.iter().all(|interval| matches!(interval.extent, Extent::Affine { .. }))
        };
        let rank = clusters.iter().filter(is_sweep).map(|cluster| cluster.space.depth()).max()?;
        let equations = clusters.iter().flat_map(|cluster| cluster.equations.iter().copied()).sorted().collect_vec();
        if rank < 3
            || clusters[0].properties[0].parallelism() != Parallelism::Sequential
            || !is_plain(scope, clusters, &equations)
            || scope.count_rivals(&equations) > MOST_PAIRS.max(PAIRS_EACH * equations.len())
        {
            return None;
        }
        let sweeps = clusters.iter().filter(is_sweep).filter(|cluster| cluster.space.depth() == rank);
        let sweeps = sweeps.flat_map(|cluster| cluster.equations.iter().copied()).collect_vec();
        let short_loops = |&id: &EquationId| {
            (1..rank).filter(|&depth| program[id].trips(depth).is_some_and(|it| it.as_constant().is_some())).count()
        };
        // The others may be halos, which lie beside their loops.
        let (all_sweeps, sweeps) = (&sweeps, sweeps.iter().copied().min_set_by_key(short_loops));
        let mut grid = grid(scope, &sweeps, rank)?;
        for (array, axes) in all_sweeps.iter().filter_map(|&id| self::grid(scope, &[id], rank)).flatten() {
            grid.entry(array).or_insert(axes);
        }

        let mut nests = Vec::new();
        for run in clusters.chunk_by(|a, b| a.space.shared_depth(&b.space) > 1) {
            let members = run.iter().flat_map(|cluster| cluster.equations.iter().copied()).collect_vec();
            let position = match members.iter().map(|&id| coordinates(&program[id], &grid)).collect() {
                Some(coordinates) => Position::Affine(coordinates),
                None => Position::Sparse(Sparse::of(scope, run.iter().exactly_one().ok()?, &grid, &equations)?),
            };
            nests.push(Nest { equations: members, position, shifts: Vec::new() });
        }
        let step = match time.direction.sign() {
            1 => Affine::from(Symbol::Index(0)) - program.exprs.affine(lo)?,
            _ => program.exprs.affine(hi)? - 1 - Symbol::Index(0),
        };
        let chart = |axis| {
            let along = |axis| nests.iter().flat_map(|nest| nest.coordinates(axis)).collect();
            let axes = grid.iter().map(|(&array, axes)| (array, axes[axis])).collect();
            Survey { program, clusters, axes, coordinates: along(axis), across: along(1 - axis) }.chart(&sweeps)
        };
        let charts = (nests.len() <= MOST_NESTS).then(|| (0..grid[0].len()).map(chart).collect())?;
        let (slopes, atomic) = Default::default();
        let mut skew = Self { clusters: range, step, slopes, charts, nests, atomic, round, main: sweeps[0] };
        let lags = skew.lags(scope, &grid, reassociate)?;
        for axis in 0..grid[0].len() {
            let solve = |slope| Some((slope, shifts(&lags, axis, slope, skew.nests.len())?));
            let (slope, shifts) = (0..=STEEPEST).find_map(solve)?;
            skew.slopes.push(slope);
            skew.nests.iter_mut().zip(shifts).for_each(|(nest, shift)| nest.shifts.push(shift));
        }
        Some(skew)
    }

    /// How far the instances of a nest lie behind those that they depend on. None if that has no bound.
    fn lags(&mut self, scope: &Scope, grid: &Grid, reassociate: bool) -> Option<Lags> {
        let program = scope.program();
        let mut by_cell = IndexMap::<_, Vec<_>>::new();
        for (number, nest) in self.nests.iter().enumerate() {
            for &equation in &nest.equations {
                for (id, access) in
                    program.accesses(equation).filter(|(_, access)| !scope.writes(access.array).is_empty())
                {
                    let offsets =
                        grid.get(&access.array).and_then(|axes| nest.reaches(program, &self.charts, id, axes));
                    by_cell.entry(scope.cell(id)).or_default().push((number, id, offsets));
                }
            }
        }
        let direction = program[self.main].space.intervals[0].direction;
        let is_sparse = |nest: usize| matches!(self.nests[nest].position, Position::Sparse(_));
        let is_scatter = |nest, id| is_sparse(nest) && gathers_by(program, id, reassociate) == Some(BinaryOp::Add);
        let may_meet = |(from, a): (usize, AccessId), (to, b): (usize, AccessId), steps: i128| match steps {
            0 if from > to => false,
            _ if is_sparse(from) || is_sparse(to) => {
                !stay_apart(program, &program[a], &program[b], steps * direction.sign())
            }
            0 if from == to => {
                let mut levels = program.levels(a.equation, b.equation).skip(1);
                levels.any(|level| scope.may_overlap(a, b, program.order(a.equation, b.equation, level)))
            }
            0 => scope.may_overlap(a, b, Meeting::within(1)),
            _ => scope.may_overlap(a, b, Meeting { depth: 0, next: Some(earlier(direction)) }),
        };
        let (mut lags, mut atomic) = (Lags::new(), Vec::new());
        for uses in by_cell.values() {
            let writes = uses.iter().filter(|(_, id, _)| program[*id].mode.writes());
            for (write, other) in writes.cartesian_product(uses) {
                for ((from, a, at_a), (to, b, at_b)) in [(write, other), (other, write)] {
                    for steps in (0..=1).filter(|&steps| may_meet((*from, *a), (*to, *b), steps)) {
                        // No shift orders two scatters of one nest to different rows.
                        let is_free = is_scatter(*from, *a) && is_scatter(*to, *b);
                        let is_stuck = |(at_a, at_b): &(&Vec<Spread>, &Vec<Spread>)| {
                            (from, steps) == (to, 0) && at_a.iter().zip(*at_b).any(|(a, b)| b.1 > a.0)
                        };
                        match at_a.as_ref().zip(at_b.as_ref()).filter(|reaches| !(is_free && is_stuck(reaches))) {
                            Some((at_a, at_b)) => {
                                let known =
                                    lags.entry((*from, *to, steps)).or_insert_with(|| vec![i128::MIN; at_a.len()]);
                                for (lag, chart, &at_a, &at_b) in itertools::izip!(known, &self.charts, at_a, at_b) {
                                    *lag = chart.lag((*a, at_a), (*b, at_b)).max(*lag);
                                }
                            }
                            None if is_free => atomic.extend([a.equation, b.equation]),
                            None => return None,
                        }
                    }
                }
            }
        }
        self.atomic = atomic.into_iter().sorted().dedup().collect();
        Some(lags)
    }
}

/// For an earlier nest, a later one and the steps between, 0 or at least 1: the greatest lag along each axis.
type Lags = IndexMap<(usize, usize, i128), Vec<i128>>;

/// The least shifts with `shift[to] + slope*steps >= shift[from] + lag` for all lags, by Bellman and Ford's method.
fn shifts(lags: &Lags, axis: usize, slope: i128, nests: usize) -> Option<Vec<i128>> {
    let mut shifts = vec![0; nests];
    for _ in 0..=nests {
        let mut settled = true;
        for (&(from, to, steps), lag) in lags {
            let least = shifts[from] + lag[axis] - slope * steps;
            settled &= shifts[to] >= least;
            shifts[to] = shifts[to].max(least);
        }
        if settled {
            return Some(shifts);
        }
    }
    None
}

/// The exchange that starts each round of a loop, if it has one, and the loop's other work.
fn without_round(program: &Program, clusters: &[Cluster]) -> (Option<(EquationId, u32)>, Vec<Cluster>) {
    let (first, mut rest) = (clusters[0].equations[0], clusters.to_vec());
    let round = program.transfer(&program[first]).and_then(|transfer| Some(transfer.round.as_ref()?.steps));
    rest[0].equations.drain(..usize::from(round.is_some()));
    rest.retain(|cluster| !cluster.equations.is_empty());
    (round.map(|steps| (first, steps)), rest)
}

/// Whether the step is a plain sequence of assignments, with no scalars of its own, whose outer conditions it leaves alone.
fn is_plain(scope: &Scope, clusters: &[Cluster], in_loop: &[EquationId]) -> bool {
    let program = scope.program();
    let is_assignment = |&id: &EquationId| {
        matches!(program[id].action, Action::Assign { .. })
            && scope.writes_of(id).iter().all(|&write| !program.is_scalar(program[write].array))
    };
    let mut outer_guards = clusters.iter().flat_map(|cluster| &cluster.guards).filter(|guard| guard.depth <= 1);
    clusters.iter().all(|cluster| cluster.syncs.is_empty())
        && in_loop.iter().all(is_assignment)
        && !outer_guards.any(|guard| program.exprs.any(guard.condition, |node| is_written(scope, node, in_loop)))
}

/// Whether a node loads an array that one of some equations writes. They are in source order.
pub(crate) fn is_written(scope: &Scope, node: &Node, by: &[EquationId]) -> bool {
    matches!(*node, Node::Load(array, _) if scope.writes(array).iter().any(|write| by.binary_search(&write.equation).is_ok()))
}

/// The grid that `sweeps` write, which have `rank` loops. None unless each writes along its loops, the last contiguous.
fn grid(scope: &Scope, sweeps: &[EquationId], rank: usize) -> Option<Grid> {
    let program = scope.program();
    let mut grid = Grid::new();
    for write in sweeps.iter().flat_map(|&id| scope.writes_of(id)).map(|&id| &program[id]) {
        let axis_of = |depth| {
            let follows =
                |form: &Affine| form.as_shifted_symbol().is_some_and(|(index, _)| index == Symbol::index(depth));
            let axis = write.subscripts.iter().position(|s| matches!(s, Subscript::Affine(form) if follows(form)));
            axis.filter(|&axis| program.ring_length(write.array, axis).is_none())
        };
        let axes: Vec<usize> = (1..rank - 1).take(2).map(axis_of).collect::<Option<_>>()?;
        let is_contiguous = axis_of(rank - 1) == program[write.array].layout.order.last().copied();
        if !is_contiguous || *grid.entry(write.array).or_insert_with(|| axes.clone()) != axes {
            return None;
        }
    }
    Some(grid)
}

/// Where an equation lies: at its last access to the grid, which is its write if that is on the grid, less the constant
/// by which that is off its loop. None unless the sizes bound that place, as they must bound the loops over tiles.
fn coordinates(equation: &Equation, grid: &Grid) -> Option<Vec<Affine>> {
    let access = equation.accesses.iter().rfind(|access| grid.contains_key(&access.array))?;
    let is_unbounded = |symbol| matches!(symbol, Symbol::Index(depth) if !is_bounded(equation, depth as usize));
    let along = |&axis: &usize| match &access.subscripts[axis] {
        Subscript::Affine(form) if form.mentions(is_unbounded) => None,
        Subscript::Affine(form) if form.mentions(|symbol| !symbol.is_param()) => Some(form - form.offset()),
        Subscript::Affine(form) => Some(form.clone()),
        _ => None,
    };
    grid[&access.array].iter().map(along).collect()
}

/// Whether the sizes alone bound the index at `depth`.
pub(crate) fn is_bounded(equation: &Equation, depth: usize) -> bool {
    matches!(equation.space.intervals[depth].extent, Extent::Affine { .. }) && equation.index_ranges(depth).is_some()
}

impl Nest {
    /// The coordinate of each equation along an axis. None for a sparse nest, or an axis that is not tiled.
    fn coordinates(&self, axis: usize) -> impl Iterator<Item = (EquationId, &Affine)> {
        let all = if let Position::Affine(coordinates) = &self.position { &coordinates[..] } else { &[] };
        self.equations.iter().zip(all).filter_map(move |(&id, coordinates)| Some((id, coordinates.get(axis)?)))
    }

    /// How far an access reaches from its equation's own place, along `axes`.
    fn reaches(&self, program: &Program, charts: &[Chart], access: AccessId, axes: &[usize]) -> Option<Vec<Spread>> {
        let along = |(tiled, (chart, &axis)): (usize, (&Chart, &usize))| match &self.position {
            Position::Affine(_) => chart.reach(access),
            Position::Sparse(sparse) => {
                let subscript = program.exprs[program[access].element?].operands()[axis];
                Some(chart.reach_from_row(*sparse.near[tiled].get(&subscript)?))
            }
        };
        charts.iter().zip(axes).enumerate().map(along).collect()
    }
}
