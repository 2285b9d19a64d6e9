//! Accesses: which elements an instance of an equation reads and writes.

use crate::EquationId;
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId};
use pleach_kernel::Span;
use pleach_space::Set;

/// An access, by its equation and its position in [`Equation::accesses`](crate::Equation::accesses).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AccessId {
    /// The equation.
    pub equation: EquationId,
    /// The position.
    pub position: usize,
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Reads.
    Read,
    /// Writes.
    Write,
    /// Reads and then writes, as `+=` and the like do.
    Update(BinaryOp),
    /// Adds an element to a stream. Two pushes may run in either order, and at once.
    Push,
    /// Takes an element from a stream.
    Take,
}

impl Mode {
    /// Whether the old value is used.
    pub fn reads(self) -> bool {
        !matches!(self, Self::Write | Self::Push)
    }

    /// Whether the element changes.
    pub fn writes(self) -> bool {
        self != Self::Read
    }

    /// Whether it matters how this and another access of the same element are ordered.
    pub fn conflicts_with(self, other: Self) -> bool {
        !matches!((self, other), (Self::Read, Self::Read) | (Self::Push, Self::Push))
    }
}

/// The coordinates that an access touches along one axis, before a ring wraps them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subscript {
    /// Exactly this one.
    Affine(Affine),
    /// Those that `set` relates to the instance: a piecewise or periodic subscript, or a range.
    Related {
        /// Over indices, parameters and the `Symbol::Axis` of this axis.
        set: Set,
        /// The part of `set` that is surely touched; all of it where the subscript is exact.
        surely: Set,
    },
    /// Any, as data or a non-affine expression decides.
    Unknown,
}

impl Subscript {
    /// Its form, if it is affine.
    pub fn as_affine(&self) -> Option<&Affine> {
        if let Self::Affine(form) = self { Some(form) } else { None }
    }

    /// Whether the indices and parameters decide the coordinates.
    pub fn is_exact(&self) -> bool {
        match self {
            Self::Affine(_) => true,
            Self::Related { set, surely } => set == surely,
            Self::Unknown => false,
        }
    }
}

/// One read or write of an equation. Equal reads of one equation are listed once.
#[derive(Clone, Debug)]
pub struct Access {
    /// The array.
    pub array: ArrayId,
    /// What it does.
    pub mode: Mode,
    /// The element as a `Node::Load`; none for a stream, or a region of an opaque statement.
    pub element: Option<ExprId>,
    /// The coordinates along each axis.
    pub subscripts: Vec<Subscript>,
    /// The part of the equation's domain outside which `select`, `and` and `or` skip it; none for the whole domain.
    pub condition: Option<Set>,
    /// Whether it happens at every such instance, whatever the data. Never so under a mask, or in a loop with a dynamic
    /// bound or a `while`.
    pub certain: bool,
    /// Its place in the text.
    pub span: Span,
}

impl Access {
    /// Whether all its subscripts are affine.
    pub fn is_affine(&self) -> bool {
        self.subscripts.iter().all(|subscript| subscript.as_affine().is_some())
    }
}
