//! Streams: pushes, and the workers of a `consume`.
//!
//! Each worker runs the loop of the `consume` as a section. A private reduction into one element gathers in a variable,
//! and one into a small array in a copy of that; the worker applies both when its loop ends. Other updates are atomic,
//! unless the worker is alone.

use super::storage::Storage;
use super::{Generated, Generator, Placed};
use crate::ir::{BufferKind, Builtin, Fetch, Stmt, VariableKind, Workers};
use itertools::Itertools;
use pleach_expr::{ArrayId, BinaryOp, ExprId, Type, UnaryOp};
use pleach_stree::{Consumer, Node};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A worker copies no array of more elements: filling and applying the copy would outweigh a short `consume`.
const MOST_COPIED: i64 = 1 << 15;

#[derive(Default)]
pub(super) struct Streams {
    buffers: FxHashMap<ArrayId, ArrayId>,
    /// The arrays that the workers being written update atomically.
    contended: FxHashMap<ArrayId, Contended>,
}

#[derive(Clone, Copy)]
struct Contended {
    /// Whether a worker's updates need not be atomic after all.
    is_own: ExprId,
    /// Where they go then, if not to the array.
    copy: Option<ArrayId>,
}

impl Generator<'_> {
    fn stream(&mut self, id: ArrayId) -> ArrayId {
        if let Some(&stream) = self.streams.buffers.get(&id) {
            return stream;
        }
        let declared = &self.program[id];
        let stream = self.buffer(&declared.name, declared.ty, false, BufferKind::Stream);
        let failure = self.failure(self.no_memory(id));
        self.prelude.push(Stmt::Stream { stream, failure });
        self.streams.buffers.insert(id, stream);
        stream
    }

    pub(super) fn push(&mut self, leaf: &Rc<Placed>, id: ArrayId, value: ExprId) {
        self.stay_scalar();
        let (stream, value) = (self.stream(id), self.values(leaf, &[value])[0]);
        let failure = self.failure(self.no_memory(id));
        self.block.push(Stmt::Push { stream, value, failure });
    }

    /// Starts a trip of the loop `node`, if that is a `consume`.
    pub(super) fn await_element(&mut self, node: &Node) {
        if let Some(consume) = node.consume(self.program) {
            let stream = self.stream(consume.from.stream);
            let ready = self.builtin("ready", Type::Bool, Builtin::Ready(stream));
            self.leave_unless(ready);
        }
    }

    pub(super) fn take(&mut self, leaf: &Rc<Placed>, id: ArrayId, scalar: ExprId) {
        let (stream, target) = (self.stream(id), self.values(leaf, &[scalar])[0]);
        let value = self.builtin("taken", self.program[id].ty.promoted(), Builtin::Take(stream));
        self.block.push(Stmt::Store { target, value });
    }

    pub(super) fn consume(&mut self, node: &Node, consumer: &Consumer) -> Generated {
        if !consumer.concurrent {
            return self.children(node);
        }
        let consume = self.program.consume(consumer.take).expect("the checker has found the take");
        let [workers, chunk] = [consume.from.workers, consume.from.chunk].map(|limit| match limit {
            Some(limit) => self.at_entry(limit, self.program[consumer.take].span),
            None => self.int(i64::MAX),
        });
        let most = if self.shares_table(node) { self.int(1) } else { workers };
        let buffer = |array| match self.storage.of.get(&array) {
            Some(&Storage::Memory(buffer, _)) => Some(buffer),
            _ => None,
        };
        let (shared, eager) = (consume.shared().filter_map(buffer).collect(), self.is_worthwhile(&consumer.at_once));
        self.storage.in_team = true;
        self.section(node, |this| this.worker(node, &consumer.private))?;
        self.storage.in_team = false;
        let Some(Stmt::Section(body)) = self.block.pop() else { unreachable!("it was just written") };
        let stream = self.stream(consume.from.stream);
        self.block.push(Stmt::Consume(Workers { stream, most, chunk, eager, shared, body }));
        Ok(())
    }

    fn worker(&mut self, node: &Node, private: &[ArrayId]) -> Generated {
        let leaves = self.leaves(node);
        let updates = leaves.iter().filter(|leaf| leaf.atomic).unique_by(|leaf| leaf.equation);
        let (fixed, moving): (Vec<_>, Vec<_>) = updates
            .partition(|leaf| private.contains(&self.written(leaf).array) && self.has_fixed_target(leaf, &leaves));
        let mut last = fixed.into_iter().map(|leaf| self.gather_in_variable(leaf)).collect_vec();
        let moving = moving.into_iter().unique_by(|leaf| self.written(leaf).array).collect_vec();
        if !moving.is_empty() {
            let (workers, one) = (self.builtin("workers", Type::I64, Builtin::Threads), self.int(1));
            let is_alone = self.binary(BinaryOp::Eq, workers, one);
            for leaf in moving {
                let array = self.written(leaf).array;
                self.streams.contended.insert(array, Contended { is_own: is_alone, copy: None });
                last.extend(private.contains(&array).then(|| self.gather_in_copy(leaf, is_alone)).flatten());
            }
        }
        self.children(node)?;
        self.partials.clear();
        self.streams.contended.clear();
        self.block.extend(last);
        Ok(())
    }

    /// Sends the updates of a leaf to a variable, and gives the statement that applies it.
    fn gather_in_variable(&mut self, leaf: &Rc<Placed>) -> Stmt {
        let (partial, name) = (self.partial(leaf), self.program.user_name(self.written(leaf).array));
        let (variable, read) = self.function.declare(&format!("{name}_partial"), partial.ty, 1, VariableKind::Mutable);
        self.block.push(Stmt::Let(variable, partial.identity));
        self.partials.insert(leaf.equation, read);
        self.apply(partial.target, partial.op, read, partial.identity)
    }

    /// Sends the updates of a leaf's array to a copy if the array is dense and proves small, and gives the statement
    /// that applies the copy.
    fn gather_in_copy(&mut self, leaf: &Placed, is_alone: ExprId) -> Option<Stmt> {
        let array = self.written(leaf).array;
        let Storage::Memory(original, shape) = self.storage.of[&array].clone() else { return None };
        if shape.iter().any(|dimension| dimension.stride.is_some()) {
            return None;
        }
        let (length, most) = (self.product(shape.iter().map(|axis| axis.length).collect()), self.int(MOST_COPIED));
        let (is_small, zero) = (self.binary(BinaryOp::Le, length, most), self.int(0));
        let has_company = self.function.exprs.unary(UnaryOp::Not, is_alone);
        let is_copied = self.binary(BinaryOp::And, has_company, is_small);
        let count = self.function.exprs.select(is_copied, length, zero);
        let count = self.bind("copied", count);

        let (name, ty) = (self.program.user_name(array), self.program[array].ty);
        let [buffer, copy] =
            ["copy", "partial"].map(|it| self.buffer(&format!("{name}_{it}"), ty, false, BufferKind::Memory));
        let failure = self.failure(self.no_memory(array));
        self.block.push(Stmt::Allocate { buffer, count, zeroed: false, failure });
        let [apart, in_place] = [buffer, original].map(|buffer| self.address(buffer, zero));
        let address = self.function.exprs.select(is_copied, apart, in_place);
        self.block.push(Stmt::At(copy, address));
        let is_own = self.binary(BinaryOp::Or, is_alone, is_small);
        self.streams.contended.insert(array, Contended { is_own, copy: Some(copy) });

        let (op, identity, all) =
            (self.identity(leaf).0, self.stored_identity(leaf), [(0, (zero, self.offset(count, -1)))]);
        let fill = self.over_box(&all, vec![zero], &mut |this, at| Stmt::Store {
            target: this.function.load(copy, at[0], Fetch::One),
            value: identity,
        });
        self.block.push(fill);
        Some(self.over_box(&all, vec![zero], &mut |this, at| {
            let [target, partial] = [original, copy].map(|buffer| this.function.load(buffer, at[0], Fetch::One));
            this.apply(target, op, partial, identity)
        }))
    }

    /// Updates an element by a partial result. If that is still the identity, the element need not exist.
    fn apply(&mut self, target: ExprId, op: BinaryOp, value: ExprId, identity: ExprId) -> Stmt {
        Stmt::when(self.binary(BinaryOp::Ne, value, identity), vec![Stmt::Atomic { target, op, value }])
    }

    /// Whether other workers may update an array at any time.
    pub(super) fn is_contended(&self, array: ArrayId) -> bool {
        self.streams.contended.contains_key(&array)
    }

    /// When a worker may update the element `target` of `array` by a plain store, and the element that it stores to then.
    pub(super) fn uncontended(&mut self, array: ArrayId, target: ExprId) -> Option<(ExprId, ExprId)> {
        let &Contended { is_own, copy } = self.streams.contended.get(&array)?;
        let index = self.function.exprs[target].operands()[0];
        Some((is_own, copy.map_or(target, |copy| self.function.load(copy, index, Fetch::One))))
    }
}
