//! The first problem of a region: its equations whole, with every pair of instances that conflict.

use super::Planner;
use super::problem::{Bond, Edge, Piece, Problem};
use indexmap::IndexSet;
use itertools::Itertools;
use pleach_cluster::gathers_by;
use pleach_expr::Affine;
use pleach_scope::{AccessId, EquationId, Meeting, same_slot, swap_instances};
use pleach_space::{Conjunction, Set};
use rustc_hash::FxBuildHasher;
use std::rc::Rc;

impl Planner<'_> {
    /// None if the analysis gives up or the budget runs out.
    pub(super) fn problem(&self, equations: &[EquationId]) -> Option<Problem> {
        let mut edges = IndexSet::<_, FxBuildHasher>::default();
        let rivals = self.scope.rivals(equations).into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
        for (a, b) in rivals.sorted_unstable().dedup() {
            let [from, to] = [a, b].map(|id| equations.partition_point(|&other| other < id));
            for order in self.program.levels(a, b).map(|level| self.program.order(a, b, level)) {
                for (first, second) in self.scope.conflicts(a, b, order) {
                    let pairs = self.overlap(first, second)?.intersect(&order.pairs().into());
                    self.spend(pairs.pieces().len())?;
                    let updates = [first, second].map(|access| self.commute(access, access));
                    let bond = if self.commute(first, second) { Bond::Update } else { Bond::Order(updates) };
                    let pieces = pairs.pieces().iter().filter(|piece| pairs.pieces().len() == 1 || !piece.is_empty());
                    edges.extend(pieces.map(|piece| (from, to, bond, piece.clone())));
                    if let Some(depth) = self.tied_depth(first).filter(|_| from != to) {
                        edges.insert((to, from, Bond::Storage(depth), Meeting::within(depth).pairs()));
                    }
                }
            }
        }
        Some(Problem {
            pieces: equations.iter().map(|&id| self.piece(id)).collect(),
            edges: edges.into_iter().map(|(from, to, bond, pairs)| Edge::new(from, to, bond, pairs)).collect(),
        })
    }

    /// The pairs at which two accesses that conflict touch one element. For shifts over boxes the domains add nothing.
    fn overlap(&self, a: AccessId, b: AccessId) -> Option<Set> {
        let program = self.program;
        let meet = |(axis, (first, second)): (usize, (&Affine, &Affine))| {
            let apart = first - second.substitute(&swap_instances);
            let is_shift = first.terms() == second.terms() && first.as_shifted_symbol().is_some();
            is_shift.then(|| same_slot(apart, program.ring_length(program[a].array, axis)))
        };
        let subscripts = program.affine_subscripts(a).zip(program.affine_subscripts(b));
        let uniform = subscripts.filter(|(own, _)| !own.is_empty() && [a, b].iter().all(|it| self.is_box(it.equation)));
        match uniform.and_then(|(a, b)| a.into_iter().zip(b).enumerate().map(meet).collect::<Option<Conjunction>>()) {
            Some(pairs) => Some(pairs.into()),
            None => program.overlap(a, b).ok(),
        }
    }

    fn is_box(&self, equation: EquationId) -> bool {
        let mut constraints = self.program[equation].domain.pieces().iter().flat_map(Conjunction::constraints);
        constraints
            .all(|it| it.form().terms().iter().filter(|term| term.0.mentions(&|symbol| !symbol.is_param())).count() < 2)
    }

    pub(super) fn piece(&self, equation: EquationId) -> Piece {
        let mut piece = Piece {
            equation,
            condition: Conjunction::universe(),
            domain: Rc::new(self.program[equation].domain.clone()),
            forms: Vec::new(),
            free: (0..self.program[equation].depth()).collect_vec(),
            short: Vec::new(),
            point: None,
        };
        piece.short = piece.free.iter().copied().filter(|&index| self.is_tiny(&piece, index)).collect();
        piece
    }

    fn commute(&self, a: AccessId, b: AccessId) -> bool {
        // A partial result can stand in only for an affine element.
        let operation =
            |id| self.program.affine_subscripts(id).and(gathers_by(self.program, id, self.freedom.reassociate));
        operation(a).is_some() && operation(a) == operation(b)
    }

    /// Whether a piece is an update that may be gathered in any order.
    pub(super) fn gathers(&self, piece: &Piece) -> bool {
        self.scope.writes_of(piece.equation).iter().any(|&write| self.commute(write, write))
    }

    /// How many outer loops all users of an access's array must share, if its size depends on that.
    fn tied_depth(&self, access: AccessId) -> Option<usize> {
        let array = self.program[access].array;
        let of_scalar = self.program.is_scalar(array).then(|| self.program[array].axes.len());
        of_scalar.or_else(|| self.tied.get(&array).copied()).filter(|&depth| depth > 0)
    }
}
