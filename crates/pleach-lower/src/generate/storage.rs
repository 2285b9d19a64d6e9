//! Storage and linearization: where each array lives, and the flat 64-bit index of an element.
//!
//! `u[t+1, x, y]` in `u: f32[ring 3, -1..nx+1, -1..ny+1]` lies at `((t+1) % 3)*s0 + (x+1)*s1 + (y+1)`. Each stride is
//! computed once, at entry, and arrays share a stride only where it is the same product of lengths.
//!
//! A temp that is allocated inside loops becomes a variable, a small array on the stack, or each thread's part of one
//! block on the heap, which lasts for the whole call.

use super::{Generated, Generator};
use crate::ir::{BufferKind, Builtin, Fetch, Stmt, Trips, VariableKind};
use itertools::Itertools;
use pleach_expr::{ArrayId, BinaryOp, ExprId, Node, Rational, Type, UnaryOp};
use pleach_kernel::{Axis, Diagnostic, Role};
use pleach_scope::AccessId;
use pleach_stree::{Buffer, Stored};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// No array has this many bytes, so offsets and addresses stay within 64 bits.
pub(crate) const MOST_BYTES: i64 = 1 << 61;
/// The bytes of the largest array on the stack: about what registers hold.
const MOST_STACK_BYTES: i64 = 512;
/// The bytes of a cache line.
pub(crate) const LINE: i64 = 64;
/// The bytes of the smallest page.
const PAGE: i64 = 4096;
/// A row of fewer cache lines is not padded.
const LINES_TO_PAD: i64 = 8;
/// The same for a row that is to be aligned.
const LINES_TO_ALIGN: i64 = 3;

/// One stored axis.
#[derive(Clone, Copy)]
pub(super) struct Dimension {
    /// Its number among the array's axes.
    pub axis: usize,
    /// The index that is stored first; none where indices wrap around.
    pub first: Option<ExprId>,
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
    /// In a table, keyed by the subscripts along these axes: a scalar under loops whose bounds are not known.
    Table(ArrayId, Rc<[usize]>),
}

#[derive(Default)]
pub(super) struct Storages {
    pub of: FxHashMap<ArrayId, Storage>,
    /// Whether the block being written is run by a team.
    pub in_team: bool,
    /// For each output that nothing reads, whether it is larger than the caches.
    pub outgrows_cache: FxHashMap<ArrayId, ExprId>,
    /// The variable for each product of lengths.
    strides: FxHashMap<ExprId, ExprId>,
    /// The first index and the one after the last, along each axis that has such.
    bounds: FxHashMap<(ArrayId, usize), (ExprId, ExprId)>,
    /// By its address in the tree, the heap block of a buffer, and the length of each thread's part of it.
    blocks: FxHashMap<*const Buffer, (ArrayId, ExprId)>,
    /// Where the running thread's part of a block starts.
    starts: FxHashMap<ArrayId, ExprId>,
}

impl Generator<'_> {
    /// The axes that a buffer stores, slowest first. None if one has no bounds.
    pub(super) fn shape(&mut self, buffer: &Buffer) -> Option<Vec<Dimension>> {
        let (program, id) = (self.program, buffer.array);
        let array = &program[id];
        for (axis, declared) in array.axes.iter().enumerate() {
            if let Axis::Range { lo, hi } = *declared {
                let bounds = (self.at_entry(lo, array.span), self.at_entry(hi, array.span));
                self.storage.bounds.insert((id, axis), bounds);
            }
        }
        let is_as_declared = buffer.axes.is_empty() && buffer.order.is_none();
        let strides = array.layout.strides.as_ref().filter(|_| is_as_declared);
        let dimension = |axis: usize| {
            let (first, length) = match (buffer.along(axis), array.axes[axis]) {
                (Stored::Window { origin, length }, _) => (Some(self.affine(origin)), self.int(*length)),
                (&Stored::Rolling { length, .. }, _) | (_, Axis::Ring(length)) => (None, self.int(length)),
                (_, declared) => {
                    let (lo, hi) = self.axis_bounds(id, axis).or_else(|| self.written_range(id, axis))?;
                    let (length, zero) = (self.difference(hi, lo), self.int(0));
                    let is_checked = declared != Axis::Auto && id.index() < program.declared_arrays;
                    (Some(lo), if is_checked { length } else { self.binary(BinaryOp::Max, length, zero) })
                }
            };
            let stride = strides.map(|strides| self.at_entry(strides[axis], array.span));
            Some(Dimension { axis, first, length, stride })
        };
        buffer.stored_axes(program).map(dimension).collect()
    }

    /// The first index and the one after the last at which a scalar is written.
    fn written_range(&mut self, id: ArrayId, axis: usize) -> Option<(ExprId, ExprId)> {
        let writer = self.scope.writes(id).first()?.equation;
        let mut ranges = self.program[writer].index_ranges(axis)?;
        if ranges.is_empty() {
            // The writer never runs.
            ranges.push((0.into(), (-1).into()));
        }
        let (firsts, ends): (Vec<_>, Vec<_>) = ranges.into_iter().map(|(a, b)| (vec![a], vec![b + 1])).unzip();
        Some((self.bound(&firsts, BinaryOp::Min), self.bound(&ends, BinaryOp::Max)))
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

    /// Gives the children of `node` storage for some temps.
    pub(super) fn allocation(&mut self, node: &pleach_stree::Node, buffers: &[Buffer]) -> Generated {
        let hidden = buffers.iter().map(|buffer| (buffer.array, self.storage.of.remove(&buffer.array))).collect_vec();
        for buffer in buffers {
            let storage = self.allocate(buffer);
            self.storage.of.insert(buffer.array, storage);
        }
        self.children(node)?;
        for (array, storage) in hidden {
            self.storage.of.remove(&array);
            self.storage.of.extend(storage.map(|storage| (array, storage)));
        }
        Ok(())
    }

    fn allocate(&mut self, buffer: &Buffer) -> Storage {
        let (id, array) = (buffer.array, &self.program[buffer.array]);
        let name = self.program.user_name(id);
        let Some(mut shape) = self.shape(buffer) else { return self.table(buffer) };
        let is_passed_out = self.scope.accesses(id).iter().any(|&access| self.program[access].element.is_none());
        if shape.is_empty() && self.section.is_some() && !is_passed_out {
            let (variable, read) =
                self.function.declare(name, array.ty.promoted(), self.lane_count(), VariableKind::Mutable);
            let zero = self.zero(array.ty);
            self.block.push(Stmt::Let(variable, zero));
            return Storage::Variable(read);
        }
        self.stay_scalar();
        let is_inner = self.section.is_some() || !self.loops.is_empty();
        let count = shape.iter().try_fold(1, |count: i64, axis| match self.function.exprs[axis.length] {
            Node::Int(length) if axis.stride.is_none() => count.checked_mul(length),
            _ => None,
        });
        let is_small = |count: &i64| (1..=MOST_STACK_BYTES / array.ty.size() as i64).contains(count);
        if let Some(count) = count.filter(|count| shape.is_empty() || is_inner && is_small(count)) {
            let kind = if shape.is_empty() { BufferKind::Memory } else { BufferKind::Stack(count as usize) };
            let local = self.buffer(name, array.ty, false, kind);
            self.block.push(Stmt::Local(local));
            return Storage::Memory(local, shape.into());
        }
        // A pass that adds a temp chooses its rows.
        if !is_passed_out && (is_inner || id.index() < self.program.declared_arrays) {
            self.pad_rows(&mut shape, array.ty, is_inner);
        }
        let sees_zeros = |&read: &AccessId| self.scope.recent_writes(read).is_none();
        let zeroed = buffer.zeroed && self.scope.reads(id).iter().any(sees_zeros);
        let block = if self.section.is_some() && (is_passed_out || zeroed) {
            let own = self.own_buffer(name, id, &shape);
            if zeroed {
                self.clear(own, &shape);
            }
            own
        } else {
            self.lasting_block(buffer, &shape, zeroed)
        };
        Storage::Memory(block, shape.into())
    }

    /// Fills a buffer with zeros at the start of the section.
    fn clear(&mut self, buffer: ArrayId, shape: &[Dimension]) {
        let (variable, index) = self.function.declare("index", Type::I64, 1, VariableKind::Offset);
        let count = self.product(shape.iter().map(|axis| axis.length).collect());
        let value = self.zero(self.function.buffers[buffer.index()].ty);
        let body = vec![Stmt::Store { target: self.function.load(buffer, index, Fetch::One), value }];
        let (first, last, step) = (self.int(0), self.offset(count, -1), self.int(1));
        self.section.get_or_insert_default().push(Stmt::ascending(variable, [first, last], step, Trips::Any, body));
    }

    /// Storage for a scalar under loops whose bounds are not known.
    fn table(&mut self, buffer: &Buffer) -> Storage {
        self.stay_scalar();
        let (array, keys) = (&self.program[buffer.array], buffer.stored_axes(self.program).collect_vec());
        let table = self.buffer(&array.name, array.ty, false, BufferKind::Table(keys.len()));
        self.section.as_mut().unwrap_or(&mut self.prelude).push(Stmt::Local(table));
        Storage::Table(table, keys.into())
    }

    /// The constant in the first index of the rows of the arguments, as most accesses have it. A sole output
    /// that nothing reads decides, since its stores must be aligned to bypass the caches.
    fn usual_row_start(&self) -> Option<i128> {
        let program = self.program;
        let arguments = (0..program.declared_arrays).map(ArrayId::new).filter(|&id| program[id].role != Role::Temp);
        let start = |id: ArrayId| {
            let Axis::Range { lo, .. } = program[id].axes[*program[id].layout.order.last()?] else { return None };
            Some((program.exprs.affine(lo)?.offset(), self.scope.accesses(id).len()))
        };
        if let Ok((own, _)) = self.storage.outgrows_cache.keys().copied().filter_map(start).exactly_one() {
            return Some(own);
        }
        let accesses = arguments.filter_map(start).into_grouping_map().sum();
        accesses.into_iter().max_by_key(|&(start, accesses)| (accesses, start)).map(|(start, _)| start)
    }

    /// Makes long rows an odd number of cache lines, so that they start on a line and spread over the cache's sets. Those of
    /// a temp inside loops also start a little early, so that its vectors are aligned where those of the arguments are.
    fn pad_rows(&mut self, shape: &mut [Dimension], ty: Type, is_inner: bool) {
        let [.., _, Dimension { length, stride: None, first: Some(first), .. }] = shape else { return };
        let line = LINE / ty.size() as i64;
        let is_fixed = matches!(self.function.exprs[*length], Node::Int(length) if length < LINES_TO_PAD * line);
        let ends = self.function.exprs.affine(*first).zip(self.usual_row_start()).filter(|_| is_inner && !is_fixed);
        if let Some((own, usual)) = &ends {
            let early = (own.offset() - usual).rem_euclid(line.into()) as i64;
            (*first, *length) = (self.offset(*first, -early), self.offset(*length, early));
        }
        let lines = if ends.is_some() { LINES_TO_ALIGN } else { LINES_TO_PAD };
        let [pair, line, least, before] = [2 * line, line, lines * line, line - 1].map(|value| self.int(value));
        let rounded = self.binary(BinaryOp::Add, *length, before);
        let pairs = self.binary(BinaryOp::FloorDiv, rounded, pair);
        let even = self.binary(BinaryOp::Mul, pairs, pair);
        let (odd, is_short) = (self.binary(BinaryOp::Add, even, line), self.binary(BinaryOp::Lt, *length, least));
        *length = self.function.exprs.select(is_short, *length, odd);
    }

    /// A block that is allocated at entry. In a team, each thread has a part of it.
    fn lasting_block(&mut self, buffer: &Buffer, shape: &[Dimension], zeroed: bool) -> ArrayId {
        let (block, part) = self.storage.blocks.get(&std::ptr::from_ref(buffer)).copied().unwrap_or_else(|| {
            let (block, part, declarations) = self.heap_block(buffer.array, shape, zeroed, self.storage.in_team);
            self.prelude.extend(declarations);
            self.storage.blocks.insert(buffer, (block, part));
            (block, part)
        });
        if self.storage.in_team {
            let thread = self.builtin("thread", Type::I64, Builtin::Thread);
            let start = self.binary(BinaryOp::Mul, thread, part);
            let (variable, read) = self.function.declare("own", Type::I64, 1, VariableKind::Offset);
            self.block.push(Stmt::Let(variable, start));
            self.storage.starts.insert(block, read);
        }
        block
    }

    /// A block on the heap, the length of a thread's part, and the statements that declare them.
    pub(super) fn heap_block(
        &mut self,
        id: ArrayId,
        shape: &[Dimension],
        zeroed: bool,
        shared: bool,
    ) -> (ArrayId, ExprId, Vec<Stmt>) {
        let (ty, inner) = (self.program[id].ty, std::mem::take(&mut self.block));
        let buffer = self.buffer(self.program.user_name(id), ty, false, BufferKind::Memory);
        let threads = shared.then(|| self.builtin("most_threads", Type::I64, Builtin::MostThreads));
        let parts = threads.map(|length| Dimension { axis: 0, first: None, length, stride: None });
        let too_large = self.is_too_large(&shape.iter().copied().chain(parts).collect_vec(), ty);
        let no_memory = self.no_memory(id);
        self.fail_if(too_large, || no_memory.clone());
        let mut part = self.product(shape.iter().map(|axis| axis.length).collect());
        if shared {
            // Prefetchers run on to the end of a page, and would take lines away from the next thread.
            let [pair, gap] = [2 * LINE, PAGE + 4 * LINE].map(|bytes| self.int(bytes / ty.size() as i64));
            let pairs = self.binary(BinaryOp::FloorDiv, part, pair);
            let whole = self.binary(BinaryOp::Mul, pairs, pair);
            let length = self.binary(BinaryOp::Add, whole, gap);
            let (variable, read) = self.function.declare("part", Type::I64, 1, VariableKind::Offset);
            self.block.push(Stmt::Let(variable, length));
            part = read;
        }
        let count = threads.map_or(part, |threads| self.binary(BinaryOp::Mul, threads, part));
        let failure = self.failure(no_memory);
        self.block.push(Stmt::Allocate { buffer, count, zeroed, failure });
        (buffer, part, std::mem::replace(&mut self.block, inner))
    }

    pub(super) fn no_memory(&self, array: ArrayId) -> Diagnostic {
        let message = format!("there is not enough memory for `{}`", self.program.user_name(array));
        Diagnostic::new(self.program[array].span, message, "use smaller sizes")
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
        if self.is_contended(array) {
            self.stay_scalar();
        }
        let (buffer, shape) = match self.storage.of[&array].clone() {
            Storage::Variable(read) => return read,
            Storage::Memory(buffer, shape) => (buffer, shape),
            Storage::Table(table, keys) => {
                self.stay_scalar();
                let declared = &self.program[array];
                let view = self.buffer(&format!("{}_slot", declared.name), declared.ty, false, BufferKind::View(table));
                let failure = self.failure(self.no_memory(array));
                self.block.push(Stmt::Slot { view, key: keys.iter().map(|&axis| subscripts[axis]).collect(), failure });
                (view, Rc::from([]))
            }
        };
        let mut terms = Vec::from_iter(self.storage.starts.get(&buffer).copied());
        for (position, dimension) in shape.iter().enumerate() {
            let subscript = subscripts[dimension.axis];
            let from_start = match dimension.first {
                Some(first) => self.binary(BinaryOp::Sub, subscript, first),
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
        self.storage.bounds.get(&(array, axis)).copied()
    }

    pub(super) fn is_outside(&mut self, value: ExprId, lo: ExprId, hi: ExprId) -> ExprId {
        let (below, above) = (self.binary(BinaryOp::Lt, value, lo), self.binary(BinaryOp::Ge, value, hi));
        self.binary(BinaryOp::Or, below, above)
    }
}
