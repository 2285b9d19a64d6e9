//! Folded axes, along which the two ends of a periodic grid are neighbours.
//!
//! Folding `0..6` in the middle ranks its points in the order 0, 5, 1, 4, 2, 3. Points that are `r` apart on the ring have
//! ranks at most `2*r` apart, so a periodic stencil has bounded distances (Bondhugula and others, "Tiling and optimizing
//! time-iterated computations on periodic domains", 2014). Interleaving the two halves keeps a loop one loop.

use crate::division::{Division, SMALL_QUOTIENT};
use crate::{AccessId, Equation, Program, Subscript};
use itertools::{Itertools, iproduct};
use pleach_expr::{Affine, ArrayId, BinaryOp, Direction, ExprId, Exprs, Rewritten, Symbol, Type};
use pleach_space::{Conjunction, Constraint, Extent, Set};
use rustc_hash::FxHashMap;

/// An order of the coordinates along an axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Ranking {
    /// A coordinate is its own rank.
    Straight,
    /// With this sum `m` of the two ends, `c` has the rank `2*c` in the lower half and `2*(m - c) + 1` in the upper.
    Folded(Affine),
}

/// The values of a function, each with the points where it applies. Together they hold every point.
pub type Piecewise = Vec<(Conjunction, Affine)>;

impl Ranking {
    /// The rank of a coordinate.
    pub fn rank(&self, coordinate: &Affine) -> Piecewise {
        let Self::Folded(sum) = self else { return vec![(Conjunction::universe(), coordinate.clone())] };
        let halves = [
            (Constraint::at_most(coordinate * 2, sum), coordinate * 2),
            (Constraint::less(sum, coordinate * 2), (sum - coordinate) * 2 + 1),
        ];
        halves.map(|(half, rank)| (Conjunction::universe().with(half), rank)).into()
    }
}

/// A hint that an equation touches an axis of an array only near some rank. Whoever uses it proves how near.
#[derive(Clone, Debug)]
pub struct Landmark {
    /// The array.
    pub array: ArrayId,
    /// The axis.
    pub axis: usize,
    /// How its coordinates are ranked.
    pub ranking: Ranking,
    /// The rank, in the equation's indices.
    pub rank: Affine,
}

/// The least and the greatest value of a difference.
pub type Spread = (i128, i128);

/// Finds how far accesses stray from some rank, and remembers the answers.
pub struct Spreads<'a> {
    program: &'a Program,
    known: FxHashMap<(&'a Set, ExprId, Ranking, Piecewise), Option<Spread>>,
}

impl<'a> Spreads<'a> {
    /// Knows nothing yet.
    pub fn new(program: &'a Program) -> Self {
        Self { program, known: FxHashMap::default() }
    }

    /// Constant bounds on the rank that an access touches along an axis, minus `origin`, if any are proved.
    pub fn of(&mut self, id: AccessId, axis: usize, ranking: &Ranking, origin: &Piecewise) -> Option<Spread> {
        let (program, domain) = (self.program, &self.program[id.equation].domain);
        let (cases, coordinate) = match &program[id].subscripts[axis] {
            Subscript::Affine(form) => (Set::universe(), form.clone()),
            Subscript::Related { set, .. } => (set.clone(), Symbol::axis(axis).into()),
            Subscript::Unknown => return None,
        };
        let find = || {
            let (least, most) = program.difference(&domain.intersect(&cases), &ranking.rank(&coordinate), origin);
            least.zip(most)
        };
        let subscript = program.exprs[program[id].element?].operands()[axis];
        *self.known.entry((domain, subscript, ranking.clone(), origin.clone())).or_insert_with(find)
    }
}

impl Program {
    /// A lower and an upper bound of `a - b` at some points, within the context. Both are 0 if there is no such point.
    pub fn difference(&self, points: &Set, a: &Piecewise, b: &Piecewise) -> (Option<i128>, Option<i128>) {
        let cases = iproduct!(points.pieces(), a, b).flat_map(|(piece, (where_a, a), (where_b, b))| {
            let piece = [where_a, where_b, &self.context].iter().fold(piece.clone(), |all, more| all.intersect(more));
            by_quotient(piece, a - b)
        });
        let ranges =
            cases.map(|(piece, gap)| gap.as_constant().map_or_else(|| piece.range_of(&gap), |it| (Some(it), Some(it))));
        let hull = ranges.reduce(|a, b| (a.0.min(b.0), a.1.zip(b.1).map(|(a, b)| a.max(b))));
        hull.unwrap_or((Some(0), Some(0)))
    }
}

/// The parts of `piece` that have points. A division that takes few values there, as in `(x + 1) % 512`, takes one in each.
fn by_quotient(piece: Conjunction, form: Affine) -> Piecewise {
    if piece.is_empty() {
        return Vec::new();
    }
    let forms = piece.constraints().iter().map(Constraint::form).chain([&form]);
    let mut divisions = forms.flat_map(Division::of).filter(|division| division.divisor > 2 * SMALL_QUOTIENT);
    let few = divisions.find_map(|division| match piece.range_of(&division.quotient()) {
        (Some(least), Some(most)) if least >= -SMALL_QUOTIENT && most <= SMALL_QUOTIENT => {
            Some((division, least..=most))
        }
        _ => None,
    });
    let Some((division, quotients)) = few else { return vec![(piece.clone(), form.clone())] };
    let part = |quotient: i128| {
        let settled = |form: &Affine| division.settle(form, quotient);
        let constraints = piece.constraints().iter().map(|it| Constraint::new(settled(it.form()), it.relation()));
        (constraints.chain(division.gives(quotient)).collect(), settled(&form))
    };
    quotients.map(part).filter(|(part, _): &(Conjunction, _)| !part.is_empty()).collect()
}

impl Equation {
    /// Makes the index at `depth` run over its own ranks under [`Ranking::Folded`] with `sum`. That changes the order of
    /// the instances, which the caller must prove harmless. [`Program::refresh`] must follow.
    pub fn fold(&mut self, exprs: &mut Exprs, depth: usize, sum: &Affine) {
        let (symbol, rank) = (Symbol::index(depth), Affine::from(Symbol::index(depth)));
        let (half, parity) = (rank.floor_div(2), rank.modulo(2));
        let halves = [(0, half.clone()), (1, sum - half)];
        let unfolded = |piece: &Conjunction| {
            halves.each_ref().map(|(odd, index)| {
                piece.substitute(&|s| (s == symbol).then(|| index.clone())).with(Constraint::equal(&parity, *odd))
            })
        };
        let in_ranks = |piece: &Conjunction| match first_rank(piece, symbol, sum) {
            Some(first) => {
                vec![piece.filtered(|form| !form.mentions(|s| s == symbol)).with(Constraint::at_most(first, symbol))]
            }
            None => unfolded(piece).into(),
        };
        let ranks = self.domain.pieces().iter().flat_map(in_ranks);
        self.domain = ranks.map(|piece| piece.with(Constraint::at_most(symbol, sum))).collect();
        for set in self.guards.iter_mut().filter_map(|guard| guard.set.as_mut()) {
            if set.mentions(|s| s == symbol) {
                *set = set.pieces().iter().flat_map(unfolded).collect();
            }
        }

        let [lower, upper] = halves.map(|(_, index)| exprs.from_affine(&index));
        let (variable, one, two) = (exprs.var(symbol, Type::I64), exprs.int(1), exprs.int(2));
        let parity = exprs.binary(BinaryOp::Mod, variable, two);
        // The opposite of an inequality is one case, and that of an equation two.
        let is_even = exprs.binary(BinaryOp::Lt, parity, one);
        let mut done = Rewritten::from_iter([(variable, exprs.select(is_even, lower, upper))]);
        let mut replace = |id| exprs.rewrite(id, &mut done, |_, id| id);
        self.map_exprs(&mut replace);
        for interval in &mut self.space.intervals[depth + 1..] {
            if let Extent::Affine { lo, hi, .. } = &mut interval.extent {
                (*lo, *hi) = (replace(*lo), replace(*hi));
            }
        }

        let interval = &mut self.space.intervals[depth];
        let Extent::Affine { lo, hi, .. } = interval.extent else { unreachable!("data bound no folded loop") };
        let end = exprs.from_affine(&(sum + 1));
        let margin = exprs.binary(BinaryOp::Sub, end, hi);
        let margin = exprs.binary(BinaryOp::Min, lo, margin);
        interval.extent = Extent::Affine { lo: exprs.binary(BinaryOp::Mul, two, margin), hi: end, step: 1 };
        interval.offsets = (2 * interval.offsets.0.min(-interval.offsets.1), 0);
        (interval.name, interval.direction) = (format!("{}_folded", interval.name), Direction::Ascending);
    }
}

/// The least rank of a range that lies so evenly around the fold that it has all the greater ones.
fn first_rank(piece: &Conjunction, index: Symbol, sum: &Affine) -> Option<Affine> {
    let bounds = Some(piece.bounds(index)).filter(|bounds| bounds.stride.is_none() && bounds.rest.is_empty())?;
    let (below, above) = (bounds.lower.iter().exactly_one().ok()?, sum - bounds.upper.iter().exactly_one().ok()?);
    matches!((below - &above).as_constant(), Some(0 | 1)).then(|| above + below)
}
