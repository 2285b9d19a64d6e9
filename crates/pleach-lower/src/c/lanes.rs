//! Prints what only vectors have: moves between memory and lanes, folds, and integers in lanes of 32 or 64 bits.
//!
//! Integer expressions have 64 bits. A vector keeps lanes of 32 for as long as that gives the same values: through choices
//! and comparisons of such integers, and through sums and products of which only the low half is wanted.

use super::Printer;
use super::expr::{Binding, Code, by_bits, call, cast, literal, widened};
use super::runtime::Shape;
use crate::ir::Fetch;
use itertools::Itertools;
use pleach_expr::{BinaryOp, ExprId, Node, Type, UnaryOp};

impl Printer<'_> {
    /// A value of type `ty` with `lanes` lanes, from one that has as many or is a scalar.
    pub(super) fn spread(&mut self, value: Code, ty: Type, lanes: usize) -> Code {
        let narrow = ty == Type::I32;
        if lanes == 1 || value.lanes == lanes && !ty.is_integer() {
            return value;
        }
        if value.lanes == lanes {
            let from = Shape { ty: if value.narrow { Type::I32 } else { Type::I64 }, lanes };
            return self.convert_lanes(&value, from, Shape { ty, lanes }).narrow_if(narrow);
        }
        let lane = match ty {
            Type::Bool => literal(format!("-{}", cast("int", &value).text)),
            Type::I32 if !value.narrow => cast("int32_t", &value),
            _ => value,
        };
        call(&self.runtime.function("splat", "splat", self.shape(ty, lanes)), &[&lane], lanes).narrow_if(narrow)
    }

    pub(super) fn convert_lanes(&mut self, value: &Code, from: Shape, to: Shape) -> Code {
        if from == to {
            return value.clone();
        }
        call("__builtin_convertvector", &[value, &literal(self.runtime.type_name(to))], to.lanes)
    }

    /// Loads the vector whose first lane is at `address`, or stores `value` there.
    pub(super) fn move_lanes(&mut self, address: Code, fetch: Fetch, ty: Type, value: Option<Code>) -> Code {
        let (lanes, [load, store], stride) = match fetch {
            Fetch::Lanes(lanes) => (lanes, ["load", "store"], None),
            Fetch::Strided(lanes, stride) if self.function.exprs[stride] == Node::Int(-1) => {
                (lanes, ["load_reversed", "store_reversed"], None)
            }
            Fetch::Strided(lanes, stride) => (lanes, ["load_strided", "store_strided"], Some(self.expr(stride))),
            Fetch::One | Fetch::If(_) => unreachable!("a vector has lanes"),
        };
        let function = if value.is_some() { store } else { load };
        let arguments = [&address].into_iter().chain(&stride).chain(&value).collect_vec();
        call(&self.runtime.function(function, function, Shape { ty, lanes }), &arguments, lanes)
    }

    /// Stores a vector past the caches, if a condition holds.
    pub(super) fn bypass(&mut self, target: ExprId, value: ExprId, when: ExprId) {
        let exprs = &self.function.exprs;
        let Node::Load(buffer, _) = exprs[target] else { unreachable!("a vector is stored to elements") };
        let shape =
            Shape { ty: self.function.buffers[buffer.index()].ty, lanes: self.function.own_lanes(&exprs[target]) };
        let (value, place, when) = (self.expr(value), self.element(target), self.expr(when));
        let value = self.spread(value, shape.ty, shape.lanes);
        let store = call(&self.runtime.function("bypass", "bypass", shape), &[&place, &value, &when], shape.lanes);
        self.line(store.text + ";");
    }

    /// An operation on integers, of which one at least is a vector. `divisor` is the value of `b` if that is a literal.
    pub(super) fn integer_lanes(&mut self, op: BinaryOp, a: Code, b: Code, divisor: i64) -> Code {
        let is_sum_or_product = matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul);
        let ty = if a.narrow && b.narrow && !is_sum_or_product { Type::I32 } else { Type::I64 };
        self.in_lanes_of(ty, op, [a, b], divisor)
    }

    fn in_lanes_of(&mut self, ty: Type, op: BinaryOp, operands: [Code; 2], divisor: i64) -> Code {
        let lanes = operands[0].lanes.max(operands[1].lanes);
        let [a, b] = operands;
        let a = self.spread(a, ty, lanes);
        if let BinaryOp::FloorDiv | BinaryOp::Mod = op {
            return by_bits(op, &a, divisor).narrow_if(a.narrow);
        }
        let b = self.spread(b, ty, lanes);
        let function = match op {
            BinaryOp::Add => "add",
            BinaryOp::Sub => "sub",
            BinaryOp::Mul => "mul",
            _ => return self.binary(op, ty, a, b).narrow_if(ty == Type::I32 && !op.is_comparison()),
        };
        let function = self.runtime.function(&format!("{function}_lanes"), function, Shape { ty, lanes });
        call(&function, &[&a, &b], lanes).narrow_if(ty == Type::I32)
    }

    /// An integer, wrapped to 32 bits.
    pub(super) fn low_half(&mut self, id: ExprId) -> Code {
        let function = self.function;
        if !function.exprs.any(id, |node| function.own_lanes(node) > 1) {
            let value = self.expr(id);
            return if value.narrow { value } else { widened(&cast("int32_t", &value)) };
        }
        let (op, operands) = match function.exprs[id] {
            Node::Binary(op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul), a, b) => {
                (op, [self.low_half(a), self.low_half(b)])
            }
            Node::Unary(UnaryOp::Neg, a) => (BinaryOp::Sub, [literal("0".into()), self.low_half(a)]),
            _ => {
                let value = self.expr(id);
                let lanes = value.lanes;
                return self.spread(value, Type::I32, lanes);
            }
        };
        self.in_lanes_of(Type::I32, op, operands, 0)
    }

    /// The lanes of a vector of `ty`, combined. Halves are combined as vectors while they fill a register.
    pub(super) fn fold(&mut self, op: BinaryOp, ty: Type, vector: Code) -> Code {
        let lanes = vector.lanes;
        let (value, name) = (self.spread(vector, ty, lanes), self.names.declare(""));
        let declared = self.runtime.type_name(Shape { ty, lanes });
        self.line(format!("const {declared} {name} = {};", value.text));
        let lane = |lane: usize| Code::new(format!("{name}[{lane}]"), Binding::Atom, 1);
        if lanes * ty.size() > 16 {
            let half = self.runtime.type_name(Shape { ty, lanes: lanes / 2 });
            let halves = [0..lanes / 2, lanes / 2..lanes].map(|range| {
                let text = format!("({half}){{{}}}", range.map(|number| lane(number).text).join(", "));
                Code::new(text, Binding::Atom, lanes / 2).narrow_if(ty == Type::I32)
            });
            let [low, high] = halves;
            let both =
                if ty.is_float() { self.binary(op, ty, low, high) } else { self.in_lanes_of(ty, op, [low, high], 0) };
            return self.fold(op, ty, both);
        }
        let combine = |a, b| if ty.is_float() { self.binary(op, ty, a, b) } else { self.integer(op, &a, &b, 0) };
        (0..lanes).map(lane).tree_reduce(combine).expect("a vector has lanes")
    }
}
