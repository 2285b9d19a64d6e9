//! Prints expressions. Integer arithmetic must wrap, which C's does not, so it is printed as it is only where the bounds
//! of its operands show that it cannot overflow.

use super::Printer;
use super::runtime::{Shape, library_suffix, scalar_type};
use crate::ir::{Fetch, VariableId};
use itertools::Itertools;
use pleach_expr::{BinaryOp, ExprId, Node, Type, UnaryOp};

/// How tightly C binds an expression's outermost operator.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Binding {
    Choice,
    Logic,
    Comparison,
    Sum,
    Product,
    Prefix,
    Atom,
}

/// What is known of the size of an integer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Size {
    /// Its magnitude is at most this.
    AtMost(f64),
    /// It counts elements of a buffer.
    Offset,
}

const LIMIT: f64 = 9.2e18;

impl Size {
    pub const ANY: Self = Self::AtMost(f64::INFINITY);

    pub fn combine(self, other: Self, bound: fn(f64, f64) -> f64) -> Self {
        match (self, other) {
            (Self::AtMost(a), Self::AtMost(b)) => Self::AtMost(bound(a, b)),
            _ => Self::Offset,
        }
    }

    pub fn fits(self) -> bool {
        !matches!(self, Self::AtMost(bound) if bound.is_nan() || bound > LIMIT)
    }
}

/// A printed expression.
#[derive(Clone)]
pub(super) struct Code {
    pub text: String,
    binding: Binding,
    pub lanes: usize,
    pub size: Size,
    /// Whether it is an integer that fits 32 bits. A vector then has lanes of that size.
    pub narrow: bool,
}

impl Code {
    pub fn new(text: String, binding: Binding, lanes: usize) -> Self {
        Self { text, binding, lanes, size: Size::ANY, narrow: false }
    }

    pub fn sized(self, size: Size) -> Self {
        Self { size, ..self }
    }

    pub fn narrow_if(self, narrow: bool) -> Self {
        Self { narrow, ..self }
    }

    /// The text, in parentheses unless it binds at least as tightly as `binding`.
    pub fn at(&self, binding: Binding) -> String {
        self.parts(binding).concat()
    }

    fn parts(&self, binding: Binding) -> [&str; 3] {
        if self.binding >= binding { ["", &self.text, ""] } else { ["(", &self.text, ")"] }
    }
}

pub(super) fn call(function: &str, arguments: &[&Code], lanes: usize) -> Code {
    let mut text = String::with_capacity(function.len() + arguments.iter().map(|it| it.text.len() + 2).sum::<usize>());
    text.extend([function, "("]);
    text.extend(Itertools::intersperse(arguments.iter().map(|argument| &*argument.text), ", "));
    Code::new(text + ")", Binding::Atom, lanes)
}

pub(super) fn cast(ty: &str, operand: &Code) -> Code {
    Code::new(format!("({ty}){}", operand.at(Binding::Prefix)), Binding::Prefix, operand.lanes).sized(operand.size)
}

pub(super) fn infix(a: &Code, op: &str, b: &Code, binding: Binding) -> Code {
    let (left, right) = match binding {
        Binding::Sum => (Binding::Sum, Binding::Product),
        Binding::Product => (Binding::Product, Binding::Prefix),
        Binding::Comparison => (Binding::Sum, Binding::Sum),
        // Compilers ask for parentheses around comparisons under `&` and `|`, and around `&&` under `||`.
        _ if op.len() == 1 => (Binding::Prefix, Binding::Prefix),
        _ => (Binding::Comparison, Binding::Comparison),
    };
    let space = if binding == Binding::Product { "" } else { " " };
    let parts = [a.parts(left), [space, op, space], b.parts(right)];
    Code::new(parts.as_flattened().concat(), binding, a.lanes.max(b.lanes))
}

pub(super) fn literal(text: String) -> Code {
    let binding = if text.starts_with('-') { Binding::Prefix } else { Binding::Atom };
    Code::new(text, binding, 1)
}

impl Printer<'_> {
    /// The C type of a value. A vector of truth values is one of integers that fill a register.
    pub(super) fn shape(&self, ty: Type, lanes: usize) -> Shape {
        match ty {
            Type::Bool if lanes > 1 => {
                Shape { ty: if self.function.vector_bytes / lanes < 8 { Type::I32 } else { Type::I64 }, lanes }
            }
            _ => Shape { ty, lanes },
        }
    }

    pub(super) fn expr(&mut self, id: ExprId) -> Code {
        let exprs = &self.function.exprs;
        let ty = exprs.ty(id);
        match exprs[id] {
            Node::Bool(value) => literal(u8::from(value).to_string()),
            Node::Int(i64::MIN) => literal("INT64_MIN".into()),
            Node::Int(value) => literal(value.to_string())
                .sized(Size::AtMost(value.abs() as f64))
                .narrow_if(i32::try_from(value).is_ok()),
            Node::Real(ref value) => literal(match value.rounded(ty) {
                value if value.is_infinite() => {
                    format!("{}__builtin_inf{}()", if value < 0.0 { "-" } else { "" }, library_suffix(ty))
                }
                value if ty == Type::F32 => format!("{:?}f", value as f32),
                value => format!("{value:?}"),
            }),
            Node::Var(_) => self.variable(VariableId::of(&exprs[id]).expect("the IR has only local variables")),
            Node::Load(buffer, ref operands) => {
                let stored = self.function.buffers[buffer.index()].ty;
                let element = self.observed(id);
                let value = match self.function.fetch(operands) {
                    Fetch::One => element,
                    fetch @ (Fetch::Lanes(_) | Fetch::Strided(..)) => self.move_lanes(element, fetch, stored, None),
                    Fetch::If(condition) => Code::new(
                        format!("{} ? {} : 0", self.expr(condition).at(Binding::Logic), element.text),
                        Binding::Choice,
                        1,
                    ),
                };
                if stored.is_narrow() { widened(&value) } else { value }
            }
            Node::Unary(op, a) => {
                let a = self.expr(a);
                self.unary(op, ty, &a)
            }
            Node::Binary(op, a, b) => {
                let (ty, divisor) = (exprs.ty(a), if let Node::Int(divisor) = exprs[b] { divisor } else { 0 });
                let (a, b) = (self.expr(a), self.expr(b));
                match ty {
                    Type::I64 if a.lanes.max(b.lanes) > 1 => self.integer_lanes(op, a, b, divisor),
                    Type::I64 if !op.is_comparison() => self.integer(op, &a, &b, divisor),
                    _ => self.binary(op, ty, a, b),
                }
            }
            Node::Select(condition, a, b) => {
                let [condition, a, b] = [condition, a, b].map(|operand| self.expr(operand));
                self.select(ty, condition, a, b)
            }
            Node::Cast(Type::I32, a) if exprs.ty(a) == Type::I64 => self.low_half(a),
            Node::Cast(to, a) => {
                let (from, a) = (exprs.ty(a), self.expr(a));
                self.convert(from, to, a)
            }
        }
    }

    pub(super) fn variable(&mut self, id: VariableId) -> Code {
        let code = self.variables[id.index()].clone();
        if self.function.variables[id.index()].ty.is_narrow() { widened(&code) } else { code }
    }

    /// A scalar element as an lvalue, or the address of a vector's first.
    pub(super) fn element(&mut self, load: ExprId) -> Code {
        let Node::Load(buffer, operands) = &self.function.exprs[load] else { unreachable!("an element is a load") };
        let index = self.expr(operands[0]).text;
        let address = if self.function.own_lanes(&self.function.exprs[load]) > 1 { "&" } else { "" };
        Code::new([address, &self.buffers[buffer.index()], "[", &index, "]"].concat(), Binding::Atom, 1)
    }

    fn unary(&mut self, op: UnaryOp, ty: Type, a: &Code) -> Code {
        let prefix =
            |sign: &str| Code::new(format!("{sign}{}", a.at(Binding::Atom)), Binding::Prefix, a.lanes).sized(a.size);
        let shape = Shape { ty, lanes: a.lanes };
        let function = match (op, a.lanes) {
            (UnaryOp::Not, lanes) => return prefix(if lanes > 1 { "~" } else { "!" }),
            (UnaryOp::Neg, 2..) if ty == Type::I64 => {
                return self.integer_lanes(BinaryOp::Sub, literal("0".into()), a.clone(), 0);
            }
            (UnaryOp::Abs, 2..) if ty == Type::I64 => {
                let wide = self.spread(a.clone(), ty, a.lanes);
                return call(&self.runtime.function("abs_integers", "abs", shape), &[&wide], a.lanes);
            }
            (UnaryOp::Neg, _) if ty.is_float() || a.size.fits() => return prefix("-"),
            (UnaryOp::Neg, _) => return self.integer(BinaryOp::Sub, &literal("0".into()), a, 0),
            (UnaryOp::Abs, _) if ty == Type::I64 => {
                return call(&self.runtime.function("abs", "abs", shape), &[a], 1).sized(a.size);
            }
            (UnaryOp::Abs, 1) => format!("__builtin_fabs{}", library_suffix(ty)),
            (_, 1) => format!("__builtin_{}{}", library_name(op), library_suffix(ty)),
            (UnaryOp::Abs, _) => self.runtime.function("abs_lanes", "abs", shape),
            (UnaryOp::Sqrt, _) => self.runtime.function("sqrt", "sqrt", shape),
            (UnaryOp::Exp | UnaryOp::Log | UnaryOp::Sin | UnaryOp::Cos | UnaryOp::Tanh, _)
                if !self.function.strict_fp =>
            {
                self.runtime.function(op.name(), op.name(), shape)
            }
            _ => self.runtime.function("each", library_name(op), shape),
        };
        call(&function, &[a], a.lanes)
    }

    /// `divisor` is the value of `b` if that is a literal, else 0.
    pub(super) fn integer(&mut self, op: BinaryOp, a: &Code, b: &Code, divisor: i64) -> Code {
        let (part, function, size) = match op {
            BinaryOp::Add => ("add", "add", a.size.combine(b.size, |a, b| a + b)),
            BinaryOp::Sub => ("add", "sub", a.size.combine(b.size, |a, b| a + b)),
            BinaryOp::Mul => ("add", "mul", a.size.combine(b.size, |a, b| a * b)),
            BinaryOp::FloorDiv if divisor > 0 => {
                ("floor_div", "floor_div", a.size.combine(b.size, |a, b| a.min(LIMIT * 1.01) / b + 1.0))
            }
            BinaryOp::FloorDiv => ("floor_div", "floor_div", a.size),
            BinaryOp::Mod => ("mod", "mod", b.size),
            _ => (op.name(), op.name(), a.size.combine(b.size, f64::max)),
        };
        match op {
            BinaryOp::Add | BinaryOp::Sub if size.fits() => infix(a, op.name(), b, Binding::Sum),
            BinaryOp::Mul if size.fits() => infix(a, op.name(), b, Binding::Product),
            BinaryOp::FloorDiv | BinaryOp::Mod if divisor > 0 && divisor.count_ones() == 1 => by_bits(op, a, divisor),
            _ => call(&self.runtime.function(part, function, Shape { ty: Type::I64, lanes: 1 }), &[a, b], 1),
        }
        .sized(size)
    }

    /// An operation on floats or truth values, or a comparison.
    pub(super) fn binary(&mut self, op: BinaryOp, ty: Type, a: Code, b: Code) -> Code {
        let lanes = a.lanes.max(b.lanes);
        let shape = Shape { ty, lanes };
        let function = match op {
            BinaryOp::Add | BinaryOp::Sub => return infix(&a, op.name(), &b, Binding::Sum),
            BinaryOp::Mul | BinaryOp::Div => return infix(&a, op.name(), &b, Binding::Product),
            BinaryOp::And | BinaryOp::Or => {
                let [a, b] = [a, b].map(|operand| self.spread(operand, ty, lanes));
                let sign = if op == BinaryOp::And { "&" } else { "|" };
                return infix(&a, &sign.repeat(if lanes > 1 { 1 } else { 2 }), &b, Binding::Logic);
            }
            BinaryOp::Fmod => format!("__builtin_fmod{}", library_suffix(ty)),
            BinaryOp::Pow if lanes == 1 => format!("__builtin_pow{}", library_suffix(ty)),
            BinaryOp::Pow => {
                self.runtime.function(if self.function.strict_fp { "pow_each" } else { "pow" }, "pow", shape)
            }
            BinaryOp::Min | BinaryOp::Max if ty.is_integer() => {
                self.runtime.function(&format!("{}_integers", op.name()), op.name(), shape)
            }
            BinaryOp::Min | BinaryOp::Max => self.runtime.function(
                &format!("{}_{}", op.name(), if lanes > 1 { "lanes" } else { "float" }),
                op.name(),
                shape,
            ),
            _ if lanes == 1 => return infix(&a, op.name(), &b, Binding::Comparison),
            _ => {
                let mask =
                    cast(&self.runtime.type_name(shape.integers()), &infix(&a, op.name(), &b, Binding::Comparison));
                return self.convert_lanes(&mask, shape.integers(), self.shape(Type::Bool, lanes));
            }
        };
        let [a, b] = [a, b].map(|operand| self.spread(operand, ty, lanes));
        call(&function, &[&a, &b], lanes)
    }

    fn select(&mut self, ty: Type, condition: Code, a: Code, b: Code) -> Code {
        let (lanes, size) = (condition.lanes.max(a.lanes).max(b.lanes), a.size.combine(b.size, f64::max));
        let narrow = a.narrow && b.narrow;
        let ty = if narrow && lanes > 1 { Type::I32 } else { ty };
        let [a, b] = [a, b].map(|branch| self.spread(branch, ty, lanes));
        if condition.lanes > 1 {
            let shape = self.shape(ty, lanes);
            let mask = self.convert_lanes(&condition, self.shape(Type::Bool, lanes), shape.integers());
            return call(&self.runtime.function("select", "select", shape), &[&mask, &a, &b], lanes).narrow_if(narrow);
        }
        let [condition, a, b] = [condition, a, b].map(|operand| operand.at(Binding::Logic));
        let choice = Code::new(format!("{condition} ? {a} : {b}"), Binding::Choice, lanes).sized(size);
        // A choice between two literals would have the type `int`.
        if ty == Type::I64 && lanes == 1 { cast("int64_t", &choice) } else { choice }.narrow_if(narrow)
    }

    fn convert(&mut self, from: Type, to: Type, a: Code) -> Code {
        let lanes = a.lanes;
        match (from, to) {
            (Type::I64, Type::Bool) if lanes > 1 => {
                self.integer_lanes(BinaryOp::Ne, a, literal("0".into()).narrow_if(true), 0)
            }
            (_, Type::Bool) => {
                let zero = literal(if from.is_float() { format!("0.0{}", library_suffix(from)) } else { "0".into() });
                self.binary(BinaryOp::Ne, from, a, zero)
            }
            (Type::Bool, _) if lanes > 1 => {
                let ones = Code::new(format!("-{}", a.at(Binding::Atom)), Binding::Prefix, lanes);
                let mask = self.shape(from, lanes);
                let to = if to == Type::I64 { mask.ty } else { to };
                self.convert_lanes(&ones, mask, Shape { ty: to, lanes }).narrow_if(to == Type::I32)
            }
            _ if lanes > 1 => {
                let from = if a.narrow { Type::I32 } else { from };
                self.convert_lanes(&a, Shape { ty: from, lanes }, Shape { ty: to, lanes })
            }
            (Type::F32 | Type::F64, Type::I32 | Type::I64) => {
                let function = if to == Type::I32 { "to_i32" } else { "to_i64" };
                call(&self.runtime.function(function, function, Shape { ty: Type::I64, lanes }), &[&a], 1)
            }
            (Type::F32 | Type::F64, Type::I8 | Type::I16) => {
                call(&self.runtime.function("to_short", "to", Shape { ty: to, lanes }), &[&a], 1)
            }
            (Type::Bool, _) if to.is_integer() => cast("int64_t", &a).sized(Size::AtMost(1.0)),
            (_, Type::I8 | Type::I16) => widened(&cast(scalar_type(to), &a)),
            _ => cast(scalar_type(to), &a),
        }
    }
}

/// The C library's name of a function of doubles.
fn library_name(op: UnaryOp) -> &'static str {
    match op {
        UnaryOp::Gamma => "tgamma",
        UnaryOp::Round => "rint",
        _ => op.name(),
    }
}

/// A value of at most 32 bits as expressions compute with it: a scalar has 64 bits.
pub(super) fn widened(value: &Code) -> Code {
    if value.lanes > 1 { value.clone() } else { cast("int64_t", value) }
        .sized(Size::AtMost(-f64::from(i32::MIN)))
        .narrow_if(true)
}

/// `//` or `%` by a power of two. GCC and Clang shift a negative number arithmetically.
pub(super) fn by_bits(op: BinaryOp, a: &Code, divisor: i64) -> Code {
    let (sign, operand) = if op == BinaryOp::Mod { ("&", divisor - 1) } else { (">>", divisor.ilog2().into()) };
    Code::new(format!("({} {sign} {operand})", a.at(Binding::Prefix)), Binding::Atom, a.lanes)
}
