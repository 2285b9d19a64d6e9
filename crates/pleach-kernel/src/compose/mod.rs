//! One kernel inside another. A call is replaced by the callee's statements before anything is checked, so every later
//! stage sees one kernel and optimizes across the call.
//!
//! With `kernel slope(n: i64, in a: f32[-1..n], out b: f32[n]) { forall i in 0..n { b[i] = a[i] - a[i-1] } }`, the call
//! `slope(m + 1, u[t], w)` becomes `forall i in 0..i64(m + 1) { w[i] = u[t, i] - u[t, i-1] }`.

mod clear;
mod rename;

use crate::builder::{self, List};
use crate::diagnostic::{Result, counted, refuse};
use crate::limits::{MAX_BLOCK_DEPTH, block_too_deep};
use crate::source::{Axis, Call, Declaration, Expr, ExprKind, Let, Name, Source, Statement, StatementKind};
use crate::{Kernel, Role, Span};
use itertools::Itertools;
use rename::{Meaning, Renamer};
use rustc_hash::{FxHashMap, FxHashSet};

impl Kernel {
    /// This kernel with a call of `callee` after its last statement, as [`KernelBuilder::call`] makes it.
    ///
    /// [`KernelBuilder::call`]: crate::KernelBuilder::call
    pub fn then(&self, callee: &Self, arguments: impl List<builder::Expr>) -> Result<Self> {
        let (mut source, call) = (self.source().clone(), builder::call_of(callee, arguments)?);
        source.body.push(Statement { kind: call, origin: None, span: Span::default() });
        Self::from_source(source)
    }
}

/// Replaces each call by the statements of its callee.
pub(crate) fn expand_calls(source: &mut Source) -> Result<()> {
    if !statements(&source.body).any(|statement| matches!(statement.kind, StatementKind::Call(_))) {
        return Ok(());
    }
    let declared = source.arguments.iter().map(|it| (it.name.to_string(), it.clone())).collect();
    let mut host = Host { declared, ..Host::default() };
    host.reserve(source);
    source.body = host.block(std::mem::take(&mut source.body), Place::default())?;
    source.body.splice(..0, host.hoisted);
    Ok(())
}

/// The statements of a block and of all blocks under it.
fn statements(block: &[Statement]) -> impl Iterator<Item = &Statement> {
    let mut stack: Vec<_> = block.iter().rev().collect();
    std::iter::from_fn(move || {
        let statement = stack.pop()?;
        match &statement.kind {
            StatementKind::If(choice) => stack.extend(choice.then.iter().chain(&choice.otherwise).rev()),
            StatementKind::For(nest) | StatementKind::Sweep(nest) | StatementKind::Forall(nest) => {
                stack.extend(nest.body.iter().rev())
            }
            StatementKind::While(repeat) => stack.extend(repeat.body.iter().rev()),
            StatementKind::Consume(consume) => stack.extend(consume.body.iter().rev()),
            _ => {}
        }
        Some(statement)
    })
}

/// The names that a statement declares, for its own block or for the rest of the block that it is in.
fn declared_by(kind: &StatementKind) -> Vec<&Name> {
    match kind {
        StatementKind::Temp(own) | StatementKind::Stream(own) => vec![&own.name],
        StatementKind::Def(def) => vec![&def.name],
        StatementKind::Let(binding) => vec![&binding.name],
        StatementKind::For(nest) | StatementKind::Sweep(nest) | StatementKind::Forall(nest) => {
            nest.ranges.iter().map(|range| &range.index).collect()
        }
        StatementKind::Consume(consume) => vec![&consume.element],
        _ => Vec::new(),
    }
}

/// What encloses a call.
#[derive(Clone, Copy, Default)]
struct Place {
    depth: usize,
    /// Whether it may run more than once.
    repeats: bool,
    /// Whether its runs interleave, as the points of a `forall` and the workers of a `consume` do.
    interleaves: bool,
}

/// The calling kernel.
#[derive(Default)]
struct Host {
    /// Its arguments, and its temps so far.
    declared: FxHashMap<String, Declaration>,
    /// Its other names in scope, and whether each is a `def`.
    locals: Vec<(String, bool)>,
    /// Every name that it or a callee declares, with the number to try next after that name.
    taken: FxHashMap<String, usize>,
    /// The temps, streams and assumptions of the callees, which belong at the top level.
    hoisted: Vec<Statement>,
}

impl Host {
    fn reserve(&mut self, source: &Source) {
        let names = statements(&source.body).flat_map(|statement| match &statement.kind {
            StatementKind::Def(def) => def.parameters.iter().chain([&def.name]).collect(),
            kind => declared_by(kind),
        });
        for name in names.chain(source.arguments.iter().map(|argument| &argument.name)) {
            self.taken.entry(name.to_string()).or_insert(2);
        }
    }

    /// A name like `wish` that nothing else has.
    fn fresh(&mut self, wish: &str, span: Span) -> Result<Name> {
        let mut name = wish.to_owned();
        while self.taken.contains_key(&name) {
            let number = self.taken.get_mut(wish).expect("the wish was tried first");
            name = format!("{wish}_{number}");
            *number += 1;
        }
        self.taken.insert(name.clone(), 2);
        Name::new(&name, span)
    }

    /// Whether the innermost local of this name is a `def`, if there is one.
    fn local(&self, name: &Name) -> Option<bool> {
        self.locals.iter().rfind(|local| local.0 == name.as_str()).map(|local| local.1)
    }

    fn declaration(&self, name: &Name) -> Option<&Declaration> {
        self.declared.get(name.as_str()).filter(|_| self.local(name).is_none())
    }

    fn scalar(&self, name: &Name) -> Option<&Declaration> {
        self.declaration(name).filter(|declaration| declaration.role.is_none())
    }

    /// The call of a built-in function, which no `def` of the host's may hide.
    fn builtin(&self, function: Name, arguments: Vec<Expr>) -> Result<Expr> {
        let span = function.span();
        if self.local(&function) == Some(true) {
            refuse!(span, "the `def` `{function}` hides a function that a called kernel needs", "rename the `def`");
        }
        Expr::call(function, arguments, span)
    }

    fn block(&mut self, block: Vec<Statement>, place: Place) -> Result<Vec<Statement>> {
        let (outer, mut expanded) = (self.locals.len(), Vec::new());
        for mut statement in block {
            let origin = statement.origin.clone();
            let outcome = match &statement.kind {
                StatementKind::Call(call) => self.call(call, &statement, place),
                _ => self.statement(&mut statement, place).map(|()| vec![statement]),
            };
            expanded.extend(outcome.map_err(|error| error.with_origin(origin.as_deref()))?);
        }
        self.locals.truncate(outer);
        Ok(expanded)
    }

    fn statement(&mut self, statement: &mut Statement, place: Place) -> Result<()> {
        if place.depth > MAX_BLOCK_DEPTH {
            return Err(block_too_deep(statement.span));
        }
        if let StatementKind::Temp(temp) = &statement.kind {
            self.declared.insert(temp.name.to_string(), Declaration { role: Some(Role::Temp), ..*temp.clone() });
            return Ok(());
        }
        let (outer, is_def) = (self.locals.len(), matches!(statement.kind, StatementKind::Def(_)));
        self.locals.extend(declared_by(&statement.kind).into_iter().map(|name| (name.to_string(), is_def)));
        let inner = Place { depth: place.depth + 1, ..place };
        let (looped, shared) = (Place { repeats: true, ..inner }, Place { repeats: true, interleaves: true, ..inner });
        let (blocks, inner) = match &mut statement.kind {
            StatementKind::If(choice) => (vec![&mut choice.then, &mut choice.otherwise], inner),
            StatementKind::For(nest) | StatementKind::Sweep(nest) => (vec![&mut nest.body], looped),
            StatementKind::While(repeat) => (vec![&mut repeat.body], looped),
            StatementKind::Forall(nest) => (vec![&mut nest.body], shared),
            StatementKind::Consume(consume) => (vec![&mut consume.body], shared),
            _ => return Ok(()),
        };
        for block in blocks {
            *block = self.block(std::mem::take(block), inner)?;
        }
        self.locals.truncate(outer);
        Ok(())
    }

    fn call(&mut self, call: &Call, at: &Statement, place: Place) -> Result<Vec<Statement>> {
        let (callee, span) = (call.kernel.source(), at.span);
        let name = &callee.name;
        if call.arguments.len() != callee.arguments.len() {
            let (wanted, given) = (counted(callee.arguments.len(), "argument", "arguments"), call.arguments.len());
            let names = callee.arguments.iter().map(|argument| &argument.name).join(", ");
            refuse!(span, "`{name}` takes {wanted} but is given {given}", "call it as `{name}({names})`");
        }
        expect_apart(call, span)?;
        self.reserve(callee);
        let (mut lets, mut meanings) = (Vec::new(), Vec::new());
        for (parameter, argument) in callee.arguments.iter().zip(&call.arguments) {
            let mut binder = Binder { host: self, callee: name, parameter, lets: &mut lets, span };
            let meaning = if parameter.role.is_some() { binder.array(argument) } else { binder.scalar(argument) };
            meanings.push((parameter.name.to_string(), meaning?));
        }
        let origin = at.origin.clone().unwrap_or_else(|| format!("kernel {name}"));
        let statement = |kind| Statement { kind, origin: Some(origin.clone()), span };
        let mentioned: FxHashSet<_> = call.arguments.iter().flat_map(names_in).map(Name::to_string).collect();
        let body = Renamer::new(self, &call.kernel, meanings, mentioned, &origin, span).body()?;
        let is_hoisted = |it: &Statement| {
            matches!(it.kind, StatementKind::Temp(_) | StatementKind::Stream(_) | StatementKind::Assume(_))
        };
        let (hoisted, body): (Vec<_>, Vec<_>) = body.into_iter().partition(is_hoisted);
        let mut expanded = lets.into_iter().map(StatementKind::Let).map(statement).collect_vec();
        for declaration in &hoisted {
            match &declaration.kind {
                StatementKind::Stream(_) if place.repeats => {
                    refuse!(span, "`{name}` has a stream, but is called in a loop", "move the loop into `{name}`")
                }
                StatementKind::Temp(_) if place.interleaves => refuse!(
                    span,
                    "`{name}` has a temp, which all its calls in a `forall` or a `consume` would share",
                    "call it in a `for`, which gets threads too"
                ),
                StatementKind::Temp(temp) if place.repeats => {
                    expanded.extend(clear::clearing(temp, &body, self, &statement)?)
                }
                _ => {}
            }
        }
        self.hoisted.extend(hoisted);
        expanded.extend(body);
        Ok(expanded)
    }
}

/// Refuses what the callee would refuse at entry: one array for two arguments, of which it writes one.
fn expect_apart(call: &Call, span: Span) -> Result<()> {
    let callee = call.kernel.source();
    let mut seen = FxHashMap::<String, &Declaration>::default();
    for (second, argument) in callee.arguments.iter().zip(&call.arguments).filter(|pair| pair.0.role.is_some()) {
        let Some(first) = seen.insert(argument.to_string(), second) else { continue };
        if first.role != Some(Role::In) || second.role != Some(Role::In) {
            let (name, first, second) = (&callee.name, &first.name, &second.name);
            refuse!(
                span,
                "`{name}` gets `{argument}` as both `{first}` and `{second}`, and writes it",
                "pass a temp for one of them"
            );
        }
    }
    Ok(())
}

/// An expression and all its parts.
fn parts(expr: &Expr) -> impl Iterator<Item = &ExprKind> {
    let mut stack = vec![expr];
    std::iter::from_fn(move || {
        let kind = stack.pop()?.kind();
        match kind {
            ExprKind::Element(_, operands) | ExprKind::Call(_, operands) => stack.extend(operands),
            ExprKind::Unary(_, operand) => stack.push(operand),
            ExprKind::Chain(first, rest) => stack.extend(rest.iter().map(|(_, operand)| operand).chain([first])),
            _ => {}
        }
        Some(kind)
    })
}

fn names_in(expr: &Expr) -> impl Iterator<Item = &Name> {
    parts(expr).filter_map(|kind| match kind {
        ExprKind::Name(name) | ExprKind::Element(name, _) | ExprKind::Call(name, _) => Some(name),
        _ => None,
    })
}

/// Finds what one argument of a callee stands for.
struct Binder<'a> {
    host: &'a mut Host,
    callee: &'a Name,
    parameter: &'a Declaration,
    /// The values that are computed once, before the callee's statements.
    lets: &'a mut Vec<Let>,
    span: Span,
}

impl Binder<'_> {
    /// Whether an expression reads no array and calls no `def`, and each of its names passes the test.
    fn is_made_of(&self, expr: &Expr, test: impl Fn(&Name) -> bool) -> bool {
        parts(expr).all(|kind| match kind {
            ExprKind::Name(name) => test(name),
            ExprKind::Element(..) => false,
            ExprKind::Call(function, _) => self.host.local(function) != Some(true),
            _ => true,
        })
    }

    fn named(&mut self, value: Expr) -> Result<Expr> {
        let name = self.host.fresh(&format!("{}_{}", self.callee, self.parameter.name), self.span)?;
        self.lets.push(Let { name: name.clone(), value });
        Ok(name.into())
    }

    fn scalar(&mut self, argument: &Expr) -> Result<Meaning> {
        let ty = self.parameter.ty.promoted();
        let type_of = |name: &Name| self.host.scalar(name).map(|scalar| scalar.ty.promoted());
        if matches!(argument.kind(), ExprKind::Name(name) if type_of(name) == Some(ty)) {
            return Ok(Meaning::Argument(argument.clone()));
        }
        let value = self.host.builtin(Name::new(ty.name(), self.span)?, vec![argument.clone()])?;
        match self.is_made_of(argument, |name| type_of(name).is_some()) {
            true => Ok(Meaning::Argument(value)),
            false => self.named(value).map(Meaning::Varying),
        }
    }

    fn array(&mut self, argument: &Expr) -> Result<Meaning> {
        let Self { callee, parameter: Declaration { name, ty, axes, .. }, span, .. } = *self;
        let (text, what) = (argument.brief(), format!("`{name}` of `{callee}`"));
        let (array, leading) = match argument.kind() {
            ExprKind::Name(array) => (self.host.declaration(array), &[][..]),
            ExprKind::Element(array, leading) => (self.host.declaration(array), &leading[..]),
            _ => (None, &[][..]),
        };
        let Some(array) = array.filter(|array| array.role.is_some()).cloned() else {
            refuse!(span, "`{text}` is no array, but {what} is one", "pass an argument or a temp, and declare it first")
        };
        if array.ty != *ty {
            let given = array.ty;
            refuse!(span, "`{text}` holds `{given}`, but {what} holds `{ty}`", "give both one type");
        }
        if array.axes.len() != leading.len() + axes.len() {
            let (given, wanted) = (counted(array.axes.len(), "axis", "axes"), axes.len());
            refuse!(
                span,
                "the array in `{text}` has {given}, but {what} has {wanted}",
                "subscript its leading axes, and leave the last {wanted}"
            );
        }
        let ring = |axis: &Axis| if let Axis::Ring(length) = axis { Some(length.to_string()) } else { None };
        if !array.axes[leading.len()..].iter().map(ring).eq(axes.iter().map(ring)) {
            refuse!(span, "`{text}` and {what} differ in a `ring` axis", "declare it alike in both");
        }
        let mut subscripts = Vec::new();
        for subscript in leading {
            let is_scalar = |name: &Name| self.host.scalar(name).is_some() || self.host.local(name).is_some();
            let is_steady = self.is_made_of(subscript, is_scalar);
            subscripts.push(if is_steady { subscript.clone() } else { self.named(subscript.clone())? });
        }
        Ok(Meaning::Named(array.name, subscripts))
    }
}
