//! Stores that go past the caches.
//!
//! A plain store first reads its line from memory. For an output that nothing reads and that no cache can hold, that is a
//! waste of as much traffic as the store itself causes. Only long runs of whole lines gain, since a line that is stored in
//! part goes to memory piece by piece.

use super::body::Body;
use crate::generate::{Generator, Visits};
use crate::ir::{Fetch, Stmt, all_statements};
use pleach_expr::{ArrayId, BinaryOp, ExprId, Node};

/// The bytes of the shortest run that gains.
const SHORTEST_RUN: usize = 1024;

impl Generator<'_> {
    /// Lets one store of a body bypass the caches where that may pay, and drops its prefetch. Two such stores that take
    /// turns can evict each other's half-filled lines, which is several times as slow as plain stores.
    pub(super) fn bypass_caches(&mut self, body: &mut Body, span: &Visits) {
        let found = body.statements.iter().enumerate().find_map(|(at, it)| Some((at, self.sole_store(body, it)?)));
        let Some((position, (buffer, target, value))) = found else { return };
        let is_long = self.is_long(span, SHORTEST_RUN / self.function.buffers[buffer.index()].ty.size());
        if self.function.exprs[is_long] != Node::Bool(false) {
            let when = self.binary(BinaryOp::And, self.storage.outgrows_cache[&buffer], is_long);
            body.statements[position] = Stmt::Bypass { target, value, when: self.bind("bypass", when) };
            body.statements.retain(|it| !matches!(it, &Stmt::Prefetch { buffer: ahead, .. } if ahead == buffer));
        }
    }

    /// The buffer, target and value of a store of neighbouring lanes to an output that nothing reads, unless the body
    /// touches that buffer elsewhere, as a blend with the old values does.
    fn sole_store(&self, body: &Body, statement: &Stmt) -> Option<(ArrayId, ExprId, ExprId)> {
        let (exprs, &Stmt::Store { target, value }) = (&self.function.exprs, statement) else { return None };
        let Node::Load(buffer, ref operands) = exprs[target] else { return None };
        let touches = |&root: &ExprId| exprs.any(root, |node| matches!(*node, Node::Load(other, _) if other == buffer));
        (self.storage.outgrows_cache.contains_key(&buffer)
            && matches!(self.function.fetch(operands), Fetch::Lanes(_))
            && all_statements(&body.statements).flat_map(Stmt::exprs).filter(touches).count() == 1)
            .then_some((buffer, target, value))
    }
}
