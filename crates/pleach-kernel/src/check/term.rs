//! The typing rules of operators and functions, on operands that may not have met a float type yet.

use super::constant::Constant;
use pleach_expr::{BinaryOp, ExprId, Exprs, Node, Type, UnaryOp, Value};

/// The value of an expression while it is checked.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Term {
    /// An integer expression of literals alone.
    Int(i64),
    /// A real expression of literals alone.
    Real(Constant),
    /// A `select` among literals, in each float type that it may meet.
    Choice { f32: ExprId, f64: ExprId },
    /// Anything else.
    Typed(ExprId),
}

impl Term {
    /// Its type if it meets no other.
    pub fn ty(&self, exprs: &Exprs) -> Type {
        match self {
            Self::Int(_) => Type::I64,
            Self::Real(_) | Self::Choice { .. } => Type::F64,
            Self::Typed(id) => exprs.ty(*id),
        }
    }

    /// Its type as a number, where a truth value counts as an integer.
    pub fn number_type(&self, exprs: &Exprs) -> Type {
        self.ty(exprs).max(Type::I64)
    }

    /// The type in which it meets a number of type `other`.
    pub fn meeting(&self, other: Type, exprs: &Exprs) -> Type {
        if other.is_float() && !matches!(self, Self::Typed(_)) { other } else { self.number_type(exprs).max(other) }
    }

    fn common_type(&self, other: &Self, exprs: &Exprs) -> Type {
        match self {
            Self::Typed(_) => other.meeting(self.number_type(exprs), exprs),
            _ => self.meeting(other.number_type(exprs), exprs),
        }
    }

    fn constant(&self) -> Option<Constant> {
        match self {
            Self::Int(value) => Some(Constant::Exact((*value).into())),
            Self::Real(constant) => Some(constant.clone()),
            _ => None,
        }
    }

    /// Converts to `ty`. A number becomes a truth value by comparison with zero.
    pub fn to(&self, ty: Type, exprs: &mut Exprs) -> ExprId {
        let id = match *self {
            Self::Typed(id) if exprs.ty(id) == ty => return id,
            _ if ty == Type::Bool => return self.operate(BinaryOp::Ne, &Self::Int(0), self.ty(exprs), exprs),
            Self::Int(value) => exprs.int(value),
            Self::Real(ref constant) => constant.typed(if ty.is_float() { ty } else { Type::F64 }, exprs),
            Self::Choice { f32, .. } if ty == Type::F32 => f32,
            Self::Choice { f64, .. } => f64,
            Self::Typed(id) => exprs.cast(self.number_type(exprs), id),
        };
        exprs.cast(ty, id)
    }

    fn operate(&self, op: BinaryOp, other: &Self, ty: Type, exprs: &mut Exprs) -> ExprId {
        let (a, b) = (self.to(ty, exprs), other.to(ty, exprs));
        exprs.binary(op, a, b)
    }

    /// `op self`.
    pub fn unary(&self, op: UnaryOp, exprs: &mut Exprs) -> Self {
        let ty = match (op, self, self.constant()) {
            (UnaryOp::Not, ..) => Type::Bool,
            (UnaryOp::Neg, Self::Int(value), _) => return Self::Int(value.wrapping_neg()),
            (UnaryOp::Abs, Self::Int(value), _) => return Self::Int(value.wrapping_abs()),
            (.., Some(constant)) => return Self::Real(constant.unary(op)),
            (UnaryOp::Neg | UnaryOp::Abs, ..) => self.number_type(exprs),
            _ => real_type(self.ty(exprs)),
        };
        let operand = self.to(ty, exprs);
        Self::Typed(exprs.unary(op, operand))
    }

    /// `self op other`, where the operands of `//` and `%` are no floats and `Pow` is the library's.
    pub fn binary(&self, op: BinaryOp, other: &Self, exprs: &mut Exprs) -> Self {
        let ty = match op {
            BinaryOp::And | BinaryOp::Or => Type::Bool,
            BinaryOp::Div | BinaryOp::Pow | BinaryOp::Fmod => real_type(self.common_type(other, exprs)),
            _ => self.common_type(other, exprs),
        };
        if let (Self::Int(a), Self::Int(b), Type::I64) = (self, other, ty)
            && let Ok(Value::Int(value)) = Value::Int(*a).binary(op, Value::Int(*b))
        {
            return Self::Int(value);
        }
        if ty.is_float()
            && !op.is_comparison()
            && matches!(other, Self::Int(_) | Self::Real(_))
            && let Some(a) = self.constant()
            && let Some(b) = other.constant()
        {
            return Self::Real(a.binary(op, &b));
        }
        let id = self.operate(op, other, ty, exprs);
        Self::Typed(join_offsets(id, exprs).unwrap_or(id))
    }

    /// `self ** exponent`, which is multiplications by squaring if the exponent is an integer literal.
    pub fn power(&self, exponent: &Self, exprs: &mut Exprs) -> Self {
        let &Self::Int(exponent) = exponent else { return self.binary(BinaryOp::Pow, exponent, exprs) };
        let ty = if exponent < 0 { real_type(self.ty(exprs)) } else { self.number_type(exprs) };
        let (base, one) = match self.constant() {
            Some(constant) if ty.is_float() => (Self::Real(constant), Self::Real(Constant::Exact(1.into()))),
            Some(_) => (self.clone(), Self::Int(1)),
            None => (Self::Typed(self.to(ty, exprs)), Self::Typed(Self::Int(1).to(ty, exprs))),
        };
        let Some(top) = exponent.unsigned_abs().checked_ilog2() else { return one };
        let power = (0..top).rev().fold(base.clone(), |power, bit| {
            let square = power.binary(BinaryOp::Mul, &power, exprs);
            if exponent.unsigned_abs() >> bit & 1 == 1 { square.binary(BinaryOp::Mul, &base, exprs) } else { square }
        });
        if exponent < 0 { one.binary(BinaryOp::Div, &power, exprs) } else { power }
    }

    /// `min` or `max` of one or more terms, which all meet one another.
    pub fn extremum(op: BinaryOp, terms: &[Self], exprs: &mut Exprs) -> Self {
        let float = terms.iter().filter(|term| matches!(term, Self::Typed(_))).map(|term| term.ty(exprs)).max();
        let first = match float.filter(|ty| ty.is_float()) {
            Some(ty) => Self::Typed(terms[0].to(ty, exprs)),
            None => terms[0].clone(),
        };
        terms[1..].iter().fold(first, |a, b| a.binary(op, b, exprs))
    }

    /// `select(self, a, b)`.
    pub fn select(&self, a: &Self, b: &Self, exprs: &mut Exprs) -> Self {
        let (condition, ty) = (self.to(Type::Bool, exprs), a.common_type(b, exprs));
        let mut select = |ty| {
            let (a, b) = (a.to(ty, exprs), b.to(ty, exprs));
            exprs.select(condition, a, b)
        };
        match (a, b) {
            (Self::Typed(_), _) | (_, Self::Typed(_)) | (Self::Int(_), Self::Int(_)) => Self::Typed(select(ty)),
            _ => Self::Choice { f32: select(Type::F32), f64: select(Type::F64) },
        }
    }
}

/// The type in which a function of reals takes a `ty`.
fn real_type(ty: Type) -> Type {
    if ty.is_float() { ty } else { Type::F64 }
}

/// Makes `(i + 1) - 3` into `i - 2`, so that stencils of stencils call each `def` once for each point.
fn join_offsets(id: ExprId, exprs: &mut Exprs) -> Option<ExprId> {
    let split = |id| match exprs[id] {
        Node::Binary(op, base, offset) => match (op, &exprs[offset]) {
            (BinaryOp::Add, &Node::Int(offset)) => Some((base, offset)),
            (BinaryOp::Sub, &Node::Int(offset)) => Some((base, offset.wrapping_neg())),
            _ => None,
        },
        _ => None,
    };
    let (inner, second) = split(id)?;
    let (base, first) = split(inner)?;
    let offset = first.wrapping_add(second);
    let size = exprs.int(offset.wrapping_abs());
    Some(exprs.binary(if offset < 0 { BinaryOp::Sub } else { BinaryOp::Add }, base, size))
}
