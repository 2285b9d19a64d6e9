//! Equations: a kernel's statements with all control flow folded into domains and guards.
//!
//! The index at depth `d` is `Symbol::Index(d)` in every equation. Equations stand in source order, and two share the
//! loops whose stamps are equal, so one instance runs before another if it is earlier in those loops or, being equal
//! there, belongs to the earlier equation. Each statement of a `forall` has loops of its own.

use crate::{Access, Landmark};
use pleach_expr::{ArrayId, BinaryOp, ExprId};
use pleach_kernel::{Diagnostic, Drain, Opaque, Span, StatementId};
use pleach_space::{Extent, IterationSpace, Set};
use std::ops::Range;

pleach_expr::id! {
    /// An equation, by its position in source order.
    EquationId
}

pleach_expr::id! {
    /// One branch of one `if`, or a part of its condition.
    GuardId
}

/// A condition that an equation runs under.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guard {
    /// Equal in all the equations of the branch.
    pub id: GuardId,
    /// How many loops enclose the `if`.
    pub depth: usize,
    /// Of type `Bool`.
    pub condition: ExprId,
    /// Exactly where the condition holds, if indices and integer parameters decide that. It is then part of the
    /// equation's domain too. Without it the guard is a mask.
    pub set: Option<Set>,
}

impl Guard {
    /// Whether both test one condition, and both or neither are masks.
    pub fn is_like(&self, other: &Self) -> bool {
        self.condition == other.condition && self.set.is_some() == other.set.is_some()
    }
}

/// What each instance of an equation does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Stores to an element, as [`pleach_kernel::StatementKind::Assign`] does.
    Assign {
        /// The element, as a `Node::Load`.
        target: ExprId,
        /// The operator of `+=` and the like.
        update: Option<BinaryOp>,
        /// The right side.
        value: ExprId,
    },
    /// Leaves the innermost loop, a `while` whose first equation this is, unless the condition holds.
    Test(ExprId),
    /// Runs the caller's code.
    Opaque(Opaque),
    /// Adds an element to a stream.
    Push {
        /// The stream.
        stream: ArrayId,
        /// The element.
        value: ExprId,
    },
    /// Moves an element of a stream to a scalar. This makes the innermost loop, a `while`, a `consume`: its trips start
    /// only while the stream has an element, and may run in any order and at once.
    Take {
        /// The stream, and who may take from it.
        from: Drain,
        /// The scalar, as a `Node::Load`.
        target: ExprId,
    },
}

/// One statement over its domain.
#[derive(Clone, Debug)]
pub struct Equation {
    /// The statement that it came from.
    pub statement: StatementId,
    /// What schedules call it: the array, stream or scalar that it writes, the caller's id, `while` or `consume`, with its rank, as in
    /// `C#2`, where several have that name. None for an equation that a pass has added.
    pub name: Option<String>,
    /// That statement's place in the text.
    pub span: Span,
    /// That statement's place in the caller's own source.
    pub origin: Option<String>,
    /// The loops around it.
    pub space: IterationSpace,
    /// The depths of the loops that come from a `forall`, outermost first: one range for each `forall` statement that
    /// the equation is or lies in, with directly nested `forall`s as one. The equations whose stamps are equal at a
    /// range's start make up that statement.
    pub foralls: Vec<Range<usize>>,
    /// The instances, over indices and parameters, after widening. Exact but for masks, dynamic bounds and `while`s,
    /// which it leaves unconstrained.
    pub domain: Set,
    /// The conditions around it, outermost first.
    pub guards: Vec<Guard>,
    /// What it does.
    pub action: Action,
    /// Everything that an instance touches, in order: bounds and guards, then the action's reads, then its writes.
    pub accesses: Vec<Access>,
    /// Where it lies along the axes on which its subscripts alone do not show that.
    pub landmarks: Vec<Landmark>,
}

impl Equation {
    /// The number of loops around it.
    pub fn depth(&self) -> usize {
        self.space.depth()
    }

    /// Whether it is a sync of the caller's.
    pub fn is_sync(&self) -> bool {
        matches!(&self.action, Action::Opaque(call) if call.is_sync)
    }

    /// The stream that it takes from, if it starts the body of a `consume`.
    pub fn drain(&self) -> Option<Drain> {
        if let Action::Take { from, .. } = self.action { Some(from) } else { None }
    }

    /// Whether every point of the domain runs, whatever the data.
    pub fn is_certain(&self) -> bool {
        self.guards.iter().all(|guard| guard.set.is_some())
            && self.space.intervals.iter().all(|interval| matches!(interval.extent, Extent::Affine { .. }))
    }

    /// A refusal at `span`, with the equation's origin.
    pub(crate) fn refusal(&self, span: Span, message: impl Into<String>, remedy: impl Into<String>) -> Diagnostic {
        Diagnostic::new(span, message, remedy).with_origin(self.origin.as_deref())
    }

    /// Replaces each expression of the equation. [`Program::refresh`](crate::Program::refresh) must follow.
    pub fn map_exprs(&mut self, mut map: impl FnMut(ExprId) -> ExprId) {
        let mut apply = |id: &mut ExprId| *id = map(*id);
        for interval in &mut self.space.intervals {
            if let Extent::Dynamic { lo, hi, .. } = &mut interval.extent {
                apply(lo);
                apply(hi);
            }
        }
        self.guards.iter_mut().for_each(|guard| apply(&mut guard.condition));
        match &mut self.action {
            Action::Assign { target, value, .. } => {
                apply(target);
                apply(value);
            }
            Action::Test(id) | Action::Push { value: id, .. } | Action::Take { target: id, .. } => apply(id),
            Action::Opaque(opaque) => {
                for (lo, hi) in opaque.regions.iter_mut().flat_map(|region| &mut region.ranges) {
                    apply(lo);
                    apply(hi);
                }
            }
        }
    }
}
