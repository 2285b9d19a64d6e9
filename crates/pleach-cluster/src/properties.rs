//! Loop properties: what stands between a loop and running its iterations in any order.
//!
//! In `for i { t = a[i]; s += t*t }` with a temp `t`, the iterations conflict on `t` and on `s`. The loop is parallel if
//! each has its own `t`, and if the sum may be gathered in any order.

use crate::Freedom;
use itertools::{Itertools, iproduct};
use pleach_expr::{ArrayId, BinaryOp, Symbol};
use pleach_scope::{AccessId, EquationId, Meeting, Mode, Program, Scope, Subscript};
use pleach_space::Extent;
use std::cmp::Ordering;
use std::fmt;

/// The weakest claim that holds of a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Parallelism {
    /// No two iterations conflict.
    Parallel,
    /// No two would, if each had its own copy of some temps.
    ParallelIfPrivate,
    /// Iterations also update common elements, in ways that commute.
    Reduction,
    /// Anything else, and whatever is unknown.
    Sequential,
}

impl fmt::Display for Parallelism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Parallel => "parallel",
            Self::ParallelIfPrivate => "parallel if private",
            Self::Reduction => "reduction",
            Self::Sequential => "sequential",
        })
    }
}

/// What is known of a loop. The values form a lattice under [`Properties::merge`], with sequential at the top.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Properties {
    sequential: bool,
    private: Vec<ArrayId>,
    reductions: Vec<AccessId>,
}

impl Properties {
    /// Nothing is known.
    pub fn sequential() -> Self {
        Self { sequential: true, ..Self::parallel() }
    }

    /// No two iterations conflict.
    pub fn parallel() -> Self {
        Self { sequential: false, private: Vec::new(), reductions: Vec::new() }
    }

    /// No two iterations conflict, but in these updates.
    pub fn reducing(mut updates: Vec<AccessId>) -> Self {
        updates.sort();
        updates.dedup();
        Self { reductions: updates, ..Self::parallel() }
    }

    /// The claim in one word.
    pub fn parallelism(&self) -> Parallelism {
        match self {
            Self { sequential: true, .. } => Parallelism::Sequential,
            Self { reductions, .. } if !reductions.is_empty() => Parallelism::Reduction,
            Self { private, .. } if !private.is_empty() => Parallelism::ParallelIfPrivate,
            _ => Parallelism::Parallel,
        }
    }

    /// The temps of which each iteration needs its own copy.
    pub fn private(&self) -> &[ArrayId] {
        &self.private
    }

    /// Notes that each iteration now has its own copy of a temp.
    pub fn privatize(&mut self, temp: ArrayId) {
        self.private.retain(|&array| array != temp);
    }

    /// The updates that iterations have in common, sorted. Nothing else in the loop touches their elements.
    pub fn reductions(&self) -> &[AccessId] {
        &self.reductions
    }

    /// Follows the equations of its updates to their new positions, which are in the same order.
    pub fn renumber(&mut self, new: impl Fn(EquationId) -> EquationId) {
        self.reductions.iter_mut().for_each(|update| update.equation = new(update.equation));
    }

    /// Weakens the claim to one that holds of both.
    pub fn merge(&mut self, other: &Self) {
        fn unite<T: Ord + Copy>(into: &mut Vec<T>, more: &[T]) {
            into.extend(more);
            into.sort();
            into.dedup();
        }
        if self.sequential || other.sequential {
            *self = Self::sequential();
        } else {
            unite(&mut self.private, &other.private);
            unite(&mut self.reductions, &other.reductions);
        }
    }

    /// Whether the iterations of this loop over the index at `depth` can be dealt out to threads or lanes: it is not
    /// sequential, and each reduction gathers into one element that is known to exist, for which a partial result can
    /// stand in.
    pub fn can_spread(&self, program: &Program, depth: usize) -> bool {
        let varies = |symbol| matches!(symbol, Symbol::Index(d) if d as usize >= depth);
        let is_fixed = |&update: &AccessId| {
            program[update].subscripts.iter().enumerate().all(|(axis, subscript)| {
                matches!(subscript, Subscript::Affine(form) if !form.mentions(varies))
                    && !program.needs_check(update, axis)
            })
        };
        !self.sequential && self.reductions.iter().all(is_fixed)
    }

    /// The properties of a loop over the index at `depth` that holds `equations`, which are in source order.
    pub(crate) fn of(scope: &Scope, equations: &[EquationId], depth: usize, freedom: Freedom) -> Self {
        let program = scope.program();
        let is_while = program[equations[0]].space.intervals[depth].extent == Extent::While;
        if is_while || equations.iter().any(|&id| program[id].is_sync() || program[id].drain().is_some()) {
            return Self::sequential();
        }
        let carrier = Carrier { scope, depth, reassociate: freedom.reassociate };
        let cells = scope.written_cells(equations).into_iter().filter(|cell| !carrier.separates(cell)).collect_vec();
        let mut found = Self::parallel();
        for cell in &cells {
            let array = program[cell[0]].array;
            if found.private.contains(&array) || !carrier.orders(cell) {
                continue;
            } else if !freedom.privatize || !scope.is_private(array, equations, depth) {
                return Self::sequential();
            }
            found.private.push(array);
        }
        for cell in cells.iter().filter(|cell| !found.private.contains(&program[cell[0]].array)) {
            let Some(updates) = carrier.reductions(cell) else { return Self::sequential() };
            found.reductions.extend(updates);
        }
        found.merge(&Self::parallel());
        found
    }
}

/// A loop over the index at `depth`, and what it carries between its accesses to one cell.
struct Carrier<'a> {
    scope: &'a Scope<'a>,
    depth: usize,
    reassociate: bool,
}

impl Carrier<'_> {
    /// Whether each iteration plainly has elements of its own: along some axis all subscripts are the same `index + c`.
    fn separates(&self, cell: &[AccessId]) -> bool {
        let program = self.scope.program();
        let first = &program[cell[0]];
        first.subscripts.iter().enumerate().any(|(axis, subscript)| {
            let is_own = |(symbol, _)| symbol == Symbol::index(self.depth);
            matches!(subscript, Subscript::Affine(form) if form.as_shifted_symbol().is_some_and(is_own))
                && program.ring_length(first.array, axis).is_none()
                && cell.iter().all(|&other| program[other].subscripts[axis] == *subscript)
        })
    }

    fn operation(&self, access: AccessId) -> Option<BinaryOp> {
        gathers_by(self.scope.program(), access, self.reassociate)
    }

    fn commute(&self, a: AccessId, b: AccessId) -> bool {
        self.operation(a).is_some() && self.operation(a) == self.operation(b)
    }

    fn meet(&self, a: AccessId, b: AccessId, next: Option<Ordering>) -> bool {
        let program = self.scope.program();
        program[a].mode.conflicts_with(program[b].mode)
            && self.scope.may_overlap(a, b, Meeting { depth: self.depth, next })
    }

    fn carries(&self, a: AccessId, b: AccessId) -> bool {
        self.meet(a, b, Some(Ordering::Less)) || a != b && self.meet(a, b, Some(Ordering::Greater))
    }

    /// Whether two iterations may conflict in a way that does not commute.
    fn orders(&self, cell: &[AccessId]) -> bool {
        let writes = cell.iter().filter(|&&id| self.scope.program()[id].mode.writes());
        !cell.iter().all(|&other| self.commute(cell[0], other))
            && iproduct!(writes, cell).any(|(&a, &b)| !self.commute(a, b) && self.carries(a, b))
    }

    /// The updates that iterations have in common. None if anything else, even in one iteration, would see a partial result.
    fn reductions(&self, cell: &[AccessId]) -> Option<Vec<AccessId>> {
        let is_shared = |a| std::iter::once(&a).chain(cell).any(|&b| self.commute(a, b) && self.carries(a, b));
        let (shared, others): (Vec<_>, Vec<_>) =
            cell.iter().partition(|&&a| self.operation(a).is_some() && is_shared(a));
        let is_mixed = !shared.iter().map(|&update| self.operation(update)).all_equal();
        let clash = iproduct!(&shared, &others).any(|(&a, &b)| self.meet(a, b, None))
            || is_mixed
                && shared.iter().tuple_combinations().any(|(&a, &b)| !self.commute(a, b) && self.meet(a, b, None));
        (!clash).then_some(shared)
    }
}

/// The operation under which an update commutes with others of its kind, if it does.
pub fn gathers_by(program: &Program, access: AccessId, reassociate: bool) -> Option<BinaryOp> {
    match program[access].mode {
        Mode::Update(op) if reassociate || !program[program[access].array].ty.is_float() => op.reduction(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_merged_with_anything_is_not_parallel() {
        let private = Properties { private: vec![ArrayId(0)], ..Properties::parallel() };
        let mut merged = Properties::parallel();
        merged.merge(&private);
        assert_eq!(merged.parallelism(), Parallelism::ParallelIfPrivate);
        merged.merge(&Properties::sequential());
        merged.merge(&Properties::parallel());
        assert_eq!(merged, Properties::sequential());
    }
}
