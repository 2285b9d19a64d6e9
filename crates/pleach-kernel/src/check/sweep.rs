//! The direction of a `sweep`: the one in which reads see what it wrote.
//!
//! `a[k] = a[k-1]` writes ahead of its read and so asks for ascending `k`. Only the lowest and highest offsets along
//! each axis of each array matter, so no pairs are compared.

use super::Checker;
use crate::diagnostic::Result;
use crate::{Diagnostic, Effect, Span, Statement, StatementKind};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Direction, ExprId, Node, Symbol};

/// A read or a write, with the subscripts that are affine.
struct Access<'s> {
    array: ArrayId,
    is_write: bool,
    subscripts: Vec<Option<Affine>>,
    span: Span,
    origin: Option<&'s str>,
}

/// The accesses whose subscripts along one axis differ only in their constant terms, and those terms.
#[derive(Default)]
struct Line<'s> {
    writes: Vec<(i128, &'s Access<'s>)>,
    reads: Vec<(i128, &'s Access<'s>)>,
}

impl<'s> Line<'s> {
    /// A write and a read that ask for `direction`.
    fn witness(&self, direction: Direction) -> Option<[&'s Access<'s>; 2]> {
        let time = |entry: &&(i128, _)| entry.0 * direction.sign();
        let (write, read) = (self.writes.iter().max_by_key(time)?, self.reads.iter().min_by_key(time)?);
        (time(&write) > time(&read)).then_some([write.1, read.1])
    }
}

impl Checker<'_> {
    /// The affine form of an expression, with affine `let`s replaced by their values.
    pub(super) fn form(&self, id: ExprId) -> Option<Affine> {
        let form = self.exprs.ty(id).is_integer().then(|| self.exprs.affine(id))??;
        Some(form.substitute(&|symbol| self.forms.get(&symbol).cloned())).filter(Affine::is_modest)
    }

    pub(super) fn sweep_direction(&self, index: Symbol, body: &[Statement]) -> Result<Direction> {
        let mut accesses = Vec::new();
        self.gather(body, &mut accesses);
        let mut lines = IndexMap::<_, Line>::new();
        for access in &accesses {
            for (axis, form) in access.subscripts.iter().enumerate() {
                let shifted = |form: &&Affine| form.coefficient(index) == 1 && !form.mentions_in_floor(|s| s == index);
                if let Some(form) = form.as_ref().filter(shifted) {
                    let line = lines.entry((access.array, axis, form.terms())).or_default();
                    if access.is_write { &mut line.writes } else { &mut line.reads }.push((form.offset(), access));
                }
            }
        }
        let witness = |direction| lines.values().find_map(|line| line.witness(direction));
        match (witness(Direction::Ascending), witness(Direction::Descending)) {
            (Some(up), Some(down)) => Err(self.both_ways(index, up, down)),
            (None, Some(_)) => Ok(Direction::Descending),
            (_, None) => Ok(Direction::Ascending),
        }
    }

    fn gather<'s>(&self, block: &'s [Statement], accesses: &mut Vec<Access<'s>>) {
        for statement in block {
            self.own_accesses(statement, accesses);
            match &statement.kind {
                StatementKind::If { then, otherwise, .. } => {
                    self.gather(then, accesses);
                    self.gather(otherwise, accesses);
                }
                StatementKind::For { body, .. }
                | StatementKind::Forall { body, .. }
                | StatementKind::While { body, .. }
                | StatementKind::Consume { body, .. } => {
                    self.gather(body, accesses);
                }
                StatementKind::Assign { .. }
                | StatementKind::Let { .. }
                | StatementKind::Opaque(_)
                | StatementKind::Push { .. } => {}
            }
        }
    }

    fn own_accesses<'s>(&self, statement: &'s Statement, accesses: &mut Vec<Access<'s>>) {
        let origin = statement.origin.as_deref();
        for &(load, span) in &statement.access_spans {
            let Node::Load(array, ref subscripts) = self.exprs[load] else { continue };
            let (is_read, is_written) = match statement.kind {
                StatementKind::Assign { target, update, value } if target == load => {
                    (update.is_some() || self.exprs.any(value, |node| *node == self.exprs[load]), true)
                }
                _ => (true, false),
            };
            for is_write in [is_read.then_some(false), is_written.then_some(true)].into_iter().flatten() {
                let subscripts = subscripts.iter().map(|&subscript| self.form(subscript)).collect();
                accesses.push(Access { array, is_write, subscripts, span, origin });
            }
        }
        let StatementKind::Opaque(opaque) = &statement.kind else { return };
        for region in &opaque.regions {
            let first = region.ranges.iter().map(|&(lo, _)| self.form(lo)).collect();
            let last = region.ranges.iter().map(|&(_, hi)| self.form(hi).map(|hi| hi - 1)).collect();
            let (array, is_write, span) = (region.array, region.effect != Effect::Reads, region.span);
            accesses.extend([first, last].map(|subscripts| Access { array, is_write, subscripts, span, origin }));
        }
    }

    fn both_ways(&self, index: Symbol, up: [&Access; 2], down: [&Access; 2]) -> Diagnostic {
        let name = |symbol| match symbol {
            Symbol::Param(scalar) => self.scalars[scalar as usize].name.clone(),
            Symbol::Local(local) => self.locals[local as usize].name.clone(),
            _ => unreachable!("a kernel has only arguments and locals"),
        };
        let show = |access: &Access| {
            let subscripts =
                access.subscripts.iter().map(|form| form.as_ref().map_or("…".into(), |form| form.show(&name)));
            format!("`{}[{}]`", self.arrays[access.array.index()].name, subscripts.format(", "))
        };
        let asks = |[write, read]: [&Access; 2]| format!("writing {} and reading {}", show(write), show(read));
        let message = format!(
            "the sweep over `{}` has no direction: {} asks for ascending, {} for descending",
            name(index),
            asks(up),
            asks(down)
        );
        Diagnostic::new(down[1].span, message, "choose the order with `for` or `for … in reverse`")
            .with_related(up[1].span, "this read asks for ascending")
            .with_origin(down[1].origin)
    }
}
