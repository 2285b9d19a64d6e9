//! Untyped expressions. Constructors bound the depth and keep `a + b - c + …` flat, so recursing over one is safe.

use super::Name;
use crate::Span;
use crate::diagnostic::{Result, refuse};
use crate::limits::{MAX_EXPRESSION_DEPTH, expression_too_deep};
use itertools::Itertools;
use pleach_expr::{BinaryOp, Precedence, UnaryOp};
use std::fmt;

/// An expression as written. It displays as text of the language, with no more parentheses than it needs.
#[derive(Clone, Debug)]
pub struct Expr(Box<Tree>);

/// Boxed so that the frames of recursive readers stay small.
#[derive(Clone, Debug)]
struct Tree {
    kind: ExprKind,
    span: Span,
    depth: usize,
}

/// The outermost operation of an [`Expr`].
#[derive(Clone, Debug)]
pub enum ExprKind {
    /// An integer literal. Its sign is an operator.
    Int(u64),
    /// A real literal in decimal, with digits on both sides of its point.
    Real(Box<str>),
    /// A scalar, an array or a parameter of a `def`.
    Name(Name),
    /// `array[subscripts]`, with at least one subscript.
    Element(Name, Vec<Expr>),
    /// A call of a function or a `def`.
    Call(Name, Vec<Expr>),
    /// `-e` or `not e`.
    Unary(UnaryOp, Expr),
    /// Operators of one precedence, applied from the left. A comparison or a `**` stands alone.
    Chain(Expr, Vec<(BinaryOp, Expr)>),
}

impl Expr {
    fn leaf(kind: ExprKind, span: Span) -> Self {
        Self(Box::new(Tree { kind, span, depth: 0 }))
    }

    fn nested(kind: ExprKind, span: Span, depth: usize) -> Result<Self> {
        Self(Box::new(Tree { kind, span, depth })).within_limit()
    }

    fn within_limit(self) -> Result<Self> {
        if self.0.depth > MAX_EXPRESSION_DEPTH { Err(expression_too_deep(self.span())) } else { Ok(self) }
    }

    fn depth_over(operands: &[Self]) -> usize {
        1 + operands.iter().map(|operand| operand.0.depth).max().unwrap_or(0)
    }

    /// An integer literal.
    pub fn int(value: u64, span: Span) -> Self {
        Self::leaf(ExprKind::Int(value), span)
    }

    /// A real literal without a sign, such as `0.5`, `.5`, `5.` or `1e-3`.
    pub fn real(text: &str, span: Span) -> Result<Self> {
        if !text.starts_with(|c: char| c == '.' || c.is_ascii_digit()) || text.parse::<f64>().is_err() {
            refuse!(span, "{text:?} is not a number", "write it like `2`, `0.5` or `1e-3`");
        }
        let (digits, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
        let before = if digits.starts_with('.') { "0" } else { "" };
        let after = match digits.contains('.') {
            true if digits.ends_with('.') => "0",
            false if exponent.is_empty() => ".0",
            _ => "",
        };
        Ok(Self::leaf(ExprKind::Real([before, digits, after, exponent].concat().into()), span))
    }

    /// This literal with a minus sign if `is_negative`.
    pub(crate) fn signed(self, is_negative: bool) -> Result<Self> {
        let span = self.span();
        if is_negative { Self::unary(UnaryOp::Neg, self, span) } else { Ok(self) }
    }

    /// `array[subscripts]`, or the bare name if there are none.
    pub fn element(array: Name, subscripts: Vec<Self>, span: Span) -> Result<Self> {
        let depth = Self::depth_over(&subscripts);
        if subscripts.is_empty() {
            Ok(array.into())
        } else {
            Self::nested(ExprKind::Element(array, subscripts), span, depth)
        }
    }

    /// `function(arguments)`.
    pub fn call(function: Name, arguments: Vec<Self>, span: Span) -> Result<Self> {
        let depth = Self::depth_over(&arguments);
        Self::nested(ExprKind::Call(function, arguments), span, depth)
    }

    /// `op operand`, or the call that `op` is written as.
    pub fn unary(op: UnaryOp, operand: Self, span: Span) -> Result<Self> {
        if Precedence::of_unary(op) == Precedence::Atom {
            return Self::call(Name::new(op.name(), span)?, vec![operand], span);
        }
        let depth = operand.0.depth + 1;
        Self::nested(ExprKind::Unary(op, operand), span, depth)
    }

    /// `self op right`, or the call that `op` is written as.
    pub fn binary(mut self, op: BinaryOp, right: Self) -> Result<Self> {
        let (span, precedence) = (self.span().to(right.span()), Precedence::of(op));
        if precedence == Precedence::Atom {
            return Self::call(Name::new(op.name(), span)?, vec![self, right], span);
        }
        if precedence.chains()
            && self.precedence() == precedence
            && let Tree { kind: ExprKind::Chain(_, rest), depth, .. } = &mut *self.0
        {
            *depth = (*depth).max(right.0.depth + 1);
            rest.push((op, right));
            return self.at(span).within_limit();
        }
        let depth = self.0.depth.max(right.0.depth) + 1;
        Self::nested(ExprKind::Chain(self, vec![(op, right)]), span, depth)
    }

    /// The same expression at another place, such as that of the parentheses around it.
    pub fn at(mut self, span: Span) -> Self {
        self.0.span = span;
        self
    }

    /// The outermost operation.
    pub fn kind(&self) -> &ExprKind {
        &self.0.kind
    }

    /// Its place.
    pub fn span(&self) -> Span {
        self.0.span
    }

    /// How tightly the outermost operation binds.
    pub fn precedence(&self) -> Precedence {
        match &self.0.kind {
            ExprKind::Unary(op, _) => Precedence::of_unary(*op),
            ExprKind::Chain(_, rest) => Precedence::of(rest[0].0),
            _ => Precedence::Atom,
        }
    }

    /// The text, cut short to suit a message.
    pub(crate) fn brief(&self) -> String {
        let text = self.to_string();
        match text.char_indices().nth(60) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    }

    fn write_operand(&self, f: &mut fmt::Formatter<'_>, loosest: Precedence) -> fmt::Result {
        if self.precedence() < loosest { write!(f, "({self})") } else { fmt::Display::fmt(self, f) }
    }
}

impl From<Name> for Expr {
    fn from(name: Name) -> Self {
        let span = name.span();
        Self::leaf(ExprKind::Name(name), span)
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let precedence = self.precedence();
        match &self.0.kind {
            ExprKind::Int(value) => value.fmt(f),
            ExprKind::Real(text) => text.fmt(f),
            ExprKind::Name(name) => name.fmt(f),
            ExprKind::Element(array, subscripts) => write!(f, "{array}[{}]", subscripts.iter().format(", ")),
            ExprKind::Call(function, arguments) => write!(f, "{function}({})", arguments.iter().format(", ")),
            ExprKind::Unary(op, operand) => {
                f.write_str(if *op == UnaryOp::Not { "not " } else { "-" })?;
                operand.write_operand(f, precedence)
            }
            ExprKind::Chain(first, rest) => {
                let loosest = precedence.left_operand();
                first.write_operand(f, loosest)?;
                rest.iter().try_for_each(|(op, operand)| {
                    let space = op.spacing();
                    write!(f, "{space}{}{space}", op.name())?;
                    operand.write_operand(f, precedence.right_operand())
                })
            }
        }
    }
}
