//! The statements at a leaf: stores, the tests of `while`s and calls of the caller's code.
//!
//! Neighbouring assignments that do not feed each other compute all their values first and store afterwards, so that what
//! they have in common is computed once.

use super::{Generated, Generator, Placed};
use crate::ir::{Stmt, VariableKind};
use itertools::Itertools;
use pleach_expr::{BinaryOp, ExprId, Exprs, Node, Rational, Type, UnaryOp};
use pleach_kernel::{Argument, Opaque};
use pleach_scope::{Action, Meeting};
use std::rc::Rc;

/// At most this many values wait for their stores.
const MOST_PENDING: usize = 12;

/// A store whose value is not yet computed.
struct Pending {
    leaf: Rc<Placed>,
    target: ExprId,
    value: ExprId,
}

/// Partial results of a reduction, and where they go in the end.
#[derive(Clone)]
pub(super) struct Partial {
    /// The operator that combines them.
    pub op: BinaryOp,
    /// Their type, and the value that they start from.
    pub ty: Type,
    pub identity: ExprId,
    /// The element, or the partial result of a loop further out.
    pub target: ExprId,
    /// The type of what `target` holds.
    stored: Type,
}

impl Partial {
    /// In 32 bits, if the element has no more.
    pub fn narrowed(self, exprs: &mut Exprs) -> Self {
        let identity = match (self.stored, self.op) {
            (Type::I32, BinaryOp::Min) => exprs.int(i32::MAX.into()),
            (Type::I32, BinaryOp::Max) => exprs.int(i32::MIN.into()),
            (Type::I32, _) => self.identity,
            _ => return self,
        };
        Self { ty: Type::I32, identity, ..self }
    }
}

/// `target op value` in the type of `value`, converted to `stored`.
pub(super) fn updated(exprs: &mut Exprs, stored: Type, target: ExprId, op: BinaryOp, value: ExprId) -> ExprId {
    let old = exprs.cast(exprs.ty(value), target);
    let new = exprs.binary(op, old, value);
    exprs.cast(stored, new)
}

impl Generator<'_> {
    pub(super) fn expressions(&mut self, leaves: &[Rc<Placed>]) -> Generated {
        let mut pending = Vec::new();
        for leaf in leaves {
            let remainder = self.known.remainder(&leaf.placement.points);
            let action = &self.program[leaf.equation].action;
            let can_wait = remainder.is_none() && !leaf.atomic && matches!(action, Action::Assign { .. });
            if !can_wait || pending.len() == MOST_PENDING || pending.iter().any(|p: &Pending| self.feeds(&p.leaf, leaf))
            {
                self.flush(std::mem::take(&mut pending));
            }
            match action {
                _ if can_wait => pending.push(self.assignment(leaf)),
                Action::Test(condition) => {
                    if let Some(points) = remainder {
                        let inside = self.condition(&points);
                        self.leave_unless(inside);
                    }
                    let holds = self.values(leaf, &[*condition])[0];
                    self.leave_unless(holds);
                }
                _ => self.restrict(&leaf.placement.points, |this| {
                    match action {
                        Action::Opaque(call) => this.opaque(leaf, call),
                        &Action::Push { stream, value } => this.push(leaf, stream, value),
                        &Action::Take { from, target } => this.take(leaf, from.stream, target),
                        &Action::Assign { target, update: Some(op), value }
                            if leaf.atomic && !this.partials.contains_key(&leaf.equation) =>
                        {
                            this.atomic(leaf, target, op, value)
                        }
                        _ => {
                            let store = this.assignment(leaf);
                            this.flush(vec![store]);
                        }
                    }
                    Ok(())
                })?,
            }
        }
        self.flush(pending);
        Ok(())
    }

    /// Whether `reader` may read what `writer` writes at the same values of all loops.
    pub(super) fn feeds(&self, writer: &Placed, reader: &Placed) -> bool {
        let same = writer.placement.indices.iter().zip(&reader.placement.indices).take_while(|(a, b)| a == b).count();
        self.scope.writes_of(writer.equation).iter().any(|&write| {
            let mut others = self.scope.accesses_in(self.program[write].array, reader.equation).iter();
            others.any(|&read| {
                self.program[read].mode.reads() && self.scope.may_overlap(write, read, Meeting::within(same))
            })
        })
    }

    pub(super) fn leave_unless(&mut self, condition: ExprId) {
        let ends = self.function.exprs.unary(UnaryOp::Not, condition);
        if self.function.exprs[ends] != Node::Bool(false) {
            self.block.push(Stmt::when(ends, vec![Stmt::Break]));
        }
    }

    fn assignment(&mut self, leaf: &Rc<Placed>) -> Pending {
        let Action::Assign { target: element, update, value } = self.program[leaf.equation].action else {
            unreachable!("only assignments store")
        };
        let (target, value) = match self.accumulator(leaf).or_else(|| self.partials.get(&leaf.equation).copied()) {
            Some(partial) => (partial, self.values(leaf, &[value])[0]),
            None => {
                let [value, target] = self.values(leaf, &[value, element])[..] else { unreachable!("two roots") };
                (target, value)
            }
        };
        let stored = self.stored_type(leaf, target);
        let value = update.map_or(value, |op| updated(&mut self.function.exprs, stored, target, op, value));
        Pending { leaf: leaf.clone(), target, value: self.blend(target, value) }
    }

    fn atomic(&mut self, leaf: &Rc<Placed>, element: ExprId, op: BinaryOp, value: ExprId) {
        self.stay_scalar();
        let [value, target] = self.values(leaf, &[value, element])[..] else { unreachable!("two roots") };
        let (atomic, array) = (vec![Stmt::Atomic { target, op, value }], self.written(leaf).array);
        let Some((is_own, own)) = self.uncontended(array, target) else { return self.block.extend(atomic) };
        let value = updated(&mut self.function.exprs, self.program[array].ty, own, op, value);
        self.block.push(Stmt::If {
            condition: is_own,
            then: vec![Stmt::Store { target: own, value }],
            otherwise: atomic,
        });
    }

    /// The type that a leaf's update is converted to. A partial result in `target` may be a wider float than the element.
    fn stored_type(&self, leaf: &Placed, target: ExprId) -> Type {
        let ty = self.program[self.written(leaf).array].ty;
        if ty.is_float() { self.function.exprs.ty(target) } else { ty }
    }

    fn flush(&mut self, mut pending: Vec<Pending>) {
        if pending.len() > 1 {
            for store in &mut pending {
                let written = self.program[self.scope.writes_of(store.leaf.equation)[0]].array;
                let (name, ty) = (format!("{}_new", self.program[written].name), self.function.exprs.ty(store.value));
                let (variable, read) = self.function.declare(&name, ty, self.lane_count(), VariableKind::Constant);
                self.block.push(Stmt::Let(variable, std::mem::replace(&mut store.value, read)));
            }
        }
        self.block.extend(pending.into_iter().map(|Pending { target, value, .. }| Stmt::Store { target, value }));
    }

    /// The operator that combines the partial results of a reduction, and the value that they start from.
    pub(super) fn identity(&mut self, leaf: &Placed) -> (BinaryOp, ExprId) {
        let Action::Assign { update: Some(op), value, .. } = self.program[leaf.equation].action else {
            unreachable!("a reduction is an update")
        };
        let (op, ty) = (op.reduction().expect("a reduction commutes"), self.program.exprs.ty(value));
        let past_all =
            || Rational::from_float(f64::MAX).map(|largest| &largest * &Rational::from(4)).expect("it is finite");
        let exprs = &mut self.function.exprs;
        let identity = match (op, ty.is_float()) {
            (BinaryOp::Min, true) => exprs.real(past_all(), ty),
            (BinaryOp::Max, true) => exprs.real(-&past_all(), ty),
            (BinaryOp::Min, false) => exprs.int(i64::MAX),
            (BinaryOp::Max, false) => exprs.int(i64::MIN),
            _ => exprs.int((op == BinaryOp::Mul).into()),
        };
        (op, exprs.cast(ty, identity))
    }

    /// The value that a partial result starts from, if it has the type of the element.
    pub(super) fn stored_identity(&mut self, leaf: &Placed) -> ExprId {
        let ty = self.program[self.written(leaf).array].ty;
        let identity = match self.identity(leaf) {
            (BinaryOp::Min, _) if ty.is_narrow() => self.int(i64::MAX >> (64 - 8 * ty.size())),
            (BinaryOp::Max, _) if ty.is_narrow() => self.int(i64::MIN >> (64 - 8 * ty.size())),
            (_, identity) => identity,
        };
        self.function.exprs.cast(ty.promoted(), identity)
    }

    /// What partial results of a leaf's update are like.
    pub(super) fn partial(&mut self, leaf: &Rc<Placed>) -> Partial {
        let Action::Assign { target: element, .. } = self.program[leaf.equation].action else {
            unreachable!("an update")
        };
        let (op, identity) = self.identity(leaf);
        let target = self.partials.get(&leaf.equation).copied().unwrap_or_else(|| self.values(leaf, &[element])[0]);
        Partial { op, ty: self.function.exprs.ty(identity), identity, target, stored: self.stored_type(leaf, target) }
    }

    /// Adds a partial result to where a reduction's updates went before.
    pub(super) fn gather(&mut self, leaf: &Rc<Placed>, result: ExprId) -> Generated {
        let partial = self.partial(leaf);
        self.gather_into(&partial, result);
        Ok(())
    }

    /// If the result is still the identity, no update may have run, and the element need not exist.
    pub(super) fn gather_into(&mut self, &Partial { op, identity, target, stored, .. }: &Partial, result: ExprId) {
        let value = updated(&mut self.function.exprs, stored, target, op, result);
        let changed = self.binary(BinaryOp::Ne, result, identity);
        self.block.push(Stmt::when(changed, vec![Stmt::Store { target, value }]));
    }

    fn opaque(&mut self, leaf: &Rc<Placed>, call: &Opaque) {
        let program = self.program;
        if let Some((ranks, transfer)) = program.ranks.as_ref().zip(program.transfer(&program[leaf.equation])) {
            return self.transfer(leaf, ranks, transfer);
        }
        let intervals = self.program[leaf.equation].space.intervals.iter().zip(&leaf.placement.indices);
        let indices = intervals.map(|(interval, index)| (interval.name.clone(), self.affine(index))).collect();
        self.call(call, indices);
    }

    pub(super) fn sync(&mut self, call: &Opaque) {
        let function = &mut self.function;
        let index = |id: &crate::ir::VariableId| {
            (function.variables[id.index()].name.clone(), function.exprs.var(id.symbol(), Type::I64))
        };
        let indices = self.loops.iter().map(index).collect();
        self.call(call, indices);
    }

    fn call(&mut self, call: &Opaque, indices: Vec<(String, ExprId)>) {
        self.stay_scalar();
        let mut scalars = Vec::new();
        for argument in &self.program.arguments {
            if let Argument::Scalar(number) = *argument {
                let param = &self.program.params[number];
                scalars.push((
                    param.name.clone(),
                    param.ty,
                    self.function.exprs.var(self.params[number].symbol(), param.ty),
                ));
            }
        }
        scalars.extend(indices.into_iter().map(|(name, value)| (name, Type::I64, value)));
        let buffers = call.regions.iter().map(|region| region.array).unique().map(|array| self.memory(array)).collect();
        self.block.push(Stmt::Call { name: call.name.clone(), scalars, buffers });
    }
}
