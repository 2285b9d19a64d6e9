//! Splits index sets so that most of the work falls out of a dependence cycle (Griebl, Feautrier and Lengauer, "Index set
//! splitting", 2000).
//!
//! Within one block of `k`, the updates of an LU factorization depend on each other only where `i` or `j` is in that block
//! too; the rest is a matrix product. Within one `k` of Floyd and Warshall's algorithm, only the row and the column at `k`
//! are read; the rest is parallel.

use super::Planner;
use super::plan::{Around, Move};
use super::problem::{Piece, Problem};
use super::search::Carries;
use itertools::Itertools;
use pleach_expr::{Affine, Symbol};
use pleach_space::{Conjunction, Constraint};

/// Splitting stops at this many pieces, since each becomes code.
const MOST_PIECES: usize = 24;

/// The parts of a piece in which `index` is before, within and after `first..=last`, with what each has more.
fn thirds(piece: &Piece, index: usize, first: &Affine, last: &Affine) -> Vec<(Piece, Conjunction)> {
    let at = Symbol::index(index);
    let sides = [
        vec![Constraint::less(at, first)],
        vec![Constraint::at_most(first, at), Constraint::at_most(at, last)],
        vec![Constraint::less(last, at)],
    ];
    let part = |(side, constraints): (usize, Vec<Constraint>)| {
        let more = Conjunction::from_iter(constraints);
        let mut part = piece.restricted(&more)?;
        part.short.extend((side == 1).then_some(index));
        Some((part, more))
    };
    sides.into_iter().enumerate().filter_map(part).collect()
}

/// Parts each index that stays on one side of the innermost loop's block into the values in that block and the others.
fn by_blocks(piece: &Piece, size: i128) -> Vec<(Piece, Conjunction)> {
    let first = piece.forms.last().cloned().unwrap_or_default() * size;
    let last = &first + (size - 1);
    let mut parts = vec![(piece.clone(), Conjunction::universe())];
    for &index in piece.free.iter().filter(|index| !piece.short.contains(index)) {
        let cut = |(part, more): (Piece, Conjunction)| match thirds(&part, index, &first, &last) {
            sides if sides.len() == 3 => vec![(part, more)],
            sides => sides.into_iter().map(|(side, extra)| (side, more.intersect(&extra))).collect(),
        };
        parts = parts.into_iter().flat_map(cut).collect();
    }
    parts
}

impl Planner<'_> {
    /// A loop over blocks, if under it the work off the diagonal is a contraction, or is parallel where nothing was.
    pub(super) fn blocks(&self, problem: &Problem, around: Around, is_parallel: bool) -> Option<Move> {
        let main = &problem.pieces[problem.main()];
        if around.blocked || around.point.is_some() || !self.gathers(main) {
            return None;
        }
        let (index, size) = match (self.roles(main), &main.free[..]) {
            (Some(roles), _) => (roles.sum, self.sizes.block),
            // A triangular solve keeps its rows whole.
            (None, [_, _]) if main.forms.is_empty() && !is_parallel => {
                (*self.by_contiguity(main).first()?, self.sizes.jammed_rows)
            }
            _ => return None,
        };
        main.is_uneven(index).then_some(())?;
        let choice = self.loop_over(problem, index, Carries::Order)?;
        let forms = choice.indices.iter().map(|&index| Affine::from(Symbol::index(index)).floor_div(size));
        let mut inner = problem.within(&forms.collect_vec());
        inner.pieces.iter_mut().zip(&choice.indices).for_each(|(piece, &index)| piece.short.push(index));
        let inner = inner.split(|piece| by_blocks(piece, size));
        self.spend(inner.edges.len() * inner.pieces.len())?;

        let gains = |members: Vec<usize>| {
            let part = inner.part(&members);
            let main = &part.pieces[part.main()];
            let mut long = main.free.iter().filter(|index| !main.short.contains(index));
            part.depth() == problem.depth()
                && (self.contraction(&part).is_some()
                    || !is_parallel && long.any(|&index| self.loop_over(&part, index, Carries::Updates).is_some()))
        };
        (inner.pieces.len() <= MOST_PIECES && inner.components().into_iter().any(gains))
            .then(|| Move::Block(choice, inner))
    }

    /// Cuts a lone piece at the value of a loop around, if some of its dependences start only there.
    pub(super) fn split_at_pivot(&self, problem: &Problem, order: &[usize]) -> Option<Problem> {
        let [piece] = &problem.pieces[..] else { return None };
        let pivots = order.iter().filter(|index| !piece.short.contains(index)).cartesian_product(&piece.forms);
        let mut pivots = pivots.filter(|(_, pivot)| pivot.as_shifted_symbol().is_some());
        let (&index, pivot) = pivots.find(|&(&index, pivot)| {
            problem.ordering().any(|edge| edge.implies(&Constraint::equal(Symbol::index(index), pivot)))
        })?;
        // Each cut triples the code.
        (piece.condition.constraints().len() < 2).then_some(())?;
        let parts = problem.split(|piece| thirds(piece, index, pivot, pivot));
        (parts.components().len() > 1).then_some(parts)
    }
}
