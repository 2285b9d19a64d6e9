//! Parts the statements after an exchange into an interior, which overlaps it, and a rim, which waits for the ghosts.

use crate::block::SIDES;
use crate::dimension::Place;
use crate::grid::ids;
use crate::plan::Plan;
use crate::rank::Builder;
use crate::reach::Reach;
use itertools::Itertools;
use pleach_expr::{Affine, Symbol};
use pleach_scope::EquationId;
use pleach_space::{Conjunction, Constraint, Extent};
use std::ops::Range;

impl Builder<'_> {
    /// Adds the instances of some equations, which share `depth` loops, that keep `margin` from the block's faces.
    pub fn interior(&mut self, plan: &Plan, equations: Range<usize>, depth: usize, margin: Reach) {
        let first = self.equations.len();
        for id in ids(equations) {
            let equation = self.local(plan, id);
            let inside = self.restricted(id, equation, margin.zip(margin, |width, _| -width), u8::MAX);
            self.equations.push(inside);
        }
        self.renumber(first, depth);
    }

    /// Adds the instances of some equations that lie within `margin` of the block's faces. The faces that consist of
    /// whole rows share their loops, and each of those that cut across rows has its own.
    pub fn rim(&mut self, plan: &Plan, equations: Range<usize>, depth: usize, margin: Reach) {
        let grid = self.grid;
        let faces = (0..grid.dimensions.len()).cartesian_product(0..2).filter(|&(cut, side)| margin.0[cut][side] > 0);
        let cuts_rows = |&(cut, _): &(usize, usize)| {
            ids(equations.clone()).any(|id| {
                let innermost = Symbol::index(grid.program[id].depth() - 1);
                matches!(grid.dimensions[cut].place(id), Place::At(form) if form.mentions(|it| it == innermost))
            })
        };
        let (across, along): (Vec<_>, Vec<_>) = faces.partition(cuts_rows);
        let (faces, ends) = ([&along[..], &across].concat(), along.len()..=along.len() + across.len());
        for (from, to) in [0].into_iter().chain(ends).dedup().tuple_windows() {
            let first = self.equations.len();
            for id in ids(equations.clone()) {
                let (mut inside, mut rim) = (Conjunction::universe(), Vec::new());
                for &(cut, side) in &faces[..to] {
                    let Place::At(place) = grid.dimensions[cut].place(id) else { unreachable!("a sweep has places") };
                    let (width, outward) = (margin.0[cut][side], SIDES[side].1);
                    let room = (Affine::from(self.edges(cut, -width)[side]) - place) * outward - width - side as i128;
                    rim.push(inside.with(Constraint::less(&room, 0)));
                    inside.add(Constraint::at_most(0, room));
                }
                self.statement(plan, id);
                let equation = self.equations.last_mut().expect("it was just added");
                equation.domain = equation.domain.intersect(&rim.drain(from..).collect());
                if from >= along.len() {
                    self.narrow_row(id, faces[from], margin);
                }
            }
            self.renumber(first, depth);
        }
    }

    /// Writes a face into the range of the last equation's innermost loop, so that no other loop is fused with it.
    fn narrow_row(&mut self, id: EquationId, (cut, side): (usize, usize), margin: Reach) {
        let (width, last) = (margin.0[cut][side], self.equations.len() - 1);
        let Place::At(place) = self.grid.dimensions[cut].place(id) else { unreachable!("a sweep has places") };
        let (depth, face) = (self.equations[last].depth() - 1, self.edges(cut, -width)[side]);
        let end = Affine::from(face) - width * SIDES[side].1 - place + Symbol::index(depth);
        if let Extent::Affine { lo, hi, step: 1 } = &mut self.equations[last].space.intervals[depth].extent
            && !end.mentions(|symbol| !symbol.is_param())
        {
            let (bound, end) = (if side == 0 { hi } else { lo }, self.block.expr(end));
            *bound = self.block.binary(SIDES[1 - side].0, *bound, end);
        }
    }
}
