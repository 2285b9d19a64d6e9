//! Which nests the polyhedral scheduler takes: runs of affine nests of which at least one is more than a parallel sweep.

use super::Planner;
use super::locality::Stride;
use super::problem::Piece;
use itertools::Itertools;
use pleach_cluster::{Cluster, Parallelism};
use pleach_expr::Symbol;
use pleach_scope::{Access, AccessId, Action, EquationId, Subscript};
use pleach_space::Extent;
use pleach_stree::{Kind, Mapping, Node, Schedule};

/// A region has at most this many equations. A longer run is cut between two nests.
const MOST_EQUATIONS: usize = 64;

impl Planner<'_> {
    /// The equations of each region, in source order.
    pub(super) fn regions(&self, schedule: &Schedule) -> Vec<Vec<EquationId>> {
        let clusters = schedule.clusters().iter();
        let cluster_of = clusters.flat_map(|it| it.equations.iter().map(move |&id| (id, it))).into_group_map();
        let mut runs = vec![(false, Vec::new())];
        for nest in &schedule.tree().root.children {
            let equations = nest.equations().collect_vec();
            let clusters = || equations.iter().flat_map(|id| &cluster_of[id]).dedup_by(|a, b| std::ptr::eq(**a, **b));
            let is_open = equations.len() <= MOST_EQUATIONS && self.is_affine(nest);
            let is_stepped =
                |it: &&Cluster| it.properties.len() > 1 && it.properties[0].parallelism() == Parallelism::Sequential;
            let is_stepped = clusters().any(is_stepped);
            let gains = is_open
                && (clusters().any(|cluster| self.is_more_than_a_sweep(cluster))
                    || is_stepped && self.batches(&equations).next().is_some()
                    || !is_stepped && self.writes_temps(&equations));
            // Sweeps in a time loop are best left to the blocking of stencils.
            let joins = gains || is_open && !is_stepped;
            if !joins || runs.last().is_some_and(|run| run.1.len() + equations.len() > MOST_EQUATIONS) {
                runs.push((false, Vec::new()));
            }
            if let Some(run) = runs.last_mut().filter(|_| joins) {
                run.0 |= gains;
                run.1.extend(equations);
            }
        }
        runs.into_iter().filter(|run| run.0).map(|run| run.1.into_iter().sorted().collect()).collect()
    }

    fn is_affine(&self, nest: &Node) -> bool {
        let is_plain = |node: &Node| match &node.kind {
            Kind::Iteration(iteration) => iteration.mapping == Mapping::Serial,
            kind => !matches!(kind, Kind::Sync(_)),
        };
        let is_affine = |id: EquationId| {
            let equation = &self.program[id];
            let mut writes = equation.accesses.iter().filter(|access| access.mode.writes());
            (equation.name.is_some() || self.feeds_sweeps(id))
                && matches!(equation.action, Action::Assign { .. })
                && equation.space.intervals.iter().all(|interval| matches!(interval.extent, Extent::Affine { .. }))
                && writes.all(|write| write.subscripts.iter().all(Subscript::is_exact))
        };
        nest.descendants().all(is_plain) && nest.equations().all(is_affine)
    }

    /// Whether an equation that a pass has added fills a temp for sweeps that stand in no time loop.
    fn feeds_sweeps(&self, id: EquationId) -> bool {
        let temp = self.program[self.scope.writes_of(id)[0]].array;
        let mut users = self.scope.accesses(temp).iter().map(|access| &self.program[access.equation]);
        users.all(|user| user.foralls.first().is_some_and(|forall| *forall == (0..user.depth())))
    }

    /// Whether some equations write a temp of two axes or more, which rows could share.
    fn writes_temps(&self, equations: &[EquationId]) -> bool {
        self.temps(equations.iter().copied()).into_iter().any(|temp| self.program[temp].axes.len() > 1)
    }

    /// The indices that split a nest into batches, such as levels or columns, that write only what they alone use.
    pub(super) fn batches(&self, equations: &[EquationId]) -> impl Iterator<Item = usize> {
        let accesses = equations.iter().flat_map(|&id| self.program.accesses(id));
        let by_array = accesses.into_group_map_by(|(_, access)| access.array);
        let written = by_array.into_values().filter(|uses| uses.iter().any(|(_, it)| it.mode.writes())).collect_vec();
        let depth = equations.iter().map(|&id| self.program[id].depth()).max().unwrap_or(0);
        let is_own = |index: usize, uses: &[(AccessId, &Access)]| {
            let own = Subscript::Affine(Symbol::index(index).into());
            (0..uses[0].1.subscripts.len()).any(|axis| uses.iter().all(|(_, access)| access.subscripts[axis] == own))
        };
        (0..depth).filter(move |&index| depth > 1 && written.iter().all(|uses| is_own(index, uses)))
    }

    /// Whether a cluster has an inner recurrence, a sum for each of many elements, or arrays that lie across each other.
    fn is_more_than_a_sweep(&self, cluster: &Cluster) -> bool {
        let is_it = |piece: Piece| {
            let long = piece.free.iter().copied().filter(|index| !piece.short.contains(index));
            let with = |kinds: &'static [Parallelism]| {
                long.clone().filter(move |&index| kinds.contains(&cluster.properties[index].parallelism()))
            };
            let is_batch = with(&[Parallelism::Parallel, Parallelism::ParallelIfPrivate]).next().is_some();
            let has = |stride, index| self.accesses(&piece).any(|access| self.stride(access, index) == stride);
            let unit = long.clone().filter(|&index| has(Stride::Unit, index)).collect_vec();
            with(&[Parallelism::Sequential]).any(|index| index > 0)
                || with(&[Parallelism::Reduction]).any(|index| is_batch || piece.is_uneven(index))
                || unit.len() > 1 && unit.iter().all(|&index| has(Stride::Long, index))
        };
        cluster.properties.len() > 1 && cluster.equations.iter().map(|&id| self.piece(id)).any(is_it)
    }
}
