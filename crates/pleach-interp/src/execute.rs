//! Runs statements in order.
//!
//! Each statement runs over a domain, which is a list of [`Step`]s: outside any `forall` it has one point. A `let`, a
//! condition or a pair of bounds is evaluated over the whole domain, and its values become one more step, which later
//! statements replay in the same order. A `for`, `while` or `consume` starts afresh from one point, once for each point.

use crate::arguments::Arguments;
use crate::count::Meter;
use crate::evaluate::{Environment, Evaluator, Outcome, as_integer};
use crate::memory::{Coordinates, Memory, exhausted};
use crate::plan::{Indices, Plan, Point, Site, local};
use crate::widen::widen;
use pleach_expr::{ArrayId, BinaryOp, Direction, ExprId, Node, Symbol, Value};
use pleach_kernel::{Diagnostic, Kernel, Opaque, Range, Statement, StatementKind};
use std::collections::BTreeSet;

/// Does the work of an opaque statement, given the indices of the loops around it, outermost first.
pub type Handler<'h> = dyn FnMut(&Opaque, &[i64], &mut Memory<'_>) -> Result<(), Diagnostic> + 'h;

type Done = Result<(), Diagnostic>;

/// Runs a kernel that has no opaque statements, and leaves its results in `arguments`.
///
/// # Errors
/// Those of [`Arguments::bind`]; while running, an access out of bounds, a division by zero or a lack of memory.
pub fn interpret(kernel: &Kernel, arguments: &mut Arguments) -> Result<(), Diagnostic> {
    interpret_with(kernel, arguments, &mut refuse_opaque)
}

pub(crate) fn refuse_opaque(opaque: &Opaque, _: &[i64], _: &mut Memory<'_>) -> Done {
    let message = format!("the interpreter cannot see into the opaque statement `{}`", opaque.name);
    Err(Diagnostic::new(Default::default(), message, "pass a handler for it to `interpret_with`"))
}

/// Like [`interpret`], calling `handler` for each instance of an opaque statement.
///
/// # Errors
/// Those of [`interpret`] and of the handler.
pub fn interpret_with(kernel: &Kernel, arguments: &mut Arguments, handler: &mut Handler<'_>) -> Result<(), Diagnostic> {
    run(kernel, arguments, handler, None)
}

pub(crate) fn run(
    kernel: &Kernel,
    arguments: &mut Arguments,
    handler: &mut Handler<'_>,
    meter: Option<&mut Meter<'_>>,
) -> Done {
    let call = arguments.bind(kernel)?;
    let scalars = call.scalars.clone();
    let memory = Memory::new(kernel, call)?;
    let plan = widen(kernel, &scalars, &memory.extents)?;
    let state = State { scalars, locals: vec![Value::Int(0); kernel.locals.len()], memory };
    let evaluator = Evaluator::new(&kernel.exprs);
    let (point, indices) = (Point::new(), Vec::new());
    Interpreter { kernel, plan, evaluator, state, handler, meter, point, indices, outside: false }
        .block(&kernel.body, &mut Vec::new())
}

struct State<'a> {
    scalars: Vec<Value>,
    locals: Vec<Value>,
    memory: Memory<'a>,
}

/// One part of a domain. Each has an entry for every point of the steps before it: `None` at a widened point that did
/// not need it.
enum Step {
    Let(Symbol, Vec<Option<Value>>),
    /// The points whose condition has this value.
    Branch(bool, Vec<Option<Value>>),
    Index(Symbol, Vec<Option<Indices>>),
}

struct Interpreter<'a, 'h, 'm> {
    kernel: &'a Kernel,
    plan: Plan,
    evaluator: Evaluator<'a>,
    state: State<'a>,
    handler: &'a mut Handler<'h>,
    meter: Option<&'a mut Meter<'m>>,
    /// The enclosing indices as the plan knows them.
    point: Point,
    indices: Vec<i64>,
    /// Whether some index is outside the range of its `forall`.
    outside: bool,
}

impl Interpreter<'_, '_, '_> {
    fn block(&mut self, block: &[Statement], domain: &mut Vec<Step>) -> Done {
        let outer = domain.len();
        for statement in block {
            self.statement(statement, domain).map_err(|mut error| {
                if error.span.is_empty() {
                    error.span = statement.span;
                }
                error.with_origin(statement.origin.as_deref())
            })?;
        }
        domain.truncate(outer);
        Ok(())
    }

    fn statement(&mut self, statement: &Statement, domain: &mut Vec<Step>) -> Done {
        let (outer, site) = (domain.len(), Site::from(statement));
        match &statement.kind {
            &StatementKind::Let { symbol, value } => {
                let values = self.collect(site, domain, |this| this.control(statement, value))?;
                domain.push(Step::Let(symbol, values));
            }
            StatementKind::If { condition, then, otherwise } => {
                let values = self.collect(site, domain, |this| this.control(statement, *condition))?;
                domain.push(Step::Branch(true, values));
                self.block(then, domain)?;
                if let Step::Branch(wanted, _) = &mut domain[outer] {
                    *wanted = false;
                }
                self.block(otherwise, domain)?;
                domain.truncate(outer);
            }
            StatementKind::Forall { ranges, body } => {
                for range in ranges {
                    let bounds =
                        self.collect(Site::Local(range.index), domain, |this| this.bounds(statement, range))?;
                    domain.push(Step::Index(range.index, bounds));
                }
                self.block(body, domain)?;
                domain.truncate(outer);
            }
            &StatementKind::Assign { target, update, value } => {
                self.each(site, domain, |this| this.assign(statement, target, update, value))?;
            }
            StatementKind::For { range, direction, body } => self.each(site, domain, |this| {
                let (indices, descending) = (this.bounds(statement, range)?, *direction == Direction::Descending);
                this.iterate(range.index, indices, descending, &mut |this| this.block(body, &mut Vec::new()))
            })?,
            StatementKind::While { condition, body } => self.each(site, domain, |this| {
                while this.control(statement, *condition)? == Value::Bool(true) {
                    this.block(body, &mut Vec::new())?;
                }
                Ok(())
            })?,
            StatementKind::Opaque(opaque) => {
                self.each(site, domain, |this| (this.handler)(opaque, &this.indices, &mut this.state.memory))?;
            }
            &StatementKind::Push { stream, value } => self.each(site, domain, |this| {
                let element = this.value(statement, value)?;
                if let Some(meter) = &mut this.meter {
                    let running = &mut Running { kernel: this.kernel, state: &this.state, statement };
                    meter.push(stream, value, running, &this.state.memory)?;
                }
                this.state.memory.push(stream, element)
            })?,
            // Any order is right. The newest element first needs the least memory for a recursion.
            StatementKind::Consume { from, element, condition, body } => self.each(site, domain, |this| {
                while !this.state.memory.stream(from.stream).is_empty()
                    && this.control(statement, *condition)? == Value::Bool(true)
                    && let Some(value) = this.state.memory.stream(from.stream).pop()
                {
                    this.state.locals[local(*element)] = value;
                    this.meter.iter_mut().for_each(|meter| meter.moved(from.stream));
                    this.block(body, &mut Vec::new())?;
                }
                Ok(())
            })?,
        }
        Ok(())
    }

    fn assign(&mut self, statement: &Statement, target: ExprId, update: Option<BinaryOp>, value: ExprId) -> Done {
        let exprs = &self.kernel.exprs;
        let Node::Load(array, subscripts) = &exprs[target] else { unreachable!("a target is an element") };
        if let Some(meter) = &mut self.meter {
            let running = &mut Running { kernel: self.kernel, state: &self.state, statement };
            meter.assignment((target, update.is_some(), value), running, &self.state.memory)?;
        }
        let mut new = self.value(statement, value)?;
        if let Some(op) = update {
            let old = self.value(statement, target)?.cast(exprs.ty(value));
            new = old.binary(op, new).expect("no update is an integer division");
        }
        let at = subscripts.iter().map(|&subscript| self.value(statement, subscript).map(as_integer));
        let at: Coordinates = at.collect::<Result<_, _>>()?;
        self.state.memory.write(*array, &at, new).map_err(|error| at_access(error, statement, target))
    }

    /// The value of a `let`, a condition or a bound.
    fn control(&mut self, statement: &Statement, expr: ExprId) -> Result<Value, Diagnostic> {
        if let Some(meter) = &mut self.meter {
            let running = &mut Running { kernel: self.kernel, state: &self.state, statement };
            meter.control(expr, running, &self.state.memory)?;
        }
        self.value(statement, expr)
    }

    fn value(&mut self, statement: &Statement, expr: ExprId) -> Result<Value, Diagnostic> {
        let mut environment = Running { kernel: self.kernel, state: &self.state, statement };
        Ok(self.evaluator.evaluate(expr, &mut environment)?.expect("a running kernel knows every value"))
    }

    fn bounds(&mut self, statement: &Statement, range: &Range) -> Result<Indices, Diagnostic> {
        let (lo, hi) = (self.control(statement, range.lo)?, self.control(statement, range.hi)?);
        Ok(Indices { lo: as_integer(lo), hi: as_integer(hi), step: range.step })
    }

    fn runs(&self, site: Site) -> bool {
        !self.outside || self.plan.widened.contains(&(site, self.point.clone()))
    }

    /// Acts at each point of `domain` where `site` runs.
    fn each(&mut self, site: Site, domain: &[Step], mut act: impl FnMut(&mut Self) -> Done) -> Done {
        self.visit(domain, &mut vec![0; domain.len()], &mut |this| if this.runs(site) { act(this) } else { Ok(()) })
    }

    /// An entry for each point of `domain`, computed where `site` runs.
    fn collect<T>(
        &mut self,
        site: Site,
        domain: &[Step],
        mut compute: impl FnMut(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<Vec<Option<T>>, Diagnostic> {
        let mut entries = Vec::new();
        self.visit(domain, &mut vec![0; domain.len()], &mut |this| {
            entries
                .try_reserve(1)
                .map_err(|_| exhausted(Default::default(), "a value at each point of the `forall`"))?;
            entries.push(this.runs(site).then(|| compute(this)).transpose()?);
            Ok(())
        })?;
        Ok(entries)
    }

    /// Acts at each point of `steps` in ascending order. `used` counts the entries taken from each step.
    fn visit(&mut self, steps: &[Step], used: &mut [usize], act: &mut dyn FnMut(&mut Self) -> Done) -> Done {
        for (k, step) in steps.iter().enumerate() {
            let entry = used[k];
            used[k] += 1;
            match step {
                Step::Let(symbol, values) => {
                    if let Some(value) = values[entry] {
                        self.state.locals[local(*symbol)] = value;
                    }
                }
                Step::Branch(wanted, values) if values[entry] == Some(Value::Bool(*wanted)) => {}
                Step::Branch(..) => return Ok(()),
                Step::Index(index, bounds) => {
                    let mut rest = |this: &mut Self| this.visit(&steps[k + 1..], &mut used[k + 1..], act);
                    return self.iterate(*index, bounds[entry].unwrap_or(Indices::NONE), false, &mut rest);
                }
            }
        }
        act(self)
    }

    /// Acts at each of the `own` values of `index`, and at those that widening adds.
    fn iterate(
        &mut self,
        index: Symbol,
        own: Indices,
        descending: bool,
        act: &mut dyn FnMut(&mut Self) -> Done,
    ) -> Done {
        let key = (index, self.point.clone());
        let extra = self.plan.extra.get(&key).map_or_else(BTreeSet::new, Clone::clone);
        let (unknown, outside) = (self.plan.unknown.contains(&key), self.outside);
        for value in own.with(extra, descending) {
            self.state.locals[local(index)] = Value::Int(value);
            self.outside = outside || !own.contains(value);
            self.point.push((!(unknown && own.contains(value))).then_some(value));
            self.indices.push(value);
            act(self)?;
            self.indices.pop();
            self.point.pop();
        }
        self.outside = outside;
        Ok(())
    }
}

/// What the expressions of one statement see.
struct Running<'r, 'a> {
    kernel: &'r Kernel,
    state: &'r State<'a>,
    statement: &'r Statement,
}

impl Environment for Running<'_, '_> {
    fn variable(&mut self, symbol: Symbol) -> Option<Value> {
        Some(if let Symbol::Param(k) = symbol {
            self.state.scalars[k as usize]
        } else {
            self.state.locals[local(symbol)]
        })
    }

    fn element(&mut self, access: ExprId, array: ArrayId, subscripts: &[Option<i64>]) -> Outcome {
        let at: Coordinates = subscripts.iter().flatten().copied().collect();
        self.state.memory.read(array, &at).map(Some).map_err(|error| at_access(error, self.statement, access))
    }

    fn division_by_zero(&self) -> Outcome {
        let place = match self.statement.kind {
            StatementKind::Assign { target, .. } if let Node::Load(array, _) = self.kernel.exprs[target] => {
                format!(" in the assignment to `{}`", self.kernel.arrays[array.index()].name)
            }
            _ => String::new(),
        };
        let remedy = "test the divisor with `if` or `select` first";
        Err(Diagnostic::new(self.statement.span, format!("integer division by zero{place}"), remedy))
    }
}

/// Moves `error` to the place of an access.
fn at_access(error: Diagnostic, statement: &Statement, access: ExprId) -> Diagnostic {
    let place = statement.access_spans.iter().find(|(id, _)| *id == access);
    Diagnostic { span: place.map_or(statement.span, |&(_, span)| span), ..error }
}
