//! The dimensions that are split, and the questions that plans ask about them and about the nests of a program.

use crate::dimension::{Dimension, Hindrance, Lie, Place};
use crate::reach::Reach;
use crate::subscript::{Along, range};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, ExprId, Node, Symbol};
use pleach_kernel::Role;
use pleach_scope::{AccessId, Action, Equation, EquationId, Program, Scope, Subscript};
use pleach_space::{Extent, Set};
use std::ops::Range;

/// The index of an outermost loop.
pub const TIME: Symbol = Symbol::Index(0);
/// An axis of a fixed length below this counts for little when the main statement is chosen.
const SHORT: i128 = 8;

/// A program with the dimensions along which it is split.
#[derive(Clone, Copy)]
pub struct Grid<'a> {
    pub scope: &'a Scope<'a>,
    pub program: &'a Program,
    pub dimensions: &'a [Dimension],
}

/// The access that spans most of the program's data, and its axes that follow an index, the slowest first.
pub fn seed(program: &Program) -> Option<(AccessId, Vec<usize>)> {
    let all = program.equation_ids().flat_map(|id| program.accesses(id)).filter(|it| !program.is_scalar(it.1.array));
    let spans = all.map(|(id, access)| {
        let order = program[access.array].layout.order.iter().copied();
        let moving = order.filter_map(|axis| Some((axis, Along { program, access: id, axis }.followed()?)));
        (id, moving.unique_by(|it| it.1).map(|it| it.0).collect_vec())
    });
    let weight = |(id, axes): &(AccessId, Vec<usize>)| {
        let (access, equation) = (&program[*id], &program[id.equation]);
        let length = |axis| range(program, access.array, axis).and_then(|(lo, hi)| (hi - lo).as_constant());
        let long = axes.iter().filter(|&&axis| length(axis).is_none_or(|length| length >= SHORT)).count();
        let is_dense = equation.accesses.iter().all(|it| !it.subscripts.contains(&Subscript::Unknown));
        let is_result = access.mode.writes() && program[access.array].role != Role::Temp;
        (long, is_dense, axes.len(), is_result, equation.accesses.len(), std::cmp::Reverse(*id))
    };
    spans.filter(|(_, axes)| !axes.is_empty()).max_by_key(weight)
}

/// The equations that share the outer `depth` loops of one.
pub fn body(program: &Program, id: EquationId, depth: usize) -> Range<usize> {
    let is_apart = |&other: &usize| program.shared_loops(id, EquationId::new(other)) < depth;
    let start = (0..id.index()).rfind(is_apart).map_or(0, |before| before + 1);
    start..(id.index() + 1..program.equations.len()).find(is_apart).unwrap_or(program.equations.len())
}

/// The statement that holds an equation, among those in its outer `depth` loops.
pub fn statement(program: &Program, id: EquationId, depth: usize) -> Range<usize> {
    body(program, id, depth + 1)
}

/// The statements that make up some equations, which share `depth` loops.
pub fn statements(program: &Program, equations: Range<usize>, depth: usize) -> impl Iterator<Item = Range<usize>> {
    let from = move |start: usize| (start < equations.end).then(|| statement(program, EquationId::new(start), depth));
    std::iter::successors(from(equations.start), move |last| from(last.end))
}

/// The ids in a range.
pub fn ids(equations: Range<usize>) -> impl DoubleEndedIterator<Item = EquationId> + Clone {
    equations.map(EquationId::new)
}

/// The first index of the outermost loop around an equation and the step of 1 or -1 to the next, if it has such.
pub fn first_step(program: &Program, id: EquationId) -> Option<(Affine, i128)> {
    let time = program[id].space.intervals.first().filter(|it| it.offsets == (0, 0))?;
    let (Extent::Affine { lo, hi, step: 1 }, sign) = (time.extent, time.direction.sign()) else { return None };
    Some((if sign > 0 { program.exprs.affine(lo)? } else { program.exprs.affine(hi)? - 1 }, sign))
}

/// The ids of all arrays.
pub fn arrays(program: &Program) -> impl Iterator<Item = ArrayId> + Clone + use<> {
    (0..program.arrays.len()).map(ArrayId::new)
}

/// Values of the outer `depth` indices, among which are all those at which an equation has instances.
pub fn outer_points(program: &Program, id: EquationId, depth: usize) -> Set {
    if depth == 0 {
        return Set::universe();
    }
    let is_inner = |symbol| matches!(symbol, Symbol::Index(own) if own as usize >= depth);
    program[id].domain.pieces().iter().map(|piece| piece.shadow(is_inner)).collect()
}

/// A start for a new equation in the outer `depth` loops of `model`: the same, with only those loops and their guards.
pub fn outside(model: &Equation, depth: usize) -> Equation {
    Equation {
        space: model.space.project(depth),
        foralls: model.foralls.iter().filter(|it| it.start < depth).map(|it| it.start..it.end.min(depth)).collect(),
        guards: model.guards.iter().filter(|guard| guard.depth < depth).cloned().collect(),
        ..model.clone()
    }
}

/// The masks and the bounds that decide whether, and how often, the outer `depth` loops of an equation run.
pub fn steering(equation: &Equation, depth: usize) -> impl Iterator<Item = ExprId> {
    let masks = equation.guards.iter().filter(move |it| it.depth < depth && it.set.is_none()).map(|it| it.condition);
    let bounds = equation.space.intervals.iter().take(depth).filter_map(|interval| match interval.extent {
        Extent::Dynamic { lo, hi, .. } => Some([lo, hi]),
        _ => None,
    });
    masks.chain(bounds.flatten())
}

impl Grid<'_> {
    /// The cells that an access touches, when its equation runs this far past the rank's own.
    pub fn need(&self, access: AccessId, run: Reach) -> Reach {
        let mut need = Reach::OWN;
        for (cut, dimension) in self.dimensions.iter().enumerate() {
            if let Some([least, most]) = dimension.offsets(access) {
                need.0[cut] = [(run.0[cut][0] - least).max(0), (run.0[cut][1] + most).max(0)];
            }
        }
        need
    }

    /// `reach`, along the cuts on which an equation has a place.
    pub fn limited(&self, id: EquationId, reach: Reach) -> Reach {
        let is_placed = |cut: usize| self.dimensions.get(cut).is_some_and(|it| *it.place(id) != Place::Everywhere);
        Reach(std::array::from_fn(|cut| if is_placed(cut) { reach.0[cut] } else { [0; 2] }))
    }

    /// The cut that splits an axis.
    pub fn cut_of(&self, array: ArrayId, axis: usize) -> Option<usize> {
        self.dimensions.iter().position(|dimension| dimension.axis(array) == Some(axis))
    }

    /// Whether ranks differ in what they hold of an array.
    pub fn is_split(&self, array: ArrayId) -> bool {
        self.dimensions.iter().any(|dimension| dimension.lie(array) != Lie::Copied)
    }

    /// The write of an assignment.
    pub fn write(&self, id: EquationId) -> Option<AccessId> {
        self.scope.writes_of(id).first().copied()
    }

    /// The cuts, one bit each, along which an equation has a place and its target does not.
    pub fn partial(&self, id: EquationId) -> u8 {
        let Some(target) = self.write(id).map(|write| self.program[write].array) else { return 0 };
        let is_partial = |it: &Dimension| it.lie(target) == Lie::Copied && *it.place(id) != Place::Everywhere;
        self.dimensions.iter().positions(is_partial).map(|cut| 1 << cut).sum()
    }

    /// Whether all ranks run the outer `depth` loops of an equation alike, so that they can meet inside.
    pub fn is_common(&self, id: EquationId, depth: usize) -> bool {
        let (program, exprs) = (self.program, &self.program.exprs);
        let reads_split = |root| exprs.any(root, |node| matches!(*node, Node::Load(array, _) if self.is_split(array)));
        let is_outer = |symbol| matches!(symbol, Symbol::Index(own) if (own as usize) < depth);
        let parts_ranks = |other: EquationId| {
            let is_our_test = matches!(program[other].action, Action::Test(_))
                && program.shared_loops(id, other).min(depth) == program[other].depth();
            self.dimensions.iter().any(|dimension| match dimension.place(other) {
                Place::Everywhere => false,
                _ if is_our_test => true,
                _ if program.shared_loops(id, other) < depth => false,
                Place::At(form) => form.mentions(is_outer),
                // Points that move with time do not make time a loop along the grid.
                Place::Data(..) => false,
            })
        };
        depth == 0 || !steering(&program[id], depth).any(reads_split) && !ids(body(program, id, 1)).any(parts_ranks)
    }

    /// Refuses what restricting each equation to its place would break.
    pub fn admit(&self) -> Result<(), Hindrance> {
        let program = self.program;
        for (array, cut) in arrays(program).cartesian_product(0..self.dimensions.len()) {
            let (own, declared) = (self.dimensions[cut].axis(array), &program[array]);
            let cause = match own {
                Some(own) if self.cut_of(array, own) != Some(cut) => "would have one axis split twice",
                Some(_) if declared.layout.strides.is_some() => "declares its strides",
                _ => continue,
            };
            return Err(Hindrance::new(declared.span, format!("`{}` {cause}", declared.name)));
        }
        for id in program.equation_ids() {
            if matches!(program[id].action, Action::Test(_)) {
                let inside = ids(body(program, id, program[id].depth()));
                let placed = self.dimensions.iter().filter(|it| *it.place(id) != Place::Everywhere);
                if placed.cartesian_product(inside).any(|(it, other)| it.place(other) != it.place(id)) {
                    let cause = "a `while` tests one cell and works on others".into();
                    return Err(Hindrance::new(program[id].span, cause));
                }
            }
            self.admit_sparse(id)?;
        }
        Ok(())
    }

    /// The test of a place that data decide must come before any read there, and after those that decide it.
    fn admit_sparse(&self, id: EquationId) -> Result<(), Hindrance> {
        let (program, equation) = (self.program, &self.program[id]);
        let keys = self.dimensions.iter().filter_map(|dimension| match *dimension.place(id) {
            Place::Data(key, _) => Some(key),
            _ => None,
        });
        let Some(keys) = Some(keys.collect_vec()).filter(|keys| !keys.is_empty()) else { return Ok(()) };
        let early = program.exprs.post_order(steering(equation, equation.depth()).chain(keys));
        let is_late = |access| {
            self.dimensions.iter().any(|it| matches!(it.place(id), Place::Data(..)) && it.offsets(access).is_some())
        };
        let is_test = matches!(equation.action, Action::Test(_));
        let mut accesses = program.accesses(id).filter(|(access, _)| is_late(*access));
        match accesses.find(|(_, access)| is_test || access.element.is_some_and(|it| early.contains(&it))) {
            Some((access, _)) => Err(Hindrance::at(program, access, "steers a loop from a cell that data choose")),
            None => Ok(()),
        }
    }
}
