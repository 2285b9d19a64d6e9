//! A temp starts as zeros in every call, so a call in a loop must not see what the one before it has left.

use super::Host;
use crate::diagnostic::{Result, refuse};
use crate::source::{Assign, Axis, Declaration, Expr, ExprKind, Loop, Name, Range, Statement, StatementKind};

/// The statement that makes `temp` as new before `body`. None if nothing writes it, or its first writer sets all of it.
pub(super) fn clearing(
    temp: &Declaration,
    body: &[Statement],
    host: &mut Host,
    statement: &impl Fn(StatementKind) -> Statement,
) -> Result<Option<Statement>> {
    let (name, span) = (&temp.name, temp.name.span());
    let Some(writer) = Writer::first(name, body) else { return Ok(None) };
    let along = |axis: usize| writer.subscripts.get(axis).and_then(|subscript| writer.range_of(subscript));
    let (mut is_whole, mut ranges) = (writer.is_sure, Vec::new());
    for (number, axis) in temp.axes.iter().enumerate() {
        let (lo, hi, step) = match (axis, along(number)) {
            (Axis::Length(length) | Axis::Ring(length), _) => (Expr::int(0, span), length.clone(), None),
            (Axis::Range(lo, hi), _) => (lo.clone(), hi.clone(), None),
            (Axis::Auto, Some(range)) => (range.lo.clone(), range.hi.clone(), range.step.clone()),
            (Axis::Auto, None) => refuse!(
                span,
                "`{name}` is written along an `auto` axis at what is no `forall` index",
                "give the axis its bounds"
            ),
        };
        let range = Range { index: host.fresh("clear", span)?, lo, hi, step, reverse: false };
        let text = |it: &Range| [Some(&it.lo), Some(&it.hi), it.step.as_ref()].map(|part| part.map(Expr::to_string));
        let is_its_own = |it: &Range| (0..number).filter_map(along).all(|other| !std::ptr::eq(it, other));
        is_whole &= along(number).is_some_and(|written| text(written) == text(&range) && is_its_own(written));
        ranges.push(range);
    }
    // Another index may have an empty range.
    if is_whole && writer.ranges.len() == ranges.len() {
        return Ok(None);
    }
    let target = Expr::element(name.clone(), ranges.iter().map(|range| range.index.clone().into()).collect(), span)?;
    let zero = statement(StatementKind::Assign(Assign { target, update: None, value: Expr::int(0, span) }));
    Ok(Some(if ranges.is_empty() { zero } else { statement(StatementKind::Forall(Loop { ranges, body: vec![zero] })) }))
}

/// The first statement that writes a temp.
struct Writer<'a> {
    /// The ranges of the loops around it.
    ranges: Vec<&'a Range>,
    subscripts: &'a [Expr],
    /// Whether it is a plain assignment under nothing but `forall`s.
    is_sure: bool,
}

impl<'a> Writer<'a> {
    fn first(temp: &Name, block: &'a [Statement]) -> Option<Self> {
        let is_temp = |name: &Name| name.as_str() == temp.as_str();
        let unsure = |writer: Self| Self { is_sure: false, ..writer };
        block.iter().find_map(|statement| match &statement.kind {
            StatementKind::Assign(Assign { target, update, .. }) => {
                let subscripts = match target.kind() {
                    ExprKind::Name(name) if is_temp(name) => &[][..],
                    ExprKind::Element(name, subscripts) if is_temp(name) => subscripts,
                    _ => return None,
                };
                Some(Self { ranges: Vec::new(), subscripts, is_sure: update.is_none() })
            }
            StatementKind::Forall(nest) => Self::first(temp, &nest.body).map(|writer| writer.inside(nest)),
            StatementKind::For(nest) => Self::first(temp, &nest.body).map(|writer| unsure(writer.inside(nest))),
            StatementKind::If(choice) => {
                Self::first(temp, &choice.then).or_else(|| Self::first(temp, &choice.otherwise)).map(unsure)
            }
            StatementKind::While(repeat) => Self::first(temp, &repeat.body).map(unsure),
            StatementKind::Consume(consume) => Self::first(temp, &consume.body).map(unsure),
            StatementKind::Opaque(opaque) | StatementKind::Sync(opaque) => {
                let touches = opaque.regions.iter().any(|region| is_temp(&region.array));
                touches.then_some(Self { ranges: Vec::new(), subscripts: &[], is_sure: false })
            }
            _ => None,
        })
    }

    fn inside(mut self, nest: &'a Loop) -> Self {
        self.ranges.extend(&nest.ranges);
        self
    }

    /// The range of the loop whose plain index a subscript is.
    fn range_of(&self, subscript: &Expr) -> Option<&'a Range> {
        let ExprKind::Name(index) = subscript.kind() else { return None };
        self.ranges.iter().copied().find(|range| range.index.as_str() == index.as_str())
    }
}
