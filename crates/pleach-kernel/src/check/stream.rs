//! `push` and `consume`.

use super::Checker;
use crate::diagnostic::{Result, refuse};
use crate::source::{self, Consume, Expr, Name, Push};
use crate::{Array, Axis, Drain, Span, Statement, StatementKind};
use pleach_expr::{ExprId, Node, Symbol, UnaryOp};

impl<'a> Checker<'a> {
    pub(super) fn push(&mut self, push: &Push) -> Result<(StatementKind, Vec<ExprId>)> {
        let (stream, term) = (self.names.stream(&push.stream)?, self.term(&push.value)?);
        self.expect_convertible(&term, stream, "pushed", push.value.span())?;
        let value = term.to(self.arrays[stream.index()].ty, &mut self.exprs);
        Ok((StatementKind::Push { stream, value }, vec![value]))
    }

    pub(super) fn consume(&mut self, written: &source::Statement, consume: &'a Consume) -> Result<Statement> {
        let name = &consume.stream;
        let from = Drain {
            stream: self.names.stream(name)?,
            workers: consume.workers.as_ref().map(|most| self.limit(most, "number of workers", name)).transpose()?,
            chunk: consume.chunk.as_ref().map(|most| self.limit(most, "chunk", name)).transpose()?,
        };
        let condition = match consume.until.as_ref().map(|until| self.condition(until)).transpose()? {
            Some(until) => self.exprs.unary(UnaryOp::Not, until),
            None => self.exprs.bool(true),
        };
        let (head, mark) = (self.head([condition]), self.names.mark());
        let element = self.local(&consume.element, self.arrays[from.stream.index()].ty.promoted());
        let outer = self.consumed.replace(element);
        let body = self.block(&consume.body, written.span)?;
        self.consumed = outer;
        self.names.leave(mark);
        Ok(head.finish(written, StatementKind::Consume { from, element, condition, body }))
    }

    fn limit(&mut self, expr: &Expr, what: &str, stream: &Name) -> Result<ExprId> {
        let most = self.size(expr, what, stream)?;
        if let Node::Int(value @ ..=0) = self.exprs[most] {
            refuse!(expr.span(), "the {what} of `{stream}` is {value}", "give 1 or more, or leave the clause out");
        }
        Ok(most)
    }

    /// Refuses a write that would widen the `consume` around it, which would then take elements at points of no `forall`.
    pub(super) fn expect_not_widened(&self, target: ExprId, span: Span) -> Result<()> {
        let (Some(element), Node::Load(array, subscripts)) = (self.consumed, &self.exprs[target]) else {
            return Ok(());
        };
        let Array { name, axes, .. } = &self.arrays[array.index()];
        let is_outer = |node: &Node| matches!(*node, Node::Var(index @ Symbol::Local(_)) if index <= element);
        if axes
            .iter()
            .zip(subscripts)
            .any(|(axis, &subscript)| *axis == Axis::Auto && self.exprs.any(subscript, is_outer))
        {
            refuse!(
                span,
                "a `consume` writes `{name}` along an `auto` axis, at an index of no `forall` inside it",
                "give the axis its bounds"
            );
        }
        Ok(())
    }
}
