//! Overlapped tiles, for chains of temps that no index splits into batches.
//!
//! In a two-dimensional diffusion, every row of the Laplacian is read by its neighbours, so threads cannot share out rows
//! and still roll the temp. If each tile of the outputs computes its own Laplacian, a row more on either side, the tiles
//! are batches (Ragan-Kelley and others, "Halide", 2013).

use super::Planner;
use super::plan::{Around, Plan};
use super::problem::{Piece, Problem};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Direction, Symbol};
use pleach_scope::EquationId;
use pleach_stree::{Item, Loop, Mapping, Rewrite, Schedule, Sharing};

/// How a region is cut into overlapped tiles.
pub(super) struct Overlap {
    /// The depth of the region's equations, before the writers of temps gain an index for each loop over tiles.
    depth: usize,
    /// The name of each loop over tiles, and its value for the outputs.
    tiles: Vec<(String, Affine)>,
    /// Those that write no temp of the chain.
    pub outputs: Vec<EquationId>,
    pub temps: Vec<ArrayId>,
}

impl Planner<'_> {
    /// The tiles of a region of sweeps over one grid, if temps pass between its rows.
    pub(super) fn overlapped(&self, equations: &[EquationId]) -> Option<Overlap> {
        let program = self.program;
        let is_inside = |&temp: &ArrayId| {
            let (mut uses, is_read) = (self.scope.accesses(temp).iter(), self.scope.is_read(temp));
            is_read && uses.all(|access| equations.contains(&access.equation))
        };
        let temps = self.temps(equations.iter().copied()).into_iter().filter(is_inside).collect_vec();
        let is_output = |&id: &EquationId| !temps.contains(&program[self.scope.writes_of(id)[0]].array);
        let outputs = equations.iter().copied().filter(is_output).collect_vec();
        let last = self.piece(*outputs.last().filter(|_| self.freedom.privatize && !temps.is_empty())?);
        let (depth, order) = (last.free.len(), self.by_contiguity(&last));
        let is_sweep = |&id: &EquationId| {
            let write = &program[self.scope.writes_of(id)[0]];
            program[id].depth() == depth
                && !program.is_scalar(write.array)
                && (0..depth).all(|index| self.moves(write, index))
        };
        if depth < 2
            || !equations.iter().all(is_sweep)
            || self.batches(equations).any(|index| index != order[depth - 1])
        {
            return None;
        }
        let sizes = self.sizes.overlapped(depth);
        let tile = |(&index, &size)| {
            (format!("{}_tile", self.name(&last, index)), Affine::from(Symbol::index(index)).floor_div(size))
        };
        Some(Overlap { depth, tiles: order.iter().zip(sizes).map(tile).collect(), outputs, temps })
    }

    /// The loops over the tiles and all that is in them, unless tiles depend on each other.
    pub(super) fn plan_tiles(&self, mut problem: Problem, overlap: &Overlap) -> Option<Vec<Plan>> {
        for (level, (_, value)) in overlap.tiles.iter().enumerate() {
            let form = |piece: &Piece| match overlap.outputs.contains(&piece.equation) {
                true => Some(value.clone()),
                false => {
                    piece.free.contains(&(overlap.depth + level)).then(|| Symbol::index(overlap.depth + level).into())
                }
            };
            let forms = problem.pieces.iter().map(form).collect::<Option<Vec<_>>>()?;
            self.spend(problem.edges.len())?;
            problem.edges.iter().all(|edge| edge.is_level(&forms[edge.from], &forms[edge.to])).then_some(())?;
            problem = problem.level_along(&forms);
        }
        problem.pieces.iter_mut().for_each(|piece| piece.free.truncate(overlap.depth));
        let body = self.plan(&problem, Around { threaded: true, ..Around::default() })?;
        let around =
            |body, (name, _): &(String, _)| vec![Plan::new(name.clone(), Mapping::Threads(Sharing::Blocks), body)];
        Some(overlap.tiles.iter().rev().fold(body, around))
    }
}

impl Overlap {
    /// The steps that put the outputs under loops over tiles, and have each tile compute the temps that it needs.
    pub fn rewrites(&self, schedule: &Schedule, equations: &[EquationId]) -> Vec<Rewrite> {
        let program = schedule.program();
        let wrap = |body, name: &String| vec![Item::Loop { name: name.clone(), direction: Direction::Ascending, body }];
        let alone = |id: EquationId, tiles: &[(String, Affine)]| {
            let own = (0..self.depth).map(|index| Symbol::index(index).into());
            let statement =
                Item::Statement(schedule.statement(id), tiles.iter().map(|it| it.1.clone()).chain(own).collect());
            program[id].space.intervals.iter().rev().map(|interval| &interval.name).fold(vec![statement], wrap)
        };
        let outputs = self.outputs.iter().flat_map(|&id| alone(id, &self.tiles)).collect();
        let writers = equations.iter().filter(|id| !self.outputs.contains(id)).flat_map(|&id| alone(id, &[]));
        let nest = writers.chain(self.tiles.iter().rev().map(|it| &it.0).fold(outputs, wrap)).collect();
        let at = Loop::new(schedule.statement(self.outputs[0]), &self.tiles[self.tiles.len() - 1].0);
        // Each step brings along the temps that its own feeds.
        let is_source = |&&temp: &&ArrayId| {
            let writes =
                |id: &&EquationId| program[**id].accesses.iter().any(|it| it.array == temp && it.mode.writes());
            let mut inputs = equations.iter().filter(writes).flat_map(|&id| &program[id].accesses);
            !inputs.any(|input| input.array != temp && self.temps.contains(&input.array))
        };
        let compute = |&temp| Rewrite::ComputeAt { at: at.clone(), temp: program.user_name(temp).into() };
        [Rewrite::Nest(nest)].into_iter().chain(self.temps.iter().filter(is_source).map(compute)).collect()
    }
}
