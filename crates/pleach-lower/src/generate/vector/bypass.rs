//! Stores that go past the caches.
//!
//! A plain store first reads its line from memory. For an output that nothing reads and that no cache can hold, that is a
//! waste of as much traffic as the store itself causes. But a line that gets both kinds of store takes hundreds of
//! nanoseconds, and so does one that another store to memory evicts when it is half full. So only whole lines gain, in a
//! loop that stores nothing else to memory.

use super::Source;
use super::body::Body;
use crate::generate::storage::Storage;
use crate::generate::{Generator, LINE, Visits};
use crate::ir::{Fetch, Stmt, all_statements};
use itertools::Itertools;
use pleach_expr::{ArrayId, BinaryOp, ExprId, Node};
use pleach_kernel::Role;

/// The bytes of the shortest run of whole lines that gains.
const SHORTEST_RUN: usize = 512;
/// The bytes from which on a run makes up for a mixed line at each end.
const LONG_RUN: usize = 32 << 10;

impl Generator<'_> {
    /// Lets the store of a body bypass the caches where that pays, and drops its prefetch.
    pub(super) fn bypass_caches(&mut self, Source { node, span, .. }: Source, body: &mut Body) -> Option<()> {
        let array = self.only_output(node)?;
        let (&Storage::Memory(buffer, _), &is_large) =
            (&self.storage.of[&array], self.storage.outgrows_cache.get(&array)?)
        else {
            return None;
        };
        let (position, target, value) = self.only_store(body, buffer)?;
        let (_, index) = body.place_of(&mut self.function, target, span.first)?;
        let pays = self.run_pays(buffer, index, span, self.scope.writes(array).len() == 1);
        let when = self.binary(BinaryOp::And, is_large, pays);
        (self.function.exprs[when] != Node::Bool(false)).then_some(())?;
        body.statements[position] = Stmt::Bypass { target, value, when: self.bind("bypass", when) };
        body.statements.retain(|it| !matches!(it, &Stmt::Prefetch { buffer: ahead, .. } if ahead == buffer));
        Some(())
    }

    /// The one argument that a loop writes, if whatever else it writes is a temp of a few rows.
    fn only_output(&self, node: &pleach_stree::Node) -> Option<ArrayId> {
        let stays_cached = |array: &ArrayId| match self.storage.of.get(array) {
            _ if self.program[*array].role != Role::Temp => false,
            Some(Storage::Memory(_, shape)) => shape.len() < self.program[*array].axes.len(),
            _ => true,
        };
        let written = node.equations().flat_map(|id| self.scope.writes_of(id)).map(|&write| self.program[write].array);
        written.filter(|array| !stays_cached(array)).exactly_one().ok()
    }

    /// The position, target and value of the store of neighbouring lanes to a buffer, unless the body touches that
    /// elsewhere, as a blend with the old values does.
    fn only_store(&self, body: &Body, buffer: ArrayId) -> Option<(usize, ExprId, ExprId)> {
        let exprs = &self.function.exprs;
        let touches = |&root: &ExprId| exprs.any(root, |node| matches!(*node, Node::Load(other, _) if other == buffer));
        let only = all_statements(&body.statements).flat_map(Stmt::exprs).filter(touches).exactly_one().ok()?;
        let is_whole = matches!(self.function.fetch(&exprs[only].operands()), Fetch::Lanes(_));
        body.statements.iter().enumerate().find_map(|(position, statement)| match *statement {
            Stmt::Store { target, value } if target == only && is_whole => Some((position, target, value)),
            _ => None,
        })
    }

    /// Whether the run of stores from `index` on is long, or is of whole lines to which nothing else stores.
    fn run_pays(&mut self, buffer: ArrayId, index: ExprId, span: &Visits, is_alone: bool) -> ExprId {
        let size = self.function.buffers[buffer.index()].ty.size();
        let is_long = self.is_long(span, LONG_RUN / size);
        let mut is_whole = if is_alone { self.is_long(span, SHORTEST_RUN / size) } else { return is_long };
        let (line, zero) = (self.int(LINE / size as i64), self.int(0));
        let (end, start) = (self.offset(span.last, 1), self.element_number(buffer, index));
        for count in [self.difference(end, span.first), start] {
            let rest = self.binary(BinaryOp::Mod, count, line);
            let fits = self.binary(BinaryOp::Eq, rest, zero);
            is_whole = self.binary(BinaryOp::And, is_whole, fits);
        }
        self.binary(BinaryOp::Or, is_long, is_whole)
    }
}
