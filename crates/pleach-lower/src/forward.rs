//! Keeps stored values in variables: a load of what a block has just stored gets the value, and only the last store to each
//! place is made, as late as possible, so that the loads before it can be shared.
//!
//! ```text
//! s[j] = s[j] + a[j]; s[j] = s[j] + b[j]      =>      x = s[j] + a[j]; y = x + b[j]; s[j] = y
//! ```

use crate::ir::{Fetch, Function, Stmt, VariableId, VariableKind};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, BinaryOp, ExprId, Node, Rewritten};

/// At most this many stores wait.
const MOST_WAITING: usize = 32;

pub(crate) fn defer_stores(function: &mut Function, block: Vec<Stmt>) -> Vec<Stmt> {
    let mut deferred = Deferred { function, waiting: IndexMap::new(), block: Vec::new() };
    block.into_iter().for_each(|statement| deferred.statement(statement));
    deferred.flush(|_, _| true);
    deferred.block
}

struct Deferred<'a> {
    function: &'a mut Function,
    /// The value for each target. No two targets overlap.
    waiting: IndexMap<ExprId, ExprId>,
    block: Vec<Stmt>,
}

impl Deferred<'_> {
    fn flush(&mut self, mut is_due: impl FnMut(&Function, ExprId) -> bool) {
        self.waiting.retain(|&target, &mut value| {
            let is_due = is_due(self.function, target);
            self.block.extend(is_due.then_some(Stmt::Store { target, value }));
            !is_due
        });
    }

    fn statement(&mut self, statement: Stmt) {
        let function = &*self.function;
        let stays = |target: ExprId| function.exprs[target].operands().iter().all(|&id| function.is_constant(id));
        match statement {
            Stmt::Let(variable, value) => {
                let value = self.current(value);
                self.block.push(Stmt::Let(variable, value));
            }
            Stmt::Store { target, value } if stays(target) => {
                let value = self.current(value);
                let is_full = self.waiting.len() == MOST_WAITING;
                self.flush(|function, other| other != target && (is_full || may_overlap(function, target, other)));
                let value = self.named(target, value);
                self.waiting.insert(target, value);
            }
            Stmt::Prefetch { .. } => self.block.push(statement),
            _ => {
                self.flush(|_, _| true);
                self.block.push(statement);
            }
        }
    }

    /// `value` in terms of the stores that still wait, once those that it might see in part are made.
    fn current(&mut self, value: ExprId) -> ExprId {
        let exprs = &self.function.exprs;
        let loads =
            exprs.post_order([value]).into_iter().filter(|&id| matches!(exprs[id], Node::Load(..))).collect_vec();
        self.flush(|function, target| loads.iter().any(|&load| load != target && may_overlap(function, load, target)));
        let mut done: Rewritten = self.waiting.iter().map(|(&target, &value)| (target, value)).collect();
        self.function.exprs.rewrite(value, &mut done, |_, id| id)
    }

    fn named(&mut self, target: ExprId, value: ExprId) -> ExprId {
        let (node, ty) = (&self.function.exprs[target], self.function.exprs.ty(target));
        let lanes = self.function.own_lanes(node);
        let is_alike = |id: VariableId| self.function.variables[id.index()].lanes == lanes;
        if VariableId::of(&self.function.exprs[value]).is_some_and(is_alike) && self.function.is_constant(value) {
            return value;
        }
        let name = format!("{}_new", self.function.name_of(target));
        let (variable, read) = self.function.declare(&name, ty, lanes, VariableKind::Constant);
        self.block.push(Stmt::Let(variable, value));
        read
    }
}

/// A flat index as the multiple of each stride that it has, with no stride for the rest.
pub(crate) type Digits = IndexMap<Option<VariableId>, Affine>;

/// Splits a flat index, if each multiple is affine.
pub(crate) fn digits(function: &Function, index: ExprId) -> Option<Digits> {
    let exprs = &function.exprs;
    let stride = |id: ExprId| {
        VariableId::of(&exprs[id]).filter(|id| function.variables[id.index()].kind == VariableKind::Offset)
    };
    let (mut digits, mut stack) = (Digits::new(), vec![index]);
    while let Some(id) = stack.pop() {
        let (stride, multiple) = match exprs[id] {
            Node::Binary(BinaryOp::Add, a, b) => {
                stack.extend([a, b]);
                continue;
            }
            Node::Binary(BinaryOp::Mul, a, b) if stride(b).is_some() => (stride(b), exprs.affine(a)?),
            _ if stride(id).is_some() => (stride(id), 1.into()),
            _ => (None, exprs.affine(id)?),
        };
        let sum = digits.entry(stride).or_default();
        *sum = &*sum + multiple;
    }
    digits.retain(|_, multiple| multiple.as_constant() != Some(0));
    Some(digits)
}

/// Whether two different loads or variables may have an element in common. Subscripts are in bounds, so they have none if
/// the multiples of one stride differ.
pub(crate) fn may_overlap(function: &Function, a: ExprId, b: ExprId) -> bool {
    let (Node::Load(first, a), Node::Load(second, b)) = (&function.exprs[a], &function.exprs[b]) else { return false };
    if first != second {
        return function.base(*first) == function.base(*second);
    }
    // Where an access starts, and how far from there its last lane lies.
    let extent = |operands: &[ExprId]| {
        let (lanes, mut reach) = match function.fetch(operands) {
            Fetch::One | Fetch::If(_) => (1, Digits::new()),
            Fetch::Lanes(lanes) => (lanes, Digits::from([(None, 1.into())])),
            Fetch::Strided(lanes, stride) => (lanes, digits(function, stride)?),
        };
        reach.values_mut().for_each(|step| *step = &*step * (lanes as i128 - 1));
        Some((digits(function, operands[0])?, reach))
    };
    let Some((a, b)) = extent(a).zip(extent(b)) else { return true };
    let is_apart = |stride: &Option<VariableId>| {
        let digit = |of: &Digits| of.get(stride).cloned().unwrap_or_default();
        let (gap, reach_a, reach_b) =
            (digit(&b.0) - digit(&a.0), digit(&a.1).as_constant()?, digit(&b.1).as_constant()?);
        // Two slots of a ring differ by a constant and some multiple of its length.
        let length = gap.terms().iter().map(|term| term.1.abs()).all_equal_value().ok();
        if (reach_a, reach_b) == (0, 0) && length.is_some_and(|length| gap.offset() % length != 0) {
            return Some(true);
        }
        let gap = gap.as_constant()?;
        Some(reach_a.max(0) < gap + reach_b.min(0) || gap + reach_b.max(0) < reach_a.min(0))
    };
    !a.0.keys().chain(b.0.keys()).any(|stride| is_apart(stride) == Some(true))
}
