//! The interior of a vector loop: the values at which no subscript wraps around or stops at an edge.
//!
//! `for x in 0..n { b[x] = a[(x-1) % n] + a[(x+2) % n] }` becomes vectors of `a[x-1] + a[x+2]` for `x in 1..n-2`, and two
//! short scalar loops that keep the `%`.

use super::{Generator, Placed, Visits};
use pleach_expr::{Affine, ExprId, Symbol};
use pleach_scope::{EquationId, Program};
use pleach_space::Conjunction;
use pleach_stree::scan::is_inside;
use pleach_stree::{Iteration, Mapping, Placement};
use std::rc::Rc;

/// Where the subscripts of a leaf that follow its vector loop are all affine.
#[derive(Clone, Default)]
pub(super) struct Interior {
    /// In that loop and those around it.
    pub points: Conjunction,
    /// The subscripts that are affine only there, with their values.
    subscripts: Vec<(ExprId, Affine)>,
}

impl Interior {
    /// That of a leaf under `loops`.
    pub fn new(program: &Program, equation: EquationId, placement: &Placement, loops: &[&Iteration]) -> Self {
        let (equation, mut interior) = (&program[equation], Self::default());
        let Some(depth) = loops.iter().position(|it| matches!(it.mapping, Mapping::Vector(_))) else { return interior };
        let in_loops = |symbol| placement.index(symbol);
        for access in &equation.accesses {
            for axis in 0..access.subscripts.len() {
                let Some((middle, element)) = equation.middle(access, axis).zip(access.element) else { continue };
                let when = middle.when.substitute(&in_loops);
                if when.mentions(|symbol| symbol == Symbol::loop_at(depth)) && !when.mentions(is_inside(depth + 1)) {
                    interior.points = interior.points.intersect(&when);
                    interior
                        .subscripts
                        .push((program.exprs[element].operands()[axis], middle.value.substitute(&in_loops)));
                }
            }
        }
        interior
    }
}

impl Generator<'_> {
    /// The subscripts of a leaf that are known to be affine here, with their values.
    pub(super) fn plain_subscripts(&mut self, Placed { interior, .. }: &Placed) -> Vec<(ExprId, ExprId)> {
        if !interior.points.constraints().iter().all(|constraint| self.known.implies(constraint)) {
            return Vec::new();
        }
        let is_known = |(_, form): &&(_, Affine)| !form.mentions(is_inside(self.loops.len()));
        let known: Vec<_> = interior.subscripts.iter().filter(is_known).collect();
        known.into_iter().map(|(subscript, form)| (*subscript, self.affine(form))).collect()
    }

    /// Whether a loop stays outside the interior of one of its leaves.
    pub(super) fn is_edge(&self, leaves: &[Rc<Placed>], span: &Visits) -> bool {
        let mut interiors = leaves.iter().map(|leaf| &leaf.interior).filter(|it| !it.subscripts.is_empty());
        interiors.any(|interior| self.known.excludes(&interior.points.intersect(&span.holds)))
    }
}
