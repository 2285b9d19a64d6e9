//! Which index a subscript moves with, and how far from it the subscript strays.
//!
//! All of `x + 1`, `(x + 1) % n`, `max(x - 1, 0)` and, for `r` in `-2..3`, `x + r` follow `x`.

use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId, Exprs, Node, Symbol};
use pleach_kernel::Axis;
use pleach_scope::{AccessId, Program, Subscript};
use pleach_space::Set;

/// The greatest distance that is not the same at all instances.
const NEAR: i128 = 32;

/// The subscript of an access along one axis.
#[derive(Clone, Copy)]
pub struct Along<'a> {
    pub program: &'a Program,
    pub access: AccessId,
    pub axis: usize,
}

impl Along<'_> {
    /// What analysis knows of it.
    pub fn subscript(&self) -> &Subscript {
        &self.program[self.access].subscripts[self.axis]
    }

    /// As it is written.
    pub fn expr(&self) -> Option<ExprId> {
        Some(self.program.exprs[self.program[self.access].element?].operands()[self.axis])
    }

    /// The depth of the one index that it moves with, a step at a time.
    pub fn followed(&self) -> Option<usize> {
        let (access, wrapped) = (&self.program[self.access], self.periodic().map(|it| it.0));
        match (wrapped.as_ref(), self.subscript()) {
            _ if self.program.ring_length(access.array, self.axis).is_some() => None,
            (Some(form), _) | (_, Subscript::Affine(form)) => self.leader(form),
            (_, Subscript::Related { .. }) if !access.mode.writes() => self.nearest(|_| true, |it| self.distance(it)),
            _ => None,
        }
    }

    /// The depth of the index in a form, beside which the others add little.
    pub fn leader(&self, form: &Affine) -> Option<usize> {
        let moving = form.terms().iter().filter(|term| term.0.mentions(&|symbol| !symbol.is_param()));
        let moving = Affine::from_terms(moving.cloned(), 0);
        match moving.as_shifted_symbol() {
            Some((Symbol::Index(depth), _)) => Some(depth as usize),
            _ => self.nearest(|index| moving.coefficient(index) == 1, |index| self.between(&moving, index)),
        }
    }

    fn nearest(
        &self,
        may_be: impl Fn(Symbol) -> bool,
        distance: impl Fn(&Affine) -> Option<[i128; 2]>,
    ) -> Option<usize> {
        let depths = (0..self.program[self.access.equation].depth()).filter(|&depth| may_be(Symbol::index(depth)));
        let spreads = depths.filter_map(|depth| distance(&Symbol::index(depth).into()).map(|[a, b]| (b - a, depth)));
        spreads.min().map(|it| it.1)
    }

    /// The dividend and the period, if it wraps around an axis `0..period`.
    pub fn periodic(&self) -> Option<(Affine, Affine)> {
        let exprs = &self.program.exprs;
        let Node::Binary(BinaryOp::Mod, dividend, period) = exprs[self.expr()?] else { return None };
        let (dividend, period) = (exprs.affine(dividend)?, exprs.affine(period)?);
        let is_plain = matches!(self.subscript(), Subscript::Affine(form) if !form.mentions_in_floor(|_| true));
        let whole = range(self.program, self.program[self.access].array, self.axis)?;
        (!is_plain && whole == (0.into(), period.clone())).then_some((dividend, period))
    }

    /// The least and the greatest amount by which a subscript that is not affine exceeds `from`, if it stays near.
    pub fn distance(&self, from: &Affine) -> Option<[i128; 2]> {
        let Subscript::Related { set, .. } = self.subscript() else { return None };
        let points = self.program.instances(self.access).intersect(set);
        near(self.program, &points, &(Affine::from(Symbol::axis(self.axis)) - from))
    }

    /// The same for `to`.
    pub fn between(&self, to: &Affine, from: &Affine) -> Option<[i128; 2]> {
        let gap = to - from;
        gap.as_constant().map(|gap| [gap; 2]).or_else(|| near(self.program, &self.program.instances(self.access), &gap))
    }
}

fn near(program: &Program, points: &Set, gap: &Affine) -> Option<[i128; 2]> {
    let [below, above] = [-gap, gap.clone()].map(|form| greatest(program, points, &form, -NEAR));
    Some([-below?, above?]).filter(|[least, most]| -NEAR <= *least && least <= most && *most <= NEAR)
}

/// The greatest of `least` and the values of a form at some points, if there is one.
pub fn greatest(program: &Program, points: &Set, form: &Affine, least: i128) -> Option<i128> {
    let points = points.intersect(&program.context.clone().into());
    let pieces = points.pieces().iter().filter(|piece| !piece.is_empty());
    pieces.map(|piece| piece.range_of(form).1).fold_options(least, i128::max)
}

/// The bounds of an axis, if they are affine.
pub fn range(program: &Program, array: ArrayId, axis: usize) -> Option<(Affine, Affine)> {
    let Axis::Range { lo, hi } = program[array].axes[axis] else { return None };
    program.exprs.affine(lo).zip(program.exprs.affine(hi))
}

/// An integer expression as another one plus a constant.
pub fn shifted(exprs: &Exprs, mut id: ExprId) -> (ExprId, i128) {
    let mut sum = 0;
    while let Node::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) = exprs[id] {
        (id, sum) = match (op, &exprs[a], &exprs[b]) {
            (BinaryOp::Add, _, &Node::Int(value)) => (a, sum + i128::from(value)),
            (BinaryOp::Sub, _, &Node::Int(value)) => (a, sum - i128::from(value)),
            (BinaryOp::Add, &Node::Int(value), _) => (b, sum + i128::from(value)),
            _ => break,
        };
    }
    (id, sum)
}
