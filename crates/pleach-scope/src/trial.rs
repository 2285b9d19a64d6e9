//! A quick search for an overlap at one generous size, which spares the solver most answers of "yes".
//!
//! With every size fixed, boxes, regions, triangles and subscripts such as `0`, `n-1` or `j+1` are all constraints of
//! the form `x - y <= c`. Such a system has an integer solution unless its graph has a negative cycle, which the
//! Bellman-Ford algorithm finds. A failure proves nothing, since another size may do.

use crate::uniform::Gaps;
use crate::{AccessId, Program, Scope, Subscript};
use pleach_expr::{Affine, Atom, Symbol};
use pleach_space::{Conjunction, Relation, Set};
use smallvec::{SmallVec, smallvec};

/// The value of every parameter.
const SIZE: i128 = 1 << 20;

/// `to - from <= most`. Node 0 is the number 0, and the indices of the two instances alternate after it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    from: usize,
    to: usize,
    most: i128,
}

impl Edge {
    /// This edge and the one that makes it an equality.
    fn exactly(self) -> [Self; 2] {
        [self, Self { from: self.to, to: self.from, most: -self.most }]
    }

    /// The same constraint on the second instance.
    fn of_second(self) -> Self {
        Self { from: second(self.from), to: second(self.to), ..self }
    }
}

fn node(depth: usize) -> usize {
    2 * depth + 1
}

fn second(node: usize) -> usize {
    node + usize::from(node > 0)
}

/// `form >= 0` as an edge, if it is one at the trial size.
fn edge(form: &Affine) -> Option<Edge> {
    let mut edge = Edge { from: 0, to: 0, most: form.evaluate(&|symbol| if symbol.is_param() { SIZE } else { 0 })? };
    for (atom, coefficient) in form.terms().iter().filter(|term| term.0.mentions(&|symbol| !symbol.is_param())) {
        match (atom, coefficient) {
            (&Atom::Symbol(Symbol::Index(depth)), 1) if edge.from == 0 => edge.from = node(depth as usize),
            (&Atom::Symbol(Symbol::Index(depth)), -1) if edge.to == 0 => edge.to = node(depth as usize),
            _ => return None,
        }
    }
    Some(edge)
}

/// The constraints as edges, unless one is of another form or fails at the trial size.
fn edges(piece: &Conjunction) -> Option<Vec<Edge>> {
    let mut edges = Vec::new();
    for constraint in piece.constraints() {
        let count = if constraint.relation() == Relation::Zero { 2 } else { 1 };
        edges.extend(&edge(constraint.form())?.exactly()[..count]);
    }
    edges.retain(|edge: &Edge| edge.from != edge.to || edge.most < 0);
    edges.iter().all(|edge| edge.from != edge.to).then_some(edges)
}

fn is_solvable(edges: impl Iterator<Item = Edge> + Clone, nodes: usize) -> bool {
    let mut value: SmallVec<[i128; 16]> = smallvec![0; nodes];
    (0..nodes).any(|_| {
        edges.clone().fold(true, |stable, Edge { from, to, most }| {
            let (old, bound) = (value[to], value[from].saturating_add(most));
            value[to] = old.min(bound);
            stable && old <= bound
        })
    })
}

impl Program {
    /// The pieces of `set` that are difference constraints at the trial size; none if the context forbids that size.
    pub(crate) fn trial_systems(&self, set: &Set) -> Vec<Vec<Edge>> {
        edges(&self.context).map_or_else(Vec::new, |_| set.pieces().iter().filter_map(edges).collect())
    }

    /// What `gaps` and the subscripts ask of two instances that meet.
    fn ties(&self, a: AccessId, b: AccessId, gaps: &Gaps) -> Option<SmallVec<[Edge; 16]>> {
        let mut ties = SmallVec::new();
        for (depth, gap) in gaps.by_depth.iter().enumerate() {
            let (from, to) = (node(depth), second(node(depth)));
            ties.extend(gap.max.map(|most| Edge { from, to, most }));
            ties.extend(gap.min.map(|least| Edge { from: to, to: from, most: -least }));
        }
        for subscripts in self[a].subscripts.iter().zip(&self[b].subscripts) {
            match subscripts {
                (Subscript::Affine(x), Subscript::Affine(y)) => {
                    let shifted = |form| edge(form).filter(|edge| edge.to == 0);
                    let (first, other) = (shifted(x)?, shifted(y)?.of_second());
                    if x.terms() != y.terms() {
                        ties.extend(Edge { from: first.from, to: other.from, most: first.most - other.most }.exactly());
                    }
                }
                (Subscript::Unknown, _) | (_, Subscript::Unknown) => {}
                _ => return None,
            }
        }
        Some(ties)
    }
}

impl Scope<'_> {
    /// Whether two accesses meet at the trial size, within the bounds of `gaps`.
    pub(crate) fn meet_at_trial_size(&self, a: AccessId, b: AccessId, gaps: &Gaps) -> bool {
        let program = self.program;
        let Some(ties) = program.ties(a, b, gaps) else { return false };
        let conditional = |access: AccessId| {
            program[access].condition.as_ref().map(|_| program.trial_systems(&program.instances(access)))
        };
        let (own_a, own_b) = (conditional(a), conditional(b));
        let firsts = own_a.as_deref().unwrap_or_else(|| self.trial_domain(a.equation));
        let seconds = own_b.as_deref().unwrap_or_else(|| self.trial_domain(b.equation));
        let nodes = node(program[a.equation].depth().max(program[b.equation].depth()));
        itertools::iproduct!(firsts, seconds).any(|(first, second)| {
            is_solvable(first.iter().chain(&ties).copied().chain(second.iter().map(|edge| edge.of_second())), nodes)
        })
    }
}
