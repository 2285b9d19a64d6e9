//! Spells the indices of a loop body alike, and gives it a pointer for each row that it moves along.
//!
//! Unrolled copies then share their loads, and a C compiler, which gives up on many addresses, needs a register only for each
//! row: `a[(i + 1)*s + (j - 2*(i + 1))]` becomes `row[j - 2]` with `row = a + (i + 1)*s - 2*i`.

use crate::forward::digits;
use crate::ir::{BufferKind, Function, Stmt, VariableId, VariableKind};
use itertools::Itertools;
use pleach_expr::{Affine, BinaryOp, ExprId, Node, Rewritten, Type};

/// With more elements than this, a body gets pointers.
const FEW_ELEMENTS: usize = 8;

/// A body without the names of affine values, such as the indices of unrolled loops.
fn with_indices_inlined(function: &mut Function, body: &[Stmt]) -> Vec<Stmt> {
    let (mut done, mut rest) = (Rewritten::default(), Vec::new());
    for statement in body {
        match *statement {
            Stmt::Let(id, value)
                if function.variables[id.index()].kind == VariableKind::Constant
                    && function.variables[id.index()].lanes == 1
                    && function.exprs.affine(value).is_some()
                    && function.is_constant(value) =>
            {
                let value = function.exprs.rewrite(value, &mut done, |_, id| id);
                done.insert(function.exprs.var(id.symbol(), Type::I64), value);
            }
            _ => rest.extend(function.copy(std::slice::from_ref(statement), &mut done)),
        }
    }
    rest
}

/// Each element of a body that moves with `variable` and with nothing else in the loop, with the part of its index that the
/// loop does not change, and the rest.
fn moving_elements(function: &mut Function, body: &[Stmt], variable: VariableId) -> Vec<(ExprId, (ExprId, ExprId))> {
    let (symbol, local) = (variable.symbol(), super::declared(body));
    let all = function.exprs.post_order(body.iter().flat_map(Stmt::exprs));
    let split = |id: ExprId| {
        let Node::Load(_, operands) = &function.exprs[id] else { return None };
        operands.iter().all(|&operand| super::stays(function, operand, &local)).then_some(())?;
        let mut digits = digits(function, operands[0])?;
        digits.values().any(|form| form.mentions(|other| other == symbol)).then_some(())?;
        digits.sort_by(|a, _, b, _| a.cmp(b).reverse());
        let exprs = &mut function.exprs;
        let mut parts = [exprs.int(0); 2];
        for (stride, form) in digits {
            let own = form.terms().iter().filter(|(atom, _)| atom.mentions(&|other| other == symbol));
            let moving = match stride {
                None => Affine::from_terms(own.cloned(), form.offset()),
                Some(_) if own.count() > 0 => form.clone(),
                Some(_) => Affine::default(),
            };
            let stride = stride.map(|stride| exprs.var(stride.symbol(), Type::I64));
            for (part, form) in parts.iter_mut().zip([form - &moving, moving]).filter(|it| it.1 != Affine::default()) {
                let multiple = exprs.from_affine(&form);
                let term = stride.map_or(multiple, |stride| exprs.binary(BinaryOp::Mul, multiple, stride));
                *part = exprs.binary(BinaryOp::Add, *part, term);
            }
        }
        Some((id, parts.into()))
    };
    all.into_iter().filter_map(split).collect()
}

/// A body in which equal indices are equal expressions.
pub(super) fn normalized(function: &mut Function, body: &[Stmt], variable: VariableId) -> Vec<Stmt> {
    let (mut body, mut done) = (with_indices_inlined(function, body), Rewritten::default());
    for (load, (offset, moving)) in moving_elements(function, &body, variable) {
        let mut operands = function.exprs[load].operands();
        operands[0] = function.exprs.binary(BinaryOp::Add, offset, moving);
        done.insert(load, function.exprs.with_operands(load, &operands));
    }
    function.substitute(&mut body, &mut done);
    body
}

/// Makes a body with many elements reach them through views, and gives the declarations of those.
pub(super) fn point_at_rows(function: &mut Function, body: &mut [Stmt], variable: VariableId) -> Vec<Stmt> {
    let elements = moving_elements(function, body, variable);
    let is_in_memory = |&(load, _): &(ExprId, _)| matches!(function.exprs[load], Node::Load(buffer, _) if function.buffers[buffer.index()].kind == BufferKind::Memory);
    let elements = elements.into_iter().filter(is_in_memory).collect_vec();
    if elements.len() <= FEW_ELEMENTS {
        return Vec::new();
    }
    let mut done = Rewritten::default();
    let views = function.view_rows(elements, &mut done);
    function.substitute(body, &mut done);
    views
}
