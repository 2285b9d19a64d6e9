//! Expressions that are translated once, with placeholders for some loops, and then used at several values of those.

use super::Generator;
use crate::ir::{Fetch, VariableId, VariableKind};
use pleach_expr::{BinaryOp, ExprId, Node, Type, UnaryOp};
use rustc_hash::FxHashMap;

impl Generator<'_> {
    /// A variable that no statement declares.
    pub(super) fn placeholder(&mut self) -> VariableId {
        self.function.declare("", Type::I64, 1, VariableKind::Constant).0
    }

    pub(super) fn read(&mut self, variable: VariableId) -> ExprId {
        self.function.exprs.var(variable.symbol(), Type::I64)
    }

    /// `template` with these values for its placeholders.
    pub(super) fn instance(&mut self, template: ExprId, values: &[(VariableId, ExprId)]) -> ExprId {
        let mut done = values.iter().map(|&(variable, value)| (self.read(variable), value)).collect();
        self.function.exprs.rewrite(template, &mut done, |exprs, id| match exprs[id] {
            Node::Binary(BinaryOp::Add | BinaryOp::Sub, ..) => {
                exprs.affine(id).map_or(id, |form| exprs.from_affine(&form))
            }
            _ => id,
        })
    }

    /// A load of `lanes` neighbours, from the element that `load` reads on.
    pub(super) fn widened(&mut self, load: ExprId, lanes: usize) -> ExprId {
        match self.function.exprs[load].clone() {
            Node::Load(buffer, operands) if lanes > 1 => self.function.load(buffer, operands[0], Fetch::Lanes(lanes)),
            _ => load,
        }
    }

    /// What an index gains when `variable` gains 1, if it is linear in that.
    pub(super) fn slope(&mut self, index: ExprId, variable: VariableId) -> Option<ExprId> {
        let (exprs, mut slopes) = (&mut self.function.exprs, FxHashMap::default());
        let zero = exprs.int(0);
        for id in exprs.post_order([index]) {
            let slope = match exprs[id] {
                ref node if VariableId::of(node) == Some(variable) => exprs.int(1),
                ref node if node.operands().iter().all(|operand| slopes[operand] == zero) => zero,
                Node::Unary(UnaryOp::Neg, a) => exprs.unary(UnaryOp::Neg, slopes[&a]),
                Node::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) => exprs.binary(op, slopes[&a], slopes[&b]),
                Node::Binary(BinaryOp::Mul, a, b) if slopes[&b] == zero => exprs.binary(BinaryOp::Mul, slopes[&a], b),
                Node::Binary(BinaryOp::Mul, a, b) if slopes[&a] == zero => exprs.binary(BinaryOp::Mul, a, slopes[&b]),
                _ => return None,
            };
            slopes.insert(id, slope);
        }
        Some(slopes[&index])
    }
}
