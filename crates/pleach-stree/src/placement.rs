//! The way back from a schedule: an instance's source indices in terms of the loops around its leaf.
//!
//! Under loops `(i//32, i + j, j)` the indices are `i = c1 - c2` and `j = c2`, and the loops visit the points of the domain
//! at those indices for which `c0 == (c1 - c2)//32`.

use crate::{Kind, Leaf, Node, ScheduleTree};
use pleach_expr::{Affine, Atom, Symbol};
use pleach_scope::Program;
use pleach_space::{Constraint, Set};

/// Elimination gives up at larger coefficients, well before their products overflow.
const LARGEST_PIVOT: i128 = 1 << 40;

/// A leaf seen from its loops, whose variables are `Symbol::Loop(0)`, `Symbol::Loop(1)`, … from the outside in.
#[derive(Clone, Debug)]
pub struct Placement {
    /// The source index at each depth.
    pub indices: Vec<Affine>,
    /// The values of the loops at which an instance runs.
    pub points: Set,
}

impl Placement {
    /// Inverts `schedule`, the functions of the loops around `leaf`. None if they do not tell its instances apart.
    pub fn new(program: &Program, leaf: &Leaf, schedule: &[Affine]) -> Option<Self> {
        let indices = invert(schedule, program[leaf.equation].depth())?;
        let mut placement = Self { indices, points: Set::empty() };
        placement.points = leaf.domain.substitute(&|symbol| placement.index(symbol));
        for (depth, form) in schedule.iter().enumerate() {
            let value = form.substitute(&|symbol| placement.index(symbol));
            if value != Symbol::loop_at(depth).into() {
                placement.points = placement.points.with(Constraint::equal(Symbol::loop_at(depth), value));
            }
        }
        Some(placement)
    }

    /// The value of `symbol` if it is a source index: a substitution from source terms to loop terms.
    pub fn index(&self, symbol: Symbol) -> Option<Affine> {
        if let Symbol::Index(depth) = symbol { self.indices.get(depth as usize).cloned() } else { None }
    }
}

impl ScheduleTree {
    /// Each leaf, in order, with the functions of the loops around it.
    pub fn schedules(&self) -> Vec<(&Leaf, Vec<Affine>)> {
        self.root.schedules()
    }
}

impl Node {
    /// Each leaf, in order, with the functions of the loops from this node down to it.
    pub fn schedules(&self) -> Vec<(&Leaf, Vec<Affine>)> {
        fn visit<'a>(node: &'a Node, around: &mut Vec<&'a Node>, found: &mut Vec<(&'a Leaf, Vec<Affine>)>) {
            if let Kind::Expressions(leaves) = &node.kind {
                let loops = around.iter().filter_map(|node| node.iteration());
                let schedule =
                    |leaf: &Leaf| loops.clone().filter_map(|l| l.schedule.get(&leaf.equation)).cloned().collect();
                found.extend(leaves.iter().map(|leaf| (leaf, schedule(leaf))));
            }
            around.push(node);
            node.children.iter().for_each(|child| visit(child, around, found));
            around.pop();
        }
        let mut found = Vec::new();
        visit(self, &mut Vec::new(), &mut found);
        found
    }
}

/// Gauss-Jordan elimination without fractions, in which a floor of indices is one more unknown. Rows enter from the
/// outermost loop in, so an index is expressed in the outermost loops that settle it.
pub(crate) fn invert(schedule: &[Affine], depth: usize) -> Option<Vec<Affine>> {
    let is_unknown = |atom: &Atom| atom.mentions(&|symbol| matches!(symbol, Symbol::Index(_)));
    let coefficient =
        |row: &Affine, atom: &Atom| row.terms().iter().find(|term| term.0 == *atom).map_or(0, |term| term.1);
    let eliminate = |row: &Affine, (atom, pivot): &(Atom, Affine)| match coefficient(row, atom) {
        0 => row.clone(),
        factor => row * coefficient(pivot, atom) - pivot * factor,
    };
    let mut pivots: Vec<(Atom, Affine)> = Vec::new();
    for (level, form) in schedule.iter().enumerate() {
        let row = pivots.iter().fold(form - Symbol::loop_at(level), |row, pivot| eliminate(&row, pivot));
        if let Some((atom, _)) = row.terms().iter().rfind(|term| is_unknown(&term.0)) {
            let pivot = (atom.clone(), row.clone());
            pivots.iter_mut().for_each(|earlier| earlier.1 = eliminate(&earlier.1, &pivot));
            pivots.push(pivot);
        }
        if pivots.iter().any(|pivot| pivot.1.largest_coefficient() > LARGEST_PIVOT) {
            return None;
        }
    }
    let solve = |index: usize| {
        // A tile may settle the index for this leaf alone; its own loop does so for all leaves alike.
        if let Some(level) = schedule.iter().position(|form| *form == Symbol::index(index).into()) {
            return Some(Symbol::loop_at(level).into());
        }
        let (atom, row) = pivots.iter().find(|pivot| pivot.0 == Atom::Symbol(Symbol::index(index)))?;
        let factor = coefficient(row, atom);
        let rest = Affine::from(atom.clone()) * factor - row;
        rest.terms().iter().all(|term| !is_unknown(&term.0)).then(|| rest.floor_div(factor))
    };
    (0..depth).map(solve).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schedules_invert_unless_they_lose_an_index() {
        let (i, j) = (Affine::from(Symbol::Index(0)), Affine::from(Symbol::Index(1)));
        let shown = |schedule: &[Affine]| invert(schedule, 2).map(|indices| format!("{indices:?}"));
        assert_eq!(shown(&[i.floor_div(32), &i + &j, j.clone()]).unwrap(), "[c1 - c2, c2]");
        assert_eq!(shown(&[i.floor_div(4), i.modulo(4), &j * 2 + 1]).unwrap(), "[4*c0 + c1, (c2 + 1)//2 - 1]");
        assert_eq!(shown(&[i.floor_div(4), j.clone()]), None);
    }
}
