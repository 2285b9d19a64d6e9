//! Storage and linearization: where each array lives, and the flat 64-bit index of an element.
//!
//! `u[t+1, x, y]` in `u: f32[ring 3, -1..nx+1, -1..ny+1]` lies at `((t+1) % 3)*s0 + (x+1)*s1 + (y+1)`. Each stride is
//! computed once, at entry, and arrays share a stride only where it is the same product of lengths.

use super::{Generated, Generator};
use crate::ir::{BufferKind, Fetch, Stmt, VariableKind};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId, Node, Rational, Type, UnaryOp};
use pleach_kernel::{Axis, Diagnostic};
use pleach_stree::Buffer;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// No array has this many bytes, so offsets and addresses stay within 64 bits.
const MOST_BYTES: i64 = 1 << 61;

/// One stored axis.
#[derive(Clone, Copy)]
pub(super) struct Dimension {
    /// Its number among the array's axes.
    pub axis: usize,
    /// The first index and the one after the last; none for a ring.
    pub bounds: Option<(ExprId, ExprId)>,
    pub length: ExprId,
    /// The declared stride, if there is one.
    pub stride: Option<ExprId>,
}

/// Where an array lives.
#[derive(Clone)]
pub(super) enum Storage {
    /// In a mutable variable, as the expression that reads it.
    Variable(ExprId),
    /// In a buffer, with the axes from the slowest to the fastest.
    Memory(ArrayId, Rc<[Dimension]>),
    /// In a table, keyed by the subscripts from this axis on: a scalar under loops whose bounds are not known.
    Table(ArrayId, usize),
}

#[derive(Default)]
pub(super) struct Storages {
    pub of: FxHashMap<ArrayId, Storage>,
    /// The variable for each product of lengths.
    strides: FxHashMap<ExprId, ExprId>,
}

impl Generator<'_> {
    /// The axes of an array from `dropped` on, slowest first. None if one has no bounds.
    pub(super) fn shape(&mut self, id: ArrayId, dropped: usize) -> Option<Vec<Dimension>> {
        let array = &self.program[id];
        let mut shape = Vec::new();
        for &axis in array.layout.order.iter().filter(|&&axis| axis >= dropped) {
            let (bounds, length) = match array.axes[axis] {
                Axis::Ring(length) => (None, self.int(length)),
                Axis::Range { lo, hi } => {
                    let (lo, hi) = (self.at_entry(lo, array.span), self.at_entry(hi, array.span));
                    let (length, zero) = (self.difference(hi, lo), self.int(0));
                    let is_checked = id.index() < self.program.declared_arrays;
                    (Some((lo, hi)), if is_checked { length } else { self.binary(BinaryOp::Max, length, zero) })
                }
                Axis::Auto => {
                    let writer = self.scope.writes(id).first()?.equation;
                    let mut ranges = self.program[writer].index_ranges(axis)?;
                    if ranges.is_empty() {
                        // The writer never runs.
                        ranges.push((0.into(), (-1).into()));
                    }
                    let (firsts, lasts): (Vec<_>, Vec<_>) = ranges.into_iter().unzip();
                    let ends = lasts.into_iter().map(|last| vec![last + 1]).collect_vec();
                    let firsts = firsts.into_iter().map(|first: Affine| vec![first]).collect_vec();
                    let (lo, hi, zero) =
                        (self.bound(&firsts, BinaryOp::Min), self.bound(&ends, BinaryOp::Max), self.int(0));
                    let length = self.difference(hi, lo);
                    (Some((lo, hi)), self.binary(BinaryOp::Max, length, zero))
                }
            };
            let stride = array.layout.strides.as_ref().map(|strides| self.at_entry(strides[axis], array.span));
            shape.push(Dimension { axis, bounds, length, stride });
        }
        Some(shape)
    }

    pub(super) fn difference(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let difference = self.binary(BinaryOp::Sub, a, b);
        self.tidy(difference)
    }

    pub(super) fn product(&mut self, factors: Vec<ExprId>) -> ExprId {
        self.function.exprs.fold(BinaryOp::Mul, factors.into_iter().rev()).unwrap_or_else(|| self.int(1))
    }

    /// Whether an array's offsets would pass the limit, judged in floats, which do not wrap. An empty axis counts as 1.
    pub(super) fn is_too_large(&mut self, shape: &[Dimension], ty: Type) -> ExprId {
        let exprs = &mut self.function.exprs;
        let one = exprs.int(1);
        let (mut lengths, mut spans) = (Vec::new(), Vec::new());
        for axis in shape {
            let length = exprs.binary(BinaryOp::Max, axis.length, one);
            lengths.push(exprs.cast(Type::F64, length));
            if let Some(stride) = axis.stride {
                let stride = exprs.cast(Type::F64, stride);
                let stride = exprs.unary(UnaryOp::Abs, stride);
                spans.push(exprs.binary(BinaryOp::Mul, stride, lengths[lengths.len() - 1]));
            }
        }
        spans.extend(exprs.fold(BinaryOp::Mul, lengths.into_iter().rev()));
        let Some(elements) = exprs.fold(BinaryOp::Add, spans) else { return exprs.bool(false) };
        let most = exprs.real(Rational::from(MOST_BYTES / ty.size() as i64), Type::F64);
        exprs.binary(BinaryOp::Gt, elements, most)
    }

    pub(super) fn store_in(&mut self, array: ArrayId, buffer: ArrayId, shape: Vec<Dimension>) {
        self.storage.of.insert(array, Storage::Memory(buffer, shape.into()));
    }

    /// Gives temps storage for as long as `write` makes code.
    pub(super) fn allocation(&mut self, buffers: &[Buffer], write: impl FnOnce(&mut Self) -> Generated) -> Generated {
        let hidden = buffers.iter().map(|buffer| (buffer.array, self.storage.of.remove(&buffer.array))).collect_vec();
        for buffer in buffers {
            let storage = self.allocate(buffer);
            self.storage.of.insert(buffer.array, storage);
        }
        write(self)?;
        for (array, storage) in hidden {
            self.storage.of.remove(&array);
            self.storage.of.extend(storage.map(|storage| (array, storage)));
        }
        Ok(())
    }

    fn allocate(&mut self, &Buffer { array: id, dropped, zeroed }: &Buffer) -> Storage {
        let array = &self.program[id];
        let is_single = array.axes.len() == dropped;
        let is_passed_out = self.scope.accesses(id).iter().any(|&access| self.program[access].element.is_none());
        if is_single && self.section.is_some() && !is_passed_out {
            let (variable, read) =
                self.function.declare(&array.name, array.ty.promoted(), self.lane_count(), VariableKind::Mutable);
            let zero = self.zero(array.ty);
            self.block.push(Stmt::Let(variable, zero));
            return Storage::Variable(read);
        }
        self.stay_scalar();
        let shape = self.shape(id, dropped);
        let kind = if shape.is_some() { BufferKind::Memory } else { BufferKind::Table(array.axes.len() - dropped) };
        let buffer = self.buffer(&array.name, array.ty, false, kind);
        if is_single {
            self.block.push(Stmt::Local(buffer));
            return Storage::Memory(buffer, Rc::new([]));
        }
        let inner = std::mem::take(&mut self.block);
        match &shape {
            Some(shape) => {
                let too_large = self.is_too_large(shape, array.ty);
                let no_memory = self.no_memory(id);
                self.fail_if(too_large, || no_memory.clone());
                let count = self.product(shape.iter().map(|axis| axis.length).collect());
                let failure = self.failure(no_memory);
                self.block.push(Stmt::Allocate { buffer, count, zeroed, failure });
            }
            None => self.block.push(Stmt::Local(buffer)),
        }
        let declarations = std::mem::replace(&mut self.block, inner);
        self.section.as_mut().unwrap_or(&mut self.prelude).extend(declarations);
        shape.map_or(Storage::Table(buffer, dropped), |shape| Storage::Memory(buffer, shape.into()))
    }

    fn no_memory(&self, array: ArrayId) -> Diagnostic {
        let array = &self.program[array];
        Diagnostic::new(array.span, format!("there is not enough memory for `{}`", array.name), "use smaller sizes")
    }

    pub(super) fn zero(&mut self, ty: Type) -> ExprId {
        let zero = self.int(0);
        self.function.exprs.cast(ty.promoted(), zero)
    }

    /// The stride of `shape[position]`.
    fn stride(&mut self, array: ArrayId, shape: &[Dimension], position: usize) -> ExprId {
        let value = match (shape[position].stride, shape.get(position + 1)) {
            (Some(declared), _) => declared,
            (None, None) => self.int(1),
            (None, Some(faster)) => {
                let stride = self.stride(array, shape, position + 1);
                self.binary(BinaryOp::Mul, stride, faster.length)
            }
        };
        if let Node::Int(_) = self.function.exprs[value] {
            return value;
        }
        *self.storage.strides.entry(value).or_insert_with(|| {
            let name = format!("{}_stride{}", self.program[array].name, shape[position].axis);
            let (variable, read) = self.function.declare(&name, Type::I64, 1, VariableKind::Offset);
            self.prelude.push(Stmt::Let(variable, value));
            read
        })
    }

    /// The expression that reads an element, and that a store takes as its target.
    pub(super) fn element(&mut self, array: ArrayId, subscripts: &[ExprId], fetch: Fetch) -> ExprId {
        let (buffer, shape) = match self.storage.of[&array].clone() {
            Storage::Variable(read) => return read,
            Storage::Memory(buffer, shape) => (buffer, shape),
            Storage::Table(table, dropped) => {
                self.stay_scalar();
                let declared = &self.program[array];
                let view = self.buffer(&format!("{}_slot", declared.name), declared.ty, false, BufferKind::View(table));
                let failure = self.failure(self.no_memory(array));
                self.block.push(Stmt::Slot { view, key: subscripts[dropped..].to_vec(), failure });
                (view, Rc::from([]))
            }
        };
        let mut terms = Vec::new();
        for (position, dimension) in shape.iter().enumerate() {
            let subscript = subscripts[dimension.axis];
            let from_start = match dimension.bounds {
                Some((lo, _)) => self.binary(BinaryOp::Sub, subscript, lo),
                None => self.binary(BinaryOp::Mod, subscript, dimension.length),
            };
            let from_start = self.tidy(from_start);
            let stride = self.stride(array, &shape, position);
            terms.push(self.binary(BinaryOp::Mul, from_start, stride));
        }
        let (buffer, fetch) = self.along_row(buffer, &mut terms, fetch);
        let index = self.function.exprs.fold(BinaryOp::Add, terms).unwrap_or_else(|| self.int(0));
        self.function.load(buffer, index, fetch)
    }

    /// The first index and the one after the last along an axis, unless any index will do.
    pub(super) fn axis_bounds(&self, array: ArrayId, axis: usize) -> Option<(ExprId, ExprId)> {
        let Storage::Memory(_, shape) = &self.storage.of[&array] else { return None };
        shape.iter().find(|dimension| dimension.axis == axis)?.bounds
    }

    pub(super) fn is_outside(&mut self, value: ExprId, lo: ExprId, hi: ExprId) -> ExprId {
        let (below, above) = (self.binary(BinaryOp::Lt, value, lo), self.binary(BinaryOp::Ge, value, hi));
        self.binary(BinaryOp::Or, below, above)
    }
}
