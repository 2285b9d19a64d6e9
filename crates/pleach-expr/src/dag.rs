//! The hash-consed expression DAG: equal expressions have equal ids, and operands precede their users.
//!
//! Nodes are typed and keep the order they were written in. Only integer and boolean constants fold, so building an
//! expression never changes its rounding. No traversal here recurses or visits a shared node twice.

use crate::table::Nodes;
use crate::{ArrayId, BinaryOp, DivisionByZero, ExprMap, ExprSet, Rational, Symbol, Type, UnaryOp, Value};
use smallvec::SmallVec;
use std::ops::Index;

crate::id! {
    /// An expression in an [`Exprs`].
    ExprId
}

/// One operation of an expression.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// A truth value.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// The value of the node's float type that is nearest to this fraction.
    Real(Rational),
    /// A scalar variable.
    Var(Symbol),
    /// An array element.
    Load(ArrayId, SmallVec<[ExprId; 4]>),
    /// An operator of one operand.
    Unary(UnaryOp, ExprId),
    /// An operator of two operands.
    Binary(BinaryOp, ExprId, ExprId),
    /// The second operand if the first holds, else the third. Only the chosen one is evaluated.
    Select(ExprId, ExprId, ExprId),
    /// A conversion, as [`Value::cast`] defines it.
    Cast(Type, ExprId),
}

impl Node {
    /// The operands, in the order of evaluation.
    #[inline]
    pub fn operands(&self) -> SmallVec<[ExprId; 4]> {
        match *self {
            Self::Bool(_) | Self::Int(_) | Self::Real(_) | Self::Var(_) => SmallVec::new(),
            Self::Load(_, ref subscripts) => SmallVec::from_slice(subscripts),
            Self::Unary(_, a) | Self::Cast(_, a) => SmallVec::from_buf_and_len([a; 4], 1),
            Self::Binary(_, a, b) => SmallVec::from_buf_and_len([a, b, b, b], 2),
            Self::Select(c, a, b) => SmallVec::from_buf_and_len([c, a, b, b], 3),
        }
    }

    /// Whether every operand but the first is evaluated only under a condition.
    pub fn short_circuits(&self) -> bool {
        matches!(self, Self::Select(..) | Self::Binary(BinaryOp::And | BinaryOp::Or, ..))
    }
}

/// What [`Exprs::rewrite`] has made of each node so far. Entries put in beforehand act as substitutions.
pub type Rewritten = ExprMap<ExprId>;

/// The nodes that a traversal has met: a bit for each of the first ids, which are all that most kernels have.
struct Seen {
    first: [u64; 128],
    more: ExprSet,
}

impl Seen {
    fn insert(&mut self, id: ExprId) -> bool {
        let Some(word) = self.first.get_mut(id.index() / 64) else { return self.more.insert(id) };
        std::mem::replace(word, *word | 1 << (id.0 % 64)) != *word
    }
}

/// An arena of expressions.
#[derive(Clone, Debug, Default)]
pub struct Exprs {
    nodes: Nodes,
}

impl Index<ExprId> for Exprs {
    type Output = Node;

    #[inline]
    fn index(&self, id: ExprId) -> &Node {
        &self.nodes.all[id.index()].0
    }
}

impl Exprs {
    /// An empty arena.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many distinct expressions there are. Ids count up from 0.
    pub fn count(&self) -> usize {
        self.nodes.all.len()
    }

    /// The type of an expression; never a narrow integer.
    #[inline]
    pub fn ty(&self, id: ExprId) -> Type {
        self.nodes.all[id.index()].1
    }

    fn intern(&mut self, node: Node, ty: Type) -> ExprId {
        self.nodes.intern((node, ty.promoted()))
    }

    /// A truth value.
    pub fn bool(&mut self, value: bool) -> ExprId {
        self.intern(Node::Bool(value), Type::Bool)
    }

    /// An integer.
    pub fn int(&mut self, value: i64) -> ExprId {
        self.intern(Node::Int(value), Type::I64)
    }

    /// A constant of the float type `ty`.
    pub fn real(&mut self, value: Rational, ty: Type) -> ExprId {
        assert!(ty.is_float(), "a real constant cannot be {ty}");
        self.intern(Node::Real(value), ty)
    }

    /// A variable that holds a `ty`.
    pub fn var(&mut self, symbol: Symbol, ty: Type) -> ExprId {
        self.intern(Node::Var(symbol), ty)
    }

    /// An element of an array of `ty`.
    pub fn load(&mut self, array: ArrayId, subscripts: impl IntoIterator<Item = ExprId>, ty: Type) -> ExprId {
        self.intern(Node::Load(array, subscripts.into_iter().collect()), ty)
    }

    /// `op a`.
    pub fn unary(&mut self, op: UnaryOp, a: ExprId) -> ExprId {
        match (op, &self[a]) {
            (UnaryOp::Not, &Node::Unary(UnaryOp::Not, inner)) => inner,
            _ => match self.exact_constant(a) {
                Some(value) => self.exact(value.unary(op)),
                None => self.intern(Node::Unary(op, a), self.ty(a)),
            },
        }
    }

    /// `a op b`, of operands of one type.
    pub fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        use BinaryOp::{Add, And, FloorDiv, Max, Min, Mul, Or, Sub};
        assert_eq!(self.ty(a), self.ty(b), "the operands of {op:?} differ in type");
        if let (Some(x), Some(y)) = (self.exact_constant(a), self.exact_constant(b))
            && let Ok(value) = x.binary(op, y)
        {
            return self.exact(value);
        }
        match (op, &self[a], &self[b]) {
            (Add | Sub, _, Node::Int(0)) | (Mul | FloorDiv, _, Node::Int(1)) => a,
            (Add, Node::Int(0), _) | (Mul, Node::Int(1), _) => b,
            (And, Node::Bool(true), _) | (Or, Node::Bool(false), _) => b,
            (And | Or, Node::Bool(_), _) | (And, _, Node::Bool(true)) | (Or, _, Node::Bool(false)) => a,
            (Min | Max, ..) if a == b => a,
            _ => self.intern(Node::Binary(op, a, b), if op.is_comparison() { Type::Bool } else { self.ty(a) }),
        }
    }

    /// `op` over all the operands from the left, unless there are none.
    pub fn fold(&mut self, op: BinaryOp, operands: impl IntoIterator<Item = ExprId>) -> Option<ExprId> {
        operands.into_iter().reduce(|a, b| self.binary(op, a, b))
    }

    /// `select(condition, a, b)`, of branches of one type.
    pub fn select(&mut self, condition: ExprId, a: ExprId, b: ExprId) -> ExprId {
        assert_eq!((self.ty(condition), self.ty(a)), (Type::Bool, self.ty(b)), "select is not well typed");
        match self[condition] {
            Node::Bool(true) => a,
            Node::Bool(false) => b,
            _ => self.intern(Node::Select(condition, a, b), self.ty(a)),
        }
    }

    /// `a` converted to `ty`.
    pub fn cast(&mut self, ty: Type, a: ExprId) -> ExprId {
        match self.exact_constant(a) {
            _ if self.ty(a) == ty => a,
            Some(value) if !ty.is_float() => self.exact(value.cast(ty)),
            // Past 2^53 a fraction would be rounded twice on its way to f32.
            Some(Value::Int(value)) if value.unsigned_abs() < 1 << 53 => self.real(value.into(), ty),
            _ if matches!(self[a], Node::Cast(inner, _) if inner == ty) => a,
            _ => self.intern(Node::Cast(ty, a), ty),
        }
    }

    /// The value of a literal.
    pub fn constant(&self, id: ExprId) -> Option<Value> {
        match &self[id] {
            Node::Real(value) => Some(Value::F64(value.rounded(self.ty(id))).cast(self.ty(id))),
            _ => self.exact_constant(id),
        }
    }

    fn exact_constant(&self, id: ExprId) -> Option<Value> {
        match self[id] {
            Node::Bool(value) => Some(Value::Bool(value)),
            Node::Int(value) => Some(Value::Int(value)),
            _ => None,
        }
    }

    fn exact(&mut self, value: Value) -> ExprId {
        match value {
            Value::Bool(value) => self.bool(value),
            Value::Int(value) => self.int(value),
            Value::F32(_) | Value::F64(_) => unreachable!("floats do not fold"),
        }
    }

    /// The operation of `id` on other operands.
    pub fn with_operands(&mut self, id: ExprId, operands: &[ExprId]) -> ExprId {
        match self[id] {
            Node::Bool(_) | Node::Int(_) | Node::Real(_) | Node::Var(_) => id,
            Node::Load(array, _) => self.intern(Node::Load(array, SmallVec::from_slice(operands)), self.ty(id)),
            Node::Unary(op, _) => self.unary(op, operands[0]),
            Node::Binary(op, ..) => self.binary(op, operands[0], operands[1]),
            Node::Select(..) => self.select(operands[0], operands[1], operands[2]),
            Node::Cast(ty, _) => self.cast(ty, operands[0]),
        }
    }

    /// Every node under `roots` once, in the order of evaluation.
    pub fn post_order(&self, roots: impl IntoIterator<Item = ExprId>) -> Vec<ExprId> {
        self.post_order_until(roots, |_| false)
    }

    /// Like [`Exprs::post_order`], leaving out the nodes for which `stop` holds and what lies only under them.
    pub fn post_order_until(
        &self,
        roots: impl IntoIterator<Item = ExprId>,
        stop: impl Fn(ExprId) -> bool,
    ) -> Vec<ExprId> {
        let mut order = Vec::with_capacity(32);
        self.walk(roots, stop, |id| {
            order.push(id);
            true
        });
        order
    }

    /// Whether `test` holds for some node under `root`.
    pub fn any(&self, root: ExprId, test: impl Fn(&Node) -> bool) -> bool {
        !self.walk([root], |_| false, |id| !test(&self[id]))
    }

    /// Visits the nodes of [`Exprs::post_order_until`] while `visit` holds, and tells whether it held for all.
    fn walk(
        &self,
        roots: impl IntoIterator<Item = ExprId>,
        stop: impl Fn(ExprId) -> bool,
        mut visit: impl FnMut(ExprId) -> bool,
    ) -> bool {
        let (mut seen, mut stack) = (Seen { first: [0; _], more: ExprSet::default() }, Vec::with_capacity(32));
        for root in roots {
            stack.push((root, false));
            while let Some((id, operands_done)) = stack.pop() {
                if operands_done {
                    if !visit(id) {
                        return false;
                    }
                } else if seen.insert(id) && !stop(id) {
                    stack.push((id, true));
                    self[id].operands().iter().rev().for_each(|&operand| stack.push((operand, false)));
                }
            }
        }
        true
    }

    /// The nodes that are evaluated only under a condition, given the `order` of all those under `roots`. A choice whose
    /// condition `is_blend` evaluates all its operands.
    pub fn conditional(&self, roots: &[ExprId], order: &[ExprId], is_blend: impl Fn(ExprId) -> bool) -> ExprSet {
        let is_choice = |id: ExprId| self[id].short_circuits() && !is_blend(self[id].operands()[0]);
        if !order.iter().any(|&id| is_choice(id)) {
            return ExprSet::default();
        }
        let mut sure: ExprSet = roots.iter().copied().collect();
        for &id in order.iter().rev() {
            if sure.contains(&id) {
                sure.extend(self[id].operands().into_iter().take(if is_choice(id) { 1 } else { usize::MAX }));
            }
        }
        order.iter().copied().filter(|id| !sure.contains(id)).collect()
    }

    /// Whether this node is a `//` or `%` whose divisor may be zero.
    pub fn may_divide_by_zero(&self, node: &Node) -> bool {
        matches!(*node, Node::Binary(BinaryOp::FloorDiv | BinaryOp::Mod, _, divisor)
            if !matches!(self[divisor], Node::Int(value) if value != 0))
    }

    /// Whether `root` reads no array and cannot fail, so that it may be evaluated anywhere.
    pub fn is_pure(&self, root: ExprId) -> bool {
        !self.any(root, |node| matches!(node, Node::Load(..)) || self.may_divide_by_zero(node))
    }

    /// Rebuilds `root` from the leaves up, passing each rebuilt node through `replace`.
    pub fn rewrite(
        &mut self,
        root: ExprId,
        done: &mut Rewritten,
        mut replace: impl FnMut(&mut Self, ExprId) -> ExprId,
    ) -> ExprId {
        let order = self.post_order_until([root], |id| done.contains_key(&id));
        done.reserve(order.len());
        for id in order {
            let (old, mut new) = (self[id].operands(), self[id].operands());
            new.iter_mut().for_each(|operand| *operand = done[operand]);
            let rebuilt = if new == old { id } else { self.with_operands(id, &new) };
            done.insert(id, replace(self, rebuilt));
        }
        done[&root]
    }

    /// The value of an expression that reads no array, such as an axis bound. Every operand is evaluated, but a
    /// division by zero counts only where its value is needed.
    pub fn evaluate(&self, root: ExprId, variable: impl Fn(Symbol) -> Value) -> Result<Value, DivisionByZero> {
        let mut values: ExprMap<Result<Value, DivisionByZero>> = ExprMap::default();
        for id in self.post_order([root]) {
            let value = match self[id] {
                Node::Bool(_) | Node::Int(_) | Node::Real(_) => Ok(self.constant(id).expect("a literal")),
                Node::Var(symbol) => Ok(variable(symbol)),
                Node::Load(..) => unreachable!("the expression reads no array"),
                Node::Unary(op, a) => values[&a].map(|a| a.unary(op)),
                Node::Cast(ty, a) => values[&a].map(|a| a.cast(ty)),
                Node::Select(c, a, b) => values[&c].and_then(|c| values[if c == Value::Bool(true) { &a } else { &b }]),
                Node::Binary(op, a, b) => values[&a].and_then(|a| match (op, a) {
                    (BinaryOp::And, Value::Bool(false)) | (BinaryOp::Or, Value::Bool(true)) => Ok(a),
                    _ => a.binary(op, values[&b]?),
                }),
            };
            values.insert(id, value);
        }
        values[&root]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn float_terms_never_cancel() {
        let mut exprs = Exprs::new();
        let (x, zero) = (exprs.var(Symbol::Param(0), Type::F64), exprs.real(0.into(), Type::F64));
        let (difference, product) = (exprs.binary(BinaryOp::Sub, x, x), exprs.binary(BinaryOp::Mul, zero, x));
        for id in [difference, product] {
            assert!(matches!(exprs.evaluate(id, |_| Value::F64(f64::INFINITY)), Ok(Value::F64(v)) if v.is_nan()));
        }
    }

    #[test]
    fn a_deep_shared_chain_is_rewritten_in_linear_time() {
        let mut exprs = Exprs::new();
        let x = exprs.var(Symbol::Param(0), Type::I64);
        let chain = (0..50_000).fold(x, |e, _| exprs.binary(BinaryOp::Mul, e, e));
        let mut done = Rewritten::from_iter([(x, exprs.int(-1))]);
        let folded = exprs.rewrite(chain, &mut done, |_, id| id);
        assert_eq!(exprs[folded], Node::Int(1));
    }
}
