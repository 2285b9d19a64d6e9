//! Skews a nest whose every loop carries a dependence into a permutable band, and runs it as wavefronts.
//!
//! A Gauss-Seidel sweep over `(t, i, j)` becomes the band `(t, t + i, 2*t + i + j)`, along which no dependence points
//! backward (Wolf and Lam, "A loop transformation theory and an algorithm to maximize parallelism", 1991). Tiles of the
//! outer two make a pipeline for threads. A few rows run side by side, each a little behind the one before, so that their
//! recurrences overlap.

use super::Planner;
use super::plan::{Around, Plan};
use super::problem::{Piece, Problem};
use itertools::Itertools;
use pleach_expr::{Affine, Symbol};
use pleach_stree::{Mapping, Sharing};

/// The most that a loop is skewed by the one before it.
const STEEPEST: i128 = 8;

/// Loops that can be nested in any order: the index that each takes, and its form.
pub(super) type Band = Vec<(usize, Affine)>;

impl Planner<'_> {
    /// The band of a perfect nest whose innermost loop is a recurrence.
    pub(super) fn band(&self, problem: &Problem) -> Option<Band> {
        let main = &problem.pieces[problem.main()];
        let space = &self.program[main.equation].space;
        let is_alike = |piece: &Piece| {
            piece.free == main.free
                && self.program[piece.equation].space.shared_depth(space) == space.depth()
                && self.program[piece.equation].depth() == space.depth()
        };
        if main.free.len() < 2 || !main.short.is_empty() || !problem.pieces.iter().all(is_alike) {
            return None;
        }
        let (mut band, mut inner) = (Band::new(), problem.clone());
        for &index in &main.free {
            self.spend(problem.edges.len())?;
            let own = Affine::from(Symbol::index(index)) * space.intervals[index].direction.sign();
            let before = band.iter().fold(Affine::default(), |sum, (_, form)| sum + form);
            let is_forward = |form: &Affine| problem.edges.iter().all(|edge| edge.ascends(form, form));
            let form = (0..=STEEPEST).map(|slope| &own + &before * slope).find(is_forward)?;
            inner.ordering().next()?;
            inner = inner.within(&vec![own; problem.pieces.len()]);
            band.push((index, form));
        }
        Some(band)
    }

    pub(super) fn wavefront(&self, problem: &Problem, band: &Band, around: Around) -> Option<Plan> {
        let [outer @ .., (row, rows), (column, columns)] = &band[..] else { return None };
        let main = &problem.pieces[problem.main()];
        let named = |index: usize, suffix: &str| format!("{}{suffix}", self.name(main, index));
        let mut loops = Vec::new();
        if main.forms.is_empty() && !around.threaded {
            let [task, stage] = self.sizes.pipeline(band.len());
            loops.push((named(band[0].0, "_task"), band[0].1.floor_div(task), Mapping::Threads(Sharing::Pipeline)));
            loops.push((named(band[1].0, "_stage"), band[1].1.floor_div(stage), Mapping::Serial));
        }
        loops.extend(outer.iter().map(|(index, form)| (named(*index, ""), form.clone(), Mapping::Serial)));
        loops.extend([
            (named(*row, "_tile"), rows.floor_div(self.sizes.jammed_rows), Mapping::Serial),
            (named(*column, "_front"), columns + rows, Mapping::Serial),
            (named(*row, ""), rows.clone(), Mapping::Unrolled),
        ]);
        let place = |piece: &Piece| {
            let forms = piece.forms.iter().chain(loops.iter().map(|(_, form, _)| form)).cloned().collect();
            Plan::Statement(Piece { forms, free: Vec::new(), ..piece.clone() })
        };
        let body = problem.pieces.iter().map(place).collect_vec();
        loops.iter().rev().fold(body, |body, (name, _, mapping)| vec![Plan::new(name.clone(), *mapping, body)]).pop()
    }
}
