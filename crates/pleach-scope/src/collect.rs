//! Finds the accesses of an equation, and the points at which `select`, `and` and `or` reach each.
//!
//! In `select(i > 0, a[i-1], 0)` the read is certain where `i > 0`. In `select(m[i] > 0, a[i-1], 0)` it may happen
//! anywhere and is certain nowhere.

use crate::piecewise::{Cover, Forms};
use crate::subscript::Coordinate;
use crate::{Access, Action, Equation, Mode, Program, Subscript};
use pleach_expr::{ArrayId, BinaryOp, ExprId, Exprs, Node, Symbol};
use pleach_kernel::{Array, Axis, Effect, Region, Span};
use pleach_space::{Conjunction, Extent, Set, SubIterator};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Where an expression is evaluated.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reach {
    /// The points outside which `select`, `and` and `or` skip it; none for everywhere.
    pub condition: Option<Rc<Set>>,
    /// Whether it is evaluated at all of those, whatever the data.
    pub certain: bool,
}

impl Program {
    /// Every node under `roots` once, in the order of evaluation, with where an evaluation of the roots reaches it.
    pub fn reaches(&self, roots: &[ExprId]) -> Vec<(ExprId, Reach)> {
        let order = self.exprs.post_order(roots.iter().copied());
        let roots: Vec<_> = roots.iter().map(|&root| (root, true)).collect();
        let mut collector = Collector { exprs: &self.exprs, arrays: &self.arrays, forms: &mut Forms::default() };
        let reaches = collector.reaches(&roots, &order);
        order.into_iter().map(|id| (id, reaches[&id].clone())).collect()
    }
}

impl Reach {
    fn everywhere(certain: bool) -> Self {
        Self { condition: None, certain }
    }

    fn new(cover: Cover) -> Self {
        Self { condition: (!cover.set.is_universe()).then(|| Rc::new(cover.set)), certain: cover.exact }
    }

    fn cover(&self) -> Cover {
        Cover { set: self.condition.as_deref().cloned().unwrap_or_else(Set::universe), exact: self.certain }
    }

    fn join(&mut self, other: &Self) {
        match (&self.condition, &other.condition) {
            (mine, theirs) if mine == theirs => self.certain |= other.certain,
            (None, _) => {}
            (_, None) => *self = other.clone(),
            _ => *self = Self::new(self.cover().or(&other.cover())),
        }
    }
}

/// Collects the accesses of equations.
pub(crate) struct Collector<'a> {
    pub exprs: &'a Exprs,
    pub arrays: &'a [Array],
    pub forms: &'a mut Forms,
}

impl Collector<'_> {
    /// Sets the accesses and the sub-iterators. They hold for any domain, until [`narrow`] fits them to one.
    pub fn collect(&mut self, equation: &mut Equation, spans: &FxHashMap<ExprId, Span>) {
        let span = |element| spans.get(&element).copied().unwrap_or(equation.span);
        let roots = roots(self.exprs, equation);
        let order = self.exprs.post_order(roots.iter().map(|root| root.0));
        let certain = equation.is_certain();
        let is_plain = certain && !order.iter().any(|&id| self.exprs[id].short_circuits());
        let reaches = if is_plain { FxHashMap::default() } else { self.reaches(&roots, &order) };
        let whole = Reach::everywhere(certain);
        let mut accesses = Vec::new();
        for id in order {
            if let Node::Load(..) = self.exprs[id] {
                accesses.push(self.element(id, Mode::Read, reaches.get(&id).unwrap_or(&whole), span(id)));
            }
        }
        match &equation.action {
            &Action::Assign { target, update, .. } => {
                accesses.push(self.element(target, update.map_or(Mode::Write, Mode::Update), &whole, span(target)));
            }
            Action::Test(_) => {}
            &Action::Push { stream, .. } => accesses.push(of_stream(stream, Mode::Push, equation.span)),
            &Action::Take { from, target } => {
                accesses.push(of_stream(from.stream, Mode::Take, equation.span));
                accesses.push(self.element(target, Mode::Write, &whole, equation.span));
            }
            Action::Opaque(opaque) => {
                accesses.extend(opaque.regions.iter().map(|region| self.region(region, certain)));
                accesses.sort_by_key(|access| access.mode.writes());
            }
        }
        equation.accesses = accesses;
        self.find_sub_iterators(equation);
    }

    /// Passes the reach of each node on to its operands, users first.
    fn reaches(&mut self, roots: &[(ExprId, bool)], order: &[ExprId]) -> FxHashMap<ExprId, Reach> {
        fn add(reaches: &mut FxHashMap<ExprId, Reach>, id: ExprId, reach: &Reach) {
            reaches.entry(id).and_modify(|known| known.join(reach)).or_insert_with(|| reach.clone());
        }
        let mut reaches = FxHashMap::default();
        for &(root, certain) in roots {
            add(&mut reaches, root, &Reach::everywhere(certain));
        }
        for id in order.iter().rev() {
            let (node, reach) = (&self.exprs[*id], reaches[id].clone());
            let operands = node.operands();
            for (position, &operand) in operands.iter().enumerate() {
                if position > 0 && node.short_circuits() {
                    let value = position == 1 && !matches!(node, Node::Binary(BinaryOp::Or, ..));
                    let chosen = reach.cover().and(&self.forms.truth(self.exprs, operands[0], value));
                    add(&mut reaches, operand, &Reach::new(chosen));
                } else {
                    add(&mut reaches, operand, &reach);
                }
            }
        }
        reaches
    }

    fn along(&mut self, axis: usize) -> Coordinate<'_> {
        Coordinate { exprs: self.exprs, forms: self.forms, symbol: Symbol::axis(axis) }
    }

    fn element(&mut self, element: ExprId, mode: Mode, reach: &Reach, span: Span) -> Access {
        let Node::Load(array, ref subscripts) = self.exprs[element] else { unreachable!("an element is a load") };
        let subscripts = subscripts.iter().enumerate().map(|(axis, &id)| self.along(axis).point(id)).collect();
        let condition = reach.condition.as_deref().cloned();
        Access { array, mode, element: Some(element), subscripts, condition, certain: reach.certain, span }
    }

    fn region(&mut self, region: &Region, certain: bool) -> Access {
        Access {
            array: region.array,
            mode: if region.effect == Effect::Reads { Mode::Read } else { Mode::Write },
            element: None,
            subscripts: region.ranges.iter().enumerate().map(|(axis, &range)| self.along(axis).range(range)).collect(),
            condition: None,
            certain: certain && region.effect != Effect::MayWrite,
            span: region.span,
        }
    }

    fn find_sub_iterators(&self, equation: &mut Equation) {
        let intervals = &mut equation.space.intervals;
        intervals.iter_mut().for_each(|interval| interval.sub_iterators.clear());
        for access in &equation.accesses {
            for pair in self.arrays[access.array.index()].axes.iter().zip(&access.subscripts) {
                if let (&Axis::Ring(modulus), Subscript::Affine(form)) = pair
                    && let Some((Symbol::Index(depth), shift)) = form.as_shifted_symbol()
                {
                    let offset = shift.rem_euclid(modulus.into()) as i64;
                    intervals[depth as usize].add_sub_iterators([SubIterator { modulus, offset }]);
                }
            }
        }
    }
}

/// A stream counts as one element. No access of it is certain, so that none hides an earlier one.
fn of_stream(array: ArrayId, mode: Mode, span: Span) -> Access {
    Access { array, mode, element: None, subscripts: Vec::new(), condition: None, certain: false, span }
}

/// The expressions that an instance evaluates, in order, and whether it does so whatever the data.
pub(crate) fn roots(exprs: &Exprs, equation: &Equation) -> Vec<(ExprId, bool)> {
    let (mut roots, mut certain) = (Vec::new(), true);
    let mut guards = equation.guards.iter().peekable();
    for depth in 0..=equation.depth() {
        while let Some(guard) = guards.next_if(|guard| guard.depth <= depth) {
            if guard.set.is_none() {
                roots.push((guard.condition, certain));
                certain = false;
            }
        }
        let Some(interval) = equation.space.intervals.get(depth) else { break };
        if let Extent::Dynamic { lo, hi, .. } = interval.extent {
            roots.extend([(lo, certain), (hi, certain)]);
        }
        certain &= matches!(interval.extent, Extent::Affine { .. });
    }
    roots.extend(equation.action.roots(exprs).into_iter().map(|id| (id, certain)));
    roots
}

impl Action {
    /// The expressions that it evaluates, in order: subscripts, and then the value.
    pub fn roots(&self, exprs: &Exprs) -> Vec<ExprId> {
        match self {
            &Self::Assign { target, value, .. } => exprs[target].operands().into_iter().chain([value]).collect(),
            &Self::Test(value) | &Self::Push { value, .. } => vec![value],
            Self::Take { .. } => Vec::new(),
            Self::Opaque(opaque) => {
                opaque.regions.iter().flat_map(|region| &region.ranges).flat_map(|&(lo, hi)| [lo, hi]).collect()
            }
        }
    }
}

/// Fits the accesses to the domain. A periodic subscript that stays within a period of its range becomes exact.
pub(crate) fn narrow(equation: &mut Equation, context: &Conjunction) {
    let domain = &equation.domain;
    let occurs = |piece: &&Conjunction| !domain.intersect(&piece.intersect(context).into()).is_empty();
    let mut narrowed = FxHashMap::<Set, Set>::default();
    let mut prune = |set: &mut Set| {
        if set.pieces().len() > 1 {
            let pruned = || set.pieces().iter().filter(occurs).cloned().collect();
            *set = narrowed.entry(set.clone()).or_insert_with(pruned).clone();
        }
    };
    for access in &mut equation.accesses {
        if let Some(condition) = &mut access.condition {
            *condition = domain.intersect(condition);
        }
        for subscript in &mut access.subscripts {
            if let Subscript::Related { set, surely } = subscript {
                prune(set);
                *surely = set.pieces().iter().filter(|piece| surely.pieces().contains(piece)).cloned().collect();
            }
        }
    }
}
