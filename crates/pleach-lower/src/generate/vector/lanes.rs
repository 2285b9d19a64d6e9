//! What the generator does differently while it writes a vector body: accesses, masks, reductions and inner loops.

use crate::generate::statement::Partial;
use crate::generate::{Generated, Generator, Placed, Visits};
use crate::ir::{Builtin, Fetch, Stmt, VariableId, VariableKind};
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId, Node as Expr, Symbol, Type};
use pleach_scope::EquationId;
use pleach_stree::Node;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The state of a vector body that is being written.
pub(in crate::generate) struct Lanes {
    /// The variable that holds the loop's value in the first lane. Whatever the body declares has a later id.
    pub(super) start: VariableId,
    pub(super) count: usize,
    /// The lanes that no other window does. It counts for reductions, and for stores if the body works in place.
    pub(super) own: ExprId,
    pub(super) in_place: bool,
    /// The lanes in which the enclosing masks hold.
    mask: Option<ExprId>,
    pub(super) reductions: Vec<EquationId>,
    pub(super) accumulators: Vec<Accumulator>,
    /// The value of each inner loop that is being written out.
    pub(in crate::generate) jammed: FxHashMap<VariableId, Affine>,
    /// For a flat index, the part that the loop does not change, and the rest.
    pub(super) rows: FxHashMap<ExprId, (ExprId, ExprId)>,
    pub(super) possible: bool,
}

/// A vector of partial results of one update.
#[derive(Clone)]
pub(super) struct Accumulator {
    pub variable: VariableId,
    pub lanes: ExprId,
    pub partial: Partial,
}

impl Lanes {
    pub(super) fn new(
        start: VariableId,
        count: usize,
        own: ExprId,
        in_place: bool,
        reductions: Vec<EquationId>,
    ) -> Self {
        let (accumulators, jammed, rows) = Default::default();
        Self { start, count, own, in_place, mask: None, reductions, accumulators, jammed, rows, possible: true }
    }
}

impl Generator<'_> {
    /// How to fetch the elements whose flat index is the sum of `terms` in the first lane.
    pub(in crate::generate) fn along_row(
        &mut self,
        buffer: ArrayId,
        terms: &mut Vec<ExprId>,
        fetch: Fetch,
    ) -> (ArrayId, Fetch) {
        let Some(&Lanes { start, count, .. }) = self.lanes.as_ref() else { return (buffer, fetch) };
        let (moving, fixed): (Vec<_>, Vec<_>) = terms.iter().partition(|&&term| self.mentions(term, start));
        if moving.is_empty() {
            return (buffer, fetch);
        }
        let steps: Option<Vec<_>> = moving.iter().map(|&term| self.slope(term, start)).collect();
        let Some(steps) = steps.filter(|_| fetch == Fetch::One) else {
            self.stay_scalar();
            return (buffer, fetch);
        };
        let is_steady = fixed.iter().all(|&term| self.function.is_steady(term, start));
        let exprs = &mut self.function.exprs;
        let [stride, moving] = [steps, moving].map(|parts| exprs.fold(BinaryOp::Add, parts).expect("a term moves"));
        let offset = exprs.fold(BinaryOp::Add, fixed);
        let index = offset.map_or(moving, |offset| exprs.binary(BinaryOp::Add, offset, moving));
        if let (Some(lanes), Some(offset)) = (&mut self.lanes, offset.filter(|_| is_steady)) {
            lanes.rows.insert(index, (offset, moving));
        }
        *terms = vec![index];
        (buffer, if exprs[stride] == Expr::Int(1) { Fetch::Lanes(count) } else { Fetch::Strided(count, stride) })
    }

    fn mentions(&self, value: ExprId, variable: VariableId) -> bool {
        self.function.exprs.any(value, |node| *node == Expr::Var(variable.symbol()))
    }

    /// A fresh vector for the updates of a leaf to go to, if they are a reduction of the vector loop.
    pub(in crate::generate) fn accumulator(&mut self, leaf: &Rc<Placed>) -> Option<ExprId> {
        let count = self.lanes.as_ref().filter(|lanes| lanes.reductions.contains(&leaf.equation))?.count;
        let partial = self.partial(leaf).narrowed(&mut self.function.exprs);
        let (variable, lanes) = self.function.declare("lanes", partial.ty, count, VariableKind::Mutable);
        self.lanes.as_mut()?.accumulators.push(Accumulator { variable, lanes, partial });
        Some(lanes)
    }

    /// Adds up the lanes of some copies of an accumulator, and gathers the total.
    pub(super) fn fold_lanes(&mut self, partial: &Partial, copies: impl Iterator<Item = ExprId>) {
        let exprs = &mut self.function.exprs;
        let combine = |a, b| {
            let both = exprs.binary(partial.op, a, b);
            exprs.cast(partial.ty, both)
        };
        let lanes = itertools::Itertools::tree_reduce(copies, combine).expect("there is a copy");
        let total = self.builtin("total", partial.ty, Builtin::Fold(partial.op, lanes));
        self.gather_into(partial, total);
    }

    /// One trip of an inner loop, which gathers the reductions whose elements it alone knows.
    pub(in crate::generate) fn inner_trip(&mut self, node: &Node, span: &Visits, variable: VariableId) -> Generated {
        let body = self.nested(|this| this.enter(variable, span, |this| this.children(node)))?;
        let all = self.lanes.as_mut().map(|lanes| std::mem::take(&mut lanes.accumulators)).unwrap_or_default();
        let (own, outer): (Vec<_>, _) = all.into_iter().partition(|it| self.mentions(it.partial.target, variable));
        self.lanes.iter_mut().for_each(|lanes| lanes.accumulators.clone_from(&outer));
        self.block.extend(own.iter().map(|it| Stmt::Let(it.variable, it.partial.identity)).chain(body));
        own.iter().for_each(|it| self.fold_lanes(&it.partial, std::iter::once(it.lanes)));
        Ok(())
    }

    /// What to store so that the lanes which are switched off keep their old values.
    pub(in crate::generate) fn blend(&mut self, target: ExprId, value: ExprId) -> ExprId {
        let Some(lanes) = &mut self.lanes else { return value };
        let node = &self.function.exprs[target];
        lanes.possible &= self.function.own_lanes(node) > 1;
        let is_once = match node {
            Expr::Load(..) => lanes.in_place,
            _ => lanes.accumulators.last().is_some_and(|accumulator| accumulator.lanes == target),
        };
        let active =
            self.function.exprs.fold(BinaryOp::And, is_once.then_some(lanes.own).into_iter().chain(lanes.mask));
        active.map_or(value, |active| self.function.exprs.select(active, value, target))
    }

    /// Has `write` make code whose stores apply only in the lanes where `condition` holds.
    pub(in crate::generate) fn masked(
        &mut self,
        condition: ExprId,
        write: impl FnOnce(&mut Self) -> Generated,
    ) -> Generated {
        let (variable, mask) = self.function.declare("mask", Type::Bool, self.lane_count(), VariableKind::Constant);
        let outer = self.lanes.as_mut().and_then(|lanes| lanes.mask.replace(mask));
        let both = outer.map_or(condition, |outer| self.binary(BinaryOp::And, outer, condition));
        self.block.push(Stmt::Let(variable, both));
        write(self)?;
        self.lanes.iter_mut().for_each(|lanes| lanes.mask = outer);
        Ok(())
    }

    /// Whether a value differs between lanes.
    pub(in crate::generate) fn varies(&self, value: ExprId) -> bool {
        let differs = |node: &Expr, start: Symbol| self.function.own_lanes(node) > 1 || *node == Expr::Var(start);
        self.lanes
            .as_ref()
            .is_some_and(|lanes| self.function.exprs.any(value, |node| differs(node, lanes.start.symbol())))
    }

    pub(in crate::generate) fn is_masked(&self) -> bool {
        self.lanes.as_ref().is_some_and(|lanes| lanes.mask.is_some())
    }

    pub(in crate::generate) fn lane_count(&self) -> usize {
        self.lanes.as_ref().map_or(1, |lanes| lanes.count)
    }

    /// Notes that the code being written has no vector form.
    pub(in crate::generate) fn stay_scalar(&mut self) {
        self.lanes.iter_mut().for_each(|lanes| lanes.possible = false);
    }
}
