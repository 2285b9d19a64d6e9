//! Which bodies have a vector form, how many lanes it has, and what it costs.

use crate::generate::{Generator, Placed};
use crate::ir::{Builtin, Fetch, Function, Stmt, VariableId, VariableKind, all_statements};
use pleach_expr::{BinaryOp, ExprId, Exprs, Node, Symbol, Type, UnaryOp};
use pleach_scope::Action;
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// The instructions of one window, roughly.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    /// Those that do all lanes at once.
    whole: usize,
    /// The accesses that take a move for each lane.
    strided: usize,
}

impl Cost {
    pub fn total(self) -> usize {
        self.whole + 4 * self.strided
    }

    /// Whether there is enough work to make up for moving lanes one by one.
    pub fn pays(self) -> bool {
        self.whole >= 2 * self.strided
    }

    /// The cost of a body, if all that differs between lanes has a vector form and stands where a vector may.
    pub fn of(function: &Function, body: &[Stmt]) -> Option<Self> {
        let exprs = &function.exprs;
        let (mut vectors, mut cost) = (FxHashSet::default(), Self::default());
        for id in exprs.post_order(all_statements(body).flat_map(Stmt::exprs)) {
            let has_vector_operand = exprs[id].operands().iter().any(|operand| vectors.contains(operand));
            if has_vector_operand || function.own_lanes(&exprs[id]) > 1 {
                vectors.insert(id);
                cost.add(function, id, has_vector_operand)?;
            }
        }
        let is_scalar = |id: &ExprId| !vectors.contains(id);
        for statement in all_statements(body) {
            match statement {
                Stmt::Let(variable, value) if function.variables[variable.index()].lanes > 1 || is_scalar(value) => {}
                Stmt::Store { target, .. } => cost.whole += usize::from(matches!(exprs[*target], Node::Load(..))),
                Stmt::Builtin(_, Builtin::Fold(..) | Builtin::Ramp(_)) | Stmt::Comment(_) => {}
                Stmt::If { .. } | Stmt::For(_) if statement.exprs().iter().all(is_scalar) => {}
                _ => return None,
            }
        }
        Some(cost)
    }

    fn add(&mut self, function: &Function, id: ExprId, has_vector_operand: bool) -> Option<()> {
        let exprs = &function.exprs;
        self.whole += match exprs[id] {
            // Lanes have 32 or 64 bits.
            Node::Load(buffer, _) if has_vector_operand || function.buffers[buffer.index()].ty.size() < 4 => {
                return None;
            }
            Node::Cast(Type::I8 | Type::I16, _) | Node::Binary(BinaryOp::Fmod, ..) => return None,
            Node::Load(_, ref operands) => match function.fetch(operands) {
                Fetch::Strided(_, stride) if exprs[stride] != Node::Int(-1) => {
                    self.strided += 1;
                    0
                }
                _ => 1,
            },
            Node::Binary(BinaryOp::FloorDiv | BinaryOp::Mod, _, divisor) => {
                matches!(exprs[divisor], Node::Int(divisor) if divisor > 0 && divisor.count_ones() == 1).then_some(1)?
            }
            Node::Cast(to, from) if to.is_integer() && exprs.ty(from).is_float() => return None,
            Node::Binary(BinaryOp::Div, ..) | Node::Unary(UnaryOp::Sqrt, _) => 4,
            Node::Unary(UnaryOp::Neg | UnaryOp::Not | UnaryOp::Abs, _) => 1,
            Node::Unary(..) | Node::Binary(BinaryOp::Pow, ..) => 32,
            // Windows that need no blend are the ones that count.
            Node::Var(_) | Node::Select(..) | Node::Cast(..) => 0,
            _ => 1,
        };
        Some(())
    }
}

/// The cycles of the longest chain of operations in a body, roughly.
pub(super) fn latency(function: &Function, body: &[Stmt]) -> usize {
    let (exprs, mut ready, mut variables) = (&function.exprs, FxHashMap::default(), FxHashMap::default());
    for statement in all_statements(body) {
        for id in exprs.post_order_until(statement.exprs(), |id| ready.contains_key(&id)) {
            let operands = exprs[id].operands().iter().filter_map(|operand| *ready.get(operand)?).max();
            let own = match exprs[id] {
                Node::Binary(BinaryOp::Div, ..) | Node::Unary(UnaryOp::Sqrt, _) => 15,
                Node::Unary(UnaryOp::Neg | UnaryOp::Not | UnaryOp::Abs, _) | Node::Select(..) => 1,
                Node::Unary(..) | Node::Binary(BinaryOp::Pow | BinaryOp::Fmod, ..) => 60,
                // Many additions fuse with a product.
                _ => 2,
            };
            let named = VariableId::of(&exprs[id]).and_then(|variable| variables.get(&variable).copied());
            let start = (function.own_lanes(&exprs[id]) > 1).then(|| named.unwrap_or(0));
            ready.insert(id, start.or(operands.map(|cycles| cycles + own)));
        }
        if let Stmt::Let(variable, value) = statement {
            variables.extend(ready[value].map(|cycles: usize| (*variable, cycles)));
        }
    }
    ready.into_values().flatten().max().unwrap_or(0)
}

/// Whether the low 32 bits of the result need only those of the operands.
fn wraps(exprs: &Exprs, id: ExprId) -> bool {
    exprs.ty(id) == Type::I64
        && matches!(
            exprs[id],
            Node::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul, ..) | Node::Unary(UnaryOp::Neg, _)
        )
}

/// The nodes of `order` of which all bits count, where that is so of `roots`.
fn needed_in_full(exprs: &Exprs, order: &[ExprId], roots: &[ExprId]) -> FxHashSet<ExprId> {
    let mut needed: FxHashSet<ExprId> = roots.iter().copied().collect();
    for &id in order.iter().rev() {
        match exprs[id] {
            Node::Cast(Type::I32, _) => {}
            _ if wraps(exprs, id) && !needed.contains(&id) => {}
            ref node => needed.extend(node.operands()),
        }
    }
    needed
}

impl Generator<'_> {
    /// Whether a value can be computed in this many lanes.
    pub(in crate::generate) fn has_vector_form(&mut self, value: ExprId, lanes: usize) -> bool {
        let (variable, _) = self.function.declare("", self.function.exprs.ty(value), lanes, VariableKind::Constant);
        Cost::of(&self.function, &[Stmt::Let(variable, value)]).is_some()
    }

    /// The bytes of the widest number that may differ between lanes.
    pub(in crate::generate) fn widest_lane(&self, leaves: &[Rc<Placed>]) -> usize {
        let (exprs, lane) = (&self.program.exprs, Symbol::loop_at(self.loops.len()));
        let mut widest = Type::F32.size();
        for leaf in leaves {
            let equation = &self.program[leaf.equation];
            let Action::Assign { target, value, .. } = equation.action else { continue };
            let masks = equation.guards.iter().filter(|guard| guard.set.is_none()).map(|guard| guard.condition);
            let roots: Vec<_> = masks.chain([value, target]).collect();
            let order = exprs.post_order(roots.iter().copied());
            // A subscript is computed for the first lane alone.
            let values = exprs.post_order_until(roots.iter().copied(), |id| matches!(exprs[id], Node::Load(..)));
            let (needed, mut varying) = (needed_in_full(exprs, &values, &roots), FxHashSet::default());
            let is_lane = |symbol| leaf.placement.index(symbol).is_some_and(|form| form.mentions(|s| s == lane));
            for id in order {
                if id == value
                    || matches!(exprs[id], Node::Var(symbol) if is_lane(symbol))
                    || matches!(exprs[id], Node::Load(array, _) if !self.storage.of.contains_key(&array))
                    || exprs[id].operands().iter().any(|operand| varying.contains(operand))
                {
                    varying.insert(id);
                    widest = widest.max(match exprs[id] {
                        Node::Load(array, _) => self.program[array].ty.size(),
                        _ if exprs.ty(id).is_float() => exprs.ty(id).size(),
                        Node::Var(_) if needed.contains(&id) => Type::I64.size(),
                        _ if needed.contains(&id) && wraps(exprs, id) => Type::I64.size(),
                        _ => 0,
                    });
                }
            }
        }
        widest
    }
}
