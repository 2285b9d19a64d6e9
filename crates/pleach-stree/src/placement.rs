//! The way back from a schedule: an instance's source indices in terms of the loops around its leaf.
//!
//! Under loops `(i//32, i + j, j)` the indices are `i = c1 - c2` and `j = c2`, and the loops visit the points of the domain
//! at those indices for which `32*c0 <= c1 - c2 <= 32*c0 + 31`.

use crate::{Iteration, Kind, Leaf, Node, ScheduleTree};
use itertools::Itertools;
use pleach_expr::{Affine, Atom, Symbol};
use pleach_scope::Program;
use pleach_space::{Conjunction, Constraint, Set};
use rustc_hash::FxHashMap;

/// Elimination gives up at larger coefficients, well before their products overflow.
const LARGEST_PIVOT: i128 = 1 << 40;

/// A leaf seen from its loops, whose variables are `Symbol::Loop(0)`, `Symbol::Loop(1)`, … from the outside in.
#[derive(Clone, Debug, PartialEq, Eq)]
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
        let (mut ties, mut tiles) = (Conjunction::universe(), Vec::new());
        for (depth, form) in schedule.iter().enumerate() {
            let (variable, value) = (Symbol::loop_at(depth), form.substitute(&|symbol| placement.index(symbol)));
            match value.terms().iter().filter(|term| matches!(term.0, Atom::Floor(_))).exactly_one() {
                // Two plain bounds are cheaper for the solver than a floor, and can be found redundant one by one.
                Ok((atom @ Atom::Floor(floor), 1)) => {
                    ties.extend([Constraint::at_most(variable, &value), Constraint::at_most(&value, variable)]);
                    tiles.push((floor.0.clone(), floor.1, Affine::from(atom.clone()) - &value + variable));
                }
                _ => ties.add(Constraint::equal(variable, &value)),
            }
        }
        let in_loops = |constraint: &Constraint| {
            let form = constraint.form().substitute(&|symbol| placement.index(symbol));
            Constraint::new(by_tiles(&form, &tiles), constraint.relation())
        };
        let piece = |piece: &Conjunction| ties.intersect(&piece.constraints().iter().map(in_loops).collect());
        placement.points = leaf.domain.pieces().iter().map(piece).collect();
        Some(placement)
    }

    /// A form in the source indices, in terms of the loops. One that a loop over tiles follows is that loop's value.
    pub fn value<'a>(&self, form: &Affine, schedule: impl IntoIterator<Item = &'a Affine>) -> Affine {
        let is_like = |other: &Affine| other.terms() == form.terms() && form.mentions_in_floor(|s| !s.is_param());
        match schedule.into_iter().enumerate().find(|(_, other)| is_like(other)) {
            Some((depth, other)) => form - other + Symbol::loop_at(depth),
            None => form.substitute(&|symbol| self.index(symbol)),
        }
    }

    /// The value of `symbol` if it is a source index: a substitution from source terms to loop terms.
    pub fn index(&self, symbol: Symbol) -> Option<Affine> {
        if let Symbol::Index(depth) = symbol { self.indices.get(depth as usize).cloned() } else { None }
    }
}

/// Places leaves, once for all that have the same domain and schedule.
pub struct Placements<'a> {
    program: &'a Program,
    known: FxHashMap<(usize, &'a Set, Vec<Affine>), Option<Placement>>,
}

impl<'a> Placements<'a> {
    /// For the leaves of a program's trees.
    pub fn new(program: &'a Program) -> Self {
        Self { program, known: FxHashMap::default() }
    }

    /// [`Placement::new`].
    pub fn of(&mut self, leaf: &'a Leaf, schedule: Vec<Affine>) -> Option<Placement> {
        let known = self.known.entry((self.program[leaf.equation].depth(), &leaf.domain, schedule));
        known.or_insert_with_key(|(.., schedule)| Placement::new(self.program, leaf, schedule)).clone()
    }
}

/// Writes the floors of `form` in the loops that settle them. A tile is a dividend, a divisor and their quotient.
fn by_tiles(form: &Affine, tiles: &[(Affine, i128, Affine)]) -> Affine {
    form.terms().iter().fold(form.clone(), |form, (atom, times)| {
        let Atom::Floor(floor) = atom else { return form };
        match tiles.iter().find(|(dividend, size, _)| *dividend == floor.0 && floor.1 % size == 0) {
            Some((_, size, tile)) => form + (tile.floor_div(floor.1 / size) - atom.clone()) * *times,
            None => form,
        }
    })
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
        self.nests().into_iter().map(|(leaf, loops)| (leaf, leaf.schedule(&loops))).collect()
    }

    /// Each leaf, in order, with the loops from this node down to it.
    pub fn nests(&self) -> Vec<(&Leaf, Vec<&Iteration>)> {
        fn visit<'a>(node: &'a Node, around: &mut Vec<&'a Iteration>, found: &mut Vec<(&'a Leaf, Vec<&'a Iteration>)>) {
            if let Kind::Expressions(leaves) = &node.kind {
                found.extend(leaves.iter().map(|leaf| (leaf, around.clone())));
            }
            let depth = around.len();
            around.extend(node.iteration());
            node.children.iter().for_each(|child| visit(child, around, found));
            around.truncate(depth);
        }
        let mut found = Vec::new();
        visit(self, &mut Vec::new(), &mut found);
        found
    }
}

impl Leaf {
    /// The functions that some loops around it give its equation.
    pub fn schedule(&self, loops: &[&Iteration]) -> Vec<Affine> {
        loops.iter().filter_map(|iteration| iteration.schedule.get(&self.equation)).cloned().collect()
    }
}

/// Gauss-Jordan elimination without fractions, in which a floor of indices is one more unknown. Rows enter from the
/// outermost loop in, so an index is expressed in the outermost loops that settle it.
pub(crate) fn invert(schedule: &[Affine], depth: usize) -> Option<Vec<Affine>> {
    // A tile may settle an index for this leaf alone; its own loop does so for all leaves alike.
    let own_loop = |index: usize| {
        let is_own = |form: &Affine| form.as_shifted_symbol() == Some((Symbol::index(index), 0));
        Some(Affine::from(Symbol::loop_at(schedule.iter().position(is_own)?)))
    };
    if let Some(indices) = (0..depth).map(own_loop).collect() {
        return Some(indices);
    }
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
        let (atom, row) = pivots.iter().find(|pivot| pivot.0 == Atom::Symbol(Symbol::index(index)))?;
        let factor = coefficient(row, atom);
        let rest = Affine::from(atom.clone()) * factor - row;
        rest.terms().iter().all(|term| !is_unknown(&term.0)).then(|| rest.floor_div(factor))
    };
    (0..depth).map(|index| own_loop(index).or_else(|| solve(index))).collect()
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
