//! One equation as a rank runs it: on its own cells, with ghosts for what lies around them.

use crate::block::{FAR, SIDES};
use crate::dimension::{Dimension, Lie, Place};
use crate::plan::{Combine, Plan};
use crate::rank::Builder;
use crate::reach::Reach;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId, Node, Rational, Rewritten, Symbol};
use pleach_scope::{AccessId, Action, Equation, EquationId, Guard};
use pleach_space::{Conjunction, Constraint};

impl Builder<'_> {
    /// Adds the instances of an equation that the rank runs.
    pub fn statement(&mut self, plan: &Plan, id: EquationId) {
        let (mut equation, run, partial) = (self.local(plan, id), plan.runs[id.index()], self.grid.partial(id));
        if let Action::Assign { target, update: None, value } = equation.action
            && partial != 0
        {
            let exprs = &mut self.block.program.exprs;
            let (ty, zero) = (exprs.ty(value), exprs.int(0));
            let action = Action::Assign { target, update: None, value: exprs.cast(ty, zero) };
            let cleared = self.restricted(id, Equation { action, ..equation.clone() }, run, !partial);
            self.equations.push(cleared);
        }
        let goes_around = partial == 0 && plan.round(id).is_some();
        let done = if goes_around { self.go_around(id, &mut equation, run) } else { 0 };
        let equation = self.restricted(id, equation, run, !done);
        self.equations.push(equation);
    }

    /// The edges from which a width counts. The interior keeps away from the ends of a periodic dimension too.
    pub fn edges(&self, cut: usize, width: i128) -> [Symbol; 2] {
        let edges = &self.block.edges[cut];
        if width < 0 && self.grid.dimensions[cut].is_periodic() { edges.core } else { edges.used }
    }

    /// An equation that reads ghosts in place of wrapping around, and adds to a partial sum only what is its own.
    pub fn local(&mut self, plan: &Plan, id: EquationId) -> Equation {
        let (grid, program) = (self.grid, self.grid.program);
        let (mut equation, mut done) = (program[id].clone(), Rewritten::default());
        // An element in the subscript of another comes first.
        for (access, it) in program.accesses(id).unique_by(|it| it.1.element).sorted_by_key(|it| it.1.element) {
            let element = it.element.expect("no statement is opaque");
            for dimension in grid.dimensions.iter().filter(|dimension| dimension.wraps(it.array)) {
                let exprs = &mut self.block.program.exprs;
                let known = exprs.rewrite(element, &mut done, |_, id| id);
                let (mut subscripts, axis) = (exprs[known].operands(), dimension.axis(it.array).expect("it wraps"));
                subscripts[axis] = self.among_ghosts(dimension, access, axis, subscripts[axis]);
                done.insert(element, self.block.program.exprs.with_operands(known, &subscripts));
            }
        }
        if !done.is_empty() {
            equation.map_exprs(|root| self.block.program.exprs.rewrite(root, &mut done, |_, id| id));
        }
        self.count_once(plan, id, &mut equation);
        equation
    }

    /// A subscript of an array that has ghosts past its ends. One that is out of bounds must not find those.
    fn among_ghosts(&mut self, dimension: &Dimension, access: AccessId, axis: usize, subscript: ExprId) -> ExprId {
        match dimension.unwrapped(self.grid.program, access) {
            Some(form) => self.block.expr(form),
            None if self.grid.program.needs_check(access, axis) => {
                let (is_wrong, far) = (self.is_outside(subscript, dimension.core.clone().into()), self.block.expr(FAR));
                let way = self.block.binary(BinaryOp::Sub, far, subscript);
                let way = self.block.binary(BinaryOp::Mul, is_wrong, way);
                self.block.binary(BinaryOp::Add, subscript, way)
            }
            None => subscript,
        }
    }

    /// Of the ranks that all run an equation of a sum or a product, only the first brings its value in.
    fn count_once(&mut self, plan: &Plan, id: EquationId, equation: &mut Equation) {
        let (grid, program, exprs) = (self.grid, self.grid.program, &mut self.block.program.exprs);
        let written = grid.write(id).map(|write| program[write].array);
        let around = plan.combines.iter().find(|it| Some(it.array) == written && it.equations.contains(&id.index()));
        if let Action::Assign { value, .. } = &mut equation.action
            && let Some(&Combine { op: Some(op @ (BinaryOp::Add | BinaryOp::Mul)), cuts, .. }) = around
        {
            let (ty, one) = (exprs.ty(*value), i64::from(op == BinaryOp::Mul));
            let identity = if ty.is_float() { exprs.real(Rational::from(one), ty) } else { exprs.int(one) };
            let copies = self.block.edges.iter().enumerate().filter(|it| (cuts & !grid.partial(id)) >> it.0 & 1 == 1);
            let is_first: Conjunction = copies.map(|(_, edges)| Constraint::at_most(edges.cut.part, 0)).collect();
            if *value != identity {
                let is_first = is_first.to_expr(exprs);
                *value = exprs.select(is_first, *value, identity);
            }
        }
    }

    /// Keeps the instances whose place lies within `run` of the rank's own cells, along these cuts.
    pub fn restricted(&mut self, id: EquationId, mut equation: Equation, run: Reach, cuts: u8) -> Equation {
        let mut tests = Vec::new();
        for (cut, dimension) in self.grid.dimensions.iter().enumerate().filter(|it| cuts >> it.0 & 1 == 1) {
            let (widths, guards) = (run.0[cut], &equation.guards);
            let edges = [0, 1].map(|side| self.edges(cut, widths[side])[side]);
            match dimension.place(id) {
                Place::Everywhere => {}
                Place::At(place) => {
                    let is_free =
                        |index| !guards.iter().flat_map(|it| &it.set).any(|set| set.mentions(|it| it == index));
                    let pieces = equation.domain.pieces().iter().cloned();
                    equation.domain =
                        pieces.map(|it| self.block.restrict(it, place, (edges, widths), is_free)).collect();
                }
                // What lies outside every array falls to the ranks at the ends, which report it.
                &Place::Data(key, shift) => tests.extend([0, 1].map(|side| {
                    let (inner, outward) = SIDES[side];
                    let limit = self.block.expr(outward * FAR * 3 / 4);
                    let edge = self
                        .block
                        .expr(Affine::from(self.block.edges[cut].owned[side]) + outward * widths[side] - shift);
                    let near = self.block.binary(inner, key, limit);
                    self.block.binary([BinaryOp::Ge, BinaryOp::Lt][side], near, edge)
                })),
            }
        }
        if let Some(condition) = self.block.program.exprs.fold(BinaryOp::And, tests) {
            self.test(id, &mut equation, condition);
        }
        equation
    }

    /// Puts an equation under a test of its place, ahead of the masks that read there.
    pub fn test(&mut self, id: EquationId, equation: &mut Equation, condition: ExprId) {
        let (grid, exprs) = (self.grid, &self.block.program.exprs);
        let is_sparse = |array| {
            let mut placed = grid.dimensions.iter().filter(|it| matches!(it.place(id), Place::Data(..)));
            placed.any(|it| it.lie(array) != Lie::Copied)
        };
        let loads = |root, test: &dyn Fn(ArrayId) -> bool| {
            exprs.any(root, |node| matches!(*node, Node::Load(it, _) if test(it)))
        };
        let position = equation.guards.iter().position(|guard| loads(guard.condition, &is_sparse));
        let (position, depth) = (position.unwrap_or(equation.guards.len()), equation.depth());
        // The equation before may have the same test, which still holds unless that equation changes it.
        let before = self.equations.last().filter(|last| {
            let Action::Assign { target, .. } = last.action else { return false };
            last.space.shared_depth(&equation.space) == depth
                && last.guards.get(..position) == Some(&equation.guards[..position])
                && !loads(condition, &|array| matches!(exprs[target], Node::Load(written, _) if written == array))
        });
        let shared = before
            .and_then(|last| last.guards.get(position))
            .filter(|it| (it.condition, it.depth) == (condition, depth));
        let own = shared.map(|guard| guard.id);
        let id = own.unwrap_or_else(|| self.guard_id());
        equation.guards.insert(position, Guard { id, depth, condition, set: None });
    }
}
