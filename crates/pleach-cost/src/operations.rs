//! The flops and the bytes accessed of statements, conditions and bounds.
//!
//! `b[i] += a[i]*a[n-1-i]` has two flops at each instance. It reads two elements of `a`, but one in the middle of an odd
//! `n`, and its update counts as three of `b`.

use crate::Quantity;
use crate::counter::{Counter, Enclosure, first};
use crate::pattern::{Base, Pattern, Shape, patterns, ring};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{ExprId, Exprs, Node, Symbol, UnaryOp};
use pleach_scope::{Access, Action, Equation, Mode, Reach};
use pleach_space::Set;
use rustc_hash::{FxHashMap, FxHashSet};

/// How many times its size a conflict-resolved write counts.
const UPDATE: usize = 3;

/// Evaluations of some expressions of an equation.
pub(crate) struct Evaluations<'a> {
    pub counter: &'a Counter<'a>,
    pub equation: &'a Equation,
    /// Where they may happen, over the first `depth` indices.
    pub points: &'a Set,
    pub depth: usize,
    /// Whether they happen at all of those points.
    pub certain: bool,
}

impl Evaluations<'_> {
    /// How many there are.
    pub fn count(&self) -> Quantity {
        self.count_of(self.points, self.certain)
    }

    /// The flops and the bytes of the equation's action.
    pub fn of_action(&self) -> (Quantity, Quantity) {
        let program = self.counter.program;
        let (flops, read) = self.of_values(&self.equation.action.roots(&program.exprs));
        let own_flops = match &self.equation.action {
            &Action::Assign { update, value, .. } => u64::from(update.is_some() && program.exprs.ty(value).is_float()),
            Action::Test(_) | Action::Push { .. } | Action::Take { .. } => 0,
            Action::Opaque(call) => call.cost,
        };
        let others = |mode: fn(Mode) -> bool| {
            let others =
                self.equation.accesses.iter().filter(|it| (it.element.is_none() || it.mode.writes()) && mode(it.mode));
            self.bytes(others.map(|access| (access, self.points.clone(), self.certain && access.certain)))
        };
        let (regions, writes) = (others(|mode| mode == Mode::Read), others(|mode| mode == Mode::Write));
        let updates = others(|mode| matches!(mode, Mode::Update(_))).times(UPDATE);
        let streams = self.equation.accesses.iter().filter(|it| matches!(it.mode, Mode::Push | Mode::Take));
        let moved = streams.map(|it| self.count().times(program[it.array].ty.size())).sum();
        (
            [flops, self.count().times(own_flops)].into_iter().sum(),
            [read, regions, writes, updates, moved].into_iter().sum(),
        )
    }

    /// The flops of evaluating `roots` together, and the bytes that they read.
    pub fn of_values(&self, roots: &[ExprId]) -> (Quantity, Quantity) {
        let exprs = &self.counter.program.exprs;
        let accesses: FxHashMap<_, _> =
            self.equation.accesses.iter().filter_map(|it| Some((it.element?, it))).collect();
        let (mut varying, mut flops, mut reads) = (FxHashSet::default(), IndexMap::<Reach, u64>::new(), Vec::new());
        for (id, reach) in self.counter.program.reaches(roots) {
            let varies = match &exprs[id] {
                Node::Load(..) => true,
                Node::Var(symbol) => !symbol.is_param(),
                node => node.operands().iter().any(|operand| varying.contains(operand)),
            };
            varying.extend(varies.then_some(id));
            if let Some(&access) = accesses.get(&id) {
                reads.push((access, self.reached(&reach), self.certain && reach.certain));
            } else if varies && is_flop(exprs, id) {
                *flops.entry(reach).or_default() += 1;
            }
        }
        let flops =
            flops.iter().map(|(at, &count)| self.count_of(&self.reached(at), self.certain && at.certain).times(count));
        (flops.sum(), self.bytes(reads.into_iter()))
    }

    fn reached(&self, reach: &Reach) -> Set {
        reach.condition.as_ref().map_or_else(|| self.points.clone(), |condition| self.points.intersect(condition))
    }

    fn count_of(&self, points: &Set, certain: bool) -> Quantity {
        self.counter.count(points, &first(self.depth, Symbol::index)).if_it_runs(certain)
    }

    /// The bytes of the distinct elements of each evaluation, summed over all.
    fn bytes<'a>(&self, accesses: impl Iterator<Item = (&'a Access, Set, bool)>) -> Quantity {
        let program = self.counter.program;
        let patterns = patterns(program, accesses).into_iter().sorted_by_key(|it| it.shape.array).collect_vec();
        let arrays = patterns.chunk_by(|a, b| a.shape.array == b.shape.array);
        arrays.map(|alike| self.distinct(alike).times(program[alike[0].shape.array].ty.size())).sum()
    }

    /// The distinct elements of one array at each evaluation, summed over all.
    fn distinct(&self, patterns: &[Pattern]) -> Quantity {
        let alone = |it: &Pattern| self.count_of(&it.shape.points, it.shape.certain).times(it.offsets.len());
        let Shape { array, is_region, ref bases, .. } = patterns[0].shape;
        if patterns.len() == 1 && !is_region {
            return alone(&patterns[0]);
        }
        // Offsets from one base name different slots as they are.
        let is_shared = |axis: usize| {
            matches!(bases[axis], Base::Affine(_))
                && !is_region
                && patterns.iter().all(|it| it.shape.bases[axis] == bases[axis])
        };
        let axes =
            (0..bases.len()).map(|axis| (axis, ring(self.counter.program, array, axis).filter(|_| !is_shared(axis))));
        let (axes, symbols) =
            (axes.collect_vec(), [first(self.depth, Symbol::index), first(bases.len(), Symbol::axis)].concat());
        let (mut pairs, mut unplaced) = (Vec::new(), Vec::new());
        for pattern in patterns {
            let mut elements = pattern.elements(&axes);
            // An element that analysis cannot place may be any of the others, or none of them.
            if !is_region && !pattern.is_exact() {
                let placed = Quantity::from(self.counter.count(&elements.surely, &symbols).least);
                unplaced.extend([alone(pattern), placed.times(-1)]);
                elements.maybe = elements.surely.clone();
            }
            pairs.push(elements.if_it_runs(pattern.shape.certain));
        }
        let Enclosure { surely, maybe } = Enclosure::union(pairs.iter());
        let (least, all) = (self.counter.count(&surely, &symbols).least, self.counter.count(&maybe, &symbols));
        let parts = if is_region || all.exact().is_some() {
            [unplaced, vec![all]].concat()
        } else {
            patterns.iter().map(alone).collect()
        };
        let most = parts.into_iter().sum::<Quantity>().most;
        match patterns.iter().find(|it| it.shape.certain && !is_region && least.terms().len() == 0) {
            Some(certain) => Quantity { least: alone(certain).least, most },
            None => Quantity { least, most },
        }
    }
}

/// Whether a node is arithmetic on floats. A change of sign, a conversion, a comparison and a choice are not.
fn is_flop(exprs: &Exprs, id: ExprId) -> bool {
    let is_arithmetic = match exprs[id] {
        Node::Unary(op, _) => op != UnaryOp::Neg,
        Node::Binary(..) => true,
        _ => false,
    };
    is_arithmetic && exprs.ty(id).is_float()
}
