//! Statements and blocks.

use super::Checker;
use super::names::{Binding, distinct};
use super::term::Term;
use crate::diagnostic::{Result, refuse};
use crate::limits::{MAX_BLOCK_DEPTH, MAX_LOOP_DEPTH, block_too_deep};
use crate::source::{self, ExprKind, Name, StatementKind as Written};
use crate::{Array, Diagnostic, Range, Role, Span, Statement, StatementId, StatementKind};
use pleach_expr::{ArrayId, BinaryOp, Direction, ExprId, Symbol, Type};

/// A statement that has its id and waits for its blocks.
pub(super) struct Head {
    id: StatementId,
    access_spans: Vec<(ExprId, Span)>,
}

impl Head {
    pub fn finish(self, written: &source::Statement, kind: StatementKind) -> Statement {
        let Self { id, access_spans } = self;
        Statement { id, span: written.span, origin: written.origin.clone(), access_spans, kind }
    }
}

impl<'a> Checker<'a> {
    pub(super) fn statements(&mut self, block: &'a [source::Statement]) -> Result<Vec<Statement>> {
        let mut checked = Vec::with_capacity(block.len());
        for written in block {
            let statement = match &written.kind {
                Written::If(choice) => self.choice(written, choice).map(Some),
                Written::For(nest) | Written::Sweep(nest) => self.nest(written, nest).map(Some),
                Written::Forall(nest) => self.forall(written, nest).map(Some),
                Written::While(repeat) => self.repeat(written, repeat).map(Some),
                Written::Consume(consume) => self.consume(written, consume).map(Some),
                _ => self.simple(written),
            };
            checked.extend(statement.map_err(|error| error.with_origin(written.origin.as_deref()))?);
        }
        Ok(checked)
    }

    pub(super) fn block(&mut self, block: &'a [source::Statement], span: Span) -> Result<Vec<Statement>> {
        if self.block_depth == MAX_BLOCK_DEPTH {
            return Err(block_too_deep(span));
        }
        let mark = self.names.mark();
        self.block_depth += 1;
        let checked = self.statements(block);
        self.block_depth -= 1;
        self.names.leave(mark);
        checked
    }

    /// Numbers the statement whose own expressions are `roots`.
    pub(super) fn head(&mut self, roots: impl IntoIterator<Item = ExprId>) -> Head {
        self.statements += 1;
        Head { id: StatementId::new(self.statements - 1), access_spans: self.access_spans(roots) }
    }

    /// A statement without a block. A declaration leaves nothing to run.
    fn simple(&mut self, written: &'a source::Statement) -> Result<Option<Statement>> {
        let (kind, roots) = match &written.kind {
            Written::Temp(temp) => return self.own_array(temp, Role::Temp).map(|()| None),
            Written::Stream(stream) => return self.own_array(stream, Role::Stream).map(|()| None),
            Written::Push(push) => self.push(push)?,
            Written::Assume(condition) => return self.assume(condition, written.span).map(|()| None),
            Written::Def(def) => return self.define(def).map(|()| None),
            Written::Let(binding) => self.bind(binding)?,
            Written::Assign(assign) => self.assign(assign)?,
            Written::Opaque(opaque) | Written::Sync(opaque) => {
                let opaque = self.opaque(opaque, matches!(written.kind, Written::Sync(_)))?;
                let ranges = opaque.regions.iter().flat_map(|region| &region.ranges);
                let roots = ranges.flat_map(|&(lo, hi)| [lo, hi]).collect();
                (StatementKind::Opaque(opaque), roots)
            }
            _ => unreachable!("the statement has a block"),
        };
        Ok(Some(self.head(roots).finish(written, kind)))
    }

    pub(super) fn local(&mut self, name: &'a Name, ty: Type) -> Symbol {
        let symbol = Symbol::Local(self.locals.len() as u32);
        self.locals.push(crate::Scalar { name: name.to_string(), ty, span: name.span() });
        self.names.bind(name, Binding::Scalar(self.exprs.var(symbol, ty)));
        symbol
    }

    fn bind(&mut self, binding: &'a source::Let) -> Result<(StatementKind, Vec<ExprId>)> {
        let term = self.term(&binding.value)?;
        let ty = term.ty(&self.exprs);
        let (value, symbol) = (term.to(ty, &mut self.exprs), self.local(&binding.name, ty));
        self.forms.extend(self.form(value).map(|form| (symbol, form)));
        Ok((StatementKind::Let { symbol, value }, vec![value]))
    }

    fn assign(&mut self, assign: &source::Assign) -> Result<(StatementKind, Vec<ExprId>)> {
        let (span, update) = (assign.target.span(), assign.update);
        let (ExprKind::Name(name) | ExprKind::Element(name, _)) = assign.target.kind() else {
            let text = assign.target.brief();
            refuse!(span, "`{text}` cannot be assigned", "assign to an element of an array")
        };
        if let Some(op) = update.filter(|op| !source::UPDATES.contains(op)).map(BinaryOp::name) {
            refuse!(span, "`{name}` cannot be updated with `{op}`", "use `+=`, `-=`, `*=`, `/=`, `min=` or `max=`");
        }
        let array = self.array(name)?;
        self.expect_writable(array, span)?;
        let stored = self.arrays[array.index()].ty;
        let target = self.term(&assign.target)?.to(stored.promoted(), &mut self.exprs);
        self.expect_not_widened(target, span)?;
        let term = self.term(&assign.value)?;
        if stored == Type::Bool && update.is_some() {
            refuse!(span, "`{name}` holds `bool`, which has no updates", "assign it a condition with `and` or `or`");
        }
        if stored.is_integer() && update == Some(BinaryOp::Div) {
            refuse!(
                span,
                "`/=` gives a float, but `{name}` holds `{stored}`",
                "divide integers with `//` and assign the result"
            );
        }
        self.expect_convertible(&term, array, "assigned", assign.value.span())?;
        let ty = if update.is_some() && stored.is_float() { term.meeting(stored, &self.exprs) } else { stored };
        let value = term.to(ty, &mut self.exprs);
        Ok((StatementKind::Assign { target, update, value }, vec![target, value]))
    }

    /// Refuses a float for an array or a stream of integers. `verb` tells how it would get there.
    pub(super) fn expect_convertible(&self, term: &Term, array: ArrayId, verb: &str, span: Span) -> Result<()> {
        let Array { name, ty, .. } = &self.arrays[array.index()];
        if ty.is_integer() && term.ty(&self.exprs).is_float() {
            refuse!(
                span,
                "a float is {verb} to `{name}`, which holds `{ty}`",
                "convert it with `{ty}(…)`, which truncates"
            );
        }
        Ok(())
    }

    pub(super) fn expect_writable(&self, array: ArrayId, span: Span) -> Result<()> {
        let array = &self.arrays[array.index()];
        if array.role != Role::In {
            return Ok(());
        }
        let message = format!("`{}` is an `in` array and cannot be written", array.name);
        Err(Diagnostic::new(span, message, "declare it `inout`, or write to a temp")
            .with_related(array.span, "declared here"))
    }

    fn choice(&mut self, written: &source::Statement, choice: &'a source::If) -> Result<Statement> {
        let condition = self.condition(&choice.condition)?;
        let head = self.head([condition]);
        let (then, otherwise) = (self.block(&choice.then, written.span)?, self.block(&choice.otherwise, written.span)?);
        Ok(head.finish(written, StatementKind::If { condition, then, otherwise }))
    }

    fn repeat(&mut self, written: &source::Statement, repeat: &'a source::While) -> Result<Statement> {
        let condition = self.condition(&repeat.condition)?;
        let head = self.head([condition]);
        let body = self.block(&repeat.body, written.span)?;
        Ok(head.finish(written, StatementKind::While { condition, body }))
    }

    /// Checks a range and brings its index into scope.
    fn range(&mut self, range: &'a source::Range) -> Result<Range> {
        let name = &range.index;
        if self.loop_depth == MAX_LOOP_DEPTH {
            refuse!(
                name.span(),
                "with `{name}`, loops nest deeper than the limit of {MAX_LOOP_DEPTH}",
                "merge some of them"
            );
        }
        let (lo, hi) = (self.integer(&range.lo, "bound", name)?, self.integer(&range.hi, "bound", name)?);
        let step = range.step.as_ref().map_or(Ok(1), |step| self.positive_constant(step, "step", name))?;
        self.loop_depth += 1;
        Ok(Range { index: self.local(name, Type::I64), lo, hi, step })
    }

    /// Checks a loop's block, after which its indices are out of scope.
    fn loop_body(&mut self, written: &source::Statement, nest: &'a source::Loop) -> Result<Vec<Statement>> {
        let (span, indices) = (written.span, nest.ranges.len());
        if indices == 0 {
            refuse!(span, "a loop has no index", "give it a range such as `i in 0..n`");
        }
        distinct(nest.ranges.iter().map(|range| &range.index))?;
        let reversed = nest.ranges.iter().find(|range| range.reverse && !matches!(written.kind, Written::For(_)));
        if let Some(source::Range { index, .. }) = reversed {
            refuse!(
                index.span(),
                "`{index}` runs in `reverse`, which only an index of a `for` can",
                "use `for`, or drop `reverse`"
            );
        }
        let body = self.block(&nest.body, span);
        self.names.leave(self.names.mark() - indices);
        self.loop_depth -= indices;
        body
    }

    fn forall(&mut self, written: &source::Statement, nest: &'a source::Loop) -> Result<Statement> {
        let ranges = nest.ranges.iter().map(|range| self.range(range)).collect::<Result<Vec<_>>>()?;
        let head = self.head(ranges.iter().flat_map(|range| [range.lo, range.hi]));
        let body = self.loop_body(written, nest)?;
        Ok(head.finish(written, StatementKind::Forall { ranges, body }))
    }

    /// A `for` or a `sweep`, as one loop for each index.
    fn nest(&mut self, written: &source::Statement, nest: &'a source::Loop) -> Result<Statement> {
        let mut loops = Vec::new();
        for source in &nest.ranges {
            let range = self.range(source)?;
            loops.push((source, range, self.head([range.lo, range.hi])));
        }
        let mut body = self.loop_body(written, nest)?;
        for (source, range, head) in loops.into_iter().rev() {
            let direction = match written.kind {
                Written::Sweep(_) => self.sweep_direction(range.index, &body)?,
                _ if source.reverse => Direction::Descending,
                _ => Direction::Ascending,
            };
            body = vec![head.finish(written, StatementKind::For { range, direction, body })];
        }
        Ok(body.remove(0))
    }
}
