//! Cuts some terms of a sum out of equations that read too many rows, and keeps them in a temp.
//!
//! The terms that free the rest of most rows and planes go first. A row in another plane counts twice, as the rows of one
//! plane find each other's elements in the cache.

use super::{Rows, rows_of_elements};
use crate::factor::{Summand, is_sum, summands};
use crate::keep::assign;
use crate::shape::Shapes;
use crate::shift::unchanged;
use crate::sweep::{Sweep, right_side, sweeps};
use itertools::Itertools;
use pleach_expr::{ArrayId, BinaryOp, ExprId, Exprs, Node, Rewritten, UnaryOp};
use pleach_scope::{EquationId, Program, Scope};
use rustc_hash::FxHashMap;
use std::ops::BitOr;

/// Terms that free the rest of fewer rows do not repay their temp.
const FEWEST_FREED: u32 = 4;
/// Terms in more planes than this take no others along.
const MOST_PLANES: u32 = 10;
/// Larger bodies are left as they are, as each sum takes a look at the whole.
const MOST_NODES: usize = 2048;

/// An equation that fills a new temp.
pub struct Cut {
    /// Its position. The equations from there on have moved up by one.
    pub equation: EquationId,
    /// The temp, which has an element for each point.
    pub temp: ArrayId,
}

/// Makes one cut in `body`, if some of its equations read more than `most` rows, and all sweep one box.
pub fn cut(program: &mut Program, body: &[EquationId], most: u32) -> Option<Cut> {
    let elements = rows_of_elements(program, body);
    let read = |id: EquationId| program[id].accesses.iter().filter(|it| !it.mode.writes()).filter_map(|it| it.element);
    let is_fat =
        |&id: &EquationId| read(id).map(|it| elements[&it]).fold(Rows::default(), Rows::bitor).count() > most + 1;
    let fat = body.iter().copied().filter(is_fat).collect_vec();
    let first = fat.first()?;
    let sweep = sweeps(program).into_iter().find(|sweep| sweep.equations.contains(first))?;
    let equations = body.iter().copied().sorted().collect_vec();
    let sweep = equations.iter().all(|id| sweep.equations.contains(id)).then_some(Sweep { equations, ..sweep })?;

    let values = fat.iter().map(|&id| right_side(&program[id])).collect_vec();
    let written = sweep.accesses(program).filter(|it| it.mode.writes()).filter_map(|it| it.element).collect_vec();
    let shapes = Shapes::new(program, &sweep, &values, |node| written.iter().any(|&id| program.exprs[id] == *node));
    let is_movable = |id| shapes.place(id).is_some_and(|place| place.dimensions == sweep.all());
    let body = (shapes.order.len() <= MOST_NODES).then_some(Body {
        exprs: &program.exprs,
        order: &shapes.order,
        values,
        elements,
    })?;
    let Piece { sum, taken, left, .. } = body.best_piece(most, is_movable)?;

    let piece = add(&mut program.exprs, taken);
    let whole = add(&mut program.exprs, [(piece, false)].into_iter().chain(left).collect());
    let mut regrouped = Rewritten::from_iter([(sum, whole)]);
    sweep.equations.iter().for_each(|&id| assign(program, id, right_side(&program[id]), &mut regrouped));
    let shapes = Shapes::new(program, &sweep, &[piece], |_| false);
    let choice = unchanged(&Scope::new(program), &sweep, &[piece])?;
    let (equation, temp) = choice.keep(program, &sweep, &shapes, "partial");
    Some(Cut { equation, temp })
}

/// The sum of some terms, with one that is added in the lead if there is one.
fn add(exprs: &mut Exprs, mut terms: Vec<Summand>) -> ExprId {
    let (first, minus) = terms.remove(terms.iter().position(|term| !term.1).unwrap_or(0));
    let first = if minus { exprs.unary(UnaryOp::Neg, first) } else { first };
    let op = |minus| if minus { BinaryOp::Sub } else { BinaryOp::Add };
    terms.into_iter().fold(first, |sum, (term, minus)| exprs.binary(op(minus), sum, term))
}

/// The right sides that read too many rows.
struct Body<'a> {
    exprs: &'a Exprs,
    order: &'a [ExprId],
    values: Vec<ExprId>,
    elements: FxHashMap<ExprId, Rows>,
}

/// A sum, as the terms that are cut out and the others.
struct Piece {
    sum: ExprId,
    taken: Vec<Summand>,
    left: Vec<Summand>,
    /// The rows and planes that the body no longer reads.
    gain: u32,
}

impl Body<'_> {
    /// The rows under each node, were `without` to read none.
    fn rows(&self, without: Option<ExprId>) -> FxHashMap<ExprId, Rows> {
        let mut rows = FxHashMap::<ExprId, Rows>::default();
        for &id in self.order {
            let under = match &self.exprs[id] {
                _ if Some(id) == without => Rows::default(),
                Node::Load(..) => self.elements.get(&id).copied().unwrap_or_default(),
                node => node.operands().iter().fold(Rows::default(), |all, operand| all | rows[operand]),
            };
            rows.insert(id, under);
        }
        rows
    }

    fn best_piece(&self, most: u32, is_movable: impl Fn(ExprId) -> bool) -> Option<Piece> {
        let (exprs, rows) = (self.exprs, self.rows(None));
        let operands = self.order.iter().flat_map(|&id| exprs[id].operands().into_iter().map(move |it| (it, Some(id))));
        let users = operands.chain(self.values.iter().map(|&value| (value, None))).into_group_map();
        let is_inner = |id| is_sum(exprs, id) && matches!(users[&id][..], [Some(user)] if is_sum(exprs, user));
        let sums = self.order.iter().filter(|&&id| is_sum(exprs, id) && !is_inner(id));
        let pieces = sums.filter(|sum| rows[sum].count() >= FEWEST_FREED).filter_map(|&sum| {
            let others = self.rows(Some(sum));
            let outside = self.values.iter().fold(Rows::default(), |all, value| all | others[value]);
            Piece::grown(sum, summands(exprs, sum, is_inner), &rows, outside, most, &is_movable)
        });
        // Of equal pieces the last is the outermost, which leaves least arithmetic behind.
        pieces.max_by_key(|piece| piece.gain)
    }
}

impl Piece {
    /// Takes the best term, and then others until the rest fits. `outside` is what the body reads besides the sum.
    fn grown(
        sum: ExprId,
        mut left: Vec<Summand>,
        rows: &FxHashMap<ExprId, Rows>,
        outside: Rows,
        most: u32,
        is_movable: impl Fn(ExprId) -> bool,
    ) -> Option<Self> {
        let rest = |left: &[Summand], skipped: usize| {
            let others = left.iter().enumerate().filter(|it| it.0 != skipped);
            others.fold(outside, |all, (_, term)| all | rows[&term.0])
        };
        let weight = |rows: Rows| rows.count() + rows.planes();
        let before = rest(&left, left.len());
        let (mut taken, mut own, mut now) = (Vec::new(), Rows::default(), before);
        let is_upright = |rows: Rows| rows.planes() == rows.count() && rows.count() >= 2 * FEWEST_FREED;
        while now.count() >= most {
            let fits = |&position: &usize| {
                let (term, both) = (left[position].0, own | rows[&left[position].0]);
                // A long sum along the outermost axis takes only its like, as its planes can then be computed side by side.
                let suits = if is_upright(own) { is_upright(both) } else { both.planes() <= MOST_PLANES };
                is_movable(term) && both.count() < most && (taken.is_empty() || suits)
            };
            let next = (0..left.len()).filter(fits).map(|position| (position, rest(&left, position)));
            let Some((position, after)) = next.min_by_key(|it| weight(it.1)).filter(|it| weight(it.1) < weight(now))
            else {
                break;
            };
            (own, now) = (own | rows[&left[position].0], after);
            taken.push(left.remove(position));
        }
        let gain = weight(before) - weight(now);
        (before.count() >= now.count() + FEWEST_FREED).then_some(Self { sum, taken, left, gain })
    }
}
