//! A kernel's vertical loops, in sections.
//!
//! `forall i in 0..n { x[0, i] = 0 }; for k in 1..m { forall i in 0..n { x[k, i] = x[k-1, i] } }` has two sections along
//! `k`: the level `0..1`, and `1..m` forward.

use super::dimensions::{Dimensions, written_levels};
use crate::{Equation, EquationId, Program};
use pleach_expr::{Affine, Direction, Symbol};
use pleach_kernel::Axis;
use pleach_kernel::builder::Order;
use pleach_space::{Bounds, Stamp};
use rustc_hash::FxHashSet;

/// The sections along one dimension.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vertical {
    /// The name of an index that runs along it.
    pub index: String,
    /// In source order. A statement that has no level, such as one on a surface field outside all vertical loops, is in
    /// none.
    pub sections: Vec<Section>,
}

/// Neighbouring statements that run on the same levels in the same order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    /// A statement on one level that no vertical loop encloses is parallel.
    pub order: Order,
    /// The first level is the greatest of these. There are none if data decide.
    pub lower: Vec<Affine>,
    /// The last level is the least of these. There are none if data decide.
    pub upper: Vec<Affine>,
    /// The statements.
    pub equations: Vec<EquationId>,
}

fn order(equation: &Equation, depth: usize) -> Order {
    match equation.space.intervals[depth].direction {
        _ if equation.foralls.iter().any(|forall| forall.contains(&depth)) => Order::Parallel,
        Direction::Ascending => Order::Forward,
        Direction::Descending => Order::Backward,
    }
}

impl Program {
    /// The sections along the dimension of the first loop whose index has this name and subscripts an array, if there is
    /// one. Other loops over the same axes count, whatever their names.
    pub fn vertical(&self, index: &str) -> Option<Vertical> {
        self.first_vertical(|equation, depth| equation.space.intervals[depth].name == index)
    }

    /// The sections along the first `for` that stands around or in a `forall`, and along which a statement writes an axis
    /// that is no ring, if there is one: the vertical of a kernel that sweeps its columns.
    pub fn swept_vertical(&self) -> Option<Vertical> {
        self.first_vertical(|equation, depth| {
            let writes = equation.accesses.iter().filter(|it| it.mode.writes() && !self.is_scalar(it.array));
            let mut axes = writes.flat_map(|write| self[write.array].axes.iter().zip(&write.subscripts));
            !equation.foralls.is_empty()
                && order(equation, depth) != Order::Parallel
                && axes.any(|(axis, at)| {
                    !matches!(axis, Axis::Ring(_)) && at.shifted_index().is_some_and(|it| it.0 == depth)
                })
        })
    }

    fn first_vertical(&self, is_vertical: impl Fn(&Equation, usize) -> bool) -> Option<Vertical> {
        let dimensions = Dimensions::new(self);
        let (index, dimension) = self
            .loops()
            .filter(|&(equation, depth)| is_vertical(equation, depth))
            .find_map(|(it, depth)| Some((it.space.intervals[depth].name.clone(), dimensions.of_loop(it, depth)?)))?;
        Some(Vertical { index, sections: self.sections(&dimensions, dimension) })
    }

    /// Each equation with the depth of each loop around it.
    fn loops(&self) -> impl Iterator<Item = (&Equation, usize)> {
        self.equations.iter().flat_map(|equation| (0..equation.depth()).map(move |depth| (equation, depth)))
    }

    fn sections(&self, dimensions: &Dimensions, vertical: usize) -> Vec<Section> {
        let stamp = |(equation, depth): (&Equation, usize)| equation.space.intervals[depth].stamp;
        let along = self.loops().filter(|&(equation, depth)| dimensions.of_loop(equation, depth) == Some(vertical));
        let stamps: FxHashSet<_> = along.map(stamp).collect();
        let (mut sections, mut waiting) = (Vec::<(Option<Stamp>, Section)>::new(), Vec::new());
        for (id, equation) in self.equation_ids().zip(&self.equations) {
            let depth = equation.space.intervals.iter().position(|interval| stamps.contains(&interval.stamp));
            let level = written_levels(equation).find(|it| dimensions.of_axis(it.0, it.1) == vertical);
            let levels = depth.map(|depth| self.level_bounds(equation, depth));
            waiting.push(id);
            let Some((lower, upper)) = levels.or_else(|| level.map(|it| (vec![it.2.clone()], vec![it.2.clone()])))
            else {
                // A `let` or a mask belongs to the statement that follows it.
                if !equation.accesses.last().is_some_and(|write| self.is_scalar(write.array)) {
                    waiting.clear();
                }
                continue;
            };
            let order = depth.map_or(Order::Parallel, |depth| order(equation, depth));
            let sweep = depth.filter(|_| order != Order::Parallel).map(|depth| stamp((equation, depth)));
            match sections.last_mut() {
                Some((last, it)) if *last == sweep && it.lower == lower && it.upper == upper => {
                    it.equations.append(&mut waiting)
                }
                _ => sections.push((sweep, Section { order, lower, upper, equations: std::mem::take(&mut waiting) })),
            }
        }
        sections.into_iter().map(|it| it.1).collect()
    }

    /// The lower and the upper bounds of the index at `depth`, with the regions along it. A statement that never runs
    /// has the levels `0..0`.
    fn level_bounds(&self, equation: &Equation, depth: usize) -> (Vec<Affine>, Vec<Affine>) {
        if equation.domain.is_empty() {
            return (vec![0.into()], vec![(-1).into()]);
        }
        let index = Symbol::index(depth);
        let shadow = equation.domain.hull().shadow(|symbol| !symbol.is_param() && symbol != index);
        let Bounds { lower, upper, .. } = shadow.gist(&self.context).bounds(index);
        (lower, upper)
    }
}
