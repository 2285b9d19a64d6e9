//! Deep halos on a periodic dimension: the ranks at its ends compute ghosts that are images of its other end.
//!
//! ```text
//! forall x in 0..n { u[x] = v[(x+1) % n] }     =>     forall x in -w..n+w { u[x] = v[x+1] }
//! u[ix[p]] += s[p]                             =>     for image in -1..2 { u[ix[p] + image*n] += s[p] }
//! ```

use crate::dimension::{Dimension, Place};
use crate::grid::{Grid, steering};
use crate::rank::Builder;
use crate::reach::Reach;
use itertools::Itertools;
use pleach_expr::{Affine, BinaryOp, Direction, ExprId, Node, Rewritten, Symbol, Type};
use pleach_scope::{Action, Equation, EquationId, Subscript};
use pleach_space::{Conjunction, Constraint, Extent, Interval};

/// How an equation goes on past the ends of a periodic dimension.
#[derive(Clone, Copy)]
enum Turn {
    /// Its loop at this depth, which sweeps the period, goes further.
    Sweep(usize),
    /// It runs once more a period below its place, and a period above.
    Images,
}

impl Grid<'_> {
    /// Whether an equation can run in the ghosts of all periodic dimensions, and write there what their cells get.
    pub fn goes_around(&self, id: EquationId) -> bool {
        self.partial(id) != 0 || self.periodic(id).all(|(_, dimension)| self.turn(id, dimension).is_some())
    }

    /// The periodic dimensions on which an equation has a place, with their cuts.
    fn periodic(&self, id: EquationId) -> impl Iterator<Item = (usize, &Dimension)> {
        self.dimensions.iter().enumerate().filter(move |it| it.1.is_periodic() && *it.1.place(id) != Place::Everywhere)
    }

    fn turn(&self, id: EquationId, dimension: &Dimension) -> Option<Turn> {
        let (program, equation) = (self.program, &self.program[id]);
        let lies_along = |node: &Node| matches!(*node, Node::Load(array, _) if dimension.axis(array).is_some());
        let mut arrays = equation.accesses.iter().map(|it| it.array);
        arrays.all(|array| dimension.wraps(array) || dimension.axis(array).is_none()).then_some(())?;
        match dimension.place(id) {
            Place::At(place) if place.mentions(|symbol| !symbol.is_param()) => {
                let (index @ Symbol::Index(depth), 0) = place.as_shifted_symbol()? else { return None };
                self.sweeps(id, dimension, index).then_some(Turn::Sweep(depth as usize))
            }
            _ => (!steering(equation, usize::MAX).any(|it| program.exprs.any(it, lies_along))).then_some(Turn::Images),
        }
    }

    /// Whether an index goes over the whole period, and serves only to choose cells along it.
    fn sweeps(&self, id: EquationId, dimension: &Dimension, index: Symbol) -> bool {
        let (program, exprs, equation) = (self.program, &self.program.exprs, &self.program[id]);
        let period = span(index, dimension, [0; 2]);
        let is_whole = |piece: &Conjunction| {
            let own = piece.constraints().iter().filter(|it| it.form().mentions(|symbol| symbol == index));
            own.clone().count() == period.len() && own.into_iter().all(|it| period.contains(it))
        };
        let Action::Assign { value, .. } = equation.action else { return false };
        let mut others = steering(equation, usize::MAX).chain([value]).collect_vec();
        others.extend(equation.guards.iter().map(|guard| guard.condition));
        for (access, it) in program.accesses(id) {
            let along = dimension.axis(it.array);
            let is_own = |axis: usize| it.subscripts[axis] == Subscript::Affine(index.into());
            if !along.is_none_or(is_own) && dimension.unwrapped(program, access).is_none() {
                return false;
            }
            let subscripts =
                it.element.into_iter().flat_map(|element| exprs[element].operands().into_iter().enumerate());
            others.extend(subscripts.filter(|it| Some(it.0) != along).map(|it| it.1));
        }
        let others = exprs.post_order_until(others, |it| matches!(exprs[it], Node::Load(..)));
        equation.domain.pieces().iter().all(is_whole) && others.iter().all(|&it| exprs[it] != Node::Var(index))
    }
}

/// That an index lies at most `widths` outside the core.
fn span(index: Symbol, dimension: &Dimension, widths: [i128; 2]) -> [Constraint; 2] {
    [Constraint::at_most(&dimension.core.0 - widths[0], index), Constraint::less(index, &dimension.core.1 + widths[1])]
}

impl Builder<'_> {
    /// Lets an equation run past the ends of the periodic dimensions. Tells the cuts, one bit each, along which it then
    /// keeps within `run` of the rank's cells already.
    pub fn go_around(&mut self, id: EquationId, equation: &mut Equation, run: Reach) -> u8 {
        let (grid, mut tests, mut cuts) = (self.grid, Vec::new(), 0);
        for (cut, dimension) in grid.periodic(id) {
            match grid.turn(id, dimension).expect("the plan is proved") {
                Turn::Sweep(depth) => {
                    let (index, widths) = (Symbol::index(depth), run.0[cut]);
                    let further = |piece: &Conjunction| {
                        let rest = piece.filtered(|form| !form.mentions(|symbol| symbol == index));
                        rest.intersect(&span(index, dimension, widths).into_iter().collect())
                    };
                    equation.domain = equation.domain.pieces().iter().map(further).collect();
                    equation.space.intervals[depth].offsets = (-widths[0] as i64, widths[1] as i64);
                }
                Turn::Images => {
                    let shift = self.repeat(equation, dimension);
                    tests.push(self.is_near(id, cut, shift, run));
                    cuts |= 1 << cut;
                }
            }
        }
        if let Some(condition) = self.block.program.exprs.fold(BinaryOp::And, tests) {
            self.test(id, equation, condition);
        }
        cuts
    }

    /// Puts an equation into a loop over its images, and gives their distance from the cell.
    fn repeat(&mut self, equation: &mut Equation, dimension: &Dimension) -> ExprId {
        let (depth, name) = (equation.depth(), format!("{}.image", dimension.name));
        let index = Symbol::index(depth);
        let [lo, hi, image, period] =
            [Affine::from(-1), 2.into(), index.into(), dimension.core.1.clone()].map(|form| self.block.expr(form));
        // Statements that shared their innermost loop share this one too.
        let before = self.equations.last().filter(|last| {
            last.space.shared_depth(&equation.space) == depth
                && last.guards.split_last().is_some_and(|guards| guards.1 == equation.guards)
        });
        let shared = before.and_then(|last| last.space.intervals.get(depth)).filter(|it| it.name == name).cloned();
        let interval = shared.unwrap_or_else(|| Interval {
            name,
            stamp: self.stamp(),
            extent: Extent::Affine { lo, hi, step: 1 },
            offsets: (0, 0),
            direction: Direction::Ascending,
            sub_iterators: Vec::new(),
        });
        equation.space.intervals.push(interval);
        equation.domain = equation.domain.with(Constraint::at_most(-1, index)).with(Constraint::at_most(index, 1));
        let (shift, mut done) = (self.block.binary(BinaryOp::Mul, image, period), Rewritten::default());
        equation.map_exprs(|root| {
            self.block.program.exprs.rewrite(root, &mut done, |exprs, id| {
                let Node::Load(array, mut subscripts) = exprs[id].clone() else { return id };
                let Some(axis) = dimension.axis(array) else { return id };
                subscripts[axis] = exprs.binary(BinaryOp::Add, subscripts[axis], shift);
                exprs.with_operands(id, &subscripts)
            })
        });
        shift
    }

    /// Whether an image lies within `run` of the rank's cells. A place outside the period is for all ranks to report.
    fn is_near(&mut self, id: EquationId, cut: usize, shift: ExprId, run: Reach) -> ExprId {
        let (dimension, block) = (&self.grid.dimensions[cut], &mut self.block);
        let place = match dimension.place(id) {
            &Place::Data(key, offset) => block.by(BinaryOp::Add, key, offset),
            Place::At(place) => block.expr(place),
            Place::Everywhere => unreachable!("only what has a place has images"),
        };
        let ([first, end], image) = (block.edges[cut].core, block.binary(BinaryOp::Add, place, shift));
        let near = [Affine::from(first) - run.0[cut][0], Affine::from(end) + run.0[cut][1]];
        let is_far = self.is_outside(image, near);
        let is_wrong = self.is_outside(place, dimension.core.clone().into());
        self.block.binary(BinaryOp::Le, is_far, is_wrong)
    }

    /// 1 if a value is not in `lo..hi`, and else 0. It has no branch, which would keep a nest out of time tiles.
    pub fn is_outside(&mut self, value: ExprId, [lo, hi]: [Affine; 2]) -> ExprId {
        let [below, above] = [(BinaryOp::Lt, lo), (BinaryOp::Ge, hi)].map(|(op, end)| {
            let end = self.block.expr(end);
            let is_past = self.block.binary(op, value, end);
            self.block.program.exprs.cast(Type::I64, is_past)
        });
        self.block.binary(BinaryOp::Add, below, above)
    }
}
