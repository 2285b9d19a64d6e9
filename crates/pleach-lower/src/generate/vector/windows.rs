//! The loops over windows.
//!
//! A window that sticks out of the range is pushed back inside, where it overlaps its neighbour. Doing those points twice is
//! harmless unless the body reads what it writes or has reductions; then only the window's own lanes count. A large body
//! has just one loop, to keep the code small, which runs for the first window, the whole ones and the last. A small body,
//! which would feel the cost, first runs unrolled over as many whole windows as there are, each copy with accumulators of
//! its own. If it works in place, its edges run as scalars, because a load that overlaps a recent store has to wait for it.
//! A large body that is one long chain of operations runs two windows at once, statement by statement, since the processor
//! cannot look far enough ahead to do that itself.
//!
//! ```text
//! large:            [....][....][....][....][..[..]..]
//! small:            [.[...].][.... .... .... ....][....][..[..]..]
//! small, in place:  . . [.... .... .... ....][....] . . .
//! ```

use super::Source;
use super::body::Body;
use crate::generate::{Generated, Generator, Visits};
use crate::ir::{Builtin, Stmt, Trips, VariableKind};
use itertools::Itertools;
use pleach_expr::{ArrayId, BinaryOp, ExprId, Node, Type};

/// A range is aligned only if it has this many vectors, because aligning may add one.
const VECTORS_TO_ALIGN: usize = 12;
/// A body with more instructions is large.
const SMALL: usize = 20;
/// The same for a body with reductions, or a jammed one in place, which would pay a blend for every few instructions.
const SMALL_TO_BLEND: usize = 80;
/// Unrolling stops at this many instructions,
const UNROLLED: usize = 32;
/// and at this many copies, whose accumulators hide the latency of an addition.
const MOST_COPIES: usize = 4;
/// A body is a long chain from this many cycles on, if that is at least one for every two instructions.
const LONG_CHAIN: usize = 100;
/// A body with more instructions is never paired: what the copies share would crowd the C compiler's register allocator.
const MOST_PAIRED: usize = 1024;

impl Generator<'_> {
    /// All windows of a range of `trips` values, with no loop.
    pub(super) fn written_out(&mut self, body: &Body, first: ExprId, trips: usize) {
        let (set, count) = (self.accumulators(body), body.count as i64);
        for window in (0..trips as i64).step_by(body.count) {
            let inside = window.min(trips as i64 - count);
            let (start, shift) = (self.offset(first, inside), (inside < window).then(|| self.int(inside - window)));
            self.window(body, start, shift, &set);
        }
        self.fold_sets(body, &[set]);
    }

    pub(super) fn looped(&mut self, source: Source, mut body: Body) -> Generated {
        let [first, last] = [("first", source.span.first), ("last", source.span.last)]
            .map(|(name, end)| if self.function.exprs.affine(end).is_some() { end } else { self.bind(name, end) });
        let (span, size) = (&Visits { first, last, ..source.span.clone() }, body.cost.total());
        let source = Source { span, ..source };
        let is_long = self.is_long(span, body.count);
        let small = if body.reduces() || body.is_jammed && body.in_place() { SMALL_TO_BLEND } else { SMALL };
        let copies =
            (size <= small && self.room > 0).then(|| 1 << (UNROLLED / size.max(1)).clamp(1, MOST_COPIES).ilog2());
        if let Some(copies) = copies.filter(|_| body.in_place()) {
            return self.with_scalar_edges(source, body, copies, is_long);
        }
        let is_chain = || self.room > 0 && body.latency(&self.function) >= LONG_CHAIN.max(size / 2);
        let is_paired = copies.is_none() && size <= MOST_PAIRED && is_chain();
        let copies = if is_paired { Some(2) } else { copies };
        let then = self.nested(|this| {
            this.bypass_caches(source, &mut body);
            let excess = if is_paired && body.bypassed().is_none() { this.int(0) } else { this.excess(&body, span) };
            this.hoist(&mut body);
            let sets = (0..copies.unwrap_or(1)).map(|_| this.accumulators(&body)).collect_vec();
            if copies.is_some() {
                let aligned = this.aligned(span, excess, body.count);
                this.before(span, aligned, |this| {
                    this.window(&body, span.first, None, &sets[0]);
                    Ok(())
                })?;
                let end = this.whole_end(span, aligned, sets.len() * body.count);
                this.whole_windows(&body, aligned, end, &sets, Trips::Some)?;
                this.last_windows(&body, span, end, &sets[0])?;
            } else {
                this.in_runs(&body, span, excess, &sets[0])?;
            }
            this.fold_sets(&body, &sets);
            Ok(())
        })?;
        let is_sure = self.function.exprs[is_long] == Node::Bool(true);
        let otherwise =
            self.nested(|this| if is_sure { Ok(()) } else { this.scalars(source, span.first, span.last) })?;
        self.branch(is_long, then, otherwise);
        Ok(())
    }

    fn with_scalar_edges(&mut self, source: Source, mut body: Body, copies: usize, is_long: ExprId) -> Generated {
        let span = source.span;
        let excess = self.excess(&body, span);
        let aligned = self.aligned(span, excess, body.count);
        let end = self.whole_end(span, aligned, body.count);
        let then = self.nested(|this| {
            let head_last = this.offset(aligned, -1);
            this.before(span, aligned, |this| this.scalars(source, span.first, head_last))?;
            this.hoist(&mut body);
            let sets = (0..copies).map(|_| this.accumulators(&body)).collect_vec();
            let middle = if copies > 1 { this.whole_end(span, aligned, copies * body.count) } else { end };
            this.whole_windows(&body, aligned, middle, &sets, Trips::Some)?;
            if copies > 1 {
                this.whole_windows(&body, middle, end, &sets[..1], Trips::Few)?;
            }
            this.fold_sets(&body, &sets);
            Ok(())
        })?;
        self.branch(is_long, then, Vec::new());
        let rest = self.function.exprs.select(is_long, end, span.first);
        let rest = self.bind("rest", rest);
        self.scalars(source, rest, span.last)
    }

    fn scalars(&mut self, Source { node, iteration, span }: Source, first: ExprId, last: ExprId) -> Generated {
        let part = Visits { first, last, forms: None, ..span.clone() };
        self.with_room(0, |this| this.serial(node, iteration, &part, Trips::Few))
    }

    /// By how many elements the start of a long range lies past one that is stored aligned. Reductions are not aligned, so
    /// that their order does not depend on addresses.
    fn excess(&mut self, body: &Body, span: &Visits) -> ExprId {
        let zero = self.int(0);
        let anchor = body.anchor(&mut self.function, span.first).filter(|_| !body.reduces());
        let Some((buffer, index)) = anchor else { return zero };
        let is_long = self.is_long(span, VECTORS_TO_ALIGN * body.count);
        if self.function.exprs[is_long] == Node::Bool(false) {
            return zero;
        }
        let (element, count) = (self.element_number(buffer, index), self.int(body.count as i64));
        let excess = self.binary(BinaryOp::Mod, element, count);
        self.function.exprs.select(is_long, excess, zero)
    }

    /// The address of an element, counted in elements.
    pub(super) fn element_number(&mut self, buffer: ArrayId, index: ExprId) -> ExprId {
        let address = self.builtin("address", Type::I64, Builtin::Address(buffer));
        let size = self.int(self.function.buffers[buffer.index()].ty.size() as i64);
        let first = self.binary(BinaryOp::FloorDiv, address, size);
        self.binary(BinaryOp::Add, first, index)
    }

    /// The first value from which on stores are aligned.
    fn aligned(&mut self, span: &Visits, excess: ExprId, count: usize) -> ExprId {
        let count = self.int(count as i64);
        let missing = self.binary(BinaryOp::Sub, count, excess);
        let missing = self.binary(BinaryOp::Mod, missing, count);
        let aligned = self.binary(BinaryOp::Add, span.first, missing);
        if aligned == span.first { aligned } else { self.bind("aligned", aligned) }
    }

    /// Has `write` make the code for the values before `aligned`, if there can be any.
    fn before(&mut self, span: &Visits, aligned: ExprId, write: impl FnOnce(&mut Self) -> Generated) -> Generated {
        if aligned != span.first {
            let (has_head, head) = (self.binary(BinaryOp::Lt, span.first, aligned), self.nested(write)?);
            self.block.push(Stmt::when(has_head, head));
        }
        Ok(())
    }

    /// Where whole steps from `from` end.
    fn whole_end(&mut self, span: &Visits, from: ExprId, step: usize) -> ExprId {
        let (end, step) = (self.offset(span.last, 1), self.int(step as i64));
        let length = self.binary(BinaryOp::Sub, end, from);
        let rest = self.binary(BinaryOp::Mod, length, step);
        let end = self.binary(BinaryOp::Sub, end, rest);
        self.bind("end", end)
    }

    /// A loop over the windows from `from` up to `end`, with a copy of the body for each set of accumulators.
    fn whole_windows(
        &mut self,
        body: &Body,
        from: ExprId,
        end: ExprId,
        sets: &[Vec<ExprId>],
        trips: Trips,
    ) -> Generated {
        let (variable, value) = self.function.declare(&body.name, Type::I64, 1, VariableKind::Constant);
        let mut copies = Vec::new();
        for (copy, set) in sets.iter().enumerate() {
            let start = self.offset(value, (copy * body.count) as i64);
            copies.push(self.nested(|this| {
                this.window(body, start, None, set);
                Ok(())
            })?);
        }
        let block = match body.latency(&self.function) >= LONG_CHAIN {
            true => copies.into_iter().reduce(|a, b| a.into_iter().interleave(b).collect()).unwrap_or_default(),
            false => copies.concat(),
        };
        let (last, step) = (self.offset(end, -1), self.int((sets.len() * body.count) as i64));
        let walk = Stmt::ascending(variable, [from, last], step, trips, block);
        let runs = self.binary(BinaryOp::Lt, from, end);
        self.branch(runs, vec![walk], Vec::new());
        Ok(())
    }

    /// A loop over the few windows from `from` on, of which the last may be pushed inside the range.
    fn last_windows(&mut self, body: &Body, span: &Visits, from: ExprId, set: &[ExprId]) -> Generated {
        self.ascending("window", [from, span.last], body.count, Trips::Few, |this, window| {
            let latest = this.offset(span.last, 1 - body.count as i64);
            let inside = this.binary(BinaryOp::Min, window, latest);
            let start = this.bind(&body.name, inside);
            let shift = this.binary(BinaryOp::Sub, start, window);
            this.window(body, start, Some(shift), set);
            Ok(())
        })
    }

    /// All windows as runs of one loop: the first if it is not aligned, the whole ones, and the last if one is left.
    fn in_runs(&mut self, body: &Body, span: &Visits, excess: ExprId, set: &[ExprId]) -> Generated {
        let aligned = self.aligned(span, excess, body.count);
        let (end, latest) = (self.whole_end(span, aligned, body.count), self.offset(span.last, 1 - body.count as i64));
        let [head, whole, tail] = [-1, 0, 1].map(|run| self.int(run));
        let (has_head, has_tail) =
            (self.binary(BinaryOp::Lt, span.first, aligned), self.binary(BinaryOp::Le, end, span.last));
        let runs = [(has_head, head), (has_tail, tail)].map(|(has, run)| self.function.exprs.select(has, run, whole));
        self.ascending("run", runs, 1, Trips::Few, |this, run| {
            let [is_head, is_whole] = [head, whole].map(|which| this.binary(BinaryOp::Eq, run, which));
            let (last_whole, pushed) =
                (this.offset(end, -(body.count as i64)), this.binary(BinaryOp::Sub, latest, end));
            let cases = [
                ("from", aligned, span.first, latest),
                ("to", last_whole, span.first, latest),
                ("", whole, excess, pushed),
            ];
            let [from, to, shift] = cases.map(|(name, of_whole, of_head, of_tail)| {
                let of_edge = this.function.exprs.select(is_head, of_head, of_tail);
                let value = this.function.exprs.select(is_whole, of_whole, of_edge);
                if name.is_empty() { value } else { this.bind(name, value) }
            });
            this.ascending(&body.name, [from, to], body.count, Trips::Some, |this, start| {
                this.window(body, start, Some(shift), set);
                Ok(())
            })
        })
    }
}
