//! Keeps the shifted copies of a subexpression in one temp, which an equation of its own fills.
//!
//! For `f(a[x-1]) + f(a[x]) + f(a[x+1])` over `0..n`, that is `w[x] = f(a[x])` over `-1..n+1` where `n >= 1`, and the
//! copies become `w[x-1]`, `w[x]` and `w[x+1]`. Each subscript follows one index, and each face of the widened box is one
//! that some copy reaches, so the new equation is in bounds whenever the old ones are.

use crate::shape::{Offset, Shapes};
use crate::sweep::{Sweep, right_side};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Direction, ExprId, Exprs, Rewritten, Symbol, Type};
use pleach_kernel::Axis;
use pleach_scope::{Action, Equation, EquationId, Program};
use pleach_space::{Conjunction, Constraint, Extent, Interval, Stamp};
use std::array;

/// A temp's rows are lengthened by at most this much at each end to line up with another array's.
const MOST_PADDING: i128 = 64;

/// The first index and the one after the last, along each axis of a temp.
pub(crate) type Extents = Vec<(Affine, Affine)>;

/// How to keep some copies of one shape.
pub(crate) struct Keep<'a> {
    sweep: &'a Sweep,
    /// The first equation that uses a copy.
    user: EquationId,
    /// How many of the loops around the sweep lie around the new equation too.
    outer: usize,
    /// The dimensions of the box that the temp has an axis for.
    dimensions: Vec<usize>,
    /// Each copy, and its shift from the one that the new equation computes.
    copies: Vec<(ExprId, Offset)>,
    /// What the new equation computes, in its own indices.
    pub value: ExprId,
}

impl<'a> Keep<'a> {
    /// The plan for an equation that stands inside `outer` loops.
    pub fn new(
        exprs: &mut Exprs,
        sweep: &'a Sweep,
        shapes: &Shapes,
        copies: &[ExprId],
        user: EquationId,
        outer: usize,
    ) -> Self {
        let places = copies.iter().map(|&id| shapes.place(id).expect("a copy has a place")).collect_vec();
        let dimensions = (0..sweep.ranges.len()).filter(|d| places[0].dimensions >> d & 1 == 1).collect_vec();
        // With the most central copy at no shift, most reads are as aligned as the rest of the sweep's.
        let median: Offset =
            array::from_fn(|d| places.iter().map(|it| it.anchor[d]).sorted().collect_vec()[places.len() / 2]);
        let distance = |&at: &usize| places[at].anchor.iter().zip(median).map(|(a, b)| (a - b).abs()).sum::<i16>();
        let central = (0..copies.len()).min_by_key(distance).expect("there is a copy");
        let shifts = places.iter().map(|it| array::from_fn(|d| it.anchor[d] - places[central].anchor[d]));
        let mut index = |depth| exprs.var(Symbol::index(depth), Type::I64);
        let mut renamed: Rewritten =
            dimensions.iter().enumerate().map(|(axis, d)| (index(sweep.outer + d), index(outer + axis))).collect();
        let value = exprs.rewrite(copies[central], &mut renamed, |_, id| id);
        Self { sweep, user, outer, dimensions, copies: copies.iter().copied().zip(shifts).collect(), value }
    }

    /// The least and the greatest shift along a dimension.
    fn margins(&self, dimension: usize) -> (i64, i64) {
        let shifts = self.copies.iter().map(|copy| i64::from(copy.1[dimension]));
        shifts.minmax().into_option().expect("there is a copy")
    }

    /// The widened box.
    fn widened(&self) -> Extents {
        let widen = |&dimension: &usize| {
            let ((first, last), (below, above)) = (&self.sweep.ranges[dimension], self.margins(dimension));
            (first + i128::from(below), last + i128::from(above + 1))
        };
        self.dimensions.iter().map(widen).collect()
    }

    /// The axes of the temp: the widened box, with rows like those of an array that the sweep uses if they hold it.
    pub fn extents(&self, program: &Program) -> Extents {
        let mut extents = self.widened();
        let row = extents.last_mut().expect("a kept value varies");
        let is_near = |excess: Affine| excess.as_constant().is_some_and(|excess| (0..=MOST_PADDING).contains(&excess));
        let like = program[self.user].accesses.iter().rev().find_map(|access| {
            let array = &program[access.array];
            let &axis = array.layout.order.last()?;
            let Axis::Range { lo, hi } = array.axes[axis] else { return None };
            let (lo, hi) = program.exprs.affine(lo).zip(program.exprs.affine(hi))?;
            let is_along = self.sweep.followed(&access.subscripts[axis]) == self.dimensions.last().copied();
            (is_along && is_near(&row.0 - &lo) && is_near(&hi - &row.1)).then_some((lo, hi))
        });
        if let Some(like) = like {
            *row = like;
        }
        extents
    }

    /// Declares the temp, under a name that starts with `stem`.
    pub fn declare(&self, program: &mut Program, stem: &str) -> ArrayId {
        let is_free = |name: &String| {
            program
                .arrays
                .iter()
                .map(|it| &it.name)
                .chain(program.params.iter().map(|it| &it.name))
                .all(|it| it != name)
        };
        let name =
            (program.arrays.len()..).map(|number| format!("{stem}{number}")).find(is_free).expect("names abound");
        let axes = axes(&self.extents(program), &mut program.exprs);
        program.add_temp(name, program.exprs.ty(self.value), axes, program[self.user].span)
    }

    /// The points of the new equation. `around` holds of the parameters and its outer indices just when the sweep runs.
    pub fn domain(&self, around: &Conjunction) -> Conjunction {
        let sides = self.widened().into_iter().enumerate().flat_map(|(axis, (lo, hi))| {
            let index = Symbol::index(self.outer + axis);
            [Constraint::at_most(lo, index), Constraint::less(index, hi)]
        });
        let is_implied = |d: usize| self.dimensions.contains(&d) && self.margins(d) == (0, 0);
        let nonempty = self.sweep.nonempty().enumerate().filter(|it| !is_implied(it.0)).map(|it| it.1);
        around.intersect(&sides.chain(nonempty).collect())
    }

    /// The equation that fills `temp`, which has yet to be refreshed.
    pub fn equation(
        &self,
        program: &mut Program,
        temp: ArrayId,
        around: &Conjunction,
        stamps: &mut impl Iterator<Item = Stamp>,
    ) -> Equation {
        let (user, exprs) = (&program.equations[self.user.index()], &mut program.exprs);
        let mut space = user.space.project(self.outer);
        for (&dimension, stamp) in self.dimensions.iter().zip(stamps) {
            let (first, last) = &self.sweep.ranges[dimension];
            space.intervals.push(Interval {
                name: user.space.intervals[self.sweep.outer + dimension].name.clone(),
                stamp,
                extent: Extent::Affine { lo: exprs.from_affine(first), hi: exprs.from_affine(&(last + 1)), step: 1 },
                offsets: self.margins(dimension),
                direction: Direction::Ascending,
                sub_iterators: Vec::new(),
            });
        }
        let own = self.outer..space.depth();
        let indices = own.clone().map(|depth| exprs.var(Symbol::index(depth), Type::I64)).collect_vec();
        let target = exprs.load(temp, indices, exprs.ty(self.value));
        Equation {
            statement: user.statement,
            name: None,
            span: user.span,
            origin: user.origin.clone(),
            space,
            foralls: vec![own],
            domain: self.domain(around).into(),
            guards: user.guards.iter().filter(|guard| guard.depth <= self.outer).cloned().collect(),
            action: Action::Assign { target, update: None, value: self.value },
            accesses: Vec::new(),
            landmarks: Vec::new(),
        }
    }

    /// Each copy as a read of `temp`.
    pub fn reads(&self, exprs: &mut Exprs, temp: ArrayId) -> Rewritten {
        let read = |&(copy, shift): &(ExprId, Offset)| {
            let subscript = |&d: &usize| Affine::from(Symbol::index(self.sweep.outer + d)) + i128::from(shift[d]);
            let subscripts = self.dimensions.iter().map(|d| exprs.from_affine(&subscript(d))).collect_vec();
            (copy, exprs.load(temp, subscripts, exprs.ty(copy)))
        };
        self.copies.iter().map(read).collect()
    }
}

/// The axes with these extents.
pub(crate) fn axes(extents: &Extents, exprs: &mut Exprs) -> Vec<Axis> {
    extents.iter().map(|(lo, hi)| Axis::Range { lo: exprs.from_affine(lo), hi: exprs.from_affine(hi) }).collect()
}

/// Gives an equation of a sweep the right side `value`, with the substitutions in `reads`.
pub(crate) fn assign(program: &mut Program, id: EquationId, value: ExprId, reads: &mut Rewritten) {
    let new = program.exprs.rewrite(value, reads, |_, id| id);
    if new != right_side(&program[id]) {
        if let Action::Assign { value, .. } = &mut program.equations[id.index()].action {
            *value = new;
        }
        program.refresh(id);
    }
}
