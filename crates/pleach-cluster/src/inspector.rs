//! Re-indexes a sparse nest by the row of the grid that each instance touches, so that its dependences become uniform.
//!
//! ```text
//! for t { for p { u[t, ix[p], iz[p]] += s[t, p] } }
//!     =>     for t { for x { for e in first[x]..end[x] { u[t, x, iz[list[e]]] += s[t, list[e]] } } }
//! ```
//!
//! The rows do not depend on time, so a counting sort fills `first`, `end` and `list` once, before the loop (Bisbas and
//! others, "Temporal blocking of finite-difference stencil operators with sparse off-the-grid sources", 2021). The sort
//! is stable, and is itself made of equations.

use crate::Cluster;
use crate::skew::{Grid, is_bounded, is_written};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, Direction, ExprId, Exprs, Node, Rewritten, Symbol, Type};
use pleach_kernel::Axis;
use pleach_scope::{Access, Action, Equation, EquationId, Guard, Program, Scope, Subscript};
use pleach_space::{Conjunction, Constraint, Extent, Interval, IterationSpace, Set, Stamp};

const TIME: Symbol = Symbol::Index(0);
/// The most terms of a subscript that are compared with those of a key.
const MOST_TERMS: usize = 16;

/// A nest that can be re-indexed.
#[derive(Clone, Debug)]
pub(crate) struct Sparse {
    /// The row of an instance: its subscript along each tiled axis.
    pub key: Vec<ExprId>,
    /// Along each of those, the subscripts of the grid that are a constant away from the key, with that constant.
    pub near: Vec<IndexMap<ExprId, i128>>,
    /// The array on which the rows lie, and the bounds of those axes.
    array: ArrayId,
    bounds: Vec<(ExprId, ExprId)>,
    /// The steps at which it runs, the sizes at which there are any, and its instances in a step.
    steps: Conjunction,
    runs: Set,
    instances: Conjunction,
}

impl Sparse {
    /// `in_loop` are all the equations of the time loop, in source order. Whether instances in different rows may change
    /// places is for the caller to prove.
    pub fn of(scope: &Scope, cluster: &Cluster, grid: &Grid, in_loop: &[EquationId]) -> Option<Self> {
        let (program, exprs) = (scope.program(), &scope.program().exprs);
        let first = &program[cluster.equations[0]];
        let access = first.accesses.iter().rfind(|access| grid.contains_key(&access.array))?;
        let Node::Load(array, subscripts) = &exprs[access.element?] else { return None };
        let key = grid[array].iter().map(|&axis| subscripts[axis]).collect_vec();
        let range = |&axis: &usize| match program[*array].axes[axis] {
            Axis::Range { lo, hi } if exprs.affine(lo).and(exprs.affine(hi)).is_some() => Some((lo, hi)),
            _ => None,
        };
        let bounds = grid[array].iter().map(range).collect::<Option<_>>()?;

        let near = |(tiled, &key): (usize, &ExprId)| {
            let accesses = cluster.equations.iter().flat_map(|&id| &program[id].accesses);
            let subscripts = accesses.filter_map(|it| Some(exprs[it.element?].operands()[grid.get(&it.array)?[tiled]]));
            subscripts.filter_map(|subscript| Some((subscript, gap(exprs, key, subscript)?))).collect()
        };
        let near: Vec<IndexMap<_, _>> = key.iter().enumerate().map(near).collect();
        // Each will be written in the row of its axis, which one node cannot be for two.
        let moves = |&&id: &&ExprId| exprs.affine(id).is_none_or(|form| form.mentions(is_inner));
        let are_distinct = near.iter().flat_map(IndexMap::keys).filter(moves).all_unique();

        let changes = |node: &Node| *node == Node::Var(TIME) || is_written(scope, node, in_loop);
        let inner_guards = cluster.guards.iter().filter(|guard| guard.depth > 1).map(|guard| guard.condition);
        let is_steady = !inner_guards.chain(key.iter().copied()).any(|id| exprs.any(id, changes))
            && cluster.guards.iter().all(|guard| guard.depth > 1 || guard.set.is_some());
        let is_listable = |(depth, interval): (usize, &Interval)| {
            interval.direction == Direction::Ascending && is_bounded(first, depth)
        };
        // The sort tests each row's bounds, so each instance must really go there.
        let is_unconditional = |&id: &EquationId| match program[id].action {
            Action::Assign { target, value, .. } => {
                program[id].domain == first.domain
                    && ![target, value].iter().any(|&id| exprs.any(id, Node::short_circuits))
            }
            _ => false,
        };
        let [domain] = first.domain.pieces() else { return None };
        let (instances, steps): (Vec<_>, Vec<_>) =
            domain.constraints().iter().cloned().partition(|c| c.form().mentions(is_inner));
        let (steps, instances): (Conjunction, Conjunction) =
            (steps.into_iter().collect(), instances.into_iter().collect());
        let runs = steps.project_out(|symbol| symbol == TIME).ok()?;
        (is_steady
            && are_distinct
            && first.depth() > 1
            && !instances.mentions(|symbol| symbol == TIME)
            && cluster.space.intervals.iter().enumerate().skip(1).all(is_listable)
            && cluster.equations.iter().all(is_unconditional))
        .then_some(Self { key, near, array: *array, bounds, steps, runs, instances })
    }
}

/// `to - from`, if the two sums have the same terms but for integers.
fn gap(exprs: &Exprs, from: ExprId, to: ExprId) -> Option<i128> {
    let (mut open, mut terms, mut constant) = (vec![(to, 1), (from, -1)], IndexMap::<ExprId, i128>::new(), 0);
    for _ in 0..4 * MOST_TERMS {
        match open.pop().filter(|_| from != to).map(|(id, sign)| (id, &exprs[id], sign)) {
            None => return terms.values().all(|&times| times == 0).then_some(constant),
            Some((_, &Node::Binary(BinaryOp::Add, a, b), sign)) => open.extend([(a, sign), (b, sign)]),
            Some((_, &Node::Binary(BinaryOp::Sub, a, b), sign)) => open.extend([(a, sign), (b, -sign)]),
            Some((_, &Node::Int(value), sign)) => constant += sign * i128::from(i32::try_from(value).ok()?),
            Some((term, _, sign)) => *terms.entry(term).or_default() += sign,
        }
    }
    None
}

fn is_inner(symbol: Symbol) -> bool {
    symbol != TIME && !symbol.is_param()
}

/// Whether two accesses to an array, of which one is re-indexed, are still known to miss each other: in one step if
/// `later` is 0, and else where the second has a time that is greater (1) or less (-1). Nothing is known any more of the
/// inner indices, so only the other subscripts tell.
pub(crate) fn stay_apart(program: &Program, a: &Access, b: &Access, later: i128) -> bool {
    a.subscripts.iter().zip(&b.subscripts).enumerate().any(|(axis, subscripts)| {
        let (Subscript::Affine(first), Subscript::Affine(second)) = subscripts else { return false };
        let Some(gap) = (first - second).as_constant().filter(|_| !first.mentions(is_inner)) else { return false };
        match (program.ring_length(a.array, axis), later * first.coefficient(TIME)) {
            _ if later != 0 && first.mentions_in_floor(|symbol| symbol == TIME) => false,
            (None, 0) => gap != 0,
            (Some(length), 0) => gap % length != 0,
            (None, drift) => gap.signum() != drift.signum(),
            (Some(_), _) => false,
        }
    })
}

/// Writes the equations of one nest's sort and of its new form. Their accesses are yet to be collected.
pub(crate) struct Inspector<'a> {
    pub program: &'a mut Program,
    pub stamps: &'a mut dyn Iterator<Item = Stamp>,
    pub sparse: &'a Sparse,
    /// A parameter that is 1 where the list is needed, and else 0.
    pub needed: ExprId,
}

impl Inspector<'_> {
    /// The equations to run before the time loop, and those that take the place of `nest`.
    pub fn rewrite(mut self, nest: &[Equation]) -> (Vec<Equation>, Vec<Equation>) {
        let (model, rank) = (&nest[0], self.sparse.key.len());
        let (zero, one) = (self.program.exprs.int(0), self.program.exprs.int(1));
        let rows = self.sparse.bounds.iter().map(|&(lo, hi)| Axis::Range { lo, hi }).collect_vec();
        let (capacity, width) = (self.capacity(model), self.program.exprs.int(model.depth() as i64));
        let entries = vec![Axis::Range { lo: zero, hi: capacity }, Axis::Range { lo: one, hi: width }];
        let [first, end, list, total] =
            [("first", rows.clone()), ("end", rows), ("list", entries), ("total", Vec::new())].map(|(part, axes)| {
                self.program.add_temp(
                    format!("{}.{part}{}", self.program[self.sparse.array].name, model.statement.0),
                    Type::I64,
                    axes,
                    model.span,
                )
            });

        let end_of_row = self.load(end, &self.sparse.key);
        let count = Action::Assign { target: end_of_row, update: Some(BinaryOp::Add), value: one };
        let mut sort = self.over_instances(model, vec![count.clone()]);

        let row = self.indices(0..rank);
        let (row_first, row_end, total) = (self.load(first, &row), self.load(end, &row), self.load(total, &[]));
        let (intervals, domain) = self.rows(0);
        let sums = [(row_first, None, total), (total, Some(BinaryOp::Add), row_end), (row_end, None, row_first)];
        sort.extend(sums.map(|(target, update, value)| Equation {
            space: IterationSpace { intervals: intervals.clone() },
            domain: self.sparse.runs.intersect(&domain.clone().into()),
            guards: Vec::new(),
            action: Action::Assign { target, update, value },
            ..model.clone()
        }));

        let (row, entry) = (self.indices(1..rank + 1), self.indices(rank + 1..rank + 2)[0]);
        let (mut fill, mut replaced, mut fixed) = (Vec::new(), Rewritten::default(), self.sparse.steps.clone());
        for (depth, &key, near) in itertools::izip!(1.., &self.sparse.key, &self.sparse.near) {
            // A key such as `1` stays, since the same node may be part of any other subscript.
            match self.program.exprs.affine(key).filter(|form| !form.mentions(is_inner)) {
                Some(form) => fixed.extend([Constraint::equal(Symbol::index(depth), form)]),
                None => replaced.extend(near.iter().map(|(&subscript, &gap)| {
                    (subscript, self.program.exprs.from_affine(&(Affine::from(Symbol::index(depth)) + gap)))
                })),
            }
        }
        for (depth, index) in (1..).zip(self.indices(1..model.depth())) {
            let column = self.program.exprs.int(depth);
            fill.push(Action::Assign { target: self.load(list, &[end_of_row, column]), update: None, value: index });
            let listed = self.load(list, &[entry, column]);
            replaced.entry(index).or_insert(listed);
        }
        sort.extend(self.over_instances(model, fill.into_iter().chain([count]).collect()));
        sort.iter_mut().for_each(|equation| equation.name = None);

        let (rows, domain) = self.rows(1);
        let entries = Extent::Dynamic { lo: self.load(first, &row), hi: self.load(end, &row), step: 1 };
        let intervals =
            [model.space.intervals[0].clone()].into_iter().chain(rows).chain([self.interval("entry", entries)]);
        let (space, domain) = (IterationSpace { intervals: intervals.collect() }, Set::from(domain.intersect(&fixed)));
        let by_row = nest.iter().cloned().map(|mut equation| {
            equation.guards.retain(|guard| guard.depth <= 1);
            equation.map_exprs(|id| self.program.exprs.rewrite(id, &mut replaced, |_, id| id));
            Equation { space: space.clone(), domain: domain.clone(), ..equation }
        });
        (sort, by_row.collect())
    }

    fn load(&mut self, array: ArrayId, subscripts: &[ExprId]) -> ExprId {
        self.program.exprs.load(array, subscripts.iter().copied(), Type::I64)
    }

    fn indices(&mut self, depths: std::ops::Range<usize>) -> Vec<ExprId> {
        depths.map(|depth| self.program.exprs.var(Symbol::index(depth), Type::I64)).collect()
    }

    fn interval(&mut self, name: &str, extent: Extent) -> Interval {
        let stamp = self.stamps.next().expect("stamps do not run out");
        Interval {
            name: name.into(),
            stamp,
            extent,
            offsets: (0, 0),
            direction: Direction::Ascending,
            sub_iterators: Vec::new(),
        }
    }

    /// The most instances that a step has, as a parameter.
    fn capacity(&mut self, model: &Equation) -> ExprId {
        let exprs = &mut self.program.exprs;
        let mut capacity = self.needed;
        for (first, last) in (1..model.depth()).flat_map(|depth| model.index_ranges(depth)).flatten() {
            let (trips, zero) = (exprs.from_affine(&(last - first + 1)), exprs.int(0));
            let trips = exprs.binary(BinaryOp::Max, trips, zero);
            capacity = exprs.binary(BinaryOp::Mul, capacity, trips);
        }
        let symbol = self.program.add_size(format!("entries{}", model.statement.0), capacity);
        self.program.exprs.var(symbol, Type::I64)
    }

    /// Loops over all rows, from `depth` on.
    fn rows(&mut self, depth: usize) -> (Vec<Interval>, Conjunction) {
        let (mut intervals, mut domain) = (Vec::new(), Conjunction::universe());
        for (name, &(lo, hi)) in ["row", "column"].into_iter().zip(&self.sparse.bounds) {
            let (index, form) =
                (Symbol::index(depth + intervals.len()), |id| self.program.exprs.affine(id).expect("it was tested"));
            domain.extend([Constraint::at_most(form(lo), index), Constraint::less(index, form(hi))]);
            intervals.push(self.interval(name, Extent::Affine { lo, hi, step: 1 }));
        }
        (intervals, domain)
    }

    /// One pass over the instances of a step. A loop of one trip stands in for time, so that they keep their depths.
    fn over_instances(&mut self, model: &Equation, actions: Vec<Action>) -> Vec<Equation> {
        let once = Extent::Affine { lo: self.program.exprs.int(0), hi: self.program.exprs.int(1), step: 1 };
        let mut intervals = vec![self.interval("once", once)];
        intervals.extend(model.space.intervals[1..].iter().map(|inner| self.interval(&inner.name, inner.extent)));
        let domain = self.sparse.runs.intersect(&self.sparse.instances.with(Constraint::equal(TIME, 0)).into());
        let guards: Vec<Guard> = model.guards.iter().filter(|guard| guard.depth > 1).cloned().collect();
        let pass = Equation { space: IterationSpace { intervals }, domain, guards, ..model.clone() };
        actions.into_iter().map(|action| Equation { action, ..pass.clone() }).collect()
    }
}
