//! How tightly the operators of the kernel language bind, for its parser and its printers.

use crate::{BinaryOp, UnaryOp};

/// How tightly an operator binds, from loosest to tightest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    /// `or`
    Or,
    /// `and`
    And,
    /// `not`
    Not,
    /// `==` and the other comparisons.
    Comparison,
    /// `+` and `-`.
    Sum,
    /// `*`, `/`, `//` and `%`.
    Product,
    /// The sign `-`.
    Sign,
    /// `**`
    Power,
    /// Literals, names, elements and calls.
    Atom,
}

impl Precedence {
    /// That of `a op b`. `min`, `max` and `fmod` are calls.
    pub fn of(op: BinaryOp) -> Self {
        use BinaryOp::*;
        match op {
            Or => Self::Or,
            And => Self::And,
            Eq | Ne | Lt | Le | Gt | Ge => Self::Comparison,
            Add | Sub => Self::Sum,
            Mul | Div | FloorDiv | Mod => Self::Product,
            Pow => Self::Power,
            Min | Max | Fmod => Self::Atom,
        }
    }

    /// That of `op a`. All but `-` and `not` are calls.
    pub fn of_unary(op: UnaryOp) -> Self {
        match op {
            UnaryOp::Not => Self::Not,
            UnaryOp::Neg => Self::Sign,
            _ => Self::Atom,
        }
    }

    /// The loosest expression that needs no parentheses to the left of a binary operator of this precedence.
    pub fn left_operand(self) -> Self {
        match self {
            Self::Power => Self::Atom,
            Self::Comparison => Self::Sum,
            _ => self,
        }
    }

    /// The loosest expression that needs no parentheses to the right of a binary operator of this precedence.
    pub fn right_operand(self) -> Self {
        match self {
            Self::Or => Self::And,
            Self::And => Self::Not,
            Self::Comparison => Self::Sum,
            Self::Sum => Self::Product,
            _ => Self::Sign,
        }
    }

    /// Whether `a op b op c` is `(a op b) op c`.
    pub fn chains(self) -> bool {
        matches!(self, Self::Or | Self::And | Self::Sum | Self::Product)
    }
}

impl BinaryOp {
    /// What is printed on each side of the operator: `a + b`, but `a*b`.
    pub fn spacing(self) -> &'static str {
        if Precedence::of(self) < Precedence::Product || self == Self::Mod { " " } else { "" }
    }
}
