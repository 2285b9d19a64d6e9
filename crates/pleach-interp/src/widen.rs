//! Widens the writers of `auto` temps by visiting every statement instance backward, before the kernel runs.
//!
//! The pass keeps the set of needed elements. A read adds its element, and a write that is sure to happen removes it.
//! A writer runs outside its `forall` wherever its element is needed, and then its own reads count too. In
//! `forall i in 0..n { t[i] = a[i]; b[i] = t[i+1] }` the second statement needs `t[1..n+1]`, so the first also runs at `n`.
//!
//! Array elements and float arguments are unknown here. So a mask lets both branches through and hides no earlier writer,
//! a subscript from data needs its whole axis, and a loop of unknown length is repeated until it needs nothing new.

use crate::evaluate::{Environment, Evaluator, Outcome, as_integer};
use crate::extent::Extent;
use crate::memory::{Coordinates, exhausted};
use crate::needs::{Need, Needs};
use crate::plan::{Indices, Plan, Point, Site, local};
use itertools::{Either, Itertools};
use pleach_expr::{ArrayId, Direction, ExprId, Node, Symbol, Value};
use pleach_kernel::{Axis, Diagnostic, Effect, Kernel, Opaque, Range, Statement, StatementKind};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

type Done = Result<(), Diagnostic>;

/// More than the tables take for one element or point, even while they double.
const ENTRY_BYTES: usize = 1024;

/// For `forall` indices, the values outside their ranges at which a writer may be needed.
type Candidates = FxHashMap<Symbol, BTreeSet<i64>>;

pub(crate) fn widen(kernel: &Kernel, scalars: &[Value], extents: &[Vec<Extent>]) -> Result<Plan, Diagnostic> {
    if !kernel.arrays.iter().any(|array| array.axes.contains(&Axis::Auto)) {
        return Ok(Plan::default());
    }
    let state = State {
        kernel,
        scalars,
        extents,
        locals: vec![(None, 0); kernel.locals.len()],
        point: Point::new(),
        outside: Vec::new(),
        masked: false,
        noting: false,
        needs: Needs::default(),
        plan: Plan::default(),
        room: 0,
    };
    let mut pass = Pass { kernel, evaluator: Evaluator::new(&kernel.exprs), state, path: Vec::new(), entered: 0 };
    pass.block(&kernel.body)?;
    Ok(pass.state.plan)
}

/// Something that stands between the top of the kernel and a statement.
#[derive(Clone, Copy)]
enum Step<'k> {
    Let(Symbol, ExprId),
    Branch(Site, ExprId, bool),
    Forall(&'k Range),
    For(Symbol),
    While(Site),
}

struct Pass<'k> {
    kernel: &'k Kernel,
    evaluator: Evaluator<'k>,
    state: State<'k>,
    path: Vec<Step<'k>>,
    /// How much of the path lies outside the innermost `for` or `while`, and so is at one point already.
    entered: usize,
}

struct State<'k> {
    kernel: &'k Kernel,
    scalars: &'k [Value],
    extents: &'k [Vec<Extent>],
    /// The value of each local, and how many indices enclose it.
    locals: Vec<(Option<Value>, usize)>,
    point: Point,
    /// The indices that are outside the ranges of their `forall`s.
    outside: Vec<Symbol>,
    /// Whether data decide if this point is reached.
    masked: bool,
    /// Whether the expression at hand will be evaluated when the kernel runs, so that what it reads is needed.
    noting: bool,
    needs: Needs,
    plan: Plan,
    /// How many entries the needs and the plan are known to have memory for.
    room: usize,
}

impl<'k> Pass<'k> {
    fn block(&mut self, block: &'k [Statement]) -> Done {
        self.path.extend(block.iter().filter_map(|statement| match statement.kind {
            StatementKind::Let { symbol, value } => Some(Step::Let(symbol, value)),
            _ => None,
        }));
        block.iter().rev().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &'k Statement) -> Done {
        let site = Site::from(statement);
        match &statement.kind {
            StatementKind::Let { value, .. } => {
                self.path.pop();
                self.each(None, &mut |this| this.run(site, &[*value]))
            }
            StatementKind::If { condition, then, otherwise } => {
                for (block, wanted) in [(otherwise, false), (then, true)] {
                    self.path.push(Step::Branch(site, *condition, wanted));
                    self.block(block)?;
                    self.path.pop();
                }
                self.each(None, &mut |this| this.run(site, &[*condition]))
            }
            StatementKind::Forall { ranges, body } => {
                self.path.extend(ranges.iter().map(Step::Forall));
                self.block(body)?;
                ranges.iter().rev().try_for_each(|range| {
                    self.path.pop();
                    self.each(None, &mut |this| this.run(Site::Local(range.index), &[range.lo, range.hi]))
                })
            }
            &StatementKind::Assign { target, update, value } => {
                self.each(Some(statement), &mut |this| this.assign(site, target, update.is_some(), value))
            }
            StatementKind::For { range, direction, body } => {
                self.each(Some(statement), &mut |this| this.for_loop(statement, range, *direction, body))
            }
            StatementKind::While { condition, body } => {
                self.each(Some(statement), &mut |this| this.while_loop(statement, *condition, body))
            }
            StatementKind::Opaque(opaque) => self.each(None, &mut |this| this.opaque(site, opaque)),
            StatementKind::Push { value, .. } => self.each(None, &mut |this| this.run(site, &[*value])),
            StatementKind::Consume { element, condition, body, .. } => self.each(None, &mut |this| {
                this.state.locals[local(*element)] = (None, this.state.point.len());
                this.while_loop(statement, *condition, body)
            }),
        }
    }

    fn assign(&mut self, site: Site, target: ExprId, is_update: bool, value: ExprId) -> Done {
        let Node::Load(array, subscripts) = &self.kernel.exprs[target] else { unreachable!("a target is an element") };
        let axes = subscripts.iter().zip(&self.kernel.arrays[array.index()].axes);
        let is_own = |&index: &Symbol| {
            axes.clone()
                .any(|(&subscript, axis)| *axis == Axis::Auto && self.kernel.exprs[subscript] == Node::Var(index))
        };
        // A neighbour may have widened an index that is none of this writer's.
        if self.state.is_widened(*array) && self.state.outside.iter().all(is_own) {
            let at: Point = subscripts.iter().map(|&subscript| self.integer(subscript)).try_collect()?;
            self.state.make_room(*array, &at)?;
            if self.state.write(*array, &at) && self.state.is_outside() {
                self.widen(site);
            }
        }
        self.run(site, if is_update { std::slice::from_ref(&target) } else { subscripts })?;
        self.run(site, &[value])
    }

    fn opaque(&mut self, site: Site, opaque: &Opaque) -> Done {
        for region in &opaque.regions {
            self.run(site, &region.ranges.iter().flat_map(|&(lo, hi)| [lo, hi]).collect_vec())?;
            if region.effect == Effect::Reads && self.state.is_widened(region.array) && !self.state.is_outside() {
                let mut axes = Vec::new();
                for &(lo, hi) in &region.ranges {
                    let bounds = self.integer(lo)?.zip(self.integer(hi)?);
                    axes.push(
                        bounds.map_or(Either::Left([None].into_iter()), |(lo, hi)| Either::Right((lo..hi).map(Some))),
                    );
                }
                axes.into_iter().multi_cartesian_product().try_for_each(|at| self.state.read(region.array, &at))?;
            }
        }
        Ok(())
    }

    fn for_loop(&mut self, statement: &Statement, range: &Range, direction: Direction, body: &'k [Statement]) -> Done {
        let trip = |this: &mut Self, index| this.at(range.index, index, |this| this.trip(Step::For(range.index), body));
        if let Some(own) = self.bounds(range)? {
            own.with(BTreeSet::new(), direction == Direction::Ascending).try_for_each(|i| trip(self, Some(i)))?;
        } else {
            self.repeat(statement, |this| trip(this, None))?;
        }
        self.run(statement.into(), &[range.lo, range.hi])
    }

    fn while_loop(&mut self, statement: &Statement, condition: ExprId, body: &'k [Statement]) -> Done {
        let site = Site::from(statement);
        self.run(site, &[condition])?;
        if self.known(condition)? == Some(Value::Bool(false)) {
            return Ok(());
        }
        self.repeat(statement, |this| {
            this.trip(Step::While(site), body)?;
            this.run(site, &[condition])
        })?;
        let exprs = &self.kernel.exprs;
        let tested = |array| exprs.any(condition, |node| matches!(node, Node::Load(other, _) if *other == array));
        for target in if self.state.is_outside() && self.runs(site) { targets(statement) } else { Vec::new() } {
            if let Node::Load(array, _) = exprs[target]
                && !self.state.is_widened(array)
                && tested(array)
            {
                let name = &self.kernel.arrays[array.index()].name;
                let message = format!("this loop is widened, but the writes to `{name}` that end it are not");
                return Err(Diagnostic::new(statement.span, message, format!("make `{name}` an `auto` temp")));
            }
        }
        Ok(())
    }

    /// One trip through the body of a `for` or `while`.
    fn trip(&mut self, step: Step<'k>, body: &'k [Statement]) -> Done {
        self.path.push(step);
        let entered = std::mem::replace(&mut self.entered, self.path.len());
        self.block(body)?;
        self.entered = entered;
        self.path.pop();
        Ok(())
    }

    /// Accounts for any number of trips of a loop, none included.
    fn repeat(&mut self, statement: &Statement, mut trip: impl FnMut(&mut Self) -> Done) -> Done {
        // A chain of writers reaches all its columns in one trip for each; more than that is a cycle that drifts.
        let mut widenings = 0..=targets(statement).len() + 8;
        loop {
            let columns = self.state.needs.column_count();
            self.state.needs.begin_trial();
            trip(self)?;
            let Some(array) = self.state.needs.end_trial() else { return Ok(()) };
            if self.state.needs.column_count() > columns && widenings.next().is_none() {
                let name = &self.kernel.arrays[array.index()].name;
                let message = format!("the widening of `{name}` grows with every trip of this loop");
                return Err(Diagnostic::new(statement.span, message, "give the temp explicit axes"));
            }
        }
    }

    fn runs(&self, site: Site) -> bool {
        !self.state.is_outside() || self.state.plan.widened.contains(&(site, self.state.point.clone()))
    }

    /// Notes what `exprs` need, if `site` runs at this point.
    fn run(&mut self, site: Site, exprs: &[ExprId]) -> Done {
        if self.runs(site) {
            self.state.noting = true;
            exprs.iter().try_for_each(|&expr| self.evaluator.evaluate(expr, &mut self.state).map(drop))?;
            self.state.noting = false;
        }
        Ok(())
    }

    /// Makes `site` run at this point, with the loops and conditions around it.
    fn widen(&mut self, site: Site) {
        let State { plan, point, .. } = &mut self.state;
        plan.widened.insert((site, point.clone()));
        let mut depth = 0;
        for step in &self.path {
            let around = Point::from(&point[..depth]);
            let site = match *step {
                Step::Let(..) => continue,
                Step::Branch(site, ..) | Step::While(site) => site,
                Step::For(index) => Site::Local(index),
                Step::Forall(range) => {
                    plan.extra.entry((range.index, around.clone())).or_default().extend(point[depth]);
                    Site::Local(range.index)
                }
            };
            plan.widened.insert((site, around));
            depth += usize::from(matches!(step, Step::For(_) | Step::Forall(_)));
        }
    }

    fn known(&mut self, expr: ExprId) -> Outcome {
        self.evaluator.evaluate(expr, &mut self.state)
    }

    fn integer(&mut self, expr: ExprId) -> Result<Option<i64>, Diagnostic> {
        Ok(self.known(expr)?.map(as_integer))
    }

    fn bounds(&mut self, range: &Range) -> Result<Option<Indices>, Diagnostic> {
        let bounds = self.integer(range.lo)?.zip(self.integer(range.hi)?);
        if bounds.is_none() {
            self.state.plan.unknown.insert((range.index, self.state.point.clone()));
        }
        Ok(bounds.map(|(lo, hi)| Indices { lo, hi, step: range.step }))
    }

    fn at(&mut self, index: Symbol, value: Option<i64>, act: impl FnOnce(&mut Self) -> Done) -> Done {
        self.state.locals[local(index)] = (value.map(Value::Int), self.state.point.len());
        self.state.point.push(value);
        act(self)?;
        self.state.point.pop();
        Ok(())
    }

    /// Acts, in descending order, at each point of the path where something may run: the `forall`s' own, those widened
    /// already, and those where the writers in `writers` may be needed.
    fn each(&mut self, writers: Option<&Statement>, act: &mut dyn FnMut(&mut Self) -> Done) -> Done {
        let mut candidates = Candidates::default();
        for target in writers.map(targets).unwrap_or_default() {
            let Node::Load(array, subscripts) = &self.kernel.exprs[target] else { continue };
            let along_auto =
                subscripts.iter().zip(&self.kernel.arrays[array.index()].axes).filter(|s| *s.1 == Axis::Auto);
            for (k, (&subscript, _)) in along_auto.enumerate() {
                if let Node::Var(index) = self.kernel.exprs[subscript]
                    && self.path[self.entered..].iter().any(|step| matches!(step, Step::Forall(r) if r.index == index))
                {
                    candidates
                        .entry(index)
                        .or_default()
                        .extend(self.state.needs.columns(*array).map(|column| column[k]));
                }
            }
        }
        self.visit(self.entered, &candidates, act)
    }

    fn visit(&mut self, from: usize, candidates: &Candidates, act: &mut dyn FnMut(&mut Self) -> Done) -> Done {
        let masked = self.state.masked;
        'point: {
            for k in from..self.path.len() {
                match self.path[k] {
                    Step::Let(symbol, value) => {
                        let value = if self.kernel.exprs.ty(value).is_float() { None } else { self.known(value)? };
                        self.state.locals[local(symbol)] = (value, self.state.point.len());
                    }
                    Step::Branch(_, condition, wanted) => match self.known(condition)? {
                        Some(value) if value != Value::Bool(wanted) => break 'point,
                        value => self.state.masked |= value.is_none(),
                    },
                    Step::Forall(range) => {
                        self.spread(range, candidates, &mut |this| this.visit(k + 1, candidates, act))?;
                        break 'point;
                    }
                    Step::For(_) | Step::While(_) => unreachable!("a loop is entered before its body is visited"),
                }
            }
            act(self)?;
        }
        self.state.masked = masked;
        Ok(())
    }

    /// Acts at each value of a `forall` index, from the highest down.
    fn spread(&mut self, range: &Range, candidates: &Candidates, act: &mut dyn FnMut(&mut Self) -> Done) -> Done {
        let (bounds, outside) = (self.bounds(range)?, self.state.outside.len());
        let widened = self.state.plan.extra.get(&(range.index, self.state.point.clone()));
        let extra = widened.into_iter().chain(candidates.get(&range.index)).flatten().copied().collect();
        let own = bounds.unwrap_or(Indices::NONE);
        for value in own.with(extra, true) {
            self.state.outside.extend((!own.contains(value)).then_some(range.index));
            self.at(range.index, Some(value), &mut *act)?;
            self.state.outside.truncate(outside);
        }
        if bounds.is_none() {
            self.state.masked = true;
            self.at(range.index, None, act)?;
        }
        Ok(())
    }
}

/// The target of every assignment in a statement.
fn targets(statement: &Statement) -> Vec<ExprId> {
    match &statement.kind {
        StatementKind::Assign { target, .. } => vec![*target],
        StatementKind::Let { .. } | StatementKind::Opaque(_) | StatementKind::Push { .. } => Vec::new(),
        StatementKind::If { then, otherwise, .. } => then.iter().chain(otherwise).flat_map(targets).collect(),
        StatementKind::For { body, .. }
        | StatementKind::Forall { body, .. }
        | StatementKind::While { body, .. }
        | StatementKind::Consume { body, .. } => body.iter().flat_map(targets).collect(),
    }
}

impl State<'_> {
    fn is_outside(&self) -> bool {
        !self.outside.is_empty()
    }

    fn is_widened(&self, array: ArrayId) -> bool {
        self.extents[array.index()].contains(&Extent::Auto)
    }

    /// The elements that these subscripts may name, unless one along an `auto` axis is unknown.
    fn elements(&self, array: ArrayId, subscripts: &[Option<i64>]) -> Option<Vec<Need>> {
        let (mut column, mut choices) = (Coordinates::new(), vec![Coordinates::new()]);
        for (&extent, &subscript) in self.extents[array.index()].iter().zip(subscripts) {
            match (extent, subscript) {
                (Extent::Auto, _) => column.push(subscript?),
                (_, Some(index)) => {
                    choices.retain_mut(|slots| extent.slot(index).map(|slot| slots.push(slot)).is_some())
                }
                (_, None) => {
                    let pairs = choices.iter().cartesian_product(0..extent.len() as i64);
                    choices = pairs.map(|(slots, slot)| slots.iter().copied().chain([slot]).collect()).collect();
                }
            }
        }
        Some(choices.into_iter().map(|slots| Need { array, column: column.clone(), slots }).collect())
    }

    /// Makes sure of the memory for one more access. The tables are many small allocations, whose failure would abort the
    /// process, so a block of their size is tried first.
    fn make_room(&mut self, array: ArrayId, subscripts: &[Option<i64>]) -> Done {
        let unknown = self.extents[array.index()].iter().zip(subscripts).filter(|axis| axis.1.is_none());
        let more = unknown.map(|axis| axis.0.len()).fold(1, usize::saturating_mul);
        let entries = more.saturating_add(self.needs.entries() + self.plan.widened.len());
        if entries > self.room {
            self.room = entries.saturating_add(entries / 4 + 1024);
            let (mut block, array) = (Vec::<[u8; ENTRY_BYTES]>::new(), &self.kernel.arrays[array.index()]);
            let what = || format!("the interpreter to widen `{}`", array.name);
            std::hint::black_box(&mut block)
                .try_reserve_exact(self.room)
                .map_err(|_| exhausted(array.span, &what()))?;
        }
        Ok(())
    }

    fn read(&mut self, array: ArrayId, subscripts: &[Option<i64>]) -> Done {
        self.make_room(array, subscripts)?;
        let needs = self.elements(array, subscripts).ok_or_else(|| {
            let array = &self.kernel.arrays[array.index()];
            let message = format!("data decide which indices of an `auto` axis of `{}` are read", array.name);
            Diagnostic::new(array.span, message, "give that axis explicit bounds")
        })?;
        for need in needs {
            self.needs.set(need, true);
        }
        Ok(())
    }

    /// Notes a write, and returns whether a later read may see it.
    fn write(&mut self, array: ArrayId, subscripts: &[Option<i64>]) -> bool {
        let mut elements = self.elements(array, subscripts).unwrap_or_default().into_iter();
        if self.masked || subscripts.contains(&None) {
            elements.any(|need| self.needs.contains(&need))
        } else {
            elements.any(|need| self.needs.set(need, false))
        }
    }
}

impl Environment for State<'_> {
    fn variable(&mut self, symbol: Symbol) -> Option<Value> {
        if let Symbol::Param(k) = symbol {
            return Some(self.scalars[k as usize]).filter(|value| matches!(value, Value::Int(_)));
        }
        let (value, depth) = self.locals[local(symbol)];
        if self.noting && self.is_outside() {
            self.plan.widened.insert((Site::Local(symbol), self.point[..depth].into()));
        }
        value
    }

    fn element(&mut self, _: ExprId, array: ArrayId, subscripts: &[Option<i64>]) -> Outcome {
        if self.noting && self.is_widened(array) {
            self.read(array, subscripts)?;
        }
        Ok(None)
    }

    fn division_by_zero(&self) -> Outcome {
        Ok(None)
    }
}
