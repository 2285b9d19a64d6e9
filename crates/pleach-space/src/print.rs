//! Constraints as people write them, in text and as expressions: `i < n` for `n - i - 1 >= 0`.

use crate::form::{Remainder, as_floor, least_residue, map_numbers};
use crate::{Conjunction, Constraint, Relation, Set};
use itertools::Itertools;
use pleach_expr::{Affine, BinaryOp, ExprId, Exprs, Symbol};

/// `left op right`, or `left % modulus op right`.
pub(crate) struct Comparison {
    pub left: Affine,
    pub modulus: Option<i128>,
    pub op: BinaryOp,
    pub right: Affine,
}

impl Comparison {
    pub fn of(constraint: &Constraint) -> Self {
        match Remainder::plain(constraint.form()) {
            Some(remainder) => Self::of_remainder(&remainder, constraint.relation()),
            None => Self::of_sum(constraint.form(), constraint.relation()),
        }
    }

    /// Puts the last symbol on the left, with the terms of its sign.
    fn of_sum(form: &Affine, relation: Relation) -> Self {
        let subject = form.terms().iter().rev().find_or_first(|term| as_floor(&term.0).is_none());
        let sign = subject.map_or(1, |term| term.1.signum());
        let turned = form * sign;
        let left = Affine::from_terms(turned.terms().iter().filter(|term| term.1 > 0).cloned(), 0);
        let right = &left - turned;
        let (op, shift) = match (relation, right.terms().is_empty(), right.offset()) {
            (Relation::Zero, ..) => (BinaryOp::Eq, 0),
            (_, false, 1) if sign > 0 => (BinaryOp::Gt, -1),
            _ if sign > 0 => (BinaryOp::Ge, 0),
            (_, false, 0..) => (BinaryOp::Le, 0),
            (_, true, limit) if limit == i64::MAX.into() => (BinaryOp::Le, 0),
            _ => (BinaryOp::Lt, 1),
        };
        Self { left, modulus: None, op, right: right + shift }
    }

    fn of_remainder(remainder: &Remainder, relation: Relation) -> Self {
        let (root, modulus) = (remainder.root().offset(), remainder.divisor);
        let (op, value) = match (relation, remainder.sign) {
            (Relation::Zero, _) => (BinaryOp::Eq, root),
            (_, 1) if root == 1 => (BinaryOp::Ne, 0),
            (_, 1) => (BinaryOp::Ge, root),
            _ => (BinaryOp::Lt, root + 1),
        };
        let left = map_numbers(remainder.dividend, |number| least_residue(number, modulus));
        let moved = if matches!(op, BinaryOp::Eq | BinaryOp::Ne) { left.offset() } else { 0 };
        Self { left: left - moved, modulus: Some(modulus), op, right: (value - moved).rem_euclid(modulus).into() }
    }

    fn show(&self, name: &impl Fn(Symbol) -> String) -> String {
        let left = self.left.show(name);
        let left = match (self.modulus, self.left.as_shifted_symbol()) {
            (None, _) => left,
            (Some(modulus), Some((_, 0))) => format!("{left} % {modulus}"),
            (Some(modulus), _) => format!("({left}) % {modulus}"),
        };
        format!("{left} {} {}", self.op.name(), self.right.show(name))
    }
}

impl Constraint {
    /// The constraint as a readable `Bool` expression: `i < n`, `t % 4 == 0`.
    pub fn to_expr(&self, exprs: &mut Exprs) -> ExprId {
        let Comparison { left, modulus, op, right } = Comparison::of(self);
        let (mut left, right) = (exprs.from_affine(&left), exprs.from_affine(&right));
        if let Some(modulus) = modulus {
            let modulus = exprs.from_affine(&modulus.into());
            left = exprs.binary(BinaryOp::Mod, left, modulus);
        }
        exprs.binary(op, left, right)
    }

    /// The constraint as a condition in the kernel language, with `name` for its symbols.
    pub fn show(&self, name: &impl Fn(Symbol) -> String) -> String {
        self.as_constant().map_or_else(|| Comparison::of(self).show(name), |holds| holds.to_string())
    }
}

impl Conjunction {
    /// The conjunction as a `Bool` expression.
    pub fn to_expr(&self, exprs: &mut Exprs) -> ExprId {
        let conditions = self.constraints().iter().map(|constraint| constraint.to_expr(exprs)).collect();
        join(exprs, BinaryOp::And, conditions)
    }

    /// The conjunction as a condition in the kernel language, with `name` for its symbols.
    pub fn show(&self, name: &impl Fn(Symbol) -> String) -> String {
        match self.constraints() {
            [] => true.to_string(),
            constraints => constraints.iter().map(|constraint| constraint.show(name)).join(" and "),
        }
    }
}

impl Set {
    /// The set as a `Bool` expression.
    pub fn to_expr(&self, exprs: &mut Exprs) -> ExprId {
        let conditions = self.pieces().iter().map(|piece| piece.to_expr(exprs)).collect();
        join(exprs, BinaryOp::Or, conditions)
    }

    /// The set as a condition in the kernel language, with `name` for its symbols.
    pub fn show(&self, name: &impl Fn(Symbol) -> String) -> String {
        match self.pieces() {
            [] => false.to_string(),
            pieces => pieces.iter().map(|piece| piece.show(name)).join(" or "),
        }
    }
}

fn join(exprs: &mut Exprs, op: BinaryOp, conditions: Vec<ExprId>) -> ExprId {
    exprs.fold(op, conditions).unwrap_or_else(|| exprs.bool(op == BinaryOp::And))
}
