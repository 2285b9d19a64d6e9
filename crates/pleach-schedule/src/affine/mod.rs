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

use crate::{SHORT_LOOP, Target};
use indexmap::IndexMap;
use plan::Around;
use pleach_cluster::Freedom;
use pleach_expr::{ArrayId, Symbol};
use pleach_scope::{EquationId, Program, Scope};
use pleach_space::Relation;
use pleach_stree::{Illegal, Loop, Rewrite, Schedule};
use problem::Piece;
use sizes::Sizes;
use std::cell::{Cell, RefCell};

/// The questions about dependences that planning one region may ask.
const BUDGET: usize = 100_000;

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
    for equations in regions {
        if let Some(planned) = in_tiles(schedule, &equations, target) {
            *schedule = planned;
        } else if let Some(planned) = expanded(schedule, &equations, target)? {
            *schedule = planned;
        }
    }
    Ok(())
}

/// The schedule with a region in overlapped tiles, if it needs them and can have them.
fn in_tiles(before: &Schedule, equations: &[EquationId], target: Target) -> Option<Schedule> {
    let overlap = Planner::new(&Scope::new(before.program()), before, target).overlapped(equations)?;
    let mut schedule = before.clone();
    overlap.rewrites(before, equations).into_iter().try_for_each(|step| schedule.draft(step)).ok()?;
    let scope = Scope::new(schedule.program());
    let planner = Planner::new(&scope, &schedule, target);
    let plans = planner.plan_tiles(planner.problem(equations)?, &overlap)?;
    let steps = planner.rewrites(
        &schedule,
        &plans,
        &planner.temps(equations.iter().copied().filter(|id| !overlap.outputs.contains(id))),
    )?;
    steps.into_iter().try_for_each(|step| schedule.draft(step)).ok()?;
    Some(schedule)
}

/// The schedule with the temps of a region expanded and its nest planned, unless the budget runs out.
fn expanded(before: &Schedule, equations: &[EquationId], target: Target) -> Result<Option<Schedule>, Illegal> {
    let mut schedule = before.clone();
    let scope = Scope::new(before.program());
    let expansions = Planner::new(&scope, before, target).expansions(equations, before.clusters());
    for expansion in &expansions {
        let (program, writer) = (before.program(), expansion.write.equation);
        let at = Loop::new(before.statement(writer), &program[writer].space.intervals[expansion.depth].name);
        schedule.draft(Rewrite::Expand { at, temp: program.user_name(expansion.temp).into() })?;
    }
    let steps = {
        let scope = if expansions.is_empty() { scope } else { Scope::new(schedule.program()) };
        let mut planner = Planner::new(&scope, &schedule, target);
        for expansion in expansions.iter().filter(|expansion| expansion.is_tied) {
            let temp = planner.program[scope.writes_of(expansion.write.equation)[0]].array;
            planner.tied.entry(temp).or_insert(expansion.depth + 1);
        }
        let plans = planner.problem(equations).and_then(|problem| planner.plan(&problem, Around::default()));
        plans.and_then(|plans| planner.rewrites(&schedule, &plans, &planner.tied.keys().copied().collect::<Vec<_>>()))
    };
    let Some(steps) = steps else { return Ok(None) };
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
        !self.target.stress && self.constant_trips(piece, index).is_some_and(|trips| trips < SHORT_LOOP)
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
