//! Groups the equations of a loop body: two share a loop if what they have in common outweighs the rows that it gains.

use super::{Rows, rows_of_elements};
use crate::factor::Fixed;
use itertools::Itertools;
use pleach_expr::{ArrayId, ExprId, Node};
use pleach_scope::{Action, EquationId, Program};
use rustc_hash::FxHashSet;
use std::ops::BitOr;

/// Each row past three quarters of the limit slows a loop by this part.
const CROWDING: f64 = 1.0 / 40.0;
/// An access takes as long as this many operations.
const ACCESS: f64 = 2.0;
/// So does each loop, for each point.
const LOOP: f64 = 4.0;

/// Equations that share a loop.
struct Group {
    equations: Vec<EquationId>,
    rows: Rows,
    /// The elements that it reads and writes, and the floats that it computes at each point.
    elements: FxHashSet<ExprId>,
    operations: FxHashSet<ExprId>,
    /// Each array, and whether it is written.
    arrays: Vec<(ArrayId, bool)>,
}

impl Group {
    /// What a point costs in one loop with `other`.
    fn cost_with(&self, other: &Self, most: u32) -> f64 {
        let elements = self.elements.union(&other.elements).count() as f64;
        let work = LOOP + ACCESS * elements + self.operations.union(&other.operations).count() as f64;
        work * (1.0 + CROWDING * f64::from((self.rows | other.rows).count().saturating_sub(most - most / 4)))
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        self.arrays.iter().cartesian_product(&other.arrays).any(|(a, b)| a.0 == b.0 && (a.1 || b.1))
    }

    fn absorb(&mut self, other: Self) {
        self.rows = self.rows | other.rows;
        self.equations.extend(other.equations);
        self.elements.extend(other.elements);
        self.operations.extend(other.operations);
        self.arrays.extend(other.arrays);
    }
}

/// The assignments of a parallel loop as the bodies of several, in an order that keeps their dependences. A loop should
/// walk at most `most` rows. The equations in `alone` share theirs with none.
pub fn grouped(program: &Program, body: &[EquationId], alone: &[EquationId], most: u32) -> Vec<Vec<EquationId>> {
    let (exprs, rows, mut fixed) = (&program.exprs, rows_of_elements(program, body), Fixed::default());
    let group = |&id: &EquationId| {
        let Action::Assign { value, .. } = program[id].action else { unreachable!("the body has only assignments") };
        let elements: FxHashSet<_> = program[id].accesses.iter().filter_map(|access| access.element).collect();
        let computed = exprs.post_order_until([value], |id| matches!(exprs[id], Node::Load(..))).into_iter();
        Group {
            equations: vec![id],
            rows: elements.iter().map(|element| rows[element]).fold(Rows::default(), Rows::bitor),
            operations: computed.filter(|&id| !fixed.holds(exprs, id)).collect(),
            elements,
            arrays: program[id].accesses.iter().map(|access| (access.array, access.mode.writes())).unique().collect(),
        }
    };
    let mut groups = body.iter().map(group).collect_vec();
    loop {
        let apart = groups.iter().map(|group| group.cost_with(group, most)).collect_vec();
        let may_join = |&(first, second): &(usize, usize)| {
            [first, second].iter().all(|&at| !alone.contains(&groups[at].equations[0]))
                && !groups[first + 1..second].iter().any(|passed| passed.conflicts_with(&groups[second]))
        };
        let saving = |(a, b): (usize, usize)| (apart[a] + apart[b] - groups[a].cost_with(&groups[b], most), a, b);
        let savings = (0..groups.len()).tuple_combinations().filter(may_join).map(saving);
        let Some((_, first, second)) = savings.filter(|it| it.0 > 0.0).max_by(|a, b| a.0.total_cmp(&b.0)) else {
            return groups.into_iter().map(|group| group.equations).collect();
        };
        let second = groups.remove(second);
        groups[first].absorb(second);
    }
}
