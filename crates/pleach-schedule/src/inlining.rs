//! Chooses the temps that are cheaper to compute again than to store.
//!
//! A flux that is one difference, read at two faces, costs less twice over than a loop of its own, a store and two loads.
//! A Laplacian that is read at five points does not. Readers are decided first, so each temp is judged by the reads that
//! it will really have.

use crate::MOST_SLIM_ROWS;
use itertools::Itertools;
use pleach_cluster::rows_walked;
use pleach_cost::operations;
use pleach_expr::{Affine, ArrayId, Symbol};
use pleach_kernel::Role;
use pleach_scope::{Access, AccessId, Action, Scope};
use pleach_stree::{Rewrite, Schedule};

/// What a store and a loop around it cost, in additions. A load costs one more than an addition.
const STORE: usize = 8;
/// The same for a store that needs no loop of its own.
const STORE_IN_PASSING: usize = 1;
/// A statement grows to at most this many accesses, which registers can hold the rows of.
const MOST_ACCESSES: usize = 24;
/// Past this many temps, looking at the whole program for each would take too long.
const MOST_TEMPS: usize = 128;

/// Inlines the temps for which that pays and is legal.
pub fn inline_temps(schedule: &mut Schedule) {
    let program = schedule.program();
    let writes = program.equations.iter().flat_map(|equation| &equation.accesses).filter(|access| access.mode.writes());
    let is_declared = |array: &ArrayId| array.index() < program.declared_arrays && program[*array].role == Role::Temp;
    let temps = writes.map(|access| access.array).filter(is_declared).unique().collect_vec();
    for &temp in temps.iter().rev().take(MOST_TEMPS) {
        if pays(&Scope::new(schedule.program()), temp).is_some() {
            // A temp whose inputs change before it is read just stays.
            _ = schedule.draft(Rewrite::Inline { temp: schedule.program()[temp].name.clone() });
        }
    }
}

fn pays(scope: &Scope, temp: ArrayId) -> Option<()> {
    let (program, &write) = (scope.program(), scope.writes(temp).iter().exactly_one().ok()?);
    let writer = &program[write.equation];
    let Action::Assign { value, update: None, .. } = writer.action else { return None };
    // A read that data decide may need a check, which would keep all the readers from vectors.
    let own = program.affine_subscripts(write).filter(|_| writer.accesses.iter().all(|access| access.certain))?;
    // The indices that do not subscript it are loops that its readers share, so each value has few readers.
    let is_subscript = |&depth: &usize| own.iter().any(|form| form.coefficient(Symbol::index(depth)) != 0);
    let shared = (0..writer.depth()).rfind(|depth| !is_subscript(depth)).map_or(0, |depth| depth + 1);
    let is_shift = |(a, b): (&Affine, &&Affine)| a.terms() == b.terms() && a.as_shifted_symbol().is_some();
    let is_near = |&read: &AccessId| {
        let (reader, count) = (&program[read.equation], scope.accesses_in(temp, read.equation).len());
        reader.depth() == writer.depth()
            && reader.space.shared_depth(&writer.space) >= shared
            && matches!(reader.action, Action::Assign { .. })
            && reader.accesses.len() + count * writer.accesses.len().saturating_sub(2) <= MOST_ACCESSES
            && program.affine_subscripts(read).is_some_and(|forms| forms.into_iter().zip(&own).all(is_shift))
    };
    let (reads, loads) = (scope.reads(temp), writer.accesses.len() - 1);
    let again =
        reads.len().checked_sub(1)? * operations(&program.exprs, value) as usize + loads * (reads.len() - 1) / 4;
    (!own.is_empty() && reads.iter().all(is_near)).then_some(())?;
    let store = if is_handed_down(scope, write) { STORE_IN_PASSING } else { STORE };
    (again <= store + 2 * reads.len()).then_some(())
}

/// Whether a temp only goes from row to row of its one reader, within levels that have nothing to do with each other. In
/// a slim program it then rolls through a few rows, and is computed in the reader's loop.
fn is_handed_down(scope: &Scope, write: AccessId) -> bool {
    let (program, temp) = (scope.program(), scope.program()[write].array);
    let Ok(reader) = scope.reads(temp).iter().map(|read| read.equation).all_equal_value() else { return false };
    let is_level = |index: usize, access: &Access| {
        let is_unshifted = |form: &Affine| form.coefficient(Symbol::index(index)) == 0 || form.offset() == 0;
        access.subscripts.iter().all(|it| it.as_affine().is_some_and(is_unshifted))
    };
    let accesses = || [write.equation, reader].into_iter().flat_map(|id| &program[id].accesses);
    let Some(lane) = program[reader].depth().checked_sub(1) else { return false };
    rows_walked(program, &program.equation_ids().collect_vec()) <= MOST_SLIM_ROWS
        && accesses().filter(|it| it.array == temp).all(|it| is_level(lane, it))
        && (0..lane).any(|index| accesses().all(|it| is_level(index, it)))
}
