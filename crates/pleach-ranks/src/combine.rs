//! Finds where the ranks combine what they have done to an array of which each has a copy.
//!
//! ```text
//! for t { for p { rec[t, p] = 0; rec[t, p] += u[t, ix[p]] } }
//! ```
//!
//! Only the rank that owns `ix[p]` adds to `rec`. Nothing reads it in the loop, so the ranks keep partial sums all
//! through, and add them up once, after it. Where all but one rank leave zero bits, as for a plain `=`, the sum is an or.

use crate::dimension::{Hindrance, Lie};
use crate::grid::{Grid, ids, outer_points, statements, steering};
use crate::halo::{hull, ranges};
use crate::plan::Combine;
use itertools::Itertools;
use pleach_cluster::gathers_by;
use pleach_expr::{ArrayId, BinaryOp};
use pleach_scope::{AccessId, EquationId, Mode};
use pleach_space::Set;
use std::ops::Range;

struct Finder<'a> {
    grid: Grid<'a>,
    reassociate: bool,
    array: ArrayId,
    found: &'a mut Vec<Combine>,
}

/// The widest stretches of the program over which partial results can stay apart.
pub fn combines(grid: Grid, reassociate: bool) -> Result<Vec<Combine>, Hindrance> {
    let (program, mut found) = (grid.program, Vec::new());
    let partial = program.equation_ids().filter(|&id| grid.partial(id) != 0).filter_map(|id| grid.write(id));
    for array in partial.map(|write| program[write].array).unique() {
        Finder { grid, reassociate, array, found: &mut found }.among(0..program.equations.len(), 0)?;
    }
    Ok(found)
}

impl Finder<'_> {
    fn uses(&self, equations: &Range<usize>) -> impl Iterator<Item = AccessId> + Clone {
        let all = self.grid.scope.accesses(self.array);
        let position = |equation: usize| all.partition_point(|id| id.equation.index() < equation);
        all[position(equations.start)..position(equations.end)].iter().copied()
    }

    fn partial_writes(&self, equations: &Range<usize>) -> impl Iterator<Item = AccessId> {
        let program = self.grid.program;
        self.uses(equations).filter(move |&id| program[id].mode.writes() && self.grid.partial(id.equation) != 0)
    }

    /// The one way in which these equations change the array, if they do nothing else with it.
    fn operator(&self, equations: &Range<usize>) -> Option<Option<BinaryOp>> {
        let (grid, program) = (self.grid, self.grid.program);
        let operator = |id: AccessId| match program[id].mode {
            Mode::Write => Some(None),
            Mode::Update(op @ (BinaryOp::Min | BinaryOp::Max)) => Some(Some(op)),
            _ => gathers_by(program, id, self.reassociate).map(Some),
        };
        let op = self.partial_writes(equations).map(operator).all_equal_value().ok()??;
        let suits = |id: AccessId| operator(id) == Some(op) || operator(id) == Some(None);
        let cuts = self.partial_writes(equations).map(|id| grid.partial(id.equation));
        (self.uses(equations).all(suits) && (op.is_some() || cuts.dedup().count() == 1)).then_some(op)
    }

    fn among(&mut self, equations: Range<usize>, depth: usize) -> Result<(), Hindrance> {
        let (grid, program) = (self.grid, self.grid.program);
        let mut open: Option<Range<usize>> = None;
        for statement in statements(program, equations, depth) {
            let Some(write) = self.partial_writes(&statement).next() else { continue };
            if let Some(run) = open.take() {
                if self.operator(&(run.start..statement.end)).is_some() {
                    open = Some(run.start..statement.end);
                    continue;
                }
                self.close(run, depth)?;
            }
            let first = EquationId::new(statement.start);
            if self.operator(&statement).is_some() {
                open = Some(statement);
            } else if program[first].depth() > depth && grid.is_common(first, depth + 1) {
                self.among(statement, depth + 1)?;
            } else if self.partial_writes(&statement).any(|id| self.is_ordered_sum(id)) {
                return Err(Hindrance::at(
                    program,
                    write,
                    "gathers floats from all over it, in an order that must stay",
                ));
            } else {
                return Err(Hindrance::at(program, write, "carries a value along it"));
            }
        }
        open.map_or(Ok(()), |run| self.close(run, depth))
    }

    fn is_ordered_sum(&self, id: AccessId) -> bool {
        let gathers = |reassociate| gathers_by(self.grid.program, id, reassociate);
        matches!((gathers(true), gathers(self.reassociate)), (Some(BinaryOp::Add | BinaryOp::Mul), None))
    }

    fn close(&mut self, equations: Range<usize>, depth: usize) -> Result<(), Hindrance> {
        let (grid, program, array) = (self.grid, self.grid.program, self.array);
        let op = self.operator(&equations).expect("a run has one");
        if op.is_none() {
            self.partial_writes(&equations).try_for_each(|write| self.admit_assignment(write))?;
        }
        let cuts = self.partial_writes(&equations).fold(0, |cuts, id| cuts | grid.partial(id.equation));
        let boxes = self.uses(&equations).map(|id| ranges(grid, id, depth));
        let ranges = boxes.reduce(|a, b| hull(&a, &b)).expect("a run writes");
        let points = ids(equations.clone()).map(|id| outer_points(program, id, depth));
        let domain = points.fold(Set::empty(), |all, points| all.union(&points)).coalesce();
        self.found.push(Combine { depth, domain, equations, array, ranges, op, cuts });
        Ok(())
    }

    /// Every rank must be able to tell which element an instance assigns, to clear it.
    fn admit_assignment(&self, write: AccessId) -> Result<(), Hindrance> {
        let (grid, program, id) = (self.grid, self.grid.program, write.equation);
        let target = program[write].element.expect("it is an assignment");
        let steering = program.exprs.post_order(steering(&program[id], usize::MAX).chain([target]));
        let is_far = |array| {
            let mut cuts = grid.dimensions.iter().enumerate();
            cuts.any(|(cut, it)| grid.partial(id) >> cut & 1 == 1 && it.lie(array) != Lie::Copied)
        };
        let mut accesses = program[id].accesses.iter().filter(|access| is_far(access.array));
        if accesses.any(|access| access.element.is_some_and(|it| steering.contains(&it))) {
            return Err(Hindrance::at(program, write, "is assigned by whichever cell the data choose"));
        }
        Ok(())
    }
}
