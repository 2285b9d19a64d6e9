//! What is left to schedule under some loops: statements, their indices that no loop has taken, and the dependences that
//! no loop has carried.
//!
//! Under `k`, the statement `A[i, j] -= A[i, k]*A[k, j]` has `i` and `j` free, and only the pairs with `k == k'` remain.

use super::search::{Carries, Choice};
use itertools::Itertools;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use pleach_expr::{Affine, Symbol};
use pleach_scope::{EquationId, swap_instances};
use pleach_space::{Conjunction, Constraint, Relation, Set};
use std::cell::RefCell;
use std::cmp::Reverse;
use std::rc::Rc;

/// Instances of one equation.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub equation: EquationId,
    /// What sets them apart from the equation's other pieces.
    pub condition: Conjunction,
    pub domain: Rc<Set>,
    /// The value of each loop around.
    pub forms: Vec<Affine>,
    /// The indices that still need a loop.
    pub free: Vec<usize>,
    /// Those that take too few values for threads.
    pub short: Vec<usize>,
    /// The index whose loop is to be the innermost, over the points of a strip.
    pub point: Option<usize>,
}

/// Why two instances are related.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Bond {
    /// The first must run first. Each of the two accesses may be an update.
    Order([bool; 2]),
    /// They update one element, in either order but not at once.
    Update,
    /// They share a temp that would be too large if they parted before the outer indices up to this depth have loops.
    Storage(usize),
}

/// Pairs of an instance of one piece (`Symbol::Index`) and a later one of another (`Symbol::Peer`).
#[derive(Clone, Debug)]
pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    pub bond: Bond,
    pairs: Rc<Pairs>,
}

#[derive(Debug)]
struct Pairs {
    set: Conjunction,
    /// The signs found so far, by the two indices.
    known: RefCell<Vec<((usize, usize), Signs)>>,
}

/// Which ways some pairs may point along a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Signs {
    pub backward: bool,
    pub forward: bool,
}

impl Signs {
    pub fn is_level(self) -> bool {
        !self.backward && !self.forward
    }
}

impl Edge {
    pub fn new(from: usize, to: usize, bond: Bond, set: Conjunction) -> Self {
        Self { from, to, bond, pairs: Rc::new(Pairs { set, known: RefCell::default() }) }
    }

    /// Whether all pairs satisfy a constraint.
    pub fn implies(&self, constraint: &Constraint) -> bool {
        self.pairs.set.implies(constraint)
    }

    /// Whether `first` at the first instance is never above `second` at the second.
    pub fn ascends(&self, first: &Affine, second: &Affine) -> bool {
        self.implies(&Constraint::at_most(first, second.substitute(&swap_instances)))
    }

    /// Whether they are always equal.
    pub fn is_level(&self, first: &Affine, second: &Affine) -> bool {
        self.implies(&Constraint::equal(first, second.substitute(&swap_instances)))
    }

    /// The least that `second` at the second instance exceeds `first` at the first by, if there is a least.
    pub fn distance(&self, first: usize, second: usize) -> Option<i128> {
        let apart = Affine::from(Symbol::peer(second)) - Symbol::index(first);
        let mut equalities = self.pairs.set.constraints().iter().filter(|it| it.relation() == Relation::Zero);
        let stated =
            equalities.find_map(|it| (&apart - it.form()).as_constant().or((&apart + it.form()).as_constant()));
        stated.or_else(|| self.pairs.set.range_of(&apart).0)
    }

    /// How the pairs point along a loop over the index `first` of one piece and `second` of the other.
    pub fn signs(&self, first: usize, second: usize) -> Signs {
        let known = self.pairs.known.borrow().iter().find(|known| known.0 == (first, second)).map(|known| known.1);
        known.unwrap_or_else(|| {
            let (a, b) = (Symbol::index(first), Symbol::peer(second));
            let signs = Signs {
                backward: !self.implies(&Constraint::at_most(a, b)),
                forward: !self.implies(&Constraint::at_most(b, a)),
            };
            self.pairs.known.borrow_mut().push(((first, second), signs));
            signs
        })
    }

    /// The pairs that also satisfy some constraints, if there may be any.
    fn restricted(&self, more: Conjunction) -> Option<Self> {
        let set = self.pairs.set.intersect(&more);
        if set == self.pairs.set {
            return Some(self.clone());
        }
        (!set.is_empty()).then(|| Self::new(self.from, self.to, self.bond, set))
    }
}

/// Pieces in source order, and the edges among them.
#[derive(Clone, Debug)]
pub(super) struct Problem {
    pub pieces: Vec<Piece>,
    pub edges: Vec<Edge>,
}

impl Problem {
    /// The most loops that a piece still needs.
    pub fn depth(&self) -> usize {
        self.pieces.iter().map(|piece| piece.free.len()).max().unwrap_or(0)
    }

    /// The position of the first piece with the most loops and the fewest short ones. It stands for the work of all.
    pub fn main(&self) -> usize {
        self.pieces.iter().position_min_by_key(|piece| (Reverse(piece.free.len()), piece.short.len())).unwrap_or(0)
    }

    /// The edges that forbid some orders.
    pub fn ordering(&self) -> impl Iterator<Item = &Edge> + Clone {
        self.edges.iter().filter(|edge| edge.bond != Bond::Update)
    }

    /// The sets of pieces that lie on common cycles, by their first pieces. Each must share its next loop.
    pub fn components(&self) -> Vec<Vec<usize>> {
        let mut graph = DiGraph::<(), ()>::new();
        self.pieces.iter().for_each(|_| _ = graph.add_node(()));
        graph.extend_with_edges(self.ordering().map(|edge| (edge.from as u32, edge.to as u32)).unique());
        let positions = |nodes: Vec<petgraph::graph::NodeIndex>| nodes.iter().map(|n| n.index()).sorted().collect_vec();
        kosaraju_scc(&graph).into_iter().map(positions).sorted().collect()
    }

    /// Some of the pieces, given in ascending order.
    pub fn part(&self, members: &[usize]) -> Self {
        let inside = |edge: &Edge| {
            let (from, to) = (members.binary_search(&edge.from).ok()?, members.binary_search(&edge.to).ok()?);
            Some(Edge { from, to, ..edge.clone() })
        };
        Self {
            pieces: members.iter().map(|&member| self.pieces[member].clone()).collect(),
            edges: self.edges.iter().filter_map(inside).collect(),
        }
    }

    /// What is left under a loop with these forms, one for each piece. It takes no index.
    pub fn within(&self, forms: &[Affine]) -> Self {
        self.enter(forms, |_| false)
    }

    /// The same, for a loop that is known to carry nothing.
    pub fn level_along(&self, forms: &[Affine]) -> Self {
        self.enter(forms, |_| true)
    }

    /// What is left under a loop.
    pub fn under(&self, choice: &Choice) -> Self {
        self.under_strips(choice, 1)
    }

    /// Like [`Self::under`], for a loop over strips of `width` values, the points of which get the innermost loop. Those of
    /// one strip must be independent but for updates.
    pub fn under_strips(&self, Choice { indices, shifts, carries, .. }: &Choice, width: i128) -> Self {
        let shifted = indices.iter().zip(shifts.iter().chain(std::iter::repeat(&0)));
        let forms = shifted.map(|(&index, &shift)| Affine::from(Symbol::index(index)) + shift).collect_vec();
        let is_level = |edge: &Edge| {
            *carries == Carries::Nothing
                || shifts.is_empty() && edge.signs(indices[edge.from], indices[edge.to]).is_level()
        };
        let mut inner = self.enter(&forms, is_level);
        for (piece, &index) in inner.pieces.iter_mut().zip(indices) {
            piece.free.retain(|&free| free != index);
            if width > 1 {
                piece.point = Some(index);
                piece.forms.last_mut().into_iter().for_each(|form| *form = form.floor_div(width));
            }
        }
        let Self { pieces, edges } = &mut inner;
        edges.retain(
            |edge| !matches!(edge.bond, Bond::Storage(depth) if pieces[edge.to].free.iter().all(|&free| free >= depth)),
        );
        inner
    }

    fn enter(&self, forms: &[Affine], is_level: impl Fn(&Edge) -> bool) -> Self {
        let mut pieces = self.pieces.clone();
        pieces.iter_mut().zip(forms).for_each(|(piece, form)| piece.forms.push(form.clone()));
        let stays = |edge: &Edge| {
            if is_level(edge) {
                return Some(edge.clone());
            }
            let level = Constraint::equal(&forms[edge.from], forms[edge.to].substitute(&swap_instances));
            edge.restricted(Conjunction::universe().with(level))
        };
        Self { pieces, edges: self.edges.iter().filter_map(stays).collect() }
    }

    /// Replaces each piece by its parts, which `cut` gives along with the constraints that they have more.
    pub fn split(&self, cut: impl Fn(&Piece) -> Vec<(Piece, Conjunction)>) -> Self {
        let (mut pieces, mut parts) = (Vec::new(), Vec::new());
        for piece in &self.pieces {
            let (own, more): (Vec<_>, Vec<_>) = cut(piece).into_iter().unzip();
            parts.push((pieces.len()..).zip(more).collect_vec());
            pieces.extend(own);
        }
        let between = |edge: &Edge| {
            let ends = parts[edge.from].iter().cartesian_product(&parts[edge.to]);
            let part = |((from, first), (to, second)): (&(usize, Conjunction), &(usize, Conjunction))| {
                let edge = edge.restricted(first.intersect(&second.substitute(&swap_instances)))?;
                Some(Edge { from: *from, to: *to, ..edge })
            };
            ends.filter_map(part).collect_vec()
        };
        Self { pieces, edges: self.edges.iter().flat_map(between).collect() }
    }
}

impl Piece {
    /// The instances that satisfy `more`, if there may be any.
    pub fn restricted(&self, more: &Conjunction) -> Option<Self> {
        let domain = self.domain.intersect(&more.clone().into());
        (!domain.is_empty()).then(|| Self {
            domain: Rc::new(domain),
            condition: self.condition.intersect(more),
            ..self.clone()
        })
    }

    /// Its domain in the values of the loops around and of one more, over `index`.
    pub fn range(&self, index: usize) -> Set {
        let loops = self.forms.iter().map(Affine::as_shifted_symbol);
        let loops = loops.chain([Some(index), self.point].map(|index| Some((Symbol::index(index?), 0)))).collect_vec();
        self.domain.substitute(&|symbol| {
            let (depth, own) = loops.iter().find_position(|it| it.is_some_and(|it| it.0 == symbol))?;
            Some(Affine::from(Symbol::loop_at(depth)) - own.as_ref()?.1)
        })
    }

    /// Whether the range of an index depends on another free one, as in a triangle.
    pub fn is_uneven(&self, index: usize) -> bool {
        crate::is_uneven(&self.domain, index, |other| self.free.contains(&other))
    }
}
