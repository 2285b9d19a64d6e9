//! Loop properties: what stands between a loop and running its iterations in any order.
//!
//! In `for i { t = a[i]; s += t*t }` with a temp `t`, the iterations conflict on `t` and on `s`. The loop is parallel if
//! each has its own `t`, and if the sum may be gathered in any order.

use crate::Freedom;
use crate::graph::pairs;
use pleach_expr::{ArrayId, BinaryOp, Symbol};
use pleach_kernel::Role;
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
        let gathers_by = |id| gathers_by(program, id, freedom.reassociate);
        let commute = |a, b| gathers_by(a).is_some() && gathers_by(a) == gathers_by(b);
        let pairs = pairs(scope, equations);
        let conflicts = |next| pairs.iter().flat_map(move |&(a, b)| scope.conflicts(a, b, Meeting { depth, next }));

        let mut found = Self::parallel();
        let mut tried = Vec::new();
        let mut make_private = |found: &mut Self, array: ArrayId| {
            if freedom.privatize && program[array].role == Role::Temp && !tried.contains(&array) {
                tried.push(array);
                found.private.extend(scope.is_private(array, equations, depth).then_some(array));
            }
            found.private.contains(&array)
        };
        for (a, b) in conflicts(Some(Ordering::Less)).chain(conflicts(Some(Ordering::Greater))) {
            if commute(a, b) {
                found.reductions.extend([a, b]);
            } else if !make_private(&mut found, program[a].array) {
                return Self::sequential();
            }
        }
        found.reductions.retain(|&update| !found.private.contains(&program[update].array));
        found.merge(&Self::parallel());
        let is_gathered = |id| found.reductions.binary_search(&id).is_ok();
        // A partial result would be seen even by an access of the same iteration.
        let is_disturbed = |(a, b)| is_gathered(a) != is_gathered(b) || is_gathered(a) && !commute(a, b);
        if !found.reductions.is_empty() && conflicts(None).any(is_disturbed) { Self::sequential() } else { found }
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
