//! What a rank's program knows of deep halos: at which sizes it takes them, and how much of each step is of use.

use crate::block::{Block, SIDES};
use crate::dimension::Place;
use crate::grid::{Grid, ids};
use crate::plan::{Deep, Plan};
use crate::reach::Reach;
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, BinaryOp, ExprId, Symbol, Type};
use pleach_scope::EquationId;
use pleach_scope::ranks::Round;
use pleach_space::{Conjunction, Constraint};

/// Deep halos may add at most this part to the first step of a round, and so about half that to a block's work.
const MOST_SPARE: i128 = 3;

/// When the plan with deep halos is taken.
pub struct Rounds<'a> {
    pub plan: &'a Plan,
    /// The bytes of a block from which on it pays; none for whenever it fits.
    pub cache_bytes: Option<u64>,
}

impl Rounds<'_> {
    /// The parameter that is 1 where the blocks fit deep halos, outgrow the cache, and gain little work by them.
    pub fn choice(&self, grid: Grid, block: &mut Block) -> Symbol {
        let cuts = grid.dimensions.iter().enumerate();
        let fits = cuts.map(|(cut, it)| block.fits(cut, it.is_periodic(), self.plan.least(grid, cut)));
        let mut terms = fits.collect_vec();
        if let Some(cache_bytes) = self.cache_bytes {
            let in_rounds = self.plan.deep.iter().flat_map(|deep| ids(deep.equations.clone()));
            let dense = in_rounds.filter(|&id| grid.dimensions.iter().all(|it| matches!(it.place(id), Place::At(_))));
            let sweeps = dense.max_set_by_key(|&id| grid.program[id].depth());
            let run = sweeps.iter().map(|id| self.plan.runs[id.index()]).collect();
            terms.extend([outgrows(grid, block, &sweeps, cache_bytes), adds_little(grid, block, run)]);
        }
        let pays = block.program.exprs.fold(BinaryOp::And, terms).expect("there is a cut");
        let pays = block.program.exprs.cast(Type::I64, pays);
        block.size("deep".into(), pays)
    }
}

/// Whether a block's part of what some sweeps touch in a step has this many bytes.
fn outgrows(grid: Grid, block: &mut Block, sweeps: &[EquationId], cache_bytes: u64) -> ExprId {
    let program = grid.program;
    let streams = pleach_cost::streams(program, sweeps.iter().copied(), 1);
    let point_bytes: usize = streams.iter().map(|stream| program[stream.array].ty.size()).sum();
    let trips =
        sweeps.iter().take(1).flat_map(|&id| (1..program[id].depth()).filter_map(move |it| program[id].trips(it)));
    let bytes = product(block, trips.chain([(point_bytes as i128).into()]));
    let parts = block.edges.iter().map(|edges| edges.cut.parts.into()).collect_vec();
    let room = product(block, parts.into_iter().chain([i128::from(cache_bytes).into()]));
    block.binary(BinaryOp::Ge, bytes, room)
}

/// Whether running this far into the ghosts adds little to a block.
fn adds_little(grid: Grid, block: &mut Block, run: Reach) -> ExprId {
    let cuts = block.edges.iter().map(|edges| edges.cut.clone()).collect_vec();
    let added = cuts.iter().enumerate().map(|(position, cut)| {
        // Along a cut, a block has one face with a neighbour among two ranks, and two among more or around a period.
        let is_periodic = grid.dimensions[position].is_periodic();
        let others = block.expr(if is_periodic { 2.into() } else { Affine::from(cut.parts) - 1 });
        let faces = block.by(BinaryOp::Min, others, 2);
        let width = product(block, [cut.parts.into(), (MOST_SPARE * run.widest(position)).into()]);
        let [faces, length] = [faces, cut.length].map(|it| block.program.exprs.cast(Type::F64, it));
        let cells = block.binary(BinaryOp::Mul, faces, width);
        block.binary(BinaryOp::Div, cells, length)
    });
    let (added, one) = (added.collect_vec(), product(block, [1.into()]));
    let added = block.program.exprs.fold(BinaryOp::Add, added).expect("there is a cut");
    block.binary(BinaryOp::Le, added, one)
}

/// In floats, which do not wrap around.
fn product(block: &mut Block, factors: impl IntoIterator<Item = Affine>) -> ExprId {
    let exprs = &mut block.program.exprs;
    let factors = factors.into_iter().map(|form| {
        let factor = exprs.from_affine(&form);
        exprs.cast(Type::F64, factor)
    });
    let factors = factors.collect_vec();
    exprs.fold(BinaryOp::Mul, factors).expect("there are factors")
}

/// Bounds what must be right of each nest, in the steps of a round, by a line on each side.
pub fn round(grid: Grid, block: &Block, plan: &Plan, deep: &Deep) -> Round {
    let narrows = |&id: &EquationId| {
        grid.partial(id) == 0 && (0..deep.steps).any(|step| deep.valid(id, step) != plan.runs[id.index()])
    };
    let (mut useful, step) = (IndexMap::new(), deep.step.modulo(deep.steps as i128));
    for nest in &deep.nests {
        let narrowing = nest.iter().copied().filter(narrows);
        let widest = |step| narrowing.clone().map(|id| deep.valid(id, step)).collect();
        let widths: Vec<Reach> = (0..deep.steps).map(widest).collect();
        let line = |(cut, side): (usize, usize)| {
            let first = widths[0].0[cut][side];
            let slope = (1..).zip(&widths[1..]).map(|(step, it)| (first - it.0[cut][side]).div_euclid(step)).min()?;
            let inside = (Affine::from(block.edges[cut].used[side]) - Symbol::axis(cut)) * SIDES[side].1;
            (slope > 0).then(|| Constraint::at_most(&step * slope, inside + first - side as i128))
        };
        let lines: Conjunction = (0..block.edges.len()).cartesian_product(0..2).filter_map(line).collect();
        useful.extend(narrowing.map(|id| (grid.program[id].statement, lines.clone())));
    }
    Round { steps: deep.steps as u32, useful }
}
