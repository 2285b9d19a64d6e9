//! Exact relations between two instances: whether they touch one stored element, and which runs first.
//!
//! A relation is a [`Set`] whose first instance is `Symbol::Index` and whose second is `Symbol::Peer`. For `q[i]` and
//! `q[i+5]` on a ring of 7 the overlap is `(i - i' - 5) % 7 == 0` on the two domains. Nothing here approximates but an
//! unknown subscript, which overlaps anything, so the legality checker builds on the same relations.

use crate::{AccessId, EquationId, Meeting, Program, Subscript};
use pleach_expr::{Affine, ArrayId, Direction, Symbol};
use pleach_kernel::Axis;
use pleach_space::{Conjunction, Constraint, GaveUp, Set};
use std::cmp::Ordering;

/// The most pieces that a relation may have. Beyond it an analysis gives up.
const MAX_PIECES: usize = 2048;

/// What puts one instance before another in source order. Later variants and deeper loops are closer in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// An earlier iteration of the shared loop at this depth, with the outer indices equal.
    Carried(usize),
    /// An earlier equation, with all shared indices equal.
    Independent,
}

/// Exchanges the two instances of a relation; an argument for `substitute`.
pub fn swap_instances(symbol: Symbol) -> Option<Affine> {
    match symbol {
        Symbol::Index(depth) => Some(Symbol::Peer(depth).into()),
        Symbol::Peer(depth) => Some(Symbol::Index(depth).into()),
        _ => None,
    }
}

/// The elements that an access may touch.
#[derive(Clone, Debug)]
pub(crate) struct Footprint {
    /// The instances, and the values of each `Symbol::Axis` in `coordinates`.
    pub(crate) points: Set,
    /// Along each axis the subscript if it is affine, and otherwise that axis's symbol.
    pub(crate) coordinates: Vec<Affine>,
}

/// Which of the elements that an access may touch are meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Touch {
    Maybe,
    Surely,
}

impl Program {
    /// The instances at which an access may happen: its equation's domain within its condition.
    pub fn instances(&self, access: AccessId) -> Set {
        let domain = &self[access.equation].domain;
        self[access].condition.as_ref().map_or_else(|| domain.clone(), |condition| domain.intersect(condition))
    }

    /// Whether an access touches just what its subscripts say at each of its instances, whatever the data.
    pub fn is_exact(&self, access: AccessId) -> bool {
        self[access].certain
            && self[access.equation].is_certain()
            && self[access].subscripts.iter().all(Subscript::is_exact)
    }

    /// The length of an axis of `array`, if it is a ring.
    pub fn ring_length(&self, array: ArrayId, axis: usize) -> Option<i128> {
        match self[array].axes[axis] {
            Axis::Ring(length) => Some(length.into()),
            _ => None,
        }
    }

    /// The pairs of an instance of `a` (`Symbol::Index`) and one of `b` (`Symbol::Peer`) that may touch one stored
    /// element, within the context. Exact if both accesses [are](Self::is_exact).
    pub fn overlap(&self, a: AccessId, b: AccessId) -> Result<Set, GaveUp> {
        if self[a].array != self[b].array {
            return Ok(Set::empty());
        }
        let Footprint { points, coordinates } = self.footprint(a)?;
        without_axes(meet(&points, &self.touching(b, &coordinates, Touch::Maybe)?)?)
    }

    /// The levels at which an instance of `a` can run before one of `b`, outermost first.
    pub fn levels(&self, a: EquationId, b: EquationId) -> impl DoubleEndedIterator<Item = Level> + Clone + use<> {
        (0..self.shared_loops(a, b)).map(Level::Carried).chain((a < b).then_some(Level::Independent))
    }

    /// The pairs in which the instance of `a` runs before that of `b` at one of their [levels](Self::levels).
    pub fn order(&self, a: EquationId, b: EquationId, level: Level) -> Meeting {
        let Level::Carried(depth) = level else { return Meeting::within(self.shared_loops(a, b)) };
        let next = match self[a].space.intervals[depth].direction {
            Direction::Ascending => Ordering::Less,
            Direction::Descending => Ordering::Greater,
        };
        Meeting { depth, next: Some(next) }
    }

    /// The pairs in which the instance of `a` (`Symbol::Index`) runs before that of `b` (`Symbol::Peer`), as one
    /// conjunction for each level. The domains are left out.
    pub fn precedes(&self, a: EquationId, b: EquationId) -> impl Iterator<Item = (Level, Conjunction)> {
        self.levels(a, b).map(move |level| (level, self.order(a, b, level).pairs()))
    }

    /// How many of the source's loops hold both equations.
    pub fn shared_loops(&self, a: EquationId, b: EquationId) -> usize {
        self[a].space.shared_depth(&self[b].space)
    }

    /// The subscripts of an access, if all are affine.
    pub fn affine_subscripts(&self, access: AccessId) -> Option<Vec<&Affine>> {
        self[access].subscripts.iter().map(Subscript::as_affine).collect()
    }

    /// What an access may touch, within the context.
    pub(crate) fn footprint(&self, access: AccessId) -> Result<Footprint, GaveUp> {
        let mut points = self.instances(access).intersect(&self.context.clone().into());
        for subscript in &self[access].subscripts {
            if let Subscript::Related { set, .. } = subscript {
                points = meet(&points, set)?;
            }
        }
        Ok(Footprint { points, coordinates: self.coordinates(access) })
    }

    /// The coordinates of an access's [`Footprint`].
    pub(crate) fn coordinates(&self, access: AccessId) -> Vec<Affine> {
        let coordinate = |(axis, subscript): (usize, &Subscript)| match subscript {
            Subscript::Affine(form) => form.clone(),
            _ => Symbol::axis(axis).into(),
        };
        self[access].subscripts.iter().enumerate().map(coordinate).collect()
    }

    /// The instances of an access, as `Symbol::Peer`, that touch the element which is stored where `coordinates` is.
    pub(crate) fn touching(&self, access: AccessId, coordinates: &[Affine], touch: Touch) -> Result<Set, GaveUp> {
        let mut points = self.instances(access).substitute(&swap_instances);
        for (axis, (subscript, coordinate)) in self[access].subscripts.iter().zip(coordinates).enumerate() {
            let ring = self.ring_length(self[access].array, axis);
            points = match subscript {
                Subscript::Affine(form) => points.with(same_slot(coordinate - form.substitute(&swap_instances), ring)),
                Subscript::Related { set, surely } => {
                    let related = if touch == Touch::Surely { surely } else { set };
                    meet(&points, &reaching(related, coordinate, ring)?)?
                }
                Subscript::Unknown if touch == Touch::Surely => Set::empty(),
                Subscript::Unknown => points,
            };
        }
        Ok(points)
    }
}

/// Says that two coordinates which lie `apart` are stored in one place.
pub fn same_slot(apart: Affine, ring: Option<i128>) -> Constraint {
    match ring {
        Some(length) => Constraint::multiple_of(apart, length),
        None => Constraint::equal(apart, 0),
    }
}

/// The instances, as `Symbol::Peer`, that `related` takes to `coordinate` or to the same slot of a ring.
fn reaching(related: &Set, coordinate: &Affine, ring: Option<i128>) -> Result<Set, GaveUp> {
    const TURNS: Symbol = Symbol::Aux(0);
    let unwrapped = coordinate + Affine::from(TURNS) * ring.unwrap_or(0);
    let rename = |symbol| if let Symbol::Axis(_) = symbol { Some(unwrapped.clone()) } else { swap_instances(symbol) };
    eliminate(related.substitute(&rename), |symbol| symbol == TURNS)
}

/// The intersection, unless it would have too many pieces.
pub(crate) fn meet(a: &Set, b: &Set) -> Result<Set, GaveUp> {
    if a.pieces().len() * b.pieces().len() > MAX_PIECES { Err(GaveUp::OutOfBudget) } else { Ok(a.intersect(b)) }
}

/// Projects out the symbols that `drop` picks, at no cost if there are none.
pub(crate) fn eliminate(set: Set, drop: impl Fn(Symbol) -> bool + Copy) -> Result<Set, GaveUp> {
    if set.mentions(drop) { set.project_out(drop) } else { Ok(set) }
}

/// Forgets which element of a [`Footprint`] is meant.
pub(crate) fn without_axes(set: Set) -> Result<Set, GaveUp> {
    eliminate(set, |symbol| matches!(symbol, Symbol::Axis(_)))
}
