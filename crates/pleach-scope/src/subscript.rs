//! From a subscript's expression to the coordinates that it can take.
//!
//! `(i + 1) % n` is `i + 1` where that lies in `0..n`, `i + 1 - n` one period further and `i + 1 + n` one period back,
//! and somewhere in `0..n` for the other quotients. `min(p[i], n - 1)` is at most `n - 1`.

use crate::Subscript;
use crate::piecewise::{Case, Cases, Cover, Forms, MAX_PIECES, combine};
use itertools::iproduct;
use pleach_expr::{Affine, BinaryOp, ExprId, Exprs, Node, Symbol};
use pleach_space::{Conjunction, Constraint, Set};

/// How many operators deep a subscript that is not piecewise affine is searched for bounds.
const MAX_DEPTH: usize = 8;

/// The values that an expression may take, and those that it surely takes, as sets over a coordinate.
struct Graph {
    set: Set,
    surely: Set,
}

impl Graph {
    fn within(set: Set) -> Self {
        Self { set: Cover::new(set, false).set, surely: Set::empty() }
    }

    fn into_subscript(self) -> Subscript {
        if self.set.is_universe() {
            Subscript::Unknown
        } else {
            Subscript::Related { set: self.set, surely: self.surely }
        }
    }
}

/// Analyses the subscripts along one axis.
pub(crate) struct Coordinate<'a> {
    pub exprs: &'a Exprs,
    pub forms: &'a mut Forms,
    pub symbol: Symbol,
}

impl Coordinate<'_> {
    /// The subscript of an element.
    pub fn point(&mut self, id: ExprId) -> Subscript {
        match self.exprs.affine(id).or_else(|| self.forms.affine(self.exprs, id).cloned()) {
            Some(form) => Subscript::Affine(form),
            None => self.graph(id, MAX_DEPTH).into_subscript(),
        }
    }

    /// The subscript of a region.
    pub fn range(&mut self, bounds: (ExprId, ExprId)) -> Subscript {
        let Cover { set, exact } = self.forms.range(self.exprs, self.symbol, bounds, 1);
        Graph { surely: if exact { set.clone() } else { Set::empty() }, set }.into_subscript()
    }

    fn graph(&mut self, id: ExprId, depth: usize) -> Graph {
        let symbol = self.symbol;
        let Cover { set, exact } = self.forms.satisfying(self.exprs, id, |value| Constraint::equal(symbol, value));
        if exact {
            return Graph { surely: set.clone(), set };
        }
        let found = depth.checked_sub(1).and_then(|depth| match self.exprs[id] {
            Node::Binary(BinaryOp::Mod, a, b) => self.remainder(a, b),
            Node::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) => {
                self.clamp(op, a, b, depth).or_else(|| self.clamp(op, b, a, depth))
            }
            Node::Binary(BinaryOp::Add, a, b) => self.shift(a, b, 1, depth).or_else(|| self.shift(b, a, 1, depth)),
            Node::Binary(BinaryOp::Sub, a, b) => self.shift(a, b, -1, depth),
            Node::Select(condition, a, b) => {
                let [then, otherwise] = [(true, a), (false, b)].map(|(value, branch)| {
                    self.forms.truth(self.exprs, condition, value).set.intersect(&self.graph(branch, depth).set)
                });
                Some(Graph::within(then.union(&otherwise)))
            }
            _ => None,
        });
        found.unwrap_or_else(|| Graph::within(Set::universe()))
    }

    fn remainder(&mut self, dividend: ExprId, divisor: ExprId) -> Option<Graph> {
        let (value, period) = (self.symbol, self.forms.affine(self.exprs, divisor)?.clone());
        let positive = Conjunction::from_iter([Constraint::at_most(0, value), Constraint::less(value, &period)]);
        let negative = Conjunction::from_iter([Constraint::less(&period, value), Constraint::at_most(value, 0)]);
        let Some(cases) = self.congruent(dividend, divisor, MAX_DEPTH) else {
            return Some(Graph::within(Set::from_iter([positive, negative])));
        };
        let (mut near, mut far) = (Vec::new(), Vec::new());
        for Case { when, value: dividend } in cases {
            // People add a period, as in `(i + n - 1) % n`, because C's `%` needs that.
            let added = period.terms().iter().find_map(|(atom, times)| {
                Some(dividend.terms().iter().find(|term| term.0 == *atom)?.1 / times).filter(|&added| added > 0)
            });
            let dividend = added.map(|added| &dividend - &period * added).filter(Affine::is_modest).unwrap_or(dividend);
            let inside = positive.intersect(&when);
            near.extend((-1..=1).map(|quotient| inside.with(Constraint::equal(value, &dividend - &period * quotient))));
            let sides = [Constraint::less(&dividend, -&period), Constraint::at_most(&period * 2, &dividend)];
            far.extend(sides.map(|side| inside.with(side)));
        }
        let set = near.iter().cloned().chain(far).chain([negative]).collect();
        Some(Graph { set, surely: near.into_iter().collect() })
    }

    /// The cases of a value that differs from `id` by a multiple of `divisor`: `i + 2` for `(i + 1) % n + 1`.
    fn congruent(&mut self, id: ExprId, divisor: ExprId, depth: usize) -> Option<Cases> {
        if let Some(cases) = self.forms.cases(self.exprs, id) {
            return Some(cases.clone());
        }
        let (&Node::Binary(op, a, b), depth) = (&self.exprs[id], depth.checked_sub(1)?) else { return None };
        match op {
            BinaryOp::Mod if b == divisor => self.congruent(a, divisor, depth),
            BinaryOp::Add | BinaryOp::Sub => {
                let cases = combine(op, &self.congruent(a, divisor, depth)?, &self.congruent(b, divisor, depth)?)?;
                (cases.len() <= MAX_PIECES).then_some(cases)
            }
            _ => None,
        }
    }

    /// `min(free, limit)` or `max(free, limit)`.
    fn clamp(&mut self, op: BinaryOp, free: ExprId, limit: ExprId, depth: usize) -> Option<Graph> {
        let (value, limit) = (self.symbol, self.forms.affine(self.exprs, limit)?.clone());
        let inside =
            if op == BinaryOp::Min { Constraint::less(value, &limit) } else { Constraint::less(&limit, value) };
        Some(Graph::within(self.graph(free, depth).set.with(inside).union(&Constraint::equal(value, limit).into())))
    }

    /// `free + sign*offset`.
    fn shift(&mut self, free: ExprId, offset: ExprId, sign: i128, depth: usize) -> Option<Graph> {
        let value = self.symbol;
        let before = Affine::from(value) - self.forms.affine(self.exprs, offset)? * sign;
        let graph = self.graph(free, depth);
        // A value without both bounds could wrap around.
        let is_open = |(piece, sign): (&Conjunction, i128)| {
            let bounds = piece.bounds(value);
            if sign < 0 { bounds.lower.is_empty() } else { bounds.upper.is_empty() }
        };
        let shift = |set: &Set| set.substitute(&|symbol| (symbol == value).then(|| before.clone()));
        (!iproduct!(graph.set.pieces(), [-1, 1]).any(is_open))
            .then(|| Graph { set: shift(&graph.set), surely: shift(&graph.surely) })
    }
}
