//! Real expressions of literals alone. `1/12` stays exact, and `1/0` or `-0.0` is what IEEE arithmetic makes of it.

use crate::limits::MAX_CONSTANT_BITS;
use num_bigint::BigInt;
use num_rational::BigRational;
use pleach_expr::{BinaryOp, ExprId, Exprs, Rational, Type, UnaryOp, Value};

/// A real number that has not met a float type yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Constant {
    Exact(Rational),
    /// The bits of an `f64` that no fraction equals: an infinity, NaN or minus zero.
    Special(u64),
}

impl Constant {
    /// The value of a real literal.
    pub fn parse(text: &str) -> Self {
        let exact = || {
            let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
            let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
            let exponent = i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64;
            // A decimal digit takes more than three bits.
            if 3 * (digits.len() as u64 + exponent.unsigned_abs()) > MAX_CONSTANT_BITS {
                return None;
            }
            let digits: BigInt = [whole, fraction].concat().parse().ok()?;
            let scale = BigInt::from(10).pow(exponent.unsigned_abs() as u32);
            Some(Self::bounded(if exponent < 0 { BigRational::new(digits, scale) } else { (digits * scale).into() }))
        };
        exact().unwrap_or_else(|| Self::from_float(text.parse().expect("`Expr::real` checked the literal")))
    }

    fn bounded(value: BigRational) -> Self {
        let value = Rational::from(value);
        if value.bits() > MAX_CONSTANT_BITS { Self::from_float(value.rounded(Type::F64)) } else { Self::Exact(value) }
    }

    fn from_float(value: f64) -> Self {
        match Rational::from_float(value) {
            Some(exact) if value != 0.0 || value.is_sign_positive() => Self::Exact(exact),
            _ => Self::Special(value.to_bits()),
        }
    }

    fn from_value(value: Value) -> Self {
        let Value::F64(value) = value else { unreachable!("arithmetic on `f64` gives `f64`") };
        Self::from_float(value)
    }

    fn rounded(&self, ty: Type) -> f64 {
        match self {
            Self::Exact(value) => value.rounded(ty),
            Self::Special(bits) => f64::from_bits(*bits),
        }
    }

    fn value(&self) -> Value {
        Value::F64(self.rounded(Type::F64))
    }

    /// A measure of what arithmetic on this costs.
    pub fn bits(&self) -> u64 {
        if let Self::Exact(value) = self { value.bits() } else { 0 }
    }

    /// `op self`, for any operator on floats.
    pub fn unary(&self, op: UnaryOp) -> Self {
        let exact = match (op, self) {
            (UnaryOp::Neg, Self::Exact(x)) => Some(-x),
            (UnaryOp::Abs, Self::Exact(x)) => Some(x.abs()),
            (UnaryOp::Floor, Self::Exact(x)) => Some(x.exact().floor().into()),
            (UnaryOp::Ceil, Self::Exact(x)) => Some(x.exact().ceil().into()),
            _ => None,
        };
        match (exact, self) {
            (Some(value), _) if !value.is_zero() => Self::Exact(value),
            (Some(_), Self::Exact(x)) if op == UnaryOp::Ceil && x.is_negative() => Self::from_float(-0.0),
            (Some(value), _) if op != UnaryOp::Neg => Self::Exact(value),
            _ => Self::from_value(self.value().unary(op)),
        }
    }

    /// `self op other`, for any operator on floats but a comparison.
    pub fn binary(&self, op: BinaryOp, other: &Self) -> Self {
        if let (Self::Exact(a), Self::Exact(b)) = (self, other) {
            // A product or quotient with zero is left to IEEE arithmetic, which knows its sign.
            let has_zero = a.is_zero() || b.is_zero();
            let (a, b) = (a.exact(), b.exact());
            match op {
                BinaryOp::Add => return Self::bounded(a + b),
                BinaryOp::Sub => return Self::bounded(a - b),
                BinaryOp::Mul if !has_zero => return Self::bounded(a * b),
                BinaryOp::Div if !has_zero => return Self::bounded(a / b),
                BinaryOp::Min => return Self::bounded(a.min(b).clone()),
                BinaryOp::Max => return Self::bounded(a.max(b).clone()),
                _ => {}
            }
        }
        Self::from_value(self.value().binary(op, other.value()).expect("floats may be divided by zero"))
    }

    /// The constant as an expression of the float type `ty`. What no fraction stands for is spelt as a computation.
    pub fn typed(&self, ty: Type, exprs: &mut Exprs) -> ExprId {
        match self {
            Self::Exact(value) if value.bits() < 128 || value.rounded(ty).is_finite() => exprs.real(value.clone(), ty),
            _ => {
                let (value, zero) = (self.rounded(ty), exprs.real(0.into(), ty));
                if value == 0.0 {
                    return exprs.unary(UnaryOp::Neg, zero);
                }
                let sign = exprs.real((i64::from(value > 0.0) - i64::from(value < 0.0)).into(), ty);
                exprs.binary(BinaryOp::Div, sign, zero)
            }
        }
    }
}
