//! Distribution over MPI ranks: block decomposition, halo exchanges, and the proof that they suffice.
//!
//! [`distribute`] turns a program into the one that each rank runs, which takes the same road as any other: it is
//! clustered, scheduled, checked and lowered. [`traffic`] counts what it sends.

mod block;
mod check;
mod combine;
mod deep;
mod dimension;
mod fetch;
mod grid;
mod halo;
mod held;
mod plan;
mod rank;
mod reach;
mod rounds;
#[cfg(test)]
mod tests;
mod traffic;

pub use traffic::{Flow, Traffic, traffic};

use check::Fault;
use dimension::{Dimension, Hindrance};
use grid::Grid;
use itertools::Itertools;
use plan::Plan;
use pleach_cluster::Freedom;
use pleach_kernel::{Diagnostic, Span};
use pleach_scope::ranks::MOST_CUTS;
use pleach_scope::{AccessId, Action, Program, Scope};
use std::borrow::Cow;

/// The most reads that are fetched from afar so that some axis can be split.
const MOST_FETCHES: usize = 64;

/// Why nothing can be split, and the reads from afar that are to blame, each with its axis.
type Refused = Box<(Diagnostic, Vec<(AccessId, usize)>)>;

/// How to distribute.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    /// The indices of the main statement along which to split. Without any, they are inferred.
    pub split: Vec<String>,
    /// What may be reordered. Without `reorder`, nothing overlaps an exchange.
    pub freedom: Freedom,
    /// Whether time loops get a second form with deep halos.
    pub deep: bool,
    /// The bytes of a block from which on that form runs; none for whenever the block is long enough.
    pub cache_bytes: Option<u64>,
}

/// The program that each rank runs, with its [`Ranks`](pleach_scope::ranks::Ranks).
///
/// # Errors
/// No axis can be split, or not those that were asked for.
pub fn distribute(program: &Program, choices: &Choices) -> Result<Program, Diagnostic> {
    let (mut program, mut first_refusal) = (Cow::Borrowed(program), None);
    for _ in 0..MOST_FETCHES {
        let scope = Scope::new(&program);
        let (refusal, far) = match decompose(&scope, choices) {
            Ok((dimensions, plan)) => {
                return build(Grid { scope: &scope, program: &program, dimensions: &dimensions }, plan, choices);
            }
            Err(refused) => *refused,
        };
        first_refusal.get_or_insert(refusal);
        let Some(next) = far.into_iter().find_map(|(read, axis)| fetch::fetched(&scope, read, axis)) else { break };
        program = Cow::Owned(next);
    }
    Err(first_refusal.expect("each round has one"))
}

fn build(grid: Grid, mut shallow: Plan, choices: &Choices) -> Result<Program, Diagnostic> {
    let deep = choices.deep.then(|| deep::deepened(grid, &shallow, choices.freedom, choices.cache_bytes.is_none()));
    // Deep halos only save time, so a plan that the solver cannot prove is left out.
    let deep = deep.flatten().filter(|plan| check::check(grid, plan).is_ok());
    if choices.freedom.reorder {
        halo::overlap(grid, &mut shallow);
    }
    check::check(grid, &shallow).map_err(|fault| unproved(grid.program, fault))?;
    let rounds = deep.as_ref().map(|plan| rounds::Rounds { plan, cache_bytes: choices.cache_bytes });
    Ok(rank::program(grid, &shallow, rounds))
}

/// The dimensions to split, and their plan.
fn decompose(scope: &Scope, Choices { split, freedom, .. }: &Choices) -> Result<(Vec<Dimension>, Plan), Refused> {
    let program = scope.program();
    let refusal = |span, cause: &str, remedy: &str| {
        Box::new((
            Diagnostic::new(span, format!("`{}` cannot be distributed: {cause}", program.name), remedy),
            Vec::new(),
        ))
    };
    if let Some(other) =
        program.equations.iter().find(|it| !matches!(it.action, Action::Assign { .. } | Action::Test(_)))
    {
        return Err(refusal(other.span, "it has a stream or an opaque statement", "run it in one process"));
    }
    let Some((seed, axes)) = grid::seed(program) else {
        return Err(refusal(Span::default(), "no loop runs along an array", "run it in one process"));
    };
    let mut candidates = axes.iter().map(|&axis| Dimension::new(scope, seed, axis)).collect_vec();
    if !split.is_empty() {
        let names = candidates.iter().map(|it| format!("`{}`", it.name)).join(", ");
        let named = |name: &String| {
            let found = candidates.iter().find(|it| it.name == *name).cloned();
            let cause = format!("its main statement has no index `{name}`");
            found.ok_or_else(|| refusal(program[seed].span, &cause, &format!("split along some of {names}")))
        };
        candidates = split.iter().map(named).try_collect()?;
        if split.len() > MOST_CUTS || !split.iter().all_unique() {
            return Err(refusal(Span::default(), "a process grid has up to three different axes", "name each once"));
        }
    }
    let (mut chosen, mut best, mut hindrances) = (Vec::new(), None, Vec::new());
    let last = candidates.len() - 1;
    for (position, mut dimension) in candidates.into_iter().enumerate() {
        // Short rows cost more than a third axis saves.
        if split.is_empty() && chosen.len() == MOST_CUTS - usize::from(position == last) {
            break;
        }
        let name = dimension.name.clone();
        let planned = dimension.place_all(scope, axes.len().max(2)).and_then(|()| {
            let dimensions = [&chosen[..], &[dimension]].concat();
            Ok((plan(Grid { scope, program, dimensions: &dimensions }, freedom.reassociate)?, dimensions))
        });
        match planned {
            Ok((plan, dimensions)) => (best, chosen) = (Some(plan), dimensions),
            Err(hindrance) => hindrances.push((name, hindrance)),
        }
    }
    match best {
        Some(plan) if split.is_empty() || hindrances.is_empty() => Ok((chosen, plan)),
        _ => {
            let causes = hindrances.iter().map(|(name, it)| format!("along `{name}`, {}", it.cause)).join("; ");
            let remedy = if split.is_empty() { "run it in one process" } else { "split along other indices" };
            let mut refused = refusal(hindrances[hindrances.len() - 1].1.span, &causes, remedy);
            refused.1.extend(hindrances.iter().filter_map(|it| it.1.far));
            Err(refused)
        }
    }
}

fn plan(grid: Grid, reassociate: bool) -> Result<Plan, Hindrance> {
    grid.admit()?;
    halo::plan(grid, combine::combines(grid, reassociate)?)
}

fn unproved(program: &Program, fault: Fault) -> Diagnostic {
    let (span, cause) = match fault {
        Fault::Stale(read, _) => (program[read].span, "this read may see a stale ghost"),
        Fault::Partial(access) => (program[access].span, "this access may meet a partial result"),
        Fault::Early(access) => (program[access].span, "this access may run before its halo has come"),
        Fault::Misplaced(equation) => (program[equation].span, "the ranks may not meet alike before this statement"),
    };
    let message = format!("the exchanges are not proved right, so no code was made: {cause}");
    Diagnostic::new(span, message, "split along other indices, and please report this bug in Pleach")
}
