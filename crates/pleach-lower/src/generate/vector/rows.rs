//! Gives each row that a vector loop walks a pointer, so that an access is a pointer, one index and a constant.
//!
//! Finding the start of twenty rows takes as long as a short row does. Where many rows move together, their pointers hold
//! only how they lie to each other, which no loop over rows changes, and one index moves for all:
//!
//! ```text
//! u[(x-1)*s + z], u[(x+1)*s + z]     =>     below = u - s, above = u + s     ...     below[x*s + z], above[x*s + z]
//! ```

use crate::ir::{Function, Stmt};
use itertools::Itertools;
use pleach_expr::{Affine, Atom, BinaryOp, ExprId, Exprs, Node, Rewritten};

/// Fewer rows than this do not share an index.
const FEWEST_TOGETHER: usize = 5;

/// A load whose flat index is the start of its row and a part that moves along it.
pub(super) struct Walk {
    pub load: ExprId,
    pub start: ExprId,
    pub moving: ExprId,
}

/// Declarations of a view for each row of some loads. `done` gets the loads from the views.
pub(super) fn view_rows(function: &mut Function, walks: &[Walk], done: &mut Rewritten) -> Vec<Stmt> {
    let parts = walks.iter().map(|walk| split(&mut function.exprs, walk.start)).collect_vec();
    let exprs = &mut function.exprs;
    let array = |walk: &Walk| if let Node::Load(array, _) = exprs[walk.load] { Some(array) } else { None };
    let together = walks.iter().map(array).zip(&parts).unique().counts_by(|(_, (_, common))| *common);
    let regrouped = |(walk, (own, common)): (&Walk, (ExprId, Option<ExprId>))| match common
        .filter(|_| together[&common] >= FEWEST_TOGETHER)
        .zip(exprs.affine(walk.moving))
    {
        Some((common, moving)) => {
            let (along, shift) = apart(exprs, &moving);
            (walk.load, (own, exprs.fold(BinaryOp::Add, [common, along, shift]).expect("there are terms")))
        }
        None => (walk.load, (walk.start, walk.moving)),
    };
    let loads = walks.iter().zip(parts).map(regrouped).collect();
    function.view_rows(loads, done)
}

/// A form without its constant, and that constant.
fn apart(exprs: &mut Exprs, form: &Affine) -> (ExprId, ExprId) {
    (exprs.from_affine(&(form - form.offset())), exprs.from_affine(&form.offset().into()))
}

/// The start of a row as what is its own, and the multiples of strides that the loops around move, if there are any.
fn split(exprs: &mut Exprs, start: ExprId) -> (ExprId, Option<ExprId>) {
    let (mut own, mut common, mut stack) = (Vec::new(), Vec::new(), vec![start]);
    let is_linear = |form: &Affine| matches!(form.terms(), [.., (Atom::Symbol(_), _)]);
    while let Some(term) = stack.pop() {
        match exprs[term] {
            Node::Binary(BinaryOp::Add, a, b) => stack.extend([b, a]),
            Node::Binary(BinaryOp::Mul, a, stride) if let Some(form) = exprs.affine(a).filter(is_linear) => {
                let (moved, shift) = apart(exprs, &form);
                common.push(exprs.binary(BinaryOp::Mul, moved, stride));
                own.extend((form.offset() != 0).then(|| exprs.binary(BinaryOp::Mul, shift, stride)));
            }
            _ => own.push(term),
        }
    }
    (exprs.fold(BinaryOp::Add, own).unwrap_or_else(|| exprs.int(0)), exprs.fold(BinaryOp::Add, common))
}
