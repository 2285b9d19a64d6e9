//! Loops on one thread: the values that each visits, from the domains under it or from its own run-time bounds.

use super::{Generated, Generator, Placed, Unscannable};
use crate::ir::{Loop, Stmt, Trips, VariableId, VariableKind};
use itertools::Itertools;
use pleach_expr::{Affine, BinaryOp, Direction, ExprId, Symbol, Type};
use pleach_space::{Conjunction, Constraint, Extent, Set};
use pleach_stree::scan::Range;
use pleach_stree::{Iteration, Mapping, Node};
use std::rc::Rc;

/// The most copies, each under a test, that stand for a loop in a vector body.
const MOST_TESTED: i128 = 8;

impl Generator<'_> {
    pub(super) fn iteration(&mut self, node: &Node, iteration: &Iteration, leaves: &[Rc<Placed>]) -> Generated {
        if leaves.is_empty() {
            return Ok(());
        }
        if iteration.dynamic == Some(Extent::While) {
            return self.restrict_to(leaves, |this| this.repeat(node, iteration));
        }
        self.with_packs(node, |this| this.separated(node, iteration))
    }

    /// One loop for all the leaves under `node`.
    pub(super) fn whole(&mut self, node: &Node, iteration: &Iteration) -> Generated {
        let leaves = self.leaves(node);
        if leaves.is_empty() {
            return Ok(());
        }
        self.with_span(iteration, &leaves, |this, span| match (iteration.mapping, &span.only) {
            (_, Some(value)) => this.once(node, iteration, &span, value),
            (Mapping::Vector(_), _) if this.is_edge(&leaves, &span) => this.serial(node, iteration, &span, Trips::Few),
            (Mapping::Vector(bytes), _) if this.lanes.is_none() => this.vectorized(node, iteration, &span, bytes),
            (Mapping::Unrolled, _) => this.unrolled(node, iteration, &span),
            (Mapping::Accumulated, _) if this.lanes.is_none() => this.accumulated(node, iteration, &span),
            (Mapping::Unfolded, _) if this.lanes.is_none() && span.step == 1 => this.unfolded(node, iteration, &span),
            _ => this.serial(node, iteration, &span, Trips::Any),
        })
    }

    /// The iteration at `value`, if that is one of the loop's.
    fn once(&mut self, node: &Node, iteration: &Iteration, span: &Visits, value: &Affine) -> Generated {
        let variable = Symbol::loop_at(self.loops.len());
        let is_visited = span.holds.substitute(&|symbol| (symbol == variable).then(|| value.clone()));
        if self.known.excludes(&is_visited) {
            return Ok(());
        }
        self.restrict(&is_visited.into(), |this| {
            let here = Conjunction::universe().with(Constraint::equal(variable, value));
            let value = this.affine(value);
            let body = this.nested(|this| {
                let variable = this.define(iteration, value);
                this.enter(variable, span, |this| match span.only {
                    Some(_) => this.children(node),
                    None => this.narrowed(node, &here, |this| {
                        this.known.assume(&here.clone().into());
                        this.children(node)
                    }),
                })
            })?;
            this.block.extend(body);
            Ok(())
        })
    }

    /// Declares the variable of a loop, with this value.
    pub(super) fn define(&mut self, iteration: &Iteration, value: ExprId) -> VariableId {
        let (variable, _) = self.function.declare(&iteration.name, Type::I64, 1, VariableKind::Constant);
        match self.lanes.as_mut().zip(self.function.exprs.affine(value)) {
            // Jammed copies can share loads only if their subscripts are spelt alike.
            Some((lanes, form)) => _ = lanes.jammed.insert(variable, form),
            None => self.block.push(Stmt::Let(variable, value)),
        }
        variable
    }

    /// Writes out the iterations, if their number is a constant for which there is room.
    fn unrolled(&mut self, node: &Node, iteration: &Iteration, span: &Visits) -> Generated {
        let (room, step) = (self.room, i128::from(span.step));
        let trips =
            span.forms.as_ref().and_then(|(first, last)| Some((first, (last - first).as_constant()? / step + 1)));
        // In a vector body, a test for each copy costs far less than gathering the lanes of updates in each trip.
        let gathers = node.equations().flat_map(|id| self.scope.writes_of(id)).any(|&it| self.program[it].mode.reads());
        let leaves = if self.lanes.is_some() && step == 1 && gathers { self.leaves(node) } else { Vec::new() };
        let variable = Symbol::loop_at(self.loops.len());
        let mut windows = leaves.iter().map(|leaf| leaf.short.iter().find(|window| window.variable == variable));
        let window = windows.all_equal_value().ok().flatten().filter(|window| window.length <= MOST_TESTED);
        let trips = trips.filter(|(_, trips)| (1..=room).contains(trips));
        let Some((first, trips)) = trips.or(window.map(|window| (&window.first, window.length))) else {
            return self.serial(node, iteration, span, Trips::Any);
        };
        self.with_room(room / trips, |this| {
            let mut values = (0..trips).map(|trip| first + trip * step).collect_vec();
            if iteration.direction == Direction::Descending {
                values.reverse();
            }
            values.iter().try_for_each(|value| this.once(node, iteration, span, value))
        })
    }

    /// Counts up in twos from the first even value, and is reflected onto the odd ones behind the last.
    fn unfolded(&mut self, node: &Node, iteration: &Iteration, span: &Visits) -> Generated {
        self.counted(iteration, span, Trips::Any, |this, counter| {
            let (exprs, Visits { first, last, .. }) = (&mut this.function.exprs, span);
            let (counter, one, two) = (exprs.var(counter.symbol(), Type::I64), exprs.int(1), exprs.int(2));
            let parity = exprs.binary(BinaryOp::Mod, *first, two);
            let start = exprs.binary(BinaryOp::Sub, parity, *first);
            let (up, mirror) = (exprs.add_multiple(start, 2, counter), exprs.add_multiple(one, 2, *last));
            let down = exprs.binary(BinaryOp::Sub, mirror, up);
            let value = exprs.binary(BinaryOp::Min, up, down);
            let variable = this.define(iteration, value);
            this.enter(variable, span, |this| this.children(node))
        })
    }

    /// Makes some loops that cover `points`, and has `write` make their body, which must test what is left.
    pub(super) fn scan(
        &mut self,
        points: &Set,
        loops: &[&Iteration],
        trips: Trips,
        write: &mut dyn FnMut(&mut Self) -> Generated,
    ) -> Generated {
        let [iteration, inner @ ..] = loops else { return write(self) };
        let range = Range::new(std::iter::once(points), self.loops.len(), &self.known).ok_or(Unscannable)?;
        self.restrict(&range.outer.clone().into(), |this| {
            let span = this.visits(range);
            this.counted(iteration, &span, trips, |this, variable| {
                this.enter(variable, &span, |this| this.scan(points, inner, trips, write))
            })
        })
    }

    /// Works out the values that a loop visits, and has `write` make the loop.
    pub(super) fn with_span(
        &mut self,
        iteration: &Iteration,
        leaves: &[Rc<Placed>],
        write: impl FnOnce(&mut Self, Visits) -> Generated,
    ) -> Generated {
        let Some(Extent::Dynamic { lo, hi, step }) = iteration.dynamic else {
            let range = self.range(leaves)?;
            return self.restrict(&range.outer.clone().into(), |this| {
                let span = this.visits(range);
                write(this, span)
            });
        };
        self.restrict_to(leaves, |this| {
            let variable = Symbol::loop_at(this.loops.len());
            let form = |bound| Some(this.program.exprs.affine(bound)?.substitute(&|s| leaves[0].placement.index(s)));
            let above = form(lo)
                .map(|lo| [Constraint::at_most(&lo, variable), Constraint::multiple_of(lo - variable, step.into())]);
            let holds = above.into_iter().flatten().chain(form(hi).map(|hi| Constraint::less(variable, hi))).collect();
            let (lo, hi) = (this.control(leaves, lo), this.control(leaves, hi));
            let (first, hi) = (this.bind("first", lo), this.bind("end", hi));
            // `hi - 1` would wrap around at the least integer.
            let runs = this.binary(BinaryOp::Lt, first, hi);
            let last = this.offset(hi, -1);
            let then = this.nested(|this| write(this, Visits { step, ..Visits::between(first, last, holds) }))?;
            this.block.push(Stmt::when(runs, then));
            Ok(())
        })
    }

    pub(super) fn range(&self, leaves: &[Rc<Placed>]) -> Generated<Range> {
        Range::new(leaves.iter().map(|leaf| &leaf.placement.points), self.loops.len(), &self.known).ok_or(Unscannable)
    }

    pub(super) fn visits(&mut self, range: Range) -> Visits {
        let (first, last) = (self.bound(&range.lower, BinaryOp::Min), self.bound(&range.upper, BinaryOp::Max));
        let step = range.step as i64;
        let only = |bounds: &[Vec<Affine>]| bounds.iter().flatten().exactly_one().ok().cloned();
        let only_value = match (&range.lower[..], &range.upper[..]) {
            ([lower], [upper]) => lower.iter().find(|form| upper.contains(form)).cloned(),
            _ => None,
        };
        Visits {
            only: only_value,
            first,
            last,
            step,
            forms: only(&range.lower).zip(only(&range.upper)),
            holds: range.holds,
            test: range.test.into(),
        }
    }

    /// `outer` over the pieces of the opposite extreme of each piece's forms.
    pub(super) fn bound(&mut self, pieces: &[Vec<Affine>], outer: BinaryOp) -> ExprId {
        let inner = if outer == BinaryOp::Min { BinaryOp::Max } else { BinaryOp::Min };
        let mut extremes = Vec::new();
        for forms in pieces {
            let forms = forms.iter().map(|form| self.affine(form)).collect_vec();
            extremes.extend(self.function.exprs.fold(inner, forms));
        }
        self.function.exprs.fold(outer, extremes).expect("a range has bounds")
    }

    pub(super) fn serial(&mut self, node: &Node, iteration: &Iteration, span: &Visits, trips: Trips) -> Generated {
        self.plan_prefetches(node, iteration);
        self.counted(iteration, span, trips, |this, variable| match this.lanes {
            Some(_) => this.inner_trip(node, span, variable),
            None => this.enter(variable, span, |this| this.children(node)),
        })
    }

    /// A loop over `span`, whose body `write` makes.
    pub(super) fn counted(
        &mut self,
        iteration: &Iteration,
        span: &Visits,
        trips: Trips,
        write: impl FnOnce(&mut Self, VariableId) -> Generated,
    ) -> Generated {
        let (variable, _) = self.function.declare(&iteration.name, Type::I64, 1, VariableKind::Constant);
        let body = self.nested(|this| write(this, variable))?;
        let step = self.int(span.step);
        let (first, last) = match iteration.direction {
            Direction::Ascending => (span.first, span.last),
            Direction::Descending if span.step == 1 => (span.last, span.first),
            Direction::Descending => {
                let length = self.binary(BinaryOp::Sub, span.last, span.first);
                let excess = self.binary(BinaryOp::Mod, length, step);
                (self.binary(BinaryOp::Sub, span.last, excess), span.first)
            }
        };
        self.block.push(Stmt::For(Loop { variable, first, last, step, direction: iteration.direction, trips, body }));
        Ok(())
    }

    /// An ascending loop, whose body `write` makes from its variable.
    pub(super) fn ascending(
        &mut self,
        name: &str,
        range: [ExprId; 2],
        step: usize,
        trips: Trips,
        write: impl FnOnce(&mut Self, ExprId) -> Generated,
    ) -> Generated {
        let (variable, value) = self.function.declare(name, Type::I64, 1, VariableKind::Constant);
        let (body, step) = (self.nested(|this| write(this, value))?, self.int(step as i64));
        self.block.push(Stmt::ascending(variable, range, step, trips, body));
        Ok(())
    }

    /// Has `write` make the body of a loop whose value is in `variable`.
    pub(super) fn enter(
        &mut self,
        variable: VariableId,
        span: &Visits,
        write: impl FnOnce(&mut Self) -> Generated,
    ) -> Generated {
        self.loops.push(variable);
        self.known.assume(&span.holds.clone().into());
        self.restrict(&span.test, write)
    }

    pub(super) fn repeat(&mut self, node: &Node, iteration: &Iteration) -> Generated {
        let (variable, trip) = self.function.declare(&iteration.name, Type::I64, 1, VariableKind::Mutable);
        let (zero, next) = (self.int(0), self.offset(trip, 1));
        let holds = Conjunction::universe().with(Constraint::at_most(0, Symbol::loop_at(self.loops.len())));
        let span = Visits::between(zero, zero, holds);
        let mut body = self.nested(|this| {
            this.await_element(node);
            this.enter(variable, &span, |this| this.children(node))
        })?;
        body.push(Stmt::Store { target: trip, value: next });
        self.block.extend([Stmt::Let(variable, zero), Stmt::Repeat(body)]);
        Ok(())
    }
}

/// The values that a loop visits: `first`, `first + step`, … up to `last`.
#[derive(Clone)]
pub(super) struct Visits {
    pub first: ExprId,
    pub last: ExprId,
    pub step: i64,
    /// The two ends, where each is one form.
    pub forms: Option<(Affine, Affine)>,
    /// The one value that there can be.
    pub only: Option<Affine>,
    /// What holds at each of them.
    pub holds: Conjunction,
    /// What the body has to test besides.
    pub test: Set,
}

impl Visits {
    /// Each value from `first` to `last`, at which `holds` does.
    pub fn between(first: ExprId, last: ExprId, holds: Conjunction) -> Self {
        Self { first, last, step: 1, forms: None, only: None, holds, test: Set::universe() }
    }
}
