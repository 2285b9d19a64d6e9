//! Scalar types and the operators on them.

use serde::{Deserialize, Serialize};
use std::fmt;

/// A scalar type. `I8`, `I16` and `I32` are storage types only: integer expressions are `I64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    /// The result of a comparison. It is stored as a byte that is 0 or 1.
    Bool,
    /// An 8-bit signed integer.
    I8,
    /// A 16-bit signed integer.
    I16,
    /// A 32-bit signed integer.
    I32,
    /// A 64-bit signed integer.
    I64,
    /// IEEE binary32.
    F32,
    /// IEEE binary64.
    F64,
}

impl Type {
    /// Whether this is `F32` or `F64`.
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is an integer of any width.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is an integer of fewer than 64 bits.
    pub fn is_narrow(self) -> bool {
        self.is_integer() && self != Self::I64
    }

    /// The type that a stored value of this type has in an expression.
    pub fn promoted(self) -> Self {
        if self.is_narrow() { Self::I64 } else { self }
    }

    /// The size of a stored value in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 => 1,
            Self::I16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// The name in the kernel language.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An operator of one operand. The result has the operand's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each is the language's operator or function of that name")]
pub enum UnaryOp {
    Neg,
    Not,
    Abs,
    Sqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Tan,
    Tanh,
    Floor,
    Ceil,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Log10,
    Cbrt,
    Erf,
    Erfc,
    Gamma,
    Trunc,
    Round,
}

impl UnaryOp {
    /// The operators that are written as calls.
    pub const FUNCTIONS: [Self; 25] = [
        Self::Abs,
        Self::Sqrt,
        Self::Exp,
        Self::Log,
        Self::Sin,
        Self::Cos,
        Self::Tan,
        Self::Tanh,
        Self::Floor,
        Self::Ceil,
        Self::Asin,
        Self::Acos,
        Self::Atan,
        Self::Sinh,
        Self::Cosh,
        Self::Asinh,
        Self::Acosh,
        Self::Atanh,
        Self::Log10,
        Self::Cbrt,
        Self::Erf,
        Self::Erfc,
        Self::Gamma,
        Self::Trunc,
        Self::Round,
    ];

    /// The spelling in the kernel language.
    pub fn name(self) -> &'static str {
        match self {
            Self::Neg => "-",
            Self::Not => "not",
            Self::Abs => "abs",
            Self::Sqrt => "sqrt",
            Self::Exp => "exp",
            Self::Log => "log",
            Self::Sin => "sin",
            Self::Cos => "cos",
            Self::Tan => "tan",
            Self::Tanh => "tanh",
            Self::Floor => "floor",
            Self::Ceil => "ceil",
            Self::Asin => "asin",
            Self::Acos => "acos",
            Self::Atan => "atan",
            Self::Sinh => "sinh",
            Self::Cosh => "cosh",
            Self::Asinh => "asinh",
            Self::Acosh => "acosh",
            Self::Atanh => "atanh",
            Self::Log10 => "log10",
            Self::Cbrt => "cbrt",
            Self::Erf => "erf",
            Self::Erfc => "erfc",
            Self::Gamma => "gamma",
            Self::Trunc => "trunc",
            Self::Round => "round",
        }
    }

    /// Whether it rounds a float to a whole number.
    pub fn is_rounding(self) -> bool {
        matches!(self, Self::Floor | Self::Ceil | Self::Trunc | Self::Round)
    }
}

/// An operator of two operands of one type. Comparisons give `Bool`, the others that type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BinaryOp {
    /// `+`, wrapping on integers.
    Add,
    /// `-`, wrapping on integers.
    Sub,
    /// `*`, wrapping on integers.
    Mul,
    /// `/` of floats.
    Div,
    /// `//` of integers, rounding toward minus infinity.
    FloorDiv,
    /// `%` of integers, with the divisor's sign.
    Mod,
    /// `pow` of floats.
    Pow,
    /// `fmod` of floats: the exact remainder, with the dividend's sign.
    Fmod,
    /// The first operand if it is smaller or NaN, else the second.
    Min,
    /// The first operand if it is larger or NaN, else the second.
    Max,
    /// `==`
    Eq,
    /// `!=`
    Ne,
    /// `<`
    Lt,
    /// `<=`
    Le,
    /// `>`
    Gt,
    /// `>=`
    Ge,
    /// `and`: evaluates its second operand only if the first is true.
    And,
    /// `or`: evaluates its second operand only if the first is false.
    Or,
}

impl BinaryOp {
    /// Whether this is one of the six comparisons.
    #[inline]
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }

    /// The spelling in the kernel language.
    pub fn name(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Sub => "-",
            Self::Mul => "*",
            Self::Div => "/",
            Self::FloorDiv => "//",
            Self::Mod => "%",
            Self::Pow => "**",
            Self::Fmod => "fmod",
            Self::Min => "min",
            Self::Max => "max",
            Self::Eq => "==",
            Self::Ne => "!=",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
            Self::And => "and",
            Self::Or => "or",
        }
    }

    /// The operator that gathers a run of updates `a op= x` in any order, if there is one: `-=` gathers by `+`.
    pub fn reduction(self) -> Option<Self> {
        match self {
            Self::Add | Self::Sub => Some(Self::Add),
            Self::Mul | Self::Min | Self::Max => Some(self),
            _ => None,
        }
    }
}
