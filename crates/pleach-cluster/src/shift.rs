//! Redundancy across iterations: a value that a sweep computes at several shifts is computed once, into a temp.
//!
//! ```text
//! forall x { b[x] = f(a, x-1) - 2*f(a, x) + f(a, x+1) }
//!     =>     forall x in -1..n+1 { w[x] = f(a, x) }   forall x { b[x] = w[x-1] - 2*w[x] + w[x+1] }
//! ```
//!
//! The shape that saves most goes first. Then the sweep is looked at again, and the new equation too, until nothing saves
//! more than it costs to store a temp and to read it back.

use crate::keep::{Keep, assign};
use crate::shape::{STREAM, Shapes};
use crate::sweep::{Sweep, right_side, sweeps};
use itertools::Itertools;
use pleach_expr::{ArrayId, ExprId, Node};
use pleach_scope::{Equation, EquationId, Meeting, Program, Scope};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// What it costs to write a temp and to read it again, in additions for each point.
const ROUND_TRIP: u64 = 2 * STREAM;
/// The most temps that the pass adds to a program, as each takes a look at all of it.
const MOST_TEMPS: usize = 64;
/// The most shapes of a sweep whose saving is counted exactly in one look.
const MOST_TRIED: usize = 12;

/// Computes once what neighbouring points would each compute, in at most `budget` temps.
pub fn share_shifted(program: &mut Program, budget: usize) {
    let mut open = sweeps(program);
    let most = open.iter().map(|sweep| sweep.room(program).temps).max().unwrap_or(0);
    // The sweeps that have nothing more to gain, by a loop of theirs, as positions change.
    let mut settled = FxHashSet::default();
    for _ in 0..most.min(MOST_TEMPS).min(budget) {
        let shared = open.iter().any(|sweep| {
            let first = &program[sweep.equations[0]];
            let key = (first.space.intervals[sweep.outer].stamp, first.statement);
            settled.insert(key) && share_best(program, sweep) && settled.remove(&key)
        });
        if !shared {
            break;
        }
        open = sweeps(program);
    }
}

/// Some copies of one shape, and the equations in which they can be replaced.
pub(crate) struct Choice {
    copies: Vec<ExprId>,
    users: Vec<EquationId>,
    /// The position for the new equation.
    before: usize,
}

impl Choice {
    /// Adds a temp whose name starts with `stem`, and the equation that fills it, and has the users read it.
    pub fn keep(self, program: &mut Program, sweep: &Sweep, shapes: &Shapes, stem: &str) -> (EquationId, ArrayId) {
        let keep = Keep::new(&mut program.exprs, sweep, shapes, &self.copies, self.users[0], sweep.outer);
        let (id, temp) = (EquationId::new(self.before), keep.declare(program, stem));
        let equation = keep.equation(program, temp, &sweep.rest, &mut program.fresh_stamps());
        let mut reads = keep.reads(&mut program.exprs, temp);
        self.users.iter().for_each(|&id| assign(program, id, right_side(&program[id]), &mut reads));
        program.equations.insert(self.before, equation);
        program.refresh(id);
        (id, temp)
    }
}

/// Keeps the shape that saves most, if any pays.
fn share_best(program: &mut Program, sweep: &Sweep) -> bool {
    let values = sweep.values(program);
    let shapes = Shapes::new(program, sweep, &values, |_| false);
    let candidates = candidates(program, sweep, &shapes);
    let whole = shapes.order.iter().map(|&id| shapes.cost(&program.exprs, id)).sum::<u64>();
    let paying = candidates.into_iter().map(|it| (whole.saturating_sub(cost(program, &shapes, &values, it)), it));
    let mut paying = paying.filter(|it| it.0 > ROUND_TRIP).sorted_by_key(|it| Reverse(it.0));
    let Some(choice) = paying.find_map(|(_, copies)| {
        let choice = unchanged(&Scope::new(program), sweep, copies)?;
        let values = choice.users.iter().map(|&id| right_side(&program[id])).collect_vec();
        let cost = |kept| cost(program, &shapes, &values, kept);
        (cost(&choice.copies) + ROUND_TRIP < cost(&[])).then_some(choice)
    }) else {
        return false;
    };
    choice.keep(program, sweep, &shapes, "shared");
    true
}

/// The copies of the shapes that promise most, judged as if they shared nothing.
fn candidates<'s>(program: &Program, sweep: &Sweep, shapes: &'s Shapes) -> Vec<&'s [ExprId]> {
    let (exprs, mut costs) = (&program.exprs, Vec::<u64>::new());
    let mut promising = Vec::new();
    for copies in shapes.copies() {
        let place = |id| shapes.place(id).expect("a shape's parts have places");
        let operands = exprs[copies[0]].operands().into_iter().dedup().map(|id| costs[place(id).shape as usize]);
        let cost = operands.fold(shapes.cost(exprs, copies[0]), u64::saturating_add);
        let promise = cost.saturating_sub(1).saturating_mul(copies.len() as u64 - 1);
        costs.push(cost);
        if promise > ROUND_TRIP && exprs.ty(copies[0]).is_float() && !copies.iter().map(|&id| place(id)).all_equal() {
            promising.push((promise, place(copies[0]).dimensions, copies));
        }
    }
    if !promising.is_empty() {
        let room = sweep.room(program);
        promising.retain(|it| room.allows(it.1));
    }
    promising.into_iter().sorted_by_key(|it| Reverse(it.0)).take(MOST_TRIED).map(|it| it.2).collect()
}

/// The operations for each point if `values` read the copies in `kept` from a temp, with those that fill it.
fn cost(program: &Program, shapes: &Shapes, values: &[ExprId], kept: &[ExprId]) -> u64 {
    let (exprs, is_kept) = (&program.exprs, FxHashSet::from_iter(kept));
    let using = exprs.post_order_until(values.iter().copied(), |id| is_kept.contains(&id));
    let filling = exprs.post_order(kept.first().copied());
    using.into_iter().chain(filling).map(|id| shapes.cost(exprs, id)).sum::<u64>() + kept.len() as u64
}

/// The users for which nothing that their copies read is written between the start of the first one's loops
/// and the end of their own.
pub(crate) fn unchanged(scope: &Scope, sweep: &Sweep, copies: &[ExprId]) -> Option<Choice> {
    let program = scope.program();
    let all = FxHashSet::from_iter(copies);
    let mut choice: Option<Choice> = None;
    for &user in &sweep.equations {
        let own = program.exprs.post_order([right_side(&program[user])]).into_iter().filter(|id| all.contains(id));
        let own = own.collect_vec();
        let under = program.exprs.post_order(own.iter().copied()).into_iter();
        let loads: FxHashSet<_> = under.filter(|&id| matches!(program.exprs[id], Node::Load(..))).collect();
        let is_apart = |other: &Equation| other.space.shared_depth(&program[user].space) <= sweep.outer;
        let (earlier, later) = program.equations.split_at(user.index());
        let start = earlier.iter().rposition(is_apart).map_or(0, |position| position + 1);
        let end = user.index() + later.iter().position(is_apart).unwrap_or(later.len());
        let before = choice.as_ref().map_or(start, |choice| choice.before);
        let mut reads = program.accesses(user).filter(|(_, it)| it.element.is_some_and(|id| loads.contains(&id)));
        let changes = reads.any(|(read, access)| {
            let mut between =
                scope.writes(access.array).iter().filter(|it| (before..end).contains(&it.equation.index()));
            between.any(|&write| scope.may_overlap(read, write, Meeting::within(sweep.outer)))
        });
        if !own.is_empty() && !changes {
            let choice = choice.get_or_insert(Choice { copies: Vec::new(), users: Vec::new(), before });
            choice.copies.extend(own);
            choice.users.push(user);
        }
    }
    choice.map(|choice| Choice { copies: choice.copies.into_iter().unique().collect(), ..choice })
}
