//! Patterns: the accesses of an equation to one array that differ only by constants.
//!
//! The 25 reads of a star of radius 4 are one pattern, whose offsets fill three boxes. So its elements are a union of
//! three sets, however wide the star.

use crate::counter::Enclosure;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId, Exprs, Node, Symbol};
use pleach_kernel::Axis;
use pleach_scope::{Access, Program, Subscript};
use pleach_space::{Conjunction, Constraint, Set};
use rustc_hash::FxBuildHasher;

/// Offsets that fill more boxes are only enclosed, between the first box and one around them all.
const MOST_BLOCKS: usize = 32;

/// A subscript without its constant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Base {
    Affine(Affine),
    /// The coordinates that it may have, and those that it surely has.
    Related(Set, Set),
    /// An expression that analysis cannot follow; none for a region.
    Unknown(Option<ExprId>),
}

/// What the accesses of a pattern share.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub array: ArrayId,
    /// The instances at which they may happen.
    pub points: Set,
    /// Whether they happen at all of those.
    pub certain: bool,
    /// Whether an access touches a whole range of elements.
    pub is_region: bool,
    pub bases: Vec<Base>,
}

/// Accesses of one shape.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub shape: Shape,
    /// No two lead to the same element.
    pub offsets: IndexSet<Vec<i128>, FxBuildHasher>,
}

/// The least and the greatest offset along each axis.
pub(crate) type Block = Vec<(i128, i128)>;

/// The patterns of some accesses, each given with its instances and whether it is certain there.
pub(crate) fn patterns<'a>(program: &Program, accesses: impl Iterator<Item = (&'a Access, Set, bool)>) -> Vec<Pattern> {
    let mut found = IndexMap::<Shape, IndexSet<_, _>, FxBuildHasher>::default();
    for (access, points, certain) in accesses.filter(|entry| !program.is_scalar(entry.0.array)) {
        let written = access.element.map(|element| program.exprs[element].operands());
        let split = |(axis, subscript): (usize, &Subscript)| {
            let (base, offset) = match (subscript, &written) {
                (Subscript::Affine(form), _) => (Base::Affine(form - form.offset()), form.offset()),
                (Subscript::Related { set, surely }, _) if written.is_none() || !surely.pieces().is_empty() => {
                    (Base::Related(set.clone(), surely.clone()), 0)
                }
                (_, Some(written)) => without_constant(&program.exprs, written[axis]),
                (_, None) => (Base::Unknown(None), 0),
            };
            (base, ring(program, access.array, axis).map_or(offset, |slots| nearest(offset, slots)))
        };
        let (bases, offsets) = access.subscripts.iter().enumerate().map(split).unzip();
        let shape = Shape { array: access.array, points, certain, is_region: written.is_none(), bases };
        found.entry(shape).or_default().insert(offsets);
    }
    found.into_iter().map(|(shape, offsets)| Pattern { shape, offsets }).collect()
}

fn without_constant(exprs: &Exprs, subscript: ExprId) -> (Base, i128) {
    let (rest, offset) = match exprs[subscript] {
        Node::Binary(BinaryOp::Add, rest, last) if let Node::Int(offset) = exprs[last] => (rest, offset.into()),
        Node::Binary(BinaryOp::Sub, rest, last) if let Node::Int(offset) = exprs[last] => (rest, -i128::from(offset)),
        _ => (subscript, 0),
    };
    (Base::Unknown(Some(rest)), offset)
}

/// The offset nearest to 0 that leads to the same slot, which keeps `t - 1` next to `t`.
fn nearest(offset: i128, slots: i128) -> i128 {
    (offset + slots / 2).rem_euclid(slots) - slots / 2
}

/// The length of an axis that is a ring.
pub(crate) fn ring(program: &Program, array: ArrayId, axis: usize) -> Option<i128> {
    if let Axis::Ring(slots) = program[array].axes[axis] { Some(slots.into()) } else { None }
}

impl Pattern {
    /// Whether the indices and the sizes decide which elements an access touches.
    pub fn is_exact(&self) -> bool {
        self.shape.bases.iter().all(|base| match base {
            Base::Affine(_) => true,
            Base::Related(set, surely) => set == surely,
            Base::Unknown(_) => false,
        })
    }

    /// Boxes, each as large as it can be, that hold just the offsets.
    pub fn blocks(&self) -> Vec<Block> {
        let corners = |block: &Block| block.iter().map(|&(lo, hi)| lo..=hi).multi_cartesian_product();
        let (mut blocks, mut covered) = (Vec::new(), IndexSet::<_, FxBuildHasher>::default());
        for seed in &self.offsets {
            if covered.contains(seed) {
                continue;
            }
            let mut block: Block = seed.iter().map(|&offset| (offset, offset)).collect();
            for (axis, sign) in (0..seed.len()).rev().cartesian_product([-1, 1]) {
                let mut face = block.clone();
                for next in (1..).map(|distance| seed[axis] + sign * distance) {
                    face[axis] = (next, next);
                    if !corners(&face).all(|offsets| self.offsets.contains(&offsets)) {
                        break;
                    }
                    block[axis] = (block[axis].0.min(next), block[axis].1.max(next));
                }
            }
            covered.extend(corners(&block));
            blocks.push(block);
        }
        blocks
    }

    /// The instances with the elements that each touches if it runs, as `Symbol::Axis`. Each of `axes` comes with its slots
    /// if it wraps around, and the others are left out. An unknown subscript may have any coordinate.
    pub fn elements(&self, axes: &[(usize, Option<i128>)]) -> Enclosure {
        let Shape { points, bases, .. } = &self.shape;
        let block = |block: Block| {
            let mut all = Enclosure::new(points.clone(), true);
            for &(axis, slots) in axes {
                let Enclosure { surely, maybe } = coordinates(&bases[axis], block[axis], axis, slots);
                all = Enclosure { surely: all.surely.intersect(&surely), maybe: all.maybe.intersect(&maybe) };
            }
            all
        };
        let blocks = self.blocks();
        if blocks.len() <= MOST_BLOCKS {
            return Enclosure::union(blocks.into_iter().map(block).collect_vec().iter());
        }
        let span = |axis: usize| self.offsets.iter().map(|offsets| offsets[axis]).minmax().into_option();
        Enclosure {
            surely: block(blocks[0].clone()).surely,
            maybe: block((0..bases.len()).filter_map(span).collect()).maybe,
        }
    }
}

/// The coordinates along one axis.
fn coordinates(base: &Base, (lo, hi): (i128, i128), axis: usize, ring: Option<i128>) -> Enclosure {
    const UNWRAPPED: Symbol = Symbol::Aux(0);
    let coordinate = Symbol::axis(axis);
    let between = |form: Affine, lo, hi| {
        Set::from(Conjunction::from_iter([Constraint::at_most(lo, &form), Constraint::at_most(form, hi)]))
    };
    let wrapped = |set: &Set, slots| {
        let slot = Constraint::equal(coordinate, Affine::from(UNWRAPPED).modulo(slots));
        set.substitute(&|symbol| (symbol == coordinate).then(|| UNWRAPPED.into())).with(slot)
    };
    match (base, ring) {
        (Base::Affine(form), None) => Enclosure::new(between(-form + coordinate, lo, hi), true),
        (Base::Affine(form), Some(slots)) => {
            let reached = between((-form + coordinate - lo).modulo(slots), 0, hi - lo);
            Enclosure::new(reached.intersect(&between(coordinate.into(), 0, slots - 1)), true)
        }
        (Base::Related(set, surely), None) => Enclosure { surely: surely.clone(), maybe: set.clone() },
        (Base::Related(set, surely), Some(slots)) => {
            Enclosure { surely: wrapped(surely, slots), maybe: wrapped(set, slots) }.project_out(|it| it == UNWRAPPED)
        }
        (Base::Unknown(_), _) => Enclosure::new(Set::universe(), false),
    }
}
