//! The polyhedral scheduler, for affine nests that are more than sweeps over a grid: products, factorizations, solvers and
//! recurrences.
//!
//! It takes a run of outermost nests, expands their temps, plans a new nest from the exact dependences (see `plan`), and
//! writes that plan as rewrites. A region that is too large, or that uses up the budget, keeps its clusters.

mod contraction;
mod emit;
mod fuse;
mod graph;
mod locality;
mod overlap;
mod plan;
mod problem;
mod region;
mod search;
mod sizes;
mod split;
mod temps;
mod wavefront;

use crate::Target;
use indexmap::IndexMap;
use overlap::Overlap;
use plan::Around;
use pleach_cluster::Freedom;
use pleach_expr::{ArrayId, Symbol};
use pleach_scope::{EquationId, Program, Scope};
use pleach_space::Relation;
use pleach_stree::{Illegal, Loop, Rewrite, Schedule};
use problem::Piece;
use sizes::Sizes;
use std::cell::{Cell, RefCell};
use temps::Expansion;

/// The questions about dependences that planning one region may ask.
const BUDGET: usize = 100_000;

/// A step that changes the program visits all its equations. Past this many visits, temps keep their shapes.
const MOST_VISITS: usize = 1 << 18;

struct Planner<'a> {
    scope: &'a Scope<'a>,
    program: &'a Program,
    target: Target,
    freedom: Freedom,
    sizes: Sizes,
    /// The expanded temps that must shrink again, each with the number of outer loops that all its users share.
    tied: IndexMap<ArrayId, usize>,
    budget: Cell<usize>,
    trips: RefCell<IndexMap<(EquationId, usize), Option<i128>>>,
}

/// Plans anew the affine nests of a schedule that has its clusters, where they are more than parallel sweeps. The steps
/// are drafts, which are yet to be checked.
///
/// # Errors
/// A fault of the scheduler.
pub fn reschedule(schedule: &mut Schedule, target: Target) -> Result<(), Illegal> {
    let regions = Planner::new(&Scope::new(schedule.program()), schedule, target).regions(schedule);
    let (mut pending, mut changes_left) = (regions.iter(), MOST_VISITS / schedule.program().equations.len().max(1));
    while pending.len() > 0 {
        // One scope serves until a region changes the program.
        let program = schedule.snapshot();
        let scope = Scope::new(&program);
        for equations in &mut pending {
            replan(schedule, Planner::new(&scope, schedule, target), equations, &mut changes_left)?;
            if !std::ptr::eq(schedule.program(), &*program) {
                break;
            }
        }
    }
    Ok(())
}

/// Plans one region, with at most `changes_left` steps that change the program.
fn replan(
    schedule: &mut Schedule,
    planner: Planner,
    equations: &[EquationId],
    changes_left: &mut usize,
) -> Result<(), Illegal> {
    let mut affords = |changes| changes_left.checked_sub(changes).map(|left| *changes_left = left).is_some();
    let overlap = planner.overlapped(equations).filter(|overlap| affords(overlap.temps.len()));
    if let Some(tiled) = overlap.and_then(|overlap| in_tiles(schedule, equations, &overlap, planner.target)) {
        *schedule = tiled;
        return Ok(());
    }
    let expansions = planner.expansions(equations, schedule.clusters());
    if expansions.is_empty() {
        planner.steps(schedule, equations).into_iter().flatten().try_for_each(|step| schedule.draft(step))?;
    } else if affords(expansions.len())
        && let Some(planned) = expanded(schedule, equations, &expansions, planner.target)?
    {
        *schedule = planned;
    }
    Ok(())
}

/// The schedule with a region in overlapped tiles, if it can have them.
fn in_tiles(before: &Schedule, equations: &[EquationId], overlap: &Overlap, target: Target) -> Option<Schedule> {
    let mut schedule = before.clone();
    overlap.rewrites(before, equations).into_iter().try_for_each(|step| schedule.draft(step)).ok()?;
    let scope = Scope::new(schedule.program());
    let planner = Planner::new(&scope, &schedule, target);
    let plans = planner.plan_tiles(planner.problem(equations)?, overlap)?;
    let steps = planner.rewrites(
        &schedule,
        &plans,
        &planner.temps(equations.iter().copied().filter(|id| !overlap.outputs.contains(id))),
    )?;
    steps.into_iter().try_for_each(|step| schedule.draft(step)).ok()?;
    Some(schedule)
}

/// The schedule with the temps of a region expanded and its nest planned, unless the budget runs out.
fn expanded(
    before: &Schedule,
    equations: &[EquationId],
    expansions: &[Expansion],
    target: Target,
) -> Result<Option<Schedule>, Illegal> {
    let mut schedule = before.clone();
    for expansion in expansions {
        let (program, writer) = (before.program(), expansion.write.equation);
        let at = Loop::new(before.statement(writer), &program[writer].space.intervals[expansion.depth].name);
        schedule.draft(Rewrite::Expand { at, temp: program.user_name(expansion.temp).into() })?;
    }
    let scope = Scope::new(schedule.program());
    let mut planner = Planner::new(&scope, &schedule, target);
    for expansion in expansions.iter().filter(|expansion| expansion.is_tied) {
        let temp = planner.program[scope.writes_of(expansion.write.equation)[0]].array;
        planner.tied.entry(temp).or_insert(expansion.depth + 1);
    }
    let Some(steps) = planner.steps(&schedule, equations) else { return Ok(None) };
    steps.into_iter().try_for_each(|step| schedule.draft(step))?;
    Ok(Some(schedule))
}

impl<'a> Planner<'a> {
    fn new(scope: &'a Scope<'a>, schedule: &Schedule, target: Target) -> Self {
        let (program, freedom, sizes) = (scope.program(), schedule.freedom(), Sizes::new(target));
        Self {
            scope,
            program,
            target,
            freedom,
            sizes,
            tied: IndexMap::new(),
            budget: Cell::new(BUDGET),
            trips: RefCell::default(),
        }
    }

    /// The steps that give a region its new nest, unless the budget runs out.
    fn steps(&self, schedule: &Schedule, equations: &[EquationId]) -> Option<Vec<Rewrite>> {
        let plans = self.plan(&self.problem(equations)?, Around::default())?;
        self.rewrites(schedule, &plans, &self.tied.keys().copied().collect::<Vec<_>>())
    }

    /// None once the budget is used up.
    fn spend(&self, questions: usize) -> Option<()> {
        let left = self.budget.get().checked_sub(questions + 1);
        self.budget.set(left.unwrap_or(0));
        left.map(drop)
    }

    fn name(&self, piece: &Piece, index: usize) -> &str {
        &self.program[piece.equation].space.intervals[index].name
    }

    /// Whether an index takes too few values for vectors, at any size.
    fn is_tiny(&self, piece: &Piece, index: usize) -> bool {
        self.target.is_short(self.constant_trips(piece, index))
    }

    fn constant_trips(&self, piece: &Piece, index: usize) -> Option<i128> {
        *self
            .trips
            .borrow_mut()
            .entry((piece.equation, index))
            .or_insert_with(|| self.program[piece.equation].trips(index)?.as_constant())
    }

    /// Whether a split has left an index one value.
    fn is_single(&self, piece: &Piece, index: usize) -> bool {
        let mut fixed = piece.condition.constraints().iter().filter(|it| it.relation() == Relation::Zero);
        piece.short.contains(&index) && fixed.any(|it| it.form().coefficient(Symbol::index(index)) != 0)
    }
}
