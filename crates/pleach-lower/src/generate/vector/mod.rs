//! Explicit vectors for a loop whose iterations are independent, but for its reductions.
//!
//! The body is written once, for one window of lanes ([`lanes`]), and then copied ([`body`]) into the loops that suit
//! its size ([`windows`]). A body with anything that has no vector form runs as scalars: a check, a subscript that data
//! decide, a condition on the loop's index, or an integer division.

mod body;
mod bypass;
mod forms;
mod lanes;
mod reuse;
mod rows;
mod windows;

pub(super) use lanes::Lanes;

use super::{Generated, Generator, Visits};
use crate::forward::defer_stores;
use crate::ir::{Stmt, Trips, VariableKind};
use crate::trace::Made;
use body::Body;
use itertools::Itertools;
use pleach_expr::{BinaryOp, ExprId, Node as Expr, Type};
use pleach_space::Constraint;
use pleach_stree::{Iteration, Node};
use reuse::Reuse;

/// No vector has fewer bytes.
const LEAST_BYTES: usize = 16;
/// A loop of at most this many vectors may be written out,
const MOST_WRITTEN_OUT: usize = 8;
/// if that makes at most this many operations.
const MOST_OPERATIONS: usize = 256;

/// The loop that is being vectorized.
#[derive(Clone, Copy)]
struct Source<'a> {
    node: &'a Node,
    iteration: &'a Iteration,
    span: &'a Visits,
}

impl Generator<'_> {
    pub(super) fn vectorized(&mut self, node: &Node, iteration: &Iteration, span: &Visits, bytes: usize) -> Generated {
        let source = Source { node, iteration, span };
        let widest = self.widest_lane(&self.leaves(node));
        let length = self.difference(span.last, span.first);
        let trips = match self.function.exprs[length] {
            Expr::Int(length) => Some(usize::try_from(length).map_or(0, |length| length + 1)),
            _ => None,
        };
        let mut counts =
            std::iter::successors(Some(bytes), |bytes| Some(bytes / 2).filter(|&half| half >= LEAST_BYTES))
                .map(|bytes| bytes / widest);
        let count = counts.find(|&count| span.step == 1 && trips.is_none_or(|trips| count <= trips));
        let Some(body) = count.map(|count| self.vector_body(source, count)).transpose()?.flatten() else {
            return self.serial(node, iteration, span, Trips::Any);
        };
        let (windows, made) = (trips.map(|trips| trips.div_ceil(body.count)), Made::Vectors(body.count));
        let is_short = |windows: usize| {
            windows == 1 || windows <= MOST_WRITTEN_OUT && windows * body.cost.total() <= MOST_OPERATIONS
        };
        match trips.filter(|_| windows.is_some_and(is_short)) {
            Some(trips) => self.written_out(&body, span.first, trips),
            None if !body.cost.pays() => return self.serial(node, iteration, span, Trips::Any),
            None => self.looped(source, body)?,
        }
        self.note(&self.leaves(node), 0, made);
        self.function.vector_bytes = self.function.vector_bytes.max(bytes);
        Ok(())
    }

    /// Whether the range has at least `count` values.
    fn is_long(&mut self, span: &Visits, count: usize) -> ExprId {
        let least = |(first, last): &(_, _)| Constraint::at_most(count as i128 - 1, last - first);
        if span.forms.as_ref().is_some_and(|forms| self.known.implies(&least(forms))) {
            return self.function.exprs.bool(true);
        }
        let (length, least) = (self.difference(span.last, span.first), self.int(count as i64 - 1));
        self.binary(BinaryOp::Ge, length, least)
    }

    fn branch(&mut self, condition: ExprId, then: Vec<Stmt>, otherwise: Vec<Stmt>) {
        match self.function.exprs[condition] {
            Expr::Bool(holds) => self.block.extend(if holds { then } else { otherwise }),
            _ => self.block.push(Stmt::If { condition, then, otherwise }),
        }
    }

    /// The body for `count` lanes, if everything in it has a vector form.
    fn vector_body(&mut self, Source { node, iteration, span }: Source, count: usize) -> Generated<Option<Body>> {
        let is_jammed = node.descendants().skip(1).any(|inner| inner.iteration().is_some());
        let reductions = self.reductions(node).iter().map(|leaf| leaf.equation).collect_vec();
        let stores = self.leaves(node).into_iter().filter(|leaf| !reductions.contains(&leaf.equation)).collect_vec();
        let reuse = self.reuse(&stores, &self.leaves(node), is_jammed);
        let (start, _) = self.function.declare(&iteration.name, Type::I64, 1, VariableKind::Constant);
        let (_, own) = self.function.declare("own", Type::Bool, count, VariableKind::Constant);
        self.lanes = Some(Lanes::new(start, count, own, reuse == Reuse::InPlace, reductions));
        let mut prefetches = Vec::new();
        let block = self.nested(|this| {
            this.enter(start, span, |this| {
                prefetches = this.prefetches(node);
                this.children(node)
            })
        })?;
        let lanes = self.lanes.take().expect("it was set for the body");
        let block = if is_jammed || reuse > Reuse::Apart { defer_stores(&mut self.function, block) } else { block };
        Ok(Body::new(&mut self.function, lanes, block, is_jammed).map(|body| body.followed_by(prefetches)))
    }
}
