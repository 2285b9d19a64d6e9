//! How many operations a subtree runs, roughly, as a function of the sizes.

use indexmap::IndexMap;
use pleach_expr::{Affine, BinaryOp, ExprId, Exprs, Node as Expr, UnaryOp};
use pleach_scope::{Action, Equation, Program};
use pleach_stree::{Node, Work};

/// What stands in for the trips of a loop that data decide.
const UNKNOWN_TRIPS: i128 = 16;
/// What a square root or a library function is worth in additions.
const SLOW_OPERATION: u64 = 16;

/// The most values that the index at `depth` takes, in the parameters, or a guess if its domain does not bound it.
pub fn trips(equation: &Equation, depth: usize) -> Affine {
    equation.trips(depth).unwrap_or(UNKNOWN_TRIPS.into())
}

/// The operations under `node` for one value of the outer `depth` indices. Domains count as their bounding boxes.
pub fn work(program: &Program, node: &Node, depth: usize) -> Vec<Work> {
    let mut by_trips = IndexMap::<Vec<Affine>, u64>::new();
    for equation in node.equations().map(|id| &program[id]) {
        let trips = (depth..equation.depth()).map(|d| trips(equation, d));
        let weight = match &equation.action {
            Action::Assign { value, .. } | Action::Test(value) | Action::Push { value, .. } => {
                operations(&program.exprs, *value) + 1
            }
            Action::Take { .. } => 1,
            Action::Opaque(call) => call.cost,
        };
        let total = by_trips.entry(trips.collect()).or_default();
        *total = total.saturating_add(weight);
    }
    by_trips.into_iter().map(|(trips, weight)| Work { trips, weight }).collect()
}

/// The loads and the arithmetic of an expression, subscripts aside.
pub fn operations(exprs: &Exprs, root: ExprId) -> u64 {
    let cost = |id: ExprId| match exprs[id] {
        Expr::Load(..) | Expr::Unary(UnaryOp::Neg | UnaryOp::Abs | UnaryOp::Not, _) => 1,
        Expr::Unary(..) | Expr::Binary(BinaryOp::Pow | BinaryOp::Fmod, ..) => SLOW_OPERATION,
        Expr::Binary(..) | Expr::Select(..) => u64::from(exprs.ty(id).is_float()),
        _ => 0,
    };
    exprs.post_order([root]).into_iter().map(cost).sum()
}
