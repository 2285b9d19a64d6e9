//! The elements of each array that the nodes of a tree read and write, in the loops around them.
//!
//! Under `for k { for i in 0..n { x[k, i] = x[k-1, i+1] } }` the loop of `i` reads `x[k-1, 1..n+1]`. A leaf's subsets
//! are its subscripts at its points, and a loop's are those of its children without its variable.

use crate::scan::is_inside;
use crate::{Iteration, Kind, Leaf, Node, Placement, ScheduleTree};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{ArrayId, Symbol};
use pleach_scope::stencil::{Block, BlockLoop, Part};
use pleach_scope::{AccessId, Program, Subscript};
use pleach_space::{Conjunction, Constraint, Set};

/// The most pieces that the subscripts of one access may multiply to. Further ones are taken to touch a whole axis.
const MOST_PIECES: usize = 256;

/// The most pieces with tiles or strides that are coalesced. The solver is slow on those, and few of them merge.
const MOST_TILED_PIECES: usize = 4;

/// Some elements of an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subset {
    /// Their coordinates as `Symbol::Axis`, before a ring wraps them, in the parameters and the loops around the node.
    pub elements: Set,
    /// Whether just these are touched. If data decide, or the solver gave up, some of them may not be.
    pub is_exact: bool,
}

/// What one run of a node touches of the arrays that are no scalars, and the same for all below it.
#[derive(Clone, Debug, Default)]
pub struct Subsets {
    /// What it reads.
    pub reads: IndexMap<ArrayId, Subset>,
    /// What it writes.
    pub writes: IndexMap<ArrayId, Subset>,
    /// One for each child, or for each leaf of an [`Kind::Expressions`].
    pub children: Vec<Subsets>,
}

impl Subsets {
    /// Those of the node at the end of `path`.
    pub fn at(&self, path: &[usize]) -> Option<&Self> {
        path.iter().try_fold(self, |subsets, &child| subsets.children.get(child))
    }

    fn of_node<'a>(program: &Program, node: &'a Node, around: &mut Vec<&'a Iteration>) -> Self {
        let depth = around.len();
        around.extend(node.iteration());
        let children: Vec<_> = match &node.kind {
            Kind::Expressions(leaves) => leaves.iter().map(|leaf| Self::of_leaf(program, leaf, around)).collect(),
            _ => node.children.iter().map(|child| Self::of_node(program, child, around)).collect(),
        };
        around.truncate(depth);
        let gather = |effect: fn(&Self) -> &IndexMap<ArrayId, Subset>| {
            if let ([only], None) = (&children[..], node.iteration()) {
                return effect(only).clone();
            }
            let below = children.iter().flat_map(effect);
            united(below.map(|(&array, subset)| (array, subset.without(is_inside(depth)))))
        };
        Self { reads: gather(|it| &it.reads), writes: gather(|it| &it.writes), children }
    }

    fn of_leaf(program: &Program, leaf: &Leaf, around: &[&Iteration]) -> Self {
        let schedule = leaf.schedule(around);
        let placement = Placement::new(program, leaf, &schedule);
        let points = placement.as_ref().map_or_else(Set::universe, |it| it.points.gist(&program.context));
        let touched = |id| match &placement {
            Some(placement) => Subset::of(program, id, placement),
            None => Subset { elements: Set::universe(), is_exact: false },
        };
        let gather = |writes: bool| {
            let accesses = program.accesses(leaf.equation).filter(|(_, access)| {
                !program.is_scalar(access.array) && if writes { access.mode.writes() } else { access.mode.reads() }
            });
            // The shape of a stencil is cheaper to coalesce before the points come in.
            let mut all = united(accesses.map(|(id, access)| (access.array, touched(id))));
            all.values_mut().for_each(|subset| subset.elements = subset.elements.intersect(&points));
            all.retain(|_, subset| !subset.elements.is_empty());
            all
        };
        Self { reads: gather(false), writes: gather(true), children: Vec::new() }
    }
}

impl Subset {
    /// What an access touches at any values of the loops.
    fn of(program: &Program, id: AccessId, placement: &Placement) -> Self {
        let (access, mut is_exact) = (&program[id], program.is_exact(id));
        let mut elements = access.condition.clone().unwrap_or_else(Set::universe);
        for (axis, subscript) in access.subscripts.iter().enumerate() {
            match subscript {
                Subscript::Affine(form) => elements = elements.with(Constraint::equal(Symbol::axis(axis), form)),
                Subscript::Related { set, .. } if elements.pieces().len() * set.pieces().len() <= MOST_PIECES => {
                    elements = elements.intersect(set)
                }
                _ => is_exact = false,
            }
        }
        Self { elements: elements.substitute(&|symbol| placement.index(symbol)), is_exact }
    }

    fn without(&self, drop: impl Fn(Symbol) -> bool + Copy) -> Self {
        let shadow = || self.elements.pieces().iter().map(|piece| piece.shadow(drop)).collect();
        match self.elements.project_out(drop) {
            Ok(elements) => Self { elements, ..*self },
            Err(_) => Self { elements: shadow(), is_exact: false },
        }
    }
}

/// The union of the subsets of each array.
fn united(subsets: impl Iterator<Item = (ArrayId, Subset)>) -> IndexMap<ArrayId, Subset> {
    let mut pieces = IndexMap::<_, (Vec<Conjunction>, bool)>::new();
    for (array, subset) in subsets {
        let (all, is_exact) = pieces.entry(array).or_insert((Vec::new(), true));
        all.extend_from_slice(subset.elements.pieces());
        *is_exact &= subset.is_exact;
    }
    let unite = |(array, (all, is_exact))| (array, Subset { elements: coalesced(all), is_exact });
    pieces.into_iter().map(unite).collect()
}

fn coalesced(pieces: Vec<Conjunction>) -> Set {
    let is_tiled = |piece: &Conjunction| piece.constraints().iter().any(|it| it.form().largest_coefficient() > 1);
    let (tiled, plain): (Vec<_>, Vec<_>) = pieces.into_iter().unique().partition(is_tiled);
    if tiled.len() > MOST_TILED_PIECES {
        return Set::from_iter(plain).coalesce().union(&Set::from_iter(tiled));
    }
    plain.into_iter().chain(tiled).collect::<Set>().coalesce()
}

/// A node with the loops around it, as a [`Block`].
#[derive(Clone, Debug)]
pub struct Subtree<'a> {
    node: &'a Node,
    around: Vec<&'a Iteration>,
}

impl ScheduleTree {
    /// What the root and each node below it read and write, at sizes in the program's context.
    pub fn subsets(&self, program: &Program) -> Subsets {
        Subsets::of_node(program, &self.root, &mut Vec::new())
    }

    /// The node at the end of `path`, to ask about its accesses or about a merge.
    pub fn subtree(&self, path: &[usize]) -> Option<Subtree<'_>> {
        let around = self.along(path).take(path.len()).filter_map(Node::iteration).collect();
        Some(Subtree { node: self.node(path)?, around })
    }
}

/// Its own nest is the loops that enclose all its leaves.
impl Block for Subtree<'_> {
    fn parts<'a>(&'a self, _: &'a Program) -> Vec<Part<'a>> {
        let own = std::iter::successors(Some(self.node), |node| node.only_child()).filter_map(Node::iteration);
        let loops: Vec<_> = self.around.iter().copied().chain(own).collect();
        let part = |leaf: &'a Leaf| {
            let loops = loops.iter().zip(leaf.schedule(&loops)).map(|(&it, value)| BlockLoop {
                id: std::ptr::from_ref(it).addr(),
                value,
                direction: it.direction,
                is_dynamic: it.dynamic.is_some(),
            });
            Part { equation: leaf.equation, domain: &leaf.domain, loops: loops.collect() }
        };
        self.node.leaves().map(part).collect()
    }
}
