//! Folds a kernel's control flow into the domains and guards of flat equations.
//!
//! `forall i in 0..n { if i > 0 and m[i] > 0 { a[i] = 1 } }` becomes two equations over `0 < i < n`, each with a loop
//! of its own: the scalar `mask[i] = m[i] > 0`, and `a[i] = 1` under that mask.

use crate::collect::Collector;
use crate::piecewise::{Cover, operands};
use crate::resolve::Sizes;
use crate::{Action, Equation, Guard, GuardId, Param, Program};
use itertools::Itertools;
use pleach_expr::{ArrayId, Atom, BinaryOp, Direction, ExprId, Node, Rewritten, Symbol, Type, UnaryOp};
use pleach_kernel::{Array, Axis, Kernel, Layout, Range, Role, Scalar, Statement, StatementKind};
use pleach_space::{Constraint, Extent, Interval, IterationSpace, Set, Stamp};
use rustc_hash::FxHashMap;
use std::ops;

/// The most pieces of a domain. A condition that would make more is a mask, and a bound that would is dynamic.
pub(crate) const MAX_DOMAIN_PIECES: usize = 32;

/// The most constraints, over all its pieces, of a domain that is split further.
const MAX_DOMAIN_SIZE: usize = 256;

/// Each distinct division in a domain is a variable for the solver, in each pair of pieces. Past the first few, a
/// condition that adds one is a mask if the divisions times the pieces would be more than [`MAX_DOMAIN_PIECES`].
const FEW_FLOORS: usize = 4;

/// For each equation and each loop around it, what the loop's range adds to the domain.
pub(crate) type Ranges = Vec<Vec<Set>>;

/// The equations of a kernel, with accesses that are not yet narrowed. The ranges come only with `auto` axes.
pub(crate) fn flatten(kernel: &Kernel) -> (Program, Option<Ranges>) {
    let param = |scalar: &Scalar| Param { name: scalar.name.clone(), ty: scalar.ty, derived: None };
    let names = kernel.arrays.iter().map(|array| &array.name).chain(kernel.scalars.iter().map(|scalar| &scalar.name));
    let mut flattener = Flattener {
        kernel,
        program: Program::declare(kernel),
        sizes: Sizes::new(kernel.scalars.iter().map(param).collect()),
        locals: Rewritten::default(),
        names: names.map(|name| (name.clone(), 1)).collect(),
        ranges: kernel.arrays.iter().any(|array| array.axes.contains(&Axis::Auto)).then(Ranges::new),
        stamps: 0,
        guards: 0,
    };
    flattener.declarations();
    flattener.block(&kernel.body, &Nest { domain: Set::universe(), ..Nest::default() });
    let Flattener { mut program, sizes, ranges, .. } = flattener;
    program.rename();
    (Program { params: sizes.params, context: sizes.context, ..program }, ranges)
}

impl Program {
    /// Tells apart the equations of one name, by their order now.
    pub fn rename(&mut self) {
        let stem = |name: &str| name.split('#').next().unwrap_or_default().to_owned();
        let names = self.equations.iter_mut().filter_map(|equation| equation.name.as_mut());
        for (stem, namesakes) in names.into_group_map_by(|name| stem(name)).into_iter().filter(|it| it.1.len() > 1) {
            (1..).zip(namesakes).for_each(|(rank, name)| *name = format!("{stem}#{rank}"));
        }
    }
}

/// The loops and conditions around a statement.
#[derive(Clone, Default)]
struct Nest {
    intervals: Vec<Interval>,
    ranges: Vec<Set>,
    foralls: Vec<ops::Range<usize>>,
    /// How many of the innermost loops belong to a `forall` whose statements have yet to take their own stamps.
    open: usize,
    guards: Vec<Guard>,
    domain: Set,
}

impl Nest {
    /// Whether the domain may take the divisions of `set`.
    fn has_floors_for(&self, set: &Set) -> bool {
        let (all, pieces) = (floors(&[&self.domain, set]), self.domain.pieces().len() * set.pieces().len());
        all <= FEW_FLOORS.max(floors(&[&self.domain])) || all * pieces.max(FEW_FLOORS) <= MAX_DOMAIN_PIECES
    }

    /// Keeps only the points in `set`, unless that takes too many pieces.
    fn restrict(&mut self, set: &Set) -> bool {
        let mut domain = self.domain.intersect(set);
        if domain.pieces().len() > 1 && size(&domain) <= MAX_DOMAIN_SIZE / 2 {
            domain = domain.coalesce();
        }
        let fits = domain.pieces().len() <= self.domain.pieces().len()
            || (domain.pieces().len() <= MAX_DOMAIN_PIECES && size(&domain) <= MAX_DOMAIN_SIZE);
        if fits {
            self.domain = domain;
        }
        fits
    }
}

/// How many distinct divisions the constraints of some sets have.
fn floors(sets: &[&Set]) -> usize {
    let constraints = sets.iter().flat_map(|set| set.pieces()).flat_map(|piece| piece.constraints());
    let atoms = constraints.flat_map(|constraint| constraint.form().terms()).map(|term| &term.0);
    atoms.filter(|atom| matches!(atom, Atom::Floor(_))).unique().count()
}

fn size(set: &Set) -> usize {
    set.pieces().iter().map(|piece| piece.constraints().len()).sum()
}

struct Flattener<'k> {
    kernel: &'k Kernel,
    program: Program,
    sizes: Sizes,
    /// From the kernel's expressions to the program's.
    locals: Rewritten,
    /// How often each name was asked for.
    names: FxHashMap<String, usize>,
    ranges: Option<Ranges>,
    stamps: usize,
    guards: usize,
}

impl Flattener<'_> {
    /// Makes axes and strides affine, and gathers the context.
    fn declarations(&mut self) {
        let Self { program: Program { exprs, arrays, .. }, sizes, .. } = self;
        for array in arrays {
            for axis in &mut array.axes {
                if let Axis::Range { lo, hi } = axis {
                    (*lo, *hi) = (sizes.size(exprs, *lo), sizes.size(exprs, *hi));
                    let [lo, hi] =
                        [*lo, *hi].map(|id| sizes.forms.affine(exprs, id).expect("sizes are affine").clone());
                    sizes.context.add(Constraint::at_most(lo, hi));
                }
            }
            for stride in array.layout.strides.iter_mut().flatten() {
                *stride = sizes.size(exprs, *stride);
            }
        }
        for assumption in &self.kernel.assumptions {
            let condition = self.resolve(assumption.condition);
            for part in operands(&self.program.exprs, condition, BinaryOp::And) {
                let holds = self.sizes.forms.truth(&self.program.exprs, part, true);
                self.sizes.context = self.sizes.context.intersect(&holds.set.hull());
            }
        }
    }

    fn resolve(&mut self, id: ExprId) -> ExprId {
        self.sizes.resolve(&mut self.program.exprs, id, &mut self.locals)
    }

    fn resolve_bound(&mut self, id: ExprId) -> ExprId {
        let resolved = self.resolve(id);
        self.sizes.linearize(&mut self.program.exprs, resolved)
    }

    fn local(&self, symbol: Symbol) -> &Scalar {
        let Symbol::Local(number) = symbol else { unreachable!("a kernel binds only locals") };
        &self.kernel.locals[number as usize]
    }

    fn bind(&mut self, symbol: Symbol, value: ExprId) {
        let variable = self.program.exprs.var(symbol, self.local(symbol).ty);
        self.locals.insert(variable, value);
    }

    fn block(&mut self, block: &[Statement], nest: &Nest) {
        block.iter().for_each(|statement| self.statement(statement, nest));
    }

    fn statement(&mut self, statement: &Statement, nest: &Nest) {
        match &statement.kind {
            &StatementKind::Assign { target, update, value } => {
                let action = Action::Assign { target: self.resolve(target), update, value: self.resolve(value) };
                self.emit(statement, nest, action);
            }
            &StatementKind::Let { symbol, value } => {
                let (name, value) = (self.local(symbol).name.clone(), self.resolve(value));
                let held = self.hold(statement, nest, &name, value);
                self.bind(symbol, held);
            }
            StatementKind::If { condition, then, otherwise } => {
                self.choice(statement, nest, *condition, then, otherwise)
            }
            StatementKind::For { range, direction, body } => {
                let mut nest = self.seal(nest);
                self.enter(statement, &mut nest, range, *direction);
                self.block(body, &nest);
            }
            StatementKind::Forall { ranges, body } => {
                let mut nest = nest.clone();
                for range in ranges {
                    self.enter(statement, &mut nest, range, Direction::Ascending);
                    nest.open += 1;
                }
                self.block(body, &nest);
            }
            StatementKind::While { condition, body } => {
                let nest = self.repeat(statement, nest, *condition);
                self.block(body, &nest);
            }
            &StatementKind::Push { stream, value } => {
                let action = Action::Push { stream, value: self.resolve(value) };
                self.emit(statement, nest, action);
            }
            &StatementKind::Consume { from, element, condition, ref body } => {
                let (nest, Scalar { name, ty, .. }) =
                    (self.repeat(statement, nest, condition), self.local(element).clone());
                self.program.equations.last_mut().expect("the test").name = Some("consume".into());
                let target = self.scalar(statement, &nest, &name, ty);
                self.emit(statement, &nest, Action::Take { from, target });
                self.bind(element, target);
                self.block(body, &nest);
            }
            StatementKind::Opaque(opaque) => {
                let mut opaque = opaque.clone();
                for (lo, hi) in opaque.regions.iter_mut().flat_map(|region| &mut region.ranges) {
                    (*lo, *hi) = (self.resolve_bound(*lo), self.resolve_bound(*hi));
                }
                self.emit(statement, nest, Action::Opaque(opaque));
            }
        }
    }

    /// Starts a `while` with its test, and gives the nest of its body.
    fn repeat(&mut self, statement: &Statement, nest: &Nest, condition: ExprId) -> Nest {
        let mut nest = self.seal(nest);
        let trips = Constraint::at_most(0, Symbol::index(nest.intervals.len())).into();
        nest.domain = nest.domain.intersect(&trips);
        self.push_loop(&mut nest, "trip".into(), Extent::While, Direction::Ascending, trips);
        let test = Action::Test(self.resolve(condition));
        self.emit(statement, &nest, test);
        nest
    }

    fn stamp(&mut self) -> Stamp {
        self.stamps += 1;
        Stamp::new(self.stamps - 1)
    }

    /// The nest of one statement, with loops of its own for the `forall` that it stands in.
    fn seal(&mut self, nest: &Nest) -> Nest {
        let mut sealed = Nest { open: 0, ..nest.clone() };
        let own = nest.intervals.len() - nest.open..nest.intervals.len();
        if !own.is_empty() {
            sealed.intervals[own.clone()].iter_mut().for_each(|interval| interval.stamp = self.stamp());
            sealed.foralls.push(own);
        }
        sealed
    }

    fn push_loop(&mut self, nest: &mut Nest, name: String, extent: Extent, direction: Direction, range: Set) {
        let stamp = self.stamp();
        nest.intervals.push(Interval { name, stamp, extent, offsets: (0, 0), direction, sub_iterators: Vec::new() });
        if self.ranges.is_some() {
            nest.ranges.push(range);
        }
    }

    fn enter(&mut self, statement: &Statement, nest: &mut Nest, range: &Range, direction: Direction) {
        let (name, index) = (self.local(range.index).name.clone(), Symbol::index(nest.intervals.len()));
        let (bounds, step) = ((self.resolve_bound(range.lo), self.resolve_bound(range.hi)), range.step);
        let lo = self.hold(statement, nest, &format!("{name}_lo"), bounds.0);
        let hi = self.hold(statement, nest, &format!("{name}_hi"), bounds.1);
        let mut cover = self.sizes.forms.range(&self.program.exprs, index, bounds, step);
        if !nest.restrict(&cover.set) {
            cover = Cover::new(cover.set.hull().into(), false);
            nest.domain = nest.domain.intersect(&cover.set);
        }
        let is_affine = cover.exact && (lo, hi) == bounds;
        let extent = if is_affine { Extent::Affine { lo, hi, step } } else { Extent::Dynamic { lo, hi, step } };
        self.push_loop(nest, name, extent, direction, cover.set);
        let variable = self.program.exprs.var(index, Type::I64);
        self.bind(range.index, variable);
    }

    fn choice(
        &mut self,
        statement: &Statement,
        nest: &Nest,
        test: ExprId,
        then: &[Statement],
        otherwise: &[Statement],
    ) {
        let condition = self.resolve(test);
        if otherwise.is_empty() {
            // With one branch, the affine parts at the front also limit where the rest is evaluated.
            let (mut outer, mut parts) = (nest.clone(), self.conjuncts(condition, true));
            self.take_affine(&mut outer, &mut parts, true);
            match self.program.exprs.fold(BinaryOp::And, parts) {
                Some(rest) => self.branches(statement, &outer, rest, [then, otherwise]),
                None => self.block(then, &outer),
            }
        } else {
            self.branches(statement, nest, condition, [then, otherwise]);
        }
    }

    fn branches(&mut self, statement: &Statement, nest: &Nest, condition: ExprId, blocks: [&[Statement]; 2]) {
        let held = self.hold(statement, nest, "mask", condition);
        for (value, block) in [true, false].into_iter().zip(blocks).filter(|branch| !branch.1.is_empty()) {
            let (mut inner, mut parts) = (nest.clone(), self.conjuncts(condition, value));
            self.take_affine(&mut inner, &mut parts, false);
            if let Some(rest) = self.program.exprs.fold(BinaryOp::And, parts) {
                let mask = if held == condition { rest } else { self.literal(held, value) };
                self.push_guard(&mut inner, mask, None);
            }
            self.block(block, &inner);
        }
    }

    /// The condition that `condition` is `value`.
    fn literal(&mut self, condition: ExprId, value: bool) -> ExprId {
        if value { condition } else { self.program.exprs.unary(UnaryOp::Not, condition) }
    }

    /// Conditions, in the order of evaluation, that all hold just when `condition` is `value`.
    fn conjuncts(&mut self, condition: ExprId, value: bool) -> Vec<ExprId> {
        let parts = operands(&self.program.exprs, condition, if value { BinaryOp::And } else { BinaryOp::Or });
        parts.into_iter().map(|part| self.literal(part, value)).collect()
    }

    /// Moves the affine `parts`, or only the leading ones, into a guard.
    fn take_affine(&mut self, nest: &mut Nest, parts: &mut Vec<ExprId>, only_leading: bool) {
        let (exprs, sizes) = (&mut self.program.exprs, &mut self.sizes);
        let (mut affine, mut rest) = (Vec::new(), Vec::new());
        for &part in parts.iter() {
            let is_affine = sizes.is_pure(exprs, part) && sizes.forms.truth(exprs, part, true).exact;
            if is_affine && (!only_leading || rest.is_empty()) { affine.push(part) } else { rest.push(part) }
        }
        let Some(condition) = exprs.fold(BinaryOp::And, affine) else { return };
        let cover = sizes.forms.truth(exprs, condition, true);
        if cover.exact && nest.has_floors_for(&cover.set) && nest.restrict(&cover.set) {
            self.push_guard(nest, condition, Some(cover.set));
            *parts = rest;
        }
    }

    fn push_guard(&mut self, nest: &mut Nest, condition: ExprId, set: Option<Set>) {
        nest.guards.push(Guard { id: GuardId::new(self.guards), depth: nest.intervals.len(), condition, set });
        self.guards += 1;
    }

    /// An expression that keeps the value that `value` has now: itself if it is pure, or else a new scalar.
    fn hold(&mut self, statement: &Statement, nest: &Nest, name: &str, value: ExprId) -> ExprId {
        if self.sizes.is_pure(&self.program.exprs, value) {
            return value;
        }
        let target = self.scalar(statement, nest, name, self.program.exprs.ty(value));
        self.emit(statement, nest, Action::Assign { target, update: None, value });
        target
    }

    /// A new scalar, as its element at the indices of `nest`.
    fn scalar(&mut self, statement: &Statement, nest: &Nest, name: &str, ty: Type) -> ExprId {
        let name = self.fresh_name(name);
        let Program { exprs, arrays, .. } = &mut self.program;
        let rank = nest.intervals.len();
        let indices: Vec<_> = (0..rank).map(|depth| exprs.var(Symbol::index(depth), Type::I64)).collect();
        let target = exprs.load(ArrayId::new(arrays.len()), indices, ty);
        let (axes, layout) = (vec![Axis::Auto; rank], Layout::row_major(rank));
        arrays.push(Array { name, ty, role: Role::Temp, axes, layout, span: statement.span });
        target
    }

    fn fresh_name(&mut self, stem: &str) -> String {
        let mut name = stem.to_owned();
        while self.names.contains_key(&name) {
            let uses = self.names.get_mut(stem).expect("the stem was tried first");
            *uses += 1;
            name = format!("{stem}_{uses}");
        }
        self.names.insert(name.clone(), 1);
        name
    }

    fn emit(&mut self, statement: &Statement, nest: &Nest, action: Action) {
        let Nest { intervals, ranges, foralls, guards, domain, .. } = self.seal(nest);
        let name = match &action {
            Action::Assign { target, .. } | Action::Take { target, .. } => match self.program.exprs[*target] {
                Node::Load(array, _) => &self.program[array].name,
                _ => unreachable!("a target is an element"),
            },
            Action::Test(_) => "while",
            Action::Push { stream, .. } => &self.program[*stream].name,
            Action::Opaque(call) => &call.name,
        };
        let mut equation = Equation {
            statement: statement.id,
            name: Some(name.into()),
            span: statement.span,
            origin: statement.origin.clone(),
            space: IterationSpace { intervals },
            foralls,
            domain,
            guards,
            action,
            accesses: Vec::new(),
            landmarks: Vec::new(),
        };
        let placed = statement.access_spans.iter().rev();
        let spans = placed.filter_map(|(element, span)| Some((*self.locals.get(element)?, *span))).collect();
        let Program { exprs, arrays, equations, .. } = &mut self.program;
        Collector { exprs, arrays, forms: &mut self.sizes.forms }.collect(&mut equation, &spans);
        equations.push(equation);
        if let Some(all) = &mut self.ranges {
            all.push(ranges);
        }
    }
}
