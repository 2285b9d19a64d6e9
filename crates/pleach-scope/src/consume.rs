//! The body of a `consume`, and what its runs have in common when several are under way.
//!
//! `consume v in work until total > 9 { total += 1; count[v] += 1 }` is a `while` of four equations: the test, the take
//! of `v` and the two updates. Workers must see each other's updates of `total`, but may keep `count` to themselves.

use crate::{Access, AccessId, Action, Equation, EquationId, Mode, Program, Subscript};
use itertools::Itertools;
use pleach_expr::{ArrayId, BinaryOp};
use pleach_kernel::Drain;

/// The equations of one `consume`.
#[derive(Clone, Debug)]
pub struct Consume<'p> {
    program: &'p Program,
    /// Its stream and its limits.
    pub from: Drain,
    /// The equation that takes each element.
    pub take: EquationId,
    /// All equations in the loop in source order, so the test of `until` first.
    pub equations: Vec<EquationId>,
}

impl Program {
    /// The `consume` whose elements an equation takes, if it takes any.
    pub fn consume(&self, take: EquationId) -> Option<Consume<'_>> {
        let from = self[take].drain()?;
        let is_inside = |&id: &EquationId| self.shared_loops(take, id) == self[take].depth();
        let before = (0..take.index()).rev().map(EquationId::new).take_while(is_inside).count();
        let equations = (take.index() - before..self.equations.len()).map(EquationId::new).take_while(is_inside);
        Some(Consume { program: self, from, take, equations: equations.collect() })
    }

    /// Each `consume`, in source order.
    pub fn consumes(&self) -> impl Iterator<Item = Consume<'_>> {
        self.equation_ids().filter_map(|id| self.consume(id))
    }
}

impl<'p> Consume<'p> {
    /// Every access in the loop.
    pub fn accesses(&self) -> impl Iterator<Item = (AccessId, &'p Access)> + Clone {
        self.equations.iter().flat_map(|&id| self.program.accesses(id))
    }

    /// The arrays that the body updates, which may therefore change under a run of it at any time.
    pub fn updated(&self) -> impl Iterator<Item = ArrayId> {
        self.accesses().filter(|(_, it)| matches!(it.mode, Mode::Update(_))).map(|(_, it)| it.array).unique()
    }

    /// The arrays of which two workers may touch one element at once: those that the body updates, those in which every
    /// run assigns the same element, and those that it assigns and `until` reads.
    pub fn shared(&self) -> impl Iterator<Item = ArrayId> {
        let is_watched = |array| self.program[self.equations[0]].accesses.iter().any(|it| it.array == array);
        let is_common = move |it: &&Access| it.mode == Mode::Write && (is_fixed(it) || is_watched(it.array));
        self.updated().chain(self.accesses().map(|(_, it)| it).filter(is_common).map(|it| it.array)).unique()
    }

    /// The operator by which the loop updates an array, if it does nothing else with it and the updates commute.
    pub fn gathers(&self, array: ArrayId) -> Option<BinaryOp> {
        let modes = self.accesses().filter(|(_, it)| it.array == array).map(|(_, it)| it.mode);
        modes.map(|mode| if let Mode::Update(op) = mode { op.reduction() } else { None }).all_equal_value().ok()?
    }

    /// An equation that keeps the runs of the body from overlapping, and the reason. `is_own` tells the accesses whose
    /// storage each run has to itself.
    pub fn obstacle(&self, is_own: impl Fn(AccessId) -> bool) -> Option<(EquationId, &'static str)> {
        let in_body = || self.accesses().filter(|(id, _)| id.equation != self.equations[0]);
        let is_scratch = |(id, access): (AccessId, &Access)| {
            access.mode == Mode::Write
                && !is_own(id)
                && is_fixed(access)
                && in_body().any(|(_, other)| other.array == access.array && other.mode.reads())
        };
        let reason = |id: EquationId, equation: &Equation| match equation.action {
            Action::Opaque(_) => Some("is opaque, so it cannot run beside another run of its `consume`"),
            Action::Take { .. } if id != self.take => Some("starts a `consume` inside one that has several workers"),
            _ if self.program.accesses(id).any(is_scratch) => {
                Some("assigns what every run of its `consume` would, in an array that those runs read")
            }
            _ => None,
        };
        self.equations.iter().find_map(|&id| Some((id, reason(id, &self.program[id])?)))
    }
}

/// Whether no data, and so no element of the stream, has a say in what an access touches.
fn is_fixed(access: &Access) -> bool {
    access.subscripts.iter().all(Subscript::is_exact)
}
