//! The questions that passes ask about dependences.
#![allow(unused_variables, dead_code)]

use crate::{AccessId, EquationId, Program};
use pleach_expr::ArrayId;
use std::cmp::Ordering;

/// Which pairs of instances a question is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Meeting {
    /// The outer indices up to this depth are equal in both instances, whether or not the loops are shared.
    pub depth: usize,
    /// How the first instance's index at `depth` compares with the second's; none for any way.
    pub next: Option<Ordering>,
}

/// The access map and the dependences of a program, computed on demand and kept.
pub struct Scope<'p> {
    program: &'p Program,
}

impl<'p> Scope<'p> {
    /// Indexes the accesses by array.
    pub fn new(program: &'p Program) -> Self {
        todo!()
    }

    /// The program.
    pub fn program(&self) -> &'p Program {
        todo!()
    }

    /// The accesses that read `array`, in source order.
    pub fn reads(&self, array: ArrayId) -> &[AccessId] {
        todo!()
    }

    /// The accesses that write `array`, in source order.
    pub fn writes(&self, array: ArrayId) -> &[AccessId] {
        todo!()
    }

    /// The equations that share with `equation` an array that one of the two writes, itself included, in source order.
    pub fn neighbours(&self, equation: EquationId) -> Vec<EquationId> {
        todo!()
    }

    /// Whether two accesses may touch one stored element at such a pair of instances. `false` is a proof.
    pub fn may_overlap(&self, a: AccessId, b: AccessId, meeting: Meeting) -> bool {
        todo!()
    }

    /// The pairs of an access of `a` and an access of `b`, at least one a write, that may overlap. Lazy.
    pub fn conflicts(
        &self,
        a: EquationId,
        b: EquationId,
        meeting: Meeting,
    ) -> impl Iterator<Item = (AccessId, AccessId)> {
        std::iter::empty()
    }

    /// Whether each iteration of a loop could have its own copy of the temp `array`. The loop holds `equations`, has
    /// equal indices above `depth`, and runs over the index at `depth`. True if every read in it surely sees a write of
    /// its own iteration, and no read outside it can see a write in it.
    pub fn is_private(&self, array: ArrayId, equations: &[EquationId], depth: usize) -> bool {
        todo!()
    }
}
