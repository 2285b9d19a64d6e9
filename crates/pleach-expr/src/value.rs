//! What each operator computes. The interpreter and constant folding both take their arithmetic from here.

use crate::{BinaryOp, Type, UnaryOp};
use num_traits::Float;
use std::fmt;

/// The value of an expression.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// A truth value.
    Bool(bool),
    /// An integer of any width.
    Int(i64),
    /// An `f32`.
    F32(f32),
    /// An `f64`.
    F64(f64),
}

/// An integer `//` or `%` met a divisor of zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DivisionByZero;

impl Value {
    /// Converts to `ty`. Integers narrow by wrapping; floats truncate and saturate, and NaN gives 0.
    #[inline]
    pub fn cast(self, ty: Type) -> Self {
        macro_rules! convert {
            ($x:expr) => {
                match ty {
                    Type::Bool => Self::Bool($x as f64 != 0.0),
                    Type::I8 => Self::Int(i64::from($x as i8)),
                    Type::I16 => Self::Int(i64::from($x as i16)),
                    Type::I32 => Self::Int(i64::from($x as i32)),
                    Type::I64 => Self::Int($x as i64),
                    Type::F32 => Self::F32($x as f32),
                    Type::F64 => Self::F64($x as f64),
                }
            };
        }
        match self {
            Self::Bool(x) => convert!(i64::from(x)),
            Self::Int(x) => convert!(x),
            Self::F32(x) => convert!(x),
            Self::F64(x) => convert!(x),
        }
    }

    /// Applies `op`, which must suit the value's type.
    pub fn unary(self, op: UnaryOp) -> Self {
        match (self, op) {
            (Self::Bool(x), UnaryOp::Not) => Self::Bool(!x),
            (Self::Int(x), UnaryOp::Neg) => Self::Int(x.wrapping_neg()),
            (Self::Int(x), UnaryOp::Abs) => Self::Int(x.wrapping_abs()),
            (Self::F32(x), _) => Self::F32(float_unary(op, x)),
            (Self::F64(x), _) => Self::F64(float_unary(op, x)),
            _ => unreachable!("{op:?} of {self:?} is not well typed"),
        }
    }

    /// Applies `op` to two values of one type that suits it.
    #[inline]
    pub fn binary(self, op: BinaryOp, other: Self) -> Result<Self, DivisionByZero> {
        Ok(match (self, other) {
            (Self::Int(a), Self::Int(b)) if op.is_comparison() => Self::Bool(compare(op, a, b)),
            (Self::F32(a), Self::F32(b)) if op.is_comparison() => Self::Bool(compare(op, a, b)),
            (Self::F64(a), Self::F64(b)) if op.is_comparison() => Self::Bool(compare(op, a, b)),
            (Self::Int(a), Self::Int(b)) => Self::Int(integer_binary(op, a, b)?),
            (Self::F32(a), Self::F32(b)) => Self::F32(float_binary(op, a, b)),
            (Self::F64(a), Self::F64(b)) => Self::F64(float_binary(op, a, b)),
            (Self::Bool(a), Self::Bool(b)) if op == BinaryOp::And => Self::Bool(a && b),
            (Self::Bool(a), Self::Bool(b)) if op == BinaryOp::Or => Self::Bool(a || b),
            _ => unreachable!("{op:?} of {self:?} and {other:?} is not well typed"),
        })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(x) => write!(f, "{x}"),
            Self::Int(x) => write!(f, "{x}"),
            Self::F32(x) => write!(f, "{x:?}"),
            Self::F64(x) => write!(f, "{x:?}"),
        }
    }
}

fn compare<T: PartialOrd>(op: BinaryOp, a: T, b: T) -> bool {
    match op {
        BinaryOp::Eq => a == b,
        BinaryOp::Ne => a != b,
        BinaryOp::Lt => a < b,
        BinaryOp::Le => a <= b,
        BinaryOp::Gt => a > b,
        BinaryOp::Ge => a >= b,
        _ => unreachable!("{op:?} is no comparison"),
    }
}

#[inline]
fn integer_binary(op: BinaryOp, a: i64, b: i64) -> Result<i64, DivisionByZero> {
    Ok(match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a.wrapping_sub(b),
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::FloorDiv | BinaryOp::Mod if b == 0 => return Err(DivisionByZero),
        BinaryOp::FloorDiv => num_integer::div_floor(i128::from(a), i128::from(b)) as i64,
        BinaryOp::Mod => num_integer::mod_floor(i128::from(a), i128::from(b)) as i64,
        BinaryOp::Min => a.min(b),
        BinaryOp::Max => a.max(b),
        _ => unreachable!("{op:?} of integers is not well typed"),
    })
}

fn float_unary<T: Float>(op: UnaryOp, x: T) -> T {
    // The standard library lacks some functions, and its inverse hyperbolic ones overflow early.
    let in_f64 = |function: fn(f64) -> f64| x.to_f64().map(function).and_then(T::from).expect("floats convert");
    match op {
        UnaryOp::Neg => -x,
        UnaryOp::Abs => x.abs(),
        UnaryOp::Sqrt => x.sqrt(),
        UnaryOp::Exp => x.exp(),
        UnaryOp::Log => x.ln(),
        UnaryOp::Sin => x.sin(),
        UnaryOp::Cos => x.cos(),
        UnaryOp::Tan => x.tan(),
        UnaryOp::Tanh => x.tanh(),
        UnaryOp::Floor => x.floor(),
        UnaryOp::Ceil => x.ceil(),
        UnaryOp::Asin => x.asin(),
        UnaryOp::Acos => x.acos(),
        UnaryOp::Atan => x.atan(),
        UnaryOp::Sinh => x.sinh(),
        UnaryOp::Cosh => x.cosh(),
        UnaryOp::Asinh => in_f64(libm::asinh),
        UnaryOp::Acosh => in_f64(libm::acosh),
        UnaryOp::Atanh => in_f64(libm::atanh),
        UnaryOp::Log10 => x.log10(),
        UnaryOp::Cbrt => x.cbrt(),
        UnaryOp::Erf => in_f64(libm::erf),
        UnaryOp::Erfc => in_f64(libm::erfc),
        UnaryOp::Gamma => in_f64(libm::tgamma),
        UnaryOp::Trunc => x.trunc(),
        UnaryOp::Round => in_f64(libm::rint),
        UnaryOp::Not => unreachable!("`not` of a float is not well typed"),
    }
}

fn float_binary<T: Float>(op: BinaryOp, a: T, b: T) -> T {
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::Pow => a.powf(b),
        BinaryOp::Fmod => a % b,
        BinaryOp::Min if a < b || a.is_nan() => a,
        BinaryOp::Max if a > b || a.is_nan() => a,
        BinaryOp::Min | BinaryOp::Max => b,
        _ => unreachable!("{op:?} of floats is not well typed"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integer_division_rounds_down_and_wraps() {
        let apply = |a, op, b| Value::Int(a).binary(op, Value::Int(b));
        assert_eq!(apply(-1, BinaryOp::Mod, 3), Ok(Value::Int(2)));
        assert_eq!(apply(7, BinaryOp::FloorDiv, -2), Ok(Value::Int(-4)));
        assert_eq!(apply(i64::MIN, BinaryOp::FloorDiv, -1), Ok(Value::Int(i64::MIN)));
        assert_eq!(apply(1, BinaryOp::Mod, 0), Err(DivisionByZero));
    }

    #[test]
    fn floats_saturate_and_integers_wrap() {
        assert_eq!(Value::F64(1e30).cast(Type::I32), Value::Int(i32::MAX.into()));
        assert_eq!(Value::F32(f32::NAN).cast(Type::I64), Value::Int(0));
        assert_eq!(Value::Int((1 << 32) + 5).cast(Type::I32), Value::Int(5));
        assert_eq!(Value::F64(-300.0).cast(Type::I8), Value::Int(-128));
        assert_eq!(Value::Int(40_000).cast(Type::I16), Value::Int(-25_536));
    }

    #[test]
    fn min_gives_nan_from_either_side() {
        for (a, b) in [(f64::NAN, 1.0), (1.0, f64::NAN)] {
            assert!(float_binary(BinaryOp::Min, a, b).is_nan());
        }
    }
}
