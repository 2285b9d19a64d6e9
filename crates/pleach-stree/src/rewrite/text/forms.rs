//! From expressions of the kernel language to the quasi-affine forms and conditions that they are.

use itertools::Itertools;
use pleach_expr::{Affine, BinaryOp, Symbol, UnaryOp};
use pleach_kernel::Diagnostic;
use pleach_kernel::source::{Expr, ExprKind};
use pleach_scope::Program;
use pleach_space::{Conjunction, Constraint};

type Result<T> = std::result::Result<T, Diagnostic>;

/// No part of a form has a larger number, so that products cannot overflow.
const LARGEST_PART: i128 = 1 << 40;
/// Each `%` doubles a form, so their number has a limit.
const MOST_DIVISIONS: usize = 12;

/// Reads one form, in the sizes and in the indices of one statement.
pub(super) struct Forms<'a> {
    program: &'a Program,
    indices: &'a [String],
    divisions: usize,
}

impl<'a> Forms<'a> {
    pub fn new(program: &'a Program, indices: &'a [String]) -> Self {
        Self { program, indices, divisions: 0 }
    }

    /// The index of this name.
    pub fn index(&self, name: &str) -> Option<Symbol> {
        self.indices.iter().position(|index| index == name).map(Symbol::index)
    }

    pub fn form(&mut self, expr: &Expr) -> Result<Affine> {
        match expr.kind() {
            &ExprKind::Int(value) => bounded(i128::from(value).into(), expr),
            ExprKind::Name(name) => {
                let sizes = (0..).zip(&self.program.params).filter(|(_, param)| !param.ty.is_float());
                let size = sizes.clone().find(|(_, param)| param.name == name.as_str()).map(|it| Symbol::Param(it.0));
                self.index(name.as_str()).or(size).map(Affine::from).ok_or_else(|| {
                    let known = self.indices.iter().chain(sizes.map(|(_, param)| &param.name)).format(", ");
                    Diagnostic::new(
                        expr.span(),
                        format!("`{name}` has no value here"),
                        format!("use numbers and: {known}"),
                    )
                })
            }
            ExprKind::Unary(UnaryOp::Neg, operand) => Ok(-self.form(operand)?),
            ExprKind::Chain(first, rest) => {
                let first = self.form(first)?;
                rest.iter().try_fold(first, |left, (op, right)| bounded(self.apply(left, *op, right, expr)?, expr))
            }
            _ => Err(not_affine(expr)),
        }
    }

    fn apply(&mut self, left: Affine, op: BinaryOp, right: &Expr, whole: &Expr) -> Result<Affine> {
        let right = self.form(right)?;
        self.divisions += usize::from(matches!(op, BinaryOp::FloorDiv | BinaryOp::Mod));
        if self.divisions > MOST_DIVISIONS {
            let cause = format!("the expression has more divisions than the limit of {MOST_DIVISIONS}");
            return Err(Diagnostic::new(whole.span(), cause, "write a simpler one"));
        }
        Ok(match (left.as_constant(), op, right.as_constant()) {
            (_, BinaryOp::Add, _) => left + right,
            (_, BinaryOp::Sub, _) => left - right,
            (_, BinaryOp::Mul, Some(factor)) => left * factor,
            (Some(factor), BinaryOp::Mul, _) => right * factor,
            (_, BinaryOp::FloorDiv, Some(divisor @ 1..)) => left.floor_div(divisor),
            (_, BinaryOp::Mod, Some(divisor @ 1..)) => left.modulo(divisor),
            _ => return Err(not_affine(whole)),
        })
    }

    /// Comparisons joined by `and`.
    pub fn condition(&mut self, expr: &Expr) -> Result<Conjunction> {
        let refusal = || {
            let remedy = "join comparisons by `<`, `<=`, `==`, `>=` and `>` with `and`";
            Diagnostic::new(expr.span(), "this condition cannot split a statement", remedy)
        };
        let ExprKind::Chain(first, rest) = expr.kind() else { return Err(refusal()) };
        let &(op, ref second) = rest.first().ok_or_else(refusal)?;
        let compare: fn(Affine, Affine) -> Constraint = match op {
            BinaryOp::And => {
                let mut parts = std::iter::once(first).chain(rest.iter().map(|(_, part)| part));
                return parts.try_fold(Conjunction::universe(), |all, part| Ok(all.intersect(&self.condition(part)?)));
            }
            BinaryOp::Lt => Constraint::less,
            BinaryOp::Le => Constraint::at_most,
            BinaryOp::Eq => Constraint::equal,
            BinaryOp::Ge => |a, b| Constraint::at_most(b, a),
            BinaryOp::Gt => |a, b| Constraint::less(b, a),
            _ => return Err(refusal()),
        };
        self.divisions = 0;
        Ok(Conjunction::universe().with(compare(self.form(first)?, self.form(second)?)))
    }
}

fn bounded(form: Affine, expr: &Expr) -> Result<Affine> {
    if form.largest_coefficient().max(form.offset().abs()) > LARGEST_PART {
        return Err(Diagnostic::new(expr.span(), "a number in this expression is too large", "use smaller ones"));
    }
    Ok(form)
}

fn not_affine(expr: &Expr) -> Diagnostic {
    let remedy = "use `+` and `-`, `*` by a whole number, and `//` and `%` by a positive one";
    Diagnostic::new(expr.span(), "the expression is not affine", remedy)
}
