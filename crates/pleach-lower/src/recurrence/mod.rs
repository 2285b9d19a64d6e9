//! Shortens the path from one iteration of a sequential innermost loop to the next.
//!
//! What an iteration stores and the next one loads stays in a variable. Where reassociation is allowed, sums take such
//! values last, so that one multiply-add is all that an iteration waits for:
//!
//! ```text
//! for j { a[j] = c*(a[j-1] + a[j] + a[j+1]) }      =>      for j { x = c*(a[j] + a[j+1]) + c*x; a[j] = x }
//! ```

mod rows;
mod sums;

use crate::forward::{Digits, defer_stores, digits, may_overlap};
use crate::ir::{Function, Loop, Parameter, Stmt, Trips, VariableId, VariableKind};
use itertools::Itertools;
use pleach_expr::{Affine, BinaryOp, Direction, ExprId, Node, Rewritten, Type};
use rustc_hash::FxHashSet;
use sums::Sums;

/// A body with more nodes has enough to do while it waits.
const MOST_NODES: usize = 600;

pub(crate) fn shorten_recurrences(function: &mut Function) {
    let mut body = std::mem::take(&mut function.body);
    visit(function, &mut body);
    function.body = body;
}

fn visit(function: &mut Function, block: &mut [Stmt]) {
    let is_plain = |statement: &Stmt| matches!(statement, Stmt::Let(..) | Stmt::Store { .. } | Stmt::Prefetch { .. });
    for statement in block {
        match statement {
            Stmt::For(Loop { trips: Trips::Few, .. }) => {}
            Stmt::For(counted) if counted.body.iter().all(is_plain) => {
                if let Some(shorter) = shortened(function, counted) {
                    *statement = shorter;
                }
            }
            _ => statement.blocks_mut().into_iter().for_each(|inner| visit(function, inner)),
        }
    }
}

/// The loop with its recurrences shortened, if it has any.
fn shortened(function: &mut Function, counted: &Loop) -> Option<Stmt> {
    let (Trips::Any, &Node::Int(step)) = (counted.trips, &function.exprs[counted.step]) else { return None };
    let roots = counted.body.iter().flat_map(Stmt::exprs);
    (function.exprs.post_order(roots).len() <= MOST_NODES).then_some(())?;
    let is_ascending = counted.direction == Direction::Ascending;
    let body = rows::normalized(function, &counted.body, counted.variable);
    let mut body = defer_stores(function, body);
    let mut then = carry(function, counted, &mut body, if is_ascending { step } else { -step });
    let mut local = declared(&body);
    local.insert(counted.variable);
    let is_carried = |&(target, _): &(ExprId, ExprId)| {
        VariableId::of(&function.exprs[target]).is_some_and(|id| !local.contains(&id))
    };
    let carried = stores(&body).filter(is_carried).collect_vec();
    if carried.is_empty() {
        return None;
    }
    if !function.strict_fp {
        body = Sums::new(function, &body, &carried, local).reordered(body);
    }
    then.extend(rows::point_at_rows(function, &mut body, counted.variable));
    then.push(Stmt::For(Loop { body, ..*counted }));
    let runs =
        function.exprs.binary(if is_ascending { BinaryOp::Le } else { BinaryOp::Ge }, counted.first, counted.last);
    Some(Stmt::when(runs, then))
}

fn stores(body: &[Stmt]) -> impl DoubleEndedIterator<Item = (ExprId, ExprId)> {
    body.iter().filter_map(
        |statement| if let Stmt::Store { target, value } = *statement { Some((target, value)) } else { None },
    )
}

/// The variables that a body declares.
fn declared(body: &[Stmt]) -> FxHashSet<VariableId> {
    let scalar = |declared| if let Parameter::Scalar(id) = declared { Some(id) } else { None };
    body.iter().filter_map(Stmt::declares).filter_map(scalar).collect()
}

/// Whether a value needs no memory, no mutable variable and none of `local`.
fn stays(function: &Function, value: ExprId, local: &FxHashSet<VariableId>) -> bool {
    let is_local = |node: &Node| VariableId::of(node).is_some_and(|id| local.contains(&id));
    function.is_constant(value) && !function.exprs.any(value, is_local)
}

/// Reads from variables what the iteration before has stored. Gives their declarations, for the first iteration.
fn carry(function: &mut Function, counted: &Loop, body: &mut Vec<Stmt>, step: i64) -> Vec<Stmt> {
    let (symbol, local) = (counted.variable.symbol(), declared(body));
    // The buffer, the lanes and the index of an element, `back` values of the loop earlier.
    let place = |function: &Function, id: ExprId, back: i64| {
        let Node::Load(buffer, operands) = &function.exprs[id] else { return None };
        operands.iter().all(|&id| stays(function, id, &local)).then_some(())?;
        let earlier =
            |form: Affine| form.substitute(&|s| (s == symbol).then(|| Affine::from(symbol) - i128::from(back)));
        let index: Digits =
            digits(function, operands[0])?.into_iter().map(|(stride, form)| (stride, earlier(form))).collect();
        let moves = operands[1..].iter().any(|&id| function.exprs.any(id, |node| *node == Node::Var(symbol)));
        (!moves).then(|| (*buffer, function.fetch(operands), index))
    };
    let all = stores(body).rev().unique_by(|store| store.0).collect_vec();
    let is_alone = |target| all.iter().all(|&(other, _)| other == target || !may_overlap(function, target, other));
    let lasting = all.iter().filter(|store| is_alone(store.0) && function.is_constant(store.1));
    let lasting = lasting.filter_map(|&(target, value)| Some((place(function, target, step)?, value))).collect_vec();

    let (mut declarations, mut updates, mut done, mut made) =
        (Vec::new(), Vec::new(), Rewritten::default(), Vec::new());
    let mut first = Rewritten::from_iter([(function.exprs.var(symbol, Type::I64), counted.first)]);
    for statement in body.iter_mut().filter(|_| !lasting.is_empty()) {
        let mut exprs = statement.exprs();
        let mut known = Rewritten::default();
        for load in function.exprs.post_order([exprs[0]]) {
            let Some(own) = place(function, load, 0) else { continue };
            let Some(&(_, value)) = lasting.iter().find(|(stored, _)| *stored == own) else { continue };
            if made.iter().all(|&target| target != load && !may_overlap(function, load, target)) {
                let read = *done.entry(load).or_insert_with(|| {
                    let (name, lanes) =
                        (format!("{}_last", function.name_of(load)), function.own_lanes(&function.exprs[load]));
                    let (variable, read) =
                        function.declare(&name, function.buffers[own.0.index()].ty, lanes, VariableKind::Mutable);
                    declarations.push(Stmt::Let(variable, function.exprs.rewrite(load, &mut first, |_, id| id)));
                    updates.push(Stmt::Store { target: read, value });
                    read
                });
                known.insert(load, read);
            }
        }
        exprs[0] = function.exprs.rewrite(exprs[0], &mut known, |_, id| id);
        statement.set_exprs(&exprs);
        made.extend(statement.target());
    }
    body.extend(updates);
    declarations
}
