//! Distribution over MPI ranks: block decomposition, halo exchanges, and the proof that they suffice.
//!
//! [`distribute`] turns a program into the one that each rank runs, which takes the same road as any other: it is
//! clustered, scheduled, checked and lowered. [`traffic`] counts what it sends.

mod around;
mod block;
mod carry;
mod check;
mod combine;
mod deep;
mod dimension;
mod fetch;
mod grid;
mod halo;
mod held;
mod local;
mod plan;
mod rank;
mod reach;
mod rim;
mod rounds;
mod split;
mod subscript;
#[cfg(test)]
mod tests;
mod traffic;

pub use traffic::{Flow, Traffic, traffic};

use check::Fault;
use grid::Grid;
use plan::Plan;
use pleach_cluster::Freedom;
use pleach_kernel::Diagnostic;
use pleach_scope::{Program, Scope};
use split::{Refused, decompose};
use std::borrow::Cow;

/// The most reads that are fetched from afar so that some axis can be split.
const MOST_FETCHES: usize = 64;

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
        let Refused { refusal, far } = match decompose(&scope, choices) {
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
    carry::carry(grid, &mut shallow);
    if choices.freedom.reorder {
        halo::overlap(grid, &mut shallow);
    }
    check::check(grid, &shallow).map_err(|fault| unproved(grid.program, fault))?;
    let rounds = deep.as_ref().map(|plan| rounds::Rounds { plan, cache_bytes: choices.cache_bytes });
    Ok(rank::program(grid, &shallow, rounds))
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
