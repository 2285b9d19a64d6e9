//! A callee's statements in the caller's names.
//!
//! What the callee declares at its top level outlives the call, and gets a new name: `flux` of `advect` becomes
//! `advect_flux`. An inner name stays unless it would hide one that the statements need.

use super::{Host, parts};
use crate::diagnostic::{Result, refuse};
use crate::limits::{MAX_EXPANDED_DEPTH, MAX_EXPANSION};
use crate::source::{Axis, Def, Expr, ExprKind, Loop, Name, Opaque, Slice, Statement, StatementKind};
use crate::{Kernel, Span};
use pleach_expr::Direction;
use rustc_hash::FxHashSet;
use std::rc::Rc;

/// What a name of the callee's stands for.
#[derive(Clone)]
pub(super) enum Meaning {
    /// An expression of the caller's scalar arguments, or the argument of a `def` that is being written out.
    Argument(Expr),
    /// The name of a scalar that may differ from call to call.
    Varying(Expr),
    /// A name, with the leading subscripts if it is a part of an array.
    Named(Name, Vec<Expr>),
    /// A `def`: its new name, what it was, and how much of the scope it sees.
    Def(Name, Rc<Def>, usize),
}

pub(super) struct Renamer<'a> {
    host: &'a mut Host,
    callee: &'a Kernel,
    /// The names in scope, innermost last.
    scope: Vec<(String, Meaning)>,
    /// The caller's names that the arguments use.
    mentioned: FxHashSet<String>,
    /// The direction of each index of the `for`s and `sweep`s to come. A sweep keeps the one that it has alone.
    directions: std::vec::IntoIter<Direction>,
    /// Whether the statement at hand goes to the caller's top level.
    hoisting: bool,
    /// The depth of the expression at hand, and the operations that `def`s have been written out to.
    depth: usize,
    written_out: usize,
    origin: &'a str,
    /// The call's place. The callee's own spans belong to another text.
    span: Span,
}

fn directions(block: &[crate::Statement], found: &mut Vec<Direction>) {
    use crate::StatementKind::{Consume, For, Forall, If, While};
    for statement in block {
        match &statement.kind {
            For { direction, body, .. } => {
                found.push(*direction);
                directions(body, found)
            }
            Forall { body, .. } | While { body, .. } | Consume { body, .. } => directions(body, found),
            If { then, otherwise, .. } => [then, otherwise].into_iter().for_each(|block| directions(block, found)),
            _ => {}
        }
    }
}

impl<'a> Renamer<'a> {
    pub fn new(
        host: &'a mut Host,
        callee: &'a Kernel,
        scope: Vec<(String, Meaning)>,
        mentioned: FxHashSet<String>,
        origin: &'a str,
        span: Span,
    ) -> Self {
        let mut found = Vec::new();
        directions(&callee.body, &mut found);
        let directions = found.into_iter();
        Self { host, callee, scope, mentioned, directions, hoisting: false, depth: 0, written_out: 0, origin, span }
    }

    /// All the callee's statements.
    pub fn body(mut self) -> Result<Vec<Statement>> {
        let mut body = self.callee.source().body.clone();
        body.iter_mut().try_for_each(|statement| self.statement(statement, true))?;
        Ok(body)
    }

    fn meaning(&self, name: &Name) -> Option<&Meaning> {
        self.scope.iter().rfind(|entry| entry.0 == name.as_str()).map(|entry| &entry.1)
    }

    /// Gives a declaration its new name, and returns the old one.
    fn rename(&mut self, name: &mut Name, is_top: bool) -> Result<String> {
        let old = name.to_string();
        *name = match self.mentioned.contains(&old) || self.meaning(name).is_some() {
            _ if is_top => self.host.fresh(&format!("{}_{old}", self.callee.name), self.span),
            true => self.host.fresh(&old, self.span),
            false => Name::new(&old, self.span),
        }?;
        Ok(old)
    }

    fn declare(&mut self, name: &mut Name, is_top: bool) -> Result<()> {
        let old = self.rename(name, is_top)?;
        self.scope.push((old, Meaning::Named(name.clone(), Vec::new())));
        Ok(())
    }

    /// Renames the use of an array or a stream, and gives its leading subscripts.
    fn array(&self, name: &mut Name) -> Result<Vec<Expr>> {
        // In a `def` that is never called, a scalar may stand here.
        let Some(Meaning::Named(new, leading)) = self.meaning(name) else {
            refuse!(self.span, "`{name}` is subscripted, but is not an array", "correct the called kernel")
        };
        *name = Name::new(new.as_str(), self.span)?;
        Ok(leading.clone())
    }

    fn block(&mut self, block: &mut [Statement]) -> Result<()> {
        let outer = self.scope.len();
        block.iter_mut().try_for_each(|statement| self.statement(statement, false))?;
        self.scope.truncate(outer);
        Ok(())
    }

    fn statement(&mut self, statement: &mut Statement, is_top: bool) -> Result<()> {
        statement.span = self.span;
        let origin = statement.origin.get_or_insert_with(|| self.origin.to_owned());
        self.hoisting = matches!(statement.kind, StatementKind::Temp(_) | StatementKind::Assume(_));
        self.kind(&mut statement.kind, is_top).map_err(|error| error.with_origin(Some(origin)))
    }

    fn kind(&mut self, kind: &mut StatementKind, is_top: bool) -> Result<()> {
        let outer = self.scope.len();
        match kind {
            StatementKind::Temp(own) | StatementKind::Stream(own) => {
                own.axes.iter_mut().try_for_each(|axis| match axis {
                    Axis::Length(length) | Axis::Ring(length) => self.update([length]),
                    Axis::Range(lo, hi) => self.update([lo, hi]),
                    Axis::Auto => Ok(()),
                })?;
                return self.declare(&mut own.name, is_top);
            }
            StatementKind::Let(binding) => {
                self.update([&mut binding.value])?;
                return self.declare(&mut binding.name, is_top);
            }
            StatementKind::Def(def) => {
                let written = Rc::new(def.clone());
                def.parameters.iter_mut().try_for_each(|parameter| self.declare(parameter, false))?;
                self.update([&mut def.value])?;
                self.scope.truncate(outer);
                // Under its own name it could hide a function that an argument calls.
                let old = self.rename(&mut def.name, true)?;
                self.scope.push((old, Meaning::Def(def.name.clone(), written, outer)));
                return Ok(());
            }
            StatementKind::Assume(condition) => self.update([condition])?,
            StatementKind::Assign(assign) => self.update([&mut assign.target, &mut assign.value])?,
            StatementKind::If(choice) => {
                self.update([&mut choice.condition])?;
                self.block(&mut choice.then)?;
                self.block(&mut choice.otherwise)?
            }
            StatementKind::For(nest) | StatementKind::Sweep(nest) => {
                let directions = nest.ranges.iter_mut().zip(&mut self.directions);
                directions.for_each(|(range, direction)| range.reverse = direction == Direction::Descending);
                self.nest(nest)?;
                let (ranges, body) = (std::mem::take(&mut nest.ranges), std::mem::take(&mut nest.body));
                *kind = StatementKind::For(Loop { ranges, body })
            }
            StatementKind::Forall(nest) => self.nest(nest)?,
            StatementKind::While(repeat) => {
                self.update([&mut repeat.condition])?;
                self.block(&mut repeat.body)?
            }
            StatementKind::Opaque(opaque) | StatementKind::Sync(opaque) => self.opaque(opaque)?,
            StatementKind::Push(push) => {
                self.array(&mut push.stream)?;
                self.update([&mut push.value])?
            }
            StatementKind::Consume(consume) => {
                self.array(&mut consume.stream)?;
                self.update([&mut consume.workers, &mut consume.chunk, &mut consume.until].into_iter().flatten())?;
                self.declare(&mut consume.element, false)?;
                self.block(&mut consume.body)?
            }
            StatementKind::Call(_) => unreachable!("a checked kernel has no calls"),
        }
        self.scope.truncate(outer);
        Ok(())
    }

    fn nest(&mut self, nest: &mut Loop) -> Result<()> {
        for range in &mut nest.ranges {
            self.update([&mut range.lo, &mut range.hi].into_iter().chain(&mut range.step))?;
            self.declare(&mut range.index, false)?;
        }
        self.block(&mut nest.body)
    }

    fn opaque(&mut self, opaque: &mut Opaque) -> Result<()> {
        opaque.name = Name::new(opaque.name.as_str(), self.span)?;
        for region in &mut opaque.regions {
            region.at.iter_mut().try_for_each(|slice| match slice {
                Slice::Index(index) => self.update([index]),
                Slice::Range(lo, hi) => self.update([lo, hi]),
            })?;
            region.at.splice(..0, self.array(&mut region.array)?.into_iter().map(Slice::Index));
            region.span = self.span;
        }
        Ok(())
    }

    fn update<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Result<()> {
        exprs.into_iter().try_for_each(|expr| self.expr(expr).map(|new| *expr = new))
    }

    fn exprs(&mut self, exprs: &[Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn expr(&mut self, expr: &Expr) -> Result<Expr> {
        let span = self.span;
        self.depth += 1;
        let new = match expr.kind() {
            ExprKind::Int(_) | ExprKind::Real(_) => Ok(expr.clone().at(span)),
            ExprKind::Name(name) => self.value(name),
            ExprKind::Element(array, subscripts) => self.exprs(subscripts).and_then(|new| self.element(array, new)),
            ExprKind::Call(function, arguments) => self.call(function, arguments),
            ExprKind::Unary(op, operand) => Expr::unary(*op, self.expr(operand)?, span),
            ExprKind::Chain(first, rest) => {
                rest.iter().try_fold(self.expr(first)?, |left, (op, right)| left.binary(*op, self.expr(right)?))
            }
        };
        self.depth -= 1;
        new
    }

    fn call(&mut self, function: &Name, arguments: &[Expr]) -> Result<Expr> {
        let is_part =
            |argument| matches!(self.named(argument), Some(Meaning::Named(_, leading)) if !leading.is_empty());
        let takes_part = arguments.iter().any(is_part);
        match self.meaning(function).cloned() {
            Some(Meaning::Def(_, def, sees)) if takes_part => self.write_out(&def, sees, arguments),
            Some(Meaning::Def(name, ..)) => Expr::call(name, self.exprs(arguments)?, self.span),
            _ => self.exprs(arguments).and_then(|new| self.host.builtin(Name::new(function.as_str(), self.span)?, new)),
        }
    }

    fn named(&self, expr: &Expr) -> Option<&Meaning> {
        if let ExprKind::Name(name) = expr.kind() { self.meaning(name) } else { None }
    }

    /// The value of a `def` that is given a part of an array, for which the language has no expression.
    fn write_out(&mut self, def: &Def, sees: usize, arguments: &[Expr]) -> Result<Expr> {
        let mut parameters = Vec::new();
        for (parameter, argument) in def.parameters.iter().zip(arguments) {
            let (named, name) = (self.named(argument).cloned(), parameter.as_str());
            let meaning = named.map_or_else(|| self.expr(argument).map(Meaning::Argument), Ok)?;
            if let Meaning::Argument(value) = &meaning {
                let uses = parts(&def.value).filter(|part| matches!(part, ExprKind::Name(it) if it.as_str() == name));
                self.written_out += uses.count() * parts(value).count();
            }
            parameters.push((name.to_owned(), meaning));
        }
        self.written_out += parts(&def.value).count();
        if self.written_out > MAX_EXPANSION || self.depth > MAX_EXPANDED_DEPTH / 2 {
            let name = &def.name;
            refuse!(self.span, "for a part of an array, `{name}` expands past the limits", "pass the whole array");
        }
        let unseen = self.scope.splice(sees.., parameters).collect::<Vec<_>>();
        let value = self.expr(&def.value);
        self.scope.splice(sees.., unseen);
        value
    }

    fn element(&self, array: &Name, subscripts: Vec<Expr>) -> Result<Expr> {
        let mut array = array.clone();
        let leading = self.array(&mut array)?;
        Expr::element(array, [leading, subscripts].concat(), self.span)
    }

    fn value(&self, name: &Name) -> Result<Expr> {
        let callee = &self.callee.name;
        match self.meaning(name) {
            Some(Meaning::Varying(_)) if self.hoisting => refuse!(
                self.span,
                "`{callee}` uses `{name}` in a temp's axis or an assumption, but its value is not known at entry",
                "compute it from scalar arguments and literals alone"
            ),
            Some(Meaning::Argument(value) | Meaning::Varying(value)) => Ok(value.clone()),
            Some(Meaning::Def(def, ..)) => Ok(def.clone().into()),
            _ => self.element(name, Vec::new()),
        }
    }
}
