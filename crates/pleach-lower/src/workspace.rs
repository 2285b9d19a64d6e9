//! Scratch from the caller's workspace: the statements that tell how many bytes a call needs.
//!
//! Every heap buffer is declared before the first loop, from sizes and the number of threads alone. The query is that
//! part of the function, without what depends on the arrays, and with a sum in place of the buffers.

use crate::generate::{LINE, MOST_BYTES};
use crate::ir::{
    Buffer, BufferKind, Builtin, Fetch, Function, Stmt, VariableId, VariableKind, Workspace, all_statements,
};
use pleach_expr::{ArrayId, BinaryOp, ExprId, Node, Type};
use pleach_kernel::{Diagnostic, Span};
use rustc_hash::FxHashSet;

/// Lets `function` take its scratch from the caller, by giving it a [`Workspace`].
///
/// # Errors
/// Data decide how much memory it needs.
pub fn offer_workspace(function: &mut Function) -> Result<(), Diagnostic> {
    let grows = |statement: &Stmt| match *statement {
        Stmt::Stream { stream: buffer, .. } | Stmt::Slot { view: buffer, .. } => Some(function.base(buffer)),
        _ => None,
    };
    if let Some(buffer) = all_statements(&function.body).find_map(grows) {
        let name = &function.buffers[buffer.index()].name;
        let message = format!("data decide how much memory `{name}` needs, so a workspace cannot be sized for it");
        return Err(Diagnostic::new(Span::default(), message, "compile this kernel without a workspace"));
    }
    let result = ArrayId::new(function.buffers.len());
    function.buffers.push(Buffer { name: "bytes".into(), ty: Type::I64, read_only: false, kind: BufferKind::Memory });
    let query = query(function, result);
    let mut failure = |message, remedy| {
        function.failures.push(Diagnostic::new(Span::default(), message, remedy));
        function.failures.len()
    };
    let too_small = failure("the workspace is too small", "ask for its size with these sizes and this many threads");
    let overlaps = failure("the workspace overlaps an argument", "pass it memory of its own");
    function.workspace = Some(Workspace { query, result, too_small, overlaps });
    Ok(())
}

fn query(function: &mut Function, result: ArrayId) -> Vec<Stmt> {
    let last = function.body.iter().rposition(|statement| matches!(statement, Stmt::Allocate { .. }));
    let (zero, line) = (function.exprs.int(0), function.exprs.int(LINE));
    let (mut query, mut unknown) = (Vec::new(), FxHashSet::default());
    // A line of slack lets the first buffer start on one.
    let mut total = if last.is_some() { line } else { zero };
    let entry = function.body[..last.map_or(0, |last| last + 1)].to_vec();
    for statement in entry {
        let is_unknown = |node: &Node| {
            matches!(node, Node::Load(..)) || VariableId::of(node).is_some_and(|id| unknown.contains(&id))
        };
        let is_known = !statement.exprs().into_iter().any(|root| function.exprs.any(root, is_unknown));
        match statement {
            Stmt::Allocate { buffer, count, failure, .. } => {
                total = add(function, &mut query, total, (buffer, count), failure)
            }
            Stmt::Let(..) | Stmt::Builtin(_, Builtin::MostThreads) if is_known => query.push(statement),
            Stmt::If { ref then, .. } if is_known && matches!(then[..], [Stmt::Fail(_)]) => query.push(statement),
            Stmt::Let(variable, _) | Stmt::Builtin(variable, _) => _ = unknown.insert(variable),
            _ => {}
        }
    }
    query.push(Stmt::Store { target: function.load(result, zero, Fetch::One), value: total });
    query
}

/// Adds a buffer's whole cache lines to `total`, and gives the new total.
fn add(
    function: &mut Function,
    query: &mut Vec<Stmt>,
    total: ExprId,
    (buffer, count): (ArrayId, ExprId),
    failure: usize,
) -> ExprId {
    let (variable, sum) = function.declare("total", Type::I64, 1, VariableKind::Offset);
    let (exprs, per_line) = (&mut function.exprs, LINE / function.buffers[buffer.index()].ty.size() as i64);
    let [before, per_line, most, failure] =
        [per_line - 1, per_line, MOST_BYTES, failure as i64].map(|it| exprs.int(it));
    let rounded = exprs.binary(BinaryOp::Add, count, before);
    let lines = exprs.binary(BinaryOp::FloorDiv, rounded, per_line);
    query.push(Stmt::Let(variable, exprs.add_multiple(total, LINE.into(), lines)));
    query.push(Stmt::when(exprs.binary(BinaryOp::Gt, sum, most), vec![Stmt::Fail(failure)]));
    sum
}
