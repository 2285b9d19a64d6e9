//! Expressions, by precedence climbing. A run of one precedence is a loop, so only nesting takes stack.

use crate::Result;
use crate::lexer::Kind;
use crate::parser::Parser;
use pleach_expr::UnaryOp;
use pleach_kernel::Diagnostic;
use pleach_kernel::limits::{MAX_EXPRESSION_DEPTH, expression_too_deep};
use pleach_kernel::source::{Expr, Name, Precedence};

/// Each level of an expression may open two here: one for an operand and one for the brackets around it.
const MAX_OPEN: usize = 2 * (MAX_EXPRESSION_DEPTH + 1);

impl Parser<'_> {
    /// Takes an expression.
    pub fn expr(&mut self) -> Result<Expr> {
        self.operand(Precedence::Or)
    }

    /// An expression whose operators bind at least as tightly as `loosest`.
    fn operand(&mut self, loosest: Precedence) -> Result<Expr> {
        if self.expr_depth >= MAX_OPEN {
            return Err(expression_too_deep(self.span()));
        }
        self.expr_depth += 1;
        let first = match self.text() {
            "-" => self.prefixed(UnaryOp::Neg),
            "not" if loosest <= Precedence::Not => self.prefixed(UnaryOp::Not),
            "(" => self.parenthesized(),
            _ if self.kind() == Kind::Number => self.number(),
            text if self.kind() == Kind::Word && !Name::is_reserved(text) => self.named(),
            _ => Err(self.no_expression()),
        };
        let expr = first.and_then(|first| self.operators(first, loosest));
        self.expr_depth -= 1;
        expr
    }

    fn operators(&mut self, mut left: Expr, loosest: Precedence) -> Result<Expr> {
        while let Kind::Operator(op) = self.kind()
            && Precedence::of(op) >= loosest
        {
            self.advance();
            let right = self.operand(Precedence::of(op).right_operand())?;
            if op.is_comparison() && matches!(self.kind(), Kind::Operator(next) if next.is_comparison()) {
                return Err(Diagnostic::new(self.span(), "comparisons cannot be chained", "write `a < b and b < c`"));
            }
            left = left.binary(op, right)?;
        }
        Ok(left)
    }

    fn prefixed(&mut self, op: UnaryOp) -> Result<Expr> {
        let start = self.advance();
        let operand = self.operand(Precedence::of_unary(op))?;
        Expr::unary(op, operand, self.since(start))
    }

    fn parenthesized(&mut self) -> Result<Expr> {
        let open = self.advance();
        let inner = self.expr()?;
        self.close(")", open).map(|()| inner.at(self.since(open)))
    }

    fn number(&mut self) -> Result<Expr> {
        let (text, span) = (self.text(), self.advance());
        if !text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Expr::real(text, span);
        }
        let too_large =
            |_| Diagnostic::new(span, "the integer does not fit in `i64`", "if a real number will do, add `.0`");
        text.parse().map(|value| Expr::int(value, span)).map_err(too_large)
    }

    /// A name, an element or a call.
    pub(crate) fn named(&mut self) -> Result<Expr> {
        let name = self.name()?;
        let (start, is_call) = (name.span(), self.eat("("));
        self.expr_depth += 1;
        let operands = if is_call { self.list(")", Self::expr) } else { self.bracketed(Self::expr) }?;
        self.expr_depth -= 1;
        (if is_call { Expr::call } else { Expr::element })(name, operands, self.since(start))
    }

    fn no_expression(&self) -> Diagnostic {
        let remedy = match self.text() {
            "not" => "put `not` and its operand in parentheses",
            "if" => "choose between values with `select(c, a, b)`",
            "+" => "remove the `+`",
            word if Name::is_reserved(word) => "this word is reserved, so it cannot be a name",
            _ => "write a number, a name or an expression in parentheses",
        };
        self.unexpected("an expression", remedy)
    }
}
