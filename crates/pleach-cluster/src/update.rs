//! Rewrites sums that are spelled out as updates, so that their terms may be gathered in any order.
//!
//! `x[i] = x[i] + A[i, j]*y[j]` becomes `x[i] += A[i, j]*y[j]`. Only a statement that comes back to its element along some
//! loop is changed.

use pleach_expr::{BinaryOp, ExprId, Exprs, Node, Symbol, UnaryOp};
use pleach_scope::{Action, Program};

/// The target is looked for this deep in a chain of one operator.
const DEEPEST: usize = 16;

/// Turns `a = a + e` into `a += e`, and likewise for `-`, `*`, `min` and `max`. This reassociates.
pub fn recognize_updates(program: &mut Program) {
    for id in program.equation_ids() {
        let Action::Assign { target, update: None, value } = program[id].action else { continue };
        let (exprs, depth) = (&mut program.exprs, program.equations[id.index()].depth());
        let (&Node::Binary(op, ..), &Node::Load(array, _)) = (&exprs[value], &exprs[target]) else { continue };
        let stays = |index| !exprs.any(target, |node| *node == Node::Var(Symbol::index(index)));
        if program.arrays[array.index()].ty == exprs.ty(value)
            && (0..depth).any(stays)
            && let Some(op) = op.reduction()
            && let Some(value) = without(exprs, value, target, op, DEEPEST)
        {
            program.equations[id.index()].action = Action::Assign { target, update: Some(op), value };
            program.refresh(id);
        }
    }
}

/// The `e` for which `value` is `target op e`.
fn without(exprs: &mut Exprs, value: ExprId, target: ExprId, op: BinaryOp, depth: usize) -> Option<ExprId> {
    let Node::Binary(own, a, b) = exprs[value] else { return None };
    let depth = depth.checked_sub(1).filter(|_| own.reduction() == Some(op))?;
    match own {
        BinaryOp::Sub if a == target => Some(exprs.unary(UnaryOp::Neg, b)),
        _ if a == target => Some(b),
        _ if b == target && own == op => Some(a),
        _ => without(exprs, a, target, op, depth).map(|rest| exprs.binary(own, rest, b)),
    }
}
