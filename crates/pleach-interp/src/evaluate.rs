//! Evaluates an expression DAG without recursion, each node at most once, and only the operands that are needed.
//!
//! A value may be unknown (`None`), as an array element is while widening is planned. Then `unknown and false` is
//! still false, and `select(unknown, a, b)` visits both `a` and `b`.

use pleach_expr::{ArrayId, BinaryOp, ExprId, Exprs, Node, Symbol, Type, Value};
use pleach_kernel::Diagnostic;
use smallvec::SmallVec;
use std::cell::OnceCell;

/// A value if it is known, or the reason to stop.
pub(crate) type Outcome = Result<Option<Value>, Diagnostic>;

/// What an expression is evaluated against.
pub(crate) trait Environment {
    fn variable(&mut self, symbol: Symbol) -> Option<Value>;
    fn element(&mut self, access: ExprId, array: ArrayId, subscripts: &[Option<i64>]) -> Outcome;
    fn division_by_zero(&self) -> Outcome;
}

pub(crate) struct Evaluator<'k> {
    exprs: &'k Exprs,
    /// The last value of each node, and the number of the last evaluation in which it holds.
    values: Vec<(Option<Value>, u64)>,
    evaluation: u64,
    pending: Vec<ExprId>,
    /// For each root so far, the nodes to compute in turn, unless conditions decide them.
    orders: Vec<OnceCell<Option<Vec<ExprId>>>>,
}

#[inline]
pub(crate) fn as_integer(value: Value) -> i64 {
    let Value::Int(integer) = value.cast(Type::I64) else { unreachable!("a cast gives the type it is asked for") };
    integer
}

impl<'k> Evaluator<'k> {
    pub fn new(exprs: &'k Exprs) -> Self {
        let literal = |id| exprs.constant(ExprId::new(id)).map_or((None, 0), |value| (Some(value), u64::MAX));
        let (values, orders) = ((0..exprs.count()).map(literal).collect(), vec![OnceCell::new(); exprs.count()]);
        Self { exprs, values, evaluation: 0, pending: Vec::new(), orders }
    }

    pub fn evaluate(&mut self, root: ExprId, environment: &mut impl Environment) -> Outcome {
        self.forget();
        let order = self.orders[root.index()].get_or_init(|| {
            let order = self.exprs.post_order_until([root], |id| self.values[id.index()].1 == u64::MAX);
            Some(order).filter(|order| !order.iter().any(|&id| self.exprs[id].short_circuits()))
        });
        let Some(order) = order else { return self.evaluate_more(root, environment) };
        for &id in order {
            self.values[id.index()] = (self.apply(id, environment)?, self.evaluation);
        }
        Ok(self.value(root))
    }

    /// Starts a new evaluation.
    pub fn forget(&mut self) {
        self.evaluation += 1;
    }

    /// Evaluates `root` as a part of the last evaluation, whose values it keeps.
    pub fn evaluate_more(&mut self, root: ExprId, environment: &mut impl Environment) -> Outcome {
        self.pending.clear();
        self.pending.extend(self.first_missing([root]));
        while let Some(&id) = self.pending.last() {
            if let Some(operand) = self.next_operand(id) {
                self.pending.push(operand);
            } else {
                self.values[id.index()] = (self.apply(id, environment)?, self.evaluation);
                self.pending.pop();
            }
        }
        Ok(self.value(root))
    }

    /// The value of a node, if this evaluation needed it.
    #[inline]
    pub fn value(&self, id: ExprId) -> Option<Value> {
        let (value, until) = self.values[id.index()];
        value.filter(|_| until >= self.evaluation)
    }

    #[inline]
    fn is(&self, id: ExprId, truth: bool) -> bool {
        self.value(id) == Some(Value::Bool(truth))
    }

    fn first_missing(&self, operands: impl IntoIterator<Item = ExprId>) -> Option<ExprId> {
        operands.into_iter().find(|id| self.values[id.index()].1 < self.evaluation)
    }

    #[inline]
    fn next_operand(&self, id: ExprId) -> Option<ExprId> {
        match self.exprs[id] {
            Node::Bool(_) | Node::Int(_) | Node::Real(_) | Node::Var(_) => None,
            Node::Load(_, ref subscripts) => self.first_missing(subscripts.iter().copied()),
            Node::Unary(_, a) | Node::Cast(_, a) => self.first_missing([a]),
            Node::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, _) if self.is(a, op == BinaryOp::Or) => None,
            Node::Binary(_, a, b) => self.first_missing([a, b]),
            Node::Select(c, a, _) if self.is(c, true) => self.first_missing([a]),
            Node::Select(c, _, b) if self.is(c, false) => self.first_missing([b]),
            Node::Select(c, a, b) => self.first_missing([c, a, b]),
        }
    }

    #[inline(always)]
    fn apply(&self, id: ExprId, environment: &mut impl Environment) -> Outcome {
        Ok(match self.exprs[id] {
            Node::Bool(_) | Node::Int(_) | Node::Real(_) => self.value(id),
            Node::Var(symbol) => environment.variable(symbol),
            Node::Load(array, ref subscripts) => {
                let at: SmallVec<[_; 4]> = subscripts.iter().map(|&s| self.value(s).map(as_integer)).collect();
                environment.element(id, array, &at)?
            }
            Node::Unary(op, a) => self.value(a).map(|a| a.unary(op)),
            Node::Cast(ty, a) => self.value(a).map(|a| a.cast(ty)),
            Node::Select(c, a, b) => self.value(c).and_then(|_| self.value(if self.is(c, true) { a } else { b })),
            Node::Binary(BinaryOp::And, a, b) if self.is(a, false) || self.is(b, false) => Some(Value::Bool(false)),
            Node::Binary(BinaryOp::Or, a, b) if self.is(a, true) || self.is(b, true) => Some(Value::Bool(true)),
            Node::Binary(op, a, b) => {
                match self.value(a).zip(self.value(b)).map(|(a, b)| a.binary(op, b)).transpose() {
                    Ok(value) => value,
                    Err(_) => environment.division_by_zero()?,
                }
            }
        })
    }
}
