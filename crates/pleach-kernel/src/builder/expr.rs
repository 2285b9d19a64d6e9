//! Expressions from Rust's operators.

use super::{List, name};
use crate::Span;
use crate::diagnostic::Result;
use crate::source;
use pleach_expr::{BinaryOp, UnaryOp};
use std::ops::{Add, Div, Mul, Neg, Not, Rem, Sub};

/// A name. It stands for whatever has that name where it is used, as in the text form.
#[derive(Clone, Copy, Debug)]
pub struct Var<'a>(pub &'a str);

/// An expression, or the first fault made in building it.
///
/// `+ - * / %` mean what they do in the language, so `/` is real division; `!` is `not`. An `f64` becomes the shortest
/// literal that gives it back.
#[derive(Clone, Debug)]
#[must_use]
pub struct Expr(pub(super) Result<source::Expr>);

pub(super) fn operands(list: impl List<Expr>) -> Result<Vec<source::Expr>> {
    list.into_vec().into_iter().map(|operand| operand.0).collect()
}

/// `function(arguments)`, for a built-in function such as `sqrt`, `max` or `select`, or for a `def`.
pub fn call(function: &str, arguments: impl List<Expr>) -> Expr {
    Expr(name(function).and_then(|name| source::Expr::call(name, operands(arguments)?, Span::default())))
}

impl Var<'_> {
    /// `self[subscripts]`
    pub fn at(self, subscripts: impl List<Expr>) -> Expr {
        Expr(name(self.0).and_then(|name| source::Expr::element(name, operands(subscripts)?, Span::default())))
    }
}

impl Expr {
    fn unary(self, op: UnaryOp) -> Self {
        Self(self.0.and_then(|operand| source::Expr::unary(op, operand, Span::default())))
    }

    /// `self op right`, for an operator chosen at run time.
    pub fn binary(self, op: BinaryOp, right: impl Into<Self>) -> Self {
        Self(self.0.and_then(|left| left.binary(op, right.into().0?)))
    }
}

impl From<Var<'_>> for Expr {
    fn from(variable: Var) -> Self {
        variable.at(())
    }
}

impl From<i64> for Expr {
    fn from(value: i64) -> Self {
        Self(source::Expr::int(value.unsigned_abs(), Span::default()).signed(value < 0))
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        if !value.is_finite() {
            return Self::from(if value.is_nan() { 0.0 } else { value.signum() }) / 0.0;
        }
        let magnitude = source::Expr::real(&format!("{:?}", value.abs()), Span::default());
        Self(magnitude.and_then(|magnitude| magnitude.signed(value.is_sign_negative())))
    }
}

/// Gives `$operand` every operator: by overloading where Rust has one that returns a value, else as a method.
macro_rules! operators {
    ($operand:ty) => {
        operators!(@prefix $operand: Neg neg, Not not);
        operators!(@infix $operand: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Mod);
        operators!(@method $operand: floor_div FloorDiv "//", pow Pow "**", and And "and", or Or "or");
        operators!(@method $operand: eq Eq "==", ne Ne "!=", lt Lt "<", le Le "<=", gt Gt ">", ge Ge ">=");
    };
    (@prefix $operand:ty: $($op:ident $method:ident),*) => {$(
        impl $op for $operand {
            type Output = Expr;

            fn $method(self) -> Expr {
                Expr::unary(self.into(), UnaryOp::$op)
            }
        }
    )*};
    (@infix $operand:ty: $($trait:ident $method:ident $op:ident),*) => {$(
        operators!(@overload [T: Into<Expr>] $operand, T, $trait $method $op);
        operators!(@overload [] i64, $operand, $trait $method $op);
        operators!(@overload [] f64, $operand, $trait $method $op);
    )*};
    (@overload [$($generics:tt)*] $left:ty, $right:ty, $trait:ident $method:ident $op:ident) => {
        impl<$($generics)*> $trait<$right> for $left {
            type Output = Expr;

            fn $method(self, right: $right) -> Expr {
                Expr::binary(self.into(), BinaryOp::$op, right)
            }
        }
    };
    (@method $operand:ty: $($method:ident $op:ident $symbol:literal),*) => {
        impl $operand {$(
            #[doc = concat!("`self ", $symbol, " right`")]
            pub fn $method(self, right: impl Into<Expr>) -> Expr {
                Expr::binary(self.into(), BinaryOp::$op, right)
            }
        )*}
    };
}

operators!(Expr);
operators!(Var<'_>);
